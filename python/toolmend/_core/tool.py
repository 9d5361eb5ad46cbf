"""A function with the name, description and parameters that a model is shown."""

import sys
from collections.abc import Awaitable, Callable
from functools import cached_property, reduce
from importlib import import_module
from inspect import iscoroutinefunction
from typing import Any, overload

from pydantic import BaseModel

from toolmend._core import foreign, signatures
from toolmend._schema import ModelContract, SchemaContract, schema_of
from toolmend.errors import ToolDefinitionError

Parameters = dict[str, Any] | type[BaseModel]


class Tool:
    """`parameters` is a JSON Schema or a Pydantic model. `function` takes keywords, sync or async.

    `original` is the CrewAI or LangChain tool that this one stands for, if any.
    """

    original: Any = None

    def __init__(
        self,
        name: str,
        description: str,
        parameters: Parameters | None,
        function: Callable[..., Any],
    ) -> None:
        if parameters is None:
            parameters = {"type": "object", "properties": {}}
        if not isinstance(parameters, dict) and not foreign.is_model(parameters):
            raise ToolDefinitionError(
                f"The parameters of tool {name!r} must be a JSON Schema dict or a Pydantic model, "
                f"not {type(parameters).__name__}."
            )
        if not callable(function):
            raise ToolDefinitionError(f"The function of tool {name!r} is not callable.")
        self.name = _checked(name)
        self.description = description or ""
        self.parameters = parameters
        self.function = function

    @cached_property
    def schema(self) -> dict[str, Any]:
        """The parameters as a JSON Schema. It is shared: never change it."""
        if isinstance(self.parameters, dict):
            return self.parameters
        return schema_of(self.name, self.parameters)

    @cached_property
    def contract(self) -> SchemaContract | ModelContract:
        """What binding checks arguments against."""
        if isinstance(self.parameters, dict):
            return SchemaContract(self.name, self.parameters)
        needed = signatures.keywords_without_default(self.function)
        return ModelContract(self.name, self.parameters, needed)

    @cached_property
    def async_function(self) -> Callable[..., Awaitable[Any]] | None:
        """What async callers await. With None, they run `function` in a thread."""
        return self.function if iscoroutinefunction(self.function) else None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "contract"}


class FunctionTool(Tool):
    """A tool described by its function's signature and docstring, which are read on first use."""

    def __init__(
        self, function: Callable[..., Any], name: str | None = None, description: str | None = None
    ) -> None:
        self.name = _checked(signatures.name_of(function) if name is None else name)
        self.__wrapped__ = function
        self._description = description

    @cached_property
    def function(self) -> Callable[..., Any]:  # type: ignore[override]
        return signatures.by_keywords(self.__wrapped__)

    @cached_property
    def description(self) -> str:  # type: ignore[override]
        return self._description or signatures.description_of(self.__wrapped__)

    @cached_property
    def parameters(self) -> Parameters:  # type: ignore[override]
        return signatures.model_of(self.name, self.__wrapped__)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "FunctionTool":
        """`@tool` on a method gives each instance a tool of its own."""
        function = self.__wrapped__
        if instance is None or not signatures.is_method(function):
            return self
        return FunctionTool(function.__get__(instance, owner), self.name, self._description)

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle finds a function by its name, which `@tool` has handed to the tool.
        function = self.__wrapped__
        module = getattr(function, "__module__", "")
        path = getattr(function, "__qualname__", "")
        holder = _look_up(module, path) if module in sys.modules else None
        if holder is self:
            return _look_up, (module, path)
        if isinstance(holder, Tool) and hasattr(function, "__self__"):
            return getattr, (function.__self__, function.__name__)
        return FunctionTool, (function, self.name, self._description)


class ForeignTool(Tool):
    """A CrewAI- or LangChain-shaped tool, run through its own entry point."""

    def __init__(self, original: Any, config: dict[str, Any] | None = None) -> None:
        self.name = _checked(original.name)
        self.description = getattr(original, "description", None) or ""
        self.original = original
        self.function, self.async_function = foreign.entry_points(original, config)

    @cached_property
    def parameters(self) -> Parameters:  # type: ignore[override]
        return foreign.parameters_of(self.original)

    def __reduce__(self) -> tuple[Any, ...]:
        return ForeignTool, (self.original,)


def _checked(name: object) -> str:
    if not isinstance(name, str) or not name.strip():
        raise ToolDefinitionError(f"A tool's name must be text that isn't blank, not {name!r}.")
    return name


def _look_up(module: str, path: str) -> object:
    start: object = import_module(module)
    return reduce(lambda holder, name: getattr(holder, name, None), path.split("."), start)


@overload
def tool(
    function: Callable[..., Any], /, *, name: str | None = None, description: str | None = None
) -> Tool: ...
@overload
def tool(
    name: str | None = None, *, description: str | None = None
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Any = None, /, *, name: str | None = None, description: str | None = None
) -> Any:
    """Make a tool of a function: `@tool`, `@tool("name")` or `@tool(name=..., description=...)`."""
    if isinstance(function, Tool):
        name, description = name or function.name, description or function.description
        renamed = Tool(name, description, function.parameters, function.function)
        renamed.original, renamed.async_function = function.original, function.async_function
        return renamed
    if callable(function):
        return FunctionTool(function, name, description)
    if not isinstance(function, str | None):
        raise ToolDefinitionError(f"@tool takes a function or a name, not {function!r}.")
    return lambda decorated: tool(decorated, name=function or name, description=description)


def as_tool(candidate: Any) -> Tool:
    """A `Tool` for a tool, a CrewAI- or LangChain-shaped tool, or a plain function."""
    if isinstance(candidate, Tool):
        return candidate
    if foreign.is_foreign(candidate):
        return ForeignTool(candidate)
    if isinstance(candidate, type):
        raise ToolDefinitionError(f"{candidate.__name__} is a class: pass an instance of it.")
    if callable(candidate):
        labels = (getattr(candidate, each, None) for each in ("name", "description"))
        return FunctionTool(
            candidate, *(text if isinstance(text, str) else None for text in labels)
        )
    raise ToolDefinitionError(
        "A tool is a Tool, a function, or an object with `name` and `invoke` or `run`, "
        f"not {type(candidate).__name__}."
    )
