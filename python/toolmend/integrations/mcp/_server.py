"""One server's life: connecting, calling and closing, each within a time-out."""

import asyncio
import json
import math
from collections.abc import Mapping
from typing import Any

import anyio

from toolmend.errors import ArgumentsError
from toolmend.integrations.mcp._config import MCPServerError, ServerConfig, read_entry
from toolmend.integrations.mcp._session import (
    Session,
    describe,
    is_answer,
    log_redaction,
    open_session,
)

_CLOSING_SECONDS = 6  # the SDK gives a process 2 to leave, and 2 more after SIGTERM


class Server:
    """Every method runs on one event loop."""

    def __init__(
        self, name: str, entry: Mapping[str, Any], connect_timeout: float, call_timeout: float
    ) -> None:
        self.name = name
        self._entry = entry
        self._connect_timeout = connect_timeout
        self._call_timeout = call_timeout
        self._config = ServerConfig()
        self._links: list[_Link] = []
        self._closed = False

    async def start(self) -> list[dict[str, Any]]:
        """Connects, and gives the definitions of the server's tools."""
        try:
            self._config = read_entry(self._entry)
        except MCPServerError as error:
            raise self.error(f"can't start: {error}") from None
        return (await self._link()).definitions

    async def call(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Sends the call once. Whatever goes wrong, it is never sent again."""
        try:
            # The SDK would send NaN as null, and drop the connection over a lone surrogate.
            json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()
        except (TypeError, ValueError) as error:
            raise ArgumentsError(f"The arguments can't be sent as JSON: {error}") from None
        link = await self._link()
        request = asyncio.create_task(link.session.call_tool(tool, arguments))
        try:
            await link.wait_for(request, self._call_timeout)
        finally:
            request.cancel()
        if not request.done():
            cause = f"no answer within {self._call_timeout:g} seconds"
        elif (failure := request.exception()) is None:
            return request.result()
        elif is_answer(failure):
            raise self.error(f"answered with an error: {describe(failure)}")
        else:
            cause = describe(failure)
            # If the whole link is going down, it is about to know the cause better.
            await asyncio.wait([link.ended], timeout=0.2)
        if link.ended.done():
            cause = link.ended.result()
        raise self.error(f"failed: {cause}. The call was not sent again, and may have run.")

    async def close(self) -> None:
        """Returns once the server's process has ended."""
        self._closed = True
        for link in self._links:
            link.end("it was closed")
        await asyncio.gather(*(link.task for link in self._links))

    def error(self, problem: str) -> MCPServerError:
        return MCPServerError(f"MCP server {self.name!r} {self._config.redact(problem)}")

    async def _link(self) -> "_Link":
        if self._closed:
            raise self.error("is closed")
        log_redaction.set(self._config.redact)
        # A process is not started again: later calls may count on the state that it lost.
        if not self._links or (self._config.url and self._links[-1].ended.done()):
            closing = [link for link in self._links if not link.task.done()]
            self._links = [*closing, _Link(self._config)]
        link = self._links[-1]
        await link.wait_for(link.ready, self._connect_timeout)
        if not link.ready.done():
            link.end(f"no list of tools within {self._connect_timeout:g} seconds")
        if link.ended.done():
            raise self.error(f"is unavailable: {link.ended.result()}")
        return link


class _Link:
    """A session, held open by a task of its own: the SDK must be left by the task that entered."""

    session: Session
    definitions: list[dict[str, Any]]

    def __init__(self, config: ServerConfig) -> None:
        self.ready: asyncio.Future[None] = asyncio.Future()
        self.ended: asyncio.Future[str] = asyncio.Future()
        self._working = anyio.CancelScope()
        self._closing = anyio.CancelScope()
        self.task = asyncio.create_task(self._hold(config))

    async def wait_for(self, outcome: "asyncio.Future[Any]", seconds: float) -> None:
        """Returns when the outcome is there, the link has ended or the time is up."""
        await asyncio.wait([outcome, self.ended], timeout=seconds, return_when="FIRST_COMPLETED")

    def end(self, cause: str) -> None:
        """Stops the work at once, and leaves the SDK some time to part in good order."""
        if not self.ended.done():
            self.ended.set_result(cause)
            self._working.cancel()
            self._closing.deadline = anyio.current_time() + _CLOSING_SECONDS

    async def _hold(self, config: ServerConfig) -> None:
        try:
            with self._closing:
                async with open_session(config) as self.session:
                    with self._working:
                        await self.session.greet()
                        self.definitions = await self.session.list_tools()
                        self.ready.set_result(None)
                        await anyio.sleep(math.inf)
        except Exception as error:
            self.end(describe(error))
