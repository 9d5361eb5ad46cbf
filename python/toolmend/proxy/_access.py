"""Who may use the proxy. A web page could otherwise use the model, or read its replies."""

import hmac
import ipaddress
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web
from yarl import URL

TOKEN_VARIABLE = "TOOLMEND_PROXY_TOKEN"
_TOKEN_HEADERS = ("Proxy-Authorization", "Authorization", "X-Api-Key")


@dataclass(frozen=True, repr=False)
class Access:
    """Without a token, clients must name a loopback host. `origins` are web pages that may call."""

    token: str = ""
    origins: Sequence[str] = ()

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
