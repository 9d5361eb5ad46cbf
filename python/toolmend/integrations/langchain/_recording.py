"""Records what a message no longer shows: the tools that were sent, and the arguments as written.

LangChain parses arguments, and completes partial ones, before any middleware sees them.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from traceback import walk_tb
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.tracers.context import register_configure_hook
from langchain_core.utils._merge import merge_lists
from pydantic import ValidationError

from toolmend._wire import Call, Json, Text, Turn, read_whole


@dataclass
class Exchange:
    """One request to a model, and its reply."""

    tools: list[Any] = field(default_factory=list)
    is_streamed: bool = False
    is_open: bool = False
    """Whether the stream's last word was a part of the reply. A server sends the usage last."""
    pieces: list[Json] = field(default_factory=list)
    """What was heard of the calls. Pieces with one `index` belong together."""
    event_pieces: list[Json] = field(default_factory=list)
    """The same from a stream's events, which a client may send beside its tokens or instead."""

    def list_calls(self) -> list[Call]:
        """Returns the calls with their arguments as text, if those were heard."""
        joined = merge_lists([], self.pieces or self.event_pieces) or ()
        return [Call(c["name"] or "", c["args"], c["id"]) for c in joined if "name" in c]


class Recorder(BaseCallbackHandler):
    """Other middleware may retry, or ask other models, so there can be several exchanges."""

    run_inline = True

    def __init__(self) -> None:
        self._exchanges: dict[UUID, Exchange] = defaultdict(Exchange)
        self.by_message: dict[str, Exchange] = defaultdict(Exchange)
        """The exchange that ended in the message with an id, or else an empty one."""

    def tap(self, model: Any) -> Any:
        """Returns a copy of a model that also tells of its whole Chat Completions responses.

        No callback gets those. `ChatOpenAI` and the clients like it read them in one method.
        """
        if not hasattr(model, "_create_chat_result"):
            return model

        def read(response: Any, *others: Any, **keywords: Any) -> Any:
            with suppress(Exception):  # Another client's responses may have any shape.
                *_, exchange = self._exchanges.values()
                calls = read_whole(response)[1].calls
                exchange.pieces = [{"name": c.name, "args": c.arguments, "id": c.id} for c in calls]
            return model._create_chat_result(response, *others, **keywords)

        tapped = model.model_copy()
        vars(tapped)["_create_chat_result"] = read
        return tapped

    def on_chat_model_start(self, *_: Any, run_id: UUID, **details: Any) -> None:
        tools = (details.get("invocation_params") or {}).get("tools")
        self._exchanges[run_id].tools = tools if isinstance(tools, list) else []

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **_: Any) -> None:
        exchange, message = self._exchanges[run_id], getattr(chunk, "message", None)
        pieces = getattr(message, "tool_call_chunks", [])
        exchange.pieces += pieces
        if token or pieces:
            exchange.is_streamed = exchange.is_open = True
        elif getattr(message, "usage_metadata", None):
            exchange.is_open = False

    def on_stream_event(self, event: Any, *, run_id: UUID, **_: Any) -> None:
        exchange = self._exchanges[run_id]
        exchange.is_streamed, exchange.is_open = True, not event.get("usage")
        piece = {"index": event.get("index"), "args": event.get("delta", {}).get("args")}
        block = event["content"] if event["event"] == "content-block-finish" else {}
        if block.get("type") in ("tool_call", "invalid_tool_call"):
            piece |= {"name": block.get("name"), "id": block.get("id")}
        exchange.event_pieces.append(piece)

    def on_llm_end(self, response: Any, *, run_id: UUID, **_: Any) -> None:
        with suppress(AttributeError):  # Only a chat model's result has a message.
            self.by_message[response.generations[0][0].message.id] = self._exchanges[run_id]


_recorder: ContextVar[BaseCallbackHandler | None] = ContextVar("toolmend_recorder", default=None)
register_configure_hook(_recorder, inheritable=False)


@contextmanager
def record_exchanges() -> Iterator[Recorder]:
    """Hears every model that is called within it, and no other thread's or task's."""
    token = _recorder.set(recorder := Recorder())
    try:
        yield recorder
    finally:
        _recorder.reset(token)


def recover_reply(error: ValidationError) -> Turn:
    """Returns the reply at which a client raised, since its arguments are JSON but no object.

    Only the client's frames still have the provider's response. If it isn't found there, the turn
    is one that the model is asked to send again.
    """
    if error.title != "AIMessage" or {each["loc"][-1] for each in error.errors()} != {"args"}:
        raise error
    turn = Turn([], "malformed: arguments must be a JSON object")
    for frame, _ in walk_tb(error.__traceback__):
        with suppress(Exception):
            turn = read_whole(frame.f_locals["response"])[1]
    return Turn([Text(turn.text), *turn.calls], turn.finish_reason, AIMessage(""))
