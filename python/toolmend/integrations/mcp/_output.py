"""What an MCP tool answered."""

import json
from typing import Any


class MCPOutput(str):
    """The answer as text for the model. Images and other data are named in it, not spelled out.

    `content` holds every block as the server sent it, and `structured` its structured content.
    """

    content: list[dict[str, Any]]
    structured: Any


def read_output(result: dict[str, Any]) -> MCPOutput:
    content, structured = result.get("content", []), result.get("structuredContent")
    lines = list(map(_block_text, content))
    # Text blocks normally repeat the structured content.
    if structured is not None and not any(block.get("text") for block in content):
        lines.append(json.dumps(structured, ensure_ascii=False))
    output = MCPOutput("\n".join(lines))
    output.content, output.structured = content, structured
    return output


def _block_text(block: dict[str, Any]) -> str:
    body = block.get("resource", block)
    if "text" in body:
        return str(body["text"])
    return f"[{block['type']}: {body.get('uri') or body.get('mimeType')}]"
