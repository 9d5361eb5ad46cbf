"""Finds what a `$ref` points to. Nothing outside the schema's own document is ever fetched."""

from typing import Any
from urllib.parse import unquote

from toolmend._lazy import cached_property

Schema = dict[str, Any]

_NAMING_KEYWORDS = (("$id", ""), ("id", ""), ("$anchor", "#"))


class References:
    """The references of one document: JSON pointers, anchors and the ids of its parts."""

    def __init__(self, document: Schema) -> None:
        self._document = document

    def target(self, reference: object) -> Schema | bool | None:
        """The document's own subschema, not a copy, or None if it holds no such schema."""
        if not isinstance(reference, str):
            return None
        base, _, fragment = reference.partition("#")
        fragment = unquote(fragment)
        if fragment and not fragment.startswith("/"):
            return self._named.get(f"#{fragment}")
        target: Any = self._named.get(base) if base else self._document
        for step in fragment.split("/")[1:]:
            target = _child(target, step.replace("~1", "/").replace("~0", "~"))
        return target if isinstance(target, dict | bool) else None

    @cached_property
    def _named(self) -> dict[str, Schema]:
        named: dict[str, Schema] = {}
        seen: set[int] = set()
        values: list[Any] = [self._document]
        for value in values:  # Breadth first, so that the outermost of a name wins.
            if not isinstance(value, dict | list) or id(value) in seen:
                continue
            seen.add(id(value))
            if isinstance(value, list):
                values += value
                continue
            values += value.values()
            for keyword, prefix in _NAMING_KEYWORDS:
                if isinstance(name := value.get(keyword), str):
                    named.setdefault(prefix + name.removesuffix("#"), value)
        return named


def _child(parent: Any, step: str) -> Any:
    if isinstance(parent, list):
        return parent[int(step)] if step.isdecimal() and int(step) < len(parent) else None
    return parent.get(step) if isinstance(parent, dict) else None
