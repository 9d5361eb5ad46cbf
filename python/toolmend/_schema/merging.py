"""Joins and splits schemas for sending. A result may allow more than its source, never less."""

from collections.abc import Iterable
from typing import Any

from toolmend._schema.keywords import COUNTS, KINDS, NUMBER_BOUNDS
from toolmend._schema.references import Schema

# Where two schemas differ in one of these, either value may stand for both.
_REPLACEABLE = {"title", "default", "example", "examples", "format", "pattern", "multipleOf"}
_REPLACEABLE |= {*NUMBER_BOUNDS, *COUNTS}
_REFUSED_AT_THE_TOP = ("$ref", "allOf", "anyOf", "oneOf", "enum", "const", "not")
_OF_NUMBERS = (*NUMBER_BOUNDS, "multipleOf")
_KEYWORDS_BY_TYPE = {
    "string": ("format", "pattern", "minLength", "maxLength"),
    "integer": _OF_NUMBERS,
    "number": _OF_NUMBERS,
    "array": ("items", "prefixItems", "minItems", "maxItems", "uniqueItems"),
    "object": ("properties", "patternProperties", "required", "additionalProperties"),
}


def split_types(schema: Schema) -> Schema:
    """Respell a list of types as an `anyOf`, and give an enum one type and no null.

    Gemini rejects a list of types, Moonshot an enum without a type, and xAI null in an enum.
    """
    types = schema.get("type", [])
    if "enum" not in schema and not isinstance(schema.get("type"), list):
        return schema
    types = types if isinstance(types, list) else [types]
    outer = {key: value for key, value in schema.items() if key not in ("type", "enum")}
    branches: dict[str, Schema] = {kind: {"type": kind} for kind in types}
    if "enum" in schema:
        branches = split_enum(schema["enum"], types)
    if not branches:
        return schema
    if "array" in branches:
        outer.setdefault("items", {})  # OpenAI wants them even beside an enum.
    if len(branches) == 1:
        return branches.popitem()[1] | outer
    for kind, branch in branches.items():
        branch |= {key: outer.pop(key) for key in _KEYWORDS_BY_TYPE.get(kind, ()) if key in outer}
    return {"anyOf": [*branches.values()]} | outer


def split_enum(values: list[Any], types: list[str]) -> dict[str, Schema]:
    """Build a schema for each type among the values, if `types` allows it."""
    branches: dict[str, Schema] = {}
    for value in values:
        kind = KINDS[type(value)]
        if kind == "integer" and "number" in types:
            kind = "number"
        elif kind == "number" and "integer" in types and value.is_integer():
            kind = "integer"
        if kind in types or not types:
            branch = branches.setdefault(kind, {"type": kind})
            if value is not None:
                branch.setdefault("enum", []).append(value)
    return branches


def merge_schemas(own: Schema, included: Iterable[Schema]) -> Schema:
    """Merge each included schema into a copy of `own`. One that conflicts stays in `allOf`."""
    result = dict(own)
    apart = [*result.pop("allOf", ())]
    for other in included:
        apart += other.get("allOf", ())
        other = {key: value for key, value in other.items() if key != "allOf"}
        differing = {key for key in other.keys() & result.keys() if other[key] != result[key]}
        if differing - _REPLACEABLE - {"description", "properties", "required"}:
            apart.append(split_types(other))
            continue
        result = other | result
        if "description" in differing:
            result["description"] = f"{result['description']}\n{other['description']}".strip()
        if "required" in differing:
            result["required"] = list(dict.fromkeys(other["required"] + result["required"]))
        if "properties" in differing:
            theirs, ours = other["properties"], result["properties"]
            both = {
                name: merge_schemas(ours[name], [theirs[name]]) for name in ours if name in theirs
            }
            result["properties"] = theirs | ours | both
    return {**result, "allOf": apart} if apart else result


def unite_schemas(schemas: Iterable[Schema]) -> Schema:
    """Build a schema for the values of any of these."""
    distinct = list({repr(each): each for each in schemas}.values())
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def flatten_root(root: Schema) -> Schema:
    """Make one object of the parameters, since OpenAI and Anthropic refuse a union at the top.

    It declares the properties of every branch, and requires those that all branches require.
    """
    flat = {key: value for key, value in root.items() if key not in _REFUSED_AT_THE_TOP}
    flat["type"] = "object"
    if len(flat) == len(root):
        return flat
    flat["properties"], required = _gather_members(root, root.get("$defs", {}))
    if required:
        flat["required"] = required
    forms = [
        ", ".join(_gather_members(branch, root.get("$defs", {}))[1])
        for branch in root.get("anyOf") or root.get("oneOf", ())
    ]
    if all(forms) and len(distinct := dict.fromkeys(forms)) > 1:
        flat["description"] = f"Give one of these sets of arguments: {'; or '.join(distinct)}."
    return flat


def _gather_members(schema: Schema, definitions: Schema) -> tuple[Schema, list[str]]:
    """List the properties that an object may have, and those that it must have."""
    properties: dict[str, Any] = dict(schema.get("properties", {}))
    required: list[str] = [*schema.get("required", ())]
    groups = [[_gather_members(part, definitions)] for part in schema.get("allOf", ())]
    if target := definitions.get(schema.get("$ref", "").removeprefix("#/$defs/")):
        groups.append([_gather_members(target, {})])  # One step, so that cycles end.
    for keyword in ("anyOf", "oneOf"):
        branches = [each for each in schema.get(keyword, ()) if each.get("type") != "null"]
        groups.append([_gather_members(branch, definitions) for branch in branches])
    for group in filter(None, groups):
        alternatives: dict[str, list[Schema]] = {}
        for declared, _ in group:
            for name, member in declared.items():
                alternatives.setdefault(name, []).append(member)
        for name, members in alternatives.items():
            if not properties.get(name):
                properties[name] = unite_schemas(members)
        required += [name for name in group[0][1] if all(name in names for _, names in group)]
    return properties, list(dict.fromkeys(required))
