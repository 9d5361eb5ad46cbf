"""Joins schemas into one for sending. The result may allow more than they do, never less."""

from collections.abc import Iterable
from typing import Any

from toolmend._schema.keywords import COUNTS, NUMBER_BOUNDS
from toolmend._schema.references import Schema

# Where two schemas differ in one of these, either value may stand for both.
_REPLACEABLE = {"title", "default", "example", "examples", "format", "pattern", "multipleOf"}
_REPLACEABLE |= {*NUMBER_BOUNDS, *COUNTS}
_REFUSED_AT_THE_TOP = ("$ref", "allOf", "anyOf", "oneOf", "enum", "const", "not")


def merged(own: Schema, included: Iterable[Schema]) -> Schema:
    """`own` with each included schema merged in. One that conflicts stays in an `allOf`."""
    result = dict(own)
    apart = [*result.pop("allOf", ())]
    for other in included:
        apart += other.get("allOf", ())
        other = {key: value for key, value in other.items() if key != "allOf"}
        differing = {key for key in other.keys() & result.keys() if other[key] != result[key]}
        if differing - _REPLACEABLE - {"description", "properties", "required"}:
            apart.append(other)
            continue
        result = other | result
        if "description" in differing:
            result["description"] = f"{result['description']}\n{other['description']}".strip()
        if "required" in differing:
            result["required"] = list(dict.fromkeys(other["required"] + result["required"]))
        if "properties" in differing:
            theirs, ours = other["properties"], result["properties"]
            both = {name: merged(ours[name], [theirs[name]]) for name in ours if name in theirs}
            result["properties"] = theirs | ours | both
    return {**result, "allOf": apart} if apart else result


def union(schemas: Iterable[Schema]) -> Schema:
    """A schema for the values of any of these."""
    distinct = list({repr(each): each for each in schemas}.values())
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def single_object(root: Schema) -> Schema:
    """The parameters as one object, since OpenAI and Anthropic refuse a union at the top.

    It declares the properties of every branch, and requires those that all branches require.
    """
    flat = {key: value for key, value in root.items() if key not in _REFUSED_AT_THE_TOP}
    flat["type"] = "object"
    flat["properties"], required = _members(root, root.get("$defs", {}))
    if required:
        flat["required"] = required
    forms = [
        ", ".join(_members(branch, root.get("$defs", {}))[1])
        for branch in root.get("anyOf") or root.get("oneOf", ())
    ]
    if all(forms) and len(distinct := dict.fromkeys(forms)) > 1:
        flat["description"] = f"Give one of these sets of arguments: {'; or '.join(distinct)}."
    return flat


def _members(schema: Schema, definitions: Schema) -> tuple[Schema, list[str]]:
    """The properties that an object may have, and those that it must have."""
    properties: dict[str, Any] = dict(schema.get("properties", {}))
    required: list[str] = [*schema.get("required", ())]
    groups = [[_members(part, definitions)] for part in schema.get("allOf", ())]
    if target := definitions.get(schema.get("$ref", "").removeprefix("#/$defs/")):
        groups.append([_members(target, {})])  # One step, so that cycles end.
    for keyword in ("anyOf", "oneOf"):
        branches = [each for each in schema.get(keyword, ()) if each.get("type") != "null"]
        groups.append([_members(branch, definitions) for branch in branches])
    for group in filter(None, groups):
        alternatives: dict[str, list[Schema]] = {}
        for declared, _ in group:
            for name, member in declared.items():
                alternatives.setdefault(name, []).append(member)
        for name, members in alternatives.items():
            if not properties.get(name):
                properties[name] = union(members)
        required += [name for name in group[0][1] if all(name in names for _, names in group)]
    return properties, list(dict.fromkeys(required))
