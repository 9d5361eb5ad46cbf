"""The tools of one `call` or `run`: the toolbox that checks calls, and the definitions to send."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, NoReturn, cast

from toolmend._core import (
    FunctionTool,
    SentDefinition,
    Tool,
    Toolbox,
    ToolFunction,
    as_tool,
    convert_tools_to_openai_schema,
    function_of,
    is_foreign,
)
from toolmend._providers import Json, chat
from toolmend.errors import ToolDefinitionError
from toolmend.llm._errors import LLMUsageError


class SchemaMode(NamedTuple):
    """How schemas are sent. OpenAI's fine-tuned models take no bounds in strict mode."""

    strict: bool
    bounds: bool

    def definition(self, toolbox: Toolbox, tool: Tool) -> Json:
        function = toolbox.definition(tool, strict=self.strict, bounds=self.bounds)
        return chat.definition(dict(function))


@dataclass
class SentTools:
    toolbox: Toolbox
    definitions: list[Json]

    def notice(self, messages: Sequence[Json]) -> None:
        """Takes note of a step's calls and results."""

    def is_search(self, name: str) -> bool:
        """Whether this is our own search tool, and none of the user's."""
        return False


def whole_toolbox(toolbox: Toolbox, mode: SchemaMode) -> SentTools:
    return SentTools(toolbox, [mode.definition(toolbox, tool) for tool in toolbox])


def paired(
    tools: Iterable[Any], functions: Mapping[str, Callable[..., Any]] | None, mode: SchemaMode
) -> SentTools:
    """Tools or ready-made definitions, each with the function of its name."""
    if not isinstance(functions, Mapping | None):
        raise LLMUsageError("available_functions is a dict of functions by their tools' names.")
    if isinstance(tools, Toolbox) and not functions:
        return whole_toolbox(tools, mode)
    entries = list(tools)
    given = [_in_chat_shape(entry) for entry in entries if isinstance(entry, dict)]
    objects = [entry for entry in entries if not isinstance(entry, dict)]
    _, checked, _ = convert_tools_to_openai_schema(
        tools if isinstance(tools, Toolbox) else objects, strict=mode.strict
    )
    owned = cast(Iterable[ToolFunction], checked.values())
    converted = [mode.definition(each.toolbox, each.tool) for each in owned]
    unused = dict(functions or {})
    runnable = {}
    for sent, own in checked.items():
        tool = _tool(sent, None, own)
        function = unused.pop(sent if sent in unused else tool.name, None)
        is_own = function in (
            tool,
            tool.original or tool,
            getattr(tool, "__wrapped__", tool),
            tool.function,
        )
        runnable[sent] = tool if is_own else _tool(tool.name, tool.parameters, function, tool)
    for definition in (each for each in given if "function" in each):
        name, schema = definition["function"]["name"], definition["function"].get("parameters")
        if name in runnable:
            raise ToolDefinitionError(f"Two tools are named {name!r}.")
        schema = definition.original_schema if isinstance(definition, SentDefinition) else schema
        runnable[name] = _tool(name, schema, unused.pop(name, None))
    runnable |= {name: _tool(name, None, function) for name, function in unused.items()}
    shown_as = {sent: tool.name for sent, tool in runnable.items()}
    settings = tools.options if isinstance(tools, Toolbox) else {}
    toolbox = Toolbox(dict.fromkeys(runnable.values()), shown_as=shown_as, **settings)
    return SentTools(toolbox, given + converted)


def _tool(
    name: str, parameters: Any, function: Callable[..., Any] | None, like: Tool | None = None
) -> Tool:
    if isinstance(function, ToolFunction):
        return function.tool
    if isinstance(function, Tool) or is_foreign(function):
        return as_tool(function)
    if function is None:
        # It stays in the toolbox, lest its name be taken for a misspelling of another.
        return Tool(name, "", parameters, partial(_unavailable, name))
    if not parameters:
        return FunctionTool(function, name)
    return Tool(name, "", parameters, function, **(like.options if like else {}))


def _unavailable(name: str, /, **_: object) -> NoReturn:
    raise ToolDefinitionError(f"available_functions has no function named {name!r}.")


def _in_chat_shape(definition: Json) -> Json:
    """Flat definitions (Responses, Anthropic, MCP) are nested; a provider's own tools pass."""
    function = function_of(definition)
    return definition if function is None or "function" in definition else chat.definition(function)
