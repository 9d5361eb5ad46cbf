"""The JSON that all shapes read and write."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from math import isfinite
from typing import Any

from pydantic_core import from_json, to_json

from toolmend._wire.turn import Json
from toolmend.errors import ResponseError

EXPECTED = "Give a provider's whole response, the events of its stream, or the reply's text."

_UNREAD = {"tools"}  # Responses repeats the request's tools, which may be thousands.


def as_json(item: Any) -> Json:
    """Returns an SDK's object as the dict that was sent."""
    if type(item) is dict:
        return item
    if hasattr(item, "model_dump"):
        unread = _UNREAD if "tools" in vars(item) else None
        return item.model_dump(exclude_none=True, by_alias=True, warnings=False, exclude=unread)  # type: ignore[no-any-return]
    if isinstance(item, Mapping):
        return dict(item)
    raise ResponseError(f"A {type(item).__name__} is no response or message. {EXPECTED}")


def _read_finite(literal: str) -> float:
    if not isfinite(number := float(literal)):
        raise ValueError(literal)
    return number


_STRICT = json.JSONDecoder(parse_constant=_read_finite, parse_float=_read_finite)

load_quickly = partial(from_json, allow_inf_nan=False)
"""Reads JSON several times faster, but raises ValueError for some that is valid."""


def load_object(text: str) -> Json | None:
    """Returns the value of a text that is a valid JSON object as it stands."""
    try:
        value = _STRICT.decode(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def make_sendable(value: Any) -> Any:
    """Returns a JSON value without surrogates, which UTF-8 lacks.

    Halves that came in two chunks are joined, and lone ones escaped.
    """
    if isinstance(value, dict):
        return {make_sendable(key): make_sendable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(make_sendable, value))
    if not isinstance(value, str) or value.isascii():
        return value
    joined = value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    return joined.encode(errors="backslashreplace").decode()


def make_messages_sendable(messages: Sequence[Any]) -> list[Any]:
    """Returns `make_sendable` of each message, as the same object where nothing changes."""
    try:
        to_json(messages, fallback=id)  # The quickest search for a surrogate.
    except ValueError:
        return [each if (sent := make_sendable(each)) == each else sent for each in messages]
    return list(messages)


def read_text(content: Any) -> str:
    """Returns the text of a message's content, which is text or a list of blocks."""
    if isinstance(content, list):
        return "".join([str(each.get("text") or "") for each in content if isinstance(each, dict)])
    return str(content or "")


def omit(fields: Json, *keys: str) -> Json:
    """Returns a copy of a dict without some keys."""
    kept = dict(fields)
    for key in keys:
        kept.pop(key, None)
    return kept
