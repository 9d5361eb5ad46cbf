"""toolmend's tools as CrewAI's: one for one, or any number behind a search and a call tool."""

import json
from collections.abc import Iterable
from typing import Annotated, Any

from crewai.tools import BaseTool, base_tool
from crewai.tools.tool_failure import ToolFailure, ToolFailureReason
from crewai.types.callback import SerializableCallable
from pydantic import BaseModel, BeforeValidator, Field

from toolmend._core import Context, Tool, Toolbox, ToolLike, ToolResult
from toolmend._core.search_tool import (
    SEARCH_DESCRIPTION,
    SEARCH_NAME,
    SearchRequest,
    describe_found,
)
from toolmend._schema import sent_parameters
from toolmend.errors import ToolDefinitionError, UnknownToolError


def agent_tools(
    toolbox: Toolbox | Iterable[ToolLike], *, context: Context = None
) -> list[BaseTool]:
    """A CrewAI tool for each tool, for an agent's `tools`.

    Args:
        toolbox: A `Toolbox`, or what one takes. Its checks and limits apply to each call.
        context: The values of `Injected` parameters, by name.
    """
    toolbox = toolbox if isinstance(toolbox, Toolbox) else Toolbox(toolbox)
    shared: dict[str, Any] = {"toolbox": toolbox, "context": context}
    return [
        OwnTool(
            name=tool.name,
            description=tool.description or tool.name,
            args_schema=_showing(tool),
            **shared,
        )
        for tool in toolbox
    ]


def toolbox_tools(
    toolbox: Toolbox | Iterable[ToolLike], *, prefix: str = "", context: Context = None
) -> list[BaseTool]:
    """`search_tools` and `call_tool` over a toolbox of any size, for an agent's `tools`.

    Args:
        toolbox, context: As for `agent_tools`.
        prefix: Goes before both names.
    """
    if not isinstance(toolbox, Toolbox):
        toolbox = Toolbox(toolbox)
    search_name, call_name = f"{prefix}{SEARCH_NAME}", f"{prefix}call_tool"
    return [
        SearchTool(
            name=search_name,
            description=f"{SEARCH_DESCRIPTION} Run what you find with {call_name}.",
            toolbox=toolbox,
        ),
        CallTool(
            name=call_name,
            description=f"Run a tool that {search_name} found.",
            toolbox=toolbox,
            context=context,
        ),
    ]


def _showing(tool: Tool) -> type[BaseModel]:
    """CrewAI wants a model. This one shows the tool's schema, and lets the toolbox check."""

    class Arguments(BaseModel, extra="allow"):
        @classmethod
        def model_json_schema(cls, *args: Any, **kwargs: Any) -> dict[str, Any]:
            return sent_parameters(tool.schema, strict=False)[0]

    return Arguments


def _as_text(arguments: Any) -> Any:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def _never_cache(arguments: Any = None, result: Any = None) -> bool:
    return False


class CallRequest(BaseModel):
    name: str = Field(description="The tool's name.")
    # Text, because CrewAI sends strict schemas, in which an object can't have free keys.
    arguments: Annotated[str, BeforeValidator(_as_text)] = Field(
        description="The tool's arguments, as a JSON object: {} for none."
    )


# What a `CallRequest` takes, as opposed to what it advertises.
AS_WRITTEN = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "arguments": {}},
    "required": ["name", "arguments"],
}


class _ToolboxTool(BaseTool):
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


class OwnTool(_ToolboxTool):
    def _run(self, /, **arguments: Any) -> str | ToolFailure:
        return _outcome(self.tools.call(self.name, arguments, context=self.context))

    async def _arun(self, /, **arguments: Any) -> str | ToolFailure:
        return _outcome(await self.tools.acall(self.name, arguments, context=self.context))


class SearchTool(_ToolboxTool):
    args_schema: type[BaseModel] = SearchRequest

    def _run(self, query: str, limit: int) -> str:
        return describe_found(self.tools.search(query, limit))


class CallTool(_ToolboxTool):
    args_schema: type[BaseModel] = CallRequest

    def as_it_will_run(self, name: str, arguments: Any) -> dict[str, Any]:
        """This tool's arguments with the inner call mended, for hooks to judge. May refuse."""
        calling = self.tools.prepare(name, arguments)
        return {"name": calling.tool_name, "arguments": _as_text(calling.arguments)}

    def _run(self, name: str, arguments: str) -> str | ToolFailure:
        return _outcome(self.tools.call(name, arguments, context=self.context))

    async def _arun(self, name: str, arguments: str) -> str | ToolFailure:
        return _outcome(await self.tools.acall(name, arguments, context=self.context))


def _outcome(result: ToolResult) -> str | ToolFailure:
    if result.ok:
        return result.text
    if result.arguments is not None:
        reason = ToolFailureReason.EXCEPTION
    elif isinstance(result.error, UnknownToolError):
        reason = ToolFailureReason.UNKNOWN_TOOL
    else:
        reason = ToolFailureReason.INVALID_INPUT
    return ToolFailure(message=result.text, reason=reason)
