"""Fits what a server sent to the revision of the protocol that the client speaks."""

import json
import logging
from collections.abc import Iterable, Iterator

from mcp_types.methods import validate_server_result
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from toolmend.integrations.mcp._output import is_repeated
from toolmend.integrations.mcp._session import Message

_SERVER_INFO = "io.modelcontextprotocol/serverInfo"

logger = logging.getLogger("toolmend.mcp")


def fitted_list(definitions: Iterable[Message], version: str) -> Message:
    """A client rejects a whole list over one field of one tool, so such a field is left out."""
    return _page(list(_fitted_tools(definitions, version)))


def fitted_result(result: Message, version: str) -> Message:
    fitted = {**result, "content": result.get("content") or [], "resultType": "complete"}
    if isinstance(meta := fitted.pop("_meta", None), dict) and meta.keys() - {_SERVER_INFO}:
        fitted["_meta"] = {key: value for key, value in meta.items() if key != _SERVER_INFO}
    # Before 2026, structured content had to be an object.
    structured = fitted.get("structuredContent")
    if version not in MODERN_PROTOCOL_VERSIONS and not isinstance(structured, dict | None):
        del fitted["structuredContent"]
        if not is_repeated(structured, [block.get("text", "") for block in fitted["content"]]):
            text = json.dumps(structured, ensure_ascii=False)
            fitted["content"] = [*fitted["content"], {"type": "text", "text": text}]
    return fitted


def _fitted_tools(definitions: Iterable[Message], version: str) -> Iterator[Message]:
    for tool in definitions:
        core = {"name": tool["name"], "inputSchema": tool["inputSchema"]}
        if _fits(tool, version):
            yield tool
        elif _fits(core, version):
            yield {
                key: value for key, value in tool.items() if _fits({**core, key: value}, version)
            }
        else:
            logger.warning("The input schema of %r is not valid; it is not listed", tool["name"])


def _fits(tool: Message, version: str) -> bool:
    try:
        validate_server_result("tools/list", version, _page([tool]))
    except ValidationError:
        return False
    return True


def _page(tools: list[Message]) -> Message:
    # A server may change its list at any time, and the list may be for this user alone.
    return {"tools": tools, "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
