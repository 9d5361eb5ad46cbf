"""The interface of a transport, and what all of them share."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import suppress
from typing import Any

from toolmend._steps import Step, Steps, either
from toolmend._wire import (
    CHAT,
    Json,
    Piece,
    ProviderShape,
    Shape,
    Stream,
    TokenUsage,
    Turn,
    failures,
    load_object,
    omit,
)
from toolmend.errors import ToolmendError
from toolmend.llm._errors import LLMUsageError, ProviderError
from toolmend.llm._history import OUTPUT_ITEMS
from toolmend.llm._transports.endpoint import Endpoint
from toolmend.llm._transports.rejected_calls import read_rejected_turn

TakePiece = Callable[[Piece], Steps[None]]
"""Hears each piece of a streamed reply, and may wait."""

END = object()
"""What `next` gives at the end of a response."""

_NOT_FOUND = "Check the model's name, and base_url, which often ends in /v1. "


class Transport(ABC):
    """A way to reach a model. Requests come to it in the shape of Chat Completions."""

    shape: ProviderShape = CHAT
    history_shape: Shape = CHAT
    """Writes its replies into a run's history."""

    def __init__(self, model: str, endpoint: Endpoint) -> None:
        self.model = model
        self.endpoint = endpoint

    @property
    def prefers_max_completion_tokens(self) -> bool:
        return False

    def takes_format_beside_tools(self, choice: Any) -> bool:
        """Whether a request with tools and this `tool_choice` may set the answer's format."""
        return False

    def write_body(self, request: Json) -> Json:
        """Returns what is posted for a request."""
        messages = [omit(m, OUTPUT_ITEMS) if OUTPUT_ITEMS in m else m for m in request["messages"]]
        return {**request, "messages": messages}

    def count_tokens(self, turn: Turn) -> TokenUsage:
        return self.shape.count_tokens(turn.response or {})

    @abstractmethod
    def post(self, body: Json) -> Generator[Any, None, None]:
        """Yields the response, or each of its chunks."""

    @abstractmethod
    def apost(self, body: Json) -> AsyncGenerator[Any, None]: ...

    def pause_before_retry(self, error: Exception, retries: int) -> Step | None:
        """Returns the wait, or None if the request is not to be sent again from here."""
        return None

    def send(self, request: Json, take_piece: TakePiece) -> Steps[Turn]:
        """Returns the reply, or raises a ProviderError that holds no credentials."""
        retries = 0
        while True:
            exchange = _Exchange(self, self.write_body(request))
            try:
                return (yield from exchange.read(take_piece))
            except LLMUsageError:
                raise
            except Exception as error:
                body = exchange.reported or getattr(error, "body", None) or str(error)
                if "tools" in request and (
                    turn := read_rejected_turn(body, not exchange.has_calls)
                ):
                    turn.complaint = self._hide_secrets(turn.complaint, error)
                    return turn
                pause = None if exchange.has_begun else self.pause_before_retry(error, retries)
                failure = self._make_failure(error, body)
            if pause is None:
                raise failure  # Outside the `except` block: the SDK's error holds the key.
            yield pause
            retries += 1

    def _make_failure(self, error: Exception, body: Any) -> ProviderError:
        status = getattr(error, "status_code", None)
        what = str(error)
        if not isinstance(error, ToolmendError):
            cause = "" if status else failures.read_words(str(error.__cause__ or ""))
            kind = f"{type(error).__name__}{f' ({status})' if status else ''}"
            what = f"{kind}: {failures.read_words(body)} {cause}".rstrip(": ")
        hint = _NOT_FOUND if status == 404 and self.endpoint.base_url else ""
        message = f"The request to {self.model} failed. {hint}{what}"
        return ProviderError(self._hide_secrets(message, error), status)

    def _hide_secrets(self, text: str, error: Exception) -> str:
        headers = {}
        with suppress(AttributeError, RuntimeError):  # httpx raises if it has no request.
            headers = error.request.headers  # type: ignore[attr-defined]
        return failures.make_presentable(text, self.endpoint.secrets(headers))


class _Exchange:
    """One request, read a chunk a step, so that its reader can stop between any two."""

    has_begun = has_calls = False
    reported: Any = None
    """The error that a response with a good status carried."""
    _response: Any = None

    def __init__(self, transport: Transport, request: Json) -> None:
        self._transport, self._request = transport, request

    def read(self, take_piece: TakePiece) -> Steps[Turn]:
        shape, receive = self._transport.shape, Step(self._next, self._anext)
        stream, whole = Stream(shape), None
        try:
            while (data := (yield receive)) is not END:
                self.has_begun, data = True, self._check(data)
                if "stream" not in self._request:
                    whole = shape.read_response(data)
                    continue
                for piece in stream.feed(data):
                    self.has_calls |= piece.kind == "call"
                    yield from take_piece(piece)
        except GeneratorExit:
            raise
        except BaseException:
            with suppress(Exception):  # The first error is the one to tell.
                yield either(lambda: self._response.close(), lambda: self._response.aclose())
            raise
        return whole or stream.finish()[1]

    def _next(self) -> Any:
        self._response = self._response or self._transport.post(self._request)
        return next(self._response, END)

    async def _anext(self) -> Any:
        self._response = self._response or self._transport.apost(self._request)
        return await anext(self._response, END)

    def _check(self, data: object) -> Json:
        if isinstance(data, str):  # The SDK reads JSON only if its content type says so.
            data = load_object(data)
        if not isinstance(data, dict):
            raise ProviderError("The server's reply is no JSON object; check base_url.")
        if error := data.get("error"):
            self.reported = error
            raise failures.make_reported_error(error)
        return data
