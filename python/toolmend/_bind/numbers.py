"""Numbers that a float can't hold."""

import math
from decimal import Decimal
from typing import Any

from toolmend._bind.conversions import EXACT_FLOATS
from toolmend._bind.messages import shown
from toolmend._bind.shapes import DECIMAL, Shape
from toolmend.parsing import RoundedFloat


def exact(number: float, shape: Shape, *, closed: bool, decoded: bool) -> Any:
    """The number as its shape can hold it. Raises ValueError, with a complaint, if it can't.

    With `closed`, Pydantic will make a float of an integer. `decoded` says that another parser
    made the number, and may have rounded it.
    """
    if type(number) is RoundedFloat:
        return _rounded(number, shape)
    if type(number) is int:
        if closed and not holds(shape, number):
            raise _too_long(number)
    elif not math.isfinite(number):
        raise ValueError(f"needs a finite number, not {shown(number)}")
    elif shape.keyword(DECIMAL) and float(f"{number:.15g}") != number and _makes_decimal(shape):
        if decoded:
            raise ValueError("may have been rounded: write its digits as a string")
        if str not in shape.settled or not shape.is_union:
            return repr(number)  # As text, it can be bound again after another parser has read it.
    return number


def _makes_decimal(shape: Shape) -> bool:
    return all(each.keyword(DECIMAL) for each in shape.branches if "number" in each.kinds)


def holds(shape: Shape, integer: int) -> bool:
    """False if the shape would make a float of the integer, and that is another number."""
    if abs(integer) <= EXACT_FLOATS or not _makes_float(shape, integer):
        return True
    try:
        return integer in (float(integer), Decimal(repr(float(integer))))
    except OverflowError:
        return False


def _makes_float(shape: Shape, integer: int) -> bool:
    """Whether a member of the shape is a float, and none is an integer that takes this one."""
    has_float = False
    for branch in shape.branches:
        stated = ([each] if isinstance(each, str) else each for each in branch.keyword("type"))
        types = {kind for kinds in stated for kind in kinds}
        if "integer" in types and branch.accepts(integer):
            return False
        has_float = has_float or ("number" in types and not branch.keyword(DECIMAL))
    return has_float


def _rounded(number: RoundedFloat, shape: Shape) -> Any:
    """Digits far behind the point may go, as they do in any float: no others."""
    if shape.keyword(DECIMAL):
        if str in shape.settled and shape.is_union:  # As text, it would go to another member.
            raise _too_long(number)
        return number.literal
    if math.isinf(number) or not number:
        raise ValueError(f"is out of the range of numbers, {shown(number)}")
    if "number" not in shape.kinds or shape.choices is not None:
        return number  # A misfit, which must not pass for the whole number next to it.
    if abs(number) >= EXACT_FLOATS:
        if "e" not in number.literal.lower():
            raise _too_long(number)
    elif number.is_integer() and shape.is_union:  # It might go to a member for whole numbers.
        raise _too_long(number)
    return float(number)


def _too_long(number: float) -> ValueError:
    return ValueError(f"has more digits than a floating-point number holds, {shown(number)}")
