"""How clients reach the gateway: over its standard streams, or at an address."""

import asyncio
import hmac
import ipaddress
import logging
import os
import socket
import threading
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import uvicorn
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from toolmend.errors import ToolmendError
from toolmend.integrations.mcp._messages import unmark_numbers

_TOKEN_VARIABLE = "TOOLMEND_GATEWAY_TOKEN"
_SHORTEST_TOKEN = 16
_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")

request_line: ContextVar[bytes] = ContextVar("request_line")
"""Over stdio, the request that is being handled, as the client wrote it."""

logger = logging.getLogger("toolmend.mcp")


class Endpoint:
    """A socket that listens. Any address but a loopback one needs a token."""

    def __init__(self, host: str, port: int) -> None:
        host = host.strip("[]")
        self._token = os.environ.get(_TOKEN_VARIABLE, "").strip()
        if not (self._token or _is_loopback(host)):
            raise ToolmendError(
                f"other machines may reach {host!r}: set {_TOKEN_VARIABLE} to a long random text, "
                "which clients then send as a bearer token"
            )
        if self._token and len(self._token) < _SHORTEST_TOKEN:
            raise ToolmendError(f"{_TOKEN_VARIABLE} needs at least {_SHORTEST_TOKEN} characters")
        self._host = f"[{host}]" if ":" in host else host
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._listener = socket.create_server((host, port), family=family)
        except OSError as error:
            raise ToolmendError(f"can't listen on {self._host}:{port}: {error.strerror}") from None
        # Connections inherit it. Without it, each answer waits for a delayed acknowledgement.
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    async def serve(self, server: Server[Any]) -> None:
        """Serves streamable HTTP until the program ends."""
        hosts = [name + port for name in (*_LOOPBACK_NAMES, self._host) for port in ("", ":*")]
        security = TransportSecuritySettings(
            allowed_hosts=hosts,
            allowed_origins=[f"http://{host}" for host in hosts],
            validate_host=not self._token,  # With a token, clients may know it by any name.
        )
        app = _wrap_app(server.streamable_http_app(transport_security=security), self._token)
        config = uvicorn.Config(app, log_config=None, access_log=False, ws="none", lifespan="on")
        logger.info("Serving at http://%s:%d/mcp", self._host, self._listener.getsockname()[1])
        await uvicorn.Server(config).serve([self._listener])


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _wrap_app(app: ASGIApp, token: str) -> ASGIApp:
    """Makes an app ask for the token, if there is one, and send every digit of long numbers."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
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

    return serve


async def serve_stdio(server: Server[Any]) -> None:
    """Serves until standard input closes."""
    lines: Any = _Lines()
    async with stdio_server(lines, lines) as (read, write):
        await server.run(read, write, server.create_initialization_options())


class _Lines:
    """The standard streams, each served by a thread of its own, as the SDK uses a file.

    The SDK's default waits for a pool's thread three times a call, which is slower than relaying.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._incoming: asyncio.Queue[bytes] = asyncio.Queue()
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # Whatever else prints now goes to standard error.
        self._writer = ThreadPoolExecutor(1)
        threading.Thread(target=self._read_all, daemon=True).start()

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await self._incoming.get():
            request_line.set(line)  # The SDK hands this context on to the request's handler.
            # Bytes that aren't UTF-8 make the SDK reject the request, not run a changed one.
            yield line.decode(errors="surrogateescape")

    async def write(self, text: str) -> None:
        self._writer.submit(self._output.write, unmark_numbers(text.encode()))

    async def flush(self) -> None:
        self._writer.submit(self._output.flush)

    def _read_all(self) -> None:
        with suppress(OSError), open(0, "rb", closefd=False) as file:
            for line in file:
                self._loop.call_soon_threadsafe(self._incoming.put_nowait, line)
        self._loop.call_soon_threadsafe(self._incoming.put_nowait, b"")
