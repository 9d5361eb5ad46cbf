"""Schemas as OpenAPI, Gemini, draft 3 and JavaScript spell them, turned into plain JSON Schema.

Sending and binding both start from `standard`, so that they can't disagree about a schema.
"""

import json
import re
from typing import Any

from toolmend._schema.references import Schema
from toolmend.errors import ToolDefinitionError

MAX_DEPTH = 128
"""The most objects and arrays that may lie inside one another in a schema's JSON."""

_NAMED_SCHEMAS = frozenset(
    {"$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"}
)
_VALUES = frozenset({"const", "default", "dependentRequired", "enum", "example", "examples"})
_NULLABLE = ("nullable", "x-nullable")
_EXCLUDING_NULL = ("$ref", "allOf", "anyOf", "oneOf", "const")
_CONTAINERS = (dict, list, tuple)
_ESCAPE = re.compile(r"(\\[dDsSwW])-|\\.")


def standard(schema: Any) -> Any:
    """A copy that means the same, with nothing that a validator would reject or overlook.

    Raises ToolDefinitionError for a schema that is nested too deeply, or holds itself.
    """
    level = [schema] if isinstance(schema, _CONTAINERS) else []
    for _ in range(MAX_DEPTH):
        inner = {
            id(item): item
            for each in level
            for item in (each.values() if isinstance(each, dict) else each)
            if isinstance(item, _CONTAINERS)
        }
        if not inner:
            return _standard(schema)
        level = list(inner.values())
    raise ToolDefinitionError(
        f"The schema is nested too deeply: its JSON has more than {MAX_DEPTH} levels. "
        "Move the inner parts to $defs, and refer to them with $ref."
    )


def is_json(value: object) -> bool:
    """False for NaN, infinity and Python objects, which no request can carry."""
    if isinstance(value, str | int | None):
        return True
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True


def _standard(schema: Any) -> Any:
    if isinstance(schema, list | tuple):
        return [_standard(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {
        keyword: _setting(keyword, value)
        for keyword, value in schema.items()
        if not _says_nothing(keyword, value)
    }
    properties = schema.get("properties", False)
    if properties is None or properties == []:  # PHP writes an empty object as [].
        copy["properties"] = {}
    elif isinstance(properties, dict):
        flagged = [
            name
            for name, each in properties.items()
            if isinstance(each, dict) and each.get("required") is True
        ]
        if flagged and isinstance(required := copy.get("required", []), list):
            copy["required"] = required + [name for name in flagged if name not in required]
    for keyword in _NULLABLE:
        if copy.get(keyword) is True:
            del copy[keyword]
            _allow_null(copy)
    return copy


def _allow_null(schema: Schema) -> None:
    if "type" in schema:
        types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
        schema["type"] = types if "null" in types else [*types, "null"]
    if isinstance(choices := schema.get("enum"), list) and None not in choices:
        schema["enum"] = [*choices, None]
    if moved := {keyword: schema.pop(keyword) for keyword in _EXCLUDING_NULL if keyword in schema}:
        is_union = moved.keys() == {"anyOf"} and isinstance(moved["anyOf"], list)
        schema["anyOf"] = [*(moved["anyOf"] if is_union else [moved]), {"type": "null"}]


def _says_nothing(keyword: str, value: Any) -> bool:
    if value is None:
        return keyword not in ("const", "default")
    if keyword == "examples":
        return not is_json(value)
    return keyword == "required" and isinstance(value, bool)


def _setting(keyword: str, value: Any) -> Any:
    if keyword == "examples" and not isinstance(value, list):
        return [value]
    if keyword in _VALUES:
        return value
    if keyword in _NAMED_SCHEMAS and isinstance(value, dict):
        return {name: _standard(each) for name, each in value.items()}
    if keyword == "type" and isinstance(value, str):
        return value.lower()
    if keyword in ("type", "required") and isinstance(value, list | tuple):
        if all(isinstance(each, str) for each in value):
            return list(dict.fromkeys(map(str.lower, value) if keyword == "type" else value))
    elif keyword == "pattern" and isinstance(value, str):
        # To JavaScript, the hyphen of [\w-.] is no range.
        return _ESCAPE.sub(lambda escape: rf"{escape[1]}\-" if escape[1] else escape[0], value)
    return _standard(value)
