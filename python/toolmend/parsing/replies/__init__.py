"""The tool calls that a model left in the text of its reply."""

from functools import cache
from typing import TYPE_CHECKING

from toolmend.parsing.replies.choice import meant_calls
from toolmend.parsing.replies.reply import Action, FoundCall
from toolmend.parsing.replies.scan import scan

if TYPE_CHECKING:
    from toolmend.parsing.calling import ToolCalling

__all__ = ["Action", "FoundCall", "extract_calls", "find_calls", "first_action"]


def extract_calls(text: str) -> "list[ToolCalling]":
    """The calls in a reply, in order. Raises ParseError if one is cut off or unreadable."""
    calls = find_calls(text)
    return [_model()(tool_name=call.name, arguments=call.arguments) for call in calls]


@cache
def _model() -> "type[ToolCalling]":
    from toolmend.parsing.calling import ToolCalling  # Nothing else here needs pydantic.

    return ToolCalling


def find_calls(text: str, *, cut_off: bool = False) -> list[FoundCall]:
    """`extract_calls`, with what binding needs to know of each call.

    `cut_off` means that the provider said so; missing closing braces are then refused.
    """
    return meant_calls(text, scan(text, cut_off=cut_off))


def first_action(text: str) -> Action | None:
    """The first ReAct action as it was written, readable or not; None if an answer comes first."""
    return next((passage.action for passage in scan(text) if passage.action), None)
