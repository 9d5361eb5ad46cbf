"""The argument grammar: the twin of rust/core/src/parse, with patterns for its lookahead."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

from toolmend._fallback.parse.containers import read_call, read_outermost, read_value
from toolmend._fallback.parse.cursor import Cursor, Exact, Refusal, Repairs
from toolmend._fallback.parse.document import Document, Found
from toolmend._fallback.parse.shortcut import plain_object

__all__ = ["Refusal", "Scanner", "scan", "sole_object_or"]

MAX_BYTES = 16 * 1024 * 1024


def _check_text(text: str) -> None:
    if not isinstance(text, str):
        raise TypeError(f"expected text as str, not {type(text).__name__}")
    if len(text) > MAX_BYTES or len(text.encode("utf-8", "surrogatepass")) > MAX_BYTES:
        raise Refusal("too_long", 0)


def scan(text: str, cut_off: bool, exact: Exact | None = None) -> tuple[list[Found], Repairs]:
    """Gives the values in a text, and the repairs."""
    _check_text(text)
    if plain := plain_object(text, exact is not None):
        return [(plain[0], 0, len(text))], plain[1]
    document = Document(text, cut_off, exact)
    return document.scan(), sorted(document.repairs, key=itemgetter(1))


def sole_object_or(
    otherwise: Callable[..., dict[str, Any]], /, text: str, *, lenient: bool = False
) -> dict[str, Any]:
    """A shortcut around `otherwise`, for a text that is one plain object."""
    plain = isinstance(text, str) and len(text) <= MAX_BYTES // 4 and plain_object(text, False)
    return plain[0] if plain else otherwise(text, lenient=lenient)


class Scanner:
    """Reads a value, or the arguments of a call, at any offset of one text."""

    def __init__(self, text: str, cut_off: bool, exact: Exact | None = None) -> None:
        _check_text(text)
        cursor = Cursor(text, cut_off, exact)
        self.value = partial(_read, cursor, read_value)
        self.call_arguments = partial(_read, cursor, read_call)


def _read(cursor: Cursor, read: Callable[[Cursor], Any], start: int) -> tuple[Any, int, Repairs]:
    cursor.at, cursor.repairs = min(start, len(cursor.text)), []
    return read_outermost(cursor, read), cursor.at, sorted(cursor.repairs, key=itemgetter(1))
