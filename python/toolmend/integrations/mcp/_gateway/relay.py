"""The server that clients talk to. It runs on the servers' loop, so a call crosses no thread."""

import asyncio
import logging
import threading
from contextlib import suppress
from functools import partial
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.models import InitializationOptions
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

from toolmend._core import ToolResult
from toolmend.integrations.mcp._errors import MCPServerError
from toolmend.integrations.mcp._gateway.catalogue import Catalogue, Selection
from toolmend.integrations.mcp._gateway.eras import fitted_list, fitted_result
from toolmend.integrations.mcp._gateway.http import Endpoint
from toolmend.integrations.mcp._gateway.stdio import serve_stdio
from toolmend.integrations.mcp._output import MCPOutput
from toolmend.integrations.mcp._session import VERSION, Message
from toolmend.integrations.mcp._tool import progress_listener
from toolmend.integrations.mcp._toolbox import MCPToolbox

Context = ServerRequestContext[Any, Any]

# These are about the gateway's own request. A client would take them to be about the gateway.
_CODES_OF_ONE_HOP = (-32700, -32600, -32601, -32020, -32021, -32022)

logger = logging.getLogger("toolmend.mcp")


def run_gateway(toolbox: MCPToolbox, selection: Selection, endpoint: Endpoint | None) -> None:
    """Serves at the endpoint or, without one, until standard input closes."""

    async def serve() -> None:
        relay = Relay(toolbox, selection)
        await (endpoint.serve(relay) if endpoint else serve_stdio(relay))

    for pattern in selection.unmatched(toolbox):
        logger.warning("The pattern %r matches no tool", pattern)
    toolbox._background.run(serve())


class Relay(Server[Any]):
    def __init__(self, toolbox: MCPToolbox, selection: Selection) -> None:
        self._toolbox = toolbox
        self._selection = selection
        self._catalogue = self._new_catalogue()
        self._changes = InMemorySubscriptionBus()
        self._announcement: asyncio.Task[None] | None = None
        super().__init__(
            "toolmend",
            version=VERSION,
            instructions="\n\n".join(map(": ".join, toolbox.instructions.items())) or None,
            get_tool_input_schema=self._listed_schema,
            on_subscriptions_listen=ListenHandler(self._changes),
        )
        self.middleware.clear()  # It makes spans, for which this program has no exporter.
        self.add_request_handler("tools/list", types.PaginatedRequestParams, self._list)
        self.add_request_handler("tools/call", types.CallToolRequestParams, self._call)
        self.add_notification_handler(
            "notifications/initialized", types.NotificationParams, self._keep_informed
        )
        toolbox._watchers.append(self._take_change)

    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        return super().create_initialization_options(NotificationOptions(tools_changed=True))

    async def _list(self, context: Context, _: types.PaginatedRequestParams) -> Message:
        return fitted_list(self._catalogue.listed, context.protocol_version)

    async def _call(self, context: Context, params: types.CallToolRequestParams) -> Message:
        wants_progress = "progress_token" in (context.meta or ())
        progress_listener.set(partial(_relay_progress, context) if wants_progress else None)
        result = await self._catalogue.call(params.name, params.arguments)
        return fitted_result(_answer(result), context.protocol_version)

    def _listed_schema(self, name: str) -> Message | None:
        listed = self._catalogue.listed
        return next((tool["inputSchema"] for tool in listed if tool["name"] == name), None)

    def _new_catalogue(self) -> Catalogue:
        catalogue = Catalogue(self._toolbox, self._selection)
        if catalogue.is_searched:  # The index is built before the first search needs it.
            threading.Thread(target=catalogue.tools.search, args=["tool"], daemon=True).start()
        return catalogue

    def _take_change(self) -> None:
        before, self._catalogue = self._catalogue, self._new_catalogue()
        if self._catalogue.listed != before.listed:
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


def _answer(result: ToolResult) -> Message:
    """The server's own answer if there is one, else the toolbox's words."""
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
