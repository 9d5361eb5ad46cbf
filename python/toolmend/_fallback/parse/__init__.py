"""The argument grammar: the twin of rust/core/src/parse, module for module."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

from toolmend._fallback.parse.containers import read_call, read_outermost, read_value
from toolmend._fallback.parse.cursor import Cursor, Exact, Refusal, Repairs
from toolmend._fallback.parse.document import Document, Found
from toolmend._fallback.parse.markers import set_markers
from toolmend._fallback.parse.shortcut import plain_object

__all__ = ["Refusal", "Scanner", "scan", "sole_object_or"]

MAX_BYTES = 16 * 1024 * 1024


def _check_type(text: str) -> None:
    if not isinstance(text, str):
        raise TypeError(f"expected text as str, not {type(text).__name__}")


def _check_size(text: str) -> None:
    _check_type(text)
    if len(text) > MAX_BYTES or len(text.encode("utf-8", "surrogatepass")) > MAX_BYTES:
        raise Refusal("too_long", 0)


def scan(text: str, cut_off: bool, exact: Exact | None = None) -> tuple[list[Found], Repairs]:
    _check_size(text)
    if plain := plain_object(text, exact is not None):
        return [(plain[0], 0, len(text))], plain[1]
    document = Document(text, cut_off, exact)
    return document.scan(), sorted(document.cursor.repairs, key=itemgetter(1))


def sole_object_or(
    otherwise: Callable[..., dict[str, Any]], /, text: str, *, lenient: bool = False
) -> dict[str, Any]:
    """A shortcut around `otherwise`, for a text that is one plain object."""
    _check_type(text)
    plain = len(text) <= MAX_BYTES // 4 and plain_object(text, False)
    return plain[0] if plain else otherwise(text, lenient=lenient)


class Scanner:
    set_markers = staticmethod(set_markers)

    def __init__(self, text: str, cut_off: bool, exact: Exact | None = None) -> None:
        _check_size(text)
        self._text = text
        self._cut_off = cut_off
        self._exact = exact

    def value(self, start: int) -> tuple[Any, int, Repairs]:
        return self._read(start, read_value)

    def call_arguments(self, start: int) -> tuple[dict[str, Any], int, Repairs]:
        return self._read(start, read_call)

    def _read(self, start: int, read: Callable[[Cursor], Any]) -> tuple[Any, int, Repairs]:
        cursor = Cursor(self._text, self._cut_off, self._exact)
        cursor.at = min(start, len(self._text))
        value = read_outermost(cursor, read)
        return value, cursor.at, sorted(cursor.repairs, key=itemgetter(1))
