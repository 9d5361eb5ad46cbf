"""The connections of one request: the client's, and those to the server."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import ClientResponse, ClientSession, web
from yarl import URL

PING_SECONDS = 2.25
"""A silence is noticed within twice this, so that none lasts five seconds."""

_OF_ONE_HOP = frozenset(
    "accept-encoding connection content-encoding content-length expect host keep-alive origin "  # noqa: SIM905
    "proxy-authorization te trailer transfer-encoding upgrade".split()
)
"""Bodies are decompressed on both sides, and the proxy alone decides about origins."""


@dataclass(repr=False)
class Link:
    """Forwards a client's request with any body, and answers it."""

    session: ClientSession
    url: str
    request: web.Request
    own_headers: list[str]
    """Those that are not sent on."""
    unsent: list[bytes] = field(default_factory=list)
    """The frames that `flush` will send."""
    _response: web.StreamResponse | None = None
    _is_silent = False

    async def ask(self, body: bytes) -> ClientResponse:
        """Sends the request to the server, and waits for its status."""
        return await self.session.request(
            self.request.method,
            URL(self.url + self.request.rel_url.raw_path_qs, encoded=True),
            data=body or None,
            headers=_list_passed(self.request.headers, self.own_headers),
            allow_redirects=False,
        )

    def answer(self, upstream: ClientResponse, body: bytes) -> web.Response:
        """Returns a whole answer with the server's status and headers."""
        headers = _list_passed(upstream.headers)
        return web.Response(body=body, status=upstream.status, headers=headers)

    async def start(self, upstream: ClientResponse) -> web.StreamResponse:
        """Sends the server's status and headers."""
        headers = _list_passed(upstream.headers)
        self._response = web.StreamResponse(status=upstream.status, headers=headers)
        await self._response.prepare(self.request)
        return self._response

    async def pass_on(self, upstream: ClientResponse) -> web.StreamResponse:
        """Sends the server's reply unread, as it comes."""
        async with upstream:
            response = await self.start(upstream)
            async for data in upstream.content.iter_any():
                await response.write(data)
        return response

    async def read_frames(self, upstream: ClientResponse, end: bytes) -> AsyncIterator[bytes]:
        """Yields the frames of a stream with their `end`, and flushes before it waits for more."""
        unread = bytearray()
        async for data in upstream.content.iter_any():
            unread += data
            if b"\n" in data:  # A long frame is not searched again for each of its pieces.
                *frames, unread = unread.replace(b"\r\n", b"\n").split(end)
                for frame in frames:
                    yield bytes(frame + end)
                await self.flush()
        if unread:
            yield bytes(unread + end)

    async def flush(self) -> None:
        """Sends the client what is unsent, in one write."""
        if self._response is not None and (data := b"".join(self.unsent)):
            self.unsent.clear()
            self._is_silent = False
            await self._response.write(data)

    async def keep_alive(self, ping: Callable[[], None]) -> None:
        """Pings in each long silence, until it is cancelled."""
        with suppress(ConnectionError):
            while True:
                self._is_silent = True
                await asyncio.sleep(PING_SECONDS)
                if self._is_silent:
                    ping()
                    await self.flush()

    def fail(self, status: int, message: str) -> web.StreamResponse:
        """Returns an error that every API's clients can read, or breaks off a begun response."""
        if self._response is None:
            error = {"type": "proxy_error", "message": f"toolmend proxy: {message}"}
            return web.json_response({"type": "error", "error": error}, status=status)
        if self.request.transport:
            self.request.transport.close()
        return self._response


def _list_passed(headers: Mapping[str, str], own: Iterable[str] = ()) -> list[tuple[str, str]]:
    dropped = _OF_ONE_HOP.union(own)
    return [
        (name, value)
        for name, value in headers.items()
        if name.lower() not in dropped and not name.lower().startswith("access-control-")
    ]
