"""A JSON Schema as a list of options, free of `$ref`, `allOf`, `anyOf` and `oneOf`.

Options may allow more than their schema does, never less. So a value that none allows is certainly
invalid, and converting it can't spoil a valid call.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from toolmend._schema.references import References, Schema
from toolmend.errors import ToolDefinitionError

Option = tuple[Schema, ...]
"""One way to be valid: schemas that must all hold, the outermost first."""

COMBINING_KEYWORDS = ("$ref", "allOf", "anyOf", "oneOf")

_NO_CONSTRAINTS = {*COMBINING_KEYWORDS, "description", "title"}
_MAX_OPTIONS = 1024
_MAX_REFERENCES = 128
_MAX_REPEATS = 256


class Expander:
    """Works out the options of the schemas in one document."""

    def __init__(self, document: Schema) -> None:
        self._references = References(document)
        # Both by a schema's `id`. Its ways are all the paths to the schemas that it combines.
        self._expanded: dict[int, list[Option]] = {}
        self._ways = Counter[int]()
        self.is_tangled = False
        """Whether so many ways lead to the same schemas that following each is too slow."""

    def expand_all(self, schemas: Iterable[Any], within: tuple[int, ...] = ()) -> list[Option]:
        """List the ways to meet all the schemas. `within` are those being expanded, by `id`."""
        options: list[Option] = [()]
        for schema in schemas:
            options = _combine(options, self._expand(schema, within))
        return options

    def _expand(self, schema: Any, within: tuple[int, ...]) -> list[Option]:
        key = id(schema)
        if not isinstance(schema, dict) or key in within:
            return [] if schema is False else [()]
        if key in self._expanded:
            return self._expanded[key]
        within += (key,)
        if len(within) > _MAX_REFERENCES:
            limit = f"more than {_MAX_REFERENCES} references and unions lead to one value"
            raise ToolDefinitionError(f"The schema is nested too deeply: {limit}.")
        included = [self._references.target(schema.get("$ref")), *schema.get("allOf", ())]
        options = _combine([(schema,)], self.expand_all(included, within))
        for branches in filter(None, (schema.get("anyOf"), schema.get("oneOf"))):
            included += branches
            either = (option for each in branches for option in self._expand(each, within))
            # Several ways may lead to the same constraints, through references that they share.
            merged = {_key_constraints(each): each for each in either}
            if len(merged) <= max(_MAX_OPTIONS, 2 * len(branches)):
                options = _combine(options, list(merged.values()))
        self._expanded[key] = options
        self._ways[key] = 1 + sum(self._ways[id(each)] for each in included)
        self.is_tangled |= self._ways[key] > len(self._ways) + _MAX_REPEATS
        return options


def _key_constraints(option: Option) -> tuple[int, ...]:
    return tuple(id(part) for part in option if not part.keys() <= _NO_CONSTRAINTS)


def _combine(left: list[Option], right: list[Option]) -> list[Option]:
    """Join each option on the left with each on the right, with no part in it twice."""
    if len(left) > 1 and len(left) * len(right) > _MAX_OPTIONS:
        return left
    joined = (first + second for first in left for second in right)
    return [tuple({id(part): part for part in option}.values()) for option in joined]
