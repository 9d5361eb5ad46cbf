"""Joins and splits schemas for sending. A result may allow more than its source, never less."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

from toolmend._schema.keywords import COUNTS, KINDS, NUMBER_BOUNDS
from toolmend._schema.options import COMBINING_KEYWORDS, Expander
from toolmend._schema.references import Schema

# Where two schemas differ in one of these, either value may stand for both.
_REPLACEABLE = {"title", "default", "example", "examples", "format", "pattern", "multipleOf"}
_REPLACEABLE |= {*NUMBER_BOUNDS, *COUNTS}
_REFUSED_AT_THE_TOP = (*COMBINING_KEYWORDS, "enum", "const", "not")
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
    members: dict[str, list[Schema]] = {}
    forms: list[list[str]] = []
    for option in Expander(root).expand_all([root]):
        if any(part.get("type") == "null" for part in option):
            continue
        declared: Schema = {}
        for part in option:
            for name, member in part.get("properties", {}).items():
                declared[name] = declared.get(name) or member
        for name, member in declared.items():
            members.setdefault(name, []).append(member)
        forms.append([name for part in option[1:] for name in part.get("required", ())])
    flat["properties"] = {name: unite_schemas(each) for name, each in members.items()}
    common = [name for name in chain(*forms[:1]) if all(name in form for form in forms)]
    if common:
        flat["required"] = list(dict.fromkeys(root.get("required", []) + common))
    sets = dict.fromkeys(", ".join(dict.fromkeys(form)) for form in forms)
    if all(sets) and len(sets) > 1:
        flat["description"] = f"Give one of these sets of arguments: {'; or '.join(sets)}."
    return flat
