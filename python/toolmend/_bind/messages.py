"""Short messages that tell a model which field is wrong and what it needs."""

import json
import reprlib
from collections.abc import Iterable, Sequence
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


class Problem(NamedTuple):
    path: Path
    complaint: str

    def __str__(self) -> str:
        if self.path:
            return f"`{field_name(self.path)}` {self.complaint}"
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
        complaint = f"needs {needs(self.shape)}, not {shown(self.value)}"
        return Problem(self.path, complaint if self.path else f"it {complaint}")


class Unfit(Exception):
    """A value's problems, for the caller to put into its own kind of error."""

    def __init__(self, problems: Iterable[Problem], misfits: Sequence[Misfit] = ()) -> None:
        # A misfit says best what its field needs, so a validator's view of it is left out.
        covered = {misfit.path for misfit in misfits}
        others = (problem for problem in problems if problem.path not in covered)
        every = chain((misfit.problem for misfit in misfits), others)
        distinct = list(dict.fromkeys(islice(every, MAX_FAULTS)))
        lines = [clip(str(problem), 280).rstrip(".") for problem in distinct[:_MAX_PROBLEMS]]
        more = "; and more" if len(distinct) > _MAX_PROBLEMS else ""
        super().__init__("; ".join(lines) + more + ".")


def clip(text: str, limit: int) -> str:
    """At most `limit` characters, from both ends, that any encoder takes."""
    if not text.isascii():
        text = text.encode(errors="backslashreplace").decode()
    half = (limit - 1) // 2
    return text if len(text) <= limit else f"{text[:half]}…{text[-half:]}"


def field_name(path: Path) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return clip("".join(steps).removeprefix("."), 80)


def shown(value: Any) -> str:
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
    """As many of the items as fit in about `limit` characters."""
    kept = []
    for item in items:
        if limit < 0:
            kept.append("…")
            break
        kept.append(clip(item, 60))
        limit -= len(kept[-1]) + 2
    return ", ".join(kept)


@lru_cache(maxsize=256)
def needs(shape: Shape) -> str:
    if not shape.kinds:
        return "to be left out"
    if shape.choices is not None:
        return ("one of " if len(shape.choices) > 1 else "") + listing(
            map(shown, shape.choices), 130
        )
    if len(shape.options) > 1:
        return " or ".join(dict.fromkeys(needs(each) for each in shape.branches if each.kinds))
    if shape.kinds == _NOUNS.keys():
        return "a value"
    kinds = shape.kinds - {"integer"} if "number" in shape.kinds else shape.kinds
    nouns = " or ".join(noun for kind, noun in _NOUNS.items() if kind in kinds)
    formats = shape.keyword("format")
    return f"{nouns} ({formats[0]} format)" if formats else nouns


def missing(path: Path, root: Shape) -> Problem:
    shape = root.at(path)
    return Problem(path, f"is missing and needs {needs(shape)}" if shape else "is missing")


def path_in(value: Any, location: Iterable[str | int]) -> Path:
    """A validator's location of an error, without steps such as the label of a union's member."""
    path: Path = ()
    for step in location:
        if isinstance(value, dict) and (key := str(step)) in value:
            path, value = (*path, key), value[key]
        elif isinstance(value, list) and type(step) is int and 0 <= step < len(value):
            path, value = (*path, step), value[step]
    return path
