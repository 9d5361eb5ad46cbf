"""Rewrites a JSON Schema so that every provider takes it, and passes all of it on to the model.

The result only guides the model: calls are still checked against the tool's own schema. So it may
allow more than that does. Ollama keeps only `type`, `description`, `enum`, `anyOf`, `items`,
`properties` and `required`, so `$ref`, `allOf`, `oneOf` and `const` are put in those terms.
"""

import re
from typing import Any

from toolmend._schema.dialects import standardize_schema
from toolmend._schema.keywords import (
    CHECKS,
    add_notes,
    copy_data,
    is_names,
    is_own_keyword,
    is_plain_pattern,
)
from toolmend._schema.merging import merge_schemas, split_types, unite_schemas
from toolmend._schema.references import References, Schema

MAX_REPEATED_CHARACTERS = 30_000
"""How much may be added by inlining a definition in more than one place."""
MAX_INLINED_DEPTH = 32

_SCHEMA_OR_FLAG = ("additionalProperties", "unevaluatedProperties", "unevaluatedItems")
_SCHEMA = ("items", "contains", "propertyNames", "contentSchema", "not", "if", "then", "else")
_SCHEMA_LIST = ("allOf", "anyOf", "oneOf", "prefixItems")
_SCHEMA_MAP = ("properties", "patternProperties", "dependentSchemas", "dependencies")
_RESPELT = frozenset({"items", "exclusiveMinimum", "exclusiveMaximum"})
_HOLDS_SCHEMAS = frozenset({*_SCHEMA_OR_FLAG, *_SCHEMA, *_SCHEMA_LIST, *_SCHEMA_MAP})


def portable_schema(schema: Schema, *, inline: bool = True) -> Schema:
    """Build a valid copy in draft 2020-12. Each `$ref` left is `#`, or names one of its `$defs`."""
    return _Rewriter(standardize_schema(schema), inline).rewrite_root()


class _Rewriter:
    def __init__(self, root: Schema, inline: bool) -> None:
        self._root = root
        self._inline = inline
        self._references = References(root)
        # All by the `id` of a reference's target.
        self._open: set[int] = set()
        self._inlined: set[int] = set()
        self._kept = {id(root): "#"}
        self._definitions: dict[str, Schema] = {}
        self._pending: list[tuple[str, Schema]] = []
        self._allowance = MAX_REPEATED_CHARACTERS

    def rewrite_root(self) -> Schema:
        root = self._rewrite(self._root, 0)
        for name, target in self._pending:  # Grows as definitions refer to others.
            self._definitions[name] = self._rewrite_part(target, 0)
        return {**root, "$defs": self._definitions} if self._definitions else root

    def _rewrite_part(self, node: object, depth: int) -> Schema:
        return split_types(self._rewrite(node, depth))

    def _rewrite(self, node: object, depth: int) -> Schema:
        """Rewrite one schema, but leave its types together, since it may yet be merged."""
        if not isinstance(node, dict):
            return {"not": {}} if node is False else {}
        sent: Schema = {}
        notes: Schema = {}
        if not _RESPELT.isdisjoint(node):
            node = _upgrade_draft(node)
        for keyword, value in node.items():
            if keyword in CHECKS:
                if CHECKS[keyword](value):
                    sent[keyword] = copy_data(value)
                else:
                    notes[keyword] = value
            elif keyword in _HOLDS_SCHEMAS:
                if (inner := self._rewrite_all(keyword, value, depth + 1)) is not None:
                    sent[keyword] = inner
            elif is_own_keyword(keyword, value):
                sent[copy_data(keyword)] = copy_data(value)
        if "patternProperties" in sent and not all(
            map(is_plain_pattern, sent["patternProperties"])
        ):
            notes["patternProperties"] = list(sent.pop("patternProperties"))
            sent["additionalProperties"] = True
        if notes:
            sent["description"] = copy_data(add_notes(sent.get("description", ""), notes))
        if "const" in sent:
            sent["enum"] = [sent.pop("const")]
        if "oneOf" in sent and "anyOf" not in sent:
            sent["anyOf"] = sent.pop("oneOf")
        included = sent.pop("allOf", [])
        if "$ref" in node:
            included.insert(0, self._follow(node["$ref"], depth + 1))
        if included:
            sent = merge_schemas(sent, included)
        if "array" in sent.get("type", ()) and "items" not in sent:
            sent["items"] = _infer_items(sent)
        return sent

    def _rewrite_all(self, keyword: str, value: Any, depth: int) -> Any:
        """Rewrite the schemas that a keyword holds. Returns None if it is malformed."""
        rewrite = self._rewrite if keyword == "allOf" else self._rewrite_part
        if keyword in _SCHEMA_LIST:
            is_list = isinstance(value, list) and value
            return [rewrite(each, depth) for each in value] if is_list else None
        if keyword in _SCHEMA_MAP:
            if not isinstance(value, dict):
                return None
            may_list = keyword == "dependencies"
            return {
                copy_data(str(name)): each if may_list and is_names(each) else rewrite(each, depth)
                for name, each in value.items()
            }
        is_flag = keyword in _SCHEMA_OR_FLAG and isinstance(value, bool)
        return value if is_flag else rewrite(value, depth)

    def _follow(self, reference: object, depth: int) -> Schema:
        """Inline a reference, unless its target is recursive or would add too much."""
        target = self._references.target(reference)
        if not isinstance(target, dict):
            return self._rewrite(target, depth)
        key = id(target)
        if key not in self._kept and not self._may_inline(target, depth):
            name = re.sub(r"\W", "_", str(reference).rpartition("/")[2], flags=re.ASCII) or "_"
            while name in self._definitions:
                name += f"_{len(self._definitions)}"
            self._definitions[name] = {}
            self._pending.append((name, target))
            self._kept[key] = f"#/$defs/{name}"
        if key in self._kept:
            return {"$ref": self._kept[key]}
        self._open.add(key)
        inlined = self._rewrite(target, depth)
        self._open.remove(key)
        return inlined

    def _may_inline(self, target: Schema, depth: int) -> bool:
        key = id(target)
        if not self._inline or key in self._open or depth > MAX_INLINED_DEPTH:
            return False
        added = len(repr(target)) if key in self._inlined else 0
        if added > self._allowance:
            return False
        self._inlined.add(key)
        self._allowance -= added
        return True


def _upgrade_draft(node: Schema) -> Schema:
    """Respell the tuples of drafts 4 to 2019, and the exclusive bounds of draft 4."""
    node = dict(node)
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
        if "additionalItems" in node:
            node["items"] = node.pop("additionalItems")
    if node.get("items") is False and isinstance(node.get("prefixItems"), list):
        del node["items"]
        node.setdefault("maxItems", len(node["prefixItems"]))
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and bound in node:
            node[exclusive] = node.pop(bound)
    return node


def _infer_items(array: Schema) -> Schema:
    """Build the `items` that OpenAI wants of every array, even a tuple."""
    leading = array.get("prefixItems", ())
    is_whole = leading and array.get("maxItems", float("inf")) <= len(leading)
    # Repeating more than scalars would double the size at each level of nested tuples.
    is_flat = all(_HOLDS_SCHEMAS.isdisjoint(each) for each in leading)
    return unite_schemas(leading) if is_whole and is_flat else {}
