"""A reply as it is scanned: its segments, its faults, and the state that all readers share."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from toolmend.errors import ParseError
from toolmend.parsing._arguments import (
    Parsed,
    Reader,
    Repair,
    Repairs,
    callee,
    ends_open,
    read_arguments,
    spelling,
)
from toolmend.parsing.replies._formats import FILLER

Match = re.Match[str]
IsTool = Callable[[str], bool]
"""Says whether a name, as a model wrote it, means one of the tools."""

# Few replies need many of the patterns, so most are compiled when they are first used.
compile_pattern = lru_cache(1024)(re.compile)

Kind = Literal[
    "marked",  # Calls that a family's tokens, tags or labels enclose.
    "list",  # Bare calls in square brackets.
    "bare",  # Any other calls in Python's syntax or JSON.
    "unknown",  # Bare calls that name no tool, and so count only in a reply without words.
    "words",
    "quote",
    "filler",  # Whitespace, separators, numbering, fences and tokens.
    "reasoning",
    "open_reasoning",  # Reasoning that is never closed.
    "invented",  # The label of a made-up result or question; after a call, with all that follows.
    "next_turn",  # All from the header of a further turn on.
]
CALL_KINDS = frozenset({"marked", "list", "bare", "unknown"})
WORD_KINDS = frozenset({"words", "quote"})

_LAST_WORD = r"\s*(?:[^\s>\]}]{1,250}\s*)?\Z"

# Looking back only this far keeps the scan linear.
_REACH = 240
_LONGEST_TAG = 300
_SHORT_OVERRUN = 200
_MOST_OVERRUNS = 20

_AFTER_VALUE = (
    r"""(?:\s*\})*(?P<more>[\s\]]*(?:,\s*)?["'][^"'\n]{0,100}["']\s*:|[^\n"{}<`]{0,200}"\s*\})?"""
)

# Only on one line: an unmatched quote in prose must not hide the calls that follow it.
STRING = r""""[^"\\\n]*(?:\\.[^"\\\n]*)*"|'(?<!\w')[^'\\\n]*(?:\\.[^'\\\n]*)*'"""

STRINGS = rf"""\"\"\"[\s\S]*?\"\"\"|'''[\s\S]*?'''|{STRING}|\\["'\\]"""
_BRACKET = (
    rf"{STRINGS}|(?P<stop>\n[ \t\r]*\n(?![ \t])|```|<(?=[/|｜]|\w[\w:|]*[=> ])|\]<\]|◁"
    r"|\[(?=TOOL_|/?THINK|BEGIN )|\n\W{0,4}Action)|(?P<open>[(\[{])|(?P<close>[)\]}])"
)


class FoundCall(NamedTuple):
    """A call, and how and where it was written."""

    name: str
    arguments: dict[str, Any]
    repairs: Repairs
    start: int
    end: int
    ends_open: bool = False
    """Closing braces were missing at the very end of the reply, so arguments may be lost."""
    untyped: frozenset[str] = frozenset()
    """The arguments that the format writes as bare text, whatever their type."""
    positional: tuple[Any, ...] = ()
    """The arguments that were written without names, in order."""
    bare_words: frozenset[str] = frozenset()
    """The strings among the values that were written without quotes, as a variable would be."""


_KEYWORDS = {"True": "true", "False": "false", "None": "null"}


def identify(call: FoundCall) -> str:
    """Gives the text that two calls share if one restates the other, in whatever format.

    Some formats write every value as text, so 1 and "1" are the same here, as are "True" and true.
    """
    texts = {}
    for key, value in call.arguments.items():
        texts[key] = _KEYWORDS.get(value, value) if isinstance(value, str) else spelling(value)
    return spelling((call.name, texts, call.positional))


class Action(NamedTuple):
    """A ReAct action's name and input, unparsed, and the span of the two."""

    name: str
    input: str
    start: int
    end: int


@dataclass(slots=True)
class Segment:
    """A stretch of a reply. A reply's segments follow one another and cover all of it."""

    kind: Kind
    start: int
    end: int
    calls: Sequence[FoundCall] = ()
    error: ParseError | None = None
    """Why the calls of this segment can't be read."""
    action: Action | None = None
    fence: str | None = None
    """The language of the code block around the calls, if there is one."""
    form: str = ""
    """The format in which marked calls are written."""


# Calls, and the end of their text.
Calls = tuple[list[FoundCall], int]


def report_unclear(reason: str, offset: int) -> ParseError:
    """Makes the error for a call that can't be read in one way only."""
    message = f"The tool call can't be used at character {offset}. {reason}."
    return ParseError(message, "ambiguous", offset)


def move_error(error: ParseError, start: int) -> ParseError:
    """Turns an error in a piece of the reply that begins at `start` into one in the reply."""
    offset = start + error.offset
    message = str(error).replace(f"character {error.offset}", f"character {offset}", 1)
    return ParseError(message, error.kind, offset)


