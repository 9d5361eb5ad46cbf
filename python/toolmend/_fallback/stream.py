"""`Preview` and `Stream` in Python. `rust/core/src/stream.rs` and its bindings give the reasons."""

import json
import re
import sys
from collections.abc import Callable, Generator
from typing import Any, TypeVar

from toolmend._fallback.parse.escapes import unescape
from toolmend._fallback.parse.syntax import skip

T = TypeVar("T")
Steps = Generator[None, None, T]
"""A reader that yields whenever it has used up the piece, and returns what it has read."""

_COPIES = 4
_LONGEST_WORD = 4300
_QUOTES = "\"'"
# Each of these two matches every start of its token too.
_WORD = f"[A-Za-z0-9_+.-]{{0,{_LONGEST_WORD}}}"
_ESCAPE = r"""\\(?:["'\\/bfnrt]|u[0-9A-Fa-f]{0,4})?"""
_WHOLE_ESCAPE = re.compile(r"\\(?:[^u]|u....)")
_PYTHON_KEYWORDS = {"True": "true", "False": "false", "None": "null"}


def _references(copy: list[Any]) -> int:
    return sys.getrefcount(copy[0])


# What counts as a reference differs between versions of Python.
_UNUSED = _references([[]]) if hasattr(sys, "getrefcount") else None


class _Open:
    """An open dict, list or string: its complete parts, and the copies that were handed out."""

    def __init__(self, kind: type) -> None:
        self.kind = kind
        self.keys: list[str] = []
        self.parts: list[Any] = []
        self._copies: list[list[Any]] = []  # the object, its complete parts, its length

    def complete(self) -> Any:
        if self.kind is dict:
            return dict(zip(self.keys, self.parts, strict=True))
        return "".join(self.parts) if self.kind is str else self.parts

    def show(self, inner: "list[_Open]") -> Any:
        shown, filled = self._take_unused()
        count = len(self.parts)
        if self.kind is str:
            shown += "".join(self.parts[filled:])  # in place, since nothing else refers to it
        elif self.kind is list:
            shown[filled:] = self.parts[filled:]
            if inner:
                shown.append(inner[0].show(inner[1:]))
        else:
            shown.update(zip(self.keys[filled:], self.parts[filled:], strict=False))
            if inner:
                shown[self.keys[count]] = None
                shown[self.keys[count]] = inner[0].show(inner[1:])
        self._copies = [[shown, count, len(shown)], *self._copies[: _COPIES - 1]]
        return shown

    def _take_unused(self) -> tuple[Any, int]:
        for at, copy in enumerate(self._copies):
            if _UNUSED and _references(copy) == _UNUSED and len(copy[0]) == copy[2]:
                del self._copies[at]
                return copy[0], copy[1]
        return self.kind(), 0


class Preview:
    """Follows one value by recursive descent. Readers raise ValueError where they can't go on."""

    depth = _at = 0
    _text = ""
    _grown = False
    _whole = _latest = None

    def __init__(self, max_depth: int) -> None:
        self._max_depth = max_depth
        self._open: list[_Open] = []
        self._steps = self._read_outermost()

    @property
    def value(self) -> Any:
        if self._grown:
            self._grown, self._latest = False, self._whole
            if self._open:
                self._latest = self._open[0].show(self._open[1:])
        return self._latest

    def feed(self, text: str, /) -> int | None:
        self._text, self._at = text, 0
        try:
            next(self._steps)
        except (StopIteration, ValueError):
            return self._at
        return None

    def _read_outermost(self) -> Steps[None]:
        self._whole = yield from self._choose_reader((yield from self._peek()))

    def _choose_reader(self, mark: str) -> Steps[Any]:
        if mark in "{[" and self.depth < self._max_depth:
            return self._read_container(mark == "{")
        if not self.depth:
            raise ValueError
        return self._read_string(mark, is_shown=True) if mark in _QUOTES else self._read_scalar()

    def _read_container(self, is_object: bool) -> Steps[Any]:
        container, closer = (_Open(dict), "}") if is_object else (_Open(list), "]")
        self._open.append(container)
        self._grown = True
        self.depth += 1
        self._at += 1
        while (mark := (yield from self._peek())) != closer:
            if is_object:
                container.keys.append((yield from self._read_key(mark)))
                self._expect(":", (yield from self._peek()))
                mark = yield from self._peek()
            container.parts.append((yield from self._choose_reader(mark)))
            if (mark := (yield from self._peek())) != closer:
                self._expect(",", mark)
        self.depth -= 1
        self._at += 1
        return self._open.pop().complete()

    def _read_key(self, mark: str) -> Steps[str]:
        if mark in _QUOTES:
            return self._read_string(mark, is_shown=False)
        if not (mark.isidentifier() and mark.isascii()):
            raise ValueError
        return self._read_token(_WORD)

    def _read_scalar(self) -> Steps[Any]:
        """Reads a number or keyword, which is whole once a comma or a bracket follows it."""
        word = yield from self._read_token(_WORD)
        if (yield from self._peek()) not in ",}]":
            raise ValueError
        value = json.loads(_PYTHON_KEYWORDS.get(word, word))
        self._grown = True
        return value

    def _read_string(self, quote: str, is_shown: bool) -> Steps[Any]:
        string, plain = _Open(str), rf"[^{quote}\\]*"
        if is_shown:
            self._open.append(string)
            self._grown = True
        self._at += 1
        mark = high = ""  # An escaped high surrogate is held back for its other half.
        while mark != quote:
            while self._at == len(self._text):
                yield
            start, mark = self._at, self._text[self._at]
            more, high = high, ""
            if mark == "\\":
                escape = yield from self._read_token(_ESCAPE)
                if not _WHOLE_ESCAPE.match(escape):
                    raise ValueError
                more += unescape(escape)
                if len(more) == 2:
                    more = json.loads(json.dumps(more))  # joins a pair of surrogates
                if "\ud800" <= more[-1] < "\udc00":
                    more, high = more[:-1], more[-1]
            else:
                self._at = skip(plain, self._text, start)
                more += self._text[start : self._at]
            if more:
                string.parts.append(more)
                self._grown |= is_shown
        self._at += 1
        return (self._open.pop() if is_shown else string).complete()

    def _read_token(self, pattern: str) -> Steps[str]:
        """Reads a word or an escape, which may be split between pieces."""
        token = ""
        while True:
            text = token + self._text[self._at : self._at + _LONGEST_WORD]
            end = skip(pattern, text, 0)
            token, self._at = text[:end], self._at + end - len(token)
            if self._at < len(self._text) or _WHOLE_ESCAPE.match(token):
                return token
            yield

    def _peek(self) -> Steps[str]:
        """Gives the next character after any blanks."""
        while True:
            if self._at == len(self._text):
                yield
            elif (mark := self._text[self._at]) in " \t\n\r":
                self._at += 1
            else:
                return mark

    def _expect(self, wanted: str, mark: str) -> None:
        if mark != wanted:
            raise ValueError
        self._at += 1


class Stream:
    """The base of `StreamParser`, without the Rust core's shortcut."""

    _shown: Preview
    _feed: Callable[[str], None]

    def __init__(self) -> None:
        self._pieces: list[str] = []

    def feed(self, text: str) -> None:
        """Reads `text`, the next piece. Raises `ParseError` past the limit of size or depth."""
        self._feed(text)

    @property
    def value(self) -> Any:
        """A preview of the value, or None until it begins. Later feeds don't change it."""
        return self._shown.value
