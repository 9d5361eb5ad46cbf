"""The last word on whether fitted arguments are valid: a JSON Schema's, or Pydantic's."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from pydantic import AliasChoices, AliasPath, BaseModel, PydanticUserError, TypeAdapter
from pydantic import ValidationError as PydanticError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from toolmend.errors import ToolDefinitionError
from toolmend.tools.binding.fitting import Misfit
from toolmend.tools.binding.messages import Problem, Unfit, clip, mismatch, missing, shown
from toolmend.tools.binding.shapes import ALIASES, Schema, Shape, Shapes
from toolmend.tools.signatures import keywords_without_default

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator


class Contract(Protocol):
    shape: Shape
    closed: bool
    """Whether undeclared keys of nested objects would be lost rather than passed on."""

    def keywords(self, arguments: dict[str, Any], misfits: Sequence[Misfit]) -> dict[str, Any]:
        """What to call the function with. Raises Unfit."""


class SchemaContract:
    closed = False

    def __init__(self, name: str, schema: Schema) -> None:
        self._validator = compile_schema(name, schema)
        self.shape = Shapes(schema).root

    def keywords(self, arguments: dict[str, Any], misfits: Sequence[Misfit]) -> dict[str, Any]:
        try:
            try:
                self._check(arguments, misfits)
            except UnicodeEncodeError:
                self._check(_without_surrogates(arguments), misfits)
        except (TypeError, ValueError) as error:
            complaint = f"the arguments are not JSON, or are nested too deeply ({error})"
            raise Unfit([*(mismatch(*m) for m in misfits), Problem((), complaint)]) from None
        return arguments

    def _check(self, arguments: dict[str, Any], misfits: Sequence[Misfit]) -> None:
        if not self._validator.is_valid(arguments):
            errors = self._validator.iter_errors(arguments)
            raise Unfit(_merged(misfits, self._problems(errors, arguments)))

    def _problems(self, errors: Iterable["ValidationError"], root: Any) -> Iterator[Problem]:
        for error in errors:
            path = tuple(error.instance_path)
            kind: Any = error.kind
            # Of a union's branches, the one of the value's own type says what is wrong.
            branches = [b for b in getattr(kind, "context", ()) if not _is_other_type(b, path)]
            if branches:
                yield from self._problems(min(branches, key=len), root)
            elif error.schema_path[-1:] == ["required"]:
                yield missing((*path, kind.property), self.shape)
            else:
                value = root
                for step in path:
                    value = value[step if isinstance(value, list) else str(step)]
                if isinstance(value, float) and not math.isfinite(value):
                    yield Problem(path, f"needs a finite number, not {shown(value)}")
                else:
                    yield Problem(path, f"is invalid: {error.message}" if path else error.message)


def _is_other_type(branch: list["ValidationError"], path: tuple[Any, ...]) -> bool:
    return any(e.schema_path[-1:] == ["type"] and tuple(e.instance_path) == path for e in branch)


def compile_schema(name: str, schema: Schema) -> "Validator":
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


def _merged(misfits: Sequence[Misfit], problems: Iterable[Problem]) -> Iterator[Problem]:
    """A misfit says best what its field needs, so the validator's view of it is left out."""
    yield from (mismatch(*misfit) for misfit in misfits)
    covered = {misfit.path for misfit in misfits}
    for problem in problems:
        if not any(problem.path[:end] in covered for end in range(len(problem.path) + 1)):
            yield problem


