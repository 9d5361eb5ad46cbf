"""Requests through the `openai` SDK, which owns the retries, time-outs and event streams."""

import os
import weakref
from collections.abc import AsyncGenerator
from functools import lru_cache, partial
from importlib import import_module
from typing import Any

from toolmend._steps import Step, Steps, blocking, either
from toolmend._wire import RESPONSES, Json, Turn, omit
from toolmend.llm._history import ChatWithItems, write_items
from toolmend.llm._results import LLMUsageError, ProviderError
from toolmend.llm._transports.base import END, Reply, Transport
from toolmend.llm._transports.endpoint import NO_KEY, Endpoint

_CONNECT_SECONDS = 5


class ChatTransport(Transport):
    """Chat Completions, which nearly every server speaks.

    Bodies and replies stay plain JSON, so fields that the SDK doesn't know pass unchanged.
    """

    path = "/chat/completions"

    def __init__(self, model: str, endpoint: Endpoint) -> None:
        super().__init__(model, endpoint)
        self.prefers_max_completion_tokens = endpoint.is_openai or endpoint.is_azure
        # Processes that shared a socket would read each other's replies. A forked one keeps its
        # parent's clients untouched, since even closing one takes locks that the fork copied.
        self._clients: dict[int, Any] = {}
        self._leases: dict[int, dict[Any, AsyncGenerator[Any, None]]] = {}
        """By process and event loop, since an async client's connections die with its loop."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy opens connections of its own."""
        return type(self), (self.model, self.endpoint)

    def takes_format_beside_tools(self, choice: Any) -> bool:
        """On most servers, a format's grammar shuts the calls out."""
        return choice == "none" or self.endpoint.is_openai

    def exchange(self, body: Json, reply: Reply) -> Steps[Turn]:
        import openai

        client = yield Step(self._open_client, self._open_async_client)
        ways: tuple[Any, Any, Any] = openai.Stream, blocking, next
        if isinstance(client, openai.AsyncOpenAI):
            ways = openai.AsyncStream, partial(either, _refuse), anext
        stream_class, make_step, read = ways
        # What isn't set is left to the client, whose defaults are 600 seconds and two retries.
        options: Json = {"headers": self.endpoint.headers}
        if timeout := self.endpoint.timeout:
            options["timeout"] = openai.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS))
        if self.endpoint.max_retries is not None:
            options["max_retries"] = self.endpoint.max_retries
        post = partial(
            client.post,
            body=body,
            cast_to=object,
            stream="stream" in body,
            stream_cls=stream_class[object],
            options=options,
        )
        response = yield make_step(post, self.path)
        if "stream" not in body:
            return reply.read_whole(response)

        def receive() -> Steps[Any]:
            return (yield make_step(read, response, END))

        yield from reply.read_chunks(receive, make_step(response.close))
        return reply.stream.finish()[1]

    def _open_client(self) -> Any:
        import openai

        if (pid := os.getpid()) not in self._clients:
            if self.endpoint.client and self._clients:
                raise LLMUsageError(
                    "This client was used before the process forked, so its connections are "
                    "shared. Make the client and the LLM in each worker."
                )
            if not (client := self.endpoint.client):
                client = openai.OpenAI(**self._make_options(openai.DefaultHttpxClient))
                weakref.finalize(self, client.close).atexit = False
            self._clients.setdefault(pid, client)
        return self._clients[pid]

    async def _open_async_client(self) -> Any:
        import asyncio

        import openai

        if self.endpoint.client:
            return self._open_client()
        leases, loop = self._leases.setdefault(os.getpid(), {}), asyncio.get_running_loop()
        if loop not in leases:
            for closed in [other for other in list(leases) if other.is_closed()]:
                leases.pop(closed, None)
            leases[loop] = _lease(self._make_options(openai.DefaultAsyncHttpxClient))
        return await anext(leases[loop])

    def _make_options(self, http_class: Any) -> Json:
        import openai

        endpoint = self.endpoint
        if endpoint.is_openai and not endpoint.openai_key:
            raise ProviderError("Set OPENAI_API_KEY, or pass api_key or another server's base_url.")
        key = endpoint.openai_key or NO_KEY
        headers: dict[str, object] = {}
        if not endpoint.owns_environment:
            lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
            inherited = [line.partition(":")[0].strip() for line in lines]
            inherited += ["OpenAI-Organization", "OpenAI-Project"]
            headers = {**dict.fromkeys(inherited, openai.omit), "Authorization": f"Bearer {key}"}
        if endpoint.is_azure and endpoint.openai_key and not key.startswith("eyJ"):
            headers["api-key"] = key  # There a bearer is an Entra token, which starts like that.
        return {
            # The SDK would append the path to the query. Azure's portal shows both.
            "base_url": endpoint.url.partition("?")[0].rstrip("/").removesuffix(self.path),
            "default_query": endpoint.query or None,
            "api_key": key,
            "default_headers": headers | endpoint.headers,
            "http_client": http_class(verify=_share_tls_context(http_class.__base__.__module__)),
        }


class ResponsesTransport(ChatTransport):
    """OpenAI's Responses API, which its current models need for tools."""

    path, shape, history_shape = "/responses", RESPONSES, ChatWithItems()
    history_key = "input"

    def write_body(self, request: Json, history: list[Json]) -> Json:
        body = omit(request, "stop", "stream_options")
        body["input"] = [item for each in history for item in write_items(each)]
        for limit in ("max_tokens", "max_completion_tokens"):
            if limit in body:
                body["max_output_tokens"] = body.pop(limit)
        if effort := body.pop("reasoning_effort", None):
            body["reasoning"] = {**body.get("reasoning", {}), "effort": effort}
        if shape := body.pop("response_format", None):
            body["text"] = {**body.get("text", {}), "format": _flatten(shape)}
        if isinstance(body.get("tool_choice"), dict):
            body["tool_choice"] = choice = _flatten(body["tool_choice"])
            if "tools" in choice:
                choice["tools"] = list(map(_flatten, choice["tools"]))
        if "tools" in body:
            body["tools"] = list(map(_define_tool, body["tools"]))
        return body


def _flatten(tagged: Json) -> Json:
    """Lifts the fields that Chat Completions nests under the name of an object's type."""
    kind = tagged.get("type", "")
    return {**omit(tagged, kind), **tagged.get(kind, {})}


def _define_tool(tool: Json) -> Json:
    return RESPONSES.define_tools([tool["function"]])[0] if "function" in tool else tool


def _refuse(*_: object) -> None:
    raise LLMUsageError("An async client serves only acall, arun and astream.")


def _share_tls_context(library: str) -> Any:
    """Returns the process's TLS context, which takes longer to make than a request to send.

    It is made again in a forked process, and when the certificates that are named have changed.
    """
    paths = [os.environ.get(name, "") for name in ("SSL_CERT_FILE", "SSL_CERT_DIR")]
    times = [os.path.getmtime(path) for path in paths if os.path.exists(path)]
    return _make_tls_context(library, os.getpid(), *paths, *times)


@lru_cache(maxsize=4)
def _make_tls_context(library: str, *settings: object) -> Any:
    return import_module(library).create_ssl_context()


async def _lease(options: Json) -> AsyncGenerator[Any, None]:
    """A loop closes its async generators as it shuts down, and this one closes the client."""
    import openai

    async with openai.AsyncOpenAI(**options) as client:
        while True:
            yield client
