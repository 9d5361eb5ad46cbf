"""The interface of a transport, and what all of them share."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from toolmend._steps import Step, Steps
from toolmend._wire import (
    CHAT,
    Json,
    Piece,
    ProviderShape,
    Shape,
    Stream,
    Text,
    Turn,
    failures,
    load_object,
    omit,
)
from toolmend.errors import ToolmendError
from toolmend.llm._history import OUTPUT_ITEMS
from toolmend.llm._results import LLMUsageError, ProviderError
from toolmend.llm._transports.endpoint import Endpoint

TakePiece = Callable[[Piece], Steps[None]]
"""Hears each piece of a streamed reply, and may wait."""

END = object()
"""What `next` gives at the end of a response."""

_NOT_FOUND = "Check the model's name, and base_url, which often ends in /v1. "

# Groq's and Ollama's words, for where LiteLLM passes on no more than those.
_COMPLAINTS = re.compile(
    r"Failed to call a function|tool call validation failed|error parsing tool call"
    r"|tool call parsing failed",
    re.IGNORECASE,
)
_OLLAMA_CAUSE = re.compile(r"error parsing tool call: raw=.*, err=(.*)", re.DOTALL)
_MAX_COMPLAINT = 500
_CLOSERS = ("}", "]", ")", ">", "`")


@dataclass(slots=True)
class RejectedTurn(Turn):
    """An error that stands for a reply: the server could not read or accept the model's call.

    Its text is what the model wrote, if the server passed on all of that.
    """

    complaint: str = ""


class Reply:
    """Reads the reply to one request, a chunk a step, so that its reader can stop between two."""

    has_begun = has_calls = False
    reported: Any = None
    """The error that a response with a good status carried."""

    def __init__(self, shape: ProviderShape, take_piece: TakePiece) -> None:
        self._shape, self._take_piece = shape, take_piece
        self.stream = Stream(shape)

    def read_whole(self, response: Any) -> Turn:
        """Returns the turn of a response that is no stream."""
        if isinstance(response, str):  # The SDK reads JSON only if its content type says so.
            response = load_object(response)
        if not isinstance(response, dict):
            raise ProviderError("The server's reply is no JSON object; check base_url.")
        if error := response.get("error"):
            self.reported = error
            raise failures.make_reported_error(error)
        return self._shape.read_response(response)

    def read_chunks(self, receive: Callable[[], Steps[Any]], close: Step) -> Steps[None]:
        """Feeds `stream` until `receive` gives END, and closes the connection in any case."""
        try:
            while (chunk := (yield from receive())) is not END:
                self.has_begun = True
                for piece in self.stream.feed(chunk):
                    self.has_calls |= piece.kind == "call"
                    yield from self._take_piece(piece)
        except GeneratorExit:
            raise
        except BaseException:
            with suppress(Exception):  # The first error is the one to tell.
                yield close
            raise
        yield close


class Transport:
    """A way to reach a model. Requests come to it in the shape of Chat Completions."""

    shape: ProviderShape = CHAT
    history_shape: Shape = CHAT
    """Writes its replies into a run's history."""
    history_key = "messages"
    prefers_max_completion_tokens = False

    def __init__(self, model: str, endpoint: Endpoint) -> None:
        self.model = model
        self.endpoint = endpoint

    def takes_format_beside_tools(self, choice: Any) -> bool:
        """Whether a request with tools and this `tool_choice` may set the answer's format."""
        return False

    def write_body(self, request: Json, history: list[Json]) -> Json:
        """Returns what is posted for a request and its history."""
        messages = [omit(each, OUTPUT_ITEMS) if OUTPUT_ITEMS in each else each for each in history]
        return {**request, "messages": messages}

    def exchange(self, body: Json, reply: Reply) -> Steps[Turn]:
        """Posts a body, and has `reply` read what comes back."""
        raise NotImplementedError

    def send(self, body: Json, take_piece: TakePiece) -> Steps[Turn]:
        """Returns the reply, or raises a ProviderError that holds no credentials."""
        reply = Reply(self.shape, take_piece)
        try:
            return (yield from self.exchange(body, reply))
        except LLMUsageError:
            raise
        except Exception as error:
            said = reply.reported or getattr(error, "body", None) or str(error)
            secrets = list(self.endpoint.list_secrets(error))
            if "tools" in body and (turn := _read_rejected_turn(said, not reply.has_calls)):
                turn.complaint = failures.make_presentable(turn.complaint, secrets)
                return turn
            what, status = str(error), getattr(error, "status_code", None)
            if not isinstance(error, ToolmendError):
                cause = "" if status else failures.read_words(str(error.__cause__ or ""))
                kind = f"{type(error).__name__}{f' ({status})' if status else ''}"
                what = f"{kind}: {failures.read_words(said)} {cause}".rstrip(": ")
        # This stands outside the `except` block, since the SDK's error holds the key.
        hint = _NOT_FOUND if status == 404 and self.endpoint.base_url else ""
        message = f"The request to {self.model} failed. {hint}{what}"
        raise ProviderError(failures.make_presentable(message, secrets), status)


def _read_rejected_turn(body: Any, may_read: bool) -> RejectedTurn | None:
    """Returns the turn that an error's body stands for, if it is about the model's call."""
    if isinstance(body, str):
        lead, payload = failures.split_payload(body)
        body = body if _COMPLAINTS.search(lead) else payload  # After those words it is the model's.
    if isinstance(body, dict):
        body = body.get("error", body)
    fields = body if isinstance(body, dict) else {"message": body}
    complaint = str(fields.get("message"))
    if fields.get("code") != "tool_use_failed" and not _COMPLAINTS.search(complaint):
        return None
    # Ollama quotes the arguments without the tool's name, so they must not be read as a call.
    if cause := _OLLAMA_CAUSE.search(complaint):
        complaint = cause[1]
    written = fields.get("failed_generation")
    text = written if may_read and isinstance(written, str) else ""
    # The token limit may be the cause, so a text that stops in the open has an unknown ending.
    reason = None if text.rstrip().endswith(_CLOSERS) else "rejected_call"
    return RejectedTurn([Text(text)], reason, complaint=complaint[:_MAX_COMPLAINT])
