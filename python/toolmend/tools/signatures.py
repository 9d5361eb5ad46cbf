"""What a function's signature and docstring say about it as a tool."""

import inspect
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.fields import FieldInfo

from toolmend.errors import ToolDefinitionError

if TYPE_CHECKING:
    from docstring_parser import Docstring


def name_of(function: Callable[..., Any]) -> str:
    return getattr(_underlying(function), "__name__", type(function).__name__)


def is_method(function: Callable[..., Any]) -> bool:
    """Whether it was defined in a class, and still waits for its `self`."""
    return inspect.isfunction(function) and "." in function.__qualname__.rpartition("<locals>.")[2]


def description_of(function: Callable[..., Any]) -> str:
    """The docstring without its sections on parameters and results."""
    return (_docstring(function).description or "").strip()


def model_of(name: str, function: Callable[..., Any]) -> type[BaseModel]:
    """A model with a field for each parameter. `__keywords__` maps renamed fields back."""
    try:
        return _model(name, function)
    except (NameError, PydanticUserError, TypeError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise ToolDefinitionError(f"Can't read the signature of tool {name!r}: {reason}") from error


def _model(name: str, function: Callable[..., Any]) -> type[BaseModel]:
    described = {each.arg_name: each.description for each in _docstring(function).params}
    # What a partial has fixed is not the model's to see or to override.
    fixed = function.keywords if isinstance(function, partial) else {}
    fields: dict[str, Any] = {}
    keywords = {}
    config = ConfigDict(protected_namespaces=())
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name in fixed or parameter.kind is parameter.VAR_POSITIONAL:
            continue
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise TypeError(f"{parameter.name!r} is positional-only, and tools take keywords")
        hint = _hint(parameter, function)
        if parameter.kind is parameter.VAR_KEYWORD:
            config["extra"] = "allow"
            if hint is not Any:
                fields["__pydantic_extra__"] = dict[str, hint]  # type: ignore[valid-type]
            continue
        base, *notes = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        text = next((n for n in notes if isinstance(n, str)), described.get(parameter.name))
        settings: dict[str, Any] = {"description": text} if text else {}
        field = parameter.name
        if field.startswith("_") or hasattr(BaseModel, field):
            field, settings["alias"] = f"parameter_{field}", field
            keywords[field] = parameter.name
        annotation = Annotated[(base, Field(**settings), *notes)]  # type: ignore[valid-type]
        has_default = parameter.default is not parameter.empty
        fields[field] = (annotation, parameter.default) if has_default else annotation
    model = create_model(name, __config__=config, **fields)
    model.__keywords__ = keywords
    return model


def keywords_without_default(function: Callable[..., Any]) -> set[str]:
    """The parameters that can't be left to the function, since it has no value for them."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Some built-ins have no signature.
        return set()
    return {
        each.name
        for each in parameters
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        and (each.default is each.empty or isinstance(each.default, FieldInfo))
    }


def _hint(parameter: inspect.Parameter, function: Callable[..., Any]) -> Any:
    """Resolved alone, so that a return type imported only for type checkers is no obstacle."""
    if parameter.annotation is parameter.empty:
        return Any
    target = inspect.unwrap(_underlying(function))
    scope = getattr(target if inspect.isroutine(target) else target.__call__, "__globals__", {})
    holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
    return get_type_hints(holder, scope, include_extras=True)["hint"]


def _underlying(function: Callable[..., Any]) -> Any:
    return function.func if isinstance(function, partial) else function


def _docstring(function: Callable[..., Any]) -> "Docstring":
    from docstring_parser import parse

    return parse(inspect.getdoc(_underlying(function)) or "")
