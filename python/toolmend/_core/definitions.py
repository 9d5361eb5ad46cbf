"""Tools as function definitions in OpenAI's shape."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from toolmend._core.tool import Tool, as_tool
from toolmend._core.toolbox import Toolbox
from toolmend._schema import (
    NotStrictError,
    Schema,
    bind,
    plain_description,
    plain_parameters,
    strict_schema,
)
from toolmend.names import MAX_NAME_LENGTH, sanitize_tool_name


def convert_tools_to_openai_schema(
    tools: Iterable[Any], *, strict: bool = True
) -> tuple[list[Schema], dict[str, Callable[..., Any]], dict[str, Any]]:
    """The definitions to send, then the functions and the tools by the names that were sent.

    A `Toolbox` keeps its definitions for the next time: copy one before changing it.
    """
    listed = [as_tool(tool) for tool in tools]
    if isinstance(tools, Toolbox):
        converted = definitions_of(tools)
        definitions = [converted.get(tool, strict) for tool in listed]
    else:
        names = provider_names([tool.name for tool in listed])
        definitions = [define(*named, strict) for named in zip(listed, names, strict=True)]
    by_name = {d["function"]["name"]: tool for d, tool in zip(definitions, listed, strict=True)}
    return (
        definitions,
        {name: ToolFunction(tool) for name, tool in by_name.items()},
        {name: tool if tool.original is None else tool.original for name, tool in by_name.items()},
    )


@dataclass(frozen=True)
class ToolFunction:
    """Calls a tool with a model's arguments, after checking them and removing forced nulls."""

    tool: Tool

    def __call__(self, /, **arguments: Any) -> Any:
        return self.tool.function(**bind(self.tool, arguments).keywords)


class Definitions:
    """A toolbox as a provider sees it. Each tool is converted once, when first needed."""

    def __init__(self, names: Sequence[str]) -> None:
        self.sent_names = dict(zip(names, provider_names(names), strict=True))
        self.registered_names = {sent: name for name, sent in self.sent_names.items()}
        self._converted: dict[tuple[str, bool], Schema] = {}

    def get(self, tool: Tool, strict: bool) -> Schema:
        if (key := (tool.name, strict)) not in self._converted:
            self._converted[key] = define(tool, self.sent_names[tool.name], strict)
        return self._converted[key]


_by_toolbox: WeakKeyDictionary[Toolbox, Definitions] = WeakKeyDictionary()


def definitions_of(toolbox: Toolbox) -> Definitions:
    return _by_toolbox.get(toolbox) or _by_toolbox.setdefault(toolbox, Definitions(toolbox.names))


class Definition(dict[str, Any]):
    """Remembers the tool's own schema: a strict one no longer shows which nulls are forced."""

    original_schema: Schema


def define(tool: Tool, name: str, strict: bool) -> Definition:
    """The definition of one tool. It is strict only if its parameters can be."""
    function: Schema = {"name": name, "description": plain_description(tool.description)}
    if strict:
        with suppress(NotStrictError):
            function |= {"parameters": plain_parameters(strict_schema(tool.schema)), "strict": True}
    if "parameters" not in function:
        function["parameters"] = deepcopy(plain_parameters(tool.schema))
    definition = Definition(type="function", function=function)
    definition.original_schema = tool.schema
    return definition


def provider_names(names: Sequence[str]) -> list[str]:
    """A legal name for each, in order, with `_2`, `_3` on a clash.

    No tool is given another's registered name, so a name that is legal already stays.
    """
    stems = [sanitize_tool_name(name) or "tool" for name in names]
    owners = {stem: index for index, stem in reversed(list(enumerate(stems)))}
    owners |= {name: i for i, name in reversed(list(enumerate(names))) if name == stems[i]}
    numbers = {stem: count(2) for stem in owners}
    legal = []
    for index, stem in enumerate(stems):
        name = stem
        while owners.setdefault(name, index) != index:
            suffix = f"_{next(numbers[stem])}"
            name = stem[: MAX_NAME_LENGTH - len(suffix)] + suffix
        legal.append(name)
    return legal
