"""What is wrong with a value, in short messages that tell a model which field needs what."""

import json
import reprlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from json.encoder import encode_basestring
from typing import Any, NamedTuple

from toolmend._bind.shapes import Path, Shape
from toolmend.parsing import RoundedFloat

_MAX_PROBLEMS = 6
MAX_FAULTS = 10 * _MAX_PROBLEMS
"""The most faults that are looked for. Many repeat one another."""
_NOUNS = {
    "string": "a string",
    "integer": "an integer",
    "number": "a number",
    "boolean": "true or false",
    "array": "an array",
    "object": "an object",
    "null": "null",
}
_STRETCH = 512
"""How many items of a long array are judged at once."""
_MAX_VISITS = 256
_MAX_PLACES = 5000
_Place = tuple[Path, Any, Shape, int]


class Problem(NamedTuple):
    path: Path
    complaint: str

    def __str__(self) -> str:
        if self.path:
            return f"`{name_field(self.path)}` {self.complaint}"
        return self.complaint.removeprefix("is invalid: ")


class Misfit(NamedTuple):
    """A value that its shape doesn't allow, with no lossless way to one that it does."""

    path: Path
    shape: Shape
    value: Any
    error: str = ""
    """Set if the type is allowed, and yet the value fails the full check of a loose shape."""

    @property
    def problem(self) -> Problem:
        if self.error:
            return Problem(self.path, f"is invalid: {self.error}")
        complaint = f"needs {describe_need(self.shape)}, not {show_value(self.value)}"
        return Problem(self.path, complaint if self.path else f"it {complaint}")


class Unfit(Exception):
    """A value's problems, for the caller to put into its own kind of error."""

    def __init__(self, problems: Iterable[Problem], misfits: Sequence[Misfit] = ()) -> None:
        # A misfit says best what its field needs, so a validator's view of it is left out.
        covered = {misfit.path for misfit in misfits}
        others = (problem for problem in problems if problem.path not in covered)
        every = chain((misfit.problem for misfit in misfits), others)
        unique = list(dict.fromkeys(islice(every, MAX_FAULTS)))
        lines = [clip(str(problem), 280).rstrip(".") for problem in unique[:_MAX_PROBLEMS]]
        more = "; and more" if len(unique) > _MAX_PROBLEMS else ""
        super().__init__("; ".join(lines) + more + ".")


def clip(text: str, limit: int) -> str:
    """Shorten a text to `limit` characters, from both ends, that any encoder takes."""
    if not text.isascii():
        text = text.encode(errors="backslashreplace").decode()
    if len(text) <= limit:
        return text
    half = (limit - 1) // 2
    return f"{text[:half]}…{text[-half:]}"


def refuse(complaint: str, *path: str | int) -> Unfit:
    """Build the refusal of a value that has one problem."""
    return Unfit([Problem(path, complaint)])


def name_field(path: Path) -> str:
    """Write a place as `rows[0].name`."""
    name = ""
    for step in path:
        name += f".{step[:100]}" if type(step) is str else f"[{step}]"
    return clip(name.removeprefix("."), 80)


def show_value(value: Any) -> str:
    if type(value) is RoundedFloat:
        return clip(value.literal, 50)
    if isinstance(value, str):
        return clip(encode_basestring(value), 50)
    if value is None or isinstance(value, bool | float):
        return json.dumps(value)
    if isinstance(value, int) and value.bit_length() > 256:
        return "a huge integer"
    return clip(reprlib.repr(value), 50)


def listing(items: Iterable[str], limit: int) -> str:
    """Join as many of the items as fit in about `limit` characters."""
    kept = []
    for item in items:
        if limit < 0:
            kept.append("…")
            break
        kept.append(clip(item, 60))
        limit -= len(kept[-1]) + 2
    return ", ".join(kept)


