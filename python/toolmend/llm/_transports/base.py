"""The interface of a transport, and what all of them share."""

import json
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from toolmend._providers import Assembler, Json, OnChunk, Turn, failures
from toolmend._steps import Step, Steps, either
from toolmend.errors import ToolmendError
from toolmend.llm._errors import LLMUsageError, ProviderError
from toolmend.llm._transports.endpoint import Endpoint
from toolmend.llm._transports.rejected_calls import RejectedTurn, rejected_turn

ChunkSteps = Callable[[str, Json | None], Steps[None]]
"""`OnChunk` for a listener that may wait."""

END = object()
"""What `next` gives at the end of a response."""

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

    @property
    def prefers_max_completion_tokens(self) -> bool:
        return False

    @abstractmethod
    def body(self, request: Request) -> Json: ...

    @abstractmethod
    def assembler(self, stream: bool, on_chunk: OnChunk) -> Assembler: ...

    @abstractmethod
    def post(self, body: Json) -> Generator[Any, None, None]:
        """Yields the response, or each of its chunks."""

    @abstractmethod
    def apost(self, body: Json) -> AsyncGenerator[Any, None]: ...

    def pause_before_retry(self, error: Exception, retries: int) -> Step | None:
        """None if the request is not to be sent again from here."""
        return None

    def send(self, request: Request, on_chunk: ChunkSteps) -> Steps[Turn]:
        retries = 0
        while True:
            exchange = _Exchange(self, request)
            try:
                return (yield from exchange.read(on_chunk))
            except LLMUsageError:
                raise
            except Exception as error:
                body = exchange.reported or getattr(error, "body", None) or str(error)
                if request.tools and (turn := rejected_turn(body, not exchange.has_calls)):
                    return self._without_secrets(turn, error)
                pause = None if exchange.has_begun else self.pause_before_retry(error, retries)
                failure = self._failure(error, body)
            if pause is None:
                raise failure  # Outside the `except` block: the SDK's error holds the key.
            yield pause
            retries += 1

    def _without_secrets(self, turn: RejectedTurn, error: Exception) -> Turn:
        turn.complaint = self._presentable(turn.complaint, error)
        return turn

    def _failure(self, error: Exception, body: Any) -> ProviderError:
        status = getattr(error, "status_code", None)
        what = str(error)
        if not isinstance(error, ToolmendError):
            cause = "" if status else failures.words_of(str(error.__cause__ or ""))
            kind = f"{type(error).__name__}{f' ({status})' if status else ''}"
            what = f"{kind}: {failures.words_of(body)} {cause}".rstrip(": ")
        hint = _NOT_FOUND if status == 404 and self.endpoint.base_url else ""
        message = f"The request to {self.model} failed. {hint}{what}"
        return ProviderError(self._presentable(message, error), status)

    def _presentable(self, text: str, error: Exception) -> str:
        headers = {}
        with suppress(AttributeError, RuntimeError):  # httpx raises if it has no request.
            headers = error.request.headers  # type: ignore[attr-defined]
        return failures.presentable(text, self.endpoint.secrets(headers))


class _Exchange:
    """One request, read a chunk a step, so that its reader can stop between any two."""

    def __init__(self, transport: Transport, request: Request) -> None:
        self._transport, self._request = transport, request
        self._response: Any = None
        self.has_begun = self.has_calls = False
        self.reported: Any = None
        """The error that a response with a good status carried."""

    def read(self, on_chunk: ChunkSteps) -> Steps[Turn]:
        pieces: list[tuple[str, Json | None]] = []
        assembler = self._transport.assembler(self._request.stream, lambda *p: pieces.append(p))
        receive = Step(self._next, self._anext)
        try:
            while (data := (yield receive)) is not END:
                self.has_begun = True
                assembler.feed(self._checked(data))
                for piece, call in pieces:
                    self.has_calls |= call is not None
                    yield from on_chunk(piece, call)
                pieces.clear()
        except GeneratorExit:
            raise
        except BaseException:
            with suppress(Exception):  # The first error is the one to tell.
                yield either(lambda: self._response.close(), lambda: self._response.aclose())
            raise
        return assembler.turn()

    def _next(self) -> Any:
        if self._response is None:
            self._response = self._transport.post(self._transport.body(self._request))
        return next(self._response, END)

    async def _anext(self) -> Any:
        if self._response is None:
            self._response = self._transport.apost(self._transport.body(self._request))
        return await anext(self._response, END)

    def _checked(self, data: object) -> Json:
        if isinstance(data, str):  # The SDK reads JSON only if its content type says so.
            with suppress(ValueError):
                data = json.loads(data)
        if not isinstance(data, dict):
            raise ProviderError("The server's reply is no JSON object; check base_url.")
        if error := data.get("error"):
            self.reported = error
            raise ProviderError(f"The server reported: {failures.words_of(error)}")
        return data
