"""The client's side of MCP, in both its eras, on messages as they are on the wire.

The SDK's own session would reject a whole list over one malformed tool and drop the fields that it
doesn't know. In version 1 it also never cancels a request, and knows only the older era.
"""

import asyncio
import itertools
import sys
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, suppress
from contextvars import ContextVar
from typing import Any

import anyio

import toolmend
from toolmend.errors import ArgumentsError
from toolmend.integrations.mcp._config import ServerConfig
from toolmend.integrations.mcp._messages import (
    REPEATED_KEY,
    DisconnectedError,
    Message,
    NoAnswerError,
    NotRunError,
    ProtocolError,
    describe_error,
    write_json,
)
from toolmend.parsing import plain

progress_listener: ContextVar[Callable[[Message], Awaitable[None]]] = ContextVar("listener")
"""Gets the progress of the calls that are made in this context."""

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
_GRACE_SECONDS = 2.0
_MAX_ROUNDS = 20
_ROUND_PAUSE = 0.02

_CLIENT = {"name": "toolmend", "version": toolmend.__version__}
_ENVELOPE = {
    VERSION_KEY: STATELESS_VERSION,
    "io.modelcontextprotocol/clientInfo": _CLIENT,
    "io.modelcontextprotocol/clientCapabilities": {},
}


