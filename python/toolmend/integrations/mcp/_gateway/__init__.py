"""One MCP server in front of many: what `toolmend serve` runs."""

from importlib.util import find_spec

if find_spec("mcp_types") is None:
    raise ModuleNotFoundError("The gateway needs version 2 of the MCP SDK.", name="mcp")
