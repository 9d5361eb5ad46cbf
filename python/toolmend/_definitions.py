"""Definitions and checked functions for programs that make their own requests, as CrewAI does."""

from collections.abc import Iterable
from dataclasses import dataclass
from inspect import iscoroutinefunction
from typing import Any

from toolmend._run import ToolResult
from toolmend._steps import Function
from toolmend._tools import Tool, ToolLike, as_tool, make_legal_names, make_tool
from toolmend._wire import Json
from toolmend.toolbox import Toolbox


class SentDefinition(dict[str, Any]):
    """Remembers the tool's own schema: a strict one no longer shows which nulls are forced."""

    original_schema: Json


@dataclass(frozen=True)
class ToolFunction:
    """`Toolbox.call` of one tool as a function: it returns the output, and raises any error."""

    toolbox: Toolbox
    tool: Tool

    def __call__(self, /, **arguments: Any) -> Any:
        if iscoroutinefunction(self.tool.function):
            return self._acall(arguments)
        return _get_output(self.toolbox.call(self.tool.name, arguments))

    async def _acall(self, arguments: Json) -> Any:
        return _get_output(await self.toolbox.acall(self.tool.name, arguments))


def convert_tools_to_openai_schema(
    tools: Iterable[ToolLike], *, strict: bool = True
) -> tuple[list[Json], dict[str, Function], dict[str, Any]]:
    """Returns the definitions to send, then the functions and the tools by the names sent.

    Args:
        tools: A `Toolbox`, or what one takes. A `Toolbox` keeps its schemas for the next time:
            copy one before changing it.
        strict: Whether to use OpenAI's strict mode for each tool whose schema allows it.
    """
    if isinstance(tools, Toolbox):
        toolbox, listed = tools, tools._catalogue.offered
    else:
        toolbox = build_toolbox(listed := [as_tool(tool) for tool in tools])
    definitions, functions, originals = [], {}, {}
    for given, tool in zip(listed, toolbox._catalogue.offered, strict=True):
        function = dict(toolbox._catalogue.describe(tool, strict=strict))
        definitions.append(definition := SentDefinition(type="function", function=function))
        definition.original_schema = tool.schema
        functions[function["name"]] = ToolFunction(toolbox, tool)
        originals[function["name"]] = given if given.original is None else given.original
    return list(definitions), dict(functions), originals


def build_toolbox(tools: list[Tool]) -> Toolbox:
    """Returns a toolbox of tools that may share a name. They then go by their sent names."""
    names = [tool.name for tool in tools]
    if len(set(names)) == len(names):
        return Toolbox(tools)
    sent = make_legal_names(names)
    return Toolbox(make_tool(tool, name=name) for tool, name in zip(tools, sent, strict=True))


def _get_output(result: ToolResult) -> Any:
    if result.error is not None:
        raise result.error
    return result.output
