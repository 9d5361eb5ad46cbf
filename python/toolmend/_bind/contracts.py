"""Validation against a JSON Schema, or against any type that Pydantic takes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any, get_args

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import ErrorType

from toolmend._bind.keywords import KINDS, validator_of
from toolmend._bind.problems import (
    MAX_FAULTS,
    Misfit,
    Problem,
    Unfit,
    clip,
    find_problems,
    is_cheap_to_list,
    locate_error,
    report_missing,
)
from toolmend._bind.rewriter import PASSED_OVER, BindingSchemas, build_validator
from toolmend._bind.shapes import DECIMAL, LAZY, Object, Shape, Shapes
from toolmend._lazy import cached_property
from toolmend._redaction import redact
from toolmend._schema import Schema, copy_data, standardize_schema
from toolmend.errors import ToolDefinitionError

# Any other message is a user's, and may quote a password.
_WORDED_BY_PYDANTIC = set(get_args(ErrorType)) - {"assertion_error", "value_error"}


class SchemaContract:
    """Validation against a JSON Schema."""

    has_decimals = False
    """Whether some field keeps more digits than a float has."""

    def __init__(self, name: str, schema: Schema) -> None:
        try:
            schema = standardize_schema(schema)
            self._validator = validator_of(schema)
        except (ValueError, RecursionError) as error:
            reason = clip(str(error), 400)
            raise ToolDefinitionError(f"The schema of tool {name!r} is invalid: {reason}") from None
        self.shape = Shapes(schema, closed=False).root

    def keywords(self, arguments: Object, misfits: Sequence[Misfit], is_large: bool) -> Object:
        """Validate the arguments, and return what to call the function with. Raises Unfit."""
        # To the validator 1e23 is an integer, though its last digits are not those written.
        if misfits and any(isinstance(each.value, float) for each in misfits):
            raise Unfit((), misfits)
        try:
            try:
                if not self._validator.is_valid(arguments):
                    raise self._build_refusal(arguments, misfits, is_large)
            except UnicodeEncodeError:  # A copy has the same lengths, but no lone surrogates.
                self.keywords(copy_data(arguments), misfits, is_large)
        except (TypeError, ValueError) as error:
            complaint = f"the arguments are not JSON, or are nested too deeply ({error})"
            raise Unfit([Problem((), complaint)], misfits) from None
        return arguments

    def _build_refusal(self, arguments: Any, misfits: Sequence[Misfit], is_large: bool) -> Unfit:
        is_slow = is_large or self.shape.shapes.expander.is_tangled
        if not is_slow and is_cheap_to_list(arguments, self.shape):
            errors = self._validator.iter_errors(arguments)
            return Unfit(self._read_errors(errors, arguments), misfits)
        return Unfit(() if misfits else find_problems(arguments, self.shape), misfits)

    def _read_errors(self, errors: Iterable[Any], root: Any) -> Iterator[Problem]:
        for error in errors:
            path = locate_error(root, error.instance_path)
            kind = error.kind
            # Of a union's branches, the one of the value's own type says what is wrong.
            branches = [b for b in getattr(kind, "context", ()) if not _is_other_type(b, error)]
            if branches and all(branches):
                yield from self._read_errors(min(branches, key=len), root)
            elif error.schema_path[-1:] == ["required"]:
                yield report_missing((*path, kind.property), self.shape)
            else:
                yield Problem(path, f"is invalid: {error.message}")


def _is_other_type(branch: list[Any], union: Any) -> bool:
    here = (error for error in branch if error.instance_path == union.instance_path)
    return any(error.schema_path[-1:] == ["type"] for error in here)


class TypeContract:
    """Validation by Pydantic, without the guesses of its lax mode."""

    def __init__(self, name: str, type_: Any) -> None:
        schema = schema_of(name, type_, BindingSchemas)
        self._adapter: TypeAdapter[Any] = TypeAdapter(type_)
        self.shape = Shapes(schema, closed=True).root
        self.has_decimals = DECIMAL in repr(schema)
        own = self._adapter.validator.validate_python  # This builds a schema that was deferred.
        exact = build_validator(self._adapter.core_schema, fail_fast=False)
        self._has_gates = exact is not None
        self._validate: Callable[..., Any] = exact.validate_python if exact else own

    @cached_property
    def _validate_large(self) -> Callable[..., Any]:
        exact = build_validator(self._adapter.core_schema, fail_fast=True)
        return exact.validate_python if exact else self._validate

    def validate(self, value: Any, misfits: Sequence[Misfit], is_large: bool) -> Any:
        """Build the instance. Raises Unfit."""
        # Other misfits go on to Pydantic: it refuses them, unless a user's validator reads them.
        if misfits and any(each.error or _would_be_guessed(each) for each in misfits):
            raise self._build_refusal(misfits)
        try:
            # A strict model would refuse the text of a date, which is all that JSON can give.
            return (self._validate_large if is_large else self._validate)(value, strict=False)
        except ValidationError as error:
            problems = list(islice(self._read_errors(error, value), MAX_FAULTS))
            failed = {problem.path for problem in problems}
            mistyped = [each for each in misfits if each.path in failed]
            raise Unfit(problems, mistyped) from error
        except Exception as error:
            # Pydantic passes on whatever else a user's validator raises at a strange value.
            complaint = redact(f"a validator raised {type(error).__name__}: {error}")
            raise Unfit([Problem((), complaint)], misfits) from error

    def _build_refusal(self, misfits: Sequence[Misfit]) -> Unfit:
        """Refuse misfits. If a container fits no member of its union, its parts say best why."""
        if mistyped := [each for each in misfits if not each.error]:
            return Unfit((), mistyped)
        whole = misfits[0]
        problems = list(islice(find_problems(whole.value, whole.shape, whole.path), MAX_FAULTS))
        return Unfit(problems or [whole.problem])

    def _read_errors(self, error: ValidationError, root: Any) -> Iterator[Problem]:
        for detail in error.errors(include_url=False, include_context=False, include_input=False):
            kind, location = detail["type"], detail["loc"]
            if kind == "missing":
                path = locate_error(root, location[:-1]) + location[-1:]
                yield report_missing(path, self.shape)
            elif kind != PASSED_OVER:
                complaint = detail["msg"].removeprefix("Value error, ")
                if kind not in _WORDED_BY_PYDANTIC:
                    complaint = redact(complaint)
                yield Problem(locate_error(root, location), f"is invalid: {complaint}")


class ModelContract(TypeContract):
    """Validation of a function's arguments by the model of its parameters."""

    def __init__(self, name: str, model: type[BaseModel], needed: set[str]) -> None:
        """`needed` are the keywords for which the function has no default of its own."""
        super().__init__(name, model)
        self._renamed = getattr(model, "__keywords__", {})
        self._needed = needed

    def keywords(self, arguments: Object, misfits: Sequence[Misfit], is_large: bool) -> Object:
        """Validate the arguments, and return what to call the function with. Raises Unfit."""
        instance = self.validate(arguments, misfits, is_large)
        given = instance.__pydantic_fields_set__
        keywords = {}
        for field, value in instance.__dict__.items():
            name = self._renamed.get(field, field)
            if field in given or name in self._needed:
                keywords[name] = value
        if extra := instance.__pydantic_extra__:
            keywords |= extra
        return keywords

    def prepare_revalidation(self, arguments: Object, keywords: Object) -> Any:
        """Give the arguments for a tool that validates them itself, with Pydantic's own guesses."""
        return _pin_members(arguments, keywords, self.shape) if self._has_gates else arguments


