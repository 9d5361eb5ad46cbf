"""Requests through the `openai` SDK, which owns the retries, time-outs and event streams."""

import os
import threading
from collections.abc import AsyncGenerator, Generator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from toolmend._threads import in_thread
from toolmend._wire import RESPONSES, Json, omit
from toolmend.llm._errors import LLMUsageError, ProviderError
from toolmend.llm._history import ChatWithItems, write_items
from toolmend.llm._transports.base import END, Transport
from toolmend.llm._transports.endpoint import NO_KEY, TIMEOUT_SECONDS, Endpoint

if TYPE_CHECKING:
    import openai

_CONNECT_SECONDS = 5


@dataclass
class _Clients:
    """Those of one process. An async one is for one event loop: its connections die with it."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    sync: "openai.OpenAI | None" = None
    leases: "dict[Any, AsyncGenerator[openai.AsyncOpenAI, None]]" = field(default_factory=dict)


class SdkTransport(Transport):
    """Bodies and replies stay plain JSON, so fields that the SDK doesn't know pass unchanged."""

    path: ClassVar[str]

    def __init__(self, model: str, endpoint: Endpoint) -> None:
        super().__init__(model, endpoint)
        # Processes that shared a socket would read each other's replies. A forked one keeps its
        # parent's clients untouched, since even closing one takes locks that the fork copied.
        self._by_process: dict[int, _Clients] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy opens connections of its own."""
        return type(self), (self.model, self.endpoint)

    def takes_format_beside_tools(self, choice: Any) -> bool:
        """On most servers, a format's grammar shuts the calls out."""
        return choice == "none" or self.endpoint.is_openai

    def post(self, body: Json) -> Generator[Any, None, None]:
        import openai

        response = self._client().post(self.path, **self._arguments(body, openai.Stream[object]))
        if not body.get("stream"):
            yield response
            return
        with response:
            yield from response

    async def apost(self, body: Json) -> AsyncGenerator[Any, None]:
        import openai

        if isinstance(self.endpoint.client, openai.OpenAI):
            chunks = self.post(body)
            try:
                while (chunk := await in_thread(next, chunks, END)) is not END:
                    yield chunk
            finally:
                with suppress(ValueError):  # It is still reading, and closes when that ends.
                    chunks.close()
            return
        client = await self._async_client()
        response = await client.post(self.path, **self._arguments(body, openai.AsyncStream[object]))
        if not body.get("stream"):
            yield response
            return
        async with response:
            async for chunk in response:
                yield chunk

    def _arguments(self, body: Json, stream_class: type) -> dict[str, Any]:
        arguments: dict[str, Any] = {"body": body, "cast_to": object}
        if body.get("stream"):
            arguments |= {"stream": True, "stream_cls": stream_class}
        if self.endpoint.client is not None:
            names = ("timeout", "max_retries", "headers")
            given = {name: getattr(self.endpoint, name) for name in names}
            arguments["options"] = {name: each for name, each in given.items() if each is not None}
        return arguments

    def _clients(self) -> _Clients:
        if (pid := os.getpid()) not in self._by_process:
            if self.endpoint.client is not None and self._by_process.keys() - {pid}:
                raise LLMUsageError(
                    "This client was used before the process forked, so its connections are "
                    "shared. Make the client and the LLM in each worker."
                )
            self._by_process.setdefault(pid, _Clients())
        return self._by_process[pid]

    def _client(self) -> Any:
        import openai

        if isinstance(self.endpoint.client, openai.AsyncOpenAI):
            raise LLMUsageError("An async client serves only acall, arun and astream.")
        clients = self._clients()
        with clients.lock:
            if clients.sync is None:
                clients.sync = self.endpoint.client or openai.OpenAI(**self._client_options())
            return clients.sync

    async def _async_client(self) -> Any:
        import asyncio

        leases, loop = self._clients().leases, asyncio.get_running_loop()
        if self.endpoint.client is not None:
            return self.endpoint.client
        if loop not in leases:
            for closed in [other for other in list(leases) if other.is_closed()]:
                leases.pop(closed, None)
            leases[loop] = _lease(self._client_options())
        return await anext(leases[loop])

    def _client_options(self) -> dict[str, Any]:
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
        timeout = endpoint.timeout or TIMEOUT_SECONDS
        return {
            # The SDK would append the path to the query. Azure's portal shows both.
            "base_url": endpoint.url.partition("?")[0].rstrip("/").removesuffix(self.path),
            "default_query": endpoint.query or None,
            "api_key": key,
            "timeout": openai.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)),
            "max_retries": endpoint.max_retries,
            "default_headers": headers | endpoint.headers,
        }


class ChatTransport(SdkTransport):
    """Chat Completions, which nearly every server speaks."""

    path = "/chat/completions"

    @property
    def prefers_max_completion_tokens(self) -> bool:
        return self.endpoint.is_openai or self.endpoint.is_azure  # Reasoning models insist.


class ResponsesTransport(SdkTransport):
    """OpenAI's Responses API, which its current models need for tools."""

    path, shape, history_shape = "/responses", RESPONSES, ChatWithItems()

    def write_body(self, request: Json) -> Json:
        body = omit(request, "messages", "stop", "stream_options")
        body["input"] = [item for each in request["messages"] for item in write_items(each)]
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


async def _lease(options: dict[str, Any]) -> "AsyncGenerator[openai.AsyncOpenAI, None]":
    """A loop closes its async generators as it shuts down, and this one closes the client."""
    import openai

    async with openai.AsyncOpenAI(**options) as client:
        while True:
            yield client
