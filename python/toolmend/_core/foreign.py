"""Tools of CrewAI and LangChain, known by their shape so that neither package is imported."""

from collections.abc import Awaitable, Callable
from inspect import Parameter, iscoroutinefunction
from typing import Any, TypeGuard

from pydantic import BaseModel

from toolmend._core import signatures
from toolmend._threads import in_thread
from toolmend.errors import ToolmendError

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


def parameters_of(original: Any) -> dict[str, Any] | type[BaseModel]:
    declared = getattr(original, "args_schema", None)
    if isinstance(declared, dict):
        return declared
    if is_model(declared):
        # LangChain's view for models leaves out the arguments that the program injects.
        shown = getattr(original, "tool_call_schema", declared)
        return declared if shown.model_fields.keys() == declared.model_fields.keys() else shown
    for export in ("model_json_schema", "schema"):  # The second is Pydantic 1's.
        if hasattr(declared, export) and isinstance(schema := getattr(declared, export)(), dict):
            return schema
    if isinstance(properties := getattr(original, "args", None), dict) and properties:
        return {"type": "object", "properties": properties}
    if inner := _inner_function(original) or getattr(original, "run", None):
        return signatures.model_of(original.name, inner)
    return {"type": "object"}


def entry_points(
    original: Any, config: dict[str, Any] | None = None
) -> tuple[Callable[..., Any], Callable[..., Awaitable[Any]] | None]:
    """The tool as a function of keywords, and as an async one if it has an async entry.

    `config` goes to an `invoke` that takes one.
    """
    entry = next(each for each in _ENTRIES if callable(getattr(original, each, None)))
    takes_dict = entry.endswith("invoke")
    async_entry = "ainvoke" if takes_dict else f"a{entry}"

    def enter(name: str, arguments: dict[str, Any]) -> Any:
        method = getattr(original, name)
        if takes_dict:
            return _invoke(method, _as_input(original, arguments), config)
        return method(**arguments)

    def call(**arguments: Any) -> Any:
        return _unless_failure(enter(entry, arguments))

    async def acall(**arguments: Any) -> Any:
        return _unless_failure(await enter(async_entry, arguments))

    async def call_in_thread(**arguments: Any) -> Any:
        return await in_thread(lambda: call(**arguments))

    has_async = iscoroutinefunction(getattr(original, async_entry, None)) and (
        takes_dict or _has_async_code(original)
    )
    inner = _inner_function(getattr(original, "_original_tool", None) or original)
    if iscoroutinefunction(inner):
        # The sync entry is missing, or starts an event loop and so fails inside another.
        only = acall if has_async else call_in_thread
        return only, only
    return call, acall if has_async else None


def _as_input(original: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """LangChain would take such arguments for its envelope of a call, so they get one."""
    if arguments.get("type") == "tool_call" and hasattr(original, "tool_call_schema"):
        return {"type": "tool_call", "id": None, "args": arguments}
    return arguments


def _invoke(method: Callable[..., Any], given: Any, config: dict[str, Any] | None) -> Any:
    """`method(input=, config=)`, as far as it takes them."""
    parameters = {each.name: each for each in signatures.parameters_taken(method)}
    kinds = {each.kind for each in parameters.values()}
    takes_any = Parameter.VAR_KEYWORD in kinds
    takes_config = "config" in parameters or (takes_any and config is not None)
    options = {"config": config or {}} if takes_config else {}
    by_name = "input" in parameters or (takes_any and Parameter.POSITIONAL_OR_KEYWORD not in kinds)
    if by_name and Parameter.POSITIONAL_ONLY not in kinds:
        return method(input=given, **options)
    return method(given, **options)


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
