"""One server's life: connecting, following its list of tools, calling and closing."""

import asyncio
import json
import logging
from collections.abc import Callable
from typing import Any

from toolmend.errors import ArgumentsError
from toolmend.integrations.mcp._config import Entry, ServerConfig, read_entry
from toolmend.integrations.mcp._errors import (
    MCPServerError,
    NoAnswerError,
    ProtocolError,
    describe,
)
from toolmend.integrations.mcp._http import open_http
from toolmend.integrations.mcp._session import Message, OnProgress, Session
from toolmend.integrations.mcp._stdio import open_stdio

_CLOSED = "it was closed"
_LISTING_PAUSE = 0.05  # lest a server that announces changes without end keep the loop busy
_LONGEST_WAIT_FOR_LIST = 2.0
_NOT_PROSE = ("type", "mimeType", "data", "blob")

logger = logging.getLogger("toolmend.mcp")


class Server:
    """Every method runs on one event loop. `on_change` is called when `tools` has changed.

    `tools` holds the definitions by name, and `known_names` also the names of tools that are
    malformed or gone. `failure` says why the server is down, and is None while it is up.
    """

    def __init__(
        self,
        name: str,
        entry: Entry,
        timeouts: tuple[float, float],
        on_change: Callable[[], None],
    ) -> None:
        self.name = name
        self.tools: dict[str, Message] = {}
        self.known_names: set[str] = set()
        self.instructions = ""
        self.failure: MCPServerError | None = None
        self._entry = entry
        self._connect_timeout, self._call_timeout = timeouts
        self._on_change = on_change
        self._config = ServerConfig()
        self._links: list[_Link] = []
        self._has_started = False
        self._closed = False

    async def start(self) -> None:
        """Connects and reads the tools, or sets `failure`."""
        try:
            self._config = read_entry(self._entry)
        except MCPServerError as error:
            self.failure = self.error(f"can't start: {error}")
        else:
            await self._link()
            self._has_started = True

    async def call(
        self, tool: str, arguments: dict[str, Any], on_progress: OnProgress | None
    ) -> Message:
        """Sends the call once. Whatever goes wrong, it is never sent again."""
        try:
            json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()
        except (TypeError, ValueError) as error:
            raise ArgumentsError(f"The arguments can't be sent as JSON: {error}") from None
        link = None if self._closed else await self._link()
        if link is None or link.session.ended.done():
            state = (
                "is closed" if link is None else f"is unavailable: {link.session.ended.result()}"
            )
            raise self.error(f"{state}. The call was not sent.")
        params = {"name": tool, "arguments": arguments}
        try:
            result = await link.session.request(
                "tools/call", params, self._call_timeout, on_progress
            )
        except ProtocolError as answer:
            failure = self.error(f"answered with an error: {describe(answer)}")
            failure.protocol_error = {
                key: self.redacted(each) for key, each in answer.error.items()
            }
        except NoAnswerError as error:
            outcome = (
                "was not sent again, and may have run" if error.may_have_run else "did not run"
            )
            failure = self.error(f"failed: {error}. The call {outcome}.")
        else:
            # A tool that this call has added can be called as soon as it returns.
            await link.wait_for_list()
            return result
        raise failure  # out here, since its context would hold the server's words unredacted

    async def close(self) -> None:
        """Returns once the server's process has ended."""
        self._closed = True
        for link in self._links:
            link.session.end(_CLOSED)
        await asyncio.gather(*(link.task for link in self._links))

    def error(self, problem: str) -> MCPServerError:
        return MCPServerError(f"MCP server {self.name!r} {self._config.redact(problem)}")

    def redacted(self, value: Any) -> Any:
        """A JSON value without this server's secrets."""
        if isinstance(value, list):
            return [self.redacted(each) for each in value]
        if isinstance(value, dict):
            kept = _NOT_PROSE if "mimeType" in value else ("type",)
            return {
                key: each if key in kept else self.redacted(each) for key, each in value.items()
            }
        return self._config.redact(value) if isinstance(value, str) else value

    async def _link(self) -> "_Link":
        # A process is not started again: later calls may count on the state that it lost.
        if not self._links or (self._config.url and self._links[-1].session.ended.done()):
            closing = [link for link in self._links if not link.task.done()]
            self._links = [*closing, _Link(self, self._config, self._connect_timeout)]
        link = self._links[-1]
        if not link.settled.is_set():
            await link.settled.wait()
        return link

    def take_list(self, session: Session, entries: list[Any]) -> None:
        """Makes these the server's tools. A malformed entry costs only that tool."""
        if session.ended.done():
            return
        known, tools = len(self.known_names), {}
        for number, entry in enumerate(entries, 1):
            name = entry.get("name") if isinstance(entry, dict) else None
            if not isinstance(name, str) or not name.strip():
                self.warn(f"lists a tool without a name, as number {number}; it is left out")
                continue
            self.known_names.add(name)
            schema = entry.get("inputSchema")
            if isinstance(schema, dict) and not schema.get("properties", True):
                schema["properties"] = {}  # PHP writes an empty one as [], and Go as null.
            if isinstance(schema, dict) and isinstance(schema.get("properties", {}), dict):
                tools[name] = entry  # Pages overlap when a list changes while it is being read.
            else:
                self.warn(f'lists {name!r:.100} with a malformed "inputSchema"; it is left out')
        has_changed = tools != self.tools or len(self.known_names) > known
        self.tools = session.tools = tools
        self.instructions, self.failure = session.instructions, None
        if has_changed:
            self._on_change()

    def take_failure(self, cause: str) -> None:
        if not self._closed:
            was_up = self._has_started and self.failure is None
            self.failure = self.error(f"is unavailable: {cause}")
            if was_up:
                logger.warning("%s", self.failure)

    def warn(self, problem: str) -> None:
        logger.warning("%s", self.error(problem))


