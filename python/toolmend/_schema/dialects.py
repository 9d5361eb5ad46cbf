"""Schemas as OpenAPI, Gemini, draft 3 and JavaScript spell them, turned into plain JSON Schema."""

import re
from typing import Any

_NAMED_SCHEMAS = frozenset(
    {"$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"}
)
_VALUES = frozenset({"const", "default", "dependentRequired", "enum"})
_ESCAPE = re.compile(r"(\\[dDsSwW])-|\\.")


def standard(schema: Any) -> Any:
    """A copy that means the same, with nothing that a validator would reject or overlook."""
    if isinstance(schema, list | tuple):
        return [standard(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {
        keyword: _setting(keyword, value)
        for keyword, value in schema.items()
        if not _says_nothing(keyword, value)
    }
    properties = schema.get("properties", False)
    if properties is None:
        copy["properties"] = {}
    elif isinstance(properties, dict):
        flagged = [
            name
            for name, each in properties.items()
            if isinstance(each, dict) and each.get("required") is True
        ]
        if flagged and isinstance(required := copy.get("required", []), list):
            copy["required"] = required + [name for name in flagged if name not in required]
    if copy.get("nullable") is True and "type" in copy:
        types = copy["type"] if isinstance(copy["type"], list) else [copy["type"]]
        copy["type"] = types if "null" in types else [*types, "null"]
        if isinstance(choices := copy.get("enum"), list) and None not in choices:
            copy["enum"] = [*choices, None]
    return copy


def _says_nothing(keyword: str, value: Any) -> bool:
    if value is None:
        return keyword not in ("const", "default")
    return keyword == "examples" or (keyword == "required" and isinstance(value, bool))


def _setting(keyword: str, value: Any) -> Any:
    if keyword in _VALUES:
        return value
    if keyword in _NAMED_SCHEMAS and isinstance(value, dict):
        return {name: standard(each) for name, each in value.items()}
    if keyword == "type" and isinstance(value, str):
        return value.lower()
    if keyword == "pattern" and isinstance(value, str):
        # To JavaScript, the hyphen of [\w-.] is no range.
        return _ESCAPE.sub(lambda escape: rf"{escape[1]}\-" if escape[1] else escape[0], value)
    return standard(value)
