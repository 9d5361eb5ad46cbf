"""A server that is a process: its lines, and the end of it and of all that it started.

The SDK's stdio client leaves a server's children running when the server itself leaves.
"""

import asyncio
import json
import logging
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from mcp.client.stdio import get_default_environment
from pydantic_core import from_json

from toolmend.integrations.mcp._config import ServerConfig
from toolmend.integrations.mcp._errors import UNREADABLE
from toolmend.integrations.mcp._session import Message, Session

_GRACE_SECONDS = 2.0
_EXIT_POLL_SECONDS = 0.25
_CLOSED = "Connection closed"
_BROKEN_PIPE = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)
# Its input closes when this program dies, even by SIGKILL. It then ends the server's group.
_WATCHDOG = 'read _; sleep 1; kill -s TERM -- "-$0" && sleep 1 && kill -s KILL -- "-$0"'

logger = logging.getLogger("toolmend.mcp")


class Stdio:
    """One message a line, each way."""

    def __init__(self, process: Any, session: Session, name: str) -> None:
        self._process = process
        self._session = session
        self._name = name
        self._outbox: asyncio.Queue[bytes] = asyncio.Queue()
        self._has_warned = False

    def send(self, message: Message) -> None:
        self._outbox.put_nowait(json.dumps(message, separators=(",", ":")).encode() + b"\n")

    async def write(self) -> None:
        with suppress(*_BROKEN_PIPE):
            while True:
                await self._process.stdin.send(await self._outbox.get())

    async def read(self) -> None:
        pieces: list[bytes] = []
        with suppress(*_BROKEN_PIPE):
            async for chunk in self._process.stdout:
                *line_ends, rest = chunk.split(b"\n")
                for end in line_ends:
                    self._read_line(b"".join([*pieces, end]))
                    pieces = []
                pieces.append(rest)
        self._read_line(b"".join(pieces))
        self._session.end(_CLOSED)

    async def watch(self) -> None:
        """A dead server's output stays open for as long as a child of it holds the pipe."""
        while not _has_left(self._process):
            await asyncio.sleep(_EXIT_POLL_SECONDS)
        await asyncio.sleep(_EXIT_POLL_SECONDS)  # Its last lines are still read.
        self._session.end(_CLOSED)

    def _read_line(self, line: bytes) -> None:
        try:
            value = from_json(line)
        except ValueError:
            value = self._salvage(line)
        for message in value if isinstance(value, list) else [value]:
            if isinstance(message, dict) and "jsonrpc" in message:
                self._session.receive(message)
            elif line.strip() and not self._has_warned:
                self._has_warned = True
                logger.warning("MCP server %r prints lines that are not MCP messages", self._name)

    def _salvage(self, line: bytes) -> Any:
        """The line's value, with what isn't Unicode replaced, so that it can be sent on."""
        value = None
        try:
            value = json.loads(line.decode("utf-8-sig", "replace"))
            return from_json(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
        except (ValueError, RecursionError):
            if isinstance(value, dict) and "method" not in value:
                self._session.fail(value.get("id"), UNREADABLE)
            return None


@asynccontextmanager
async def open_stdio(config: ServerConfig, session: Session, name: str) -> AsyncIterator[Stdio]:
    """Starts the process. Afterwards it is asked to leave, then terminated, then killed."""
    async with _process_tree(config) as process:
        stdio = Stdio(process, session, name)
        tasks = [asyncio.create_task(work()) for work in (stdio.write, stdio.read, stdio.watch)]
        try:
            yield stdio
        finally:
            with suppress(*_BROKEN_PIPE), anyio.move_on_after(_EXIT_POLL_SECONDS):
                await process.stdin.aclose()
            await _wait_until(lambda: _has_left(process))
            for task in tasks:
                task.cancel()


@asynccontextmanager
async def _process_tree(config: ServerConfig) -> AsyncIterator[Any]:
    inherited = get_default_environment() | config.env
    env = {name: value for name, value in inherited.items() if value is not None}
    # Not sys.stderr, which in a notebook is no file that a process can inherit.
    errors, cwd = sys.__stderr__ or sys.stderr, config.cwd or None
    if sys.platform == "win32":
        from mcp.os.win32 import utilities as windows

        program = windows.get_windows_executable_command(config.command)
        process = await windows.create_windows_process(program, config.args, env, errors, cwd)
        try:
            yield process
        finally:
            await windows.terminate_windows_process_tree(process)
    else:
        process = await anyio.open_process(
            [config.command, *config.args], env=env, stderr=errors, cwd=cwd, start_new_session=True
        )
        watchdog = None
        try:
            with suppress(OSError):  # A system may have no shell.
                watchdog = await anyio.open_process(
                    ["/bin/sh", "-c", _WATCHDOG, str(process.pid)],
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
            yield process
        finally:
            _signal_group(process.pid, signal.SIGTERM)
            if not await _wait_until(lambda: not _signal_group(process.pid, 0)):
                _signal_group(process.pid, signal.SIGKILL)
            if watchdog:
                _signal_group(watchdog.pid, signal.SIGKILL)
                await watchdog.aclose()
            with anyio.move_on_after(_GRACE_SECONDS):
                await process.aclose()


def _has_left(process: Any) -> bool:
    # On Windows, the SDK may give a wrapper of a Popen, which has to be asked.
    popen = getattr(process, "popen", None)
    return (popen.poll() if popen else process.returncode) is not None


def _signal_group(leader: int, number: int) -> bool:
    """Whether the group still has a process."""
    try:
        os.killpg(leader, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


async def _wait_until(condition: Callable[[], bool]) -> bool:
    with anyio.move_on_after(_GRACE_SECONDS):
        while not condition():
            await asyncio.sleep(0.01)
    return condition()
