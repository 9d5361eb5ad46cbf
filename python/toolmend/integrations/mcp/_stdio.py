"""A server that is a process: its lines, and the end of it and of all that it started.

The SDK's stdio client leaves a server's children running when the server itself leaves.
"""

import asyncio
import os
import re
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from mcp.client.stdio import get_default_environment

from toolmend.integrations.mcp._config import ServerConfig
from toolmend.integrations.mcp._messages import describe_error, read_messages, split_lines
from toolmend.integrations.mcp._session import CONNECTION_CLOSED, Session

_GRACE_SECONDS = 2.0
_EXIT_POLL_SECONDS = 0.25
_MESSAGE_LINE = re.compile(rb'(?:\xef\xbb\xbf)?[\s\[]*(?:$|\{.*?"jsonrpc")')
_BROKEN_PIPE = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)
# Its input closes when this program dies, even by SIGKILL. It then ends the server's group.
_WATCHDOG = 'read _; sleep 1; kill -s TERM -- "-$0" && sleep 1 && kill -s KILL -- "-$0"'


@asynccontextmanager
async def open_stdio(config: ServerConfig, session: Session) -> AsyncIterator[None]:
    """Carries a session's messages to a new process, one a line.

    Afterwards the process is asked to leave, then terminated, then killed.
    """
    outbox: asyncio.Queue[bytes] = asyncio.Queue()
    session.send = lambda _, content: outbox.put_nowait(content + b"\n")
    async with _start_process_tree(config) as process:
        work = _write(process, outbox), _read(process, session), _watch(process, session)
        tasks = list(map(asyncio.create_task, work))
        try:
            yield
        finally:
            with suppress(*_BROKEN_PIPE), anyio.move_on_after(_EXIT_POLL_SECONDS):
                await process.stdin.aclose()
            await _wait_until(lambda: _has_left(process))
            for task in tasks:
                task.cancel()


async def _write(process: Any, outbox: asyncio.Queue[bytes]) -> None:
    with suppress(*_BROKEN_PIPE):
        while True:
            await process.stdin.send(await outbox.get())


async def _read(process: Any, session: Session) -> None:
    """Hands the session each message, also one that follows a `print(..., end="")`."""
    try:
        async for line in split_lines(process.stdout):
            is_printed = not _MESSAGE_LINE.match(line)
            for message in read_messages(line):
                # A request after other words is a log's echo of ours. Our answer to it would be
                # echoed too, and pass for the server's.
                if not (is_printed and "method" in message and "id" in message):
                    session.receive(message)
            if is_printed:
                session.warn("prints lines that are not MCP messages")
    except Exception as error:
        session.end(describe_error(error))
    session.end(CONNECTION_CLOSED)


async def _watch(process: Any, session: Session) -> None:
    """Ends the session with the process, whose output stays open while a child holds the pipe."""
    while not _has_left(process):
        await asyncio.sleep(_EXIT_POLL_SECONDS)
    await asyncio.sleep(_EXIT_POLL_SECONDS)  # Its last lines are still read.
    session.end(CONNECTION_CLOSED)


@asynccontextmanager
async def _start_process_tree(config: ServerConfig) -> AsyncIterator[Any]:
    """Starts the server, and afterwards ends it with all that it started."""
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
    """Signals a process group, and says whether it still has a process."""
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
