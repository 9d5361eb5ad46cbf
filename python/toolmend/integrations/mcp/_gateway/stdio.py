"""The gateway's standard streams, each served by a thread of its own.

The SDK's default waits for a pool's thread three times a call, which is slower than the relaying.
"""

import asyncio
import os
import queue
import threading
from contextlib import suppress
from typing import Any

from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

_FLUSH_SECONDS = 1.0


async def serve_stdio(server: Server[Any]) -> None:
    """Returns when standard input closes."""
    lines: Any = _Lines()
    async with stdio_server(lines, lines) as (read, write):
        await server.run(read, write, server.create_initialization_options())
    await lines.aclose()


class _Lines:
    """What the SDK uses of a file."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._incoming: asyncio.Queue[str | None] = asyncio.Queue()
        self._outgoing: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        protocol = os.dup(1)
        os.dup2(2, 1)  # Whatever else prints now goes to standard error.
        self._writer = threading.Thread(target=self._write_all, args=[protocol], daemon=True)
        self._writer.start()
        threading.Thread(target=self._read_all, daemon=True).start()

    def __aiter__(self) -> "_Lines":
        return self

    async def __anext__(self) -> str:
        if (line := await self._incoming.get()) is None:
            raise StopAsyncIteration
        return line

    async def write(self, text: str) -> None:
        self._outgoing.put(text)

    async def flush(self) -> None:
        """The thread flushes each line."""

    async def aclose(self) -> None:
        self._outgoing.put(None)
        await asyncio.to_thread(self._writer.join, _FLUSH_SECONDS)

    def _read_all(self) -> None:
        # Bytes that aren't UTF-8 make the SDK reject the request, rather than run a changed one.
        with suppress(OSError), open(0, "rb", closefd=False) as file:
            for line in file:
                text = line.decode(errors="surrogateescape")
                self._loop.call_soon_threadsafe(self._incoming.put_nowait, text)
        self._loop.call_soon_threadsafe(self._incoming.put_nowait, None)

    def _write_all(self, descriptor: int) -> None:
        with suppress(OSError), open(descriptor, "wb") as file:
            for text in iter(self._outgoing.get, None):
                file.write(text.encode())
                file.flush()
