"""Tools of CrewAI and LangChain, known by their shape so that neither package is imported."""

import asyncio
from collections.abc import Awaitable, Callable
from inspect import iscoroutinefunction
from typing import Any, TypeGuard

from pydantic import BaseModel

from toolmend.errors import ToolmendError
from toolmend.tools import signatures

_ENTRIES = ("invoke", "run", "func", "_run")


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


def parameters_of(original: Any) -> dict[str, Any] | type[BaseModel]:
    declared = getattr(original, "args_schema", None)
    if isinstance(declared, dict):
        return declared
    if is_model(declared):
        # LangChain's view for models leaves out the arguments that the program injects.
        shown = getattr(original, "tool_call_schema", declared)
        return declared if shown.model_fields.keys() == declared.model_fields.keys() else shown
    if declared is not None:  # A Pydantic 1 model.
        return dict(declared.schema())
    if properties := getattr(original, "args", None):
        return {"type": "object", "properties": properties}
    if inner := _inner_function(original) or getattr(original, "run", None):
        return signatures.model_of(original.name, inner)
    return {"type": "object"}


def entry_points(original: Any) -> tuple[Callable[..., Any], Callable[..., Awaitable[Any]] | None]:
    """The tool as a function of keywords, and as an async one if it has async code of its own."""
    entry = next(each for each in _ENTRIES if callable(getattr(original, each, None)))
    takes_dict = entry == "invoke"
    sync_entry = getattr(original, entry)
    async_entry = getattr(original, f"a{entry}", None)

    def call(**arguments: Any) -> Any:
        return _unless_failure(sync_entry(arguments) if takes_dict else sync_entry(**arguments))

    async def acall(**arguments: Any) -> Any:
        assert async_entry is not None
        pending = async_entry(arguments) if takes_dict else async_entry(**arguments)
        return _unless_failure(await pending)

    async def call_in_thread(**arguments: Any) -> Any:
        return await asyncio.to_thread(lambda: call(**arguments))

    has_async = async_entry is not None and _has_async_code(original)
    inner = _inner_function(getattr(original, "_original_tool", None) or original)
    if iscoroutinefunction(inner):
        # The sync entry is missing, or starts an event loop and so fails inside another.
        only = acall if has_async else call_in_thread
        return only, only
    return call, acall if has_async else None


def _inner_function(original: Any) -> Any:
    candidates = (getattr(original, each, None) for each in ("func", "coroutine", "_run"))
    return next(filter(None, candidates), None)


def _has_async_code(original: Any) -> bool:
    if hasattr(original, "func"):
        return iscoroutinefunction(getattr(original, "coroutine", None) or original.func)
    # The `_arun` of a framework's own base class is a placeholder.
    return sum("_arun" in vars(base) for base in type(original).__mro__) != 1


def _unless_failure(output: Any) -> Any:
    if hasattr(type(output), "as_agent_message"):
        raise ToolFailedError(output)
    return output
