"""The one reading that a shape leaves of a value that doesn't fit it."""

import json
from typing import Any

from toolmend._bind import conversions, numbers
from toolmend._bind.conversions import NOTHING
from toolmend._bind.options import KINDS
from toolmend._bind.shapes import READS, Path, Shape, name_at
from toolmend._bind.written import Written

_NO_MEND = "", NOTHING


def mend(value: Any, shape: Shape, path: Path, written: Written) -> tuple[str, Any]:
    """The name of the repair and its result, which is NOTHING if there is no one reading."""
    step, mended = _converted(value, shape, name_at(path), written)
    if mended is NOTHING and _is_lone_item(value, shape, path, written):
        return "item_to_array", [value]
    return step, mended


def _converted(value: Any, shape: Shape, name: str, written: Written) -> tuple[str, Any]:
    kind = type(value)
    if kind is str:
        return _from_text(conversions.unquoted(value), shape, name)
    if kind is int and value.bit_length() < 10_000 and not written.is_respelt(value):
        return ("integer_to_text", str(value)) if conversions.fits(str(value), shape) else _NO_MEND
    if shape.texts and (kind is bool or (kind is float and written.spells(value))):
        return "enum_respelled", shape.members.meant(json.dumps(value)) or NOTHING
    return _NO_MEND


def _from_text(text: str, shape: Shape, name: str) -> tuple[str, Any]:
    converted = conversions.from_text(text, name)
    member = None
    if shape.texts:
        member = text if text in shape.texts else shape.members.meant(text)
    if not conversions.fits(converted, shape):
        return _NO_MEND if member is None else ("enum_respelled", member)
    # "None" may be null as well as the member "none".
    if member or (type(converted) is int and not numbers.holds(shape, converted)):
        return _NO_MEND
    kind = "number" if type(converted) is int else KINDS[type(converted)]
    return f"text_to_{kind}", converted


def _is_lone_item(value: Any, shape: Shape, path: Path, written: Written) -> bool:
    # In an array of arrays, the lone items might belong together.
    if "array" not in shape.kinds or (path and isinstance(path[-1], int)):
        return False
    inner = shape.only_item
    # A whole reply that is one word is more likely an apology than an item.
    if not inner or shape.keyword(READS) or not (path or type(value) is dict):
        return False
    if type(value) is str and value.lstrip().startswith("{") and not inner.allows(value):
        value = conversions.from_text(value, "")
    if type(value) is dict:
        return conversions.is_item(value, inner)
    if value is None or (type(value) is str and not conversions.is_one_word(value)):
        return False
    return (
        conversions.fits(value, inner)
        or (type(value) is float and conversions.is_whole(value, inner))
        or _converted(value, inner, name_at(path), written)[1] is not NOTHING
    )
