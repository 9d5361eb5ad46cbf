"""A server at a URL, through the SDK's streamable HTTP transport of version 1.30 or 2."""

import asyncio
import base64
import inspect
import json
import logging
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Any

import anyio
from mcp import types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client
from mcp.shared.message import SessionMessage
from pydantic import TypeAdapter

from toolmend.integrations.mcp._config import ServerConfig
from toolmend.integrations.mcp._errors import UNREADABLE, describe, innermost
from toolmend.integrations.mcp._session import STATELESS_VERSION, Message, Session

_CLOSING_SECONDS = 3
_PARSE_ERROR = -32700
# With these, a server turns a request away before it acts. After any other, the call may have run.
_REJECTIONS = frozenset({400, 401, 403, 404, 405, 406, 413, 415, 429})
# The protocol says 404 for a session that has expired; many servers say 400.
_SESSION_LOST = frozenset({400, 404})
_PLAIN_HEADER = re.compile(r"(?!=\?base64\?.*\?=$)([!-~]([ -~]*[!-~])?)?")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)

_MESSAGE: TypeAdapter[Any] = TypeAdapter(types.JSONRPCMessage)
# Version 2 would refuse an answer of over a megabyte, such as a screenshot.
_OPTIONS: dict[str, Any] = dict.fromkeys(
    {"max_sse_event_size"} & inspect.signature(streamable_http_client).parameters.keys()
)

log_redaction: ContextVar[Callable[[str], str]] = ContextVar("log_redaction")


class HTTP:
    """A session's messages share one of the SDK's transports. A stateless request has its own,
    because closing it is how such a request is cancelled.
    """

    def __init__(self, config: ServerConfig, client: Any, session: Session) -> None:
        self._config = config
        self._client = client
        self._session = session
        self._shared = self._start_line(None)
        self._own: dict[int, _Line] = {}
        client.timeout = None  # the caller's time-outs apply
        client.event_hooks = {"request": [self._before_post], "response": [self._after_post]}

    def send(self, message: Message) -> None:
        if self._session.version != STATELESS_VERSION:
            self._shared.outbox.put_nowait(message)
        elif "id" in message and "method" in message:
            number = message["id"]
            line = self._own[number] = self._start_line(number)
            line.task.add_done_callback(lambda _: self._own.pop(number))
            line.outbox.put_nowait(message)
        elif cancelled := self._own.get(message.get("params", {}).get("requestId")):
            cancelled.outbox.put_nowait(None)

    async def close(self) -> None:
        lines = [self._shared, *self._own.values()]
        for line in lines:
            line.outbox.put_nowait(None)
            line.scope.deadline = anyio.current_time() + _CLOSING_SECONDS
        await asyncio.gather(*(line.task for line in lines))

    def _start_line(self, number: int | None) -> "_Line":
        line = _Line()
        line.task = asyncio.create_task(self._run(line, number))
        return line

    async def _run(self, line: "_Line", number: int | None) -> None:
        log_redaction.set(self._config.redact)
        transport = streamable_http_client(self._config.url, http_client=self._client, **_OPTIONS)
        try:
            with line.scope:
                async with transport as (read, write, *_), anyio.create_task_group() as group:
                    group.start_soon(self._read, read, line, number)
                    while (message := await line.outbox.get()) is not None:
                        await write.send(SessionMessage(_MESSAGE.validate_python(message)))
                    group.cancel_scope.cancel()
        except Exception as raised:
            error: Any = innermost(raised)
            # httpx and httpx2 each have a class of this name.
            is_down = type(error).__name__ == "ConnectError"
            if is_down:
                unsent = _posted(error.request).get("id")
                self._session.fail(unsent, describe(error), may_have_run=False)
            if is_down or number is None:
                self._session.end(describe(error))
            self._session.fail(number, describe(error))

    async def _read(self, stream: Any, line: "_Line", number: int | None) -> None:
        async for item in stream:
            if isinstance(item, Exception):
                continue
            message = item.message.model_dump(by_alias=True, exclude_unset=True)
            error = message.get("error") or {}
            # Version 2 makes up error answers, of which a parse error quotes the payload.
            if error.get("code") == _PARSE_ERROR:
                self._session.fail(message.get("id"), UNREADABLE)
            elif error and item.metadata:
                self._session.fail(message.get("id"), error["message"])
            else:
                self._session.receive(message)
            if number is not None and "method" not in message:
                line.outbox.put_nowait(None)
        if number is None:
            self._session.end("Connection closed")

    async def _before_post(self, request: Any) -> None:
        if self._session.version:
            request.headers["MCP-Protocol-Version"] = self._session.version
        message = _posted(request)
        if "id" not in message or "method" not in message:
            return
        if self._session.version == STATELESS_VERSION:
            request.headers.update(dict(_mirrored(message, self._session.tools)))
        # Version 1 says nothing when a response ends without the answer; its task just ends.
        if task := asyncio.current_task():
            loop, cause = task.get_loop(), "the response ended without an answer"
            task.add_done_callback(
                lambda _: loop.call_later(0.2, self._session.fail, message["id"], cause)
            )

    async def _after_post(self, response: Any) -> None:
        if response.request.method != "POST" or not response.is_error:
            return
        status, message = response.status_code, _posted(response.request)
        cause = f"HTTP {status} {response.reason_phrase}"
        is_lost = status in _SESSION_LOST and "mcp-session-id" in response.request.headers
        number = message.get("id") if "method" in message else None
        if status == 400 and not is_lost and (error := await _error_in(response)):
            self._session.receive({"id": number, "error": error})
        self._session.fail(number, cause, may_have_run=status not in _REJECTIONS)
        if is_lost:
            self._session.end(cause)
        # The failure is dealt with. Version 1 would end every other request over it.
        response.status_code = 202


