"""The interface of a transport, and what all of them share."""

import json
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Generator, Sequence
from contextlib import aclosing, closing, suppress
from dataclasses import dataclass
from typing import Any

from toolmend._providers import Assembler, Json, OnChunk, Turn
from toolmend.errors import ToolmendError
from toolmend.llm._errors import ProviderError
from toolmend.llm._transports.endpoint import Endpoint

_MAX_ERROR_LENGTH = 2_000
_NOT_FOUND = "Check the model's name, and base_url, which often ends in /v1. "


@dataclass(frozen=True)
class Request:
    messages: Sequence[Json]
    tools: Sequence[Json]
    settings: Json
    stream: bool


class Transport(ABC):
    def __init__(self, model: str, endpoint: Endpoint) -> None:
        self.model = model
        self.endpoint = endpoint

    @property
    def takes_tools_with_format(self) -> bool:
        """Whether the model can still call a tool when its answer's format is set."""
        return self.endpoint.is_openai

    @abstractmethod
    def body(self, request: Request) -> Json: ...

    @abstractmethod
    def assembler(self, stream: bool, on_chunk: OnChunk) -> Assembler: ...

    @abstractmethod
    def post(self, body: Json) -> Generator[Any, None, None]:
        """Yields the response, or each of its chunks."""

    @abstractmethod
    def apost(self, body: Json) -> AsyncGenerator[Any, None]: ...

    def send(self, request: Request, on_chunk: OnChunk) -> Turn:
        assembler = self.assembler(request.stream, on_chunk)
        try:
            with closing(self.post(self.body(request))) as response:
                for data in response:
                    assembler.feed(_checked(data))
            return assembler.turn()
        except Exception as error:
            failure = self._without_secrets(error)
        raise failure

    async def asend(self, request: Request, on_chunk: OnChunk) -> Turn:
        assembler = self.assembler(request.stream, on_chunk)
        try:
            async with aclosing(self.apost(self.body(request))) as response:
                async for data in response:
                    assembler.feed(_checked(data))
            return assembler.turn()
        except Exception as error:
            failure = self._without_secrets(error)
        raise failure

    def _without_secrets(self, error: Exception) -> ProviderError:
        """Raise it outside the `except` block: the SDK's error holds the request and its key."""
        what = str(error)
        if not isinstance(error, ToolmendError):
            what = f"{type(error).__name__}: {what} {error.__cause__ or ''}".rstrip()
        status = getattr(error, "status_code", None)
        hint = _NOT_FOUND if status == 404 and self.endpoint.base_url else ""
        message = self.endpoint.redact(f"The request to {self.model} failed. {hint}{what}")
        return ProviderError(message[:_MAX_ERROR_LENGTH], status)


def _checked(data: object) -> Json:
    if isinstance(data, str):  # The SDK reads JSON only if its content type says so.
        with suppress(ValueError):
            data = json.loads(data)
    if not isinstance(data, dict):
        raise ProviderError(f"The server's reply is no JSON object; check base_url: {data}")
    if data.get("error"):
        raise ProviderError(f"The server reported: {data['error']}")
    return data
