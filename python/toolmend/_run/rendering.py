"""A tool's output as text and images for a model."""

import json
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import date, datetime
from functools import lru_cache, partial
from io import IOBase
from itertools import chain, islice
from math import isfinite
from operator import attrgetter, is_
from sys import getsizeof
from time import monotonic
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel
from pydantic_core import to_json, to_jsonable_python

from toolmend.errors import ToolTimeoutError

MAX_ITEMS = 100_000
"""The most that is read from one output's iterators, which may have no end."""

_MAX_DEPTH = 100
_MAX_COLUMN = 1_000_000
_INERT = frozenset({str, int, bool, type(None), date, datetime})
_SCALARS = _INERT | {float}
_IMAGE_START = re.compile(
    rb"(?P<png>\x89PNG\r\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)", re.S
)


@dataclass(frozen=True)
class Image:
    """A picture for the model. Return one from a tool, alone or inside a list or dict.

    Args:
        data: The bytes of the file.
        media_type: Such as "image/png".
    """

    data: bytes = field(repr=False)
    media_type: str


class Rendered(NamedTuple):
    """The text, the images that it names, and the output with lists in place of its iterators."""

    text: str
    images: list[Image]
    output: Any


def render(output: Any, deadline: float | None = None) -> Rendered:
    """Shows an output as JSON, or failing that as `str` does.

    Raises only what an iterator in it raises, and ToolTimeoutError if one is still being read at
    `deadline`, a time of `time.monotonic`.
    """
    if isinstance(output, str):
        return Rendered(output, list(getattr(output, "images", ())), output)
    try:
        is_flat = type(output) is dict and _SCALARS.issuperset(map(type, output.values()))
        if is_flat or (not isinstance(output, date) and _are_plain([output])):
            return Rendered(to_json(output).decode(), [], output)
    except Exception:  # The slow way shows more.
        pass
    if not isinstance(output, IOBase):  # An open file is the caller's to read.
        output = _IteratorReader(deadline).read(output)
    images: list[Image] = []
    with suppress(Exception):
        return Rendered(_write_text(output, images), images, output)
    try:
        text = str(output)
    except Exception as error:
        text = f"The tool ran and returned an output that can't be shown ({type(error).__name__})."
    return Rendered(text, [], output)


def _are_plain(values: Iterable[Any], depth: int = 0) -> bool:
    """Whether `to_json` may have these: it would read an endless iterator, and write NaN as null.

    Values are checked a column at a time, so that the loops run in C. The limits end a cycle.
    """
    column = list(islice(values, _MAX_COLUMN))
    if len(column) == _MAX_COLUMN or depth > 12:
        return False
    kinds = set(map(type, column))
    for kind in kinds - _INERT:
        alike = column
        if len(kinds) > 1:
            alike = [each for each in column if type(each) is kind]
        if kind is float:
            is_plain = isfinite(sum(alike))
        elif kind is dict:
            is_plain = _are_plain(chain.from_iterable(map(dict.values, alike)), depth + 1)
        elif kind in (list, tuple):
            is_plain = _are_plain(chain.from_iterable(alike), depth + 1)
        elif issubclass(kind, BaseModel):
            is_plain = all(_are_plain(map(get, alike), depth + 1) for get in _find_doubtful(kind))
        else:
            return False
        if not is_plain:
            return False
    return True


@lru_cache(maxsize=256)
def _find_doubtful(model: type[BaseModel]) -> list["attrgetter[Any]"]:
    """Returns a getter for each part of a model whose type doesn't show it to be plain."""
    names = ["__pydantic_extra__", *model.model_computed_fields]
    for name, info in model.model_fields.items():
        if not _INERT.issuperset(get_args(info.annotation) or [info.annotation]):
            names.append(name)
    return list(map(attrgetter, names))


