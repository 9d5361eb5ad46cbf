"""The list of providers' shapes, and how to tell from a response which one wrote it."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

from toolmend._wire.anthropic import ANTHROPIC
from toolmend._wire.bedrock import BEDROCK
from toolmend._wire.chat import CHAT
from toolmend._wire.failures import make_reported_error
from toolmend._wire.gemini import GEMINI
from toolmend._wire.ollama import OLLAMA
from toolmend._wire.responses import RESPONSES
from toolmend._wire.shape import ProviderShape
from toolmend._wire.template import TEMPLATE
from toolmend._wire.turn import DROPPED, Json, Piece, Turn
from toolmend._wire.values import EXPECTED, as_json, make_messages_sendable
from toolmend.errors import ResponseError

ProviderName = Literal["chat", "responses", "anthropic", "gemini", "ollama", "bedrock", "template"]

# Chat comes last, since it takes any message that has a role.
SHAPES: dict[str, ProviderShape] = {
    each.name: each for each in (RESPONSES, ANTHROPIC, GEMINI, BEDROCK, OLLAMA, TEMPLATE, CHAT)
}

MISSHAPEN = (AttributeError, LookupError, TypeError)


def get_shape(provider: str) -> ProviderShape:
    """Returns the shape of a provider that a user named."""
    if provider not in SHAPES:
        raise ValueError(f"provider is one of {', '.join(map(repr, SHAPES))}, not {provider!r}")
    return SHAPES[provider]


def find_message_shape(message: Json) -> ProviderShape:
    """Returns the shape of a history's message."""
    return next((shape for shape in SHAPES.values() if shape.is_message(message)), CHAT)


def find_history_shape(messages: Sequence[Any]) -> ProviderShape:
    """Returns the shape of a history, by its newest message that shows one."""
    shapes = (find_message_shape(as_json(m)) for m in reversed(messages) if type(m) is not str)
    return next((shape for shape in shapes if shape is not CHAT), CHAT)


def is_stream(response: Any) -> bool:
    """Whether this is a series of events or messages, and no single response."""
    kind: Any = type(response)
    return _is_series(kind)


@lru_cache(maxsize=64)
def _is_series(kind: Any) -> bool:
    """By type, since a Pydantic model is slow to say that it lacks an attribute."""
    if hasattr(kind, "model_dump") or issubclass(kind, Mapping | bytes):
        return False
    if hasattr(kind, "__aiter__") and not hasattr(kind, "__iter__"):
        raise ResponseError("An async stream needs ahandle, or a list of its events.")
    return hasattr(kind, "__iter__")


def read_whole(response: Any) -> tuple[ProviderShape, Turn]:
    """Returns the shape and the turn of a whole response."""
    data = _check_event(response)
    for shape in (CHAT, *SHAPES.values()):  # The commonest is tried first.
        if shape.is_response(data):
            break
    else:
        raise _make_unknown_error(data)
    try:
        turn = shape.read_response(data)
    except MISSHAPEN as error:
        raise _make_misshapen_error(shape, error) from None
    if not turn.finish_reason and type(response).__name__.startswith("ParsedChatCompletion"):
        turn.finish_reason = DROPPED  # OpenAI's stream helper makes one of a broken stream too.
    return shape, turn


class Stream:
    """Reads a stream of any provider, whose shape its first event shows."""

    def __init__(self, shape: ProviderShape | None = None) -> None:
        self._reading = shape and (shape, shape.start_stream())

    def feed(self, event: Any) -> Sequence[Piece]:
        """Takes the next event, and returns what it adds to the reply."""
        data = _check_event(event)
        if not self._reading:
            if not (shape := _find_event_shape(data)):
                raise _make_unknown_error(data)
            self._reading = shape, shape.start_stream()
        try:
            return self._reading[1].feed(data)
        except MISSHAPEN as error:
            raise _make_misshapen_error(self._reading[0], error) from None

    def finish(self) -> tuple[ProviderShape, Turn]:
        """Returns the shape and the turn."""
        if not self._reading:
            raise ResponseError("The stream has no events: it broke at once, or was read already.")
        shape, assembler = self._reading
        try:
            [response] = make_messages_sendable([assembler.finish()])
            return shape, shape.read_response(response)
        except MISSHAPEN as error:
            raise _make_misshapen_error(shape, error) from None


def is_history(first: Any) -> bool:
    """Whether a series that starts with this holds messages, and not events."""
    if isinstance(first, str):  # Gemini takes a text for the user's message.
        return True
    data = as_json(first)
    return not _find_event_shape(data) and any(s.is_message(data) for s in SHAPES.values())


def _find_event_shape(data: Json) -> ProviderShape | None:
    return next((shape for shape in SHAPES.values() if shape.is_event(data)), None)


def _check_event(event: Any) -> Json:
    data = as_json(event)
    if data.get("error"):
        raise make_reported_error(data["error"])
    return data


def _make_unknown_error(data: Json) -> ResponseError:
    return ResponseError(f"This is no response; its keys are {[*data]!s:.200}. {EXPECTED}")


def _make_misshapen_error(shape: ProviderShape, error: Exception) -> ResponseError:
    reason = f"{type(error).__name__}: {error}"
    return ResponseError(f"The response is not in the shape of {shape.name} ({reason}).")
