"""The tool calls that a model left in the text of its reply."""

from typing import TYPE_CHECKING

from toolmend.parsing._exact import plain
from toolmend.parsing.replies._doubts import Earlier
from toolmend.parsing.replies._judge import (
    Reading,
    TextCalls,
    find_marked_calls,
    read_closing_calls,
    read_reply,
)
from toolmend.parsing.replies._reply import Action, FoundCall
from toolmend.parsing.replies._showing import Openers, TextFilter, split_reasoning

if TYPE_CHECKING:
    from toolmend._calling import ToolCalling

__all__ = [
    "Action",
    "Earlier",
    "FoundCall",
    "Openers",
    "Reading",
    "TextCalls",
    "TextFilter",
    "extract_calls",
    "find_calls",
    "find_marked_calls",
    "first_action",
    "read_closing_calls",
    "read_reply",
    "split_reasoning",
]


def extract_calls(text: str) -> "list[ToolCalling]":
    """Gives the calls in the reply `text`, in order.

    Raises ParseError if one is cut off or unreadable, or if it is in doubt that they are meant.
    """
    from toolmend._calling import ToolCalling  # Nothing else here needs pydantic.

    calls = find_calls(text)
    return [ToolCalling(tool_name=call.name, arguments=plain(call.arguments)) for call in calls]


def find_calls(text: str, *, cut_off: bool = False) -> list[FoundCall]:
    """`extract_calls`, with what binding needs to know of each call.

    `cut_off` means that the provider said so; missing closing braces are then refused.
    """
    reading = read_reply(text, cut_off=cut_off)
    if reading.error:
        raise reading.error
    return [*reading.calls]


def first_action(text: str) -> Action | None:
    """Gives the first ReAct action of the reply `text` as it was written, readable or not.

    It is None if there is none before the answer, or if it is in doubt that the action is meant.
    """
    reading = read_reply(text)
    if reading.error and reading.error.kind == "limit" and not reading.action:
        raise reading.error
    return reading.action
