"""Which keywords and values every provider takes, and how the others are told to the model.

OpenAI and Anthropic check each tool against the metaschema of draft 2020-12, strict or not, and
refuse the whole request for one fault.
"""

import json
import re
from collections.abc import Callable
from typing import Any

from toolmend._schema.dialects import is_json
from toolmend._schema.references import Schema

KINDS: dict[type, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    type(None): "null",
}
"""JSON Schema's name for each of Python's types."""
TYPES = tuple(KINDS.values())
NUMBER_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")

# No look-around, back-reference, flag, named group, Unicode class or set operation.
_PLAIN_PATTERN = re.compile(
    r"(?:\\[^A-Za-z1-9]|\\[bBdDfnrsStuvwWx]|(?!\(\?[^:]|\[\[|--|&&|~~|\|\|)[^\\])*"
)
_LITERAL = re.compile(r"\\.|\[(?:\\.|[^\\\]])*\]")
# From ^ to $, with every bar inside a group, and groups three deep at most.
_ANCHORED = re.compile(r"\^(?:[^|()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*\$")


def is_plain_pattern(pattern: object) -> bool:
    """Whether OpenAI can compile it: with Python's `re`, then with an engine that has less."""
    if not isinstance(pattern, str) or not _PLAIN_PATTERN.fullmatch(pattern):
        return False
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError):
        return False
    return True


def _is_whole_pattern(pattern: Any) -> bool:
    """Whether it is plain and spans the text. llama.cpp refuses any other."""
    return is_plain_pattern(pattern) and bool(_ANCHORED.fullmatch(_LITERAL.sub("x", pattern)))


def is_names(value: object) -> bool:
    """Whether it is a list of distinct strings."""
    if not isinstance(value, list):
        return False
    return len({each for each in value if isinstance(each, str)}) == len(value)


def _is_type(value: object) -> bool:
    if isinstance(value, list):
        return bool(value) and all(name in TYPES for name in value)
    return value in TYPES


def _is_number(value: object) -> bool:
    return type(value) in (int, float) and is_json(value)


def _is_count(value: Any) -> bool:
    return _is_number(value) and value >= 0 and value % 1 == 0


CHECKS: dict[str, Callable[[Any], bool]] = {
    "type": _is_type,
    "enum": lambda value: isinstance(value, list | tuple) and is_json(value),
    "required": is_names,
    "dependentRequired": lambda value: (
        isinstance(value, dict) and all(map(is_names, value.values()))
    ),
    "pattern": _is_whole_pattern,
    "multipleOf": lambda value: _is_number(value) and value > 0,
    **dict.fromkeys(NUMBER_BOUNDS, _is_number),
    **dict.fromkeys((*COUNTS, "minContains", "maxContains"), _is_count),
    **dict.fromkeys(("const", "default", "example", "examples"), is_json),
    **dict.fromkeys(
        ("title", "description", "format", "contentEncoding", "contentMediaType"),
        lambda value: isinstance(value, str),
    ),
    **dict.fromkeys(
        ("uniqueItems", "deprecated", "readOnly", "writeOnly"),
        lambda value: isinstance(value, bool),
    ),
}
"""The keywords whose value is data and not a schema, each with the test of a valid value."""


def is_own_keyword(keyword: object, value: object) -> bool:
    """Whether it is an author's own keyword, such as `unit`, that holds only scalars."""
    if not isinstance(keyword, str) or keyword.startswith("$") or keyword == "id":
        return False
    items = value if isinstance(value, list) else [value]
    return not any(isinstance(each, dict | list) for each in items) and is_json(value)


def copy_data(value: Any) -> Any:
    """Copy a JSON value without lone surrogates, which a request in UTF-8 can't carry.

    ASCII text is shared, so that a large catalogue holds each description once.
    """
    if type(value) is str and value.isascii():
        return value
    if type(value) is list:
        return list(map(copy_data, value))
    if type(value) in (bool, int, float):
        return value
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def add_notes(description: str, notes: Schema) -> str:
    """Append to a description the keywords that can't be sent as such."""
    listed = ", ".join(
        f"{keyword}: {json.dumps(value, ensure_ascii=False, skipkeys=True, default=str)}"
        for keyword, value in notes.items()
    )
    return f"{description} ({listed})".lstrip() if listed else description
