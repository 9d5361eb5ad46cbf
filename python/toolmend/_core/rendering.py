"""A tool's output as text and images for a model."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, is_dataclass
from functools import partial
from itertools import islice
from typing import Any

from pydantic_core import to_jsonable_python

MAX_ITEMS = 100_000
"""The most that is read from a generator, which may have no end."""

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


def render(output: Any) -> tuple[str, list[Image]]:
    """The text, in which each image is named, and those images."""
    if isinstance(output, str):
        return output, list(getattr(output, "images", ()))
    if type(output) is int:
        return str(output), []
    images: list[Image] = []

    def plain(value: Any) -> Any:
        if image := _as_image(value):
            images.append(image)
            return f"[image: {image.media_type}]"
        if isinstance(value, bytes | bytearray):
            try:
                return value.decode()
            except UnicodeDecodeError:
                return f"[{len(value):,} bytes of binary data]"
        if isinstance(value, Iterator):
            items = list(islice(value, MAX_ITEMS + 1))
            return items if len(items) <= MAX_ITEMS else [*items[:-1], "[more were not read]"]
        if is_dataclass(value) and not hasattr(value, "__pydantic_serializer__"):
            return {each.name: getattr(value, each.name) for each in fields(value)}
        try:
            return to_jsonable_python(value, fallback=str)
        except ValueError:  # It holds bytes that are no text.
            if not hasattr(value, "model_dump"):
                raise
            return value.model_dump()

    if type(output) not in (dict, list):
        if isinstance(output, Iterator):  # An open file, which is the caller's to read.
            return str(output), images
        if isinstance(output, bytes | bytearray) or _as_image(output):
            return plain(output), images
    dumps = partial(json.dumps, default=plain, ensure_ascii=False, separators=(",", ":"))
    try:
        try:
            text = dumps(output)
        except TypeError:  # Keys such as dates.
            images.clear()
            text = dumps(_with_text_keys(output))
    except (TypeError, ValueError):
        return str(output), []
    return str(output) if text.startswith('"') else text, images


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, dict):
        keys = to_jsonable_python(dict.fromkeys(value), fallback=str)
        return dict(zip(keys, map(_with_text_keys, value.values()), strict=True))
    return list(map(_with_text_keys, value)) if isinstance(value, list | tuple) else value


def _as_image(value: Any) -> Image | None:
    if isinstance(value, Image):
        return value
    if hasattr(type(value), "_repr_png_"):  # Pillow's images, and others that notebooks show.
        value = value._repr_png_()
    kind = _IMAGE_START.match(value) if isinstance(value, bytes | bytearray) else None
    return Image(bytes(value), f"image/{kind.lastgroup}") if kind else None
