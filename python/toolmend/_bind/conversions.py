"""Changes of type and spelling that lose nothing."""

import json
import math
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from toolmend._bind.keywords import KINDS
from toolmend._bind.problems import show_value
from toolmend._bind.shapes import DECIMAL, READS, Object, Path, Shape, get_name
from toolmend._bind.written import Written, is_doubtful_decoded
from toolmend.errors import ParseError
from toolmend.names import split_words
from toolmend.parsing import Reader, RoundedFloat

NOTHING: Any = object()
EXACT_FLOATS = 2**53
"""Below this, a float holds every integer."""

Mend = tuple[str, Any]
"""The name of a repair, and its result."""

_WORDS = {"true": True, "false": False, "null": None, "none": None}
# "1.000" is a thousand in much of the world, so it is no way to write the integer 1.
_INTEGER = re.compile(r"([+-]?[0-9]{1,4300})(?:\.00?)?")
_DECIMAL = re.compile(r"[+-]?(?:[0-9]+\.[0-9]+|\.[0-9]+|[0-9]+)(?:[eE][+-]?[0-9]+)?")
# A lone comma may be a decimal mark, so it takes a second comma or a point to be sure.
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}(?=[,.])(?:,[0-9]{3})*(?:\.[0-9]+)?")
# As a file mode, 0755 may be 755 or 493.
_OCTAL = re.compile(r"0[0-7]{2,4}")
_OCTAL_NAMES = frozenset(
    {"chmod", "mask", "mode", "perm", "perms", "permission", "permissions", "umask"}
)
_is_short_fraction = re.compile(r"-?[0-9]{1,9}\.[0-9]{1,6}").fullmatch
# Text that may be a list of several items, or of none.
_NOT_ONE_WORD = re.compile(r"""(?i)[\s,;|，、；()\[\]{}]|\A["']|\A(?:null|none|)\Z""")


def read_text(text: str, name: str) -> Any:
    """Read the value, other than a string, that the text of parameter `name` spells, or NOTHING."""
    text = text.strip()
    if text.startswith(("[", "{")):
        return _read_container(text)
    if _OCTAL.fullmatch(text) and not _OCTAL_NAMES.isdisjoint(split_words(name)):
        return NOTHING
    if _GROUPED.fullmatch(text):
        text = text.replace(",", "")
    if integer := _INTEGER.fullmatch(text):
        return int(integer[1])
    if _DECIMAL.fullmatch(text):
        number = float(text)
        underflowed = number == 0 and text.lower().partition("e")[0].strip("+-.0")
        if underflowed or math.isinf(number):
            return NOTHING
        return RoundedFloat(text) if number and Decimal(repr(number)) != Decimal(text) else number
    return _WORDS.get(text.lower(), NOTHING)


def read_short_number(text: str, shape: Shape) -> float | None:
    """Read the usual number faster than `read_text`, if a shape of numbers takes it."""
    if text.isdecimal():
        return int(text) if len(text) < 10 and text.isascii() and text[0] != "0" else None
    if "number" in shape.kinds and _is_short_fraction(text):
        number = float(text)
        return int(number) if number.is_integer() else number
    return None


def read_bare_text(text: str, shape: Shape, name: str) -> Any:
    """Read bare text by its schema. Where it may be a string, only an exact spelling isn't one."""
    if not text.strip() and not shape.allows(text):
        empties: list[Any] = [make() for make in (list, dict) if shape.allows(make())]
        return empties[0] if len(empties) == 1 else text
    value = read_text(text, name)
    if not shape.allows(value):
        return text
    if not shape.fits(text) or text in (json.dumps(value), repr(value)):
        return value
    try:
        if isinstance(value, list | dict):
            json.loads(text)
            return value
    except ValueError:
        pass
    return text


def _read_container(text: str) -> Any:
    try:
        # The string around it was closed, so a missing bracket is not for us to supply.
        value, end, repairs = Reader(text, cut_off=True).value(0)
    except ParseError:
        return NOTHING
    names = {repair.name for repair in repairs}
    # No trace would be left of the spelling of +4930123, if it turns out to be text, or of \x41.
    is_respelt = "non_json_number" in names or names >= {"doubtful_escape", "non_json_escape"}
    return value if end == len(text) and not is_respelt else NOTHING


# Mends


def mend(value: Any, shape: Shape, path: Path, written: Written) -> Mend | None:
    """Find the one reading of a misfit."""
    converted = _convert(value, shape, get_name(path), written)
    if not converted and _is_lone_item(value, shape, path, written):
        return "item_to_array", [value]
    return converted


def _convert(value: Any, shape: Shape, name: str, written: Written) -> Mend | None:
    kind = type(value)
    if kind is str:
        return _convert_text(value, shape, name)
    if kind is int and value.bit_length() < 10_000 and not written.is_respelt(value):
        return ("integer_to_text", str(value)) if shape.fits(str(value)) else None
    # As text, 3.10 is not 3.1.
    is_plain = kind is bool or (kind is float and written.find_spellings(value) == {repr(value)})
    if is_plain and (member := shape.respell_member(json.dumps(value))):
        return "enum_respelled", member
    return None


