"""A `Toolbox` of any size as two CrewAI tools: one that searches it and one that calls into it."""

import json
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from crewai.tools import BaseTool
from crewai.tools.tool_failure import ToolFailure, ToolFailureReason
from pydantic import BaseModel, BeforeValidator, Field

from toolmend._core import Toolbox, ToolResult
from toolmend._core.search_tool import (
    SEARCH_DESCRIPTION,
    SEARCH_NAME,
    SearchRequest,
    describe_found,
)
from toolmend.errors import UnknownToolError


def toolbox_tools(toolbox: Toolbox | Iterable[Any], *, prefix: str = "") -> list[BaseTool]:
    """`search_tools` and `call_tool`, for an agent's `tools`. `prefix` goes before both names."""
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
            name=call_name, description=f"Run a tool that {search_name} found.", toolbox=toolbox
        ),
    ]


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
    toolbox: Toolbox = Field(exclude=True)
    # A call may act on the world, and two toolboxes may be searched under one name.
    cache_function: Callable[..., bool] = _never_cache


class SearchTool(_ToolboxTool):
    args_schema: type[BaseModel] = SearchRequest

    def _run(self, query: str, limit: int) -> str:
        return describe_found(self.toolbox.search(query, limit))


class CallTool(_ToolboxTool):
    args_schema: type[BaseModel] = CallRequest

    def as_it_will_run(self, name: str, arguments: Any) -> dict[str, Any]:
        """This tool's arguments with the inner call mended, for hooks to judge. May refuse."""
        calling = self.toolbox.prepare(name, arguments)
        return {"name": calling.tool_name, "arguments": _as_text(calling.arguments)}

    def _run(self, name: str, arguments: str) -> str | ToolFailure:
        return _outcome(self.toolbox.call(name, arguments))

    async def _arun(self, name: str, arguments: str) -> str | ToolFailure:
        return _outcome(await self.toolbox.acall(name, arguments))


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
