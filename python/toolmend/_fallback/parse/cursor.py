"""The position in a text, and the repairs made on the way to it."""

import re
from collections.abc import Callable
from typing import Any

from toolmend._fallback.parse.lookahead import FULL_WIDTH, after_blanks, is_comment, run_end

MAX_DEPTH = 256

Repairs = list[tuple[str, int]]
# What makes a rounded float of its literal, and what says whether two values are the same.
Exact = tuple[Callable[[str], float], Callable[[Any, Any], bool]]

_PLAIN_BLANKS = re.compile(r"[ \t\r\n]*")
_REST_OF_LINE = re.compile("[^\r\n\u2028\u2029]*")
_ANY_CLOSER = re.compile(r"[}\]]")


class Refusal(Exception):
    """`args` holds the name of the reason and an offset."""


class Cursor:
    def __init__(self, text: str, cut_off: bool, exact: Exact | None) -> None:
        self.text = text
        self.cut_off = cut_off
        self.exact = exact
        self.at = 0
        self.repairs: Repairs = []
        self.depth = 0
        self.in_call = False
        self.after_comment = False
        self.key_quote = ""  # of the last key
        self.has_bare_text = self.has_spaced_key = False
        self.closed_array = False  # because members followed
        self.guessed_at: int | None = None

    def repair(self, name: str, at: int) -> None:
        self.repairs.append((name, at))

    def guess(self, name: str, at: int) -> None:
        """A repair that moves a boundary. Two in one value could be placed in several ways,
        and in a text that was cut off the real boundary may be in the lost part."""
        if self.cut_off:
            raise Refusal("cut_off", len(self.text))
        if self.guessed_at is None:
            self.guessed_at = at
            self.repair(name, at)
        elif self.guessed_at != at:
            raise self.refusal("unbalanced", at)

    def refusal(self, reason: str, at: int) -> Refusal:
        """Whatever is expected at the end of the text was cut off."""
        return Refusal("cut_off" if at >= len(self.text) else reason, at)

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            closes = _ANY_CLOSER.search(self.text, self.at)
            raise Refusal("too_deep" if closes else "cut_off", self.at)

    def take_mark(self) -> None:
        if self.text[self.at] in FULL_WIDTH:
            self.repair("full_width_punctuation", self.at)
        self.at += 1

    def skip_blanks_and_comments(self) -> None:
        text = self.text
        self.after_comment = False
        while True:
            self.at = run_end(_PLAIN_BLANKS, text, self.at)
            if (end := after_blanks(text, self.at)) > self.at:
                escaped = text[self.at] == "\\"
                self.repair("escaped_whitespace" if escaped else "odd_whitespace", self.at)
                self.at = end
            if not is_comment(text, self.at):
                return
            self.repair("comment", self.at)
            self.after_comment = True
            if text.startswith("/*", self.at):
                close = text.find("*/", self.at + 2)
                self.at = len(text) if close < 0 else close + 2
            else:
                self.at = run_end(_REST_OF_LINE, text, self.at)
