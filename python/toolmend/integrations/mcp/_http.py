"""A server at a URL: streamable HTTP, on the HTTP client that the SDK brings.

The SDK's own transport parses messages before we see them, which rounds their numbers. It also
can't tell a request that was turned away from one that may have run.
"""

import asyncio
import base64
import json
import logging
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Any

import anyio
from mcp.shared._httpx_utils import create_mcp_http_client, stream_within_origin

from toolmend.integrations.mcp._messages import (
    DisconnectedError,
    Message,
    NoAnswerError,
    NotRunError,
    check_size,
    describe_error,
    read_messages,
    split_lines,
    write_json,
)
from toolmend.integrations.mcp._session import (
    LONGEST_PAUSE,
    STATELESS_VERSION,
    VERSION_KEY,
    Session,
)

_CLOSING_SECONDS = 3
_SESSION_ID = "Mcp-Session-Id"
# With these, a server turns a request away before it acts. After any other, the call may have run.
_REJECTIONS = (307, 308, 400, 401, 403, 404, 405, 406, 413, 415, 429)
# The protocol says 404 for a session that has expired; many servers say 400.
_SESSION_LOST = (400, 404)
_ABOUT_SESSION = re.compile(rb"(?i)session|initiali[sz]")
# The JSON-RPC errors that the SDKs give a request that has no session. Any other may be the tool's.
_SESSION_CODES = (-32000, -32001, -32600)
_PLAIN_HEADER = re.compile(r"(?!=\?base64\?.*\?=$)([!-~]([ -~]*[!-~])?)?")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_TYPES = ("string", "integer", "boolean")

_log_redaction: ContextVar[Callable[[str], str]] = ContextVar("log_redaction")


class _Stream:
    """What a server sends for one request, or unasked, over one response or several.

    `position` holds the header that resumes it, and `pause` the seconds to wait before that.
    """

    pause = 1.0
    is_answered = False

    def __init__(self, number: object) -> None:
        self.number = number
        self.position: dict[str, str] = {}

    async def split(self, response: Any) -> AsyncIterator[bytearray]:
        """Yields a JSON body, or the data of each server-sent event."""
        has_events = "text/event-stream" in response.headers.get("Content-Type", "")
        content = bytearray()
        async for line in split_lines(_read_until_broken(response)):
            field, _, value = line.strip().partition(b":")
            if not has_events:
                content += line
            elif field == b"data":
                content += value
            elif field == b"id":
                self.position["Last-Event-ID"] = value.strip().decode()
            elif field == b"retry" and value.strip().isdigit():
                self.pause = max(int(value) / 1000, 0.05)
            elif not line.strip():
                yield content
                content.clear()
            check_size(len(content))
        yield content


async def _read_until_broken(response: Any) -> AsyncIterator[bytes]:
    """Yields a body's chunks. A connection that breaks is like one that was closed early."""
    with suppress(Exception):
        async for chunk in response.aiter_bytes():
            yield chunk


