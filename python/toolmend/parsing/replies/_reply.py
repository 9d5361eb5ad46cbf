"""The state of one left-to-right scan, which the readers of all formats share."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from toolmend.errors import ParseError
from toolmend.parsing._arguments import Parsed, Reader, Repair, callee, ends_open, read_arguments
from toolmend.parsing.replies._faults import cut_short, moved, moved_repairs, unclear
from toolmend.parsing.replies._filler import filler_end
from toolmend.parsing.replies._segments import Action, FoundCall, Kind, Segment, record

# Looking back only this far keeps the scan linear.
_REACH = 240
_SHORT_OVERRUN = 200
_MOST_OVERRUNS = 20

_AFTER_VALUE = re.compile(
    r"""(?:\s*\})*(?P<more>[\s\]]*(?:,\s*)?["'][^"'\n]{0,100}["']\s*:|[^\n"{}<`]{0,200}"\s*\})?"""
)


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
    _overruns = 0
    _absent: frozenset[object] = frozenset()

    def __init__(
        self, text: str, cut_off: bool = False, is_tool: Callable[[str], bool] | None = None
    ) -> None:
        self.text = text
        self.cut_off = cut_off
        self.is_tool = is_tool
        self.reader = Reader(text, cut_off=cut_off)
        self.segments: list[Segment] = []

    def advance(self, position: int) -> None:
        """Covers the text that no reader claimed, up to `position`."""
        if position > self.end:
            kind = "filler"
            if filler_end(self.text, self.end, position) < position:
                kind, self.has_words = "words", True
            self.segments.append(record(Segment, (kind, self.end, position, (), None, None, None)))
            self.end = position

    def add(self, kind: Kind, start: int, end: int) -> int:
        if start > self.end:
            self.advance(start)
        self.segments.append(record(Segment, (kind, self.end, end, (), None, None, None)))
        self.end = end
        return end

    def add_calls(
        self,
        kind: Kind,
        start: int,
        end: int,
        calls: list[FoundCall],
        error: ParseError | None = None,
        action: Action | None = None,
    ) -> int:
        if start > self.end:
            self.advance(start)
        if self.first_call is None and kind != "unknown":
            self.first_call = len(self.segments)
        language = self.fence.language if self.fence else None
        self.segments.append(record(Segment, (kind, self.end, end, calls, error, language, action)))
        self.end = end
        return end

    def retract(self, index: int, kind: Kind, end: int) -> int:
        """Replaces the segments from `index` on, which have turned out to be of another kind."""
        self.end = self.segments[index].start if index < len(self.segments) else self.end
        del self.segments[index:]
        if self.first_call is not None and self.first_call >= index:
            self.first_call = None
        if self.open_reasoning is not None and self.open_reasoning >= index:
            self.open_reasoning = None
        if self.loose_header is not None and self.loose_header >= index:
            self.loose_header = None
        self.fence = None
        self.has_words &= index > 0
        return self.add(kind, self.end, end)

    def knows(self, name: str) -> bool:
        return self.is_tool is not None and self.is_tool(unescaped(name))

    def before(self, position: int) -> str:
        """The last of the unclaimed text before `position`."""
        return self.text[max(self.end, position - _REACH) : position]

    def line_before(self, position: int) -> str:
        return self.before(position).rpartition("\n")[2]

    def search(self, pattern: re.Pattern[str], position: int) -> re.Match[str] | None:
        """`pattern.search`, which doesn't go through the rest of the reply in vain twice."""
        if pattern in self._absent:
            return None
        match = pattern.search(self.text, position)
        if not match:
            self._absent |= {pattern}
        return match

    def past_fault(self, error: ParseError, end: int) -> int:
        """Where to go on after unreadable text that seems to stop at `end`.

        The parser may have looked much further. To stay linear, that is reread only a few times.
        """
        reach = len(self.text) if error.kind == "truncated" else error.offset
        self._overruns += reach > end + _SHORT_OVERRUN
        return max(end, reach) if self._overruns > _MOST_OVERRUNS else end

    def value(self, start: int) -> tuple[Any, int, tuple[Repair, ...], bool]:
        """The JSON at `start`, its end, its repairs and whether the reply ends inside it."""
        value, end, repairs = self.reader.value(start)
        text, left_open = self.text, False
        if repairs:
            left_open = ends_open(text, repairs)
            if end == len(text) and any(repair.name == "missing_quote" for repair in repairs):
                raise cut_short(text)  # With no closing tag, the last "}" may be in the string.
        if not text.startswith(("\n</", "</"), end) and (after := _AFTER_VALUE.match(text, end)):
            if after.lastgroup:
                raise unclear("Its braces close before its arguments end", after.start("more"))
            end = after.end()
        return value, end, repairs, left_open


# Deals with the text at a match, and returns where the scan goes on.
Handler = Callable[[Reply, re.Match[str]], int]
# The pattern starts with a literal character that is rare in prose, and has no groups.
Rule = tuple[str, Handler]


def skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def unescaped(name: str) -> str:
    return name.replace("\\_", "_")


def tool_at_end(word: str, is_tool: Callable[[str], bool]) -> str:
    """The tool's name that `word` is, or ends in after a full stop with no space; or else ""."""
    parts = word.rsplit(".", 3)
    return next(filter(is_tool, (".".join(parts[i:]) for i in range(len(parts)))), "")


def without_markdown_escapes(call: FoundCall, written: str) -> FoundCall:
    """A call whose names have `\\_` for `_`, with the same undone in its values."""
    if "\\\\_" in written:
        raise unclear('Write "_" without a backslash, in names and in values', call.start)
    return call._replace(
        arguments=_unescaped_value(call.arguments),
        positional=tuple(map(_unescaped_value, call.positional)),
        repairs=(Repair("escaped_underscore", call.start), *call.repairs),
    )


def _unescaped_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {unescaped(key): _unescaped_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_unescaped_value, value)]
    return unescaped(value) if isinstance(value, str) else value


def read_input(name: str, written: str, start: int, *, cut_off: bool) -> Parsed:
    """The arguments for `name` in a piece of the reply that begins at `start`."""
    try:
        arguments, repairs = read_arguments(written, cut_off=cut_off)
    except ParseError as error:
        raise moved(error, start) from None
    if callee(written, repairs) not in (None, name):
        raise unclear("Its input calls another tool", start)
    return Parsed(arguments, moved_repairs(repairs, start))
