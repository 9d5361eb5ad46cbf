"""The arguments in a text. The backend finds and repairs values; this picks the one meant."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import partial, update_wrapper
from itertools import pairwise
from json.encoder import encode_basestring
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast

from toolmend import _markers as markers
from toolmend._backend import BACKEND, core
from toolmend.errors import ParseError
from toolmend.parsing._exact import EXACT, same
from toolmend.parsing._lenient import guesses
from toolmend.parsing._refusals import refusal

MAX_LENGTH = 16 * 1024 * 1024
MAX_DEPTH = 256

_NO_ARGUMENTS = r"""(`{1,4}|"|')?(?:null|None|\(\)|)(?(1)\1)"""
# The backend lists these among the repairs, since a file may well hold them.
_REFUSED = frozenset({"repeated_key", "comma_in_number", "comment_for_values"})
# An answer may be followed by any words.
_REFUSED_IN_ARGUMENTS = _REFUSED | {"stray_argument"}
# A line comment at an array's end may remark on the last item, but not with these words.
_LAST_COMMENT = re.compile(r"(?://|#)([^\n]*)\n\s*\]")
_GOES_ON = r"(?i)\.\.\.|…|\b(?:etc|more|others|remaining|rest|so on|todo)\b"
# A character takes six bytes at most in JSON, so a piece is within the parser's limit.
_PIECE = MAX_LENGTH // 8
_OVERLAP = 4096
_new = tuple.__new__  # Twice as quick as a named tuple's own.

T = TypeVar("T")
P = ParamSpec("P")

if BACKEND == "rust":
    core.Scanner.set_markers(
        markers.REASONING_TAGS,
        tuple(markers.REASONING_PAIRS.items()),
        markers.LONE_CLOSERS,
        markers.END_MARKERS,
    )


class Repair(NamedTuple):
    """A liberty taken with the text, and the offset in characters at which it was taken."""

    name: str
    offset: int


Repairs = tuple[Repair, ...]
_Noted = list[tuple[str, int]]
"""Repairs as the backend gives them."""
_Read = tuple[Any, int, Repairs]
"""A value, its end and its repairs."""


class Parsed(NamedTuple):
    """What `parse` read from a text.

    Attributes:
        value: The object or array, made of JSON's types.
        repairs: Each liberty taken with the text, in order. Valid JSON needs none.
    """

    value: Any
    repairs: Repairs

    @property
    def guessed(self) -> bool:
        """Whether `lenient=True` produced the value, which then must not be executed."""
        return any(repair.name.startswith("guessed_by") for repair in self.repairs)


def _with_shortcut(function: Callable[P, T]) -> Callable[P, T]:
    """Lets the core answer the usual case itself: a Python frame costs a tenth of a small parse."""
    shortcut = update_wrapper(partial(core.sole_object_or, cast(Any, function)), function)
    function.__qualname__ += ".__wrapped__"  # where pickle now finds it
    return cast(Callable[P, T], shortcut)


@_with_shortcut
def parse_arguments(text: str, *, lenient: bool = False) -> dict[str, Any]:
    """The one object of arguments in a text, repaired where only one reading is plausible.

    Raises `ParseError` otherwise, unless `lenient` lets other parsers guess.
    """
    read = partial(read_arguments, exact=False)
    value: dict[str, Any] = _or_guess(read, text, dict if lenient else None).value
    return value


def parse(text: str, *, lenient: bool = False) -> Parsed:
    """The one object or array in a text, with each repair that reading it took."""
    return _or_guess(_read_value, text, (dict, list) if lenient else None)


def read_arguments(text: str, cut_off: bool = False, exact: bool = True) -> Parsed:
    """`parse_arguments` with the repairs. `cut_off` is the provider's word that text was lost.

    With `exact`, valid JSON isn't taken at its word. A key with two values and `[1,500, 2,500]`
    are refused. The repairs list each `doubtful_escape` and each `inexact_number`, which is a
    `RoundedFloat`, an integer that a float may not hold, NaN or an infinity.
    """
    found, repairs = _scan(text, cut_off, exact, _REFUSED_IN_ARGUMENTS)
    if len(found) == 1 and type(found[0][0]) is dict:
        return _new(Parsed, (found[0][0], _named(repairs) if repairs else ()))
    objects = []
    for value, start, _ in found:
        if isinstance(value, dict):
            objects.append((value, start))
        elif any(isinstance(item, dict) for item in value):
            repairs.append(("array_wrapped", start))
            objects += [(item, start) for item in value]
    if objects:
        return _only(text, objects, repairs)
    if cut_off:
        raise refusal(text, "cut_off", len(text))
    return _read_no_arguments(text)


def read_values(text: str, *, cut_off: bool = False) -> list[tuple[Any, Repairs, int, int]]:
    """Every object or array that stands alone outside reasoning, with its repairs, start and end.

    They are read exactly, as by `read_arguments`.
    """
    found, repairs = _scan(text, cut_off, True)
    if len(found) == 1 and not repairs:
        value, start, end = found[0]
        return [(value, (), start, end)]
    offsets = [offset for _, offset in repairs]
    cuts = [*(bisect_left(offsets, start) for _, start, _ in found), len(repairs)]
    return [
        (value, _named(repairs[first:last]), start, end)
        for (value, start, end), (first, last) in zip(found, pairwise(cuts), strict=True)
    ]


def has_doubtful_escape(value: str) -> bool:
    """Whether a string that was decoded elsewhere would have been a `doubtful_escape`."""
    if len(value) > _PIECE:
        starts = range(0, len(value) - _OVERLAP, _PIECE - _OVERLAP)
        return any(has_doubtful_escape(value[start : start + _PIECE]) for start in starts)
    return bool(core.scan(f'{{"":{encode_basestring(value)}}}', False, EXACT)[1])


def ends_open(text: str, repairs: Iterable[Repair]) -> bool:
    """Whether closing braces were missing at the very end, so that more may have been lost."""
    return Repair("missing_closing_brace", len(text)) in repairs


def callee(text: str, repairs: Iterable[Repair]) -> str | None:
    """The name before the parenthesis, if the arguments were written as a call."""
    for name, offset in repairs:
        if name == "call_syntax":
            return text[offset:].partition("(")[0] or None
    return None


class Reader:
    """Reads values at given offsets of one text. Reads at rising offsets are linear in total.

    `exact` is as for `read_arguments`. Turn it off for a file, where a comment stands for nothing.
    """

    def __init__(self, text: str, *, cut_off: bool = False, exact: bool = True) -> None:
        self.text = text
        self._exact = exact
        try:
            self._scanner = core.Scanner(text, cut_off, EXACT if exact else None)
        except core.Refusal as refused:
            raise refusal(text, *refused.args) from None

    def value(self, start: int) -> _Read:
        """Reads the value that opens at `start`."""
        return self._read(self._scanner.value, start)

    def call_arguments(self, start: int) -> _Read:
        """The same for `(a=1, b="x")` or `({"a": 1})`, whose parenthesis is at `start`."""
        return self._read(self._scanner.call_arguments, start)

    def _read(self, read: Callable[[int], Any], start: int) -> _Read:
        try:
            value, end, repairs = read(start)
        except core.Refusal as refused:
            raise refusal(self.text, *refused.args) from None
        if repairs and self._exact:
            _check(self.text, repairs, _REFUSED)
        return value, end, _named(repairs) if repairs else ()


def _scan(
    text: str, cut_off: bool, exact: bool, refused: frozenset[str] = _REFUSED
) -> tuple[list[tuple[Any, int, int]], _Noted]:
    try:
        scanned = core.scan(text, cut_off, EXACT if exact else None)
    except core.Refusal as reason:
        raise refusal(text, *reason.args) from None
    if scanned[1]:
        _check(text, scanned[1], refused)
    return scanned


def _check(text: str, repairs: _Noted, refused: frozenset[str]) -> None:
    for name, offset in repairs:
        if name in refused:
            raise refusal(text, name, offset)
        last = name == "comment" and _LAST_COMMENT.match(text, offset)
        if last and re.search(_GOES_ON, last[1]):
            raise refusal(text, "comment_for_values", offset)


def _named(repairs: _Noted) -> Repairs:
    return tuple(map(Repair._make, repairs))


def _read_no_arguments(text: str) -> Parsed:
    """An empty object for a text that says that there are no arguments. Refuses any other."""
    # Any special token will do, as in the grammar.
    pattern = rf"{_NO_ARGUMENTS}\s*(?:(?:{markers.END_TOKEN}|<(?:[|｜/]|end_)[^<>\s]+>)\s*){{0,8}}"
    if not re.fullmatch(pattern, text.replace("\ufeff", "").strip()):
        raise refusal(text, "no_object", 0)
    return Parsed({}, ())


def _read_value(text: str) -> Parsed:
    found, repairs = _scan(text, False, False)
    if not found:
        return _read_no_arguments(text)
    values = [(value, start) for value, start, _ in found]
    return _only(text, [each for each in values if not is_footnote(each[0])] or values, repairs)


def is_footnote(value: object) -> bool:
    return isinstance(value, list) and len(value) <= 1 and all(type(item) is int for item in value)


def _only(text: str, values: list[tuple[Any, int]], repairs: _Noted) -> Parsed:
    """The one that all values agree on. Streams leave `{}` before or after the real one."""
    (meant, _), *others = sorted(values, key=lambda each: each[0] == {})
    for value, start in others:
        if value != {} and not same(value, meant):
            raise refusal(text, "several_values", start)
        repairs.append(("repeated_object", start))
    return Parsed(meant, _named(sorted(repairs, key=lambda repair: repair[1])))


def spelling(value: object) -> str:
    """The same for equal values only: in Python itself, 1 == 1.0 == True."""
    try:
        return json.dumps(value, sort_keys=True)
    except ValueError:  # a hexadecimal integer too long to write in decimal
        return str(id(value))


def _or_guess(
    read: Callable[[str], Parsed], text: str, wanted: type | tuple[type, ...] | None
) -> Parsed:
    try:
        return read(text)
    except ParseError as error:
        if wanted and error.kind != "limit":
            for name, value in guesses(text, MAX_DEPTH):
                if isinstance(value, wanted):
                    return Parsed(value, (Repair(name, error.offset),))
        raise
