"""The only module that touches the MCP SDK. What it uses is alike in versions 1.30 and 2."""

import logging
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from typing import Any

import anyio
from mcp import ClientSession, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client

from toolmend.integrations.mcp._config import MCPServerError, ServerConfig

_CONNECTION_CLOSED = -32000
_UNSUPPORTED_PROTOCOL_VERSION = -32022

log_redaction: ContextVar[Callable[[str], str]] = ContextVar("log_redaction")


class Session:
    """An open line to a server. Definitions and results are given as they are on the wire."""

    def __init__(self, client: ClientSession) -> None:
        self._client = client

    async def greet(self) -> None:
        try:
            await self._client.initialize()
        except Exception as error:
            # Servers of the stateless protocol alone have another greeting, which SDK 2 knows.
            discover = getattr(self._client, "discover", None)
            if discover is None or _code(error) != _UNSUPPORTED_PROTOCOL_VERSION:
                raise
            await discover()

    async def list_tools(self) -> list[dict[str, Any]]:
        tools = []
        cursors = set()
        params = None
        while True:
            page = (await self._client.list_tools(params=params)).model_dump(by_alias=True)
            tools += page["tools"]
            if not (cursor := page["nextCursor"]):
                return tools
            if cursor in cursors:
                raise MCPServerError("the pages of its tool list go round in a circle")
            cursors.add(cursor)
            params = types.PaginatedRequestParams(cursor=cursor)

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        result = await self._client.call_tool(name, arguments)
        return result.model_dump(by_alias=True, mode="json", exclude_none=True)


@asynccontextmanager
async def open_session(config: ServerConfig) -> AsyncIterator[Session]:
    """Starts the server's process or opens its HTTP client, and ends it afterwards."""
    async with AsyncExitStack() as stack:
        transport: Any
        if config.url:
            http = await stack.enter_async_context(create_mcp_http_client(config.headers))
            http.timeout = None  # the caller's time-outs apply
            http.event_hooks["response"].append(_check_status)
            transport = streamable_http_client(config.url, http_client=http)
        else:
            process = StdioServerParameters(
                command=config.command, args=config.args, env=config.env, cwd=config.cwd or None
            )
            # Not sys.stderr, which in a notebook is no file that a process can inherit.
            transport = stdio_client(process, errlog=sys.__stderr__ or sys.stderr)
        read, write, *_ = await stack.enter_async_context(transport)
        yield Session(await stack.enter_async_context(ClientSession(read, write)))


async def _check_status(response: Any) -> None:
    """Ends the session, so that the next call opens a new one: a 404 means that it expired."""
    if response.request.method == "POST" and response.is_error:
        raise MCPServerError(f"HTTP {response.status_code} {response.reason_phrase}")


def describe(error: BaseException) -> str:
    """The cause, from within the groups that the SDK's tasks wrap it in."""
    while members := getattr(error, "exceptions", None):
        error = members[0]
    if isinstance(error, anyio.ClosedResourceError | anyio.BrokenResourceError):
        return "Connection closed"
    return str(error).rstrip(".") or type(error).__name__


def is_answer(error: BaseException) -> bool:
    """Whether the server itself sent this error, which is then no break in the line."""
    return _code(error) not in (None, _CONNECTION_CLOSED)


def _code(error: BaseException) -> int | None:
    return getattr(getattr(error, "error", None), "code", None)


def _redact_record(record: logging.LogRecord) -> bool:
    """The SDK and its HTTP client log whole URLs. Records of other people's work are left be."""
    if redact := log_redaction.get(None):
        cause = record.exc_info and record.exc_info[1]
        record.msg = redact(record.getMessage() + (f": {describe(cause)}" if cause else ""))
        record.args, record.exc_info = (), None
    return True


for _logger in ("httpx", "httpx2", "mcp.client.stdio", "mcp.client.streamable_http"):
    logging.getLogger(_logger).addFilter(_redact_record)