def _pin_members(value: Any, validated: Any, shape: Shape) -> Any:
    """Put the validated scalar wherever Pydantic might take the JSON for another member."""
    if type(value) is dict:
        shape = shape.narrow(value)
        fields = validated if isinstance(validated, dict) else getattr(validated, "__dict__", {})
        return {
            key: _pin_members(
                item, fields.get(key, item), shape.field(key) or shape.shapes.anything
            )
            for key, item in value.items()
        }
    if type(value) is list:
        if not isinstance(validated, list | tuple) or len(validated) != len(value):
            return value
        pairs = enumerate(zip(value, validated, strict=True))
        return [_pin_members(*pair, shape.item(index)) for index, pair in pairs]
    return validated if shape.is_union and type(validated) not in KINDS else value


def _would_be_guessed(misfit: Misfit) -> bool:
    """Whether lax mode might make something of it: 1 of true, true of "yes", a date of 5."""
    if misfit.shape.keyword(LAZY):
        return True  # It would read a string letter by letter.
    if isinstance(misfit.value, dict):
        return bool(misfit.shape.keyword("prefixItems"))  # It would fill a named tuple, unchecked.
    return _build_lax_scalar().validator.isinstance_python(misfit.value)


@cache
def _build_lax_scalar() -> TypeAdapter[Any]:
    return TypeAdapter(bool | int | float)


def schema_of(
    name: str, type_: Any, generator: type[GenerateJsonSchema] = GenerateJsonSchema
) -> Schema:
    """Describe a type as a JSON Schema. Raises ToolDefinitionError, which names it `name`."""
    if isinstance(type_, dict):  # Pydantic would read it as a schema of its own.
        raise ToolDefinitionError("Give a type, such as a Pydantic model, not a dict.")
    try:
        return TypeAdapter(type_).json_schema(schema_generator=generator)
    except PydanticUserError as error:
        complaint = f"{name!r} has a type that JSON can't express: {error.message}"
        raise ToolDefinitionError(complaint) from error
    except UnicodeError:
        raise ToolDefinitionError(f"{name!r} has a default that is no text in UTF-8.") from None
    except RecursionError:
        raise ToolDefinitionError(f"{name!r} has a type that is nested too deeply.") from None
