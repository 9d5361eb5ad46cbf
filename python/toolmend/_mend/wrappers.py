"""Calls that stand in the arguments of another: `call_tool`, and OpenAI's bundles."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from toolmend._wire import Call
from toolmend.errors import ArgumentsError, ParseError
from toolmend.parsing import read_arguments

if TYPE_CHECKING:
    from toolmend.parsing.replies import FoundCall

BUNDLE_NAMES = ("multi_tool_use.parallel", "multi_tool_use_parallel")
"""OpenAI's models may bundle calls as the arguments of this tool, which doesn't exist."""


def unwrap_call(call: Call) -> Call:
    """Returns the call that a `call_tool` holds, or raises the refusal."""
    outer = _parse(call)
    match getattr(outer.arguments, "arguments", outer.arguments):
        case {"name": str(name), **rest} if rest.keys() <= {"arguments"}:
            return _take_inner(outer, name, rest.get("arguments"))
    raise ArgumentsError(
        f"The call of `{call.name}` was refused: it takes the tool's `name`, and all of that "
        "tool's arguments as one object in `arguments`."
    )


def find_held_call(wrapper: "FoundCall", reply: str) -> "FoundCall":
    """Returns the call that a `call_tool` in a text holds, or the wrapper if that is unreadable."""
    with suppress(ArgumentsError, ParseError):
        inner = _parse(unwrap_call(Call(wrapper.name, wrapper, reply=reply)))
        arguments = getattr(inner.arguments, "arguments", {})
        return wrapper._replace(name=inner.name, arguments=arguments)
    return wrapper


def unbundle_calls(call: Call) -> list[Call]:
    """Returns the calls of a bundle, or the bundle itself if it is not quite one."""
    try:
        outer = _parse(call)
    except ParseError:
        return [call]
    match getattr(outer.arguments, "arguments", outer.arguments):
        case {"tool_uses": [_, *_] as uses, **rest} if not rest and all(map(_is_use, uses)):
            return [_take_inner(outer, use["recipient_name"], use["parameters"]) for use in uses]
    return [call]


def _parse(call: Call) -> Call:
    """Returns the call with its arguments read, and the repairs that binding must know of."""
    if isinstance(text := call.arguments, str):
        from toolmend.parsing.replies import FoundCall  # Slow to load, and seldom needed here.

        found = FoundCall(call.name, *read_arguments(text, cut_off=True), 0, len(text))
        return Call(call.name, found, reply=text)
    if call.reply and call.arguments.ends_open:
        raise ParseError(
            "The call may be cut off: it lacks closing braces. Send it again.", "truncated", 0
        )
    return call


def _take_inner(outer: Call, name: str, arguments: Any) -> Call:
    if not (outer.reply and isinstance(arguments, dict)):
        return Call(name, arguments)
    found = outer.arguments._replace(name=name, arguments=arguments, untyped=frozenset())
    return Call(name, found, reply=outer.reply)


def _is_use(use: Any) -> bool:
    match use:
        case {"recipient_name": str(), "parameters": dict(), **rest}:
            return not rest
    return False
