"""One MCP server in front of many: what `toolmend serve` runs."""
