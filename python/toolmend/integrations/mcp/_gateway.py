"""One MCP server in front of many: what `toolmend serve` runs.

It runs on the servers' loop, so a call crosses no thread.
"""

import asyncio
import hmac
import os
import re
import socket
from collections.abc import AsyncIterator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import mcp_types as types
import uvicorn
from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.server.transport_security import TransportSecuritySettings
from mcp_types.methods import validate_server_result
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from opentelemetry.context import attach
from opentelemetry.propagate import extract
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

import toolmend
from toolmend._steps import start_task
from toolmend._threads import start_thread
from toolmend._tools import Tool
from toolmend.errors import ToolmendError
from toolmend.integrations.mcp._config import NameFilter
from toolmend.integrations.mcp._messages import (
    REPEATED_KEY,
    MCPServerError,
    Message,
    mark_numbers,
    read_messages,
    unmark_numbers,
    write_json,
)
from toolmend.integrations.mcp._server import logger
from toolmend.integrations.mcp._session import progress_listener
from toolmend.integrations.mcp._tool import MCPOutput, is_repeated
from toolmend.integrations.mcp._toolbox import MCPToolbox

Context = ServerRequestContext[Any, Any]

# These are about the gateway's own request. A client would take them to be about the gateway.
_CODES_OF_ONE_HOP = (-32700, -32600, -32601, -32020, -32021, -32022)
_LEGAL_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")
_SERVER_INFO = "io.modelcontextprotocol/serverInfo"
_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")

_request_line: ContextVar[bytes] = ContextVar("request_line")
"""Over stdio, the request that is being handled, as the client wrote it."""


class Selection(NamedTuple):
    """Which tools are offered and pinned, and the most that are listed in place of a search."""

    offered: NameFilter
    pinned: NameFilter
    max_listed: int


def run_gateway(
    toolbox: MCPToolbox, selection: Selection, endpoint: tuple[socket.socket, str, str] | None
) -> None:
    """Serves over stdio, or over HTTP with an endpoint: a socket, its host and its token."""

    async def serve() -> None:
        relay = _Relay(toolbox, selection)
        await (_serve_http(relay, *endpoint) if endpoint else _serve_stdio(relay))

    tools: Iterable[Any] = toolbox
    names = [name for tool in tools for name in tool._spellings]
    for patterns in (selection.offered, selection.pinned):
        for pattern in patterns.find_idle_patterns(names):
            logger.warning("The pattern %r matches no tool", pattern)
    toolbox._background.run(serve())


class _Offer:
    """What the gateway offers until a server's list changes. `listed` holds MCP definitions.

    To a searchable view it adds a second `call_tool`, for read-only tools alone. A client's
    approval rules see only the outer name, so that is the one which they can allow for good.
    """

    def __init__(self, toolbox: MCPToolbox, selection: Selection) -> None:
        self.listed: dict[str, Message] = {}
        shown: list[Any] = list(toolbox)
        shown = [tool for tool in shown if selection.offered.allows(tool._spellings)]
        self._tools = toolbox.only([tool.name for tool in shown])
        self._search_name = self._call_name = self._read_name = ""
        if len(shown) > selection.max_listed:
            self._add_search()
            shown = [tool for tool in shown if selection.pinned.allows(tool._spellings)]
        for tool in shown:
            name = tool.name
            if not _LEGAL_NAME.fullmatch(name):
                name = self._tools._catalogue.get_sent_name(tool)
            schema = {"type": "object", **tool.schema}
            definition = {**tool.definition, "name": name, "inputSchema": schema}
            definition.pop("execution", None)  # It offers tasks, which the gateway doesn't.
            self.listed.setdefault(name, definition)

    async def call(self, name: str, arguments: Any) -> Message:
        """Runs a call to any listed tool, or to one that a search could find.

        The answer is the server's own if there is one, else the toolbox's words.
        """
        tools = self._tools
        if name == self._read_name:
            name = self._call_name
            with suppress(ToolmendError):  # What is refused here is refused below too.
                tool = tools[tools.prepare(name, arguments).tool_name]
                if not tool.read_only:
                    return _make_answer(
                        f"`{tool.name}` is not marked read-only, and did not run. Use {name}."
                    )
        result = await tools.acall(name, arguments)
        match result.error or result.output:
            case MCPOutput(result=answer) | MCPServerError(result=dict(answer)):
                return answer
            case MCPServerError(protocol_error={"code": int(code), "message": str(text), **rest}):
                if code not in _CODES_OF_ONE_HOP:
                    raise MCPError(code, text, rest.get("data"))
        if result.ok and result.tool_name == self._search_name:
            found = [line.partition(": ")[0] for line in result.output.splitlines()]
            if marked := [name for name in found if name in tools and tools[name].read_only]:
                result.output += f"\nRead-only: {', '.join(marked)}"
        return _make_answer(result.text, is_error=not result.ok)

    def _add_search(self) -> None:
        self._tools = self._tools.searchable()
        search, call = self._tools._catalogue.offered
        self._search_name, self._call_name = search.name, call.name
        self._read_name = call.name.replace("call_", "call_read_only_")
        self._list_own(search, readOnlyHint=True, openWorldHint=False)
        self._list_own(call, readOnlyHint=False, destructiveHint=True)
        purpose = f"Run a tool that {search.name} found to be read-only. Refuses any other."
        self._list_own(Tool(self._read_name, purpose, call.schema, dict), readOnlyHint=True)
        # The index is built before the first search needs it.
        start_thread(self._tools.search, "tool")

    def _list_own(self, tool: Tool, **hints: bool) -> None:
        self.listed[tool.name] = {
            "name": tool.name,
            "description": tool.description,
            "inputSchema": tool.schema,
            "annotations": hints,
        }


