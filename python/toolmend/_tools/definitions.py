"""Tool definitions as providers and MCP spell them, read by their shapes."""

from collections.abc import Mapping
from typing import Any, NoReturn

from pydantic.alias_generators import to_camel

from toolmend._wire import Json
from toolmend.errors import ToolDefinitionError

WAY_TO_WRAP = "Wrap it as Tool(name, description, schema, function)."

_SCHEMA_KEYS = frozenset(
    {"parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema"}
)
_NOT_PARAMETERS = frozenset(
    "annotations icons execution meta metadata tags outputSchema response "  # noqa: SIM905
    "responseJsonSchema cacheControl inputExamples allowedCallers".split()
)
"""What else a definition may hold in an object or a list, in camel case."""


def list_definitions(candidate: Any) -> list[Any]:
    """Returns the definitions in Gemini's wrapper, or else a list of the candidate alone."""
    if isinstance(candidate, Mapping):
        for key in ("functionDeclarations", "function_declarations"):
            if isinstance(candidate.get(key), list):
                return list(candidate[key])
    return [candidate]


def read_definition(definition: Mapping[str, Any]) -> Json | None:
    """Reads any provider's definition as Chat Completions' `function`. None for a built-in tool.

    Raises ToolDefinitionError if it may declare parameters in a way that isn't known here, since
    the tool would then seem to take none, or any.
    """
    if definition.get("type") not in ("function", None) and "input_schema" not in definition:
        return None
    declared = list_definitions(definition)
    if len(declared) != 1:
        raise ToolDefinitionError("Pass each of functionDeclarations as a tool of its own.")
    function = definition.get("function") or definition.get("toolSpec") or declared[0]
    if not (isinstance(function, Mapping) and "name" in function):
        raise ToolDefinitionError(f"A tool definition has no name: {definition!s:.200}")
    read = {key: function[key] for key in ("name", "description", "strict") if key in function}
    keys = [key for key in _SCHEMA_KEYS if function.get(key) is not None]
    if len(keys) > 1:
        raise ToolDefinitionError(f"Tool {read['name']!r} has two schemas: keep one.")
    if keys:
        read["parameters"] = _read_schema(read["name"], function[keys[0]])
    if not read.get("parameters"):
        for key, value in function.items():
            if _may_be_schema(value) and to_camel(key.lstrip("_")) not in _NOT_PARAMETERS:
                refuse_unread(read["name"], key)
    return read


def refuse_unread(name: str, key: str) -> NoReturn:
    """Refuses a tool whose parameters may be under `key`, and says how to wrap it."""
    raise ToolDefinitionError(
        f"Can't tell what tool {name!r} takes: {key!r} is not understood. {WAY_TO_WRAP}"
    )


def _may_be_schema(value: Any) -> bool:
    if isinstance(value, str):
        return value.startswith("{")
    return bool(value) and not isinstance(value, int | float)


def _read_schema(name: str, schema: Any) -> Any:
    """Returns a JSON Schema: as it is, from inside Bedrock's wrapper, or Gemini's respelled."""
    if not isinstance(schema, dict):
        return schema
    if schema.keys() == {"json"}:
        return _read_schema(name, schema["json"])
    if schema.get("type") == "OBJECT":
        return _respell(schema)
    if not isinstance(schema.get("type"), str | list) and "$ref" not in schema:
        for key, value in schema.items():
            if isinstance(value, dict) and not key.endswith(("roperties", "$defs", "definitions")):
                refuse_unread(name, key)
    return schema


def _respell(schema: Any) -> Any:
    """Writes Gemini's schema with JSON Schema's types and keywords, and its counts as numbers."""
    if isinstance(schema, list):
        return list(map(_respell, schema))
    if not isinstance(schema, dict):
        return schema
    respelled = {}
    for key, value in schema.items():
        if value is None:
            continue
        if key == "properties" and isinstance(value, dict):
            value = {name: _respell(each) for name, each in value.items()}
        elif key in ("items", "anyOf", "any_of"):
            value = _respell(value)
        elif key == "type" and isinstance(value, str):
            value = value.lower()
        elif key.startswith(("min", "max")) and str(value).isdecimal():
            value = int(value)
        respelled[to_camel(key)] = value
    return respelled
