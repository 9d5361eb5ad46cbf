"""The client's side of MCP, in both its eras, on messages as they are on the wire.

The SDK's own session would reject a whole list over one malformed tool and drop the fields that it
doesn't know. In version 1 it also never cancels a request, and knows only the older era.
"""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib.metadata import distributions
from typing import Any, Protocol

from toolmend.integrations.mcp._errors import UNREADABLE, NoAnswerError, ProtocolError

Message = dict[str, Any]
OnProgress = Callable[[Message], Awaitable[None]]

STATELESS_VERSION = "2026-07-28"
_HANDSHAKE_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_METHOD_NOT_FOUND = -32601
_UNSUPPORTED_VERSION = -32022
_CHANGE_NOTICES = (
    "notifications/tools/list_changed",
    # The list may have changed while nobody was listening.
    "notifications/subscriptions/acknowledged",
)
_LONGEST_PAUSE = 60.0

VERSION = next((found.version for found in distributions(name="toolmend")), "0")
_CLIENT = {"name": "toolmend", "version": VERSION}
_ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": STATELESS_VERSION,
    "io.modelcontextprotocol/clientInfo": _CLIENT,
    "io.modelcontextprotocol/clientCapabilities": {},
}


class Transport(Protocol):
    """Carries messages. It reports to its session's `receive`, `fail` and `end`."""

    def send(self, message: Message) -> None: ...


class Session:
    """Requests and their answers.

    `on_change` is called when the server's tools have changed, and `on_end` with the cause when
    the session ends.
    """

    transport: Transport

    def __init__(self, on_change: Callable[[], None], on_end: Callable[[str], None]) -> None:
        self.version = ""
        self.instructions = ""
        self.tools: dict[str, Message] = {}
        self.ended: asyncio.Future[str] = asyncio.Future()
        self._announces_changes = False
        self._on_change = on_change
        self._on_end = on_end
        self._ids = itertools.count(1)
        # A request's progress and outcome. None says that its time is up.
        self._inboxes: dict[str, asyncio.Queue[Message | NoAnswerError | None]] = {}

    async def greet(self) -> None:
        """The handshake comes first, since a server without it must answer it with an error."""
        try:
            greeting = await self._initialize()
        except (ProtocolError, NoAnswerError) as rejection:
            try:
                greeting = await self._discover()
            except (ProtocolError, NoAnswerError) as error:
                is_stateless = getattr(error, "error", {}).get("code") == _UNSUPPORTED_VERSION
                raise (error if is_stateless else rejection) from None
        if isinstance(instructions := greeting.get("instructions"), str):
            self.instructions = instructions

    async def list_tools(self) -> list[Any]:
        """The entries of every page, unchecked."""
        tools: list[Any] = []
        cursors: list[Any] = []
        params: Message = {}
        while True:
            # An empty cursor is a cursor. Yet some servers end with one, and then reject it or
            # start again.
            try:
                page = await self.request("tools/list", params)
            except ProtocolError:
                if params == {"cursor": ""}:
                    return tools
                raise
            if not isinstance(page.get("tools"), list):
                raise NoAnswerError('its list of tools has no "tools"')
            tools += page["tools"]
            cursor = page.get("nextCursor")
            if cursor is None or (cursor in cursors and "" in cursors):
                return tools
            if cursor in cursors:
                raise NoAnswerError("the pages of its tool list go round in a circle")
            cursors.append(cursor)
            params = {"cursor": cursor}

    async def listen(self) -> None:
        """Keeps a subscription to list changes open, where the protocol needs one."""
        pause = 1.0
        while self._announces_changes:
            with suppress(ProtocolError, NoAnswerError):
                wanted = {"notifications": {"toolsListChanged": True}}
                await self.request("subscriptions/listen", wanted)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def request(
        self,
        method: str,
        params: Message,
        timeout: float | None = None,
        on_progress: OnProgress | None = None,
    ) -> Message:
        """Sends it once, and gives its result. If the wait ends first, the server is told."""
        if self.ended.done():
            raise NoAnswerError(self.ended.result(), may_have_run=False)
        number = next(self._ids)
        meta: Message = dict(_ENVELOPE) if self.version == STATELESS_VERSION else {}
        if on_progress:
            meta["progressToken"] = number
        self._send(id=number, method=method, params={**params, "_meta": meta} if meta else params)
        inbox = self._inboxes[str(number)] = asyncio.Queue()
        loop = asyncio.get_running_loop()
        timer = loop.call_later(timeout, inbox.put_nowait, None) if timeout else None
        outcome = None
        try:
            while isinstance(arrival := await inbox.get(), dict) and "method" in arrival:
                if on_progress:
                    await on_progress(arrival["params"])
            outcome = arrival
        finally:
            del self._inboxes[str(number)]
            if timer:
                timer.cancel()
            if outcome is None and method != "initialize":  # which may not be cancelled
                self._send(method="notifications/cancelled", params={"requestId": number})
        if outcome is None:
            raise NoAnswerError(f"no answer within {timeout:g} seconds")
        if isinstance(outcome, NoAnswerError):
            raise outcome
        if outcome.get("error") is not None:
            raise ProtocolError(outcome["error"])
        if not isinstance(result := outcome.get("result"), dict):
            raise NoAnswerError(UNREADABLE)
        return result

    def receive(self, message: Message) -> None:
        method, params = message.get("method"), message.get("params")
        if "method" not in message:
            self._deliver(message.get("id"), message)
        elif method == "ping" and "id" in message:
            self._send(id=message["id"], result={})
        elif "id" in message:
            error = {"code": _METHOD_NOT_FOUND, "message": "Method not found"}
            self._send(id=message["id"], error=error)
        elif method in _CHANGE_NOTICES:
            self._on_change()
        elif method == "notifications/progress" and isinstance(params, dict):
            self._deliver(params.get("progressToken"), message)

    def fail(self, number: object, cause: str, *, may_have_run: bool = True) -> None:
        """Ends the wait for this request, unless its answer has come."""
        self._deliver(number, NoAnswerError(cause, may_have_run=may_have_run))

    def end(self, cause: str) -> None:
        if not self.ended.done():
            self.ended.set_result(cause)
            self._on_end(cause)
            for number in self._inboxes:
                self.fail(number, cause)

    async def _initialize(self) -> Message:
        offer = {"protocolVersion": _HANDSHAKE_VERSIONS[0], "capabilities": {}}
        greeting = await self.request("initialize", {**offer, "clientInfo": _CLIENT})
        if greeting.get("protocolVersion") not in _HANDSHAKE_VERSIONS:
            raise NoAnswerError("it speaks a revision of MCP that toolmend doesn't know")
        self.version = greeting["protocolVersion"]
        self._send(method="notifications/initialized")
        return greeting

    async def _discover(self) -> Message:
        self.version = STATELESS_VERSION
        greeting = await self.request("server/discover", {})
        match greeting:
            case {"capabilities": {"tools": {"listChanged": True}}}:
                self._announces_changes = True
        return greeting

    def _send(self, **fields: Any) -> None:
        if not self.ended.done():
            self.transport.send({"jsonrpc": "2.0", **fields})

    def _deliver(self, number: object, arrival: Message | NoAnswerError) -> None:
        # By its text, since some servers give a number back as a string.
        if (inbox := self._inboxes.get(str(number))) is not None:
            inbox.put_nowait(arrival)
