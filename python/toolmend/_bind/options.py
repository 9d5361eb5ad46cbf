"""A JSON Schema as a list of options, free of `$ref`, `allOf`, `anyOf` and `oneOf`.

Options may allow more than their schema does, never less. So a value that none allows is certainly
invalid, and converting it can't spoil a valid call.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, NoReturn

from toolmend._schema import KINDS as PLAIN_KINDS
from toolmend._schema import References, Schema
from toolmend.errors import ToolDefinitionError
from toolmend.parsing import RoundedFloat

Option = tuple[Schema, ...]
"""One way to be valid: schemas that must all hold."""

KINDS = {**PLAIN_KINDS, RoundedFloat: "number"}
COMBINING_KEYWORDS = ("$ref", "allOf", "anyOf", "oneOf")
EXTRA_KEYWORDS = ("additionalProperties", "unevaluatedProperties")

_ALL_KINDS = frozenset(KINDS.values())
_NO_CONSTRAINTS = {*COMBINING_KEYWORDS, "description", "title"}
_MAX_OPTIONS = 1024
_MAX_REFERENCES = 128


def validator_of(schema: Schema) -> Any:
    """Compile a validator that never fetches a `$ref`. Raises ValueError for an invalid schema."""
    import jsonschema_rs as rs

    # Many schemas name no draft, or the wrong one: take the newest under which it is valid.
    errors = []
    for build in (
        rs.validator_for,
        rs.Draft202012Validator,
        rs.Draft7Validator,
        rs.Draft4Validator,
    ):
        try:
            return build(schema, retriever=_never_fetch, validate_formats=False)
        except (ValueError, rs.ReferencingError) as error:
            errors.append(error)
        schema = {key: value for key, value in schema.items() if key != "$schema"}
    place = "/".join(map(str, getattr(errors[0], "instance_path", ())))
    reason = str(errors[0]).partition("\n")[0]
    raise ValueError(f"{reason}, at {place}" if place else reason)


def _never_fetch(uri: str) -> NoReturn:
    raise LookupError("a $ref must point inside its own schema")


class Expander:
    """Works out the options of the schemas in one document."""

    def __init__(self, document: Schema) -> None:
        self._references = References(document)
        self._expanded: dict[int, list[Option]] = {}
        self.is_tangled = False
        """Whether a validator, which tries every way to an option, may take exponential time."""

    def expand_all(self, schemas: Iterable[Any], within: tuple[int, ...] = ()) -> list[Option]:
        """List the ways to meet all the schemas. `within` are those being expanded, by `id`."""
        options: list[Option] = [()]
        for schema in schemas:
            options = _combine(options, self._expand(schema, within))
        return options

    def _expand(self, schema: Any, within: tuple[int, ...]) -> list[Option]:
        if not isinstance(schema, dict) or id(schema) in within:
            return [] if schema is False else [()]
        if id(schema) in self._expanded:
            return self._expanded[id(schema)]
        within += (id(schema),)
        if len(within) > _MAX_REFERENCES:
            limit = f"more than {_MAX_REFERENCES} references and unions lead to one value"
            raise ToolDefinitionError(f"The schema is nested too deeply: {limit}.")
        included = [self._references.target(schema.get("$ref")), *schema.get("allOf", ())]
        options = _combine([(schema,)], self.expand_all(included, within))
        # As when two parts of an `allOf` lead to one schema.
        parts = [part for each in included for part in next(iter(self._expand(each, within)), ())]
        self.is_tangled |= len(set(map(id, parts))) < len(parts)
        for branches in filter(None, (schema.get("anyOf"), schema.get("oneOf"))):
            either = [option for each in branches for option in self._expand(each, within)]
            # Several ways may lead to the same constraints, through references that they share.
            merged = {_key_constraints(each): each for each in either}
            self.is_tangled |= len(merged) < len(either)
            if len(merged) <= max(_MAX_OPTIONS, 2 * len(branches)):
                options = _combine(options, list(merged.values()))
        self._expanded[id(schema)] = options
        return options


def _key_constraints(option: Option) -> tuple[int, ...]:
    return tuple(id(part) for part in option if not part.keys() <= _NO_CONSTRAINTS)


def _combine(left: list[Option], right: list[Option]) -> list[Option]:
    if len(left) > 1 and len(left) * len(right) > _MAX_OPTIONS:
        return left
    return list(index_options(first + second for first in left for second in right).values())


def index_options(options: Iterable[Option]) -> dict[tuple[int, ...], Option]:
    """Key each distinct option by the identities of its parts."""
    by_identity = ({id(part): part for part in option} for option in options)
    return {tuple(parts): tuple(parts.values()) for parts in by_identity}


def read_kinds(option: Option) -> frozenset[str]:
    """Work out which JSON types the option allows."""
    kinds = _ALL_KINDS
    for part in option:
        stated = part.get("type", _ALL_KINDS)
        named = {stated} if isinstance(stated, str) else set(stated)
        kinds &= named | {"integer"} if "number" in named else named
    if (choices := read_choices(option)) is not None:
        listed = {KINDS.get(type(choice)) for choice in choices}
        kinds &= listed | {"integer", "number"} if listed & {"integer", "number"} else listed
    return kinds


def read_choices(option: Option) -> list[Any] | None:
    listed = ([part["const"]] if "const" in part else part.get("enum") for part in option)
    return next((each for each in listed if each is not None), None)


def read_declared(option: Iterable[Any]) -> Iterator[str]:
    """Yield every property that the option names, even under a condition."""
    for part in option:
        if isinstance(part, dict):
            yield from part.get("properties", ())
            yield from part.get("required", ())
            conditional = [part.get("then"), part.get("else")]
            for keyword in ("dependentSchemas", "dependencies"):
                conditional += part.get(keyword, {}).values()
            yield from read_declared(conditional)


def is_open(option: Option) -> bool:
    """Whether the option asks for properties that it doesn't name."""
    stated = [part[keyword] for part in option for keyword in EXTRA_KEYWORDS if keyword in part]
    if stated:
        return False not in stated
    return not any("properties" in part or "patternProperties" in part for part in option)


def match_patterns(option: Option, name: str) -> list[Any]:
    patterns = (each for part in option for each in part.get("patternProperties", {}).items())
    return [schema for pattern, schema in patterns if _compile_pattern(pattern)(name)]


@lru_cache(maxsize=256)
def _compile_pattern(pattern: str) -> Callable[[str], bool]:
    """Compile with the validator's engine, whose dialect differs and which can't run away."""
    is_valid = validator_of({"pattern": pattern}).is_valid
    return lambda name: is_valid(name.encode(errors="replace").decode())


def read_property(part: Schema, name: str) -> list[Any]:
    schemas = match_patterns((part,), name)
    if name in part.get("properties", ()):
        schemas.append(part["properties"][name])
    return schemas or [part.get("additionalProperties", True)]


def read_leading_items(part: Schema) -> list[Any]:
    items = part.get("items")
    return items if isinstance(items, list) else part.get("prefixItems", [])


def read_item(part: Schema, index: int) -> Any:
    leading = read_leading_items(part)
    return leading[index] if index < len(leading) else part.get("items", True)
