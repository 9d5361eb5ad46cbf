"""A tool's output as text and images for a model."""

import json
import marshal
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field, fields, is_dataclass
from functools import lru_cache, partial
from io import IOBase
from itertools import chain, islice
from math import isfinite
from operator import attrgetter, is_
from sys import getsizeof
from time import monotonic
from types import AsyncGeneratorType, CoroutineType
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import to_json, to_jsonable_python

from toolmend.errors import ToolTimeoutError

MAX_ITEMS = 100_000
"""The most that is read from one output's iterators, which may have no end."""

_MAX_COLUMN = 1_000_000
_PLAIN_TYPES = frozenset({str, int, bool, type(None)})
_SCALARS = _PLAIN_TYPES | {float}
_PLAIN_HINTS = (str, int, bool, str | None, int | None)
_COLLECTIONS = (list, tuple, set, frozenset, deque)
_UNAWAITED = (CoroutineType, AsyncGeneratorType)
_INERT_SCHEMAS = frozenset(
    "model model-fields model-field definitions definition-ref default nullable union list "  # noqa: SIM905
    "dict literal enum str int float bool none date datetime decimal uuid".split()
)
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

    Raises only what an iterator in it raises, ToolTimeoutError if one is still being read at
    `deadline`, a time of `time.monotonic`, and TypeError for async work that was never done.
    """
    if isinstance(output, str):
        return Rendered(output, list(getattr(output, "images", ())), output)
    try:
        if type(output) is int:
            return Rendered(str(output), [], output)
        text = _write_quickly(output)
        # Bytes have become text, which they are unless they start as these pictures do.
        if text and text[0] != '"' and '"GIF8' not in text and '"RIFF' not in text:
            return Rendered(text, [], output)
    except Exception:  # The slow way shows more.
        pass
    reader = _IteratorReader(deadline)
    images: list[Image] = []
    try:
        if not isinstance(output, IOBase):  # An open file is the caller's to read.
            output = reader.read(output)
        simple = _simplify(output, images)
        if not isinstance(simple, str):
            text = json.dumps(simple, ensure_ascii=False, separators=(",", ":"))
            return Rendered(text, images, output)
        if images or isinstance(output, bytes | bytearray):
            return Rendered(simple, images, output)
    except Exception:
        if reader.is_in_iterator:
            raise
    try:
        text = str(output)
    except Exception as error:
        text = f"The tool ran and its output can't be shown ({type(error).__name__})."
    return Rendered(text, [], output)


def is_inert(output: Any) -> bool:
    """Whether an output is models whose types leave no room for an iterator, so it can wait."""
    kinds = set(map(type, output)) if type(output) is list else [type(output)]
    return all(map(_is_inert_model, kinds))


@lru_cache(maxsize=256)
def _is_inert_model(kind: Any) -> bool:
    schema = str(kind.__pydantic_core_schema__) if issubclass(kind, BaseModel) else ""
    used = set(re.findall(r"'type': '([\w-]+)'", schema))
    return bool(used) and used <= _INERT_SCHEMAS and "'allow'" not in schema


def _write_quickly(output: Any) -> str | None:
    """Returns Pydantic's JSON of an output, or None if that might lose something."""
    try:
        marshal.dumps(output)  # The quickest proof that it holds nothing but built-in types.
    except ValueError:
        if _are_plain([output]):
            return to_json(output, fallback=str).decode()
        return None
    return to_json(output).decode()


def _are_plain(values: Iterable[Any], depth: int = 0) -> bool:
    """Whether `to_json` may have these: it would read an endless iterator, and write NaN as null.

    Values are checked a column at a time, so that the loops run in C. The limits end a cycle.
    """
    column = list(islice(values, _MAX_COLUMN))
    if len(column) == _MAX_COLUMN or depth > 12:
        return False
    kinds: set[Any] = set(map(type, column))
    for kind in kinds - _PLAIN_TYPES:
        alike = column
        if len(kinds) > 1:
            alike = [each for each in column if type(each) is kind]
        if issubclass(kind, float):
            is_plain = isfinite(sum(alike))
        elif kind is dict:
            is_plain = _are_plain(chain.from_iterable(map(dict.values, alike)), depth + 1)
        elif kind in (list, tuple, set):
            is_plain = _are_plain(chain.from_iterable(alike), depth + 1)
        elif (getters := _find_doubtful(kind)) is None:
            return False
        else:
            is_plain = all(_are_plain(map(get, alike), depth + 1) for get in getters)
        if not is_plain:
            return False
    return True