def move_repairs(repairs: Repairs, start: int) -> Repairs:
    """Does the same for repairs."""
    return tuple(repair._replace(offset=start + repair.offset) for repair in repairs)


class Fence(NamedTuple):
    """A code block that is open, and the index of its first segment."""

    marker: str
    language: str
    first: int


class Reply:
    """A reply's text, and the segments that cover it up to `end`."""

    end = 0
    first_call: int | None = None
    """The index of the first segment of calls that are marked or name a tool."""
    has_words = False
    has_reasoned = False
    unclosed_blocks = 0
    open_reasoning: int | None = None
    """The index of the segment that opened reasoning which is never closed."""
    loose_header: int | None = None
    """The index of the first segment after a call that may or may not start another turn."""
    fence: Fence | None = None
    padded: bool | None = None
    """What the latest block's format says of the line breaks around values."""
    form = ""
    """The format of the latest marked call."""
    _overruns = 0
    _absent: frozenset[str] = frozenset()

    def __init__(self, text: str, cut_off: bool = False, is_tool: IsTool | None = None) -> None:
        self.text = text
        self.cut_off = cut_off
        self.is_tool = is_tool
        self.reader = Reader(text, cut_off=cut_off)
        self.segments: list[Segment] = []
        self._names: dict[str, bool] = {}

    def sees(self, pattern: str, position: int, end: int = sys.maxsize) -> Match | None:
        """Matches a pattern at a position of the text."""
        return compile_pattern(pattern).match(self.text, position, end)

    def skip(self, pattern: str, position: int, end: int = sys.maxsize) -> int:
        """Gives the end of that match, or else `position`."""
        match = compile_pattern(pattern).match(self.text, position, end)
        return match.end() if match else position

    def find(self, pattern: str, start: int, end: int = sys.maxsize) -> Match | None:
        """Finds the first match in a stretch of the text."""
        return compile_pattern(pattern).search(self.text, start, end)

    def find_all(self, pattern: str, start: int, end: int = sys.maxsize) -> Iterator[Match]:
        """Finds each match in a stretch of the text."""
        return compile_pattern(pattern).finditer(self.text, start, end)

    def advance(self, position: int) -> None:
        """Covers the text that no reader claimed, up to `position`."""
        if position > self.end:
            kind: Kind = "filler"
            if self.skip(FILLER, self.end, position) < position:
                kind, self.has_words = "words", True
            self.segments.append(Segment(kind, self.end, position))
            self.end = position

    def add(
        self,
        kind: Kind,
        start: int,
        end: int,
        calls: Sequence[FoundCall] = (),
        error: ParseError | None = None,
        action: Action | None = None,
    ) -> int:
        """Adds a segment, and returns its end."""
        if start > self.end:
            self.advance(start)
        if self.first_call is None and kind in ("marked", "list", "bare"):
            self.first_call = len(self.segments)
        language = self.fence.language if self.fence else None
        self.segments.append(
            Segment(kind, self.end, end, calls, error, action, language, self.form)
        )
        self.end = end
        return end

    def retract(self, index: int, kind: Kind, end: int) -> int:
        """Replaces the segments from `index` on, which have turned out to be of another kind."""
        if index < len(self.segments):
            self.end = self.segments[index].start
        del self.segments[index:]
        if self.first_call is not None and self.first_call >= index:
            self.first_call = None
        if self.open_reasoning is not None and self.open_reasoning >= index:
            self.open_reasoning = None
        if self.loose_header is not None and self.loose_header >= index:
            self.loose_header = None
        self.fence = None
        if not index:
            self.has_words = False
        return self.add(kind, self.end, end)

    def knows(self, name: str) -> bool:
        """Whether a name as written is a tool's. Without a toolbox none is."""
        if name not in self._names:
            self._names[name] = self.is_tool is not None and self.is_tool(unescape(name))
        return self._names[name]

    def list_words(self) -> list[Segment]:
        """Lists the segments of words and quotes."""
        return [each for each in self.segments if each.kind in WORD_KINDS]

    def get_text_before(self, position: int) -> str:
        """Gives the last of the unclaimed text before `position`."""
        return self.text[max(self.end, position - _REACH) : position]

    def get_line_before(self, position: int) -> str:
        """Gives the unclaimed part of the line before `position`."""
        return self.get_text_before(position).rpartition("\n")[2]

    def find_line_start(self, position: int, prefix: str) -> int | None:
        """Finds the start of the line, if only a `prefix` such as Markdown precedes `position`."""
        line = self.get_line_before(position)
        return position - len(line) if compile_pattern(prefix).fullmatch(line) else None

    def find_later(self, pattern: str, position: int) -> Match | None:
        """`find`, which doesn't go through the rest of the reply in vain twice."""
        if pattern not in self._absent and (match := self.find(pattern, position)):
            return match
        self._absent |= {pattern}
        return None

    def report_cut(self) -> ParseError:
        """Makes the error for a reply that ends inside a call."""
        message = "The reply ends in the middle of a tool call. Send the whole call again."
        return ParseError(message, "truncated", len(self.text))

    def report_expected(self, what: str, position: int) -> ParseError:
        """Makes the error for `what` missing at `position`: a cut, if at most a word is left."""
        if self.sees(_LAST_WORD, position):
            return self.report_cut()
        return report_unclear(f"Expected {what}", position)

    def report_missing(self, reason: str, closer: str, position: int) -> ParseError:
        """Makes the error for a missing tag: a cut, if the reply ends soon and without `closer`."""
        if len(self.text) - position < _LONGEST_TAG and not self.find(closer, position):
            return self.report_cut()
        return report_unclear(reason, position)

    def skip_fault(self, error: ParseError, end: int) -> int:
        """Says where to go on after unreadable text that seems to stop at `end`.

        The parser may have looked much further. To stay linear, that is reread only a few times.
        """
        reach = len(self.text) if error.kind == "truncated" else error.offset
        if reach > end + _SHORT_OVERRUN:
            self._overruns += 1
        return max(end, reach) if self._overruns > _MOST_OVERRUNS else end

    def read_value(self, start: int) -> tuple[Any, int, Repairs, bool]:
        """Reads the JSON at `start`: its value, end and repairs, and if the reply ends in it."""
        value, end, repairs = self.reader.value(start)
        text, left_open = self.text, False
        if repairs:
            left_open = ends_open(text, repairs)
            if end == len(text) and "missing_quote" in dict(repairs):
                raise self.report_cut()  # With no closing tag, the last "}" may be in the string.
        if not text.startswith(("\n</", "</"), end) and (after := self.sees(_AFTER_VALUE, end)):
            if after.lastgroup:
                raise report_unclear(
                    "Its braces close before its arguments end", after.start("more")
                )
            end = after.end()
        return value, end, repairs, left_open


