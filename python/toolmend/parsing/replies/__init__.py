"""The tool calls that a model left in the text of its reply."""

from functools import cache
from typing import TYPE_CHECKING

from toolmend.parsing.replies._choice import meant_calls
from toolmend.parsing.replies._reply import Action, FoundCall
from toolmend.parsing.replies._scan import scan

if TYPE_CHECKING:
    from toolmend._calling import ToolCalling

from toolmend.parsing.replies._reading import Reading, TextCalls, read_reply

__all__ = [
    "Action",
    "FoundCall",
    "Reading",
    "TextCalls",
    "extract_calls",
    "find_calls",
    "first_action",
    "read_reply",
]


def extract_calls(text: str) -> "list[ToolCalling]":
    """The calls in a reply, in order. Raises ParseError if one is cut off or unreadable."""
    calls = find_calls(text)
    return [_model()(tool_name=call.name, arguments=call.arguments) for call in calls]


@cache
def _model() -> "type[ToolCalling]":
    from toolmend._calling import ToolCalling  # Nothing else here needs pydantic.

    return ToolCalling


def find_calls(text: str, *, cut_off: bool = False) -> list[FoundCall]:
    """`extract_calls`, with what binding needs to know of each call.

    `cut_off` means that the provider said so; missing closing braces are then refused.
    """
    return meant_calls(text, scan(text, cut_off=cut_off))


def first_action(text: str) -> Action | None:
    """The first ReAct action as it was written, readable or not; None if an answer comes first."""
    return next((passage.action for passage in scan(text) if passage.action), None)