class Session(ABC):
    """Requests and their answers, over one connection. A subclass carries them.

    Attributes:
        warn: Logs a problem of the server's.
        version: The revision of MCP, once the greeting has settled it.
        greeting: What the server said of itself.
        is_settled: Set once the tools have been read, or the session is over.
        ending: The cause, once the session is over.
        is_stale: Set when the server's tools may have changed.
        list_lifetime: The seconds after which the last list is to be read again, or None.
    """

    version = ending = _subscription = ""
    list_lifetime: float | None = None

    def __init__(self, config: ServerConfig, warn: Callable[[str], None]) -> None:
        self.config = config
        self.warn = warn
        self.greeting: Message = {}
        self.tools: dict[str, Message] = {}
        self.is_settled = asyncio.Event()
        self.is_stale = asyncio.Event()
        self._ids = itertools.count(1)
        self._tasks: set[asyncio.Task[None]] = set()
        # Each request's progress and outcome, by its id as text: some servers give back a string.
        self._inboxes: dict[str, asyncio.Queue[Message | NoAnswerError]] = {}

    @abstractmethod
    def open(self) -> AbstractAsyncContextManager[None]:
        """Holds the connection open."""

    @abstractmethod
    async def post(self, message: Message, content: bytes) -> None:
        """Sends a message's bytes. What comes back goes to `receive`, `deliver` and `end`."""

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Does some work until the session ends. If the work fails, it ends the session."""

        def finish(task: asyncio.Task[None]) -> None:
            self._tasks.remove(task)
            if not task.cancelled() and (error := task.exception()):
                self.end(describe_error(error))

        task = asyncio.create_task(work)
        task.add_done_callback(finish)
        self._tasks.add(task)
        if self.ending:
            task.cancel()
        return task

    async def greet(self) -> None:
        """Probes for the stateless era, and falls back on the handshake.

        An older server may ignore the probe, and a newer one may only be slow to start. So the
        probe stays open during the handshake, and its answer counts if that is rejected.
        """
        probe = self.start(self._discover())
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
        await self._send(method="notifications/initialized")  # No request may overtake it.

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

    async def call_tool(self, params: Message) -> Message:
        """Calls a tool. While the server only asks for its own state back, the call goes on."""
        for number in range(_MAX_ROUNDS + 1):
            result = await self._request("tools/call", params)
            match result:
                # Without a state, the server couldn't tell the next round from a new call.
                case {"resultType": "input_required", "requestState": state} if not result.get(
                    "inputRequests"
                ):
                    params["requestState"] = state
                    await asyncio.sleep(number * _ROUND_PAUSE)
                case _:
                    break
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
                self.fail_unanswered(
                    f"it sent an error that names no request: {ProtocolError(error)}"
                )

    def deliver(self, number: object, arrival: Message | NoAnswerError) -> None:
        """Gives a request its progress, its answer or its failure, unless it is over."""
        if inbox := self._inboxes.get(str(number)):
            inbox.put_nowait(arrival)

    def fail_unanswered(self, cause: str) -> None:
        """Fails the one request under way that is left once the others have been answered."""
        suspects = self._inboxes.keys() - {self._subscription}

        async def wait_for_culprit() -> None:
            await asyncio.sleep(_STRAY_ERROR_SECONDS)
            while len(waiting := suspects & self._inboxes.keys()) > 1:
                await asyncio.sleep(_STRAY_ERROR_SECONDS)
            for number in waiting:
                self.deliver(number, NoAnswerError(cause))

        self.start(wait_for_culprit())

    def end(self, cause: str) -> None:
        """Ends the session, its work and every wait. The first cause stands."""
        if not self.ending:
            self.ending = cause
            self.is_settled.set()
            for number in self._inboxes:
                self.deliver(number, NoAnswerError(cause))
            for task in self._tasks:
                task.cancel()

    async def _discover(self) -> None:
        """Takes up the stateless era if the server offers it, and no handshake came first."""
        with suppress(ProtocolError, NoAnswerError):
            greeting = await self._request("server/discover", {})
            if STATELESS_VERSION in str(greeting.get("supportedVersions")) and not self.version:
                self.version, self.greeting = STATELESS_VERSION, greeting

    async def _request(self, method: str, params: Message) -> Message:
        """Sends a request once, and gives its result. If the wait is cancelled, so is it."""
        if self.ending:
            raise NotRunError(self.ending)
        number, on_progress = next(self._ids), None
        meta: Message = {}
        if method == "tools/call":
            if on_progress := progress_listener.get(None):
                meta["progressToken"] = number
            if "opentelemetry.trace" in sys.modules:  # Otherwise there is no span to name.
                from opentelemetry.propagate import inject

                inject(meta)
        elif method == "subscriptions/listen":
            self._subscription = str(number)
        if self.version == STATELESS_VERSION or method == "server/discover":
            meta |= _ENVELOPE
        if meta:
            params = {**params, "_meta": meta}
        posting = self._send(id=number, method=method, params=params)
        inbox = self._inboxes[str(number)] = asyncio.Queue()
        try:
            while isinstance(arrival := await inbox.get(), dict) and "method" in arrival:
                if on_progress:
                    await on_progress(arrival["params"])
        except BaseException:
            posting.cancel()
            self._send(method="notifications/cancelled", params={"requestId": number})
            raise
        finally:
            del self._inboxes[str(number)]
        if isinstance(arrival, DisconnectedError):
            # The other requests may be about to hear that they didn't run either.
            await wait_until(lambda: not self._inboxes)
            self.end(str(arrival))
        if isinstance(arrival, NoAnswerError):
            raise arrival
        if arrival.get("error") is not None:
            raise ProtocolError(arrival["error"])
        if not isinstance(result := arrival.get("result"), dict):
            raise NoAnswerError("it sent a message that is not valid JSON-RPC")
        if method == "tools/call" and arrival.get(REPEATED_KEY) is not None:
            raise NoAnswerError(f"its answer gives {arrival[REPEATED_KEY]!r:.100} two values")
        return result

    def _send(self, **fields: Any) -> asyncio.Task[None]:
        try:
            content = write_json({"jsonrpc": "2.0", **fields})
        except (TypeError, ValueError, RecursionError) as error:
            raise ArgumentsError(f"The arguments can't be sent as JSON: {error}") from None
        return self.start(self.post(fields, content))


async def wait_until(condition: Callable[[], bool]) -> bool:
    """Waits a short while for a condition, and says whether it holds."""
    with anyio.move_on_after(_GRACE_SECONDS):
        while not condition():
            await asyncio.sleep(0.01)
    return condition()