class _Link:
    """A session, held open by a task of its own. `settled` is set when it is ready or has ended."""

    def __init__(self, server: Server, config: ServerConfig, timeout: float) -> None:
        self.session = Session(self._note_change, self._note_end)
        self.settled = asyncio.Event()
        self._server = server
        self._timeout = timeout
        self._is_stale = asyncio.Event()
        self._next_list: asyncio.Future[None] | None = None
        self._deadline = asyncio.get_running_loop().call_later(
            timeout, self.session.end, f"no list of tools within {timeout:g} seconds"
        )
        self.task = asyncio.create_task(self._hold(config))

    async def wait_for_list(self) -> None:
        """Returns when the changes that the server has announced so far have been read."""
        if self._next_list and not self._next_list.done():
            awaited: list[asyncio.Future[Any]] = [self._next_list, self.session.ended]
            await asyncio.wait(
                awaited, timeout=_LONGEST_WAIT_FOR_LIST, return_when="FIRST_COMPLETED"
            )

    def _note_change(self) -> None:
        if not self._is_stale.is_set():
            self._next_list = asyncio.Future()
            self._is_stale.set()

    def _note_end(self, cause: str) -> None:
        self._deadline.cancel()
        self._server.take_failure(cause)
        self.settled.set()

    async def _hold(self, config: ServerConfig) -> None:
        session, name = self.session, self._server.name
        opening = open_http(config, session) if config.url else open_stdio(config, session, name)
        try:
            async with opening as session.transport:
                await self._work()
        except Exception as error:
            session.end(describe(error))

    async def _work(self) -> None:
        session, tasks = self.session, []
        try:
            await session.greet()
            tasks.append(asyncio.create_task(session.listen()))
            self._server.take_list(session, await session.list_tools())
            self._deadline.cancel()
            self.settled.set()
            tasks.append(asyncio.create_task(self._follow_list()))
            await asyncio.wait([session.ended])
        except Exception as error:
            session.end(describe(error))
        finally:
            for task in tasks:
                task.cancel()

    async def _follow_list(self) -> None:
        while await self._is_stale.wait():
            self._is_stale.clear()
            read = self._next_list
            try:
                entries = await asyncio.wait_for(self.session.list_tools(), self._timeout)
                self._server.take_list(self.session, entries)
            except Exception as error:  # The old list stands, and the next change is read.
                self._server.warn(f"changed its tools, but didn't list them: {describe(error)}")
            if read:
                read.set_result(None)
            await asyncio.sleep(_LISTING_PAUSE)