@lru_cache(maxsize=256)
def _find_doubtful(kind: Any) -> list[Callable[[Any], Any]] | None:
    """Returns a getter for each part of a class that may not be plain. None if it never is."""
    names = []
    if issubclass(kind, BaseModel):
        names = [*kind.model_computed_fields]
        names += [
            key for key, info in kind.model_fields.items() if info.annotation not in _PLAIN_HINTS
        ]
        if kind.model_config.get("extra") == "allow":
            names.append("__pydantic_extra__")
    elif is_dataclass(kind):
        names = [each.name for each in fields(kind)]
    elif kind in _UNAWAITED or (issubclass(kind, Iterable) and not issubclass(kind, str)):
        return None
    getters: list[Callable[[Any], Any]] = list(map(attrgetter, names))
    if "'serialization'" in str(getattr(kind, "__pydantic_core_schema__", "")):
        # A serializer may make a NaN of any field. It comes last, when no iterator is left.
        getters.append(partial(kind.__pydantic_serializer__.to_python, warnings=False))
    return None if hasattr(kind, "_repr_png_") else getters


class _IteratorReader:
    """Puts lists in place of iterators, and copies only the containers that held one."""

    def __init__(self, deadline: float | None) -> None:
        self._deadline = deadline
        self._allowance = MAX_ITEMS
        self.is_in_iterator = False
        """Whether an exception now would be the tool's own, and not a fault in showing."""
        # By id. Each original is kept beside its result, so that its id isn't used again.
        self._seen: dict[int, tuple[Any, Any]] = {}

    def read(self, value: Any) -> Any:
        if type(value) in _SCALARS:
            return value
        if id(value) not in self._seen:
            self._seen[id(value)] = value, value
            self._seen[id(value)] = value, self._replace(value)
        return self._seen[id(value)][1]

    def _replace(self, value: Any) -> Any:
        if isinstance(value, _UNAWAITED):
            self.is_in_iterator = True
            raise TypeError(f"Its output holds {value.__qualname__}(), which it never awaited.")
        if isinstance(value, Iterator):
            return [self.read(item) for item in self._take(value)]
        if isinstance(value, _COLLECTIONS):
            items = [self.read(item) for item in value]
            return value if all(map(is_, items, value)) else items
        parts = _list_parts(value)
        changes = {key: new for key, old in parts.items() if (new := self.read(old)) is not old}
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
        self.is_in_iterator = True
        for item in items:
            if self._deadline is not None and monotonic() > self._deadline:
                raise ToolTimeoutError("Reading the tool's output timed out. The call has run.")
            self.is_in_iterator = False
            if self._allowance <= 0:
                yield "[more were not read]"
                return
            self._allowance -= 1 + getsizeof(item) // 1000  # Large items would fill the memory.
            yield item
            self.is_in_iterator = True
        self.is_in_iterator = False


def _list_parts(value: Any) -> dict[Any, Any]:
    """Returns what a dict, a model or a dataclass shows. Other values have no parts."""
    if isinstance(value, dict):
        return value
    if isinstance(value, BaseModel):
        excluded = [key for key, info in type(value).model_fields.items() if info.exclude]
        return {key: part for key, part in BaseModel.__iter__(value) if key not in excluded}
    if is_dataclass(type(value)):
        return {each.name: getattr(value, each.name, None) for each in fields(value)}
    return {}


def _simplify(value: Any, images: list[Image]) -> Any:
    """Makes JSON's types of a value whose iterators have been read, and collects its pictures."""
    if type(value) in _SCALARS:
        return value
    if image := _read_image(value):
        images.append(image)
        return f"[image: {image.media_type}]"
    if isinstance(value, bytes | bytearray):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return f"[{len(value):,} bytes of binary data]"
    if isinstance(value, _COLLECTIONS):
        return [_simplify(item, images) for item in value]
    if serializer := getattr(type(value), "__pydantic_serializer__", None):
        exact = serializer.to_python(value, by_alias=True, warnings=False)
        try:
            return _restore_nans(to_jsonable_python(value, fallback=str), exact)
        except ValueError:  # It holds bytes that are no text.
            return _simplify(exact, images)
    if isinstance(value, dict) or is_dataclass(type(value)):
        parts = _list_parts(value)
        keys = to_jsonable_python(dict.fromkeys(parts), fallback=str)
        return dict(zip(keys, _simplify(list(parts.values()), images), strict=True))
    return str(value) if isinstance(value, Iterator) else to_jsonable_python(value, fallback=str)


def _restore_nans(shown: Any, exact: Any) -> Any:
    """Puts back the floats that Pydantic's JSON mode has made null."""
    if isinstance(shown, dict) and isinstance(exact, dict) and len(shown) == len(exact):
        return dict(zip(shown, map(_restore_nans, shown.values(), exact.values()), strict=True))
    if isinstance(shown, list) and isinstance(exact, list | tuple) and len(shown) == len(exact):
        return list(map(_restore_nans, shown, exact))
    if shown is None and isinstance(exact, float) and not isfinite(exact):
        return exact
    return shown


def _read_image(value: Any) -> Image | None:
    if isinstance(value, Image):
        return value
    if hasattr(type(value), "_repr_png_"):  # Pillow's images, and others that notebooks show.
        value = value._repr_png_()
    if isinstance(value, bytes | bytearray) and (kind := _IMAGE_START.match(value)):
        return Image(bytes(value), f"image/{kind.lastgroup}")
    return None