def _convert_text(text: str, shape: Shape, name: str) -> Mend | None:
    if text.startswith('"'):  # It may have been encoded as JSON once too often.
        with suppress(ValueError):
            text = json.loads(text)
    converted = read_text(text, name)
    member = None
    if shape.texts:
        member = text if text in shape.texts else shape.respell_member(text)
    if not shape.fits(converted):
        return None if member is None else ("enum_respelled", member)
    # "None" may be null as well as the member "none".
    if member or not holds(shape, converted):
        return None
    kind = "number" if type(converted) is int else KINDS[type(converted)]
    return f"text_to_{kind}", converted


def _is_lone_item(value: Any, shape: Shape, path: Path, written: Written) -> bool:
    # In an array of arrays, the lone items might belong together.
    if "array" not in shape.kinds or (path and isinstance(path[-1], int)):
        return False
    inner, *others = shape.positions
    # A whole reply that is one word is more likely an apology than an item.
    if others or shape.keyword(READS) or not (path or type(value) is dict):
        return False
    if type(value) is str and value.lstrip().startswith("{") and not inner.allows(value):
        value = read_text(value, "")
    if type(value) is dict:
        return is_item(value, inner)
    if value is None or (type(value) is str and _NOT_ONE_WORD.search(value)):
        return False
    return (
        inner.fits(value)
        or (type(value) is float and is_whole(value, inner))
        or _convert(value, inner, get_name(path), written) is not None
    )


def is_item(value: Object, shape: Shape) -> bool:
    """Whether an object is surely one item of this shape, not a wrapper or a list with keys."""
    if not value or shape.kinds - {"null"} != {"object"}:
        return False
    if shape.fields:
        return all(shape.find_field(str(key)) for key in value)
    return not all(str(key).isdigit() or type(item) in (dict, list) for key, item in value.items())


def is_whole(number: float, shape: Shape) -> bool:
    """Whether the float is surely the integer that was written, and the shape takes that."""
    return number.is_integer() and abs(number) < EXACT_FLOATS and shape.allows(int(number))


# Numbers that a float can't hold


def fit_number(number: float, shape: Shape, written: Written) -> Any:
    """Give the number as its shape can hold it, or raise ValueError with a complaint."""
    if type(number) is RoundedFloat:
        return _fit_rounded(number, shape)
    if type(number) is int:
        if shape.closed and not holds(shape, number):
            raise _report_too_long(number)
    elif not math.isfinite(number):
        raise ValueError(f"needs a finite number, not {show_value(number)}")
    elif shape.keyword(DECIMAL) and not any(map(_is_plain_number, shape.branches)):
        return _spell_decimal(number, shape, written)
    return number


def _spell_decimal(number: float, shape: Shape, written: Written) -> Any:
    """Give a float as text where that keeps digits, even after another parser has read it."""
    is_long = float(f"{number:.15g}") != number
    spellings = written.find_spellings(number) or {repr(number)}
    if len(spellings) > 1 or (is_long and written.is_doubtful is is_doubtful_decoded):
        raise ValueError("may have been rounded: write its digits as a string")
    [spelling] = spellings
    if str in shape.free_types and shape.is_union:  # As text, it would go to another member.
        return number
    return spelling if is_long or spelling != repr(number) else number


def _is_plain_number(shape: Shape) -> bool:
    """Whether it takes fractions, and makes no `Decimal` of them."""
    return "number" in shape.kinds and not shape.keyword(DECIMAL)


def holds(shape: Shape, value: Any) -> bool:
    """False of an integer that the shape would make a float of, if that is another number."""
    if type(value) is not int or abs(value) <= EXACT_FLOATS or not _makes_float(shape, value):
        return True
    try:
        return value in (float(value), Decimal(repr(float(value))))
    except OverflowError:
        return False


def _makes_float(shape: Shape, integer: int) -> bool:
    """Whether a member of the shape is a float, and none is an integer that takes this one."""
    if any("number" not in each.kinds and each.accepts(integer) for each in shape.branches):
        return False
    return any(_is_plain_number(each) and each.keyword("type") for each in shape.branches)


def _fit_rounded(number: RoundedFloat, shape: Shape) -> Any:
    """Let digits far behind the point go, as they do in any float, but no others."""
    if shape.keyword(DECIMAL):
        if str in shape.free_types and shape.is_union:  # As text, it would go to another member.
            raise _report_too_long(number)
        return number.literal
    if math.isinf(number) or not number:
        raise ValueError(f"is out of the range of numbers, {show_value(number)}")
    if "number" not in shape.kinds or shape.choices is not None:
        return number  # A misfit, which must not pass for the whole number next to it.
    if abs(number) >= EXACT_FLOATS:
        if "e" not in number.literal.lower():
            raise _report_too_long(number)
    elif number.is_integer() and shape.is_union:  # It might go to a member for whole numbers.
        raise _report_too_long(number)
    return float(number)


def _report_too_long(number: float) -> ValueError:
    return ValueError(f"has more digits than a floating-point number holds, {show_value(number)}")
