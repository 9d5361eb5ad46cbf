"""Validation against a JSON Schema."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from toolmend.errors import ToolDefinitionError
from toolmend.tools.binding.messages import Misfit, Problem, Unfit, clip, missing, path_in, shown
from toolmend.tools.binding.shapes import Path, Schema, Shapes

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator


class SchemaContract:
    closed = False
    """Whether undeclared keys of nested objects would be lost rather than passed on."""

    def __init__(self, name: str, schema: Schema) -> None:
        self._validator = _compiled(name, schema)
        self.shape = Shapes(schema).root

    def keywords(self, arguments: dict[str, Any], misfits: Sequence[Misfit]) -> dict[str, Any]:
        """What to call the function with. Raises Unfit."""
        try:
            try:
                self._check(arguments, misfits)
            except UnicodeEncodeError:
                self._check(_without_surrogates(arguments), misfits)
        except (TypeError, ValueError) as error:
            complaint = f"the arguments are not JSON, or are nested too deeply ({error})"
            raise Unfit([Problem((), complaint)], misfits) from None
        return arguments

    def _check(self, arguments: dict[str, Any], misfits: Sequence[Misfit]) -> None:
        if not self._validator.is_valid(arguments):
            errors = self._validator.iter_errors(arguments)
            raise Unfit(self._problems(errors, arguments), misfits)

    def _problems(self, errors: Iterable["ValidationError"], root: Any) -> Iterator[Problem]:
        for error in errors:
            path = path_in(root, error.instance_path)
            kind: Any = error.kind
            # Of a union's branches, the one of the value's own type says what is wrong.
            branches = [b for b in getattr(kind, "context", ()) if not _is_other_type(b, error)]
            if branches:
                yield from self._problems(min(branches, key=len), root)
            elif error.schema_path[-1:] == ["required"]:
                yield missing((*path, kind.property), self.shape)
            else:
                yield self._problem(error, path, root)

    def _problem(self, error: "ValidationError", path: Path, value: Any) -> Problem:
        for step in path:
            value = value[step]
        if isinstance(value, float) and not math.isfinite(value):
            return Problem(path, f"needs a finite number, not {shown(value)}")
        if (shape := self.shape.at(path)) and not shape.allows(value):
            return Misfit(path, shape, value).problem
        return Problem(path, f"is invalid: {error.message}" if path else error.message)


def _is_other_type(branch: list["ValidationError"], union: "ValidationError") -> bool:
    here = (error for error in branch if error.instance_path == union.instance_path)
    return any(error.schema_path[-1:] == ["type"] for error in here)


def _compiled(name: str, schema: Schema) -> "Validator":
    """A validator that never fetches a `$ref`. Raises ToolDefinitionError for an invalid schema."""
    import jsonschema_rs as rs

    # Many schemas name no draft, or the wrong one: take the newest under which it is valid.
    unlabelled = {key: value for key, value in schema.items() if key != "$schema"}
    attempts: list[tuple[Any, Schema]] = [(rs.validator_for, schema)]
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
    reason = clip(str(errors[0]).partition("\n")[0], 400)
    raise ToolDefinitionError(
        f"The schema of tool {name!r} is invalid{f' at {place}' if place else ''}: {reason}"
    )


def _never_fetch(uri: str) -> NoReturn:
    raise LookupError("a $ref must point inside its own schema")


def _without_surrogates(value: Any) -> Any:
    """A stand-in of the same lengths for the validator, which takes only well-formed Unicode."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
