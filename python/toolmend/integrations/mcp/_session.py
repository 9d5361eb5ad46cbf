"""The client's side of MCP, in both its eras, on messages as they are on the wire.

The SDK's own session would reject a whole list over one malformed tool and drop the fields that it
doesn't know. In version 1 it also never cancels a request, and knows only the older era.
"""

import asyncio
import itertools
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import toolmend
from toolmend.errors import ArgumentsError
from toolmend.integrations.mcp._messages import (
    REPEATED_KEY,
    Message,
    NoAnswerError,
    NotRunError,
    ProtocolError,
    write_json,
)
from toolmend.parsing import plain

OnProgress = Callable[[Message], Awaitable[None]]

STATELESS_VERSION = "2026-07-28"
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CONNECTION_CLOSED = "Connection closed"
LONGEST_PAUSE = 60.0

_HANDSHAKE_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_METHOD_NOT_FOUND = -32601
_CHANGE_NOTICES = (
    "notifications/tools/list_changed",
    # The list may have changed while nobody was listening.
    "notifications/subscriptions/acknowledged",
)
_PROBE_SECONDS = 3.0
_STRAY_ERROR_SECONDS = 0.5
_MAX_ROUNDS = 20
_ROUND_PAUSE = 0.02

_CLIENT = {"name": "toolmend", "version": toolmend.__version__}
_ENVELOPE = {
    VERSION_KEY: STATELESS_VERSION,
    "io.modelcontextprotocol/clientInfo": _CLIENT,
    "io.modelcontextprotocol/clientCapabilities": {},
}


