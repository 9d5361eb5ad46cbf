"""What the formats that mark a call with a tag or token have in common."""

import re
from collections.abc import Callable

from toolmend.errors import ParseError
from toolmend.parsing.replies import _prose as prose
from toolmend.parsing.replies import _reasoning as reasoning
from toolmend.parsing.replies._prose import Edge
from toolmend.parsing.replies._reply import Calls, Handler, Passage, Reply, skip, unclear

# Closing tags of every format alike, as models mix them and leave them out.
_CLOSER = re.compile(
    r"</[^<>]{0,20}(?:call|function|invoke|tool_use)s?>|<tool_call\|>|<\|call\|>"
    r"|<end_function_call>|<[|｜][\w▁ ]{1,30}[_▁ ]end[|｜]>"
    r"|\[(?:/TOOL_CALLS?|END_TOOL_REQUEST)\]",
    re.I,
)
CLOSERS = re.compile(rf"(?:\s*(?:```\s*|\\n)?(?:{_CLOSER.pattern}))+", re.I)
_LEFT_OVER = re.compile(rf"(?<!>)[ ,;]{{0,9}}\w[^<>{{\n]{{0,200}}\n?(?:{_CLOSER.pattern})", re.I)
PADDING = re.compile(r"\s*(?:\\n\s*)?(?:```\w*\s*)?")
_TALKED_ABOUT = re.compile(
    r"""[.,;:)"'”](?:\s|\Z)| +(?:[-–—] )?[^\W_]+(?:[,.:]?\s+(?:[^\W_]|</|`)|\.\Z)"""
)
_LAST_WORD = re.compile(r"(?: \w+)?\Z")
_ANOTHER_MARKER = re.compile(r",? (?:and|then|or) [<\[]")
_REST_OF_LINE = re.compile(r"[^\r\n]*")


def handler(read: Callable[[Reply, re.Match[str]], Calls]) -> Handler:
    """Reads the calls at a marker, and keeps them unless they are only shown."""

    def at_marker(reply: Reply, match: re.Match[str]) -> int:
        text, start = reply.text, match.start()
        if _TALKED_ABOUT.match(text, match.end()):
            return match.end()
        before = prose.lead(reply, start)
        try:
            calls, end = read(reply, match)
        except ParseError as fault:
            return _unreadable(reply, match, before, fault)
        if not calls:
            return end
        error = unclear("Text follows its arguments", end) if _LEFT_OVER.match(text, end) else None
        end = skip(CLOSERS, text, end)
        in_sentence = not before.apart and _sentence_goes_on(text, end)
        is_mention = in_sentence and not (before.announces or _ANOTHER_MARKER.match(text, end))
        if is_mention or before.shows or before.sentence == ">":
            return reply.resume(end, after_example=True)
        return reply.add(Passage(start, end, calls, error, marked=True, doubtful=in_sentence))

    return at_marker


def _sentence_goes_on(text: str, end: int) -> bool:
    return text.startswith(".", end) or prose.trail(text, end) in (Edge.WORDS, Edge.CODE)


def _unreadable(reply: Reply, marker: re.Match[str], before: prose.Lead, error: ParseError) -> int:
    """Records the error, unless the marker is only mentioned or part of an example."""
    text, is_cut = reply.text, error.kind == "truncated"
    if not (before.apart or before.announces):
        line_end = skip(_REST_OF_LINE, text, marker.end())
        ends_in_words = error.offset <= line_end and text[line_end - 1] not in ">]}){[,"
        if _LAST_WORD.match(text, marker.end()) if is_cut else ends_in_words:
            return line_end
    if not before.shows:
        reply.add(Passage(marker.start(), len(text), error=error, marked=True))
    if is_cut:
        return len(text)
    if before.shows and (closer := _CLOSER.search(text, error.offset)):
        return reply.resume(closer.end(), after_example=True)
    return reasoning.abandon(reply, error.offset)
