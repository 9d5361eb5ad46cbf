"""Rewrites a JSON Schema to meet the rules of OpenAI's strict mode.

The result only guides the model: calls are still checked against the original schema. So a
constraint that strict mode lacks moves into the description, while a shape that it lacks, which
would keep the model from writing a valid value, is an error.
"""

import re
from typing import Any

from toolmend._schema.keywords import COUNTS, NUMBER_BOUNDS, with_notes
from toolmend._schema.portable import portable_schema
from toolmend._schema.references import Schema
from toolmend.errors import ToolDefinitionError

__all__ = ["NotStrictError", "Schema", "strict_schema"]

MAX_LEVELS = 10
_MAX_STEPS = 64  # Bounds recursion through unions and references, which add no level.
_MAX_TOTALS = {"properties": 5_000, "enum values": 1_000, "characters in names and values": 120_000}
_LONG_ENUM, _MAX_LONG_ENUM_CHARACTERS = 250, 15_000

_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_FORMATS = ["date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uuid"]
_BOUNDS = [*NUMBER_BOUNDS, "multipleOf", "minItems", "maxItems", "pattern"]
_HINTS = ["default", "format", "pattern", *COUNTS, "uniqueItems", *NUMBER_BOUNDS, "multipleOf"]
_HINTS += ["examples"]
_INEXPRESSIBLE = ["allOf", "oneOf", "not", "if", "contains", "prefixItems", "patternProperties"]
_INEXPRESSIBLE += ["dependencies", "dependentRequired", "dependentSchemas"]
_STRUCTURE = ["$ref", "anyOf", "properties", "required", "items", "enum"]
_NEEDS_ESCAPE = re.compile(r'["\\\x00-\x1f]')


