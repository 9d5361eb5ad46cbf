"""How clients reach the gateway: over its standard streams, or at an address."""

import hmac
import os
import socket
from collections.abc import AsyncIterator
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import uvicorn
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from toolmend._threads import in_thread
from toolmend.integrations.mcp._messages import unmark_numbers
from toolmend.integrations.mcp._server import logger

_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")

request_line: ContextVar[bytes] = ContextVar("request_line")
"""Over stdio, the request that is being handled, as the client wrote it."""


async def serve_http(server: Server[Any], listener: socket.socket, host: str, token: str) -> None:
    """Serves streamable HTTP until the program ends. Clients must send any token that is set."""
    hosts = [name + port for name in (*_LOOPBACK_NAMES, host) for port in ("", ":*")]
    security = TransportSecuritySettings(
        allowed_hosts=hosts,
        allowed_origins=[f"http://{each}" for each in hosts],
        validate_host=not token,  # With a token, clients may know it by any name.
    )
    app = server.streamable_http_app(transport_security=security)

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_exactly(event: Any) -> None:
            if "body" in event:
                event["body"] = unmark_numbers(event["body"])
            await send(event)

        scheme, _, given = dict(scope.get("headers", ())).get(b"authorization", b"").partition(b" ")
        is_known = scheme.lower() == b"bearer" and hmac.compare_digest(given, token.encode())
        if is_known or not token or scope["type"] == "lifespan":
            await app(scope, receive, send_exactly)
        else:
            refusal = Response(status_code=401, headers={"WWW-Authenticate": "Bearer"})
            await refusal(scope, receive, send)

    # Connections inherit it. Without it, each answer waits for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(answer, log_config=None, access_log=False, ws="none", lifespan="on")
    logger.info("Serving at http://%s:%d/mcp", host, listener.getsockname()[1])
    await uvicorn.Server(config).serve([listener])


async def serve_stdio(server: Server[Any]) -> None:
    """Serves until standard input closes."""
    lines: Any = _Lines()
    async with stdio_server(lines, lines) as (read, write):
        await server.run(read, write, server.create_initialization_options())


class _Lines:
    """The standard streams, as the SDK uses a file, with each message as it was written."""

    def __init__(self) -> None:
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # Whatever else prints now goes to standard error.

    async def __aiter__(self) -> AsyncIterator[str]:
        file = os.fdopen(0, "rb")  # At exit, Python would wait for a read of sys.stdin.
        with suppress(OSError):
            while line := await in_thread(file.readline):
                request_line.set(line)  # The SDK hands this context on to the request's handler.
                # Bytes that aren't UTF-8 make the SDK reject the request, not run a changed one.
                yield line.decode(errors="surrogateescape")

    async def write(self, text: str) -> None:
        with suppress(OSError):  # The client has left, and the input is about to end.
            await in_thread(self._send, text)

    async def flush(self) -> None:
        """Does nothing, which spares a second wait for a thread."""

    def _send(self, text: str) -> None:
        self._output.write(unmark_numbers(text.encode()))
        self._output.flush()
