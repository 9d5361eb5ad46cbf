"""Schemas as OpenAPI, Gemini, draft 3 and JavaScript spell them, turned into plain JSON Schema.

Sending and binding both start from `standardize_schema`, so they can't disagree about a schema.
"""

import json
import re
from collections.abc import Callable
from typing import Any

from toolmend._schema.references import Schema
from toolmend.errors import ToolDefinitionError

MAX_DEPTH = 128
"""The most objects and arrays that may lie inside one another in a schema's JSON."""

_NAMED_SCHEMAS = frozenset(
    {"$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"}
)
_VALUES = frozenset({"const", "default", "dependentRequired", "enum", "example", "examples"})
_PROSE = ("description", "title")
_NULLABLE = ("nullable", "x-nullable")
_EXCLUDING_NULL = ("$ref", "allOf", "anyOf", "oneOf", "const")
_ESCAPE = re.compile(r"(\\[dDsSwW])-|\\.")


def standardize_schema(schema: Any, depth: int = 1) -> Any:
    """Copy a schema, without anything that a validator would reject or overlook.

    Raises ToolDefinitionError for a schema that is nested too deeply, or holds itself.
    """
    if not isinstance(schema, dict):
        return _copy_parts(schema, depth, standardize_schema)
    _check_depth(depth)
    copy: Schema = {}
    for keyword, value in schema.items():
        if keyword in _PROSE and type(value) is str:
            copy[keyword] = value
        elif not _says_nothing(keyword, value):
            copy[keyword] = _standardize_keyword(keyword, value, depth + 1)
    if "properties" in schema:
        _gather_required(copy, schema["properties"])
    for keyword in _NULLABLE:
        if copy.get(keyword) is True:
            del copy[keyword]
            _allow_null(copy)
    return copy


def is_json(value: object) -> bool:
    """Whether a request can carry the value: not NaN, infinity or a Python object."""
    if isinstance(value, str | int | None):
        return True
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ToolDefinitionError(
            f"The schema is nested too deeply: its JSON has more than {MAX_DEPTH} levels. "
            "Move the inner parts to $defs, and refer to them with $ref."
        )


def _copy_parts(value: Any, depth: int, copy_part: Callable[[Any, int], Any] | None = None) -> Any:
    """Copy a container, each of its parts with `copy_part` or else as plain data."""
    if not isinstance(value, (dict, list, tuple)):
        return value
    _check_depth(depth)
    copy_part = copy_part or _copy_parts
    if isinstance(value, dict):
        return {name: copy_part(each, depth + 1) for name, each in value.items()}
    return [copy_part(each, depth + 1) for each in value]


def _gather_required(schema: Schema, properties: Any) -> None:
    """List in `required` the properties that draft 3 flags one by one."""
    if properties is None or properties == []:  # PHP writes an empty object as [].
        schema["properties"] = {}
    elif isinstance(properties, dict):
        for name, each in properties.items():
            if isinstance(each, dict) and each.get("required") is True:
                required = schema.setdefault("required", [])
                if isinstance(required, list) and name not in required:
                    required.append(name)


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
        return not is_json(_copy_parts(value, 1))
    return keyword == "required" and isinstance(value, bool)


def _standardize_keyword(keyword: str, value: Any, depth: int) -> Any:
    if keyword == "type" and isinstance(value, str):
        return value if value.islower() else value.lower()
    if keyword in _NAMED_SCHEMAS:
        return _copy_parts(value, depth, standardize_schema)
    if keyword == "examples" and not isinstance(value, list):
        value = [value]
    if keyword in _VALUES:
        return _copy_parts(value, depth)
    if keyword in ("type", "required") and isinstance(value, list | tuple):
        if all(isinstance(each, str) for each in value):
            return list(dict.fromkeys(map(str.lower, value) if keyword == "type" else value))
    elif keyword == "pattern" and isinstance(value, str):
        # To JavaScript, the hyphen of [\w-.] is no range.
        return _ESCAPE.sub(lambda escape: rf"{escape[1]}\-" if escape[1] else escape[0], value)
    return standardize_schema(value, depth)
