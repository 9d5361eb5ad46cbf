"""Changes of type that lose nothing."""

import json
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from toolmend._bind.shapes import Shape
from toolmend.errors import ParseError
from toolmend.names import split_words
from toolmend.parsing import Reader, RoundedFloat

NOTHING: Any = object()
EXACT_FLOATS = 2**53
"""Below this, a float holds every integer."""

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
_SEVERAL_WORDS = re.compile(r"""[\s,;|，、；()\[\]{}]|\A["']""")
_SCALARS = frozenset({str, int, float, bool, type(None)})


def copied(value: Any) -> Any:
    """A deep copy of the containers alone, as JSON's dicts and lists. Other values are shared."""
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
            copy[place] = copied(item)
    return copy


def from_text(text: str, name: str) -> Any:
    """The value, other than a string, that the text of parameter `name` spells; else NOTHING."""
    text = text.strip()
    if text.startswith(("[", "{")):
        return _container(text)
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


def unquoted(text: str) -> str:
    """What the text says if it was encoded as JSON once more than it should be; else itself."""
    try:
        return str(json.loads(text)) if text.startswith('"') else text
    except ValueError:
        return text


def short_number(text: str, shape: Shape) -> float | None:
    """A quicker `from_text` for the usual number, if a shape of numbers takes it."""
    if text.isdecimal():
        return int(text) if len(text) < 10 and text.isascii() and text[0] != "0" else None
    if "number" in shape.kinds and _is_short_fraction(text):
        number = float(text)
        return int(number) if number.is_integer() else number
    return None


def read_bare_text(text: str, shape: Shape, name: str) -> Any:
    """Bare text read by its schema. Where it may be a string, only an exact spelling is not one."""
    if not text.strip() and not shape.allows(text):
        empties: list[Any] = [make() for make in (list, dict) if shape.allows(make())]
        return empties[0] if len(empties) == 1 else text
    value = from_text(text, name)
    if not shape.allows(value):
        return text
    if not fits(text, shape) or text in (json.dumps(value), repr(value)):
        return value
    try:
        if isinstance(value, list | dict):
            json.loads(text)
            return value
    except ValueError:
        pass
    return text


def fits(value: Any, shape: Shape) -> bool:
    return shape.allows(value) and (type(value) is not str or shape.takes_text(value))


def is_one_word(text: str) -> bool:
    """Whether the text can't be a list of several items, or of none."""
    return text.lower() not in ("", "null", "none") and not _SEVERAL_WORDS.search(text)


def is_item(value: dict[str, Any], shape: Shape) -> bool:
    """Whether an object is surely one item of this shape, not a wrapper or a list with keys."""
    if not value or shape.kinds - {"null"} != {"object"}:
        return False
    if shape.fields:
        return all(
            key in shape.fields or key in shape.aliases or shape.respelled(key) for key in value
        )
    return not all(str(key).isdigit() or type(item) in (dict, list) for key, item in value.items())


def is_whole(number: float, shape: Shape) -> bool:
    """Whether the float is surely the integer that was written, and the shape takes that."""
    return number.is_integer() and abs(number) < EXACT_FLOATS and shape.allows(int(number))


def _container(text: str) -> Any:
    try:
        # The string around it was closed, so a missing bracket is not for us to supply.
        value, end, repairs = Reader(text, cut_off=True).value(0)
    except ParseError:
        return NOTHING
    names = {repair.name for repair in repairs}
    # No trace would be left of the spelling of +4930123, if it turns out to be text, or of \x41.
    is_respelt = "non_json_number" in names or names >= {"doubtful_escape", "non_json_escape"}
    return value if end == len(text) and not is_respelt else NOTHING
