"""A JSON Schema as a list of options, free of `$ref`, `allOf`, `anyOf` and `oneOf`.

Options may allow more than their schema does, never less. So a value that none allows is certainly
invalid, and converting it can't spoil a valid call.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from toolmend._bind.validators import validator_of
from toolmend._schema.references import References
from toolmend.errors import ToolDefinitionError
from toolmend.parsing import RoundedFloat

Schema = dict[str, Any]
Option = tuple[Schema, ...]
"""One way to be valid: schemas that must all hold."""

KINDS: dict[type, str] = {
    str: "string",
    int: "integer",
    float: "number",
    RoundedFloat: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    type(None): "null",
}
COMBINING_KEYWORDS = ("$ref", "allOf", "anyOf", "oneOf")
EXTRA_KEYWORDS = ("additionalProperties", "unevaluatedProperties")

_ALL_KINDS = frozenset(KINDS.values())
_MAX_OPTIONS = 1024
_MAX_REFERENCES = 128


class Expander:
    """Works out the options of the schemas in one document."""

    def __init__(self, document: Schema) -> None:
        self._references = References(document)
        self._expanded: dict[int, list[Option]] = {}

    def all_of(self, schemas: Iterable[Any], within: tuple[int, ...] = ()) -> list[Option]:
        options: list[Option] = [()]
        for schema in schemas:
            options = _combine(options, self._options(schema, within))
        return options

    def _options(self, schema: Any, within: tuple[int, ...]) -> list[Option]:
        if not isinstance(schema, dict) or id(schema) in within:
            return [] if schema is False else [()]
        if id(schema) in self._expanded:
            return self._expanded[id(schema)]
        within += (id(schema),)
        if len(within) > _MAX_REFERENCES:
            limit = f"more than {_MAX_REFERENCES} references and unions lead to one value"
            raise ToolDefinitionError(f"The schema is nested too deeply: {limit}.")
        included = [self._references.target(schema.get("$ref")), *schema.get("allOf", ())]
        options = _combine([(schema,)], self.all_of(included, within))
        for branches in filter(None, (schema.get("anyOf"), schema.get("oneOf"))):
            either = [option for each in branches for option in self._options(each, within)]
            options = _combine(options, either)
        self._expanded[id(schema)] = options
        return options


def _combine(left: list[Option], right: list[Option]) -> list[Option]:
    if len(left) > 1 and len(left) * len(right) > _MAX_OPTIONS:
        return left
    return list(distinct(first + second for first in left for second in right).values())


def distinct(options: Iterable[Option]) -> dict[tuple[int, ...], Option]:
    by_identity = ({id(part): part for part in option} for option in options)
    return {tuple(parts): tuple(parts.values()) for parts in by_identity}


def kinds_of(option: Option) -> frozenset[str]:
    kinds = _ALL_KINDS
    for part in option:
        stated = part.get("type", _ALL_KINDS)
        named = {stated} if isinstance(stated, str) else set(stated)
        kinds &= named | {"integer"} if "number" in named else named
    if (choices := choices_of(option)) is not None:
        listed = {KINDS.get(type(choice)) for choice in choices}
        kinds &= listed | {"integer", "number"} if listed & {"integer", "number"} else listed
    return kinds


def choices_of(option: Option) -> list[Any] | None:
    listed = ([part["const"]] if "const" in part else part.get("enum") for part in option)
    return next((each for each in listed if each is not None), None)


def required_by(option: Option) -> frozenset[str]:
    return frozenset(name for part in option for name in part.get("required", ()))


def declared_by(option: Iterable[Any]) -> Iterator[str]:
    for part in option:
        if isinstance(part, dict):
            yield from part.get("properties", ())
            yield from part.get("required", ())
            conditional = [part.get("then"), part.get("else")]
            for keyword in ("dependentSchemas", "dependencies"):
                conditional += part.get(keyword, {}).values()
            yield from declared_by(conditional)


def is_open(option: Option) -> bool:
    stated = [part[keyword] for part in option for keyword in EXTRA_KEYWORDS if keyword in part]
    if stated:
        return False not in stated
    return not any("properties" in part or "patternProperties" in part for part in option)


def asks_for(option: Option, name: str) -> bool:
    return (
        any(name in part.get("properties", ()) for part in option)
        or is_open(option)
        or bool(by_pattern(option, name))
        or name in declared_by(option)
    )


def by_pattern(option: Option, name: str) -> list[Any]:
    patterns = (each for part in option for each in part.get("patternProperties", {}).items())
    return [schema for pattern, schema in patterns if _matcher(pattern)(name)]


@lru_cache(maxsize=256)
def _matcher(pattern: str) -> Callable[[str], bool]:
    """The validator's own engine: its dialect differs from `re`'s, and it can't run away."""
    is_valid = validator_of({"pattern": pattern}).is_valid
    return lambda name: is_valid(name.encode(errors="replace").decode())


def property_schemas(part: Schema, name: str) -> list[Any]:
    schemas = by_pattern((part,), name)
    if name in part.get("properties", ()):
        schemas.append(part["properties"][name])
    return schemas or [part.get("additionalProperties", True)]


def leading_items(part: Schema) -> list[Any]:
    items = part.get("items")
    return items if isinstance(items, list) else part.get("prefixItems", [])


def item_schema(part: Schema, index: int) -> Any:
    leading = leading_items(part)
    return leading[index] if index < len(leading) else part.get("items", True)
