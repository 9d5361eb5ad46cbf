"""Rewrites a JSON Schema to meet the rules of OpenAI's or Anthropic's strict mode.

The result only guides the model: calls are still checked against the original schema. So a
constraint that strict mode lacks moves into the description, while a shape that it lacks, which
would keep the model from writing a valid value, is an error.
"""

import re
from collections import Counter
from typing import Any

from toolmend._schema.keywords import COUNTS, NUMBER_BOUNDS, add_notes
from toolmend._schema.merging import split_enum
from toolmend._schema.portable import portable_schema
from toolmend._schema.references import Schema
from toolmend.errors import ToolDefinitionError

MAX_LEVELS = 10
_MAX_STEPS = 64  # Bounds recursion through unions and references, which add no level.
_MAX_TOTALS = {"properties": 5_000, "enum values": 1_000, "characters in names and values": 120_000}
_LONG_ENUM, _MAX_LONG_ENUM_CHARACTERS = 250, 15_000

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
    """Build OpenAI's strict form of an object's schema, with optional properties nullable instead.

    `bounds=False` moves patterns, formats and bounds into the descriptions, as OpenAI's fine-tuned
    models need. Raises NotStrictError.
    """
    try:
        return StrictConverter(portable_schema(schema), bounds).convert_root()
    except _TooLargeError:  # Inlined definitions count each time that they are used.
        return StrictConverter(portable_schema(schema, inline=False), bounds).convert_root()


class StrictConverter:
    """Converts what `portable_schema` gives, and so need not look for malformed keywords.

    With `keeps_optional`, an optional property stays so, as Anthropic allows. `totals` counts what
    providers set limits on.
    """

    def __init__(self, root: Schema, bounds: bool, keeps_optional: bool = False) -> None:
        self.root = root
        self.keeps_optional = keeps_optional
        self.bounds = bounds
        self.definitions: Schema = {}
        self.totals = Counter[str]()
        self.steps = 0

    def convert_root(self) -> Schema:
        root = self.root
        if root.get("$ref", "#") != "#" and root.keys().isdisjoint(_STRUCTURE[1:]):
            root = root["$defs"][_read_name(root["$ref"])]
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
        strict = self.convert_structure(node, path, level)
        self.steps -= 1
        hints = {
            key: node[key] for key in _HINTS if node.get(key) is not None and key not in strict
        }
        if description := add_notes(node.get("description", ""), hints):
            # Nothing may stand beside $ref.
            strict = {"anyOf": [strict]} if "$ref" in strict else strict
            strict["description"] = description
        return strict

    def convert_structure(self, node: Schema, path: str, level: int) -> Schema:
        used = [keyword for keyword in _STRUCTURE if keyword in node]
        if not used or used[0] not in ("$ref", "anyOf"):
            return self.convert_type(node, path, level)
        if len(used) > 1:
            raise NotStrictError(path, f"combines {used[0]} with {used[1]}")
        if used == ["$ref"]:
            return {"$ref": self.convert_reference(node["$ref"], path, level)}
        self.totals["unions"] += 1
        return {"anyOf": [self.convert(branch, path, level) for branch in node["anyOf"]]}

    def convert_type(self, node: Schema, path: str, level: int) -> Schema:
        kind = node.get("type", "object" if "properties" in node else None)
        if not isinstance(kind, str):
            raise NotStrictError(path, "has no JSON type")
        strict: Schema = {"type": kind}
        is_container = kind in ("object", "array")
        if (values := node.get("enum")) is not None:
            # `split_types` has sorted the values by type, unless none has the stated one.
            if is_container or not values or not split_enum(values, [kind]):
                raise NotStrictError(path, "has enum values that aren't scalars of its type")
            strict["enum"] = values
            characters = self.count("enum values", values, path)
            if len(values) >= _LONG_ENUM and characters > _MAX_LONG_ENUM_CHARACTERS:
                raise NotStrictError(path, "has too many characters for so long an enum")
        elif self.bounds:  # OpenAI refuses an enum with a value that the bounds exclude.
            strict |= {key: node[key] for key in _BOUNDS if key in node}
            if node.get("format") in _FORMATS:
                strict["format"] = node["format"]
        if is_container and level > MAX_LEVELS:
            raise NotStrictError(path, f"is nested more than {MAX_LEVELS} levels deep")
        if kind == "object":
            strict |= self.convert_members(node, path, level + 1)
        if kind == "array":
            strict["items"] = self.convert(node.get("items", {}), f"{path}[]", level + 1)
        return strict

    def convert_members(self, node: Schema, path: str, level: int) -> Schema:
        declared, required = node.get("properties", {}), node.get("required", [])
        is_open = node.get("additionalProperties", not declared) is not False
        if is_open or any(name not in declared for name in required):
            raise NotStrictError(path, "takes keys that it doesn't declare")
        self.count("properties", list(declared), path)
        properties, optional = {}, declared.keys() - required
        for name, member in declared.items():
            where = f"{path}.{name}" if path else name
            properties[name] = strict = self.convert(member, where, level)
            # A union's tag must be written out, even where it has a default.
            if name in optional and strict.get("enum") != [member.get("default")]:
                if self.keeps_optional:
                    self.totals["optional"] += 1
                    continue
                properties[name] = self.make_nullable(member, strict, where)
            optional.discard(name)
        required = [name for name in declared if name not in optional]
        return {"properties": properties, "required": required, "additionalProperties": False}

    def make_nullable(self, source: Schema, strict: Schema, path: str) -> Schema:
        """Let null stand for an optional property that is left out."""
        if not self.allows_null(source):
            notes = {"description": strict.pop("description")} if "description" in strict else {}
            return {"anyOf": [*strict.get("anyOf", [strict]), {"type": "null"}], **notes}
        if "default" not in source:
            # As in a partial update, where null clears a field and omission keeps it.
            raise NotStrictError(path, "may be null or left out, and the two can differ")
        return strict

    def convert_reference(self, ref: str, path: str, level: int) -> str:
        self.totals["references"] += 1
        if ref != "#" and (name := _read_name(ref)) not in self.definitions:
            self.definitions[name] = {}
            self.definitions[name] = self.convert(self.root["$defs"][name], path, level)
        return ref

    def allows_null(self, node: Schema) -> bool:
        """Whether null is valid. It asks the source, as a recursive one is not yet converted."""
        nodes, seen = [node], {"#"}
        for each in nodes:
            nodes += each.get("anyOf", ())
            if (ref := each.get("$ref", "#")) not in seen:
                seen.add(ref)
                nodes.append(self.root["$defs"][_read_name(ref)])
        return any(each.get("type") == "null" for each in nodes)

    def count(self, kind: str, items: list[Any], path: str) -> int:
        """Add names or values to the totals, and return how many characters they have."""
        text = "".join(map(str, items))
        if _NEEDS_ESCAPE.search(text):
            raise NotStrictError(path, f"has a quote, backslash or line break in its {kind}")
        self.totals[kind] += len(items)
        self.totals["characters in names and values"] += len(text)
        for what, most in _MAX_TOTALS.items():
            if self.totals[what] > most:
                raise _TooLargeError("", f"has more than {most:,} {what}")
        return len(text)


def _read_name(ref: str) -> str:
    return ref.removeprefix("#/$defs/")
