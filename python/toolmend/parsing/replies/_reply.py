"""What the formats share: the reply being scanned, and the records of what it holds."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from toolmend.errors import ParseError
from toolmend.parsing._arguments import Parsed, Reader, Repair, callee, ends_open, read_arguments

# Markdown writers escape underscores, hence the backslash.
NAME = r"[^\W\d][\w.\\/:-]{0,199}"

_SHORT_OVERRUN = 200
_MOST_OVERRUNS = 20

_LAST_WORD = re.compile(r"\s*(?:[^\s>\]}]{1,250}\s*)?\Z")
_SURPLUS_CLOSERS = re.compile(r"(?:\s*\})*")
_MORE_ARGUMENTS = re.compile(
    r"""[\s\]]*(?:,\s*)?["'][^"'\n]{0,100}["']\s*:|[^\n"{}<`]{0,200}"\s*\}"""
)


class FoundCall(NamedTuple):
    """A call, and how and where it was written."""

    name: str
    arguments: dict[str, Any]
    repairs: tuple[Repair, ...]
    start: int
    end: int
    ends_open: bool = False
    """Closing braces were missing at the very end of the reply, so arguments may be lost."""
    untyped: frozenset[str] = frozenset()
    """The arguments that the format writes as bare text, whatever their type."""
    positional: tuple[Any, ...] = ()
    """The arguments that were written without names, in order."""


class Action(NamedTuple):
    """A ReAct action's name and input, unparsed, and the span of the two."""

    name: str
    input: str
    start: int
    end: int


class Passage(NamedTuple):
    """Calls written together, or the reason why they can't be run."""

    start: int
    end: int
    calls: Sequence[FoundCall] = ()
    error: ParseError | None = None
    marked: bool = False
    """A tag or label says that these are calls; without one, only their place does."""
    action: Action | None = None
    doubtful: bool = False
    """The calls are readable, but may be only talked about."""


class Reply:
    """The state of one left-to-right scan."""

    def __init__(self, text: str, *, cut_off: bool = False) -> None:
        self.text = text
        self.cut_off = cut_off
        self.reader = Reader(text, cut_off=cut_off)
        self.passages: list[Passage] = []
        self.prose_start = 0
        self.after_example = False
        self.has_reasoned = False
        self.observed = False  # The model wrote an "Observation:" itself.
        self._overruns = 0

    def add(self, passage: Passage) -> int:
        self.passages.append(passage)
        return self.resume(passage.end)

    def resume(self, position: int, *, after_example: bool = False) -> int:
        """Notes that prose starts afresh at `position`."""
        self.prose_start, self.after_example = position, after_example
        return position

    def past_fault(self, error: ParseError, end: int) -> int:
        """Where to go on after unreadable text that seems to stop at `end`.

        The parser may have looked much further. To stay linear, that is reread only a few times.
        """
        reach = len(self.text) if error.kind == "truncated" else error.offset
        self._overruns += reach > end + _SHORT_OVERRUN
        return max(end, reach) if self._overruns > _MOST_OVERRUNS else end

    def prose_before(self, position: int, reach: int) -> str:
        return self.text[max(self.prose_start, position - reach) : position]

    def value(self, start: int) -> tuple[Any, int, tuple[Repair, ...], bool]:
        """The JSON at `start`, its end, its repairs and whether the reply ends inside it."""
        value, end, repairs = self.reader.value(start)
        left_open = bool(repairs) and ends_open(self.text, repairs)
        if end == len(self.text) and any(repair.name == "missing_quote" for repair in repairs):
            raise cut_short(self.text)  # With no closing tag, the last "}" may be in the string.
        end = skip(_SURPLUS_CLOSERS, self.text, end)
        if _MORE_ARGUMENTS.match(self.text, end):
            raise unclear("Its braces close before its arguments end", end)
        return value, end, repairs, left_open

    def expected(self, what: str, position: int) -> ParseError:
        if _LAST_WORD.match(self.text, position):
            return cut_short(self.text)
        return unclear(f"Expected {what}", position)


# Deals with the text at a match, and returns where the scan goes on.
Handler = Callable[[Reply, re.Match[str]], int]
# The pattern starts with a literal character that is rare in prose, and has no groups.
Rule = tuple[str, Handler]
# Calls, and the end of their text.
Calls = tuple[list[FoundCall], int]


def word_rule(word: str, sign: str, handle: Handler, *, then: str = "") -> Rule:
    """A rule for a word before a sign. It is found by the sign, as letters are too common."""
    exact, sign = re.compile(re.escape(word)), re.escape(sign)

    def at_sign(reply: Reply, match: re.Match[str]) -> int:
        return handle(reply, next(exact.finditer(reply.text, match.start() - len(word))))

    return f"{sign}(?<={exact.pattern}{sign})(?={then})", at_sign


def skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def unescaped(name: str) -> str:
    return name.replace("\\_", "_")


def cut_short(text: str) -> ParseError:
    message = "The reply ends in the middle of a tool call. Send the whole call again."
    return ParseError(message, "truncated", len(text))


def unclear(reason: str, offset: int) -> ParseError:
    message = f"The tool call can't be used at character {offset}. {reason}."
    return ParseError(message, "ambiguous", offset)


def read_input(name: str, written: str, start: int, *, cut_off: bool) -> Parsed:
    """The arguments for `name` in a piece of the reply that begins at `start`."""
    try:
        arguments, repairs = read_arguments(written, cut_off=cut_off)
    except ParseError as error:
        raise moved(error, start) from None
    if callee(written, repairs) not in (None, name):
        raise unclear("Its input calls another tool", start)
    return Parsed(arguments, moved_repairs(repairs, start))


def moved(error: ParseError, start: int) -> ParseError:
    """An error in a piece of the reply that begins at `start`, as an error in the reply."""
    offset = start + error.offset
    message = str(error).replace(f"character {error.offset}", f"character {offset}", 1)
    return ParseError(message, error.kind, offset)


def moved_repairs(repairs: tuple[Repair, ...], start: int) -> tuple[Repair, ...]:
    return tuple(repair._replace(offset=start + repair.offset) for repair in repairs)