class HttpSession(Session):
    """Posts each message to a URL, and reads the response."""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Holds the HTTP client. Afterwards the server is told that the session is over."""
        async with create_mcp_http_client(self.config.headers) as self._client:
            self._client.timeout = None  # The caller's time-outs apply.
            yield
            if _SESSION_ID in self._client.headers:
                with suppress(Exception), anyio.move_on_after(_CLOSING_SECONDS):
                    async with self._ask("DELETE", {}):
                        pass

    async def post(self, message: Message, content: bytes) -> None:
        """Sends one message, and reads what comes back. A request without an answer is failed."""
        method = message.get("method")
        if method == "notifications/cancelled" and self.version == STATELESS_VERSION:
            return  # There, closing the response is how a request is cancelled.
        stream = _Stream(method and message.get("id"))
        failure = NoAnswerError("the response ended without an answer")
        try:
            await self._exchange(message, content, stream)
            if method == "notifications/initialized" and _SESSION_ID in self._client.headers:
                self.start(self._follow(stream, 0))
            elif stream.position:
                await self._follow(stream, stream.pause)
        except NoAnswerError as error:
            failure = error
        except Exception as error:
            failure = NoAnswerError(describe_error(error))
            # httpx and httpx2 each have a class of this name.
            if type(error).__name__ == "ConnectError" and not stream.position:
                failure = DisconnectedError(failure)
        self.deliver(stream.number, failure)

    async def _exchange(self, message: Message, content: bytes, stream: _Stream) -> None:
        headers = {"Content-Type": "application/json"}
        if VERSION_KEY in message.get("params", {}).get("_meta", ()):
            headers.update(_mirror_request(message, self.tools))
        async with self._ask("POST", headers, content) as response:
            status = response.status_code
            cause = f"HTTP {status} {response.reason_phrase}"
            if status in _SESSION_LOST and _SESSION_ID in self._client.headers:
                body = await response.aread()
                if answer := _find_answer(body, stream.number):
                    return self.receive(answer)
                if status == 404 or _ABOUT_SESSION.search(body):
                    raise DisconnectedError(cause)
                # It may be lost, but that is not sure enough to send the call again.
                self.deliver(stream.number, NotRunError(cause))
                return self.end(cause)
            if message.get("method") == "initialize" and _SESSION_ID in response.headers:
                self._client.headers[_SESSION_ID] = response.headers[_SESSION_ID]
            # The stateless era sends JSON-RPC errors with 400.
            if stream.number and (response.is_success or status == 400):
                await self._read(response, stream)
        if status in _REJECTIONS:
            raise NotRunError(cause)
        if not response.is_success:
            raise NoAnswerError(cause)

    async def _read(self, response: Any, stream: _Stream) -> None:
        async for content in stream.split(response):
            for message in read_messages(content):
                if stream.number and "method" not in message:
                    message["id"] = stream.number  # It answers this request, even under a null id.
                    stream.is_answered = True
                    if task := asyncio.current_task():  # Not every server closes the stream now.
                        task.get_loop().call_later(_CLOSING_SECONDS, task.cancel)
                self.receive(message)

    async def _follow(self, stream: _Stream, pause: float) -> None:
        """Reads on from a stream's last event, while the server allows it. It sends no call.

        The stream on which the server speaks unasked is followed through outages too.
        """
        while not stream.is_answered:
            await asyncio.sleep(pause)
            try:
                async with self._ask("GET", stream.position) as response:
                    if response.is_client_error:
                        return
                    await self._read(response.raise_for_status(), stream)
                pause = stream.pause
            except Exception:
                if stream.number:
                    raise
                pause = min(2 * pause or 1, LONGEST_PAUSE)

    def _ask(self, method: str, headers: dict[str, str], content: bytes | None = None) -> Any:
        """Starts an HTTP request. It follows no redirect to another host, which would get keys."""
        _log_redaction.set(self.config.redact)
        headers = {"Accept": "application/json, text/event-stream", **headers}
        if self.version:
            headers["MCP-Protocol-Version"] = self.version
        url = self.config.url
        return stream_within_origin(self._client, method, url, headers=headers, content=content)


def _find_answer(body: bytes, number: object) -> Message | None:
    """Returns the message of a failed response which shows that the request reached a handler."""
    for message in read_messages(body):
        match message:
            case {"error": {"code": code}} if code in _SESSION_CODES:
                pass
            case {"id": answered} if number and str(answered) == str(number):
                return message
    return None


def has_valid_headers(schema: Message) -> bool:
    """Whether every `x-mcp-header` in a schema can be sent, each under a name of its own."""
    names = {name.lower() for name, _ in _find_headers(schema, None)}
    return len(names) == json.dumps(schema).count('"x-mcp-header":')


def _find_headers(schema: Any, value: Any) -> Iterator[tuple[str, Any]]:
    """Yields the name of each valid header in a schema, with its part of the value or None."""
    match schema:
        case {"x-mcp-header": str(name), "type": kind} if kind in _HEADER_TYPES:
            if _HEADER_NAME.fullmatch(name):
                yield name, value
        case {"properties": dict(properties)}:
            for key, member in properties.items():
                yield from _find_headers(member, value.get(key) if type(value) is dict else None)


def _mirror_request(message: Message, tools: dict[str, Message]) -> Iterator[tuple[str, str]]:
    """Yields the headers in which a stateless request repeats parts of its body."""
    yield "MCP-Protocol-Version", STATELESS_VERSION
    yield "Mcp-Method", message["method"]
    if message["method"] == "tools/call":
        name, arguments = message["params"]["name"], message["params"]["arguments"]
        yield "Mcp-Name", _encode_header(name)
        for header, value in _find_headers(tools.get(name, {}).get("inputSchema"), arguments):
            if value is not None:
                yield f"Mcp-Param-{header}", _encode_header(value)


def _encode_header(value: Any) -> str:
    text = value if isinstance(value, str) else write_json(value).decode()
    if _PLAIN_HEADER.fullmatch(text):
        return text
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="


def _redact_record(record: logging.LogRecord) -> bool:
    """Takes keys out of the URLs that the HTTP client logs. Others' requests are left be."""
    if redact := _log_redaction.get(None):
        record.msg, record.args = redact(record.getMessage()), ()
    return True


for _logger in ("httpx", "httpx2"):
    logging.getLogger(_logger).addFilter(_redact_record)
