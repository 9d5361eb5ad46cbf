"""The one decision on a reply's text: calls to run, a fault to report, or an answer."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from toolmend.errors import ParseError
from toolmend.parsing.replies import _judge as judge
from toolmend.parsing.replies._audit import opening_call, unread_call
from toolmend.parsing.replies._faults import cut_short
from toolmend.parsing.replies._scan import scan
from toolmend.parsing.replies._segments import (
    CALL_KINDS,
    WORD_KINDS,
    Action,
    FoundCall,
    Segment,
    record,
)

TextCalls = Literal["strict", "any", "off"]

# The languages of code blocks that hold no program. None stands for no block.
_DATA_LANGUAGES = {None, "", "json", "json5", "jsonc", "jsonl", "xml", "text", "txt", "plaintext"}
_BLOCK_OF_DATA = re.compile(r"\s*```(?:json\w?|xml|ya?ml|te?xt|\w+_\w+|)\s*\n")
_ENDS_IN_WORDS = re.compile(r"(?:[^\W\d] [^\W\d]+|[.!?。！？])\s*\Z")
_START_OF_ANOTHER = re.compile(r"""[\s,;]*(?:<[\w|｜▁=:]*|[\[{]+["']?[\w.\\]*)\Z""")


class Reading(NamedTuple):
    """What a reply holds. With neither calls nor an error, it is an answer."""

    calls: Sequence[FoundCall] = ()
    error: ParseError | None = None
    """Why nothing may run. `calls` is then empty."""
    lead_in: str = ""
    """Where native tools were on offer, the text before the first call, for the history."""
    action: Action | None = None
    """The first ReAct action as written, if it is meant, whether or not its input is readable."""
    doubtful: bool = False
    """Whether `error` only doubts that the calls were meant."""


_ANSWER = Reading()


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
        return _ANSWER
    knows = is_tool and _remembering(is_tool)
    try:
        segments = scan(text, cut_off=cut_off, is_tool=knows)
    except ParseError as too_long:
        return Reading(error=too_long)
    found = [each for each in segments if each.kind in CALL_KINDS]
    is_one = len(found) == 1 and found[0].kind != "unknown"
    if not (is_one or _all_count(found)):
        segments = _counted(text, segments, native=native)
        found = [each for each in segments if each.kind in CALL_KINDS]
    if not found:
        return _without_calls(text, segments, knows, native=native)

    first, last = found[0], found[-1]
    lead_in = _lead_in(text, segments, first.start) if native else ""
    if last.end < len(text) and _START_OF_ANOTHER.match(text, last.end):
        return Reading((), cut_short(text), lead_in)
    if native and (judge.words_follow(segments, last.end) or last.fence not in _DATA_LANGUAGES):
        return _ANSWER

    calls, error, action = first.calls, first.error, first.action
    if first is not last:
        calls = [call for segment in found for call in segment.calls]
        for segment in found:
            error, action = error or segment.error, action or segment.action
    is_cut = error and error.kind == "truncated" and not action
    if text_calls == "strict" and not is_cut:
        reason = judge.doubt(text, segments, found) if len(segments) > len(found) else None
        if not reason and tool_results and judge.repeats_result(text, calls, tool_results):
            reason = "it repeats a call that stands in a tool's result"
        if reason:
            return Reading((), judge.in_doubt(reason, first.start), lead_in, None, True)
    if error:
        return Reading((), error, lead_in, action)
    if knows and len(segments) > len(found) and (error := _audit(text, segments, knows, calls)):
        return Reading((), error, lead_in, None, True)
    return record(Reading, (calls, None, lead_in, action, False))


def _all_count(found: list[Segment]) -> bool:
    """Whether it is plain that no call is a restatement or lacks a tool."""
    end = found[0].start if found else 0
    for segment in found:
        if segment.kind != "marked" or segment.start != end:
            return False
        end = segment.end
    return True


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


def _lead_in(text: str, segments: list[Segment], position: int) -> str:
    end = 0
    for segment in segments:
        if segment.start >= position:
            break
        if segment.kind != "filler":
            end = segment.end
    return text[:end].rstrip()


def _without_calls(
    text: str, segments: list[Segment], knows: Callable[[str], bool] | None, *, native: bool
) -> Reading:
    if not knows:
        return _ANSWER
    if _BLOCK_OF_DATA.match(text) and sum(each.kind != "filler" for each in segments) == 1:
        # No words present this block as a quote, so it may be a call in an unknown format.
        segments = [Segment("words", 0, len(text))]
    error = _audit(text, segments, knows, ())
    if native or not error:
        if _ENDS_IN_WORDS.search(text[-200:]):
            return _ANSWER
        words = [each for each in segments if each.kind in WORD_KINDS]
        if not error and len(words) == 1 and words[0].kind == "words":
            error = opening_call(text, words[0], knows)
    return Reading(error=error, doubtful=True) if error else _ANSWER


def _audit(
    text: str, segments: list[Segment], knows: Callable[[str], bool], calls: Sequence[FoundCall]
) -> ParseError | None:
    faults = (unread_call(text, each, knows, calls) for each in segments if each.kind == "words")
    return next(filter(None, faults), None)
