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
from pydantic import ValidationError

from toolmend._wire import Call, Text, Turn, read_whole


@dataclass
class Exchange:
    """One request to a model, and its reply."""

    tools: list[Any] = field(default_factory=list)
    message_id: Any = ...
    is_streamed: bool = False
    is_open: bool = False
    """Whether the stream's last word was a part of the reply. A server sends the usage last."""
    whole: list[Call] = field(default_factory=list)
    chunks: list[Any] = field(default_factory=list)
    blocks: dict[Any, tuple[Any, list[str]]] = field(default_factory=dict)

    def list_calls(self) -> list[Call]:
        """Returns the calls with their arguments as text, if those were heard."""
        if self.chunks:
            joined = self.chunks[0] + self.chunks[1:]
            return [Call(c["name"] or "", c["args"], c["id"]) for c in joined.tool_call_chunks]
        return self.whole or [
            Call(block.get("name") or "", "".join(pieces), block.get("id"))
            for block, pieces in self.blocks.values()
            if block.get("type") in ("tool_call", "invalid_tool_call")
        ]


class Recorder(BaseCallbackHandler):
    """Other middleware may retry, or ask other models, so there can be several exchanges."""

    run_inline = True

    def __init__(self) -> None:
        self._exchanges: dict[UUID, Exchange] = defaultdict(Exchange)

    def find_exchange(self, message_id: Any) -> Exchange:
        """Returns the exchange that ended in a message, or else an empty one."""
        exchanges = reversed(self._exchanges.values())
        return next((each for each in exchanges if each.message_id == message_id), Exchange())

    def tap(self, model: Any) -> Any:
        """Returns a copy of a model that also tells of its whole Chat Completions responses.

        No callback gets those. `ChatOpenAI` and the clients like it read them in one method.
        """
        if not hasattr(model, "_create_chat_result"):
            return model

        def read(response: Any, *others: Any, **keywords: Any) -> Any:
            result = model._create_chat_result(response, *others, **keywords)
            with suppress(Exception):  # Another client's responses may have any shape.
                *_, exchange = self._exchanges.values()
                calls = read_whole(response)[1].calls
                exchange.whole = [Call(call.name, call.arguments, call.id) for call in calls]
            return result

        tapped = model.model_copy()
        vars(tapped)["_create_chat_result"] = read
        return tapped

    def on_chat_model_start(self, *_: Any, run_id: UUID, **details: Any) -> None:
        tools = (details.get("invocation_params") or {}).get("tools")
        self._exchanges[run_id].tools = tools if isinstance(tools, list) else []

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **_: Any) -> None:
        exchange, message = self._exchanges[run_id], getattr(chunk, "message", None)
        if has_calls := getattr(message, "tool_call_chunks", None):
            exchange.chunks.append(message)
        if token or has_calls:
            exchange.is_streamed = exchange.is_open = True
        elif getattr(message, "usage_metadata", None):
            exchange.is_open = False

    def on_stream_event(self, event: Any, *, run_id: UUID, **_: Any) -> None:
        exchange, index = self._exchanges[run_id], event.get("index")
        exchange.is_streamed, exchange.is_open = True, not event.get("usage")
        blocks = exchange.blocks
        if event["event"] == "content-block-finish":
            blocks[index] = event["content"], blocks.pop(index, ({}, []))[1]
        elif event["event"] == "content-block-delta" and event["delta"].get("args"):
            blocks.setdefault(index, ({}, []))[1].append(event["delta"]["args"])

    def on_llm_end(self, response: Any, *, run_id: UUID, **_: Any) -> None:
        with suppress(AttributeError):  # Only a chat model's result has a message.
            self._exchanges[run_id].message_id = response.generations[0][0].message.id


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
