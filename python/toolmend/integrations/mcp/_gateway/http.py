"""The gateway's address, and who may use it."""

import hmac
import ipaddress
import logging
import socket
from typing import Any

import uvicorn
from mcp.server.lowlevel import Server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from toolmend.errors import ToolmendError

TOKEN_VARIABLE = "TOOLMEND_GATEWAY_TOKEN"
_SHORTEST_TOKEN = 16
_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")

logger = logging.getLogger("toolmend.mcp")


class Endpoint:
    """A socket that listens. Any address but a loopback one needs a token."""

    def __init__(self, host: str, port: int, token: str) -> None:
        host = host.strip("[]")
        self._token = token.strip()
        if not (self._token or _is_loopback(host)):
            raise ToolmendError(
                f"other machines may reach {host!r}: set {TOKEN_VARIABLE} to a long random text, "
                "which clients then send as a bearer token"
            )
        if self._token and len(self._token) < _SHORTEST_TOKEN:
            raise ToolmendError(f"{TOKEN_VARIABLE} needs at least {_SHORTEST_TOKEN} characters")
        self._host = f"[{host}]" if ":" in host else host
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._listener = socket.create_server((host, port), family=family)
        except OSError as error:
            raise ToolmendError(f"can't listen on {self._host}:{port}: {error.strerror}") from None
        # Connections inherit it. Without it, each answer waits for a delayed acknowledgement.
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    async def serve(self, server: Server[Any]) -> None:
        hosts = [name + port for name in (*_LOOPBACK_NAMES, self._host) for port in ("", ":*")]
        security = TransportSecuritySettings(
            allowed_hosts=hosts,
            allowed_origins=[f"http://{host}" for host in hosts],
            validate_host=not self._token,  # With a token, clients may know it by any name.
        )
        app: ASGIApp = server.streamable_http_app(transport_security=security)
        if self._token:
            app = _with_token(app, self._token)
        config = uvicorn.Config(app, log_config=None, access_log=False, ws="none", lifespan="on")
        logger.info("Serving at http://%s:%d/mcp", self._host, self._listener.getsockname()[1])
        await uvicorn.Server(config).serve([self._listener])


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _with_token(app: ASGIApp, token: str) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, given = dict(scope.get("headers", ())).get(b"authorization", b"").partition(b" ")
        is_known = scheme.lower() == b"bearer" and hmac.compare_digest(given, token.encode())
        if is_known or scope["type"] == "lifespan":
            await app(scope, receive, send)
        else:
            refusal = Response(status_code=401, headers={"WWW-Authenticate": "Bearer"})
            await refusal(scope, receive, send)

    return guarded
