"""Who may use the proxy. A web page could otherwise use the model, or read its replies."""

import hmac
import ipaddress
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web
from yarl import URL

from toolmend.errors import ToolmendError

TOKEN_VARIABLE = "TOOLMEND_PROXY_TOKEN"
_SHORTEST_TOKEN = 16
_TOKEN_HEADERS = ("Proxy-Authorization", "Authorization", "X-Api-Key")


@dataclass(frozen=True, repr=False)
class Access:
    """Any address but a loopback one needs a token. `origins` are web pages that may call."""

    host: str = "127.0.0.1"
    token: str = ""
    origins: Sequence[str] = ()

    def listen(self, port: int) -> socket.socket:
        """Returns a socket that listens, or raises ToolmendError."""
        host = self.host.strip("[]")
        needs_token = self.token or not _is_loopback(f"//{self.host}")
        if needs_token and len(self.token) < _SHORTEST_TOKEN:
            raise ToolmendError(
                f"set {TOKEN_VARIABLE} to a random text of at least {_SHORTEST_TOKEN} characters, "
                "which clients then send as their key. Any address but loopback needs it"
            )
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            return socket.create_server((host, port), family=family)
        except OSError as error:
            raise ToolmendError(f"can't listen on {host}:{port}: {error.strerror}") from None

    def check(self, request: web.BaseRequest) -> None:
        """Raises the HTTP answer to a request that is not for the server."""
        origin = request.headers.get("Origin")
        if origin in self.origins:
            if "Access-Control-Request-Method" in request.headers:
                raise web.HTTPNoContent
        elif origin is not None and not _is_loopback(origin):
            raise web.HTTPForbidden(text="This Origin is foreign: see --allow-origin.")
        if self.token:  # With a token, clients may know the proxy by any name.
            if not self.list_token_headers(request):
                raise web.HTTPUnauthorized(text=f"Send the proxy's {TOKEN_VARIABLE} as the key.")
        elif not _is_loopback(f"//{request.host}"):
            raise web.HTTPForbidden(text=f"This Host is foreign: set {TOKEN_VARIABLE}.")

    def list_token_headers(self, request: web.BaseRequest) -> list[str]:
        """Returns the names of the headers that hold the token, which the server must not see."""
        given = {name.lower(): request.headers.get(name, "") for name in _TOKEN_HEADERS}
        return [
            name
            for name, value in given.items()
            if hmac.compare_digest(ascii(value.rpartition(" ")[2]), ascii(self.token)) and value
        ]

    async def add_cors(self, request: web.BaseRequest, response: web.StreamResponse) -> None:
        """Lets an allowed page, and no other, read the response."""
        if (origin := request.headers.get("Origin", "")) in self.origins:
            asked = request.headers.get("Access-Control-Request-Headers", "*")
            allowed = {"Origin": origin, "Headers": asked, "Methods": "*"}
            response.headers.update({f"Access-Control-Allow-{k}": v for k, v in allowed.items()})


def _is_loopback(url: str) -> bool:
    with suppress(ValueError):
        host = URL(url).host or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    return False
