"""What keeps a value from changing unseen on its way from the text to a tool."""

from typing import Any


class RoundedFloat(float):
    """A float that is not quite the number that was written, which `literal` still spells."""

    __slots__ = ("literal",)

    def __init__(self, literal: str) -> None:
        self.literal = literal


def plain(value: Any) -> Any:
    """A copy of a JSON value with an ordinary float in place of each `RoundedFloat`."""
    if type(value) is dict:
        return dict(zip(value, map(plain, value.values()), strict=True))
    if type(value) is list:
        return list(map(plain, value))
    return float(value) if type(value) is RoundedFloat else value


def same(first: Any, second: Any) -> bool:
    """Whether two JSON values are equal, types included: in Python itself, 1 == 1.0 == True."""
    if type(first) is not type(second):
        return False
    if type(first) is dict:
        return first.keys() == second.keys() and all(
            map(same, first.values(), map(second.get, first))
        )
    if type(first) is list:
        return len(first) == len(second) and all(map(same, first, second))
    if type(first) is RoundedFloat:
        return bool(first.literal == second.literal)
    return repr(first) == repr(second) if type(first) is float else bool(first == second)


EXACT = (RoundedFloat, same)
