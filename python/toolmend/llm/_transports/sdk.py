"""Requests through the `openai` SDK, which owns the retries, time-outs and event streams."""

import asyncio
import os
from collections.abc import AsyncGenerator, Generator
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from toolmend._providers import Json
from toolmend.llm._errors import ProviderError
from toolmend.llm._transports.base import Transport
from toolmend.llm._transports.endpoint import NO_KEY

if TYPE_CHECKING:
    import openai


class SdkTransport(Transport):
    """Bodies and replies stay plain JSON, so fields that the SDK doesn't know pass unchanged."""

    path: ClassVar[str]

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy opens connections of its own."""
        return type(self), (self.model, self.endpoint)

    def post(self, body: Json) -> Generator[Any, None, None]:
        import openai

        if not body.get("stream"):
            yield self._client.post(self.path, body=body, cast_to=object)
            return
        with self._client.post(
            self.path, body=body, cast_to=object, stream=True, stream_cls=openai.Stream[object]
        ) as chunks:
            yield from chunks

    async def apost(self, body: Json) -> AsyncGenerator[Any, None]:
        import openai

        client = await self._async_client()
        if not body.get("stream"):
            yield await client.post(self.path, body=body, cast_to=object)
            return
        async with await client.post(
            self.path, body=body, cast_to=object, stream=True, stream_cls=openai.AsyncStream[object]
        ) as chunks:
            async for chunk in chunks:
                yield chunk

    @cached_property
    def _client(self) -> "openai.OpenAI":
        import openai

        return openai.OpenAI(**self._client_options())

    @cached_property
    def _leases(
        self,
    ) -> "dict[asyncio.AbstractEventLoop, AsyncGenerator[openai.AsyncOpenAI, None]]":
        return {}

    async def _async_client(self) -> "openai.AsyncOpenAI":
        """One for each event loop, since its connections die with the loop."""
        loop = asyncio.get_running_loop()
        for closed in [other for other in list(self._leases) if other.is_closed()]:
            self._leases.pop(closed, None)
        if loop not in self._leases:
            self._leases[loop] = _lease(self._client_options())
        return await anext(self._leases[loop])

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
        return {
            "base_url": endpoint.url,
            "api_key": key,
            "timeout": openai.Timeout(endpoint.timeout, connect=min(endpoint.timeout, 5)),
            "max_retries": endpoint.max_retries,
            "default_headers": headers | endpoint.headers,
        }


async def _lease(options: dict[str, Any]) -> "AsyncGenerator[openai.AsyncOpenAI, None]":
    """A loop closes its async generators as it shuts down, and this one closes the client."""
    import openai

    async with openai.AsyncOpenAI(**options) as client:
        while True:
            yield client
