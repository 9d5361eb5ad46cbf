"""The tools of one `call` or `run`: which are sent, and which tool a name in a reply means."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NoReturn

from toolmend._core import (
    Definition,
    FunctionTool,
    Tool,
    Toolbox,
    ToolFunction,
    as_tool,
    convert_tools_to_openai_schema,
    definitions_of,
    is_foreign,
)
from toolmend.errors import ToolDefinitionError, UnknownToolError
from toolmend.llm._errors import LLMUsageError
from toolmend.llm._results import Json
from toolmend.names import NameIndex


class Offer:
    """Every tool is on offer. `registered_names` maps the names sent to those in the toolbox."""

    def __init__(
        self, toolbox: Toolbox, registered_names: Mapping[str, str], definitions: list[Json]
    ) -> None:
        self.toolbox = toolbox
        self.registered_names = registered_names
        self.definitions = definitions

    def locate(self, asked: str) -> tuple[Toolbox, str]:
        """Where to bind a call, and under which name. An unknown name comes back as it is."""
        if asked in self.registered_names:
            return self.toolbox, self.registered_names[asked]
        with suppress(UnknownToolError):
            return self.toolbox, self.toolbox.resolve(asked).name
        with suppress(UnknownToolError):
            return self.toolbox, self.registered_names[self._sent_index.resolve(asked)]
        return self.toolbox, asked

    def sent_name(self, asked: str) -> str | None:
        """The name under which the model knows the tool that it meant."""
        return self._sent_names.get(self.locate(asked)[1])

    def is_strict(self, asked: str) -> bool:
        sent = self.sent_name(asked)
        functions = (definition.get("function", {}) for definition in self.definitions)
        return any(each.get("strict") and each["name"] == sent for each in functions)

    def notice(self, messages: Sequence[Json]) -> None:
        """Takes note of a step's calls and results."""

    @cached_property
    def _sent_index(self) -> NameIndex:
        return NameIndex(list(self.registered_names))

    @cached_property
    def _sent_names(self) -> dict[str, str]:
        return {name: sent for sent, name in self.registered_names.items()}


def whole_toolbox(toolbox: Toolbox, strict: bool) -> Offer:
    converted = definitions_of(toolbox)
    definitions = [converted.get(tool, strict) for tool in toolbox]
    return Offer(toolbox, converted.registered_names, definitions)


def paired(
    tools: Iterable[Any], functions: Mapping[str, Callable[..., Any]] | None, strict: bool
) -> Offer:
    """Tools or ready-made definitions, each with the function of its name."""
    if not isinstance(functions, Mapping | None):
        raise LLMUsageError("available_functions is a dict of functions by their tools' names.")
    entries = list(tools)
    given = [_in_chat_shape(entry) for entry in entries if isinstance(entry, dict)]
    objects = [entry for entry in entries if not isinstance(entry, dict)]
    converted, _, by_name = convert_tools_to_openai_schema(
        tools if isinstance(tools, Toolbox) else objects, strict=strict
    )
    unused = dict(functions or {})
    runnable = {}
    for sent, described in by_name.items():
        tool = as_tool(described)
        function = unused.pop(sent if sent in unused else tool.name, None)
        is_own = function in (described, tool.function, getattr(tool, "__wrapped__", tool))
        runnable[sent] = tool if is_own else _tool(tool.name, tool.parameters, function)
    for definition in (each for each in given if "function" in each):
        name, schema = definition["function"]["name"], definition["function"].get("parameters")
        if name in runnable:
            raise ToolDefinitionError(f"Two tools are named {name!r}.")
        schema = definition.original_schema if isinstance(definition, Definition) else schema
        runnable[name] = _tool(name, schema, unused.pop(name, None))
    runnable |= {name: _tool(name, None, function) for name, function in unused.items()}
    toolbox = Toolbox(dict.fromkeys(runnable.values()))
    return Offer(toolbox, {sent: tool.name for sent, tool in runnable.items()}, given + converted)


def _tool(name: str, parameters: Any, function: Callable[..., Any] | None) -> Tool:
    if isinstance(function, ToolFunction):
        return function.tool
    if isinstance(function, Tool) or is_foreign(function):
        return as_tool(function)
    if function is None:
        # It stays in the toolbox, lest its name be taken for a misspelling of another.
        return Tool(name, "", parameters, partial(_unavailable, name))
    return Tool(name, "", parameters, function) if parameters else FunctionTool(function, name)


def _unavailable(name: str, /, **_: object) -> NoReturn:
    raise ToolDefinitionError(f"available_functions has no function named {name!r}.")


def _in_chat_shape(definition: Json) -> Json:
    """Flat definitions (Responses, Anthropic, MCP) are nested; a provider's own tools pass."""
    if definition.get("type", "function") != "function":
        return definition
    function = definition.get("function", definition)
    if not (isinstance(function, dict) and "name" in function):
        raise ToolDefinitionError(f"A tool definition has no name: {definition!s:.200}")
    if function is not definition:
        return definition
    renamed = {"input_schema": "parameters", "inputSchema": "parameters"}
    fields = {renamed.get(key, key): value for key, value in definition.items()}
    kept = [key for key in ("name", "description", "parameters", "strict") if key in fields]
    return {"type": "function", "function": {key: fields[key] for key in kept}}
