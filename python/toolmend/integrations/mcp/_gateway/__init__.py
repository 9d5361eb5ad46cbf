"""One MCP server in front of many: what `toolmend serve` runs."""

from importlib.util import find_spec

if find_spec("mcp_types") is None:
    raise ModuleNotFoundError("The gateway needs version 2 of the MCP SDK.", name="mcp")

from toolmend.integrations.mcp._gateway.catalogue import Selection
from toolmend.integrations.mcp._gateway.relay import run_gateway
from toolmend.integrations.mcp._gateway.transports import TOKEN_VARIABLE, Endpoint

__all__ = ["TOKEN_VARIABLE", "Endpoint", "Selection", "run_gateway"]
