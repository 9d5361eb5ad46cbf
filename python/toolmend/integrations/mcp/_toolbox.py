"""A `Toolbox` over MCP servers. The servers live on a background loop, which any caller can use."""

import asyncio
import atexit
import logging
import os
import threading
from collections.abc import AsyncIterator, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from functools import cache
from typing import Any, NoReturn, TypeVar

from toolmend._core import Tool, Toolbox
from toolmend.embeddings import Embed
from toolmend.integrations.mcp._config import Config, MCPServerError, server_entries
from toolmend.integrations.mcp._output import MCPOutput, read_output
from toolmend.integrations.mcp._server import Server

T = TypeVar("T")

CONNECT_TIMEOUT = 30.0
CALL_TIMEOUT = 120.0

logger = logging.getLogger("toolmend.mcp")


class MCPToolbox(Toolbox):
    """The tools of some MCP servers, made by `connect` or `aconnect`.

    `failures` holds the error of each server that could not be reached, by the server's name.
    """

    def __init__(self, servers: "_Servers", embed: Embed | None) -> None:
        super().__init__(servers.tools, embed=embed)
        self.failures = servers.failures
        self._servers = servers

    def close(self) -> None:
        """Ends the sessions, and waits until the servers' processes have ended."""
        self._servers.close()

    def __enter__(self) -> "MCPToolbox":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> NoReturn:
        raise TypeError("An MCPToolbox holds open connections, so it can't be pickled or copied")


def connect(
    config: Config,
    *,
    connect_timeout: float = CONNECT_TIMEOUT,
    call_timeout: float = CALL_TIMEOUT,
    embed: Embed | None = None,
) -> MCPToolbox:
    """The tools of every server of an `mcpServers` config, given as a mapping or a path.

    With several servers, each tool is named `SERVER__TOOL`. A server that fails is left out and
    logged; MCPServerError is raised if all do. Close the toolbox, or use it in a `with` block.
    """
    servers = _Servers(config, connect_timeout, call_timeout)
    try:
        servers.start().result()
        return MCPToolbox(servers, embed)
    except BaseException:
        servers.close()
        raise


@asynccontextmanager
async def aconnect(
    config: Config,
    *,
    connect_timeout: float = CONNECT_TIMEOUT,
    call_timeout: float = CALL_TIMEOUT,
    embed: Embed | None = None,
) -> AsyncIterator[MCPToolbox]:
    """`connect` for an `async with` block. Neither opening nor closing blocks the event loop."""
    servers = _Servers(config, connect_timeout, call_timeout)
    try:
        await asyncio.wrap_future(servers.start())
        yield MCPToolbox(servers, embed)
    finally:
        await asyncio.to_thread(servers.close)


class _Servers:
    """Hands work from any thread or loop to the servers."""

    def __init__(self, config: Config, connect_timeout: float, call_timeout: float) -> None:
        if not (connect_timeout > 0 and call_timeout > 0):
            raise ValueError("connect_timeout and call_timeout must be above 0")
        self._servers = [
            Server(name, entry, connect_timeout, call_timeout)
            for name, entry in server_entries(config).items()
        ]
        if not self._servers:
            raise MCPServerError("The MCP config has no server that is enabled")
        self.tools: list[Tool] = []
        self.failures: dict[str, MCPServerError] = {}
        self._process = os.getpid()
        self._loop = _background_loop(self._process)

    def start(self) -> Future[None]:
        atexit.register(self.close)
        return self._submit(self._start())

    def close(self) -> None:
        atexit.unregister(self.close)
        if os.getpid() == self._process:
            self._submit(self._close()).result()

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        if os.getpid() != self._process:
            work.close()
            raise MCPServerError("MCP connections don't survive a fork: connect in each process")
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _start(self) -> None:
        starts = (server.start() for server in self._servers)
        outcomes = await asyncio.gather(*starts, return_exceptions=True)
        for server, outcome in zip(self._servers, outcomes, strict=True):
            if isinstance(outcome, MCPServerError):
                self.failures[server.name] = outcome
            elif isinstance(outcome, BaseException):
                raise outcome
            else:
                self.tools += self._tools_of(server, outcome)
        if len(self.failures) == len(self._servers):
            raise MCPServerError("\n".join(map(str, self.failures.values())))
        for failure in self.failures.values():
            logger.warning("%s", failure)

    async def _close(self) -> None:
        await asyncio.gather(*(server.close() for server in self._servers))

    def _tools_of(self, server: Server, definitions: list[dict[str, Any]]) -> Iterator[Tool]:
        # Not only on a clash: a name must mean the same tool whichever servers are up today.
        prefix = f"{'_'.join(server.name.split())}__" if len(self._servers) > 1 else ""
        # Pages overlap when a server's list changes while it is being read.
        for name, definition in {each["name"]: each for each in definitions}.items():
            if name.strip():
                yield self._tool(prefix + name, server, definition)

    def _tool(self, name: str, server: Server, definition: dict[str, Any]) -> Tool:
        def send(arguments: dict[str, Any]) -> Future[MCPOutput]:
            return self._submit(_call(server, definition["name"], arguments))

        def call(**arguments: Any) -> MCPOutput:
            return send(arguments).result()

        async def acall(**arguments: Any) -> MCPOutput:
            return await asyncio.wrap_future(send(arguments))

        description = definition.get("description") or definition.get("title") or ""
        tool = Tool(name, description, definition["inputSchema"], call)
        tool.async_function = acall
        return tool


async def _call(server: Server, tool: str, arguments: dict[str, Any]) -> MCPOutput:
    result = await server.call(tool, arguments)
    output = read_output(result)
    if result.get("isError"):
        raise server.error(f"reports that {tool} failed: {output or 'it gave no reason'}")
    return output


@cache
def _background_loop(process: int) -> asyncio.AbstractEventLoop:
    """One for each process, since a fork leaves the loop's thread behind."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="toolmend-mcp", daemon=True).start()
    return loop
