"""What the adapters share. Their frameworks run the tools, so a reply is only planned here."""

import json
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Any, NamedTuple

from toolmend._core import (
    DropUndeclared,
    Plan,
    PlannedCall,
    Policy,
    Tool,
    Toolbox,
    as_tool,
    execute_call,
    mended_call,
    plan_turn,
)
from toolmend._providers import Call, Json, Turn, as_object
from toolmend._steps import Steps

if TYPE_CHECKING:
    from toolmend.parsing.replies import TextCalls

_KEPT_TOOLBOXES = 32
_KEPT_TOOLS = 10_000


class MendedCall(NamedTuple):
    """A call as the framework is to see it. With a `refusal` it must not run."""

    id: str
    name: str
    arguments: Json
    refusal: str | None
    is_as_written: bool
    planned: PlannedCall


class Mender:
    """Plans the replies of an agent, whose tools may differ from one request to the next.

    `parameters_of` turns a tool's declaration, a schema or a class, into its parameters.
    """

    def __init__(
        self,
        drop_undeclared: DropUndeclared,
        text_calls: "TextCalls",
        parameters_of: Callable[[Any], Any] = lambda declared: declared,
    ) -> None:
        if drop_undeclared not in (False, True, "all"):
            raise ValueError(f'drop_undeclared is False, True or "all", not {drop_undeclared!r}')
        Toolbox((), text_calls=text_calls)  # It raises at a wrong value.
        self._policy = Policy(drop_undeclared, text_calls=text_calls)
        self._parameters_of = parameters_of
        self._tools: dict[str, tuple[Any, Tool]] = {}
        self._toolboxes: dict[tuple[Tool, ...], Toolbox] = {}

    def plan(
        self,
        declared: dict[str, Any],
        text: str,
        calls: Sequence[Call],
        finish_reason: str | None,
        history: Sequence[Json],
    ) -> Plan:
        """`declared` has each tool's declaration by name; `history` is in Chat's shape."""
        turn = Turn({"role": "assistant", "content": text}, calls, finish_reason, "chat")
        return plan_turn(self._toolbox(declared), turn, self._policy, history)

    def _toolbox(self, declared: dict[str, Any]) -> Toolbox:
        tools = tuple(map(self._tool, declared, declared.values()))
        if (toolbox := self._toolboxes.get(tools)) is None:
            if len(self._toolboxes) >= _KEPT_TOOLBOXES:
                self._toolboxes.clear()
            toolbox = Toolbox(tools, shown_as={name: name for name in declared})
            self._toolboxes[tools] = toolbox
        return toolbox

    def _tool(self, name: str, declared: Any) -> Tool:
        known = self._tools.get(name)
        if known is None or known[0] != declared:
            if len(self._tools) >= _KEPT_TOOLS:
                self._tools.clear()
            declared = deepcopy(declared)  # Programs edit a schema in place between requests.
            tool = as_tool({"name": name, "parameters": self._parameters_of(declared)})
            known = self._tools[name] = declared, tool
        return known[1]


def mended_calls(plan: Plan, source: object) -> Steps[list[MendedCall]]:
    """Each call of the plan, after its refusal, if any, has been sent to the event bus."""
    run, mended = plan.toolbox.new_run(source, None), []
    for planned in plan.calls:
        call, name, arguments, refusal = planned.call, planned.tool_name, planned.arguments, None
        if arguments is None:
            refusal = (yield from execute_call(planned, run)).text
            function = mended_call(plan, planned)["function"]
            name, arguments = function["name"], json.loads(function["arguments"])
        written = as_object(call.arguments) if isinstance(call.arguments, str) else call.arguments
        # Not ==, to which 1, 1.0 and True are the same.
        is_same = repr((call.id, call.name, written)) == repr((planned.id, name, arguments))
        is_same = is_same and refusal is None
        mended.append(MendedCall(planned.id, name, arguments, refusal, is_same, planned))
    return mended
