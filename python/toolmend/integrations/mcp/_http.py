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
from contextlib import aclosing, asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Any

import anyio
from mcp.shared._httpx_utils import create_mcp_http_client, stream_within_origin

from toolmend.integrations.mcp._config import ServerConfig
from toolmend.integrations.mcp._messages import (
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
_PLAIN_HEADER = re.compile(r"(?!=\?base64\?.*\?=$)([!-~]([ -~]*[!-~])?)?")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_TYPES = ("string", "integer", "boolean")

_log_redaction: ContextVar[Callable[[str], str]] = ContextVar("log_redaction")


@asynccontextmanager
async def open_http(config: ServerConfig, session: Session) -> AsyncIterator[None]:
    """Carries a session's messages to a URL. Afterwards the server is told that it is over."""
    async with create_mcp_http_client(config.headers) as client:
        client.timeout = None  # The caller's time-outs apply.
        async with aclosing(_Transport(config, client, session)) as transport:
            session.send = transport.send
            yield


class _Stream:
    """What a server sends for one request, or unasked, over one response or several.

    `position` holds the header that resumes it, and `pause` the seconds to wait before that.
    """

    def __init__(self, session: Session, number: object) -> None:
        self.number = number
        self.position: dict[str, str] = {}
        self.pause = 1.0
        self.is_answered = False
        self._session = session

    async def read(self, response: Any) -> None:
        """Hands the session the messages of a JSON body, or of server-sent events."""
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
                self._take(content)
            check_size(len(content))
        self._take(content)

    def _take(self, content: bytearray) -> None:
        for message in read_messages(bytes(content)):
            if self.number and "method" not in message:
                message["id"] = self.number  # It answers this request, even under a null id.
                self.is_answered = True
                if task := asyncio.current_task():  # Not every server closes the stream now.
                    task.get_loop().call_later(_CLOSING_SECONDS, task.cancel)
            self._session.receive(message)
        content.clear()


async def _read_until_broken(response: Any) -> AsyncIterator[bytes]:
    """Yields a body's chunks. A connection that breaks is like one that was closed early."""
    with suppress(Exception):
        async for chunk in response.aiter_bytes():
            yield chunk


class _Transport:
    """Posts each message in a task of its own, which also reads the response."""

    def __init__(self, config: ServerConfig, client: Any, session: Session) -> None:
        self._config = config
        self._client = client
        self._session = session
        # By the id of the request, where the message is one.
        self._posts: dict[object, asyncio.Task[None]] = {}
        self._handshake = asyncio.Lock()

    def send(self, message: Message, content: bytes) -> None:
        if message.get("method") == "notifications/cancelled":
            if post := self._posts.get(message["params"]["requestId"]):
                post.cancel()
            if self._session.version == STATELESS_VERSION:
                return  # There, closing the response is how a request is cancelled.
        stream = _Stream(self._session, message.get("id") if "method" in message else None)
        key = stream.number or stream
        self._posts[key] = asyncio.create_task(self._post(message, content, stream))
        self._posts[key].add_done_callback(lambda _: self._posts.pop(key))

    async def aclose(self) -> None:
        for post in self._posts.values():
            post.cancel()
        if _SESSION_ID in self._client.headers:
            with suppress(Exception), anyio.move_on_after(_CLOSING_SECONDS):
                async with self._open("DELETE", {}):
                    pass

    async def _post(self, message: Message, content: bytes, stream: _Stream) -> None:
        """Sends one message, and reads what comes back. A request without an answer is failed."""
        failure = NoAnswerError("the response ended without an answer")
        try:
            if message.get("method") == "notifications/initialized":
                async with self._handshake:
                    await self._exchange(message, content, stream)
                if _SESSION_ID in self._client.headers:
                    await self._follow(stream)
            else:
                async with self._handshake:  # No request may overtake its end.
                    pass
                await self._exchange(message, content, stream)
                if stream.position and not stream.is_answered:
                    await asyncio.sleep(stream.pause)
                    await self._follow(stream)
        except Exception as error:
            failure = NoAnswerError(describe_error(error))
            # httpx and httpx2 each have a class of this name.
            if type(error).__name__ == "ConnectError" and not stream.position:
                self._session.deliver(stream.number, NotRunError(failure))
                self._session.end(str(failure))
        self._session.deliver(stream.number, failure)

    async def _exchange(self, message: Message, content: bytes, stream: _Stream) -> None:
        headers = {"Content-Type": "application/json"}
        if VERSION_KEY in message.get("params", {}).get("_meta", ()):
            headers.update(_mirror_request(message, self._session.tools))
        async with self._open("POST", headers, content) as response:
            if message.get("method") == "initialize" and _SESSION_ID in response.headers:
                self._client.headers[_SESSION_ID] = response.headers[_SESSION_ID]
            status = response.status_code
            is_lost = status in _SESSION_LOST and _SESSION_ID in self._client.headers
            # The stateless era sends JSON-RPC errors with 400.
            if stream.number and (response.is_success or status == 400) and not is_lost:
                await stream.read(response)
        if not response.is_success:
            cause = f"HTTP {status} {response.reason_phrase}"
            kind = NotRunError if status in _REJECTIONS else NoAnswerError
            self._session.deliver(stream.number, kind(cause))
            if is_lost:
                self._session.end(cause)

    async def _follow(self, stream: _Stream) -> None:
        """Reads on from a stream's last event, while the server allows it. It sends no call.

        The stream on which the server speaks unasked is followed through outages too.
        """
        pause = stream.pause
        while not stream.is_answered:
            try:
                async with self._open("GET", stream.position) as response:
                    if response.is_client_error:
                        return
                    await stream.read(response.raise_for_status())
                pause = stream.pause
            except Exception:
                if stream.number:
                    raise
                pause = min(2 * pause, LONGEST_PAUSE)
            await asyncio.sleep(pause)

    def _open(self, method: str, headers: dict[str, str], content: bytes | None = None) -> Any:
        """Starts an HTTP request. It follows no redirect to another host, which would get keys."""
        _log_redaction.set(self._config.redact)
        headers = {"Accept": "application/json, text/event-stream", **headers}
        if self._session.version:
            headers["MCP-Protocol-Version"] = self._session.version
        url = self._config.url
        return stream_within_origin(self._client, method, url, headers=headers, content=content)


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
