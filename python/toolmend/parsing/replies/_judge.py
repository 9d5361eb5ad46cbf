"""Decides by a reply's structure whether its calls are meant."""

import re
from collections.abc import Iterable, Sequence

from toolmend.errors import ParseError
from toolmend.parsing._arguments import spelling
from toolmend.parsing.replies import _phrases as phrases
from toolmend.parsing.replies._filler import TOKEN
from toolmend.parsing.replies._segments import CALL_KINDS, WORD_KINDS, FoundCall, Segment

_REACH = 400
_JOINT = re.compile(r"[,;+&，、]")
_LIST_ITEM = re.compile(r"\n[ \t]*(?:\d{1,3}[.)]|[-*•])\Z")
# A last sentence as short as "Here it is:" is read with the one before it.
_EARLIER_SENTENCES = re.compile(
    r"(?s).*(?:[.!?।](?<!\.\w\.)\s(?=.{20})|[。！？](?=.{8})|\n(?=.{20}))"
)
_ENCLOSING = re.compile(r"""[ *]*(?:["'”’»)。]|\.|`(?!``))""")
_LAYOUT = re.compile(r"\\+[nrt]?|\s+")
_FULL_STOPS = (".", "。", "।")
_QUESTION_MARKS = ("?", "？", "؟")


def without_restatements(text: str, segments: list[Segment]) -> list[Segment]:
    """The segments, with each bare call that says another one again turned into filler.

    Calls in one list, marked calls in a row and calls joined by a comma or the like all count.
    """
    seen = {_identity(call) for each in segments if each.kind == "marked" for call in each.calls}
    marked, in_row = set(seen), set[str]()
    called = {call.name for each in segments for call in each.calls if call.arguments}
    kept, previous, seen_marked = [], None, set[str]()
    for segment in segments:
        if segment.kind in WORD_KINDS:
            previous, in_row = None, set()
        if segment.calls and not segment.error:
            if segment.kind == "marked":
                said = seen_marked - in_row
                in_row.update(map(_identity, segment.calls))
                seen_marked |= in_row
            elif previous and _JOINT.search(text, previous.end, segment.start):
                said = marked
            else:
                said = seen
            new = [call for call in segment.calls if _identity(call) not in said]
            if segment.kind == "bare" and not previous:  # "I'll use f()." before f(a=1)
                new = [c for c in new if c.arguments or c.positional or c.name not in called]
            seen.update(map(_identity, new))
            previous = segment
            segment = segment._replace(calls=new) if new else Segment("filler", *segment[1:3])
        kept.append(segment)
    return kept


def _identity(call: FoundCall) -> str:
    return spelling((call.name, call.arguments, call.positional))


def words_follow(segments: Sequence[Segment], index: int) -> bool:
    return any(segment.kind in WORD_KINDS for segment in segments[index + 1 :])


def doubt(text: str, segments: list[Segment], first: int, last: int) -> str | None:
    """Why the calls from segment `first` to `last` may be only talked about; None if they run."""
    for segment in segments[first + 1 :]:
        if segment.kind in WORD_KINDS:
            return "there are words between or after the calls"
        is_between = segment.kind == "reasoning" and segment.start < segments[last].start
        if is_between and phrases.CORRECTION.search(text, segment.start, segment.end):
            return "a later call may replace an earlier one"
    lead, start = None, 0
    for segment in segments[:first]:
        if segment.kind in WORD_KINDS:
            lead = segment._replace(start=start) if segment.start > start else segment
        elif segment.kind == "reasoning":
            start = segment.end
        elif segment.kind == "invented":
            return "it follows a result that no tool gave"
    if any(segment.kind == "open_reasoning" for segment in segments):
        return "it stands in reasoning that is not closed"
    return lead and _doubt_after_words(text, segments[first : last + 1], lead)


def _doubt_after_words(text: str, segments: list[Segment], lead: Segment) -> str | None:
    words = text[max(lead.start, lead.end - _REACH) : lead.end]
    if "<" in words:
        words = TOKEN.sub("", words)
    is_adjacent = lead.kind == "quote" and segments[0].start - lead.end < 2
    if is_adjacent and words.rpartition("\n")[2].startswith(">"):
        return "it may be part of the quote before it"
    words = _LIST_ITEM.sub("", words.rstrip()).rstrip(" \t\r\n*_")
    for segment in segments:
        if segment.kind in CALL_KINDS:
            if segment.fence is not None:
                return "it stands in a code block after words"
            is_llamas = segment.kind == "list" and words.endswith(_FULL_STOPS)
            if segment.kind != "marked" and not is_llamas:
                return "it follows words"
    if _ENCLOSING.match(text, segments[-1].end):
        return "it is part of a sentence"
    if words.rstrip(")\"'”").endswith(_QUESTION_MARKS):
        return "it follows a question"
    earlier = _EARLIER_SENTENCES.match(words)
    if not words.endswith("```") and phrases.disclaims(words[earlier.end() if earlier else 0 :]):
        return "the words before it may only offer or show it"
    return None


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


def in_doubt(reason: str, offset: int) -> ParseError:
    message = (
        f"It is unclear whether the tool call at character {offset} is meant to run: {reason}. "
        "If you meant it, send the calls alone, with no other text. If not, answer without them."
    )
    return ParseError(message, "ambiguous", offset)
