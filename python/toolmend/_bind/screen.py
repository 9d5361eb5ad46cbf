"""What may pass unfitted at one place of a schema, which is the usual case.

`core.is_clean(value, screen, is_doubtful)` walks a value beside its screen. It is true only of
values that fitting would leave as they are, with no complaint, and false is always safe.
`is_doubtful` judges the strings that have a `<` or a control character; with it, numbers that a
float may have rounded fail too. It is None where the parser has vouched for the scalars.
"""

import re
from collections.abc import Callable
from typing import Any

from toolmend._backend import core
from toolmend._bind.shapes import LAZY, Shape
from toolmend._lazy import cached_property

# How the usual date, time, duration or UUID starts.
_FORMATTED = re.compile(r"[0-9]{4}-[0-9]|[0-9]{2}:|P(?![^T]*[YMym])|[0-9a-fA-F]{8}-[0-9a-fA-F]{4}-")


def find_screen(shape: Shape, is_path: bool = False) -> "Screen":
    """Get the screen of a shape. `is_path` says that its strings are file system paths."""
    if is_path not in shape.screens:
        shape.screens[is_path] = Screen(shape, is_path)
    screen: Screen = shape.screens[is_path]
    return screen


class Screen(core.ScreenBase):
    """Both backends read its public attributes, which are worked out when first needed."""

    def __init__(self, shape: Shape, is_path: bool) -> None:
        self.shape = shape
        self._is_path = is_path
        self.settled = shape.settled - {str, list} if is_path else shape.settled
        """The types whose values pass without a test."""
        self.required = shape.required

    def takes_scalar(self, value: Any) -> bool:
        if type(value) is str and not (value and value.isprintable()):
            return False
        return not (self.shape.closed and self.shape.is_loose) and self.shape.fits(value)

    @cached_property
    def takes_text(self) -> Callable[[str], object]:
        """`takes_scalar` for a string, as a built-in function where one will do."""
        shape = self.shape
        if str in shape.settled:
            return str.isprintable
        if shape.texts and not shape.is_loose:
            return shape.texts.__contains__
        if shape.is_formatted and not shape.is_loose:
            return _FORMATTED.match
        return self.takes_scalar

    @cached_property
    def items(self) -> list["Screen"]:
        """The screens of an array's items, as in `Shape.items`. With none, no array passes."""
        if not self._list_members("array"):
            return []
        return [
            find_screen(each, self._is_path or each.holds_path("")) for each in self.shape.items
        ]

    @cached_property
    def forms(self) -> list["Screen"]:
        """A screen for each form of object that may pass."""
        return [find_screen(each) for each in self._list_members("object")]

    @cached_property
    def fields(self) -> dict[str, "Screen"]:
        return {name: find_screen(s, s.holds_path(name)) for name, s in self.shape.fields.items()}

    @cached_property
    def unnamed(self) -> "Screen | None":
        """The screen of any other key. Beside fields there is none: it may be one, misspelt."""
        shape = self.shape
        if shape.fields or shape.has_patterns or not shape.unnamed:
            return None
        return find_screen(shape.unnamed, shape.unnamed.holds_path(""))

    def _list_members(self, kind: str) -> list[Shape]:
        shape = self.shape
        members = [each for each in shape.branches if kind in each.kinds]
        if shape.keyword(LAZY) or any(each.choices is not None for each in members):
            return []
        # Pydantic forces what fails one member's constraints into another that may take it.
        if shape.closed and len(members) > 1 and not _has_tag(members):
            return []
        return members


def _has_tag(members: list[Shape]) -> bool:
    """Whether an enum among the fields of these objects tells them all apart."""
    for name in members[0].fields:
        if all(name in each.required or each.keyword("discriminator") for each in members):
            tags = [name in each.fields and each.fields[name].choices for each in members]
            listed = [repr(tag) for choices in tags for tag in choices or ()]
            if all(tags) and len(set(listed)) == len(listed):
                return True
    return False
