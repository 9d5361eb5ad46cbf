"""Reading a function: its name, its parameters, and the layers that wrap it."""

import inspect
from collections.abc import Iterable, Iterator
from functools import partial, wraps
from inspect import Parameter
from types import SimpleNamespace
from typing import Any, get_type_hints

from pydantic.fields import FieldInfo

from toolmend._steps import Function
from toolmend._tools.injection import Source, find_source
from toolmend._wire import Json

Hidden = dict[str, tuple[Source, bool]]
"""For each hidden parameter, where its value comes from, and whether it lacks a default."""

# Without a type, `dry_run=False` would be given the text "false", which is true.
_IMPLIED_BY_DEFAULT: dict[type, Any] = {bool: bool, int: int | float, float: int | float}


def walk_layers(function: Any) -> Iterator[Any]:
    """Yields the function, and then what each partial or decorator around it calls."""
    while function is not None:
        yield function
        function = _peel(function)


def _peel(function: Any) -> Any:
    """Returns what a partial or a decorator calls, and None for anything else."""
    if isinstance(function, partial):
        return function.func
    return getattr(function, "__wrapped__", None)


def find_named(function: Function) -> Any:
    """Returns the outermost layer that has a name, or else the callable object inside."""
    while not hasattr(function, "__name__") and (inner := _peel(function)):
        function = inner
    return function


def find_scope(function: Function) -> Json:
    """Returns the globals in which the function's annotations were written."""
    *_, target = walk_layers(function)
    return getattr(target if inspect.isroutine(target) else target.__call__, "__globals__", {})


def is_method(function: Function) -> bool:
    """Whether it was defined in a class, and still waits for its `self`."""
    return inspect.isfunction(function) and "." in function.__qualname__.rpartition("<locals>.")[2]


def list_parameters(function: Function) -> list[Parameter]:
    """Lists what a function takes. One that won't say, as compiled ones may not, takes anything."""
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return [Parameter("keywords", Parameter.VAR_KEYWORD)]


def resolve_hint(parameter: Parameter, scope: Json) -> Any:
    """Resolves one annotation alone, so that another that only checkers can read is no obstacle."""
    if parameter.annotation is parameter.empty:
        return _IMPLIED_BY_DEFAULT.get(type(parameter.default), Any)
    if type(parameter.annotation) is type:
        return parameter.annotation
    holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
    # Without locals of its own, `typing` would reuse what the same text meant earlier.
    return get_type_hints(holder, scope, {}, include_extras=True)["hint"]


def find_hidden(function: Function, parameters: Iterable[Parameter] = ()) -> Hidden:
    """Finds the parameters that are injected, or get the call's id."""
    scope = find_scope(function)
    hidden = {}
    for parameter in parameters or list_parameters(function):
        if source := find_source(parameter.annotation, scope):
            hidden[parameter.name] = source, parameter.default is parameter.empty
    return hidden


def find_needed(parameters: list[Parameter]) -> set[str]:
    """Finds the parameters that can't be left to the function, since it has no value for them."""
    return {
        each.name
        for each in parameters
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        and (each.default is each.empty or isinstance(each.default, FieldInfo))
    }


def take_by_keywords(function: Function) -> Function:
    """Returns the function, or a stand-in that takes its positional-only parameters by name."""
    positional = [each for each in list_parameters(function) if each.kind is each.POSITIONAL_ONLY]

    @wraps(function, updated=())
    def call(**keywords: Any) -> Any:
        return function(*[keywords.pop(each.name, each.default) for each in positional], **keywords)

    return call if positional else function
