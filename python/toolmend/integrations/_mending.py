"""What the adapters share. Their frameworks run the tools, so a reply is only planned here."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from toolmend._mend import Plan
from toolmend._run import Limits, Runner
from toolmend._steps import Steps, either
from toolmend._tools import Catalogue, Tool, keep_built
from toolmend._wire import Json, Turn, load_object
from toolmend.errors import StuckError

WRITTEN_TEXT = "toolmend_text"
"""The key of an answer's metadata that has its text as written, if reasoning was taken from it."""


class Declared(NamedTuple):
    """A framework's tool: its schema or model, and the keywords of its stand-in's `Tool`."""

    parameters: Any
    options: Json


def read_guards(function: Any, read_only: Any, destructive: Any) -> Json:
    """Returns a tool's guards: those of toolmend's `@tool`, or else the framework's hints."""
    if isinstance(function, Tool):
        return dict(function.options)
    if read_only is True:  # MCP then gives the other hint no meaning.
        return {"read_only": True}
    return {"destructive": destructive} if isinstance(destructive, bool) else {}


def share_tools(
    declared: dict[str, Declared], known: Iterable[str], make_tool: Callable[..., Tool] = Tool
) -> Catalogue:
    """Returns the catalogue of a request's tools. Other `known` names are of hidden ones."""
    labels = [[each.options for each in declared.values()], (make_tool, *declared, *known)]
    return keep_built(_build_catalogue, labels, [each.parameters for each in declared.values()])


def finish_plan(plan: Plan, source: object) -> Steps[Turn]:
    """Reports a plan's refusals as events, and returns the turn that the framework is to see.

    A framework looks a tool up by the name in the message and gives it the arguments there, so
    both become the checked ones. Arguments that are those already stay the same object.
    """
    runner = Runner(source, Limits(None, None)).start_run(source, None)
    turn = plan.mend_turn()
    for planned, call in plan.pair_calls(turn):
        if planned.error:
            yield either(runner.run_call, runner.arun_call, planned)
            continue
        written = load_object(call.arguments) if isinstance(call.arguments, str) else call.arguments
        call.name = planned.tool_name
        if repr(written) != repr(planned.arguments):  # To ==, 1, 1.0 and True are the same.
            call.arguments = planned.arguments
    return turn


def trim_answer(plan: Plan) -> Any:
    """Returns the message of an answer without its reasoning and tokens, or None if it has none."""
    if plan.answer and plan.answer.strip() != plan.turn.text.strip():
        return plan.history.shape.write_turn(plan.turn.replace_text(plan.answer))[0]
    return None


def raise_if_stuck(plan: Plan, messages: list[Any]) -> None:
    """Ends a run whose model goes on repeating itself after it was told."""
    for planned in plan.calls:
        if isinstance(error := planned.error, StuckError) and error.is_final:
            error.messages = list(messages)
            raise error


def _build_catalogue(labels: Any, parameters: list[Any]) -> Catalogue:
    options, (make_tool, *names) = labels
    tools = [
        make_tool(name, "", schema, dict, **keywords)
        for name, schema, keywords in zip(names, parameters, options, strict=False)
    ]
    return Catalogue(tools, reserved=names, shown_as={name: name for name in names})