@lru_cache(maxsize=256)
def describe_need(shape: Shape) -> str:
    if not shape.kinds:
        return "to be left out"
    if shape.choices is not None:
        return ("one of " if len(shape.choices) > 1 else "") + listing(
            map(show_value, shape.choices), 130
        )
    if len(shape.options) > 1:
        return " or ".join(
            dict.fromkeys(describe_need(each) for each in shape.branches if each.kinds)
        )
    if shape.kinds == _NOUNS.keys():
        return "a value"
    kinds = shape.kinds - {"integer"} if "number" in shape.kinds else shape.kinds
    nouns = " or ".join(noun for kind, noun in _NOUNS.items() if kind in kinds)
    formats = shape.keyword("format")
    return f"{nouns} ({formats[0]} format)" if formats else nouns


def report_missing(path: Path, root: Shape) -> Problem:
    shape = root.at(path)
    return Problem(path, f"is missing and needs {describe_need(shape)}" if shape else "is missing")


def locate_error(value: Any, location: Iterable[str | int]) -> Path:
    """Turn a validator's location into a path, without steps such as a union's labels."""
    path: Path = ()
    for step in location:
        if isinstance(value, dict) and (key := str(step)) in value:
            path, value = (*path, key), value[key]
        elif isinstance(value, list) and type(step) is int and 0 <= step < len(value):
            path, value = (*path, step), value[step]
    return path


# A validator lists all of a value's errors, and under nested unions that list grows exponentially.
# So the first few are then found place by place.


def is_cheap_to_list(value: Any, shape: Shape) -> bool:
    """Whether a validator's whole list of errors is sure to be short."""
    return all(
        count < _MAX_PLACES and visits <= _MAX_VISITS
        for count, (*_, visits) in enumerate(_walk_places(value, shape, (), 1, skips=False))
    )


def find_problems(value: Any, root: Shape, start: Path = ()) -> Iterator[Problem]:
    """Yield the missing fields, bad scalars and wrong lengths of the value at `start`."""
    for path, part, shape, _ in _walk_places(value, root, start, 1, skips=True):
        if type(part) is list and shape.allows(part):
            most = min(shape.keyword("maxItems"), default=len(part))
            if len(part) > most:
                yield Problem(path, f"has too many items: the most is {most}")
        elif type(part) is dict and shape.allows(part):
            if not shape.required <= part.keys():
                unset = shape.required.intersection(shape.unset(part))
                for name in sorted(unset):
                    yield Problem((*path, name), report_missing((name,), shape).complaint)
        elif not shape.accepts(part):
            if errors := shape.allows(part) and shape.find_errors(part):
                yield Problem(path, f"is invalid: {errors[0]}")
            else:
                yield Misfit(path, shape, part).problem


def _walk_places(
    value: Any, shape: Shape, path: Path, visits: int, *, skips: bool
) -> Iterator[_Place]:
    """Yield each part of a value, with how often listing all errors would come by it.

    With `skips`, the valid stretches of a long array are left out.
    """
    visits *= max(len(shape.options), 1) if type(value) in (dict, list) else 1
    if type(value) is dict:
        shape = shape.narrow(value, closed=False)
    yield path, value, shape, visits
    if type(value) is dict and dict not in shape.settled:
        for name, item in value.items():
            if inner := shape.field(name):
                yield from _walk_places(item, inner, (*path, name), visits, skips=skips)
    elif type(value) is list and list not in shape.settled:
        may_skip = skips and shape.only_item
        for index, item in (
            find_suspect_items(value, shape.accepts) if may_skip else enumerate(value)
        ):
            yield from _walk_places(item, shape.item(index), (*path, index), visits, skips=skips)


def find_suspect_items(
    items: list[Any], passes: Callable[[list[Any]], bool]
) -> Iterator[tuple[int, Any]]:
    """Yield the items with their indexes, but for those in a long stretch that passes whole."""
    for start in range(0, len(items), _STRETCH):
        stretch = items[start : start + _STRETCH]
        if len(stretch) < _STRETCH or not passes(stretch):
            yield from enumerate(stretch, start)
