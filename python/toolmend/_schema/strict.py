"""Rewrites a JSON Schema to meet the rules of OpenAI's strict mode.

The result only guides the model: calls are still checked against the original schema. So a
constraint that strict mode lacks moves into the description, while a shape that it lacks, which
would keep the model from writing a valid value, is an error.
"""

import json
import re
from typing import Any

from toolmend._schema.references import References
from toolmend.errors import ToolDefinitionError

Schema = dict[str, Any]

MAX_LEVELS = 10
_MAX_STEPS = 64  # Bounds recursion through unions and references, which add no level.
_MAX_TOTALS = {"properties": 5_000, "enum values": 1_000, "characters in names and values": 120_000}
_LONG_ENUM, _MAX_LONG_ENUM_CHARACTERS = 250, 15_000

_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_TYPES = [*_TYPE_NAMES.values(), "object", "array"]
_FORMATS = ["date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uuid"]
_BOUNDS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"]
_BOUNDS += ["minItems", "maxItems"]
_HINTS = ["default", "format", "pattern", "minLength", "maxLength", "uniqueItems", *_BOUNDS]
_HINTS += ["minProperties", "maxProperties", "examples"]
_INEXPRESSIBLE = ["allOf", "not", "if", "contains", "prefixItems", "patternProperties"]
_INEXPRESSIBLE += ["dependencies", "dependentRequired", "dependentSchemas", "$dynamicRef"]
_STRUCTURE = ["$ref", "anyOf", "oneOf", "properties", "required", "items", "enum", "const"]
_LOOKAROUND = re.compile(r"\(\?<?[=!]")


class NotStrictError(ToolDefinitionError):
    """A schema that strict mode can't express. The message says where and why."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(f"{path or 'the schema'} {reason}")


def strict_schema(schema: Schema, *, bounds: bool = True) -> Schema:
    """A strict copy of an object's schema, in which optional properties are nullable instead."""
    return _Converter(schema, bounds).convert_root()


class _Converter:
    def __init__(self, root: Schema, bounds: bool) -> None:
        self.root = root
        self.references = References(root)
        self.bounds = bounds
        self.refs = {"#": "#"}
        self.definitions: Schema = {}
        self.totals = dict.fromkeys(_MAX_TOTALS, 0)
        self.steps = 0

    def convert_root(self) -> Schema:
        root = _without_lone_all_of(self.root)
        if "$ref" in root:
            root = self.target(root["$ref"], "")
        if root.get("type", "object") != "object" or {"$ref", "anyOf", "oneOf"} & root.keys():
            raise NotStrictError("", "is not a single object")
        # Undeclared top-level arguments are refused, so a bare object means "no parameters".
        strict = self.convert({"type": "object", "additionalProperties": False, **root}, "", 1)
        return {**strict, "$defs": self.definitions} if self.definitions else strict

    def convert(self, node: object, path: str, level: int) -> Schema:
        if not isinstance(node, dict):
            raise NotStrictError(path, "has no single schema")
        node = _without_lone_all_of(node)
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
        if not used or used[0] not in ("$ref", "anyOf", "oneOf"):
            return self.typed(node, path, level)
        if len(used) > 1:
            raise NotStrictError(path, f"combines {used[0]} with {used[1]}")
        if used == ["$ref"]:
            return {"$ref": self.reference(node["$ref"], path, level)}
        branches = node[used[0]]
        if not isinstance(branches, list) or not branches:
            raise NotStrictError(path, f"has a malformed {used[0]}")
        return {"anyOf": [self.convert(branch, path, level) for branch in branches]}

    def typed(self, node: Schema, path: str, level: int) -> Schema:
        types = _types(node)
        if not types or any(name not in _TYPES for name in types):
            raise NotStrictError(path, "has no JSON type")
        strict: Schema = {"type": types[0] if len(types) == 1 else types}
        if self.bounds:
            strict |= {k: node[k] for k in _HINTS if k in node and _is_kept(k, node[k])}
        if (values := _values(node)) is not None:
            if not values or any(_type_of(value, types) not in types for value in values):
                raise NotStrictError(path, "has enum values that aren't scalars of its type")
            strict["enum"] = list(values)
            self.count("enum values", values)
            if len(values) >= _LONG_ENUM and _characters(values) > _MAX_LONG_ENUM_CHARACTERS:
                raise NotStrictError(path, "has too many characters for so long an enum")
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
        if not isinstance(declared, dict) or not isinstance(required, list):
            raise NotStrictError(path, "has malformed properties")
        is_open = node.get("additionalProperties", not declared) is not False
        if is_open or any(not isinstance(name, str) or name not in declared for name in required):
            raise NotStrictError(path, "takes keys that it doesn't declare")
        self.count("properties", list(declared))
        properties = {}
        for name, member in declared.items():
            where = f"{path}.{name}" if path else name
            properties[name] = strict = self.convert(member, where, level)
            # A union's tag must be written out, even where it has a default.
            if name in required or strict.get("enum") == [member.get("default")]:
                continue
            if not self.allows_null(strict, set()):
                properties[name] = _nullable(strict)
                self.count("enum values", [None] if "enum" in strict else [])
            elif "default" not in member:
                # As in a partial update, where null clears a field and omission keeps it.
                raise NotStrictError(where, "may be null or left out, and the two can differ")
        return {"properties": properties, "required": [*declared], "additionalProperties": False}

    def reference(self, ref: object, path: str, level: int) -> str:
        """Moves the target into $defs, wherever it stood. Nothing is expanded in place."""
        target = self.target(ref, path)
        ref = str(ref)
        if ref not in self.refs:
            name = re.sub(r"\W", "_", ref.rpartition("/")[2], flags=re.ASCII)
            while name in self.definitions:
                name += "_"
            self.refs[ref] = f"#/$defs/{name}"
            self.definitions[name] = {}
            self.definitions[name] = self.convert(target, path, level)
        return self.refs[ref]

    def target(self, ref: object, path: str) -> Schema:
        node = self.references.target(ref)
        if not isinstance(node, dict):
            raise NotStrictError(path, f"refers to {ref!r}, which is not in the schema")
        return node

    def allows_null(self, strict: Schema, seen: set[str]) -> bool:
        if "anyOf" in strict:
            return any(self.allows_null(branch, seen) for branch in strict["anyOf"])
        if (ref := strict.get("$ref")) and ref not in seen:
            seen.add(ref)
            return self.allows_null(self.definitions.get(ref.rpartition("/")[2], {}), seen)
        return "null" in _types(strict) and None in strict.get("enum", [None])

    def count(self, kind: str, items: list[Any]) -> None:
        self.totals[kind] += len(items)
        self.totals["characters in names and values"] += _characters(items)
        for what, most in _MAX_TOTALS.items():
            if self.totals[what] > most:
                raise NotStrictError("", f"has more than {most:,} {what}")


