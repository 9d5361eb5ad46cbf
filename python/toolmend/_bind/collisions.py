"""Dict keys and set items that Pydantic would guess at, or make equal and keep only one of."""

from collections.abc import Callable
from typing import Any

from toolmend._bind import conversions, numbers
from toolmend._bind.messages import needs, shown
from toolmend._bind.shapes import READS, Shape

Validate = Callable[[Any], Any]


class Keys:
    """Stands around a dict whose keys are converted from text."""

    def take(self, shape: Shape) -> None:
        self._shape = shape
        self._is_checked = shape.choices is None and not shape.keyword(READS)

    def validated(self, value: Any, validate: Validate) -> Any:
        """Raises ValueError, which Pydantic reports at the dict's place."""
        result = validate(value)
        if type(value) is dict:
            if len(result) < len(value):
                raise ValueError("two of its keys mean the same: give each key once")
            for key in value if self._is_checked else ():
                if type(key) is str and not self._has_one_reading(key):
                    raise ValueError(f"a key needs {needs(self._shape)}, not {shown(key)}")
        return result

    def _has_one_reading(self, key: str) -> bool:
        if conversions.fits(key, self._shape):
            return True
        read = conversions.from_text(key, "")
        is_held = type(read) is not int or numbers.holds(self._shape, read)
        return is_held and conversions.fits(read, self._shape)


def validated_set(value: Any, validate: Validate) -> Any:
    """An item may be repeated, but to Python true is 1, and a validator may make two alike."""
    result = validate(value)
    is_shorter = type(value) is list and len(result) < len(value)
    if is_shorter and len(result) < len(set(map(repr, value))):
        raise ValueError("two different items of it would become one: give each item once")
    return result
