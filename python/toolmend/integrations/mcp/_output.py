"""What an MCP tool answered."""

import json
from base64 import b64decode
from contextlib import suppress
from typing import Any

from toolmend._core import Image


class MCPOutput(str):
    """The answer as text for the model. Images and other data are named in it, not spelled out.

    `result` is the whole answer as the server sent it. Of that, `content` holds the blocks and
    `structured` the structured content, or None.
    """

    result: dict[str, Any]
    content: list[dict[str, Any]]
    structured: Any

    @property
    def images(self) -> list[Image]:
        """The pictures among the blocks, embedded resources included. A model is shown these."""
        images = []
        for block in self.content:
            match block.get("resource", block):
                case {"mimeType": str(kind), "data": data} | {"mimeType": str(kind), "blob": data}:
                    with suppress(TypeError, ValueError):  # A damaged one is still named.
                        if kind.startswith("image/"):
                            images.append(Image(b64decode(data), kind))
        return images


def read_output(result: dict[str, Any]) -> MCPOutput:
    """Raises ValueError if this is not a tool's result."""
    content, structured = result.get("content") or [], result.get("structuredContent")
    if not isinstance(content, list):
        raise ValueError('its "content" is not a list')
    lines = list(map(_block_text, content))
    if structured is not None and not is_repeated(structured, lines):
        lines.append(json.dumps(structured, ensure_ascii=False))
    output = MCPOutput("\n".join(lines))
    output.result, output.content, output.structured = result, content, structured
    return output


def _block_text(block: Any) -> str:
    match block:
        case {"resource": {"text": str(text)}} | {"text": str(text)}:
            return text
        case {"type": str(kind), "resource": dict(body)} | ({"type": str(kind)} as body):
            return f"[{kind}: {body.get('uri') or body.get('mimeType')}]"
    raise ValueError('a block of its content has no "type"')


def is_repeated(value: Any, texts: list[str]) -> bool:
    """Whether the texts already say it: as JSON, or without the one key that servers wrap it in."""
    if any(_spells(text, value) for text in texts):
        return True
    if not (isinstance(value, dict) and len(value) == 1):
        return False
    [inner] = value.values()
    if isinstance(inner, list) and 0 < len(inner) == len(texts) and all(map(_spells, texts, inner)):
        return True
    return any(_spells(text, inner) for text in texts)


def _spells(text: str, value: Any) -> bool:
    try:
        return bool(text == value or json.loads(text) == value)
    except (ValueError, RecursionError):
        return False