def _characters(items: list[Any]) -> int:
    return sum(len(str(item)) for item in items)


def _without_lone_all_of(node: Schema) -> Schema:
    """Older generators wrap a $ref in allOf to put a description beside it."""
    match node.get("allOf"):
        case [dict(only)]:
            return {**only, **{key: value for key, value in node.items() if key != "allOf"}}
    return node


def _values(node: Schema) -> list[Any] | None:
    if "const" in node:
        return [node["const"]]
    return node["enum"] if isinstance(node.get("enum"), list) else None


def _type_of(value: object, types: list[Any]) -> str | None:
    name = _TYPE_NAMES.get(type(value))
    return "number" if name == "integer" and "number" in types else name


def _types(node: Schema) -> list[Any]:
    if "type" in node:
        return [*node["type"]] if isinstance(node["type"], list) else [node["type"]]
    if "properties" in node:
        return ["object"]
    return [*dict.fromkeys(_type_of(value, []) for value in _values(node) or [])]


def _is_kept(keyword: str, value: object) -> bool:
    if keyword == "pattern":
        return isinstance(value, str) and not _LOOKAROUND.search(value)
    if keyword == "format":
        return value in _FORMATS
    return keyword in _BOUNDS and type(value) in (int, float)


def _description(node: Schema, strict: Schema) -> str:
    hints = ", ".join(
        f"{key}: {json.dumps(node[key], ensure_ascii=False, default=str)}"
        for key in _HINTS
        if node.get(key) is not None and key not in strict
    )
    text = str(node.get("description") or "")
    return f"{text} ({hints})".lstrip() if hints else text


def _nullable(strict: Schema) -> Schema:
    if "$ref" in strict:
        strict = {"anyOf": [strict]}
    if "anyOf" in strict:
        return {**strict, "anyOf": [*strict["anyOf"], {"type": "null"}]}
    nullable = {**strict, "type": [*dict.fromkeys([*_types(strict), "null"])]}
    return {**nullable, "enum": [*strict["enum"], None]} if "enum" in strict else nullable
