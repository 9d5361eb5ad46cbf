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
        """Reads no more of `problems` than it needs."""
        # A misfit says best what its field needs, so a validator's view of it is left out.
        covered = {misfit.path for misfit in misfits}
        others = (problem for problem in problems if problem.path not in covered)
        every = chain((misfit.problem for misfit in misfits), others)
        unique = list(dict.fromkeys(islice(every, MAX_FAULTS)))
        lines = [clip(str(problem), 280).rstrip(".") for problem in unique[:_MAX_PROBLEMS]]
        more = "; and more" if len(unique) > _MAX_PROBLEMS else ""
        super().__init__(
            ("; ".join(lines) or "the arguments fit none of the allowed forms") + more + "."
        )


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
        name += "." + (step[:100] or '""') if type(step) is str else f"[{step}]"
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


def is_cheap_to_list(value: Any, root: Shape) -> bool:
    """Whether a validator's whole list of errors is sure to be short."""
    places = [(value, root, 1)]
    for part, shape, outer in places:
        visits = outer * len(shape.nestings)  # Each of these goes through the items again.
        places += ((item, inner, visits) for item, inner in shape.list_parts(part) if inner)
        if outer > _MAX_VISITS or len(places) > _MAX_PLACES:
            return False
    return True


def find_problems(value: Any, shape: Shape, path: Path = ()) -> Iterator[Problem]:
    """Yield the missing fields, bad scalars and wrong lengths of the value at `path`."""
    if type(value) is dict and shape.allows(value):
        shape = shape.narrow(value)
        for name in sorted(shape.required.intersection(shape.unset(value))):
            yield Problem((*path, name), report_missing((name,), shape).complaint)
        for name, item in value.items():
            if inner := shape.field(name):
                yield from find_problems(item, inner, (*path, name))
    elif type(value) is list and shape.allows(value):
        most = min(shape.keyword("maxItems"), default=len(value))
        if len(value) > most:
            yield Problem(path, f"has too many items: the most is {most}")
        for index, item in find_suspect_items(value, shape.accepts):
            yield from find_problems(item, shape.item(index), (*path, index))
    elif not shape.accepts(value):
        yield Misfit(
            path, shape, value, shape.explain(value) if shape.allows(value) else ""
        ).problem


def find_suspect_items(
    items: list[Any], passes: Callable[[list[Any]], bool]
) -> Iterator[tuple[int, Any]]:
    """Give the items with their indexes, but for those in a long stretch that passes whole."""
    if len(items) < _STRETCH:
        return enumerate(items)
    stretches = ((at, items[at : at + _STRETCH]) for at in range(0, len(items), _STRETCH))
    return chain.from_iterable(enumerate(run, at) for at, run in stretches if not passes(run))