Handler = Callable[[Reply, int, int], int]
"""Deals with the text from a start to an end, and returns where the scan goes on."""
Rules = dict[str, Handler]
"""Each pattern starts with a literal character that is rare in prose, and has no groups."""


def at_line_start(handle: Handler, prefix: str) -> Handler:
    """Limits a handler to labels that only a `prefix` such as Markdown precedes in their line."""

    def handle_label(reply: Reply, start: int, end: int) -> int:
        line_start = reply.find_line_start(start, prefix)
        return end if line_start is None else handle(reply, line_start, end)

    return handle_label


def skip(pattern: str, text: str, position: int = 0) -> int:
    """Gives the end of the match at `position` of any text, or else `position`."""
    match = compile_pattern(pattern).match(text, position)
    return match.end() if match else position


def is_filler(text: str) -> bool:
    """Whether a text holds no words."""
    return skip(FILLER, text) == len(text)


def unescape(name: str) -> str:
    """Undoes Markdown's escape of underscores."""
    return name.replace("\\_", "_")


def find_tool_at_end(word: str, is_tool: IsTool) -> str:
    """Finds the tool's name that `word` is, or ends in after a full stop; "" if there is none."""
    parts = word.rsplit(".", 3)
    return next(filter(is_tool, (".".join(parts[i:]) for i in range(len(parts)))), "")


def unescape_call(call: FoundCall, written: str) -> FoundCall:
    """Undoes Markdown's escapes in the values of a call whose names have them."""
    if "\\\\_" in written:
        raise report_unclear('Write "_" without a backslash, in names and in values', call.start)
    return call._replace(
        arguments=_unescape_value(call.arguments),
        positional=tuple(map(_unescape_value, call.positional)),
        repairs=(Repair("escaped_underscore", call.start), *call.repairs),
    )


def _unescape_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {unescape(key): _unescape_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_unescape_value, value)]
    return unescape(value) if isinstance(value, str) else value


def read_input(name: str, written: str, start: int, *, cut_off: bool) -> Parsed:
    """Reads the arguments for `name` in a piece of the reply that begins at `start`."""
    try:
        arguments, repairs = read_arguments(written, cut_off=cut_off)
    except ParseError as error:
        raise move_error(error, start) from None
    if callee(written, repairs) not in (None, name):
        raise report_unclear("Its input calls another tool", start)
    return Parsed(arguments, move_repairs(repairs, start))


def find_closing(text: str, start: int) -> tuple[int, bool]:
    """Finds where the first bracket from `start` closes, or else its paragraph ends; and which."""
    depth = 0
    for token in compile_pattern(_BRACKET).finditer(text, start):
        if token.lastgroup == "stop":
            return max(token.start(), start + 1), False
        if token.lastgroup:
            depth += 1 if token.lastgroup == "open" else -1
            if depth <= 0:
                return token.end(), True
    return len(text), False
