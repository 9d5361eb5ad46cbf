"""The one decision on a reply's text: calls to run, a fault to report, or an answer."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from toolmend.errors import ParseError
from toolmend.parsing.replies._choice import meant_calls
from toolmend.parsing.replies._reply import Action, FoundCall, Passage
from toolmend.parsing.replies._scan import scan
from toolmend.parsing.replies._wording import INTENT

TextCalls = Literal["strict", "any", "off"]

_MARKUP = re.compile(r"<[^<>\s]{1,40}>|```(?:json|xml|tool\w*|(?!\w))")
_OPEN_FENCE = re.compile(r"```\w*\Z")
_FIRST_NAME = re.compile(r"""([\w.-]+)\(|["'](?:name|tool\w*)["']\s*:\s*["']([\w.-]+)""")
_ANNOUNCEMENT = re.compile(rf"{INTENT.pattern}|^\W*calling\b", re.I)
_REACH = 200


class Reading(NamedTuple):
    """What a reply holds. With neither calls nor an error, it is an answer."""

    calls: Sequence[FoundCall] = ()
    error: ParseError | None = None
    """Why nothing may run. `calls` is then empty."""
    lead_in: str = ""
    """The text before the first call, which stays in the history."""
    action: Action | None = None
    """The first ReAct action as written, if it is meant, whether or not its input is readable."""
    doubtful: bool = False
    """Whether `error` only doubts that the calls were meant."""


def read_reply(
    text: str,
    *,
    is_tool: Callable[[str], bool] | None = None,
    text_calls: TextCalls = "strict",
    native: bool = False,
    cut_off: bool = False,
    tool_results: Iterable[str] = (),
) -> Reading:
    """Decides what in a reply is a call. It raises nothing: faults are in the reading.

    `is_tool` says whether a name as written resolves. `native` means that the model had native
    tools on offer. `tool_results` are the texts of the history's results, read only if needed.
    """
    if text_calls == "off":
        return Reading()
    try:
        passages = scan(text, cut_off=cut_off)
    except ParseError as error:
        return Reading(error=error)
    if not passages:
        return Reading()
    is_marked = any(each.marked for each in passages) and not _in_code_block(text, passages[0])
    if native and is_tool and not is_marked:
        names = (name for passage in passages for name in _names(text, passage))
        if not any(map(is_tool, names)) or not _is_made(text, passages):
            return Reading()
    lead_in = _OPEN_FENCE.sub("", text[: passages[0].start].rstrip()).rstrip()
    action = next((passage.action for passage in passages if passage.action), None)
    try:
        return Reading(meant_calls(text, passages), None, lead_in, action)
    except ParseError as error:
        return Reading((), error, lead_in, action)


def _in_code_block(text: str, passage: Passage) -> bool:
    fences = text[: passage.start].rpartition("</think>")[2].split("```")[1:]
    return len(fences) % 2 == 1 and not fences[-1].startswith("tool")


def _names(text: str, passage: Passage) -> list[str]:
    if passage.calls:
        return [call.name for call in passage.calls]
    first = _FIRST_NAME.search(text, passage.start, passage.start + _REACH)
    return [first[1] or first[2]] if first else []


def _is_made(text: str, passages: list[Passage]) -> bool:
    """Whether the calls stand alone or follow an announcement, and aren't fenced as source code."""
    before = _MARKUP.sub("", text[: passages[0].start].rpartition("</think>")[2]).rstrip()
    if _OPEN_FENCE.search(before):
        return False
    between = [text[one.end : other.start] for one, other in pairwise(passages)]
    rest = _MARKUP.sub("", "".join([*between, text[passages[-1].end :]]))
    is_announced = _ANNOUNCEMENT.search(before.rpartition("\n")[2])
    return bool(is_announced) or not re.search(r"\w", before + rest)
