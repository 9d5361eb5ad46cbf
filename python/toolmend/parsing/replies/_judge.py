"""The one decision on a reply's text: calls to run, a fault to report, or an answer."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple

from toolmend.errors import ParseError
from toolmend.parsing.replies import _phrases as phrases
from toolmend.parsing.replies._audit import find_opening_call, find_unread_call
from toolmend.parsing.replies._formats import TOKEN
from toolmend.parsing.replies._reply import (
    CALL_KINDS,
    WORD_KINDS,
    Action,
    FoundCall,
    IsTool,
    Segment,
    identify,
    report_cut,
)
from toolmend.parsing.replies._scan import scan

TextCalls = Literal["strict", "any", "off"]

# The languages of code blocks that hold no program. None stands for no block.
_DATA_LANGUAGES = {None, "", "json", "json5", "jsonc", "jsonl", "xml", "text", "txt", "plaintext"}
_BLOCK_OF_DATA = re.compile(r"\s*```(?:json\w?|xml|ya?ml|te?xt|\w+_\w+|)\s*\n")
_ENDS_IN_WORDS = re.compile(r"(?:[^\W\d] [^\W\d]+|[.!?。！？])\s*\Z")
_START_OF_ANOTHER = re.compile(r"""[\s,;]*(?:<[\w|｜▁=:]*|[\[{]+["']?[\w.\\]*)\Z""")

_REACH = 400
_JOINT = re.compile(r"[,;+&，、]")
_NUMBERING = re.compile(r"\s*\n[ \t]*\d{1,3}[.)]\Z")
# A last sentence as short as "Here it is:" is read with the one before it.
_SHORT = 20
_EARLIER_SENTENCES = re.compile(
    rf"(?s).*[\s。！？](?:(?<=[.!?।]\s)(?<!\.\w\.\s)|(?<=\n)|(?<=[。！？])(?=.{{8}})(?P<wide>))"
    rf"(?(wide)|(?=.{{{_SHORT}}}))"
)
_ENCLOSING = re.compile(r"""[\s*]*(?:["').。]|`(?!``))""")
_LAYOUT = re.compile(r"\\+[nrt]?|\s+")
_STOPS = (".", "。", "।")
_QUESTION = re.compile(r"[?？؟吗嗎]\W{0,20}(?:\([^()]{1,20}\)\W{0,9})?\Z")
_QUOTE_OPENERS = ("\n\n    ", "\n\n\t", "<!--", "<!-- ", "<!--\n", "/* ", "/*\n")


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
    is_tool: IsTool | None = None,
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
    knows = is_tool and cache(is_tool)
    try:
        segments = scan(text, cut_off=cut_off, is_tool=knows)
    except ParseError as too_long:
        return Reading(error=too_long)
    found = [each for each in segments if each.kind in CALL_KINDS]
    if any(each.kind != "marked" for each in found) or not _are_adjacent(found):
        _demote_unknown(segments, native=native)
        if len(found) > 1:
            _demote_restatements(text, segments)
        found = [each for each in found if each.kind in CALL_KINDS]
    if not found:
        return _judge_answer(text, segments, knows, native=native)

    first, last = found[0], found[-1]
    lead_in = _cut_lead_in(text, segments, first.start) if native else ""
    if last.end < len(text) and _START_OF_ANOTHER.match(text, last.end):
        return Reading((), report_cut(text), lead_in)
    if native and (words_follow(segments, last.end) or last.fence not in _DATA_LANGUAGES):
        return _ANSWER

    calls: list[FoundCall] = []
    error = action = None
    for segment in found:
        calls += segment.calls
        error, action = error or segment.error, action or segment.action
    is_cut = error and error.kind == "truncated" and not action
    if text_calls == "strict" and not is_cut:
        reason = _find_doubt(text, segments, found) if len(segments) > len(found) else None
        if not reason and tool_results and repeats_result(text, calls, tool_results):
            reason = "it repeats a call that stands in a tool's result"
        if reason:
            return Reading((), _report_doubt(reason, first.start), lead_in, None, True)
    if error:
        return Reading((), error, lead_in, action)
    if knows and len(segments) > len(found) and (error := _audit(text, segments, knows, calls)):
        return Reading((), error, lead_in, None, True)
    return Reading(calls, None, lead_in, action)


def _are_adjacent(found: list[Segment]) -> bool:
    return all(one.end == other.start for one, other in pairwise(found))


def _demote_unknown(segments: list[Segment], *, native: bool) -> None:
    """Makes words of calls that name no tool, unless the reply is nothing but calls."""
    kinds = {segment.kind for segment in segments}
    if kinds & WORD_KINDS or (native and kinds & CALL_KINDS == {"unknown"}):
        for segment in segments:
            if segment.kind == "unknown":
                segment.kind, segment.calls = "words", ()


def _cut_lead_in(text: str, segments: list[Segment], position: int) -> str:
    end = 0
    for segment in segments:
        if segment.start >= position:
            break
        if segment.kind != "filler":
            end = segment.end
    return text[:end].rstrip()


def _judge_answer(
    text: str, segments: list[Segment], knows: IsTool | None, *, native: bool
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
            error = find_opening_call(text, words[0], knows)
    return Reading(error=error, doubtful=True) if error else _ANSWER


def _audit(
    text: str, segments: list[Segment], knows: IsTool, calls: Sequence[FoundCall]
) -> ParseError | None:
    faults = (
        find_unread_call(text, each, knows, calls) for each in segments if each.kind == "words"
    )
    return next(filter(None, faults), None)


def _demote_restatements(text: str, segments: list[Segment]) -> None:
    """Makes filler of each call that says another one again.

    Calls in one list, marked calls in a row and calls joined by a comma or the like all count.
    """
    marked = {identify(call) for each in segments if each.kind == "marked" for call in each.calls}
    given_arguments = {call.name for each in segments for call in each.calls if call.arguments}
    seen: set[str] = set()
    row: set[str] = set()  # since the last words
    previous = None
    for segment in segments:
        if segment.kind in WORD_KINDS:
            seen |= row
            previous, row = None, set()
        if segment.calls and not segment.error:
            if segment.kind == "marked":
                earlier = [seen]
            elif previous and _JOINT.search(text, previous.end, segment.start):
                earlier = [seen, marked]
            else:
                earlier = [seen, marked, row]
            new = [c for c in segment.calls if not any(identify(c) in each for each in earlier)]
            if segment.kind == "bare" and not previous:  # "I'll use f()." before f(a=1)
                new = [
                    c for c in new if c.arguments or c.positional or c.name not in given_arguments
                ]
            row.update(map(identify, new))
            previous = segment
            segment.calls = new
            if not new:
                segment.kind = "filler"


def words_follow(segments: list[Segment], position: int) -> bool:
    return any(each.kind in WORD_KINDS and each.start >= position for each in segments)


def _find_doubt(text: str, segments: list[Segment], found: list[Segment]) -> str | None:
    """Why the calls of the segments `found` may be only talked about; None if they are meant."""
    first = found[0].start
    lead, lead_start, reasoning_end, thought = None, 0, 0, None
    for segment in segments:
        kind = segment.kind
        if kind in WORD_KINDS:
            if segment.start > first:
                return "there are words between or after the calls"
            lead, lead_start = segment, reasoning_end
        elif kind == "reasoning":
            if segment.start < first:
                reasoning_end, thought = segment.end, segment
            elif segment.end <= found[-1].start and phrases.corrects(
                text[segment.start : segment.end]
            ):
                return "a later call may replace an earlier one"
        elif kind == "open_reasoning":
            return "it stands in reasoning that is not closed"
        elif kind == "invented" and segment.start < first:
            return "it follows a result or turn that was made up"
        elif kind == "next_turn" and phrases.retracts(text[segment.start : segment.end]):
            return "the text after it takes it back"
    if lead:
        start = lead.end - _REACH
        return _find_doubt_after_words(text, found, lead, max(start, lead_start))
    if thought and found[0].kind != "marked" and text.startswith("Thought", thought.start):
        # Nothing ends a thought, so a bare call after it may be a part of it.
        return _find_doubt_in_sentence(text[max(thought.start, thought.end - _REACH) : thought.end])
    return None


def _find_doubt_after_words(
    text: str, found: list[Segment], lead: Segment, start: int
) -> str | None:
    words = text[start : lead.end]
    if "<" in words:
        words = TOKEN.sub("", words)
    is_adjacent = lead.kind == "quote" and found[0].start - lead.end < 2
    if words.endswith(_QUOTE_OPENERS) or (
        is_adjacent and words.rpartition("\n")[2].lstrip().startswith(">")
    ):
        return "it may be part of a quote"
    words = words.rstrip(" \t\r\n*_-•")
    if words[-2:-1].isdigit():
        words = _NUMBERING.sub("", words)
    for segment in found:
        if segment.fence is not None:
            return "it stands in a code block after words"
        if segment.kind != "marked" and not (segment.kind == "list" and words.endswith(_STOPS)):
            return "it follows words"
    if found[-1].end < len(text) and _ENCLOSING.match(text, found[-1].end):
        return "it is part of a sentence"
    if ("?" in words or not words.isascii()) and _QUESTION.search(words):
        return "it follows a question"
    if not phrases.may_disclaim(words) or words.endswith("```"):
        return None
    return _find_doubt_in_sentence(words)


def _find_doubt_in_sentence(words: str) -> str | None:
    if len(words) > _SHORT and (earlier := _EARLIER_SENTENCES.match(words)):
        words = words[earlier.end() :]
    return "the words before it may only offer or show it" if phrases.disclaims(words) else None


def repeats_result(text: str, calls: Sequence[FoundCall], tool_results: Iterable[str]) -> bool:
    """Whether a call stands word for word in a result, however that is indented or escaped."""
    written: set[str] | None = None
    for result in tool_results:
        if any(name in result for name in {call.name for call in calls}):
            spans = {(call.start, call.end) for call in calls}
            written = written or {_LAYOUT.sub("", text[start:end]) for start, end in spans}
            result = _LAYOUT.sub("", result)
            if any(call in result for call in written):
                return True
    return False


def _report_doubt(reason: str, offset: int) -> ParseError:
    message = (
        f"It is unclear whether the tool call at character {offset} is meant to run: {reason}. "
        "If you meant it, send the calls alone, with no other text. If not, answer without them."
    )
    return ParseError(message, "ambiguous", offset)
