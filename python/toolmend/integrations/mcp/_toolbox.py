"""A `Toolbox` over MCP servers, which follows the changes of their lists."""

import asyncio
import atexit
import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import NoReturn

from toolmend._tools import Catalogue
from toolmend.embeddings import Embed
from toolmend.integrations.mcp._config import Config, read_entries
from toolmend.integrations.mcp._messages import MCPServerError
from toolmend.integrations.mcp._server import Server, logger
from toolmend.integrations.mcp._tool import Background, MCPTool, qualify_name
from toolmend.names import fold
from toolmend.toolbox import Toolbox

CONNECT_TIMEOUT = 30.0
CALL_TIMEOUT = 120.0


class MCPToolbox(Toolbox):
    """The `MCPTool`s of some servers, made by `connect` or `aconnect`.

    Unlike other toolboxes it changes: it holds the tools that the servers listed last.
    """

    def __init__(self, config: Config, timeouts: tuple[float, float], embed: Embed | None) -> None:
        if not all(seconds > 0 for seconds in timeouts):
            raise ValueError("connect_timeout and call_timeout must be above 0")
        entries = read_entries(config)
        if not entries:
            raise MCPServerError("The MCP config has no server that is enabled")
        super().__init__([])
        self._servers = [Server(*each, timeouts, self._take_change) for each in entries.items()]
        _check_prefixes(self._servers)
        self._embed = embed
        self._background = Background()
        self._has_started = False
        self._on_change: Callable[[], None] = lambda: None

    @property
    def failures(self) -> dict[str, MCPServerError]:
        """The error of each server that is down now, by the server's name."""
        return {each.name: failure for each in self._servers if (failure := each.failure)}

    @property
    def instructions(self) -> dict[str, str]:
        """What servers say of how their tools should be used, by the server's name."""
        return {each.name: each.instructions for each in self._servers if each.instructions}

    def close(self) -> None:
        """Ends the sessions, and waits until the servers' processes have ended."""
        atexit.unregister(self.close)
        if not self._background.is_forked:
            self._background.run(self._close())

    def __enter__(self) -> "MCPToolbox":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> NoReturn:
        raise TypeError("An MCPToolbox holds open connections, so it can't be pickled or copied")

    async def _start(self) -> None:
        atexit.register(self.close)
        await asyncio.gather(*(server.start() for server in self._servers))
        if len(self.failures) == len(self._servers):
            raise MCPServerError("; ".join(map(str, self.failures.values())))
        for failure in self.failures.values():
            logger.warning("%s", failure)
        self._has_started = True
        self._take_change()

    async def _close(self) -> None:
        await asyncio.gather(*(server.close() for server in self._servers))

    def _take_change(self) -> None:
        """Swaps the catalogue for one of the latest lists. A plan under way keeps the old one."""
        if not self._has_started:
            return
        tools, absent = [], []
        for server in self._servers:
            # It rests on the config alone, never on which servers are up.
            namespace = server.prefix if len(self._servers) > 1 else ""
            for definition in server.tools.values():
                tools.append(MCPTool(namespace, server, definition, self._background))
            # A tool that is left out or gone must not pass for a neighbour.
            for name in server.known_names - server.tools.keys():
                absent.append(qualify_name(namespace, name))
        if not (absent or self.failures):
            # With every list whole, a bare name that fits one tool can't be meant for another.
            for tool in tools:
                tool.namespace = ""
        self._catalogue = Catalogue(tools, embed=self._embed, reserved=absent)
        self._on_change()


def connect(
    config: Config,
    *,
    connect_timeout: float = CONNECT_TIMEOUT,
    call_timeout: float = CALL_TIMEOUT,
    embed: Embed | None = None,
) -> MCPToolbox:
    """Gives the tools of every server of an `mcpServers` config, given as a mapping or a path.

    With several servers, each tool is named `SERVER__TOOL`. A server that fails is left out and
    logged; MCPServerError is raised if all do. Close the toolbox, or use it in a `with` block.

    A server has `connect_timeout` seconds to start and list its tools, and `call_timeout` seconds
    to answer a call. `embed` is as for `Toolbox`.
    """
    toolbox = MCPToolbox(config, (connect_timeout, call_timeout), embed)
    try:
        toolbox._background.run(toolbox._start())
    except BaseException:
        toolbox.close()
        raise
    return toolbox


@asynccontextmanager
async def aconnect(
    config: Config,
    *,
    connect_timeout: float = CONNECT_TIMEOUT,
    call_timeout: float = CALL_TIMEOUT,
    embed: Embed | None = None,
) -> AsyncIterator[MCPToolbox]:
    """`connect` for an `async with` block. Neither opening nor closing blocks the event loop."""
    toolbox = MCPToolbox(config, (connect_timeout, call_timeout), embed)
    try:
        await toolbox._background.arun(toolbox._start())
        yield toolbox
    finally:
        await asyncio.to_thread(toolbox.close)


def _check_prefixes(servers: list[Server]) -> None:
    """Raises MCPServerError unless a tool's name will show which of several servers it is from."""
    for one, other in itertools.permutations(servers, 2):
        if not fold(one.prefix):
            raise MCPServerError(f"The MCP server name {one.name!r} needs a letter or a digit")
        if fold(one.prefix) == fold(other.prefix) or other.prefix.startswith(f"{one.prefix}__"):
            raise MCPServerError(
                f"The tools of MCP servers {one.name!r} and {other.name!r} can't be told apart: "
                "rename one"
            )
