"""The HTTP server, which forwards every request to one URL."""

import json
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web
from yarl import URL

from toolmend.errors import ToolmendError
from toolmend.proxy._access import Access
from toolmend.proxy._anthropic import AnthropicWriter
from toolmend.proxy._chat import ChatWriter
from toolmend.proxy._exchange import Exchange, Rules
from toolmend.proxy._journal import Journal
from toolmend.proxy._link import Link
from toolmend.proxy._ollama import OllamaWriter
from toolmend.proxy._request import IN_PROMPT
from toolmend.proxy._responses import ResponsesWriter

MAX_BODY = 64 << 20

_WRITERS = (ChatWriter, ResponsesWriter, AnthropicWriter, OllamaWriter)
_IDLE_SECONDS = 3  # Servers close an idle connection after five, and a POST is not sent twice.


class Proxy:
    """Stands before the server at `url`, which may end in `/v1` or not."""

    def __init__(
        self, url: str, access: Access, journal: Journal, *, tools_in_prompt: bool = False
    ) -> None:
        self._url, self._access, self._journal = _check_url(url), access, journal
        self._rules: Rules = {None: frozenset([IN_PROMPT] if tools_in_prompt else ())}

    @asynccontextmanager
    async def serve(self, listener: socket.socket) -> AsyncIterator[None]:
        """Serves on a listening socket while the context is open."""
        app = web.Application(client_max_size=MAX_BODY)
        app.router.add_route("*", "/{path:.*}", self._answer)
        app.on_response_prepare.append(self._access.add_cors)
        # aiohttp logs the bytes of a malformed request, which may be a key's.
        silent = logging.Logger("aiohttp", logging.CRITICAL)
        runner = web.AppRunner(
            app, handler_cancellation=True, access_log=None, logger=silent, shutdown_timeout=0.1
        )
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            timeout=aiohttp.ClientTimeout(sock_connect=30),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Content-Type", "User-Agent"),
        ) as self._session:
            await runner.setup()
            try:
                await web.SockSite(runner, listener, backlog=1024).start()
                yield
            finally:
                await runner.cleanup()

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        own_headers = self._access.list_token_headers(request)
        link = Link(self._session, self._url, request, own_headers)
        try:
            self._access.check(request)
            return await self._route(link, await request.read())
        except web.HTTPError as error:
            status, message = error.status, error.text
        except aiohttp.ClientError as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            status, message = 502, f"The server at {self._url} gave no whole reply: {cause}."
            self._journal.note("broken off", cause)
        except Exception as error:
            self._journal.note_fault(error)
            status, message = 500, f"It failed with {type(error).__name__}."
        return link.fail(status, f"toolmend proxy: {message}")

    async def _route(self, link: Link, body: bytes) -> web.StreamResponse:
        path = link.request.path.rstrip("/")
        for writer in _WRITERS:
            if link.request.method == "POST" and path.endswith(writer.path):
                try:
                    data = json.loads(body)
                except (ValueError, RecursionError) as error:
                    raise web.HTTPBadRequest(text=f"The body is not JSON: {error}.") from None
                if not isinstance(data, dict):
                    raise web.HTTPBadRequest(text="The body is not a JSON object.")
                return await Exchange(link, writer, self._journal, self._rules).run(body, data)
        return await link.pass_on(await link.ask(body))


def _check_url(url: str) -> str:
    """Returns the URL to which a request's path is added."""
    try:
        parsed = URL(url)
    except ValueError:
        parsed = URL()
    is_plain = parsed.host and not (parsed.user or parsed.password or parsed.query_string)
    if parsed.scheme not in ("http", "https") or not is_plain:
        raise ToolmendError("give a URL such as http://localhost:8080, with no password or query")
    return str(parsed.with_fragment(None)).rstrip("/").removesuffix("/v1")
