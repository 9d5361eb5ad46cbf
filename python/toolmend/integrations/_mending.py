"""What the adapters share. Their frameworks run the tools, so a reply is only planned here."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

from pydantic import BaseModel

from toolmend._bind import Problem, TypeContract, Unfit
from toolmend._lazy import cached_property
from toolmend._mend import Plan
from toolmend._run import Limits, Runner
from toolmend._steps import Steps, either
from toolmend._tools import Catalogue, Tool, keep_built
from toolmend._wire import Json, Turn, load_object, make_sendable
from toolmend.errors import ArgumentsError, StuckError

WRITTEN_TEXT = "toolmend_text"
"""The key of an answer's metadata that has its text as written, if reasoning was taken from it."""


class Declared(NamedTuple):
    """A framework's tool: its schema or model, and the keywords of its stand-in's `Tool`."""

    parameters: Any
    options: Json


class RereadContract(TypeContract):
    """Checks arguments that a framework validates again, with the guesses of Pydantic's lax mode.

    Those may choose another member of a union, as when `int | Path` makes 7 of "007".
    """

    @cached_property
    def has_union(self) -> bool:
        """Whether some value may be of several types, None apart."""
        return "'type': 'union'" in repr(self._adapter.core_schema)

    def reread(self, arguments: Any) -> Any:
        """Returns what the framework will make of the arguments."""
        return self._adapter.validate_python(arguments)

    def keywords(self, arguments: Json, misfits: Sequence[Any], is_large: bool) -> Json:
        """Returns the arguments. Raises Unfit, also if the tool would get another value."""
        meant = self.validate(arguments, misfits, is_large)
        if self.has_union and (problem := self.find_misreading(arguments, meant)):
            raise Unfit([problem])
        return arguments

    def find_misreading(self, arguments: Any, meant: Any) -> Problem | None:
        """Returns the first value to which the framework would give another type."""
        try:
            given = self.reread(arguments)
        except Exception:  # The framework will reject them itself.
            return None
        for (path, other), (_, kind) in zip(_list_types(given), _list_types(meant), strict=False):
            if other is not kind:
                misreading = f"would reach the tool as {other.__name__}, not {kind.__name__}"
                return Problem(path, f"{misreading}: write it another way")
        return None


def read_guards(function: Any, read_only: Any, destructive: Any) -> Json:
    """Returns a tool's guards: those of toolmend's `@tool`, or else the framework's hints."""
    if isinstance(function, Tool):
        return dict(function.options)
    if read_only is True:  # MCP then gives the other hint no meaning.
        return {"read_only": True}
    return {"destructive": destructive} if isinstance(destructive, bool) else {}


def share_tools(
    declared: dict[str, Declared], known: Iterable[str], make_tool: Callable[..., Tool]
) -> Catalogue:
    """Returns the catalogue of a request's tools. Other `known` names are of hidden ones."""
    labels = [[each.options for each in declared.values()], (make_tool, *declared, *known)]
    return keep_built(_build_catalogue, labels, [each.parameters for each in declared.values()])


def finish_plan(plan: Plan, source: object, messages: list[Any]) -> Steps[Turn]:
    """Reports a plan's refusals as events, and returns the turn that the framework is to see.

    A framework looks a tool up by the name in the message and gives it the arguments there, so
    both become the checked ones. Arguments that are those already stay the same object.

    Raises StuckError, with the `messages`, if the model goes on repeating itself after it was told.
    """
    runner = Runner(source, Limits()).start_run(source, None)
    for planned in plan.calls:
        if make_sendable(planned.arguments) != planned.arguments:  # No request could hold it.
            complaint = "a text holds half a character (a lone surrogate)."
            planned.refuse(
                ArgumentsError(f"The call of `{planned.tool_name}` was refused: {complaint}")
            )
    turn = plan.mend_turn()
    for planned, call in plan.pair_calls(turn):
        written = load_object(call.arguments) if isinstance(call.arguments, str) else call.arguments
        if planned.error:
            yield either(runner.run_call, runner.arun_call, planned)
            checked = make_sendable(written)
        else:
            call.name, checked = planned.tool_name, planned.arguments
        if repr(written) != repr(checked):  # To ==, 1, 1.0 and True are the same.
            call.arguments = checked
    if isinstance(error := plan.calls[0].error, StuckError) and error.is_final:
        error.messages = list(messages)
        raise error
    return turn


def trim_answer(plan: Plan) -> Any:
    """Returns the message of an answer without its reasoning and tokens, or None if it has none."""
    if plan.answer and plan.answer.strip() != plan.turn.text.strip():
        return plan.history.shape.write_turn(plan.turn.replace_text(plan.answer))[0]
    return None


def _list_types(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, type]]:
    """Yields the type at each path. Values won't do: a default may differ each time it is made."""
    yield path, type(value)
    if isinstance(value, BaseModel):
        value = dict(value)
    elif is_dataclass(value):
        value = {each.name: getattr(value, each.name, None) for each in fields(value)}
    elif isinstance(value, list | tuple | set | frozenset | deque):
        value = dict(enumerate(value))
    for key, item in value.items() if isinstance(value, dict) else ():
        yield path, type(key)
        yield from _list_types(item, (*path, key))


def _build_catalogue(labels: Any, parameters: list[Any]) -> Catalogue:
    options, (make_tool, *names) = labels
    tools = [
        make_tool(name, "", schema, dict, **keywords)
        for name, schema, keywords in zip(names, parameters, options, strict=False)
    ]
    return Catalogue(tools, reserved=names, shown_as={name: name for name in names})