class TypeContract:
    """Validation by Pydantic, without the guesses of its lax mode."""

    closed = True

    def __init__(self, name: str, type_: Any) -> None:
        adapter = _adapter(name, type_)
        self.shape = Shapes(schema_of(name, type_, _WithAliases)).root
        self._validate = adapter.validator.validate_python

    def validate(self, value: Any, misfits: Sequence[Misfit]) -> Any:
        # Other misfits go on to Pydantic: it refuses them, unless a user's validator reads them.
        if misfits and any(map(_would_be_guessed, misfits)):
            raise Unfit(mismatch(*misfit) for misfit in misfits)
        try:
            return self._validate(value)
        except PydanticError as error:
            raise Unfit(self._problems(error, value, misfits)) from error
        except Exception as error:
            # Pydantic passes on whatever else a user's validator raises at a strange value.
            complaint = f"a validator raised {type(error).__name__}: {error}"
            raise Unfit([*(mismatch(*m) for m in misfits), Problem((), complaint)]) from error

    def _problems(
        self, error: PydanticError, root: Any, misfits: Sequence[Misfit]
    ) -> Iterator[Problem]:
        problems = []
        for detail in error.errors(include_url=False):
            path = _path_in(root, detail["loc"])
            if detail["type"] == "missing":
                problems.append(
                    missing((*_path_in(root, detail["loc"][:-1]), detail["loc"][-1]), self.shape)
                )
            else:
                complaint = detail["msg"].removeprefix("Value error, ")
                problems.append(Problem(path, f"is invalid: {complaint}" if path else complaint))
        failed = {problem.path for problem in problems}
        return _merged([misfit for misfit in misfits if misfit.path in failed], problems)


class ModelContract(TypeContract):
    def __init__(self, name: str, model: type[BaseModel], function: Callable[..., Any]) -> None:
        super().__init__(name, model)
        renamed: dict[str, str] = getattr(model, "__keywords__", {})
        needed = keywords_without_default(function)
        self._renamed = renamed
        self._always = {
            field for field in model.model_fields if renamed.get(field, field) in needed
        }

    def keywords(self, arguments: dict[str, Any], misfits: Sequence[Misfit]) -> dict[str, Any]:
        instance = self.validate(arguments, misfits)
        values = instance.__dict__
        given = instance.__pydantic_fields_set__
        if self._renamed or instance.__pydantic_extra__ or len(given) != len(values):
            values = {
                self._renamed.get(field, field): value
                for field, value in values.items()
                if field in given or field in self._always
            }
            values.update(instance.__pydantic_extra__ or ())
        return values  # type: ignore[no-any-return]


def _path_in(value: Any, location: Sequence[str | int]) -> tuple[str | int, ...]:
    """Pydantic's location of an error, without the labels that it gives to a union's members."""
    path = []
    for step in location:
        if (isinstance(value, dict) and step in value) or (
            isinstance(value, list) and isinstance(step, int) and step < len(value)
        ):
            path.append(step)
            value = value[step]  # type: ignore[index]
    return tuple(path)


def _would_be_guessed(misfit: Misfit) -> bool:
    """Whether lax mode might make something of it: 1 of true, true of "yes", a date of 5."""
    try:
        _lax_scalar().validate_python(misfit.value)
    except PydanticError:
        return False
    return True


@cache
def _lax_scalar() -> TypeAdapter[Any]:
    return TypeAdapter(bool | int | float)


def _adapter(name: str, type_: Any) -> TypeAdapter[Any]:
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(type_)
    except PydanticUserError as error:
        raise _undescribable(name, error) from error
    return adapter


def schema_of(
    name: str, type_: Any, generator: type[GenerateJsonSchema] = GenerateJsonSchema
) -> Schema:
    try:
        return _adapter(name, type_).json_schema(schema_generator=generator)
    except PydanticUserError as error:
        raise _undescribable(name, error) from error


def _undescribable(name: str, error: PydanticUserError) -> ToolDefinitionError:
    return ToolDefinitionError(f"{name!r} has a type that JSON can't express: {error.message}")


class _WithAliases(GenerateJsonSchema):
    """Also records the names that a model takes but doesn't advertise."""

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        described = super().model_schema(schema)
        model: type[BaseModel] = schema["cls"]
        properties = described.get("properties", {})
        by_name = any(map(model.model_config.get, ("validate_by_name", "populate_by_name")))
        for field, info in model.model_fields.items():
            alias = info.validation_alias or field
            choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
            names = [each for each in choices if isinstance(each, str)] + [field] * by_name
            own = next((name for name in names if name in properties), None)
            if others := {name: own for name in names if own not in (name, None)}:
                described.setdefault(ALIASES, {}).update(others)
            for path in choices:
                if isinstance(path, AliasPath):
                    properties.setdefault(path.path[0], {})
        return described
