"""A `Toolbox` of the tools of MCP servers, over stdio or streamable HTTP."""

from importlib.util import find_spec

if find_spec("mcp") is None:
    raise ModuleNotFoundError("MCP support needs toolmend's mcp extra to be installed.", name="mcp")

from toolmend.integrations.mcp._messages import MCPServerError
from toolmend.integrations.mcp._tool import MCPOutput, MCPTool
from toolmend.integrations.mcp._toolbox import MCPToolbox, aconnect, connect

__all__ = ["MCPOutput", "MCPServerError", "MCPTool", "MCPToolbox", "aconnect", "connect"]