class Session:
    """Requests and their answers, over one connection.

    Attributes:
        send: Takes a message and its bytes. The transport sets it, and reports
            to `receive`, `deliver` and `end`.
        warn: Logs a problem of the server's.
        version: The revision of MCP, once the greeting has settled it.
        greeting: What the server said of itself.
        is_settled: Set once the tools have been read, or the session is over.
        ended: Holds the cause once the session is over. `on_end` is then called with it.
        is_stale: Set when the server's tools may have changed.
        list_lifetime: The seconds after which the last list is to be read again, or None.
    """

    send: Callable[[Message, bytes], None]

    def __init__(self, on_end: Callable[[str], None], warn: Callable[[str], None]) -> None:
        self.warn = warn
        self.version = ""
        self.greeting: Message = {}
        self.tools: dict[str, Message] = {}
        self.is_settled = asyncio.Event()
        self.ended: asyncio.Future[str] = asyncio.Future()
        self.is_stale = asyncio.Event()
        self.list_lifetime: float | None = None
        self._on_end = on_end
        self._ids = itertools.count(1)
        self._subscription = ""
        # Each request's progress and outcome, by its id as text: some servers give back a string.
        self._inboxes: dict[str, asyncio.Queue[Message | NoAnswerError]] = {}

    async def greet(self) -> None:
        """Probes for the stateless era, and falls back on the handshake.

        An older server may ignore the probe, and a newer one may only be slow to start. So the
        probe stays open during the handshake, and its answer counts if that is rejected.
        """
        probe = asyncio.create_task(self._discover())
        await asyncio.wait([probe], timeout=_PROBE_SECONDS)
        if not self.version:
            try:
                await self.shake_hands()
            except ProtocolError:
                await probe
                if not self.version:
                    raise

    async def shake_hands(self) -> None:
        """Opens a session of the older era."""
        offer = {"protocolVersion": _HANDSHAKE_VERSIONS[0], "capabilities": {}}
        self.greeting = await self._request("initialize", {**offer, "clientInfo": _CLIENT})
        if self.greeting.get("protocolVersion") not in _HANDSHAKE_VERSIONS:
            raise NoAnswerError("it speaks a revision of MCP that toolmend doesn't know")
        self.version = self.greeting["protocolVersion"]
        self._send(method="notifications/initialized")

    async def list_tools(self) -> list[Any]:
        """Reads the entries of every page, unchecked."""
        tools: list[Any] = []
        cursors: list[Any] = []
        params: Message = {}
        while True:
            # An empty cursor is a cursor. Yet some servers end with one, and then reject it or
            # start again.
            try:
                page = await self._request("tools/list", params)
            except ProtocolError:
                if params == {"cursor": ""}:
                    return tools
                raise
            if not isinstance(page.get("tools"), list):
                raise NoAnswerError('its list of tools has no "tools"')
            tools += plain(page["tools"])
            if isinstance(ttl := page.get("ttlMs"), int | float):
                # Zero, the SDK's default, would have a toolbox that is kept open read without end.
                self.list_lifetime = max(ttl / 1000, 1) if ttl > 0 else LONGEST_PAUSE
            cursor = page.get("nextCursor")
            if cursor is None or (cursor in cursors and "" in cursors):
                return tools
            if cursor in cursors:
                raise NoAnswerError("the pages of its tool list go round in a circle")
            cursors.append(cursor)
            params = {"cursor": cursor}

    async def call_tool(self, params: Message, on_progress: OnProgress | None) -> Message:
        """Calls a tool. While the server only asks for its own state back, the call goes on."""
        meta: Message = {}
        if "opentelemetry.trace" in sys.modules:  # Otherwise there is no span to name.
            from opentelemetry.propagate import inject

            inject(meta)
        result = await self._request("tools/call", params, meta, on_progress)
        for number in range(_MAX_ROUNDS):
            if result.get("resultType") != "input_required" or result.get("inputRequests"):
                break
            if "requestState" not in result:  # The server couldn't tell this from a new call.
                break
            await asyncio.sleep(number * _ROUND_PAUSE)
            params["requestState"] = result["requestState"]
            result = await self._request("tools/call", params, meta, on_progress)
        return result

    async def listen(self) -> None:
        """Keeps a subscription to list changes open, where the protocol needs one."""
        pause = 1.0
        match self.greeting:
            case {"capabilities": {"tools": {"listChanged": True}}}:
                while self.version == STATELESS_VERSION:
                    with suppress(ProtocolError, NoAnswerError):
                        wanted = {"notifications": {"toolsListChanged": True}}
                        await self._request("subscriptions/listen", wanted)
                    await asyncio.sleep(pause)
                    pause = min(2 * pause, LONGEST_PAUSE)

    def receive(self, message: Message) -> None:
        """Hands an answer or progress to its request, and deals with any other message."""
        match message:
            case {"method": "ping", "id": number}:
                self._send(id=number, result={})
            case {"method": _, "id": number}:
                error = {"code": _METHOD_NOT_FOUND, "message": "Method not found"}
                self._send(id=number, error=error)
            case {"method": "notifications/progress", "params": {"progressToken": number}}:
                self.deliver(number, message)
            case {"method": method}:
                if method in _CHANGE_NOTICES:
                    self.is_stale.set()
            case {"id": int(number) | str(number)}:
                self.deliver(number, message)
            case {"error": {"code": code} as error} if code != _METHOD_NOT_FOUND:
                # With that code, it is how some servers answer a notification.
                cause = f"it sent an error that names no request: {ProtocolError(error)}"
                self._find_culprit(self._inboxes.keys() - {self._subscription}, cause)

    def deliver(self, number: object, arrival: Message | NoAnswerError) -> None:
        """Gives a request its progress, its answer or its failure, unless it is over."""
        if inbox := self._inboxes.get(str(number)):
            inbox.put_nowait(arrival)

    def end(self, cause: str) -> None:
        """Ends the session and every wait. The first cause stands."""
        if not self.ended.done():
            self.ended.set_result(cause)
            self._on_end(cause)
            self.is_settled.set()
            for number in self._inboxes:
                self.deliver(number, NoAnswerError(cause))

    async def _discover(self) -> None:
        """Takes up the stateless era if the server offers it, and no handshake came first."""
        with suppress(ProtocolError, NoAnswerError):
            greeting = await self._request("server/discover", {}, _ENVELOPE)
            if STATELESS_VERSION in str(greeting.get("supportedVersions")) and not self.version:
                self.version, self.greeting = STATELESS_VERSION, greeting

    async def _request(
        self,
        method: str,
        params: Message,
        meta: Message | None = None,
        on_progress: OnProgress | None = None,
    ) -> Message:
        """Sends a request once, and gives its result. If the wait is cancelled, so is it."""
        if self.ended.done():
            raise NotRunError(self.ended.result())
        number = next(self._ids)
        meta = dict(meta or {})
        if self.version == STATELESS_VERSION:
            meta |= _ENVELOPE
        if on_progress:
            meta["progressToken"] = number
        if method == "subscriptions/listen":
            self._subscription = str(number)
        self._send(id=number, method=method, params={**params, "_meta": meta} if meta else params)
        inbox = self._inboxes[str(number)] = asyncio.Queue()
        try:
            while isinstance(arrival := await inbox.get(), dict) and "method" in arrival:
                if on_progress:
                    await on_progress(arrival["params"])
        except BaseException:
            self._send(method="notifications/cancelled", params={"requestId": number})
            raise
        finally:
            del self._inboxes[str(number)]
        if isinstance(arrival, NoAnswerError):
            raise arrival
        if arrival.get("error") is not None:
            raise ProtocolError(arrival["error"])
        if not isinstance(result := arrival.get("result"), dict):
            raise NoAnswerError("it sent a message that is not valid JSON-RPC")
        if method == "tools/call" and arrival[REPEATED_KEY] is not None:
            raise NoAnswerError(f"its answer gives {arrival[REPEATED_KEY]!r:.100} two values")
        return result

    def _find_culprit(self, suspects: set[str], cause: str) -> None:
        """Fails the one of these requests that is left once the others have been answered."""

        def look() -> None:
            waiting = suspects & self._inboxes.keys()
            if len(waiting) > 1:
                self._find_culprit(waiting, cause)
            elif waiting:
                self.deliver(waiting.pop(), NoAnswerError(cause))

        asyncio.get_running_loop().call_later(_STRAY_ERROR_SECONDS, look)

    def _send(self, **fields: Any) -> None:
        try:
            content = write_json({"jsonrpc": "2.0", **fields})
        except (TypeError, ValueError, RecursionError) as error:
            raise ArgumentsError(f"The arguments can't be sent as JSON: {error}") from None
        if not self.ended.done():
            self.send(fields, content)
