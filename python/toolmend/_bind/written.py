"""A value as a model wrote it, with what binding needs to know of the writing."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from toolmend._backend import core
from toolmend._bind.keywords import BareText
from toolmend._bind.shapes import Shape
from toolmend._bind.texts import may_hold_markup
from toolmend.parsing import Repair, ends_open, has_doubtful_escape

LARGE_TEXT = 256 * 1024
"""Past this many characters, validation stops at the first fault of each array."""

_LARGE_COUNT = LARGE_TEXT // 32
_NOTES = ("doubtful_escape", "inexact_number")
_SCALARS = frozenset({str, int, float, bool, type(None)})
_NUMBER = re.compile(r"[:=,\[(]\s*([+-]?(?:0[xXoObB]\w+|[\d_]+(?:\.\d+)?))(?![\w.])")

# Unquoted text that is spelt like a variable: result_of_step_1, fileText, step1.output.
_VARIABLE = re.compile(
    r"(?a)(?:[A-Za-z]*_\w+|[a-z]+\d+_\w+|[a-z]{2,}[A-Z]\w*"
    r"|(?:\w+\.)?(?:content|data|output|response|result|text|value)s?\d*)(?![\w.])"
)
# 1.10, more digits than a float surely keeps, or no text to tell by.
_HIDDEN_DIGITS = re.compile(r"\.\d*0(?!\d)|[\d.]{16}|\A\Z")


@dataclass(slots=True)
class Written:
    """`value` was read from `text[start:end]`, if from any. For the last three see `FoundCall`."""

    value: Any
    is_doubtful: Callable[[str], bool] | None = None
    """The screen's test of strings. None if the text shows that none can fail it."""
    is_large: bool = False
    text: str = ""
    start: int = 0
    end: int = 0
    repairs: tuple[Repair, ...] = ()
    has_doubts: bool = False
    """The writing casts doubt on some string or number, which only the fitter can judge."""
    has_doubtful_escape: bool = False
    has_escaped_quote: bool = False
    """A string in double quotes has `\\'`, which the parser read as `'`."""
    ends_open: bool = False
    bare_words: frozenset[str] = frozenset()
    positional: tuple[Any, ...] = ()

    def is_clean(self, shape: Shape, has_decimals: bool) -> bool:
        """Whether the value needs no fitting. A `Decimal` keeps digits that a float has lost."""
        if has_decimals and may_hide_digits(self.text[self.start : self.end]):
            self.has_doubts = True
        if self.has_doubts or self.ends_open or self.positional:
            return False
        return core.is_clean(self.value, shape, self.is_doubtful)

    def find_spellings(self, number: float) -> set[str]:
        """Find each way in which the text writes the number, such as 3.10 or +4930123."""
        return _index_numbers(self.text, self.start, self.end).get(repr(number), set())

    def is_respelt(self, number: int) -> bool:
        """Whether it wasn't written in plain digits: as text, +4930123 would lose its sign."""
        if number and not any(repair.name == "non_json_number" for repair in self.repairs):
            return False
        return bool(self.find_spellings(number) - {str(number)})


def record_text(
    value: Any, repairs: tuple[Repair, ...], text: str, start: int, end: int
) -> Written:
    """Record a value that our parser read, and draw from the parser's notes what to doubt."""
    test = choose_test(text[start:end])
    written = Written(value, test, end - start > LARGE_TEXT, text, start, end)
    if not repairs:
        return written
    written.ends_open = ends_open(text, repairs)
    written.repairs = tuple(each for each in repairs if each.name not in _NOTES)
    variables = set()
    for name, offset in repairs:
        if name == "doubtful_escape":
            written.has_doubtful_escape = True
        elif name == "non_json_escape" and not text.startswith("'", offset):
            written.has_escaped_quote = True
        elif name == "unquoted_value" and (variable := _VARIABLE.match(text, offset)):
            variables.add(variable[0])
        elif name != "inexact_number":
            continue
        written.has_doubts = True
    # The repair may have been for another escape.
    written.has_escaped_quote = written.has_escaped_quote and "\\'" in text[start:end]
    written.bare_words |= variables
    return written


def record_call(call: Any, reply: str) -> Written:
    """Record a `FoundCall` of a reply."""
    written = record_text(call.arguments, call.repairs, reply, call.start, call.end)
    written.is_doubtful = may_hold_markup
    written.ends_open = call.ends_open
    written.positional = call.positional
    if call.untyped or call.bare_words:
        written.has_doubts = True
        written.bare_words |= call.bare_words
        written.value = {
            name: cast_texts(item, BareText) if name in call.untyped else item
            for name, item in call.arguments.items()
        }
    return written


def cast_texts(value: Any, kind: type[str]) -> Any:
    """Copy a value, with its strings marked as `BareText` or as plain `str` again."""
    if type(value) is dict:
        return {key: cast_texts(item, kind) for key, item in value.items()}
    if type(value) is list:
        return [cast_texts(item, kind) for item in value]
    return kind(value) if type(value) in (str, BareText) else value


def record_decoded(value: Any) -> Written:
    """Record a copy of a value that someone else parsed, so that only it tells what was lost."""
    if type(value) is dict and _SCALARS.issuperset(map(type, value.values())):
        return Written(value.copy(), is_doubtful_decoded)
    sizes: list[int] = []
    value = copied(value, sizes)
    return Written(value, is_doubtful_decoded, sum(sizes) > _LARGE_COUNT)


def choose_test(text: str) -> Callable[[str], bool] | None:
    """Choose the screen's test for the strings of a JSON text, in which `<` may be escaped."""
    if "<" in text or ("\\" in text and "\\u003" in text):
        return may_hold_markup
    return None


def may_hide_digits(text: str) -> bool:
    """Whether a `Decimal` made from one of the text's floats may differ from what was written."""
    return _HIDDEN_DIGITS.search(text) is not None


def is_doubtful_decoded(text: str) -> bool:
    """Also suspect a control character, which may have been a backslash and a letter."""
    return may_hold_markup(text) or (not text.isprintable() and has_doubtful_escape(text))


def copied(value: Any, sizes: list[int] | None = None) -> Any:
    """Copy the containers at every depth, as JSON's dicts and lists. Other values are shared.

    The length of each is appended to `sizes`.
    """
    if type(value) is dict or isinstance(value, Mapping):
        copy: Any = dict(value)
        places = copy.items()
    elif isinstance(value, list | tuple):
        copy = list(value)
        places = enumerate(copy)
    else:
        return value
    for place, item in places:
        if type(item) not in _SCALARS:
            copy[place] = copied(item, sizes)
    if sizes is not None:
        sizes.append(len(copy))
    return copy


@lru_cache(maxsize=1)  # The calls of one list share their text.
def _index_numbers(text: str, start: int, end: int) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for spelling in set(_NUMBER.findall(text, start, end)):
        try:
            number = float(spelling) if "." in spelling else int(spelling, 0)
        except ValueError:
            continue
        found.setdefault(repr(number), set()).add(spelling)
    return found
