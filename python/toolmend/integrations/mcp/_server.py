"""One server's life: connecting, following its list of tools, calling and closing."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Any

import anyio

from toolmend.integrations.mcp._config import Entry, ServerConfig
from toolmend.integrations.mcp._http import HttpSession, has_valid_headers
from toolmend.integrations.mcp._messages import (
    DisconnectedError,
    MCPServerError,
    MCPTimeoutError,
    Message,
    NoAnswerError,
    NotRunError,
    ProtocolError,
    describe_error,
)
from toolmend.integrations.mcp._session import (
    CONNECTION_CLOSED,
    LONGEST_PAUSE,
    STATELESS_VERSION,
    Session,
)
from toolmend.integrations.mcp._stdio import StdioSession

_LISTING_PAUSE = 0.05  # lest a server that announces changes without end keep the loop busy
_LONGEST_WAIT_FOR_LIST = 2.0
_MAY_HAVE_RUN = "The call was not sent again, and may have run."
_CLOSED = "it was closed"
_NOT_PROSE = ("type", "mimeType", "data", "blob")

logger = logging.getLogger("toolmend.mcp")


class Server:
    """One server of the config, over any number of sessions. Its methods run on one event loop.

    `tools` holds the definitions by name, and `known_names` also the names of tools that are left
    out or gone. `on_change` is called when either has changed.
    """

    instructions = ""
    _misconfiguration: MCPServerError | None = None
    _session: Session | None = None
    _holder: asyncio.Task[None] | None = None
    _next_start = _restart_pause = 0.0
    _is_closed = False

    def __init__(
        self,
        name: str,
        entry: Entry,
        timeouts: tuple[float, float],
        on_change: Callable[[], None],
    ) -> None:
        self.name = name
        self.prefix = "_".join(name.split())
        self.tools: dict[str, Message] = {}
        self.known_names: set[str] = set()
        self._entry = entry
        self._connect_timeout, self._call_timeout = timeouts
        self._on_change = on_change
        self._listing = asyncio.Lock()
        self._warnings: set[str] = set()
        self._greet = Session.greet

    @property
    def failure(self) -> MCPServerError | None:
        """Why the server is down, or None while it is up."""
        if self._session and self._session.ending not in ("", _CLOSED):
            return self.make_error(f"is unavailable: {self._session.ending}")
        return self._misconfiguration

    async def start(self) -> None:
        """Connects and reads the tools, unless there is a `failure`."""
        try:
            self._config = ServerConfig(self._entry)
        except MCPServerError as error:
            self._misconfiguration = MCPServerError(
                f"MCP server {self.name!r} can't start: {error}"
            )
            return
        for key in self._config.ignored:
            self.warn(f"has {key!r} in its config, which is ignored")
        session = await self._connect()
        if not session.version and session.ending == CONNECTION_CLOSED:
            # Some older servers leave if anything comes before the handshake.
            self._greet = Session.shake_hands
            await self._connect()

    async def call(self, tool: str, arguments: Message, may_resend: bool = True) -> Message:
        """Sends the call, and gives its result.

        Only if it found no session to run in is it sent again, once, over a new one.
        """
        if self._is_closed:
            raise self.make_error("is closed. The call was not sent.")
        session = await self._connect()
        if session.ending:
            raise self.make_error(f"is unavailable: {session.ending}. The call was not sent.")
        params = {"name": tool, "arguments": arguments}
        try:
            with anyio.fail_after(self._call_timeout):
                result = await session.call_tool(params)
        except TimeoutError:
            problem = f"failed: no answer within {self._call_timeout:g} seconds. {_MAY_HAVE_RUN}"
            failure = self.make_error(problem, MCPTimeoutError)
        except ProtocolError as answer:
            failure = self.make_error(f"answered with an error: {describe_error(answer)}")
            failure.protocol_error = self.redact_value(answer.error)
        except NoAnswerError as error:
            outcome = "The call did not run."
            if not isinstance(error, NotRunError) or "requestState" in params:
                outcome = _MAY_HAVE_RUN
            elif may_resend and isinstance(error, DisconnectedError):
                return await self.call(tool, arguments, may_resend=False)
            failure = self.make_error(f"failed: {error}. {outcome}")
        else:
            self._next_start = self._restart_pause = 0.0
            if session.is_stale.is_set() or self._listing.locked():
                # A tool that this call has added can be called as soon as it returns.
                refresh = session.start(self._refresh_list(session))
                await asyncio.wait([refresh], timeout=_LONGEST_WAIT_FOR_LIST)
            return result
        raise failure  # out here, since its context would hold the server's words unredacted

    async def close(self) -> None:
        """Ends the session, and returns once the server's process has ended."""
        self._is_closed = True
        if self._session and self._holder:
            self._session.end(_CLOSED)
            await self._holder

    def make_error(
        self, problem: str, kind: type[MCPServerError] = MCPServerError
    ) -> MCPServerError:
        """Makes an error that names this server, and holds none of its secrets."""
        return kind(f"MCP server {self.name!r} {self._config.redact(problem)}")

    def redact_value(self, value: Any) -> Any:
        """Copies a JSON value without this server's secrets."""
        if isinstance(value, list):
            return list(map(self.redact_value, value))
        if isinstance(value, dict):
            kept = _NOT_PROSE if "mimeType" in value else ("type",)
            return {
                key: each if key in kept else self.redact_value(each) for key, each in value.items()
            }
        return self._config.redact(value) if isinstance(value, str) else value

    def list_spellings(self, *names: str) -> list[str]:
        """Lists tools' names without and with the prefix, since a pattern may have either."""
        return [*names, *(f"{self.prefix}__{name}" for name in names)]

    def warn(self, problem: str) -> None:
        """Logs a problem once, however often the list is read."""
        if problem not in self._warnings:
            self._warnings.add(problem)
            logger.warning("%s", self.make_error(problem))

    async def _connect(self) -> Session:
        """Gives the session once it is ready or has ended, after opening a new one if it is time.

        A process is started again at once. If it then answers no call, the next start has to wait,
        each time twice as long.
        """
        now = time.monotonic()
        if not self._session or (self._session.ending and now >= self._next_start):
            if self.tools and self._config.command:
                self._restart_pause = min(2 * self._restart_pause or 1, LONGEST_PAUSE)
                self._next_start = now + self._restart_pause
            kind = HttpSession if self._config.url else StdioSession
            self._session = kind(self._config, self.warn)
            self._holder = asyncio.create_task(self._hold(self._session, self._holder))
        session = self._session
        await session.is_settled.wait()
        return session

    async def _hold(self, session: Session, previous: asyncio.Task[None] | None) -> None:
        """Opens a session's transport, and holds it until the session ends."""
        if previous:
            await previous  # Its process may still hold a port or a lock.
        seconds = self._connect_timeout
        deadline = asyncio.get_running_loop().call_later(
            seconds, session.end, f"no list of tools within {seconds:g} seconds"
        )
        try:
            async with session.open():
                await asyncio.wait([session.start(self._follow_list(session, deadline))])
                if deadline.cancelled() and self.failure:  # It had been up.
                    logger.warning("%s", self.failure)
        except Exception as error:
            session.end(describe_error(error))

    async def _follow_list(self, session: Session, deadline: asyncio.TimerHandle) -> None:
        """Greets the server and reads its list, and again when that changes or expires."""
        await self._greet(session)
        await self._read_list(session)
        deadline.cancel()
        session.is_settled.set()
        session.start(session.listen())
        while True:
            with anyio.move_on_after(session.list_lifetime):
                await session.is_stale.wait()
            session.is_stale.set()  # An expired list is as stale as a changed one.
            await self._refresh_list(session)
            await asyncio.sleep(_LISTING_PAUSE)

    async def _refresh_list(self, session: Session) -> None:
        """Returns when the changes announced so far have been read. If not, the old list stands."""
        async with self._listing:
            if session.is_stale.is_set():
                session.is_stale.clear()
                try:
                    with anyio.fail_after(self._connect_timeout):
                        await self._read_list(session)
                except Exception as error:
                    self.warn(f"didn't list its tools again: {describe_error(error)}")

    async def _read_list(self, session: Session) -> None:
        """Reads the server's tools. An entry that can't be used costs only that tool."""
        entries = await session.list_tools()
        known, tools = len(self.known_names), {}
        for number, entry in enumerate(entries, 1):
            name = entry.get("name") if isinstance(entry, dict) else None
            if not isinstance(name, str) or not name.strip():
                self.warn(f"lists a tool without a name, as number {number}; it is left out")
                continue
            self.known_names.add(name)
            if not self._config.tools.allows(self.list_spellings(name)):
                continue
            if fault := _find_fault(entry, session.version):
                self.warn(f"lists {name!r:.100} with {fault}; it is left out")
            else:
                tools[name] = entry  # Pages overlap when a list changes while it is being read.
        for pattern in self._config.tools.find_idle_patterns(
            self.list_spellings(*self.known_names)
        ):
            self.warn(f"has no tool {pattern!r}, which its config names")
        has_changed = tools != self.tools or len(self.known_names) > known
        self.tools = session.tools = tools
        if isinstance(instructions := session.greeting.get("instructions"), str):
            self.instructions = instructions
        if has_changed:
            self._on_change()


def _find_fault(entry: Message, version: str) -> str | None:
    """Says what keeps a listed tool from being called, if anything."""
    schema = entry.get("inputSchema")
    if not (isinstance(schema, dict) and isinstance(schema.get("properties") or {}, dict)):
        return 'a malformed "inputSchema"'
    if not schema.get("properties", True):
        schema["properties"] = {}  # PHP writes an empty one as [], and Go as null.
    if version == STATELESS_VERSION and not has_valid_headers(schema):
        return 'an invalid "x-mcp-header"'
    match entry:
        case {"execution": {"taskSupport": "required"}}:
            return "a need for tasks, which toolmend doesn't run"
    return None
