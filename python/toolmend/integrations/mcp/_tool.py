"""A tool of an MCP server, its answer, and the event loop on which all servers live."""

import asyncio
import os
import threading
from base64 import b64decode
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from pydantic_core import from_json

from toolmend._bind import validator_of
from toolmend._lazy import cached_property
from toolmend._run import Image
from toolmend._tools import Tool
from toolmend.integrations.mcp._messages import MCPServerError, Message, write_json
from toolmend.integrations.mcp._server import Server
from toolmend.parsing import plain

T = TypeVar("T")


class Background:
    """Hands work from any thread or loop to the servers' loop."""

    def __init__(self) -> None:
        self._process = os.getpid()
        self._loop = _start_loop(self._process)

    @property
    def is_forked(self) -> bool:
        return os.getpid() != self._process

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs the work there, and blocks until it is done."""
        future = self._submit(work)
        try:
            return future.result()
        finally:
            future.cancel()  # The wait may have been interrupted.

    async def arun(self, work: Coroutine[Any, Any, T]) -> T:
        """Runs the work there, without blocking the caller's loop."""
        if asyncio.get_running_loop() is self._loop:
            return await work
        return await asyncio.wrap_future(self._submit(work))

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        if self.is_forked:
            work.close()
            raise MCPServerError("MCP connections don't survive a fork: connect in each process")
        return asyncio.run_coroutine_threadsafe(work, self._loop)


@cache
def _start_loop(process: int) -> asyncio.AbstractEventLoop:
    """Starts the servers' loop, once for each process: a fork leaves its thread behind."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="toolmend-mcp", daemon=True).start()
    return loop


class MCPOutput(str):
    """The answer as text for the model. Images and other data are named in it, not spelled out.

    `result` is the whole answer as the server sent it. Of that, `content` holds the blocks and
    `structured` the structured content, or None.
    """

    result: dict[str, Any]
    content: list[dict[str, Any]]
    structured: Any

    @property
    def images(self) -> list[Image]:
        """The pictures among the blocks, embedded resources included. A model is shown these."""
        images = []
        for block in self.content:
            match block.get("resource", block):
                case {"mimeType": str(kind), "data": data} | {"mimeType": str(kind), "blob": data}:
                    with suppress(TypeError, ValueError):  # A damaged one is still named.
                        if kind.startswith("image/"):
                            images.append(Image(b64decode(data), kind))
        return images


def read_output(result: dict[str, Any]) -> MCPOutput:
    """Reads a tool's result. Raises ValueError if it is none."""
    content, structured = result.get("content") or [], result.get("structuredContent")
    if not isinstance(content, list):
        raise ValueError('its "content" is not a list')
    lines = list(map(_describe_block, content))
    if structured is not None and not is_repeated(structured, lines):
        lines.append(write_json(structured).decode())
    output = MCPOutput("\n".join(lines))
    output.result, output.content, output.structured = result, content, structured
    return output


def _describe_block(block: Any) -> str:
    match block:
        case {"resource": {"text": str(text)}} | {"text": str(text)}:
            return text
        case {"type": str(kind), "resource": dict(body)} | ({"type": str(kind)} as body):
            return f"[{kind}: {body.get('uri') or body.get('mimeType')}]"
    raise ValueError('a block of its content has no "type"')


def is_repeated(value: Any, texts: list[str]) -> bool:
    """Whether the texts already say it: as JSON, or without the one key that servers wrap it in."""
    if any(_spells(text, value) for text in texts):
        return True
    if not (isinstance(value, dict) and len(value) == 1):
        return False
    [inner] = value.values()
    if isinstance(inner, list) and 0 < len(inner) == len(texts) and all(map(_spells, texts, inner)):
        return True
    return any(_spells(text, inner) for text in texts)


def _spells(text: str, value: Any) -> bool:
    try:
        return bool(text == value or from_json(text) == value)
    except ValueError:
        return False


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
        self.annotations: dict[str, Any] = self._get_field("annotations", dict) or {}
        self.output_schema: dict[str, Any] | None = self._get_field("outputSchema", dict)
        self._server = server
        self._spellings = server.list_spellings(definition["name"])
        description = self._get_field("description", str) or self._get_field("title", str) or ""
        name = qualify_name(namespace, definition["name"])
        read_only = self.annotations.get("readOnlyHint") is True
        # Beside that hint the protocol gives this one no meaning, and some SDKs always set it.
        destructive = None if read_only else self.annotations.get("destructiveHint")
        super().__init__(
            name,
            description,
            definition["inputSchema"],
            call,
            read_only=read_only,
            destructive=destructive if isinstance(destructive, bool) else None,
        )
        self.namespace = namespace
        self.async_function = acall

    def _get_field(self, key: str, kind: type[T]) -> T | None:
        return value if isinstance(value := self.definition.get(key), kind) else None

    async def _call(self, arguments: dict[str, Any]) -> MCPOutput:
        """Calls the tool on the servers' loop. An answer that isn't a success is raised."""
        server, name = self._server, self.definition["name"]
        result = await server.call(name, arguments)
        if result.get("resultType") not in (None, "complete"):
            raise server.make_error(f"wants further input for {name}, which toolmend can't give")
        try:
            output = read_output(result)
        except ValueError as error:
            raise server.make_error(f"ran {name}, but the answer is malformed: {error}") from None
        validator = self._output_validator
        if result.get("isError"):
            failure = server.make_error(
                f"reports that {name} failed: {output or 'it gave no reason'}"
            )
            failure.result = server.redact_value(result)
        elif validator and not validator.is_valid(plain(output.structured)):
            failure = server.make_error(f"ran {name}, but the answer doesn't fit its output schema")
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


def qualify_name(namespace: str, name: str) -> str:
    """Puts a server's prefix, if there is one, before a tool's name."""
    return f"{namespace}__{name}" if namespace else name
