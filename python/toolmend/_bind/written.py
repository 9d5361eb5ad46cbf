"""A value as a model wrote it, with what binding needs to know of the writing."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from toolmend import parsing
from toolmend._bind import markup
from toolmend._bind.conversions import EXACT_FLOATS, copied

if TYPE_CHECKING:
    from toolmend.parsing.replies import FoundCall

LARGE_TEXT = 256 * 1024
"""Past this many characters, validation stops at the first fault of each array."""

_LARGE_COUNT = LARGE_TEXT // 32
_NOTES = ("doubtful_escape", "inexact_number")
_RESPELT_INTEGER = re.compile(r"[:=,\[(]\s*(\+\d[\d_]*|-0|-?0[xXoObB]\w+|-?\d+_[\d_]+)(?![\w.])")


@dataclass(slots=True)
class Written:
    """`value` was read from `text[start:end]`, if from any. For the last four see `FoundCall`."""

    value: Any
    is_large: bool
    has_doubts: bool
    """Some string or number may not be what was meant, so each needs a look."""
    has_doubtful_escape: bool = False
    is_decoded: bool = False
    """Someone else parsed it, so that only its strings and numbers tell what was lost."""
    repairs: tuple[parsing.Repair, ...] = ()
    text: str = ""
    start: int = 0
    end: int = 0
    ends_open: bool = False
    untyped: frozenset[str] = frozenset()
    bare_words: frozenset[str] = frozenset()
    positional: tuple[Any, ...] = ()

    def is_respelt(self, number: int) -> bool:
        """Whether it wasn't written in plain digits: as text, +4930123 would lose its sign."""
        if number and not any(repair.name == "non_json_number" for repair in self.repairs):
            return False
        return number in _respelt_integers(self.text, self.start, self.end)

    def spells(self, number: float) -> bool:
        """Whether the number was written as its repr, and not as 3.10 for 3.1."""
        spelling, span = repr(number), (self.start, self.end)
        return self.text.find(spelling, *span) >= 0 > self.text.find(f"{spelling}0", *span)


def from_text(
    value: Any, repairs: tuple[parsing.Repair, ...], text: str, start: int, end: int
) -> Written:
    has_markup = markup.may_be_in_json(text[start:end]) and inspect(value, is_decoded=False)[0]
    is_large = end - start > LARGE_TEXT
    written = Written(value, is_large, has_markup, False, False, (), text, start, end)
    if repairs:
        written.ends_open = parsing.ends_open(text, repairs)
        _take_repairs(written, repairs)
    return written


def from_call(call: "FoundCall", reply: str) -> Written:
    has_doubts, count = inspect([call.arguments, *call.positional], is_decoded=False)
    written = Written(
        call.arguments,
        count > _LARGE_COUNT,
        has_doubts or bool(call.bare_words),
        text=reply,
        start=call.start,
        end=call.end,
        ends_open=call.ends_open,
        untyped=call.untyped,
        bare_words=call.bare_words,
        positional=call.positional,
    )
    if call.repairs:
        _take_repairs(written, tuple(call.repairs))
    return written


def from_decoded(value: Any) -> Written:
    """For a value that someone else parsed. It is copied."""
    value = copied(value)
    has_doubts, count = inspect([value], is_decoded=True)
    return Written(value, count > _LARGE_COUNT, has_doubts, False, True)


def is_plain(arguments: Mapping[str, Any]) -> bool:
    """Whether it holds only scalars that surely raise no doubt: a quick test for the usual case."""
    for item in arguments.values():
        kind = type(item)
        if kind is str:
            if ("<" in item or not item.isprintable()) and _is_in_doubt(item):
                return False
        elif kind is int or kind is float:
            if not -EXACT_FLOATS < item < EXACT_FLOATS:
                return False
        elif kind is not bool and item is not None:
            return False
    return True


def inspect(value: Any, *, is_decoded: bool) -> tuple[bool, int]:
    """Whether some string or number in a container is in doubt, and how many items it holds."""
    has_doubts, count = False, 0
    containers = [value]
    for container in containers:
        count += len(container)
        for item in container.values() if type(container) is dict else container:
            kind = type(item)
            if kind is str:
                if ("<" in item and markup.may_be_in(item)) or (
                    is_decoded and lost_backslash(item)
                ):
                    has_doubts = True
            elif kind is dict or kind is list:
                containers.append(item)
            elif kind is int or kind is float:
                if not -EXACT_FLOATS < item < EXACT_FLOATS:
                    has_doubts = True
            elif kind is parsing.RoundedFloat:
                has_doubts = True
    return has_doubts, count


def lost_backslash(text: str) -> bool:
    """Whether a control character in a decoded string was probably a backslash and a letter."""
    return not text.isprintable() and parsing.has_doubtful_escape(text)


def _is_in_doubt(text: str) -> bool:
    return ("<" in text and markup.may_be_in(text)) or lost_backslash(text)


def _take_repairs(written: Written, repairs: tuple[parsing.Repair, ...]) -> None:
    written.repairs = repairs
    for name, _ in repairs:
        if name in _NOTES:
            written.has_doubts = True
            written.has_doubtful_escape = any(each.name == "doubtful_escape" for each in repairs)
            written.repairs = tuple(each for each in repairs if each.name not in _NOTES)
            return


@lru_cache(maxsize=1)  # The calls of one list share their text.
def _respelt_integers(text: str, start: int, end: int) -> frozenset[int]:
    found = set()
    for spelling in _RESPELT_INTEGER.findall(text, start, end):
        try:
            found.add(int(spelling, 0))
        except ValueError:
            continue
    return frozenset(found)
