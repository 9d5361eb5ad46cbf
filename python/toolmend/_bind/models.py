"""Validation against a Pydantic model, or any type that Pydantic takes."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from itertools import islice
from typing import Any, get_args

from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
)
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from toolmend._bind.core_schemas import PASSED_OVER, exact_validator
from toolmend._bind.messages import MAX_FAULTS, Misfit, Problem, Unfit, missing, path_in
from toolmend._bind.options import KINDS, Schema
from toolmend._bind.problems import local_problems
from toolmend._bind.screens import Screen
from toolmend._bind.shapes import ALIASES, DECIMAL, LAZY, READS, Shape, Shapes
from toolmend._redaction import redact
from toolmend.errors import ToolDefinitionError

# Any other message is a user's, and may quote a password.
_WORDED_BY_PYDANTIC = set(get_args(core_schema.ErrorType)) - {"assertion_error", "value_error"}


class TypeContract:
    """Validation by Pydantic, without the guesses of its lax mode."""

    def __init__(self, name: str, type_: Any) -> None:
        self._adapter = _adapter(name, type_)
        schema = schema_of(name, type_, _ForBinding)
        self.shape = Shapes(schema).root
        self.has_decimals = DECIMAL in repr(schema)
        self.screen = Screen(self.shape, closed=True)
        own = self._adapter.validator.validate_python  # This builds a schema that was deferred.
        exact = exact_validator(self._adapter.core_schema, _shape_of, fail_fast=False)
        self._has_gates = exact is not None
        self._validate: Callable[..., Any] = exact.validate_python if exact else own

    @cached_property
    def _validate_large(self) -> Callable[..., Any]:
        exact = exact_validator(self._adapter.core_schema, _shape_of, fail_fast=True)
        return exact.validate_python if exact else self._validate

    def validate(self, value: Any, misfits: Sequence[Misfit], is_large: bool) -> Any:
        """The instance. Raises Unfit."""
        # Other misfits go on to Pydantic: it refuses them, unless a user's validator reads them.
        if misfits and any(each.error or _would_be_guessed(each) for each in misfits):
            raise self._refusal(misfits)
        try:
            # A strict model would refuse the text of a date, which is all that JSON can give.
            return (self._validate_large if is_large else self._validate)(value, strict=False)
        except ValidationError as error:
            problems = list(islice(self._problems(error, value), MAX_FAULTS))
            failed = {problem.path for problem in problems}
            mistyped = [each for each in misfits if each.path in failed]
            raise Unfit(problems, mistyped) from error
        except Exception as error:
            # Pydantic passes on whatever else a user's validator raises at a strange value.
            complaint = redact(f"a validator raised {type(error).__name__}: {error}")
            raise Unfit([Problem((), complaint)], misfits) from error

    def _refusal(self, misfits: Sequence[Misfit]) -> Unfit:
        """Of a container that fits no member of its union, the parts say best what is wrong."""
        mistyped = [each for each in misfits if not each.error]
        whole = next((each for each in misfits if each.error), None)
        if whole is None:
            return Unfit((), misfits)
        if mistyped:
            return Unfit((), mistyped)
        problems = list(islice(local_problems(whole.value, whole.shape, whole.path), MAX_FAULTS))
        return Unfit(problems or [whole.problem])

    def _problems(self, error: ValidationError, root: Any) -> Iterator[Problem]:
        for detail in error.errors(include_url=False, include_context=False, include_input=False):
            if detail["type"] == PASSED_OVER:
                continue
            location = detail["loc"]
            if detail["type"] == "missing":
                yield missing((*path_in(root, location[:-1]), *location[-1:]), self.shape)
                continue
            path = path_in(root, location)
            complaint = detail["msg"].removeprefix("Value error, ")
            if detail["type"] not in _WORDED_BY_PYDANTIC:
                complaint = redact(complaint)
            yield Problem(path, f"is invalid: {complaint}")


class ModelContract(TypeContract):
    def __init__(self, name: str, model: type[BaseModel], needed: set[str]) -> None:
        """`needed` are the keywords for which the function has no default of its own."""
        super().__init__(name, model)
        renamed: dict[str, str] = getattr(model, "__keywords__", {})
        self._renamed = renamed
        self._defaulted = [
            field for field in model.model_fields if renamed.get(field, field) not in needed
        ]

    def keywords(
        self, arguments: dict[str, Any], misfits: Sequence[Misfit], is_large: bool
    ) -> dict[str, Any]:
        """What to call the function with. Raises Unfit."""
        instance = self.validate(arguments, misfits, is_large)
        values = instance.__dict__
        given = instance.__pydantic_fields_set__
        extra = instance.__pydantic_extra__
        if extra or len(given) != len(values):
            values = values.copy()
            for field in self._defaulted:
                if field not in given:
                    values.pop(field, None)
        if self._renamed:
            values = {self._renamed.get(field, field): value for field, value in values.items()}
        if extra:
            values.update(extra)
        return values  # type: ignore[no-any-return]

    def for_revalidation(self, arguments: dict[str, Any], keywords: dict[str, Any]) -> Any:
        """The arguments for a tool that validates them itself, with Pydantic's own guesses."""
        return _with_members(arguments, keywords, self.shape) if self._has_gates else arguments


