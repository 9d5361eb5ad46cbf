"""The one decision on a reply's text: calls to run, a fault to report, or an answer."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from toolmend.errors import ParseError
from toolmend.parsing.replies import _judge as judge
from toolmend.parsing.replies._audit import unread_call
from toolmend.parsing.replies._faults import cut_short
from toolmend.parsing.replies._scan import scan
from toolmend.parsing.replies._segments import CALL_KINDS, WORD_KINDS, Action, FoundCall, Segment

TextCalls = Literal["strict", "any", "off"]

_NOT_FOR_PROGRAMS = {None, "", "json", "json5", "jsonc", "jsonl", "xml", "text", "txt", "plaintext"}
_ENDS_IN_WORDS = re.compile(r"(?:[^\W\d] [^\W\d]+|[.!?。！？])\s*\Z")
_START_OF_ANOTHER = re.compile(r"""[\s,;]*(?:<[\w|｜▁=:]*|[\[{]+["']?[\w.\\]*)\Z""")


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
    knows = is_tool and _remembering(is_tool)
    try:
        segments = scan(text, cut_off=cut_off, is_tool=knows)
    except ParseError as error:
        return Reading(error=error)
    segments = _counted(text, segments, native=native)
    indexes = [index for index, segment in enumerate(segments) if segment.kind in CALL_KINDS]
    if not indexes:
        return _without_calls(text, segments, knows, native=native)

    first, last = indexes[0], indexes[-1]
    found = [segments[index] for index in indexes]
    lead_in = _lead_in(text, segments, first)
    if _START_OF_ANOTHER.match(text, found[-1].end):
        return Reading((), cut_short(text), lead_in)
    if native and (judge.words_follow(segments, last) or found[-1].fence not in _NOT_FOR_PROGRAMS):
        return Reading()

    calls = [call for segment in found for call in segment.calls]
    error = next((segment.error for segment in found if segment.error), None)
    action = next((segment.action for segment in found if segment.action), None)
    is_cut = error and error.kind == "truncated" and not action
    if text_calls == "strict" and not is_cut:
        reason = judge.doubt(text, segments, first, last)
        if not reason and judge.repeats_result(text, calls, tool_results):
            reason = "it repeats a call that stands in a tool's result"
        if reason:
            return Reading((), judge.in_doubt(reason, found[0].start), lead_in, None, True)
    if error:
        return Reading((), error, lead_in, action)
    if knows and (error := _audit(text, segments, knows, calls)):
        return Reading((), error, lead_in, None, True)
    return Reading(calls, None, lead_in, action)


def _remembering(is_tool: Callable[[str], bool]) -> Callable[[str], bool]:
    answers: dict[str, bool] = {}

    def knows(name: str) -> bool:
        if name not in answers:
            answers[name] = is_tool(name)
        return answers[name]

    return knows


def _counted(text: str, segments: list[Segment], *, native: bool) -> list[Segment]:
    """The segments, of which only those that count as calls are left as such."""
    kinds = [segment.kind for segment in segments]
    if "unknown" in kinds:
        names_no_tool = native and CALL_KINDS.intersection(kinds) == {"unknown"}
        if names_no_tool or not WORD_KINDS.isdisjoint(kinds):
            segments = [
                Segment("words", each.start, each.end) if each.kind == "unknown" else each
                for each in segments
            ]
    if sum(map(CALL_KINDS.__contains__, kinds)) > 1:
        return judge.without_restatements(text, segments)
    return segments


def _lead_in(text: str, segments: list[Segment], first: int) -> str:
    while first and segments[first - 1].kind == "filler":
        first -= 1
    return text[: segments[first].start].rstrip()


def _without_calls(
    text: str, segments: list[Segment], knows: Callable[[str], bool] | None, *, native: bool
) -> Reading:
    error = knows and _audit(text, segments, knows, ())
    if not error or (native and _ENDS_IN_WORDS.search(text[-200:])):
        return Reading()
    return Reading(error=error, doubtful=True)


def _audit(
    text: str, segments: list[Segment], knows: Callable[[str], bool], calls: Sequence[FoundCall]
) -> ParseError | None:
    faults = (unread_call(text, each, knows, calls) for each in segments if each.kind == "words")
    return next(filter(None, faults), None)
