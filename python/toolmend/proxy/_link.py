"""The two connections of one request: the client's, and those to the server."""

from collections.abc import AsyncIterator, Mapping, Sequence

from aiohttp import ClientResponse, ClientSession, web
from yarl import URL

_OF_ONE_HOP = frozenset(
    "accept-encoding connection content-encoding content-length expect host keep-alive origin "  # noqa: SIM905
    "proxy-authorization te trailer transfer-encoding upgrade".split()
)
"""Bodies are decompressed on both sides, and the proxy alone decides about origins."""


class Link:
    """Forwards a client's request with any body, and answers it. `own_headers` are not sent on."""

    def __init__(
        self, session: ClientSession, url: str, request: web.Request, own_headers: Sequence[str]
    ) -> None:
        self.request, self._session = request, session
        self._url = URL(url + request.rel_url.raw_path_qs, encoded=True)
        self._headers = _list_passed(request.headers, own_headers)
        self._headers.append(("Accept-Encoding", "identity"))
        self._response: web.StreamResponse | None = None

    async def ask(self, body: bytes | None) -> ClientResponse:
        """Sends the request to the server, and waits for its status."""
        return await self._session.request(
            self.request.method,
            self._url,
            data=body or None,
            headers=self._headers,
            allow_redirects=False,
        )

    def answer(self, upstream: ClientResponse, body: bytes) -> web.Response:
        """Returns a whole answer with the server's status and headers."""
        headers = _list_passed(upstream.headers)
        return web.Response(body=body, status=upstream.status, headers=headers)

    async def start(self, upstream: ClientResponse) -> web.StreamResponse:
        """Sends the server's status and headers, and returns the response to write to."""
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

    def fail(self, status: int, message: str) -> web.StreamResponse:
        """Returns an error that every API's clients can read, or breaks off a begun response."""
        if self._response is None:
            error = {"type": "proxy_error", "message": message}
            return web.json_response({"type": "error", "error": error}, status=status)
        if self.request.transport:
            self.request.transport.close()
        return self._response


async def read_frames(upstream: ClientResponse, separator: bytes) -> AsyncIterator[list[bytes]]:
    """Yields the frames of a stream, as many at a time as have come."""
    unread = b""
    async for data in upstream.content.iter_any():
        *frames, unread = (unread + data).replace(b"\r\n", b"\n").split(separator)
        yield frames
    yield [unread]


def _list_passed(headers: Mapping[str, str], own: Sequence[str] = ()) -> list[tuple[str, str]]:
    dropped = _OF_ONE_HOP.union(own)
    return [
        (name, value)
        for name, value in headers.items()
        if name.lower() not in dropped and not name.lower().startswith("access-control-")
    ]
