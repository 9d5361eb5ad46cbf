"""What a function's signature and docstring say about it as a tool."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial, wraps
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin, get_type_hints

import pydantic  # Its `Field` and validators are slow to load, and do so on first use.
from pydantic import BaseModel, ConfigDict, PydanticUserError, create_model

from toolmend._tools.injection import Source, find_source, guess_source
from toolmend.errors import ToolDefinitionError

if TYPE_CHECKING:
    from docstring_parser import Docstring

Hidden = dict[str, tuple[Source, bool]]
"""For each hidden parameter, where its value comes from, and whether it lacks a default."""

# Without a type, `dry_run=False` would be given the text "false", which is true.
_IMPLIED_BY_DEFAULT: dict[type, Any] = {bool: bool, int: int | float, float: int | float}


def name_of(function: Callable[..., Any]) -> str:
    named = _underlying(function)
    return getattr(named, "__name__", type(named).__name__)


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
    fixed = {key for each in layers(function) if isinstance(each, partial) for key in each.keywords}
    fixed |= find_hidden(function).keys()
    fields: dict[str, Any] = {}
    keywords = {}
    config = ConfigDict(protected_namespaces=())
    parameters = inspect.signature(function).parameters
    if is_method(function) and next(iter(parameters), None) == "self":
        raise TypeError("it is a method, so take it from an instance")
    for parameter in parameters.values():
        if parameter.name in fixed or parameter.kind is parameter.VAR_POSITIONAL:
            continue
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
            field, settings["alias"] = f"parameter {field}", field
            keywords[field] = parameter.name
        annotation = Annotated[(base, pydantic.Field(**settings), *notes)]  # type: ignore[valid-type]
        has_default = parameter.default is not parameter.empty
        fields[field] = (annotation, parameter.default) if has_default else annotation
    model = create_model(name, __config__=config, __validators__=_guards(fixed), **fields)
    model.__keywords__ = keywords
    return model


def _guards(fixed: set[str]) -> dict[str, Any]:
    """Keeps `**kwargs` from letting in a keyword that a partial has fixed, or an injected one."""

    def refuse_fixed(arguments: dict[str, Any]) -> dict[str, Any]:
        if overridden := fixed.intersection(arguments):
            raise ValueError(f"`{min(overridden)}` is not declared")
        return arguments

    before = pydantic.model_validator(mode="before")
    return {"refuse_fixed": before(refuse_fixed)} if fixed else {}


def find_hidden(function: Callable[..., Any]) -> Hidden:
    """Finds the parameters that are injected, or get the call's id."""
    hidden = {}
    for parameter in parameters_taken(function):
        try:
            source = find_source(_hint(parameter, function))
        except Exception:  # Resolving an annotation evaluates it.
            source = guess_source(parameter.annotation)
        if source:
            hidden[parameter.name] = source, parameter.default is parameter.empty
    return hidden


def by_keywords(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function itself, or a stand-in that takes its positional-only parameters by name."""
    positional = [each for each in parameters_taken(function) if each.kind is each.POSITIONAL_ONLY]

    @wraps(function, updated=())
    def call(**keywords: Any) -> Any:
        return function(*[keywords.pop(each.name, each.default) for each in positional], **keywords)

    return call if positional else function


def keywords_without_default(function: Callable[..., Any]) -> set[str]:
    """The parameters that can't be left to the function, since it has no value for them."""
    from pydantic.fields import FieldInfo

    return {
        each.name
        for each in parameters_taken(function)
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        and (each.default is each.empty or isinstance(each.default, FieldInfo))
    }


def parameters_taken(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """A function that won't say what it takes, as compiled ones may not, takes any keyword."""
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return [inspect.Parameter("keywords", inspect.Parameter.VAR_KEYWORD)]


def _hint(parameter: inspect.Parameter, function: Callable[..., Any]) -> Any:
    """Resolved alone, so that a return type imported only for type checkers is no obstacle."""
    if parameter.annotation is parameter.empty:
        return _IMPLIED_BY_DEFAULT.get(type(parameter.default), Any)
    *_, target = layers(function)
    scope = getattr(target if inspect.isroutine(target) else target.__call__, "__globals__", {})
    holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
    return get_type_hints(holder, scope, include_extras=True)["hint"]


def layers(function: Any) -> Iterator[Any]:
    """The function, and then what each partial or decorator around it calls."""
    while function is not None:
        yield function
        is_partial = isinstance(function, partial)
        function = function.func if is_partial else getattr(function, "__wrapped__", None)


def _underlying(function: Callable[..., Any]) -> Any:
    """The outermost layer that has a name of its own, or else the callable object inside."""
    for layer in layers(function):
        if hasattr(layer, "__name__"):
            break
    return layer


def _docstring(function: Callable[..., Any]) -> "Docstring":
    from docstring_parser import parse

    return parse(inspect.getdoc(_underlying(function)) or "")
