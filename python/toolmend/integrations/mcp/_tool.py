"""A tool of an MCP server, and the event loop on which all servers live."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextvars import ContextVar
from functools import cache, cached_property
from typing import Any, TypeVar

from toolmend._bind import validator_of
from toolmend._core import Tool
from toolmend.integrations.mcp._errors import MCPServerError
from toolmend.integrations.mcp._output import MCPOutput, read_output
from toolmend.integrations.mcp._server import Server
from toolmend.integrations.mcp._session import Message, OnProgress

T = TypeVar("T")

progress_listener: ContextVar[OnProgress | None] = ContextVar("progress_listener", default=None)
"""Gets the progress of the calls that are made in this context."""


class Background:
    """Hands work from any thread or loop to the servers' loop."""

    def __init__(self) -> None:
        self._process = os.getpid()
        self._loop = _loop_of(self._process)

    @property
    def is_forked(self) -> bool:
        return os.getpid() != self._process

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        future = self._submit(work)
        try:
            return future.result()
        finally:
            future.cancel()  # The wait may have been interrupted.

    async def arun(self, work: Coroutine[Any, Any, T]) -> T:
        if asyncio.get_running_loop() is self._loop:
            return await work
        return await asyncio.wrap_future(self._submit(work))

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        if self.is_forked:
            work.close()
            raise MCPServerError("MCP connections don't survive a fork: connect in each process")
        return asyncio.run_coroutine_threadsafe(work, self._loop)


@cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    """One for each process, since a fork leaves the loop's thread behind."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="toolmend-mcp", daemon=True).start()
    return loop


class MCPTool(Tool):
    """A tool of the server that the config names `server`.

    `definition` is its entry as the server listed it. Of that, `annotations` holds the server's
    hints, such as `readOnlyHint`, and `output_schema` the schema of its structured content or None.
    """

    def __init__(
        self, namespace: str, server: Server, definition: Message, background: Background
    ) -> None:
        def call(**arguments: Any) -> MCPOutput:
            return background.run(self._call(arguments))

        async def acall(**arguments: Any) -> MCPOutput:
            return await background.arun(self._call(arguments))

        self.definition = definition
        self.server = server.name
        self.annotations: dict[str, Any] = self._field("annotations", dict) or {}
        self.output_schema: dict[str, Any] | None = self._field("outputSchema", dict)
        self._server = server
        description = self._field("description", str) or self._field("title", str) or ""
        name = qualified(namespace, definition["name"])
        super().__init__(name, description, definition["inputSchema"], call)
        self.namespace = namespace
        self.async_function = acall

    def _field(self, key: str, kind: type[T]) -> T | None:
        return value if isinstance(value := self.definition.get(key), kind) else None

    async def _call(self, arguments: dict[str, Any]) -> MCPOutput:
        server, name = self._server, self.definition["name"]
        result = await server.call(name, arguments, progress_listener.get())
        if result.get("resultType") not in (None, "complete"):
            raise server.error(f"wants further input for {name}, which toolmend can't give")
        try:
            output = read_output(result)
        except ValueError as error:
            raise server.error(f"ran {name}, but the answer is malformed: {error}") from None
        if result.get("isError"):
            failure = server.error(f"reports that {name} failed: {output or 'it gave no reason'}")
            failure.result = server.redacted(result)
        elif self._output_validator and not self._output_validator.is_valid(output.structured):
            failure = server.error(f"ran {name}, but the answer doesn't fit its output schema")
            failure.result = result
        else:
            return output
        raise failure

    @cached_property
    def _output_validator(self) -> Any:
        try:
            return self.output_schema and validator_of(self.output_schema)
        except ValueError:  # An invalid schema says nothing against an answer.
            return None


def qualified(namespace: str, name: str) -> str:
    return f"{namespace}__{name}" if namespace else name
