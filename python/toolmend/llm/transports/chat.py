"""Chat Completions, as OpenAI defines it and as compatible servers bend it."""

import json
from dataclasses import dataclass, field
from typing import Any

from toolmend.llm.errors import ProviderError
from toolmend.llm.exchange import Reply, Request, function_call, text_of
from toolmend.llm.results import Json, TokenUsage
from toolmend.llm.transports.base import OnChunk, dropped_stream
from toolmend.llm.transports.responses import OUTPUT_ITEMS
from toolmend.llm.transports.sdk import SdkTransport

_STREAMED_TEXTS = ("content", "refusal", "reasoning", "reasoning_content")
_BLOCK_TEXTS = ("thinking", "text", "summary")


class ChatTransport(SdkTransport):
    path = "/chat/completions"

    def body(self, request: Request) -> Json:
        body = chat_body(self.model, request)
        if self.endpoint.is_openai and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")  # Reasoning models insist.
        return body

    def reader(self, stream: bool, on_chunk: OnChunk) -> "ChatReader":
        return ChatReader(stream, on_chunk)


def chat_body(model: str, request: Request) -> Json:
    messages = [_without(message, OUTPUT_ITEMS) for message in request.messages]
    body = {"model": model, "messages": messages, **request.settings}
    if request.tools:
        body["tools"] = list(request.tools)
    if request.stream:
        body["stream"] = True
    return body


@dataclass
class _Call:
    index: object = None
    id: str | None = None
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extras: Json = field(default_factory=dict)

    def is_followed_by(self, name: str, piece: str) -> bool:
        """Whether a fragment that has only its name to show for it starts another call."""
        if not self.pieces:
            return False
        if name != self.name:
            return True
        if not (piece.lstrip().startswith("{") and self.pieces[-1].rstrip().endswith("}")):
            return False
        try:
            json.loads("".join(self.pieces))
        except ValueError:
            return False
        return piece != "".join(self.pieces)  # The same again is a server repeating itself.


class ChatReader:
    def __init__(self, stream: bool, on_chunk: OnChunk) -> None:
        self.stream = stream
        self.on_chunk = on_chunk
        self.response: Json = {}
        self.has_choice = False
        self.finish_reason: str | None = None
        self.texts: dict[str, list[str]] = {}
        self.extras: Json = {}
        self.calls: list[_Call] = []

    def feed(self, data: Json) -> None:
        self.response |= {key: data[key] for key in ("id", "usage") if data.get(key)}
        for choice in (data.get("choices") or [])[:1]:
            if choice.get("error") or choice.get("finish_reason") == "error":
                raise ProviderError(f"The server reported: {choice.get('error') or 'an error'}")
            self.has_choice = True
            if not self.finish_reason or self.finish_reason in ("stop", "tool_calls"):
                self.finish_reason = choice.get("finish_reason") or self.finish_reason
            self._add(choice.get("delta" if self.stream else "message") or {})

    def reply(self) -> Reply:
        if self.stream and not self.finish_reason:
            raise dropped_stream()
        if not self.has_choice:
            raise ProviderError("The server's reply has no choices.")
        texts = {key: "".join(pieces) for key, pieces in self.texts.items()}
        usage = self.response.get("usage") or {}
        reply = Reply(
            {"role": "assistant", "content": None, **texts, **self.extras},
            self.finish_reason,
            TokenUsage(usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0),
            self.response.get("id"),
        )
        reply.set_calls(
            [
                {**call.extras, **function_call(call.name, "".join(call.pieces), call.id)}
                for call in self.calls
                if call.name or call.pieces
            ]
        )
        return reply

    def _add(self, delta: Json) -> None:
        for key, value in _without(delta, "role", "tool_calls", "function_call").items():
            if key in _STREAMED_TEXTS and isinstance(value, str):
                self.texts.setdefault(key, []).append(value)
            elif self.stream and key == "content":  # Parts in one chunk, plain text in the next.
                self.texts.setdefault(key, []).append(text_of(delta))
            elif self.stream:
                _merge(self.extras, {key: value})
            elif value:
                self.extras[key] = value
        if self.stream and (text := text_of(delta)):
            self.on_chunk(text, None)
        legacy = [{"function": delta["function_call"]}] if delta.get("function_call") else []
        for fragment in delta.get("tool_calls") or legacy:
            self._add_fragment(fragment)

    def _add_fragment(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        name, piece = function.get("name") or "", function.get("arguments")
        if not isinstance(piece, str):
            piece = "" if piece is None else json.dumps(piece)
        call = self._continued_call(fragment, name, piece) if self.stream else None
        if call is None:
            self.calls.append(call := _Call(fragment.get("index")))
        call.id = call.id or fragment.get("id")
        if name != call.name:
            call.name += name
        if piece:
            call.pieces.append(piece)
        _merge(call.extras, _without(fragment, "index", "id", "type", "function"))
        if self.stream and (name or piece):
            self.on_chunk(piece, function_call(call.name, piece, call.id))

    def _continued_call(self, fragment: Json, name: str, piece: str) -> _Call | None:
        """Servers drop or repeat the index, the id and the name, so each is only a clue."""
        index, call_id = fragment.get("index"), fragment.get("id")
        candidates = [call for call in self.calls if index is None or call.index in (index, None)]
        same_id = [call for call in candidates if call_id and call.id == call_id]
        if not candidates:
            return None
        call = (same_id or candidates)[-1]
        if not name or not call.name:
            is_new = call_id and not same_id and not piece and call.name
        else:
            is_new = (call_id and not same_id) or call.is_followed_by(name, piece)
        return None if is_new else call


def _without(fields: Json, *keys: str) -> Json:
    return {key: value for key, value in fields.items() if key not in keys}


def _merge(fields: Json, delta: Json) -> None:
    """Adds a chunk's share of the fields that we only pass on: signatures and reasoning blocks."""
    for key, value in delta.items():
        if isinstance(value, dict) and isinstance(fields.get(key), dict):
            _merge(fields[key], value)
        elif isinstance(value, list) and value:
            for block in value:
                _add_block(fields.setdefault(key, []), block)
        elif value:
            fields[key] = value


def _add_block(blocks: list[Any], block: Any) -> None:
    """A reasoning block comes in pieces of one type and index, and ends with its signature."""
    last = blocks[-1] if blocks else None
    if not (
        isinstance(block, dict)
        and isinstance(last, dict)
        and any(isinstance(last.get(key), str) for key in _BLOCK_TEXTS)
        and not last.get("signature")
        and all(last.get(key) == block.get(key) for key in ("type", "index"))
    ):
        blocks.append(block)
        return
    for key, value in block.items():
        # The signed piece may bring the whole text again.
        is_repeat = block.get("signature") and value == last.get(key)
        if value and not is_repeat:
            last[key] = (last.get(key) or "") + value if key in _BLOCK_TEXTS else value
