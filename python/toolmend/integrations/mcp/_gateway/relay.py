"""The server that clients talk to. It runs on the servers' loop, so a call crosses no thread."""

import asyncio
import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.models import InitializationOptions
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp_types.methods import validate_server_result
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from opentelemetry.context import attach
from opentelemetry.propagate import extract

from toolmend import __version__
from toolmend._run import ToolResult
from toolmend.errors import ArgumentsError
from toolmend.integrations.mcp._errors import MCPServerError
from toolmend.integrations.mcp._gateway.offer import Offer, Selection, list_names
from toolmend.integrations.mcp._gateway.transports import Endpoint, request_line, serve_stdio
from toolmend.integrations.mcp._messages import (
    REPEATED_KEY,
    Message,
    mark_numbers,
    read_messages,
    write_json,
)
from toolmend.integrations.mcp._tool import MCPOutput, is_repeated, progress_listener
from toolmend.integrations.mcp._toolbox import MCPToolbox

Context = ServerRequestContext[Any, Any]

# These are about the gateway's own request. A client would take them to be about the gateway.
_CODES_OF_ONE_HOP = (-32700, -32600, -32601, -32020, -32021, -32022)
_SERVER_INFO = "io.modelcontextprotocol/serverInfo"

logger = logging.getLogger("toolmend.mcp")


def run_gateway(toolbox: MCPToolbox, selection: Selection, endpoint: Endpoint | None) -> None:
    """Serves at the endpoint or, without one, until standard input closes."""

    async def serve() -> None:
        relay = Relay(toolbox, selection)
        await (endpoint.serve(relay) if endpoint else serve_stdio(relay))

    names = [name for tool in toolbox for name in list_names(tool)]
    for patterns in (selection.offered, selection.pinned):
        for pattern in patterns.find_idle_patterns(names):
            logger.warning("The pattern %r matches no tool", pattern)
    toolbox._background.run(serve())


class Relay(Server[Any]):
    """Lists the tools that are selected, and passes their calls on."""

    def __init__(self, toolbox: MCPToolbox, selection: Selection) -> None:
        self._make_offer = partial(Offer, toolbox, selection)
        self._offer = self._make_offer()
        self._changes = InMemorySubscriptionBus()
        self._announcement: asyncio.Task[None] | None = None
        super().__init__(
            "toolmend",
            version=__version__,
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

    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        return super().create_initialization_options(NotificationOptions(tools_changed=True))

    async def _list(self, context: Context, _: types.PaginatedRequestParams) -> Message:
        return _make_page(list(_fit_tools(self._offer.listed.values(), context.protocol_version)))

    async def _call(self, context: Context, params: types.CallToolRequestParams) -> Message:
        wants_progress = "progress_token" in (context.meta or ())
        progress_listener.set(partial(_relay_progress, context) if wants_progress else None)
        with suppress(TypeError):  # A malformed trace is no reason to give the call up.
            attach(extract(context.meta or {}))
        # The SDK's reading has rounded long numbers, and kept one value of a repeated key.
        written = await context.request.body() if context.request else request_line.get()
        [request] = read_messages(written, Decimal)
        if (key := request[REPEATED_KEY]) is None:
            result = await self._offer.call(params.name, request["params"].get("arguments"))
        else:
            refusal = f"The key {key!r:.100} is given again with another value. Give each key once."
            result = ToolResult(params.name, error=ArgumentsError(refusal))
        return _fit_result(_choose_answer(result), context.protocol_version)

    def _take_change(self) -> None:
        before, self._offer = self._offer, self._make_offer()
        if self._offer.listed != before.listed:
            self._announcement = asyncio.create_task(self._changes.publish(ToolsListChanged()))

    async def _keep_informed(self, context: Context, _: types.NotificationParams) -> None:
        """A client with a session hears of changes unasked. This ends when the session does."""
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


def _choose_answer(result: ToolResult) -> Message:
    """Gives the server's own answer if there is one, else the toolbox's words."""
    if isinstance(result.output, MCPOutput):
        return result.output.result
    if isinstance(error := result.error, MCPServerError):
        if error.result is not None:
            return error.result
        match error.protocol_error:
            case {"code": int(code), "message": str(message), **rest}:
                if code not in _CODES_OF_ONE_HOP:
                    raise MCPError(code, message, rest.get("data"))
    return {"content": [{"type": "text", "text": result.text}], "isError": not result.ok}


def _fit_result(result: Message, version: str) -> Message:
    """Fits a server's result to the revision of the protocol that the client speaks."""
    fitted = {**result, "content": result.get("content") or [], "resultType": "complete"}
    if isinstance(meta := fitted.pop("_meta", None), dict) and meta.keys() - {_SERVER_INFO}:
        fitted["_meta"] = {key: mark_numbers(meta[key]) for key in meta if key != _SERVER_INFO}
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
