"""`Preview` and `Stream` in Python. `rust/core/src/stream.rs` and its bindings give the reasons."""

import re
import sys
from collections.abc import Callable
from string import ascii_letters, hexdigits
from typing import Any

_COPIES = 4
_LONGEST_WORD = 4300
_BLANKS = " \t\n\r"
_WORD = re.compile(r"[A-Za-z0-9_+.-]*")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_PLAIN = {quote: re.compile(rf"[{quote}\\]|\Z") for quote in "\"'"}
_ESCAPES = dict(zip("\"'\\/ntrbf", "\"'\\/\n\t\r\b\f", strict=True))
_KEYWORDS = {
    **{str(value): value for value in (True, False, None)},
    **{"true": True, "false": False, "null": None},
    **{word: float(word) for word in ("NaN", "Infinity", "-Infinity")},
}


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
    """Each state is a method that reads from an offset, and gives the next or None to stop."""

    def __init__(self, max_depth: int) -> None:
        self._max_depth = max_depth
        self._state: Callable[[Preview, str, int], int | None] | None = Preview._before_value
        self._containers: list[_Open] = []
        self._string: _Open | None = None
        self._word = self._quote = self._high = ""
        self._in_key = self._grown = False
        self._whole: Any = None
        self._latest: Any = None

    @property
    def depth(self) -> int:
        return len(self._containers)

    @property
    def value(self) -> Any:
        if self._grown:
            self._grown, self._latest = False, self._whole
            if self._containers:
                outermost, *inner = self._containers
                if self._string and not self._in_key:
                    inner.append(self._string)
                self._latest = outermost.show(inner)
        return self._latest

    def feed(self, text: str, /) -> int | None:
        at = 0
        while self._state and at < len(text):
            if text[at] in _BLANKS and self._state in _BETWEEN_TOKENS:
                at += 1
            elif (after := self._state(self, text, at)) is None:
                self._state = None
            else:
                at = after
        return None if self._state else at

    def _before_value(self, text: str, at: int) -> int | None:
        if text[at] in "{[" and self.depth < self._max_depth:
            self._containers.append(_Open(dict if text[at] == "{" else list))
            self._grown = True
            return self._next_member(at + 1)
        if not self._containers:
            return None
        if text[at] in "\"'":
            return self._open_string(text, at, in_key=False)
        if _WORD.fullmatch(text[at]):
            self._state, self._in_key = Preview._in_word, False
            return at
        return self._close(text, at) if self._containers[-1].kind is list else None

    def _before_key(self, text: str, at: int) -> int | None:
        if text[at] in "\"'":
            return self._open_string(text, at, in_key=True)
        if text[at] in ascii_letters or text[at] == "_":
            self._state, self._in_key = Preview._in_word, True
            return at
        return self._close(text, at)

    def _after_key(self, text: str, at: int) -> int | None:
        self._state = Preview._before_value
        return at + 1 if text[at] == ":" else None

    def _after_value(self, text: str, at: int) -> int | None:
        return self._next_member(at + 1) if text[at] == "," else self._close(text, at)

    def _next_member(self, at: int) -> int:
        in_dict = self._containers[-1].kind is dict
        self._state = Preview._before_key if in_dict else Preview._before_value
        return at

    def _close(self, text: str, at: int) -> int | None:
        if text[at] != ("}" if self._containers[-1].kind is dict else "]"):
            return None
        value, self._in_key = self._containers.pop().complete(), False
        if self._containers:
            self._add(value)
        else:
            self._whole, self._state = value, None
        return at + 1

    def _add(self, part: Any) -> None:
        innermost = self._containers[-1]
        (innermost.keys if self._in_key else innermost.parts).append(part)
        self._state = Preview._after_key if self._in_key else Preview._after_value
        self._word, self._string = "", None

    def _in_word(self, text: str, at: int) -> int | None:
        run = _WORD.match(text, at, at + _LONGEST_WORD - len(self._word))
        assert run
        self._word += run[0]
        if run.end() < len(text):
            self._state = Preview._after_word
            if self._in_key:
                self._add(self._word)
        return run.end()

    def _after_word(self, text: str, at: int) -> int | None:
        number = _NUMBER.fullmatch(self._word)
        if text[at] not in ",}]" or not (number or self._word in _KEYWORDS):
            return None
        if number:
            self._add(float(self._word) if number.lastindex else int(self._word))
        else:
            self._add(_KEYWORDS[self._word])
        self._grown = True
        return at

    def _open_string(self, text: str, at: int, *, in_key: bool) -> int:
        self._quote, self._string, self._in_key = text[at], _Open(str), in_key
        self._grown |= not in_key
        self._state = Preview._in_string
        return at + 1

    def _in_string(self, text: str, at: int) -> int | None:
        end = _PLAIN[self._quote].search(text, at)
        assert end
        assert self._string
        if text[at] != "\\":
            self._extend(text[at : end.start()])
        if end[0] == "\\":
            self._state = Preview._in_escape
        elif end[0]:
            self._add(self._string.complete())
        return end.end()

    def _in_escape(self, text: str, at: int) -> int | None:
        if text[at] == "u":
            self._state = Preview._in_hex
        elif text[at] in _ESCAPES:
            self._extend(_ESCAPES[text[at]])
            self._state = Preview._in_string
        else:
            return None
        return at + 1

    def _in_hex(self, text: str, at: int) -> int | None:
        if text[at] not in hexdigits:
            return None
        self._word += text[at]
        if len(self._word) == 4:
            code, self._word, self._state = int(self._word, 16), "", Preview._in_string
            if self._high and 0xDC00 <= code < 0xE000:
                code = 0x10000 + ((ord(self._high) - 0xD800) << 10) + code - 0xDC00
                self._high = ""
            is_high = 0xD800 <= code < 0xDC00
            self._extend("" if is_high else chr(code))
            self._high = chr(code) if is_high else ""
        return at + 1

    def _extend(self, more: str) -> None:
        """Adds to the string, after a high surrogate that was held back for its other half."""
        assert self._string
        if more := self._high + more:
            self._string.parts.append(more)
            self._grown |= not self._in_key
            self._high = ""


_BETWEEN_TOKENS = {
    Preview._before_value,
    Preview._before_key,
    Preview._after_key,
    Preview._after_word,
    Preview._after_value,
}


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
