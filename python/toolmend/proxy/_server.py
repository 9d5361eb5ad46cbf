"""The HTTP server, which forwards every request to one URL."""

import json
import logging
from collections.abc import AsyncIterator
from contextlib import suppress

import aiohttp
from aiohttp import web
from yarl import URL

from toolmend._wire import Json
from toolmend.errors import ToolmendError
from toolmend.proxy._access import Access
from toolmend.proxy._anthropic import AnthropicWriter
from toolmend.proxy._chat import ChatWriter, OllamaWriter
from toolmend.proxy._exchange import Exchange
from toolmend.proxy._journal import Journal
from toolmend.proxy._link import Link
from toolmend.proxy._request import IN_PROMPT, Request
from toolmend.proxy._responses import ResponsesWriter

MAX_BODY = 64 << 20

_APIS = (ChatWriter, ResponsesWriter, AnthropicWriter, OllamaWriter)
_IDLE_SECONDS = 3  # Servers close an idle connection after five, and a POST is not sent twice.
_SESSION = web.AppKey("session", aiohttp.ClientSession)


def make_app(url: str, access: Access, journal: Journal, tools_in_prompt: bool) -> web.Application:
    """Returns a proxy for the server at `url`, which may end in `/v1` or not."""
    url = _check_url(url)
    learnt: dict[str, set[str]] = {}
    mended: dict[str, Json] = {}

    async def answer(request: web.Request) -> web.StreamResponse:
        link = Link(app[_SESSION], url, request, access.list_token_headers(request))
        try:
            access.check(request)
            return await route(link, await request.read())
        except web.HTTPError as error:
            return link.fail(error.status, str(error.text))
        except aiohttp.ClientError as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            journal.note("broken off", cause)
            return link.fail(502, f"The server at {url} gave no whole reply: {cause}.")
        except Exception as error:
            journal.note_fault(error)
            return link.fail(500, f"It failed with {type(error).__name__}.")

    async def route(link: Link, body: bytes) -> web.StreamResponse:
        for api in _APIS:
            if link.request.method == "POST" and link.request.path.endswith(api.path):
                data, request = _load_json(body), None
                with journal.catch_faults():
                    rules = {IN_PROMPT} if tools_in_prompt else set()
                    request = Request(api, body, data, rules, mended)
                if request:
                    return await Exchange(link, request, journal, learnt).run()
        return await link.pass_on(await link.ask(body))

    # aiohttp logs the bytes of a malformed request, which may be a key's.
    silent = logging.Logger("aiohttp", logging.CRITICAL)
    options = {"handler_cancellation": True, "access_log": None, "logger": silent}
    app = web.Application(client_max_size=MAX_BODY, handler_args=options)
    app.router.add_route("*", "/{path:.*}", answer)
    app.on_response_prepare.append(access.add_cors)
    app.cleanup_ctx.append(_open_session)
    return app


async def _open_session(app: web.Application) -> AsyncIterator[None]:
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
        timeout=aiohttp.ClientTimeout(sock_connect=30),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"Accept-Encoding": "identity"},
        skip_auto_headers=("Accept", "Content-Type", "User-Agent"),
    ) as app[_SESSION]:
        yield


def _load_json(body: bytes) -> Json:
    try:
        data = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise web.HTTPBadRequest(text=f"The body is not JSON: {error}.") from None
    if not isinstance(data, dict):
        raise web.HTTPBadRequest(text="The body is not a JSON object.")
    return data


def _check_url(url: str) -> str:
    """Returns the URL to which a request's path is added."""
    with suppress(ValueError):
        parsed = URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and set(url).isdisjoint("@?#"):
            return str(parsed).rstrip("/").removesuffix("/v1")
    raise ToolmendError("give a URL such as http://localhost:8080, with no password or query")
