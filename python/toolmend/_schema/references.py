"""Finds what a `$ref` points to. Nothing outside the schema's own document is ever fetched."""

from typing import Any
from urllib.parse import unquote

from toolmend._lazy import cached_property

Schema = dict[str, Any]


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
        try:
            for step in fragment.split("/")[1:]:
                key = step.replace("~1", "/").replace("~0", "~")
                target = target[int(key) if isinstance(target, list) else key]
        except (LookupError, TypeError, ValueError):
            return None
        return target if isinstance(target, dict | bool) else None

    @cached_property
    def _named(self) -> dict[str, Schema]:
        named: dict[str, Schema] = {}
        values: list[Any] = [self._document]
        for value in values:  # Breadth first, so that the outermost of a name wins.
            if isinstance(value, list):
                values += value
            elif isinstance(value, dict):
                values += value.values()
                for keyword, prefix in (("$id", ""), ("id", ""), ("$anchor", "#")):
                    if isinstance(name := value.get(keyword), str):
                        named.setdefault(prefix + name.removesuffix("#"), value)
        return named
