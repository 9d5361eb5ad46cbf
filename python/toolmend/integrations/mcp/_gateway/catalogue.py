"""The tools that the gateway lists, and the toolboxes that take its calls."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, cast

from toolmend._core import Tool, Toolbox, ToolResult
from toolmend._core.search_tool import (
    DEFAULT_FOUND,
    SEARCH_DESCRIPTION,
    SEARCH_NAME,
    SearchRequest,
    describe_found,
)
from toolmend.errors import ToolmendError
from toolmend.integrations.mcp._messages import Message
from toolmend.integrations.mcp._tool import MCPTool, qualify_name
from toolmend.integrations.mcp._toolbox import MCPToolbox

_CALL_NAME = "call_tool"
_READ_NAME = "call_read_only_tool"
_LEGAL_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")
_NAME = {"type": "string", "description": f"The tool's name, as {SEARCH_NAME} gave it."}
_ARGUMENTS = {"type": "object", "additionalProperties": True, "description": "Its arguments."}


def _call_schema(arguments: Message) -> Message:
    properties = {"name": _NAME, "arguments": arguments}
    return {"type": "object", "properties": properties, "required": ["name"]}


_OWN_DEFINITIONS: list[Message] = [
    {
        "name": SEARCH_NAME,
        "description": f"{SEARCH_DESCRIPTION} Run what you find with {_READ_NAME} or {_CALL_NAME}.",
        "inputSchema": SearchRequest.model_json_schema(),
        "annotations": {"readOnlyHint": True, "openWorldHint": False},
    },
    {
        "name": _CALL_NAME,
        "description": f"Run a tool that {SEARCH_NAME} found.",
        "inputSchema": _call_schema(_ARGUMENTS),
        "annotations": {"readOnlyHint": False, "destructiveHint": True},
    },
    {
        "name": _READ_NAME,
        "description": f"Run a tool that {SEARCH_NAME} found to be read-only. Refuses any other.",
        "inputSchema": _call_schema(_ARGUMENTS),
        "annotations": {"readOnlyHint": True},
    },
]


@dataclass(frozen=True)
class Selection:
    """Name patterns, and the most tools that are listed in place of a search."""

    only: Sequence[str]
    without: Sequence[str]
    pinned: Sequence[str]
    max_listed: int

    def allows(self, tool: Tool) -> bool:
        return (not self.only or _matches(tool, self.only)) and not _matches(tool, self.without)

    def unmatched(self, tools: Toolbox) -> list[str]:
        patterns = (*self.only, *self.without, *self.pinned)
        return [each for each in patterns if not any(_matches(tool, [each]) for tool in tools)]


def _matches(tool: Tool, patterns: Iterable[str]) -> bool:
    """With its server's name or without, so that adding a server never lets a tool slip by."""
    own_name, server = cast(MCPTool, tool).definition["name"], cast(MCPTool, tool).server
    names = (tool.name, own_name, qualify_name(server, own_name))
    return any(fnmatchcase(name, pattern) for pattern in patterns for name in names)


class Catalogue:
    """What the gateway offers until a server's list changes. `listed` holds MCP definitions."""

    def __init__(self, toolbox: MCPToolbox, selection: Selection) -> None:
        self.tools = self._callable = toolbox.only(selection.allows)
        self.is_searched = len(self.tools) > selection.max_listed
        shown: list[Tool] = list(self.tools)
        self.listed: list[Message] = []
        if self.is_searched:
            # The arguments may be anything: the toolbox reads them for the tool that they are for.
            own = {
                SEARCH_NAME: Tool(SEARCH_NAME, "", SearchRequest, self._search),
                _CALL_NAME: Tool(_CALL_NAME, "", _call_schema({}), self._call),
                _READ_NAME: Tool(_READ_NAME, "", _call_schema({}), self._call_read_only),
            }
            shown = [tool for tool in shown if tool.name not in own]
            hidden = {*toolbox.names, *toolbox._missing_names()} - {*self.tools.names, *own}
            self._callable = Toolbox([*own.values(), *shown], reserved=hidden)
            shown = [tool for tool in shown if _matches(tool, selection.pinned)]
            self.listed += _OWN_DEFINITIONS
        self.listed += [self._definition(cast(MCPTool, tool)) for tool in shown]

    async def call(self, name: str, arguments: Any) -> ToolResult:
        result = await self._callable.acall(name, arguments)
        return result.output if isinstance(result.output, ToolResult) else result

    def _definition(self, tool: MCPTool) -> Message:
        schema = {"type": "object", **tool.definition["inputSchema"]}
        definition = {**tool.definition, "name": self._legal_name(tool), "inputSchema": schema}
        definition.pop("execution", None)  # It offers tasks, which the gateway doesn't.
        return definition

    def _legal_name(self, tool: Tool) -> str:
        """One that clients accept, if the toolbox takes it for this tool."""
        if _LEGAL_NAME.fullmatch(tool.name):
            return tool.name
        sent = self._callable.sent_name(tool)
        return sent if self._callable.find(sent) is tool else tool.name

    def _search(self, query: str, limit: int = DEFAULT_FOUND) -> str:
        found = self.tools.search(query, limit)
        read_only = ", ".join(tool.name for tool in found if _is_read_only(tool))
        return describe_found(found) + (f"\nRead-only: {read_only}" if read_only else "")

    async def _call(self, name: str, arguments: Any = None) -> ToolResult:
        return await self.tools.acall(name, arguments)

    async def _call_read_only(self, name: str, arguments: Any = None) -> ToolResult:
        if not _is_read_only(tool := self.tools.resolve(name)):
            raise ToolmendError(
                f"`{tool.name}` is not marked read-only, and did not run. Use {_CALL_NAME} for it."
            )
        return await self._call(name, arguments)


def _is_read_only(tool: Tool) -> bool:
    return cast(MCPTool, tool).annotations.get("readOnlyHint") is True