class _Relay(Server[Any]):
    """Lists the tools that are selected, and passes their calls on."""

    def __init__(self, toolbox: MCPToolbox, selection: Selection) -> None:
        self._make_offer = partial(_Offer, toolbox, selection)
        self._offer = self._make_offer()
        self._changes = InMemorySubscriptionBus()
        super().__init__(
            "toolmend",
            version=toolmend.__version__,
            instructions="\n\n".join(map(": ".join, toolbox.instructions.items())) or None,
            get_tool_input_schema=lambda name: self._offer.listed.get(name, {}).get("inputSchema"),
            on_subscriptions_listen=ListenHandler(self._changes),
        )
        self.middleware.clear()  # It makes spans, for which this program has no exporter.
        self.add_request_handler("tools/list", types.PaginatedRequestParams, self._list)
        self.add_request_handler("tools/call", types.CallToolRequestParams, self._call)
        self.add_notification_handler(
            "notifications/initialized", types.NotificationParams, self._keep_informed
        )
        toolbox._on_change = self._take_change

    def create_initialization_options(self, *_: Any, **__: Any) -> Any:
        return super().create_initialization_options(NotificationOptions(tools_changed=True))

    async def _list(self, context: Context, _: object) -> Message:
        return _make_page(list(_fit_tools(self._offer.listed.values(), context.protocol_version)))

    async def _call(self, context: Context, params: types.CallToolRequestParams) -> Message:
        if "progress_token" in (context.meta or ()):
            progress_listener.set(partial(_relay_progress, context))
        with suppress(TypeError):  # A malformed trace is no reason to give the call up.
            attach(extract(context.meta or {}))
        # The SDK's reading has rounded long numbers, and kept one value of a repeated key.
        written = await context.request.body() if context.request else _request_line.get()
        [request] = read_messages(written, Decimal)
        if (key := request.get(REPEATED_KEY)) is None:
            result = await self._offer.call(params.name, request["params"].get("arguments"))
        else:
            refusal = f"The key {key!r:.100} is given again with another value. Give each key once."
            result = _make_answer(refusal)
        return _fit_result(result, context.protocol_version)

    def _take_change(self) -> None:
        before, self._offer = self._offer, self._make_offer()
        if self._offer.listed != before.listed:
            start_task(self._changes.publish(ToolsListChanged()))

    async def _keep_informed(self, context: Context, _: object) -> None:
        """Tells a client with a session of changes unasked, until the session ends."""
        changed = asyncio.Event()
        unsubscribe = self._changes.subscribe(lambda _: changed.set())
        try:
            while await changed.wait():
                changed.clear()
                await context.session.send_tool_list_changed()
        finally:
            unsubscribe()


async def _relay_progress(context: Context, params: Message) -> None:
    with suppress(ValueError):  # Malformed progress is no reason to give the call up.
        step = types.ProgressNotificationParams.model_validate(params)
        await context.session.report_progress(step.progress, step.total, step.message)


