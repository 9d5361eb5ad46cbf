"""The records of what a reply holds."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from toolmend.errors import ParseError
from toolmend.parsing._arguments import Repair, spelling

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
    bare_words: frozenset[str] = frozenset()
    """The strings among the values that were written without quotes, as a variable would be."""


def identity(call: FoundCall) -> str:
    """What two calls share if one restates the other."""
    return spelling((call.name, call.arguments, call.positional))


class Action(NamedTuple):
    """A ReAct action's name and input, unparsed, and the span of the two."""

    name: str
    input: str
    start: int
    end: int


class Segment(NamedTuple):
    """A stretch of a reply. A reply's segments follow one another and cover all of it."""

    kind: Kind
    start: int
    end: int
    calls: Sequence[FoundCall] = ()
    error: ParseError | None = None
    """Why the calls of this segment can't be read."""
    fence: str | None = None
    """The language of the code block around the calls, if there is one."""
    action: Action | None = None


# Makes a record from all its fields, in half the time of its constructor.
record = tuple.__new__

# Calls, and the end of their text.
Calls = tuple[list[FoundCall], int]