def _with_members(value: Any, validated: Any, shape: Shape) -> Any:
    """The JSON value, but for each scalar that Pydantic might make a number or a boolean of."""
    if type(value) is dict:
        shape = shape.narrowed(value, closed=True)
        fields = validated if isinstance(validated, dict) else getattr(validated, "__dict__", {})
        return {
            key: _with_members(item, fields.get(key, item), shape.field(key) or shape.anything)
            for key, item in value.items()
        }
    if type(value) is list:
        if not isinstance(validated, list | tuple) or len(validated) != len(value):
            return value
        pairs = enumerate(zip(value, validated, strict=True))
        return [_with_members(*pair, shape.item(index)) for index, pair in pairs]
    is_contested = shape.is_union and not shape.kinds.isdisjoint(("integer", "boolean"))
    return validated if is_contested and type(validated) not in KINDS else value


def _would_be_guessed(misfit: Misfit) -> bool:
    """Whether lax mode might make something of it: 1 of true, true of "yes", a date of 5."""
    if misfit.shape.keyword(LAZY):
        return True  # It would read a string letter by letter.
    if isinstance(misfit.value, dict):
        return bool(misfit.shape.keyword("prefixItems"))  # It would fill a named tuple, unchecked.
    return _lax_scalar().validator.isinstance_python(misfit.value)


@cache
def _lax_scalar() -> TypeAdapter[Any]:
    return TypeAdapter(bool | int | float)


def _adapter(name: str, type_: Any) -> TypeAdapter[Any]:
    if isinstance(type_, dict):  # Pydantic would read it as a schema of its own.
        raise ToolDefinitionError("Give a type, such as a Pydantic model, not a dict.")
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
    except RecursionError:
        raise ToolDefinitionError(f"{name!r} has a type that is nested too deeply.") from None


def _shape_of(schema: Any) -> Shape:
    return Shapes(_ForBinding().generate(schema)).root


def _undescribable(name: str, error: PydanticUserError) -> ToolDefinitionError:
    return ToolDefinitionError(f"{name!r} has a type that JSON can't express: {error.message}")


class _ForBinding(GenerateJsonSchema):
    """Records what a model takes but doesn't advertise, and lets any type pass."""

    ignored_warning_kinds = {"non-serializable-default", "skipped-choice"}  # noqa: RUF012

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        return {}

    def generator_schema(self, schema: core_schema.GeneratorSchema) -> JsonSchemaValue:
        return {**super().generator_schema(schema), LAZY: True}

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        number, text = super().decimal_schema(schema)["anyOf"]
        return {**number, **text, "type": ["number", "string"], DECIMAL: True}

    def fraction_schema(self, schema: Any) -> JsonSchemaValue:
        """Newer Pydantic also takes a float, and makes 3602879701896397/2**55 of 0.1."""
        return {"type": "string", "format": "fraction"}

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        return {**super().function_before_schema(schema), READS: True}

    def function_wrap_schema(self, schema: Any) -> JsonSchemaValue:
        return {**super().function_wrap_schema(schema), READS: True}

    def function_plain_schema(self, schema: Any) -> JsonSchemaValue:
        return {**super().function_plain_schema(schema), READS: True}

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
            if not names:
                properties.pop(field, None)
            for path in choices:
                if isinstance(path, AliasPath):
                    properties.setdefault(path.path[0], {})
        return described
