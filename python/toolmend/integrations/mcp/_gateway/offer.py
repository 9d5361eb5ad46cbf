"""The tools that the gateway lists, and the view of the toolbox that takes its calls."""

import re
import threading
from typing import Any, NamedTuple, cast

from toolmend._run import ToolResult
from toolmend._tools import Tool
from toolmend.errors import VetoError
from toolmend.integrations.mcp._config import NameFilter
from toolmend.integrations.mcp._messages import Message
from toolmend.integrations.mcp._tool import MCPTool, qualify_name
from toolmend.toolbox import Toolbox

_LEGAL_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")


class Selection(NamedTuple):
    """Which tools are offered and pinned, and the most that are listed in place of a search."""

    offered: NameFilter
    pinned: NameFilter
    max_listed: int


def list_names(tool: Tool) -> tuple[str, ...]:
    """Gives a tool's name with its server's and without, so that a new server lets none slip by."""
    tool = cast(MCPTool, tool)
    own_name = tool.definition["name"]
    return tool.name, own_name, qualify_name(tool.server, own_name)


class Offer:
    """What the gateway offers until a server's list changes. `listed` holds MCP definitions.

    To a searchable view it adds a second `call_tool`, for read-only tools alone. A client's
    approval rules see only the outer name, so that is the one which they can allow for good.
    """

    def __init__(self, toolbox: Toolbox, selection: Selection) -> None:
        self.listed: dict[str, Message] = {}
        self._tools = toolbox.only(lambda tool: selection.offered.allows(*list_names(tool)))
        self._search_name = self._call_name = self._read_name = ""
        shown = list(self._tools)
        if len(shown) > selection.max_listed:
            self._add_search()
            shown = [tool for tool in shown if selection.pinned.allows(*list_names(tool))]
        for tool in cast(list[MCPTool], shown):
            name = self._choose_name(tool)
            schema = {"type": "object", **tool.schema}
            definition = {**tool.definition, "name": name, "inputSchema": schema}
            definition.pop("execution", None)  # It offers tasks, which the gateway doesn't.
            self.listed.setdefault(name, definition)

    async def call(self, name: str, arguments: Any) -> ToolResult:
        """Runs a call to any listed tool, or to one that a search could find."""
        tools = self._tools
        if name == self._read_name:
            name = self._call_name
            tool = tools._plan_call(name, arguments, {}).tool
            if tool and not tool.read_only:
                reason = (
                    f"`{tool.name}` is not marked read-only, and did not run. Use {name} for it."
                )
                return ToolResult(tool.name, error=VetoError(reason))
        result = await tools.acall(name, arguments)
        if result.ok and result.tool_name == self._search_name:
            found = [line.partition(": ")[0] for line in result.output.splitlines()]
            if marked := ", ".join(
                name for name in found if name in tools and tools[name].read_only
            ):
                result.notes = (f"Read-only: {marked}. Run these with {self._read_name}.",)
        return result

    def _add_search(self) -> None:
        self._tools = self._tools.searchable()
        search, call = self._tools._catalogue.offered
        self._search_name, self._call_name = search.name, call.name
        self._read_name = call.name.replace("call_", "call_read_only_")
        self._list_own(search, readOnlyHint=True, openWorldHint=False)
        self._list_own(call, readOnlyHint=False, destructiveHint=True)
        purpose = f"Run a tool that {search.name} found to be read-only. Refuses any other."
        self._list_own(Tool(self._read_name, purpose, call.schema, dict), readOnlyHint=True)
        # The index is built before the first search needs it.
        threading.Thread(target=self._tools.search, args=["tool"], daemon=True).start()

    def _list_own(self, tool: Tool, **hints: bool) -> None:
        self.listed[tool.name] = {
            "name": tool.name,
            "description": tool.description,
            "inputSchema": tool.schema,
            "annotations": hints,
        }

    def _choose_name(self, tool: Tool) -> str:
        """Gives a name that clients accept, and that the toolbox takes for this tool."""
        if _LEGAL_NAME.fullmatch(tool.name):
            return tool.name
        return self._tools._catalogue.get_sent_name(tool)
