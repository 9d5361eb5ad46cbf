"""Lets the standard parser, which is far faster, read what the grammar has nothing to say about."""

import json
import re
from typing import Any

from toolmend._fallback.parse.cursor import MAX_DEPTH, Repairs
from toolmend._fallback.parse.paths import has_doubtful_escape
from toolmend._fallback.parse.scalars import EXACT_INTEGERS, is_rounded

# A string that never ends takes the rest of the text, so no quote is tried twice.
_TOKEN = re.compile(
    r"""('[^'\\]*(?:\\.[^'\\]*)*'?|"[^"\\]*(?:\\.[^"\\]*)*"?|True|False|None)""", re.S
)
_KEYWORDS = {"True": "true", "False": "false", "None": "null"}
_OTHER_ESCAPE = re.compile(r"\\[^'nrt]")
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
# `int` refuses NaN and the infinities.
_EXACT = json.JSONDecoder(
    object_pairs_hook=_members, parse_float=_float, parse_int=_integer, parse_constant=int
)


def plain_object(text: str, exact: bool) -> tuple[dict[str, Any], Repairs] | None:
    """The object and its repairs, if the text is just that, as `json.dumps` or `repr` writes it."""
    if not (text.startswith("{") and text.endswith("}")):
        return None
    try:
        source, repairs = _as_json(text) if text.startswith("{'") else (text, [])
        value: dict[str, Any] = (_EXACT if exact else _PLAIN).decode(source)
    except (ValueError, RecursionError):
        return None
    is_shallow = text.count("{") + text.count("[") <= MAX_DEPTH or _is_shallow(value)
    return (value, repairs) if is_shallow and not (exact and _may_mislead(text)) else None


def _as_json(text: str) -> tuple[str, Repairs]:
    """Respells the strings and keywords of a Python literal. JSON will refuse all else."""
    pieces = _TOKEN.split(text)
    repairs: Repairs = []
    at = 0
    for index in range(1, len(pieces), 2):
        token = pieces[index]
        at += len(pieces[index - 1])
        if token[0] == "'":
            repairs.append(("single_quotes", at))
            content = token[1:-1]
            if "\\" in content:
                if _OTHER_ESCAPE.search(content.replace("\\\\", "")):
                    raise ValueError
                if "'" in content:
                    repairs.append(("non_json_escape", at))
                    content = content.replace("\\'", "'")
            pieces[index] = '"' + content.replace('"', '\\"') + '"'
        elif token[0] != '"':
            repairs.append(("non_json_keyword", at))
            pieces[index] = _KEYWORDS[token]
        at += len(token)
    return "".join(pieces), repairs


def _may_mislead(text: str) -> bool:
    if _BETWEEN_DIGITS.search(text):
        structure = _TOKEN.sub("''", text)
        if _BETWEEN_DIGITS.search(structure) and _SPACED.search(structure):
            return True
    return "\\" in text and any(
        has_doubtful_escape(token[1:-1]) for token in _TOKEN.findall(text) if "\\" in token
    )


def _is_shallow(value: object) -> bool:
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH):
        children = (item.values() if isinstance(item, dict) else item for item in level)
        level = [child for items in children for child in items if isinstance(child, dict | list)]
    return not level
