"""Tools of CrewAI and LangChain, known by their shape so that neither package is needed."""

from functools import lru_cache, partial
from inspect import Parameter, iscoroutinefunction, ismethod
from typing import Any, TypeGuard

from pydantic import BaseModel

from toolmend._steps import AsyncFunction, Function
from toolmend._threads import in_thread
from toolmend._tools import langchain_tools, signatures
from toolmend._tools.declarations import find_declaration
from toolmend._tools.definitions import refuse_unread
from toolmend._wire import Json
from toolmend.errors import ToolmendError

EntryPoints = tuple[Function, AsyncFunction | None]

_ENTRIES = ("invoke", "run", "func", "_run", "ainvoke")


class ToolFailedError(ToolmendError):
    """A CrewAI tool returned a `ToolFailure`, which is kept as `failure`."""

    def __init__(self, failure: Any) -> None:
        super().__init__(failure.as_agent_message())
        self.failure = failure


def is_model(candidate: object) -> TypeGuard[type[BaseModel]]:
    return isinstance(candidate, type) and issubclass(candidate, BaseModel)


def is_foreign(candidate: object) -> bool:
    return (
        not isinstance(candidate, type)
        and hasattr(candidate, "name")
        and any(callable(getattr(candidate, each, None)) for each in _ENTRIES)
    )


def unwrap_tool(given: Any) -> Any:
    """Returns the tool that CrewAI made a structured tool of, or else the tool itself."""
    return getattr(given, "_original_tool", None) or given


def find_parameters(original: Any) -> Json | type[BaseModel]:
    if langchain_tools.is_one(original):
        declared = langchain_tools.shown_schema(original)
    else:
        declared = getattr(original, "args_schema", None)
    if isinstance(declared, dict) or is_model(declared):
        return declared
    for export in ("model_json_schema", "schema"):  # The second is Pydantic 1's.
        if hasattr(declared, export) and isinstance(schema := getattr(declared, export)(), dict):
            return schema
    if isinstance(properties := getattr(original, "args", None), dict) and properties:
        return {"type": "object", "properties": properties}
    for key, value in getattr(original, "__dict__", {}).items():
        if isinstance(value, dict) and "properties" in value:
            refuse_unread(original.name, key)
    if inner := _find_function(original) or getattr(original, "run", None):
        return find_declaration(original.name, inner).model
    return {"type": "object"}


def find_hidden(original: Any) -> signatures.Hidden:
    """Finds the parameters that are injected, or get the call's id."""
    inner: Any = _find_function(original) or getattr(original, "run", None)
    if langchain_tools.is_one(original):
        return langchain_tools.find_hidden(original, inner)
    return signatures.find_hidden(inner) if inner else {}


def make_entry_points(
    original: Any, id_parameters: tuple[str, ...], config: Json | None = None
) -> EntryPoints:
    """Returns the tool as a function of keywords, and as an async one if it has an async entry.

    `config` goes to an `invoke` that takes one.
    """
    entry = next(each for each in _ENTRIES if callable(getattr(original, each, None)))
    takes_dict = entry.endswith("invoke")
    async_entry = "ainvoke" if takes_dict else f"a{entry}"

    wrap: Function = dict
    unwrap: Function = _raise_failure
    if langchain_tools.is_one(original):
        wrap = partial(langchain_tools.wrap_call, original.name, id_parameters)
        unwrap = langchain_tools.unwrap_output

    def enter(name: str, arguments: Json) -> Any:
        method = getattr(original, name)
        if not takes_dict:
            return method(**arguments)
        function = getattr(method, "__func__", method)
        by_name, takes_config = _inspect_invoke(function, ismethod(method), config is not None)
        options = {"config": config or {}} if takes_config else {}
        given = wrap(arguments)
        return method(input=given, **options) if by_name else method(given, **options)

    def call(**arguments: Any) -> Any:
        return unwrap(enter(entry, arguments))

    async def acall(**arguments: Any) -> Any:
        return unwrap(await enter(async_entry, arguments))

    async def call_in_thread(**arguments: Any) -> Any:
        return await in_thread(lambda: call(**arguments))

    has_async = iscoroutinefunction(getattr(original, async_entry, None)) and (
        takes_dict or _has_async_code(original)
    )
    inner = _find_function(unwrap_tool(original))
    if iscoroutinefunction(inner):
        # The sync entry is missing, or starts an event loop and so fails inside another.
        only = acall if has_async else call_in_thread
        return only, only
    return call, acall if has_async else None


@lru_cache(maxsize=256)
def _inspect_invoke(function: Any, is_bound: bool, has_config: bool) -> tuple[bool, bool]:
    """Finds whether `invoke` takes `input` by name, and `config`, once for a class's tools."""
    parameters = {each.name: each for each in signatures.list_parameters(function)[is_bound:]}
    kinds = {each.kind for each in parameters.values()}
    takes_any = Parameter.VAR_KEYWORD in kinds
    takes_config = "config" in parameters or (takes_any and has_config)
    by_name = "input" in parameters or (takes_any and Parameter.POSITIONAL_OR_KEYWORD not in kinds)
    return by_name and Parameter.POSITIONAL_ONLY not in kinds, takes_config


def list_layers(outer: Any) -> list[Any]:
    """Lists what a function or another framework's tool calls, however deeply it is wrapped."""
    found = [outer]
    for layer in found:
        for link in ("__wrapped__", "func", "coroutine", "_original_tool", "__self__"):
            inner = getattr(layer, link, None)
            if link == "__self__" and getattr(layer, "__name__", "") not in (*_ENTRIES, "__call__"):
                continue
            if inner is not None and len(found) < 100 and not any(inner is each for each in found):
                found.append(inner)
    return found


def _find_function(original: Any) -> Any:
    candidates = (getattr(original, each, None) for each in ("func", "coroutine", "_run"))
    return next(filter(None, candidates), None)


def _has_async_code(original: Any) -> bool:
    if hasattr(original, "func"):
        return iscoroutinefunction(getattr(original, "coroutine", None) or original.func)
    # The `_arun` of a framework's own base class is a placeholder.
    return sum("_arun" in vars(base) for base in type(original).__mro__) != 1


def _raise_failure(output: Any) -> Any:
    if hasattr(type(output), "as_agent_message"):
        raise ToolFailedError(output)
    return output
