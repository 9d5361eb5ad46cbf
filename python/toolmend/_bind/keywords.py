"""What the keywords of an option say, and the validator that has the last word."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, NoReturn

from toolmend import _schema
from toolmend._schema import Option, Schema, copy_data
from toolmend.parsing import RoundedFloat


class BareText(str):
    """A value from a format that writes every one as text, whatever its type."""


KINDS = {**_schema.KINDS, RoundedFloat: "number", BareText: "string"}
EXTRA_KEYWORDS = ("additionalProperties", "unevaluatedProperties")

_ALL_KINDS = frozenset(KINDS.values())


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
    return [schema for pattern, schema in patterns if _compile_pattern(pattern)(copy_data(name))]


@lru_cache(maxsize=256)
def _compile_pattern(pattern: str) -> Callable[[str], bool]:
    """Compile with the validator's engine, whose dialect differs and which can't run away."""
    return validator_of({"pattern": pattern}).is_valid  # type: ignore[no-any-return]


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