class _Line:
    """One of the SDK's transports, held by a task of its own. None in the outbox closes it."""

    task: asyncio.Task[None]

    def __init__(self) -> None:
        self.outbox: asyncio.Queue[Message | None] = asyncio.Queue()
        self.scope = anyio.CancelScope()


@asynccontextmanager
async def open_http(config: ServerConfig, session: Session) -> AsyncIterator[HTTP]:
    async with create_mcp_http_client(config.headers) as client:
        http = HTTP(config, client, session)
        try:
            yield http
        finally:
            await http.close()


def _posted(request: Any) -> Message:
    # After a redirect, a request has its body only as a stream.
    return json.loads(request.read()) if request.method == "POST" else {}


async def _error_in(response: Any) -> Any:
    with suppress(ValueError):
        match json.loads(await response.aread()):
            case {"jsonrpc": _, "error": error}:
                return error
    return None


def _mirrored(message: Message, tools: dict[str, Message]) -> Iterator[tuple[str, str]]:
    """The headers in which a stateless request repeats parts of its body."""
    yield "Mcp-Method", message["method"]
    if message["method"] == "tools/call":
        name, arguments = message["params"]["name"], message["params"]["arguments"]
        yield "Mcp-Name", _header_value(name)
        yield from _mirrored_arguments(tools.get(name, {}).get("inputSchema"), arguments)


def _mirrored_arguments(schema: Any, value: Any) -> Iterator[tuple[str, str]]:
    match schema, value:
        case {"properties": dict(properties)}, dict():
            for key in value:
                yield from _mirrored_arguments(properties.get(key), value[key])
        case {"x-mcp-header": str(name)}, str() | int() | float() if _HEADER_NAME.fullmatch(name):
            text = value if isinstance(value, str) else json.dumps(value)
            yield f"Mcp-Param-{name}", _header_value(text)


def _header_value(text: str) -> str:
    if _PLAIN_HEADER.fullmatch(text):
        return text
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="


def _redact_record(record: logging.LogRecord) -> bool:
    """The SDK and its HTTP client log whole URLs. Records of other people's work are left be."""
    if redact := log_redaction.get(None):
        cause = record.exc_info and record.exc_info[1]
        record.msg = redact(record.getMessage() + (f": {describe(cause)}" if cause else ""))
        record.args, record.exc_info = (), None
    return True


for _logger in ("httpx", "httpx2", "mcp.client.streamable_http"):
    logging.getLogger(_logger).addFilter(_redact_record)
