"""The position in a text, and the repairs made on the way to it."""

from collections.abc import Callable
from typing import Any

from toolmend._fallback.parse.syntax import (
    COMMENT,
    GAP,
    SPACE,
    WHITESPACE,
    Match,
    compile_pattern,
    sees,
)

MAX_DEPTH = 256

Repairs = list[tuple[str, int]]
# What makes a rounded float of its literal, and what says whether two values are the same.
Exact = tuple[Callable[[str], float], Callable[[Any, Any], bool]]

_FULL_WIDTH = dict(zip("，：｛｝［］", ",:{}[]", strict=True))
# Each group is named after its repair.
_PADDING = (
    rf"{WHITESPACE}+|(?P<escaped_whitespace>\\[nrt]{GAP})|(?P<odd_whitespace>{SPACE})"
    rf"|(?P<comment>/\*.*?(?:\*/|\Z)|{COMMENT}[^\r\n\u2028\u2029]*)"
)


class Refusal(Exception):
    """`args` holds the name of the reason and an offset."""


class Cursor:
    """Moves through a text, and keeps what the value that is being read has shown so far."""

    at = 0
    after_comment = False
    guessed_at: int | None = None

    def __init__(self, text: str, cut_off: bool = False, exact: Exact | None = None) -> None:
        self.text = text
        self.cut_off = cut_off
        self.exact = exact
        self.repairs: Repairs = []

    def begin_value(self) -> None:
        """Forgets what an earlier value has shown, and allows another guess."""
        self.depth = 0
        self.key_quote = ""  # of the last key
        self.in_call = self.has_bare_text = self.has_spaced_key = False
        self.closed_array = False  # because members followed
        self.guessed_at = None

    def sees(self, pattern: str) -> Match | None:
        """Matches a pattern here, without moving."""
        return compile_pattern(pattern).match(self.text, self.at)

    def sees_after(self, lead: str, pattern: str) -> Match | None:
        """Matches two patterns in a row, of which the second is too large to be compiled anew."""
        match = self.sees(lead)
        return match and sees(pattern, self.text, match.end())

    def take(self, pattern: str) -> str:
        """Moves over a pattern, and gives its text; "" if it isn't here."""
        match = compile_pattern(pattern).match(self.text, self.at)
        if not match:
            return ""
        self.at = match.end()
        return match[0]

    def peek(self) -> str:
        """Gives the character here, with full-width punctuation as ASCII; "" at the end."""
        char = self.text[self.at : self.at + 1]
        return _FULL_WIDTH.get(char, char)

    def take_mark(self) -> None:
        """Moves over a mark of punctuation."""
        if self.text[self.at] in _FULL_WIDTH:
            self.repair("full_width_punctuation")
        self.at += 1

    def skip_padding(self) -> int:
        """Moves over blanks and comments, and gives the offset after them."""
        self.after_comment = False
        while padding := self.sees(_PADDING):
            if padding.lastgroup:
                self.repair(padding.lastgroup)
                self.after_comment |= padding.lastgroup == "comment"
            self.at = padding.end()
        return self.at

    def repair(self, name: str, at: int | None = None) -> None:
        """Notes a repair, by default here."""
        self.repairs.append((name, self.at if at is None else at))

    def guess(self, name: str, at: int) -> None:
        """Notes a repair that moves a boundary.

        Two in one value could be placed in several ways, and in a text that was cut off the real
        boundary may be in the lost part.
        """
        if self.cut_off:
            raise Refusal("cut_off", len(self.text))
        if self.guessed_at is None:
            self.guessed_at = at
            self.repair(name, at)
        elif self.guessed_at != at:
            raise Refusal("cut_off" if at == len(self.text) else "unbalanced", at)

    def refuse(self, reason: str) -> Refusal:
        """Makes the refusal of what stands here. What is expected at the text's end was cut off."""
        return Refusal(reason if self.peek() else "cut_off", self.at)

    def descend(self) -> None:
        """Enters a container."""
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise self.refuse("too_deep" if self.sees(r".*?[}\]]") else "cut_off")
