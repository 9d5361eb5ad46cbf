"""Decides by a reply's structure whether its calls are meant."""

import re
from collections.abc import Iterable, Sequence

from toolmend.errors import ParseError
from toolmend.parsing.replies import _phrases as phrases
from toolmend.parsing.replies._filler import TOKEN
from toolmend.parsing.replies._segments import WORD_KINDS, FoundCall, Segment, identity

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


def without_restatements(text: str, segments: list[Segment]) -> list[Segment]:
    """The segments, with each call that says another one again turned into filler.

    Calls in one list, marked calls in a row and calls joined by a comma or the like all count.
    """
    marked = {identity(call) for each in segments if each.kind == "marked" for call in each.calls}
    given_arguments = {call.name for each in segments for call in each.calls if call.arguments}
    seen: set[str] = set()
    row: set[str] = set()  # since the last words
    kept, previous = [], None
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
            new = [c for c in segment.calls if not any(identity(c) in each for each in earlier)]
            if segment.kind == "bare" and not previous:  # "I'll use f()." before f(a=1)
                new = [
                    c for c in new if c.arguments or c.positional or c.name not in given_arguments
                ]
            row.update(map(identity, new))
            previous = segment
            segment = segment._replace(calls=new) if new else Segment("filler", *segment[1:3])
        kept.append(segment)
    return kept


def words_follow(segments: list[Segment], position: int) -> bool:
    return any(each.kind in WORD_KINDS and each.start >= position for each in segments)


def doubt(text: str, segments: list[Segment], found: list[Segment]) -> str | None:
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
        return _doubt_after_words(text, found, lead, start if start > lead_start else lead_start)
    if thought and found[0].kind != "marked" and text.startswith("Thought", thought.start):
        # Nothing ends a thought, so a bare call after it may be a part of it.
        return _doubt_of_sentence(text[max(thought.start, thought.end - _REACH) : thought.end])
    return None


def _doubt_after_words(text: str, found: list[Segment], lead: Segment, start: int) -> str | None:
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
    return _doubt_of_sentence(words)


def _doubt_of_sentence(words: str) -> str | None:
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


def in_doubt(reason: str, offset: int) -> ParseError:
    message = (
        f"It is unclear whether the tool call at character {offset} is meant to run: {reason}. "
        "If you meant it, send the calls alone, with no other text. If not, answer without them."
    )
    return ParseError(message, "ambiguous", offset)