def _make_answer(text: str, is_error: bool = True) -> Message:
    return {"content": [{"type": "text", "text": text}], "isError": is_error}


def _fit_result(result: Message, version: str) -> Message:
    """Fits a server's result to the revision of the protocol that the client speaks."""
    fitted = {**result, "content": result.get("content") or [], "resultType": "complete"}
    if isinstance(meta := fitted.pop("_meta", None), dict):
        meta.pop(_SERVER_INFO, None)  # The client's server is the gateway.
        fitted["_meta"] = mark_numbers(meta) or None
    structured = fitted.pop("structuredContent", None)
    if structured is None:
        return fitted
    # Before 2026, structured content had to be an object.
    if version in MODERN_PROTOCOL_VERSIONS or isinstance(structured, dict):
        fitted["structuredContent"] = mark_numbers(structured)
    elif not is_repeated(structured, [block.get("text", "") for block in fitted["content"]]):
        fitted["content"].append({"type": "text", "text": write_json(structured).decode()})
    return fitted


def _fit_tools(definitions: Iterable[Message], version: str) -> Iterator[Message]:
    """Leaves out each field that the client's revision forbids, for which it would reject all."""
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
        validate_server_result("tools/list", version, _make_page([tool]))
    except ValueError:
        return False
    return True


def _make_page(tools: list[Message]) -> Message:
    # A server may change its list at any time, and the list may be for this user alone.
    return {"tools": tools, "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}


async def _serve_http(server: _Relay, listener: socket.socket, host: str, token: str) -> None:
    """Serves streamable HTTP until the program ends. Clients must send any token that is set."""
    hosts = [name + port for name in (*_LOOPBACK_NAMES, host) for port in ("", ":*")]
    security = TransportSecuritySettings(
        allowed_hosts=hosts,
        allowed_origins=[f"http://{each}" for each in hosts],
        validate_host=not token,  # With a token, clients may know it by any name.
    )
    app = server.streamable_http_app(transport_security=security)

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_exactly(event: Any) -> None:
            if "body" in event:
                event["body"] = unmark_numbers(event["body"])
            await send(event)

        scheme, _, given = dict(scope.get("headers", ())).get(b"authorization", b"").partition(b" ")
        is_known = scheme.lower() == b"bearer" and hmac.compare_digest(given, token.encode())
        if is_known or not token or scope["type"] == "lifespan":
            await app(scope, receive, send_exactly)
        else:
            refusal = Response(status_code=401, headers={"WWW-Authenticate": "Bearer"})
            await refusal(scope, receive, send)

    # Connections inherit it. Without it, each answer waits for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(answer, log_config=None, access_log=False, ws="none", lifespan="on")
    logger.info("Serving at http://%s:%d/mcp", host, listener.getsockname()[1])
    await uvicorn.Server(config).serve([listener])


async def _serve_stdio(server: _Relay) -> None:
    """Serves until standard input closes."""
    lines: Any = _Lines()
    async with stdio_server(lines, lines) as (read, write):
        await server.run(read, write, server.create_initialization_options())


class _Lines:
    """The standard streams, each served by a thread of its own, as the SDK uses a file.

    The SDK's default waits for a pool's thread three times a call, which is slower than relaying.
    """

    def __init__(self) -> None:
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # Whatever else prints now goes to standard error.
        self._writer = ThreadPoolExecutor(1)
        self._incoming: asyncio.Queue[bytes] = asyncio.Queue()
        start_thread(self._read_all, asyncio.get_running_loop())

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._incoming.get():
            _request_line.set(line)  # The SDK hands this context on to the request's handler.
            # Bytes that aren't UTF-8 make the SDK reject the request, not run a changed one.
            yield line.decode(errors="surrogateescape")

    async def write(self, text: str) -> None:
        self._writer.submit(self._output.write, unmark_numbers(text.encode()))

    async def flush(self) -> None:
        self._writer.submit(self._output.flush)

    def _read_all(self, loop: asyncio.AbstractEventLoop) -> None:
        with suppress(OSError), open(0, "rb", closefd=False) as file:
            for line in file:
                loop.call_soon_threadsafe(self._incoming.put_nowait, line)
        loop.call_soon_threadsafe(self._incoming.put_nowait, b"")