class NotStrictError(ToolDefinitionError):
    """A schema that strict mode can't express. The message says where and why."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(f"{path or 'the schema'} {reason}")


class _TooLargeError(NotStrictError):
    """One of the limits on a whole schema is passed."""


def strict_schema(schema: Schema, *, bounds: bool = True) -> Schema:
    """A strict copy of an object's schema, in which optional properties are nullable instead.

    `bounds=False` moves patterns, formats and bounds into the descriptions, as OpenAI's fine-tuned
    models need. Raises NotStrictError.
    """
    try:
        return _Converter(portable_schema(schema), bounds).convert_root()
    except _TooLargeError:  # Inlined definitions count each time that they are used.
        return _Converter(portable_schema(schema, inline=False), bounds).convert_root()


class _Converter:
    """Reads what `portable_schema` gives, and so need not look for malformed keywords."""

    def __init__(self, root: Schema, bounds: bool) -> None:
        self.root = root
        self.bounds = bounds
        self.definitions: Schema = {}
        self.totals = dict.fromkeys(_MAX_TOTALS, 0)
        self.steps = 0

    def convert_root(self) -> Schema:
        root = self.root
        if root.get("$ref", "#") != "#" and root.keys().isdisjoint(_STRUCTURE[1:]):
            root = root["$defs"][_name_in(root["$ref"])]
        if root.get("type", "object") != "object" or {"$ref", "anyOf", "enum"} & root.keys():
            raise NotStrictError("", "is not a single object")
        # Undeclared top-level arguments are refused, so a bare object means "no parameters".
        strict = self.convert({"type": "object", "additionalProperties": False, **root}, "", 1)
        return {**strict, "$defs": self.definitions} if self.definitions else strict

    def convert(self, node: Schema, path: str, level: int) -> Schema:
        for keyword in _INEXPRESSIBLE:
            if keyword in node:
                raise NotStrictError(path, f"uses {keyword}")
        self.steps += 1
        if self.steps > _MAX_STEPS:
            raise NotStrictError("", "nests unions or references too deeply")
        strict = self.shape(node, path, level)
        self.steps -= 1
        if description := _description(node, strict):
            # Nothing may stand beside $ref.
            strict = {"anyOf": [strict]} if "$ref" in strict else strict
            strict["description"] = description
        return strict

    def shape(self, node: Schema, path: str, level: int) -> Schema:
        used = [keyword for keyword in _STRUCTURE if keyword in node]
        if not used or used[0] not in ("$ref", "anyOf"):
            return self.typed(node, path, level)
        if len(used) > 1:
            raise NotStrictError(path, f"combines {used[0]} with {used[1]}")
        if used == ["$ref"]:
            return {"$ref": self.reference(node["$ref"], path, level)}
        return {"anyOf": [self.convert(branch, path, level) for branch in node["anyOf"]]}

    def typed(self, node: Schema, path: str, level: int) -> Schema:
        types = _types(node)
        if not types or None in types:
            raise NotStrictError(path, "has no JSON type")
        strict: Schema = {"type": types[0] if len(types) == 1 else types}
        if (values := node.get("enum")) is not None:
            if not values or any(_type_of(value, types) not in types for value in values):
                raise NotStrictError(path, "has enum values that aren't scalars of its type")
            strict["enum"] = values
            self.count("enum values", values, path)
            if len(values) >= _LONG_ENUM and _characters(values) > _MAX_LONG_ENUM_CHARACTERS:
                raise NotStrictError(path, "has too many characters for so long an enum")
        elif self.bounds:  # OpenAI refuses an enum with a value that the bounds exclude.
            strict |= {key: node[key] for key in _BOUNDS if key in node}
            if node.get("format") in _FORMATS:
                strict["format"] = node["format"]
        if "object" in types or "array" in types:
            if level > MAX_LEVELS:
                raise NotStrictError(path, f"is nested more than {MAX_LEVELS} levels deep")
            if "object" in types:
                strict |= self.members(node, path, level + 1)
            if "array" in types:
                strict["items"] = self.convert(node.get("items", {}), f"{path}[]", level + 1)
        return strict

    def members(self, node: Schema, path: str, level: int) -> Schema:
        declared, required = node.get("properties", {}), node.get("required", [])
        is_open = node.get("additionalProperties", not declared) is not False
        if is_open or any(name not in declared for name in required):
            raise NotStrictError(path, "takes keys that it doesn't declare")
        self.count("properties", list(declared), path)
        properties = {}
        for name, member in declared.items():
            where = f"{path}.{name}" if path else name
            properties[name] = strict = self.convert(member, where, level)
            # A union's tag must be written out, even where it has a default.
            if name in required or strict.get("enum") == [member.get("default")]:
                continue
            if not self.allows_null(member):
                properties[name] = _nullable(strict)
                self.count("enum values", [None] if "enum" in strict else [], where)
            elif "default" not in member:
                # As in a partial update, where null clears a field and omission keeps it.
                raise NotStrictError(where, "may be null or left out, and the two can differ")
        return {"properties": properties, "required": [*declared], "additionalProperties": False}

    def reference(self, ref: str, path: str, level: int) -> str:
        if ref != "#" and (name := _name_in(ref)) not in self.definitions:
            self.definitions[name] = {}
            self.definitions[name] = self.convert(self.root["$defs"][name], path, level)
        return ref

    def allows_null(self, node: Schema) -> bool:
        """Asked of the source, since a recursive definition is not yet converted."""
        nodes, seen = [node], {"#"}
        for each in nodes:
            nodes += each.get("anyOf", ())
            if (ref := each.get("$ref", "#")) not in seen:
                seen.add(ref)
                nodes.append(self.root["$defs"][_name_in(ref)])
        return any("null" in _types(each) and None in each.get("enum", [None]) for each in nodes)

    def count(self, kind: str, items: list[Any], path: str) -> None:
        if _NEEDS_ESCAPE.search("".join(map(str, items))):
            raise NotStrictError(path, f"has a quote, backslash or line break in its {kind}")
        self.totals[kind] += len(items)
        self.totals["characters in names and values"] += _characters(items)
        for what, most in _MAX_TOTALS.items():
            if self.totals[what] > most:
                raise _TooLargeError("", f"has more than {most:,} {what}")


def _characters(items: list[Any]) -> int:
    return sum(len(str(item)) for item in items)


def _name_in(ref: str) -> str:
    return ref.removeprefix("#/$defs/")


def _type_of(value: object, types: list[Any]) -> str | None:
    name = _TYPE_NAMES.get(type(value))
    return "number" if name == "integer" and "number" in types else name


def _types(node: Schema) -> list[Any]:
    if "type" in node:
        return [*node["type"]] if isinstance(node["type"], list) else [node["type"]]
    if "properties" in node:
        return ["object"]
    return [*dict.fromkeys(_type_of(value, []) for value in node.get("enum", ()))]


def _description(node: Schema, strict: Schema) -> str:
    hints = {key: node[key] for key in _HINTS if node.get(key) is not None and key not in strict}
    return with_notes(node.get("description", ""), hints)


def _nullable(strict: Schema) -> Schema:
    if "$ref" in strict:
        strict = {"anyOf": [strict]}
    if "anyOf" in strict:
        return {**strict, "anyOf": [*strict["anyOf"], {"type": "null"}]}
    nullable = {**strict, "type": [*dict.fromkeys([*_types(strict), "null"])]}
    return {**nullable, "enum": [*strict["enum"], None]} if "enum" in strict else nullable
