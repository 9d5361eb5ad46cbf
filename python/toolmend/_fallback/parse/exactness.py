"""Where readable text may not mean what was written: numbers, and comments for values."""

import math
import re

from toolmend._fallback.parse.cursor import Cursor
from toolmend._fallback.parse.lookahead import after_blanks, run_end

# Every integer up to this is a float too.
EXACT_INTEGERS = 2**53

_NO_DIGITS = str.maketrans("", "", "+-._")
_NUMBERS = re.compile("[0-9.,]*")
_GROUPS = re.compile(r"(?:[0-9.]{2,3},)*[0-9]{3}(?:\.[0-9.]*)?")
_ELLIPSIS = re.compile(r"[/*# ]*(?:\.\.\.|…)")


def is_rounded(literal: str, value: float) -> bool:
    """Whether `value` is no longer the number that `literal` spells, once written out again."""
    written = repr(value)
    return math.isinf(value) or (written != literal and _digits(written) != _digits(literal))


def _digits(literal: str) -> str:
    """The significant digits."""
    return literal.lower().partition("e")[0].translate(_NO_DIGITS).strip("0")


def note_comma_in_number(cursor: Cursor, comma: int) -> None:
    """In an array that has blanks after other commas, `1,500` and `12,5` may be one number each."""
    text, start = cursor.text, comma
    while start > 0 and text[start - 1] in "0123456789.":
        start -= 1
    run = text[comma + 1 : run_end(_NUMBERS, text, comma)].removesuffix(",")
    if run.isdigit() or (comma - start <= 3 and _GROUPS.fullmatch(run)):
        cursor.repair("comma_in_number", start)


def note_placeholder(cursor: Cursor, start: int, *, alone: bool, last_item: bool = False) -> None:
    """Judges the comments from `start` to the cursor, which stand where an item or member could."""
    text = cursor.text
    first = after_blanks(text, start)
    remarks_on_item = not text.startswith("/*", first) and "\n" not in text[start:first]
    if alone or (last_item and not remarks_on_item) or _ELLIPSIS.match(text, first, cursor.at):
        cursor.repair("comment_for_values", first)