class _IteratorReader:
    """Puts lists in place of iterators, and copies only the containers that held one."""

    def __init__(self, deadline: float | None) -> None:
        self._deadline = deadline
        self._allowance = MAX_ITEMS
        # By id. Each original is kept beside its result, so that its id isn't used again.
        self._seen: dict[int, tuple[Any, Any]] = {}

    def read(self, value: Any, depth: int = 0) -> Any:
        if type(value) in _SCALARS or depth > _MAX_DEPTH:
            return value
        if id(value) not in self._seen:
            self._seen[id(value)] = value, value
            self._seen[id(value)] = value, self._replace(value, depth + 1)
        return self._seen[id(value)][1]

    def _replace(self, value: Any, depth: int) -> Any:
        if isinstance(value, Iterator):
            return [self.read(item, depth) for item in self._take(value)]
        if isinstance(value, list | tuple | set | frozenset | deque):
            items = [self.read(item, depth) for item in value]
            return value if all(map(is_, items, value)) else items
        parts = _list_parts(value)
        changes = {
            key: new for key, old in parts.items() if (new := self.read(old, depth)) is not old
        }
        if not changes:
            return value
        if isinstance(value, dict):
            return {**value, **changes}
        if isinstance(value, BaseModel):
            return value.model_copy(update=changes)
        twin = copy(value)
        for name, part in changes.items():
            object.__setattr__(twin, name, part)  # The dataclass may be frozen.
        return twin

    def _take(self, items: Iterator[Any]) -> Iterator[Any]:
        for item in items:
            if self._deadline is not None and monotonic() > self._deadline:
                raise ToolTimeoutError("Reading the tool's output timed out. The call has run.")
            if self._allowance <= 0:
                yield "[more were not read]"
                return
            self._allowance -= 1 + getsizeof(item) // 1000  # Large items would fill the memory.
            yield item


def _list_parts(value: Any) -> dict[Any, Any]:
    """Returns what a dict, a model or a dataclass holds. Other values hold nothing."""
    if isinstance(value, dict):
        return value
    if isinstance(value, BaseModel):
        return dict(BaseModel.__iter__(value))
    if is_dataclass(type(value)):
        return {each.name: getattr(value, each.name, None) for each in fields(value)}
    return {}


def _write_text(output: Any, images: list[Image]) -> str:
    """Writes an output whose iterators have been read, and adds its pictures to `images`."""

    def simplify(value: Any) -> Any:
        if image := _read_image(value):
            images.append(image)
            return f"[image: {image.media_type}]"
        if isinstance(value, bytes | bytearray):
            try:
                return value.decode()
            except UnicodeDecodeError:
                return f"[{len(value):,} bytes of binary data]"
        if isinstance(value, Iterator):
            return str(value)
        if is_dataclass(value) and not hasattr(value, "__pydantic_serializer__"):
            return _write_keys(_list_parts(value))
        if not isinstance(value, BaseModel):
            return to_jsonable_python(value, fallback=str)
        exact = value.model_dump(by_alias=True, warnings=False)
        try:
            return _restore_nans(to_jsonable_python(value, fallback=str), exact)
        except ValueError:  # It holds bytes that are no text.
            return _write_keys(exact)

    if isinstance(output, bytes | bytearray) or _read_image(output):
        return str(simplify(output))
    dumps = partial(json.dumps, default=simplify, ensure_ascii=False, separators=(",", ":"))
    try:
        text = dumps(output)
    except TypeError:  # Keys such as dates.
        images.clear()
        text = dumps(_write_keys(output))
    return str(output) if text.startswith('"') else text


def _restore_nans(shown: Any, exact: Any) -> Any:
    """Puts back the floats that Pydantic's JSON mode has made null."""
    if isinstance(shown, dict) and isinstance(exact, dict) and len(shown) == len(exact):
        return dict(zip(shown, map(_restore_nans, shown.values(), exact.values()), strict=True))
    if isinstance(shown, list) and isinstance(exact, list | tuple) and len(shown) == len(exact):
        return list(map(_restore_nans, shown, exact))
    if shown is None and isinstance(exact, float) and not isfinite(exact):
        return exact
    return shown


def _write_keys(value: Any) -> Any:
    """Makes text of the keys of all dicts in a value."""
    if isinstance(value, dict):
        keys = to_jsonable_python(dict.fromkeys(value), fallback=str)
        return dict(zip(keys, map(_write_keys, value.values()), strict=True))
    if isinstance(value, list | tuple):
        return list(map(_write_keys, value))
    return value


def _read_image(value: Any) -> Image | None:
    if isinstance(value, Image):
        return value
    if hasattr(type(value), "_repr_png_"):  # Pillow's images, and others that notebooks show.
        value = value._repr_png_()
    if isinstance(value, bytes | bytearray) and (kind := _IMAGE_START.match(value)):
        return Image(bytes(value), f"image/{kind.lastgroup}")
    return None
