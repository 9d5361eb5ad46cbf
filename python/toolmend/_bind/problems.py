"""A value's first few problems, found place by place.

A validator lists them all, and under nested unions that list grows exponentially.
"""

from collections.abc import Iterator
from typing import Any

from toolmend._bind.messages import Misfit, Problem, missing
from toolmend._bind.screens import suspect_items
from toolmend._bind.shapes import Path, Shape

_Place = tuple[Path, Any, Shape, int]

_MAX_VISITS = 256
_MAX_PLACES = 5000


def is_cheap_to_list(value: Any, shape: Shape) -> bool:
    """Whether a validator's whole list of errors is sure to be short."""
    return all(
        count < _MAX_PLACES and visits <= _MAX_VISITS
        for count, (*_, visits) in enumerate(_places(value, shape, (), 1, skips=False))
    )


def local_problems(value: Any, root: Shape, start: Path = ()) -> Iterator[Problem]:
    """The missing fields, bad scalars and wrong lengths of the value at `start`."""
    for path, part, shape, _ in _places(value, root, start, 1, skips=True):
        if type(part) is list and shape.allows(part):
            if len(part) > min(shape.keyword("maxItems"), default=len(part)):
                yield Problem(
                    path, f"has too many items: the most is {min(shape.keyword('maxItems'))}"
                )
        elif type(part) is dict and shape.allows(part):
            if not shape.required <= part.keys():
                unset = shape.required.intersection(shape.unset(part))
                for name in sorted(unset):
                    yield Problem((*path, name), missing((name,), shape).complaint)
        elif not shape.accepts(part):
            if errors := shape.allows(part) and shape.errors(part):
                yield Problem(path, f"is invalid: {errors[0]}")
            else:
                yield Misfit(path, shape, part).problem


def _places(value: Any, shape: Shape, path: Path, visits: int, *, skips: bool) -> Iterator[_Place]:
    """Each part of a value, with how often listing all errors would come by it.

    With `skips`, the valid stretches of a long array are left out.
    """
    visits *= max(len(shape.options), 1) if type(value) in (dict, list) else 1
    if type(value) is dict:
        shape = shape.narrowed(value, closed=False)
    yield path, value, shape, visits
    if type(value) is dict and dict not in shape.settled:
        for name, item in value.items():
            if inner := shape.field(name):
                yield from _places(item, inner, (*path, name), visits, skips=skips)
    elif type(value) is list and list not in shape.settled:
        may_skip = skips and shape.only_item
        for index, item in suspect_items(value, shape.accepts) if may_skip else enumerate(value):
            yield from _places(item, shape.item(index), (*path, index), visits, skips=skips)
