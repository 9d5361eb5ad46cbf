"""Lets the standard parser, which is far faster, read what the grammar has nothing to say about."""

import json
import re
from typing import Any

from toolmend._fallback.parse.cursor import MAX_DEPTH
from toolmend._fallback.parse.doubtful import has_doubtful_escape
from toolmend._fallback.parse.exactness import EXACT_INTEGERS, is_rounded

_STRING = re.compile(r'"([^"\\]*(?:\\.[^"\\]*)*)"')
_BETWEEN_DIGITS = re.compile(",(?<=[0-9],)[0-9]")
_SPACED = re.compile(r",\s")


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError
    return members


def _float(literal: str) -> float:
    value = float(literal)
    if is_rounded(literal, value):
        raise ValueError
    return value


def _integer(literal: str) -> int:
    value = int(literal)
    if abs(value) > EXACT_INTEGERS:
        raise ValueError
    return value


_PLAIN = json.JSONDecoder()
_EXACT = json.JSONDecoder(object_pairs_hook=_members, parse_float=_float, parse_int=_integer)


def plain_json(text: str, exact: bool) -> dict[str, Any] | None:
    """The object, if the text is just that, in valid JSON and within the limit of depth."""
    if not (text.startswith("{") and text.endswith("}")):
        return None
    try:
        value: dict[str, Any] = (_EXACT if exact else _PLAIN).decode(text)
    except (ValueError, RecursionError):
        return None
    is_shallow = text.count("{") + text.count("[") <= MAX_DEPTH or _is_shallow(value)
    return value if is_shallow and not (exact and _may_mislead(text)) else None


def _may_mislead(text: str) -> bool:
    if _BETWEEN_DIGITS.search(text):
        structure = _STRING.sub('""', text)
        if _BETWEEN_DIGITS.search(structure) and _SPACED.search(structure):
            return True
    return "\\" in text and any(
        has_doubtful_escape(content) for content in _STRING.findall(text) if "\\" in content
    )


def _is_shallow(value: object) -> bool:
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH):
        children = (item.values() if isinstance(item, dict) else item for item in level)
        level = [child for items in children for child in items if isinstance(child, dict | list)]
    return not level
