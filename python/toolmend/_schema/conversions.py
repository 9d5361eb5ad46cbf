"""Changes of type that lose nothing."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from toolmend._schema.shapes import Shape
from toolmend.errors import ParseError
from toolmend.names import split_words
from toolmend.parsing import Reader

NOTHING: Any = object()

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
_EXACT_FLOATS = 2**53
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
        return NOTHING if underflowed or math.isinf(number) else number
    return _WORDS.get(text.lower(), NOTHING)


def unquoted(text: str) -> str:
    """What the text says if it was encoded as JSON once more than it should be; else itself."""
    try:
        return str(json.loads(text)) if text.startswith('"') else text
    except ValueError:
        return text


def is_number(text: str) -> bool:
    return bool(_DECIMAL.fullmatch(text.strip().removesuffix(".")))


def is_whole(number: float, shape: Shape) -> bool:
    """Whether the float is surely the integer that was written, and the shape takes that."""
    return number.is_integer() and abs(number) < _EXACT_FLOATS and shape.allows(int(number))


def _container(text: str) -> Any:
    try:
        # The string around it was closed, so a missing bracket is not for us to supply.
        value, end, repairs = Reader(text, cut_off=True).value(0)
    except ParseError:
        return NOTHING
    # The spelling of +4930123 would be gone by the time that it turns out to be text.
    is_respelt = any(repair.name == "non_json_number" for repair in repairs)
    return value if end == len(text) and not is_respelt else NOTHING
