"""Records what a message no longer shows: the tools that were sent, and the streamed arguments.

LangChain completes partial JSON before any middleware sees it. Only a callback gets the pieces.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from toolmend._providers import Call


@dataclass
class Exchange:
    """One request to a model, and its reply."""

    tools: list[Any] = field(default_factory=list)
    message: Any = None
    chunks: list[AIMessageChunk] = field(default_factory=list)
    blocks: dict[Any, tuple[Any, list[str]]] = field(default_factory=dict)

    def streamed_calls(self) -> list[Call]:
        if self.chunks:
            whole = self.chunks[0] + self.chunks[1:]
            return [Call(c["name"] or "", c["args"] or "", c["id"]) for c in whole.tool_call_chunks]
        return [
            Call(block.get("name") or "", "".join(pieces), block.get("id"))
            for block, pieces in self.blocks.values()
            if block.get("type") in ("tool_call", "invalid_tool_call")
        ]


class Recorder(BaseCallbackHandler):
    """Other middleware may retry, or ask other models, so there can be several exchanges."""

    run_inline = True

    def __init__(self) -> None:
        self._exchanges: dict[UUID, Exchange] = defaultdict(Exchange)

    def exchange_of(self, message: AIMessage) -> Exchange:
        for exchange in reversed(self._exchanges.values()):
            if exchange.message is not None and exchange.message.id == message.id:
                return exchange
        return Exchange()

    def on_chat_model_start(self, *_: Any, run_id: UUID, **details: Any) -> None:
        tools = (details.get("invocation_params") or {}).get("tools")
        self._exchanges[run_id].tools = tools if isinstance(tools, list) else []

    def on_llm_new_token(self, *_: Any, run_id: UUID, **details: Any) -> None:
        message: Any = getattr(details.get("chunk"), "message", None)
        if getattr(message, "tool_call_chunks", None):
            self._exchanges[run_id].chunks.append(message)

    def on_stream_event(self, event: Any, *, run_id: UUID, **_: Any) -> None:
        blocks, index = self._exchanges[run_id].blocks, event.get("index")
        if event["event"] == "content-block-finish":
            blocks[index] = event["content"], blocks.pop(index, ({}, []))[1]
        elif event["event"] == "content-block-delta" and event["delta"].get("args"):
            blocks.setdefault(index, ({}, []))[1].append(event["delta"]["args"])

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        self._exchanges[run_id].message = getattr(response.generations[0][0], "message", None)


_recorder: ContextVar[BaseCallbackHandler | None] = ContextVar("toolmend_recorder", default=None)
register_configure_hook(_recorder, inheritable=False)


@contextmanager
def recording() -> Iterator[Recorder]:
    """Hears every model that is called within it, and no other thread's or task's."""
    token = _recorder.set(recorder := Recorder())
    try:
        yield recorder
    finally:
        _recorder.reset(token)
