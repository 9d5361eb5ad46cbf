"""A server that is a process: its lines, and the end of it and of all that it started.

The SDK's stdio client leaves a server's children running when the server itself leaves.
"""

import asyncio
import os
import re
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from subprocess import DEVNULL
from typing import Any

import anyio
from mcp.client.stdio import get_default_environment

from toolmend.integrations.mcp._messages import Message, read_messages, split_lines
from toolmend.integrations.mcp._session import CONNECTION_CLOSED, Session, wait_until

_EXIT_POLL_SECONDS = 0.25
_MESSAGE_LINE = re.compile(rb'(?:\xef\xbb\xbf)?[\s\[]*(?:$|\{.*?"jsonrpc")')
_ANSWER_LINE = re.compile(
    rb'\{\s*(?:"result":\s*\{\s*"content"'
    rb'|(?:"id":[^,]*,\s*)?"jsonrpc":(?:[^,]*,\s*){1,2}"(?:result|error)")'
)
_BROKEN_PIPE = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)
# Its input closes when this program dies, even by SIGKILL. It then ends the server's group.
_WATCHDOG = 'read _; sleep 1; kill -s TERM -- "-$0" && sleep 1 && kill -s KILL -- "-$0"'


class StdioSession(Session):
    """Carries messages to a new process, one a line."""

    _process: Any

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Starts the process. Afterwards it is asked to leave, then terminated, then killed."""
        async with AsyncExitStack() as cleanup:
            await self._start_process(cleanup)
            self.start(self._read())
            self.start(self._watch())
            yield
            with suppress(*_BROKEN_PIPE), anyio.move_on_after(_EXIT_POLL_SECONDS):
                await self._process.stdin.aclose()
            await wait_until(self._has_left)

    async def post(self, message: Message, content: bytes) -> None:
        with suppress(*_BROKEN_PIPE):  # The end of the output, or of the process, will say so.
            async with self._writing:
                await self._process.stdin.send(content + b"\n")

    async def _start_process(self, cleanup: AsyncExitStack) -> None:
        """Starts the server, and has `cleanup` end it with all that it started."""
        config, self._writing = self.config, asyncio.Lock()
        inherited = get_default_environment() | config.env
        env = {name: value for name, value in inherited.items() if value is not None}
        # Not sys.stderr, which in a notebook is no file that a process can inherit.
        errors, cwd = sys.__stderr__ or sys.stderr, config.cwd or None
        if sys.platform == "win32":
            from mcp.os.win32 import utilities as windows

            program = windows.get_windows_executable_command(config.command)
            process = await windows.create_windows_process(program, config.args, env, errors, cwd)
            cleanup.push_async_callback(windows.terminate_windows_process_tree, process)
        else:
            process = await anyio.open_process(
                [config.command, *config.args],
                env=env,
                stderr=errors,
                cwd=cwd,
                start_new_session=True,
            )
            with suppress(OSError):  # A system may have no shell.
                watchdog = await anyio.open_process(
                    ["/bin/sh", "-c", _WATCHDOG, str(process.pid)],
                    stdout=DEVNULL,
                    stderr=DEVNULL,
                    start_new_session=True,
                )
                cleanup.push_async_callback(_end_group, watchdog)
            cleanup.push_async_callback(_end_group, process)
        self._process = process

    async def _read(self) -> None:
        """Takes each message, also one that follows a `print(..., end="")`."""
        async for line in split_lines(self._process.stdout):
            is_printed = not _MESSAGE_LINE.match(line)
            messages = list(read_messages(line))
            for message in messages:
                # A request after other words is a log's echo of ours. Our answer to it would be
                # echoed too, and pass for the server's.
                if not (is_printed and "method" in message and "id" in message):
                    self.receive(message)
            if not messages and _ANSWER_LINE.match(line):
                self.fail_unanswered("it sent an answer that is not valid JSON")
            elif is_printed:
                self.warn("prints lines that are not MCP messages")
        self.end(CONNECTION_CLOSED)

    async def _watch(self) -> None:
        """Ends the session with the process, whose output stays open while a child holds it."""
        while not self._has_left():
            await asyncio.sleep(_EXIT_POLL_SECONDS)
        await asyncio.sleep(_EXIT_POLL_SECONDS)  # Its last lines are still read.
        self.end(CONNECTION_CLOSED)

    def _has_left(self) -> bool:
        # On Windows, the SDK may give a wrapper of a Popen, which has to be asked.
        popen = getattr(self._process, "popen", None)
        return (popen.poll() if popen else self._process.returncode) is not None


async def _end_group(leader: Any) -> None:
    """Terminates a process's group, and kills what is left of it after a while."""

    def send(number: int) -> bool:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader.pid, number)
            return True
        return False

    send(signal.SIGTERM)
    if not await wait_until(lambda: not send(0)):
        send(signal.SIGKILL)
    with anyio.move_on_after(1):
        await leader.aclose()
