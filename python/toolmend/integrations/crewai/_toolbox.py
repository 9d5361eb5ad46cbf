"""toolmend's tools as CrewAI's: one for one, or any number behind a search and a call tool."""

import json
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import replace
from typing import Annotated, Any

from crewai.tools import BaseTool, base_tool
from crewai.tools.tool_failure import ToolFailure
from crewai.types.callback import SerializableCallable
from pydantic import BaseModel, BeforeValidator, Field

from toolmend._run import Context, ToolResult
from toolmend._schema import sent_parameters
from toolmend._tools import Catalogue, Tool, ToolLike, unwrap_tool
from toolmend._wire import Call
from toolmend.errors import ToolDefinitionError, ToolTimeoutError, UnknownToolError
from toolmend.toolbox import Toolbox
from toolmend.usage import Entries, Entry

overdue_tools: ContextVar[list[str]] = ContextVar("toolmend_overdue_tools")
"""The tools that timed out in the native reply that is being run, and may still be acting."""


def agent_tools(
    toolbox: Toolbox | Iterable[ToolLike], *, context: Context = None
) -> list[BaseTool]:
    """Returns a CrewAI tool for each tool, for an agent's `tools`.

    Args:
        toolbox: A `Toolbox`, or what one takes. Its checks and limits apply to each call.
        context: The values of `Injected` parameters, by name.
    """
    if not isinstance(toolbox, Toolbox):
        toolbox = Toolbox(toolbox)
    toolbox = toolbox.only(toolbox.names)  # The agent's tools stay, if an MCP server's change.
    return [_make_own_tool(toolbox, tool, context) for tool in toolbox]


def toolbox_tools(
    toolbox: Toolbox | Iterable[ToolLike], *, prefix: str = "", context: Context = None
) -> list[BaseTool]:
    """Returns `search_tools` and `call_tool` over a toolbox of any size, for an agent's `tools`.

    Args:
        toolbox, context: As for `agent_tools`.
        prefix: Goes before both names.
    """
    if not isinstance(toolbox, Toolbox):
        toolbox = Toolbox(toolbox)
    view = toolbox.searchable()
    search, call = (_make_own_tool(view, tool, context) for tool in view._catalogue.offered)
    call.args_schema = CallRequest
    for tool, other in ((search, call), (call, search)):
        tool.name = prefix + tool.target
        tool.description = tool.description.replace(other.target, prefix + other.target)
    return [search, call]


def get_own_tool(entry: Entry | None) -> "OwnTool | None":
    """Returns an entry's tool if a toolbox is to run it."""
    tool = entry and unwrap_tool(entry.given)
    return tool if isinstance(tool, OwnTool) and tool.toolbox is not None else None


def locate_call(entries: Entries, call: Call) -> tuple[Catalogue, Call]:
    """Returns the catalogue that will check a call in the end, and the call as it is named there.

    A toolbox knows its tool's types, and the tool behind a `call_tool`.
    """
    if own := isinstance(call.name, str) and get_own_tool(entries.find(call.name)):
        return own.tools._catalogue, replace(call, name=own.target)
    return entries.catalogue, call


def _make_own_tool(toolbox: Toolbox, tool: Tool, context: Context) -> "OwnTool":
    class Arguments(BaseModel, extra="allow"):
        # CrewAI wants a model. This one shows the tool's schema, and lets the toolbox check.
        @classmethod
        def model_json_schema(cls, *args: Any, **kwargs: Any) -> dict[str, Any]:
            return sent_parameters(tool.schema, strict=False)[0]

    return OwnTool(
        name=tool.name,
        target=tool.name,
        description=tool.description or tool.name,
        args_schema=Arguments,
        toolbox=toolbox,
        context=context,
    )


def _dump_arguments(arguments: Any) -> Any:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def _never_cache(arguments: Any = None, result: Any = None) -> bool:
    return False


class CallRequest(BaseModel):
    name: str = Field(description="The tool's name.")
    # Text, because CrewAI sends strict schemas, in which an object can't have free keys.
    arguments: Annotated[str, BeforeValidator(_dump_arguments)] = Field(
        description="The tool's arguments, as a JSON object: {} for none."
    )


class OwnTool(BaseTool):
    """Has a toolbox run its tool `target`."""

    target: str = ""
    # A checkpoint holds neither, so a tool that is restored from one has no toolbox.
    toolbox: Toolbox | None = Field(default=None, exclude=True, repr=False)
    context: Any = Field(default=None, exclude=True, repr=False)
    # A call may act on the world, and two toolboxes may be searched under one name.
    cache_function: SerializableCallable = getattr(base_tool, "_never_cache_function", _never_cache)

    @property
    def tools(self) -> Toolbox:
        if self.toolbox is None:
            raise ToolDefinitionError(
                f"{self.name} was restored without its toolbox: give the agent its tools again."
            )
        return self.toolbox

    @property
    def must_wait(self) -> bool:
        """Whether its calls keep their order, as they would under `Toolbox.ahandle`."""
        return not (self.tools._runner.parallel or self.tools[self.target].read_only)

    @property
    def toolmend_acts(self) -> dict[str, bool]:
        """What its tool does. A `call_tool` may hold any call, and so counts as destructive."""
        if self.toolbox is None:
            return {}
        tool = self.toolbox[self.target]
        is_destructive = tool.destructive or self.args_schema is CallRequest
        return {"read_only": tool.read_only, "destructive": is_destructive}

    def _run(self, /, **arguments: Any) -> str | ToolFailure:
        return self._read_result(self.tools.call(self.target, arguments, context=self.context))

    async def _arun(self, /, **arguments: Any) -> str | ToolFailure:
        result = await self.tools.acall(self.target, arguments, context=self.context)
        return self._read_result(result)

    def _read_result(self, result: ToolResult) -> str | ToolFailure:
        if result.ok:
            return result.text
        if isinstance(result.error, ToolTimeoutError) and self.must_wait:
            overdue_tools.get([]).append(result.tool_name)
        reason: Any = "exception"
        if result.arguments is None:
            is_unknown = isinstance(result.error, UnknownToolError)
            reason = "unknown_tool" if is_unknown else "invalid_input"
        return ToolFailure(message=result.text, reason=reason)
