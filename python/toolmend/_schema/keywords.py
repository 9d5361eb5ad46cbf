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

TYPES = ("string", "boolean", "integer", "number", "null", "object", "array")
NUMBER_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")

# No look-around, back-reference, flag, named group, Unicode class or set operation.
_PLAIN_PATTERN = re.compile(
    r"(?:\\[^A-Za-z1-9]|\\[bBdDfnrsStuvwWx]|(?!\(\?[^:]|\[\[|--|&&|~~|\|\|)[^\\])*"
)


def is_plain_pattern(pattern: object) -> bool:
    """OpenAI compiles a pattern with Python's `re`, and then with an engine that has less."""
    if not isinstance(pattern, str) or not _PLAIN_PATTERN.fullmatch(pattern):
        return False
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError):
        return False
    return True


def is_names(value: object) -> bool:
    """Whether it is a list of distinct strings."""
    if not isinstance(value, list):
        return False
    return len({each for each in value if isinstance(each, str)}) == len(value)


def _is_type(value: object) -> bool:
    names = value if isinstance(value, list) else [value]
    return bool(names) and all(name in TYPES for name in names)


def _is_number(value: object) -> bool:
    return type(value) in (int, float) and is_json(value)


def _is_count(value: Any) -> bool:
    return _is_number(value) and value >= 0 and value % 1 == 0


_CHECKS: dict[str, Callable[[Any], bool]] = {
    "type": _is_type,
    "enum": lambda value: isinstance(value, list | tuple) and is_json(value),
    "required": is_names,
    "dependentRequired": lambda value: (
        isinstance(value, dict) and all(map(is_names, value.values()))
    ),
    "pattern": is_plain_pattern,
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


def is_known(keyword: str) -> bool:
    """Whether it is a keyword whose value is data, and not a schema."""
    return keyword in _CHECKS


def is_sendable(keyword: str, value: object) -> bool:
    """An author's own keyword, such as `unit`, is sent if it holds only scalars."""
    if check := _CHECKS.get(keyword):
        return check(value)
    if not isinstance(keyword, str) or keyword.startswith("$") or keyword == "id":
        return False
    items = value if isinstance(value, list) else [value]
    return not any(isinstance(each, dict | list) for each in items) and is_json(value)


def with_notes(description: str, notes: Schema) -> str:
    """The description, followed by the keywords that can't be sent as such."""
    listed = ", ".join(
        f"{keyword}: {json.dumps(value, ensure_ascii=False, skipkeys=True, default=str)}"
        for keyword, value in notes.items()
    )
    return f"{description} ({listed})".lstrip() if listed else description
