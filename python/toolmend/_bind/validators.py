"""The one place that compiles a JSON Schema."""

from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from jsonschema_rs import Validator


def validator_of(schema: dict[str, Any]) -> "Validator":
    """A validator that never fetches a `$ref`. Raises ValueError for an invalid schema."""
    import jsonschema_rs as rs

    # Many schemas name no draft, or the wrong one: take the newest under which it is valid.
    unlabelled = {key: value for key, value in schema.items() if key != "$schema"}
    attempts: list[tuple[Any, dict[str, Any]]] = [(rs.validator_for, schema)]
    for draft in (rs.Draft202012Validator, rs.Draft7Validator, rs.Draft4Validator):
        attempts.append((draft, unlabelled))
    errors = []
    for build, document in attempts:
        try:
            validator: Validator = build(document, retriever=_never_fetch, validate_formats=False)
        except (ValueError, rs.ReferencingError) as error:
            errors.append(error)
        else:
            return validator
    place = "/".join(map(str, getattr(errors[0], "instance_path", ())))
    reason = str(errors[0]).partition("\n")[0]
    raise ValueError(f"{reason}, at {place}" if place else reason)


def _never_fetch(uri: str) -> NoReturn:
    raise LookupError("a $ref must point inside its own schema")
