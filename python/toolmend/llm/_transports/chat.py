"""Chat Completions, as OpenAI defines it and as compatible servers bend it."""

import json
from typing import Any

from toolmend.llm._errors import ProviderError
from toolmend.llm._exchange import Reply, Request, function_call, outcome_of, sendable, text_of
from toolmend.llm._results import Json, TokenUsage
from toolmend.llm._transports.base import OnChunk, dropped_stream
from toolmend.llm._transports.fragments import PartialCall, are_whole_calls, continued_call
from toolmend.llm._transports.responses import OUTPUT_ITEMS
from toolmend.llm._transports.sdk import SdkTransport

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


class ChatReader:
    def __init__(self, stream: bool, on_chunk: OnChunk) -> None:
        self.stream = stream
        self.on_chunk = on_chunk
        self.response: Json = {}
        self.has_message = False
        self.finish_reason: str | None = None
        self.texts: dict[str, list[str]] = {}
        self.extras: Json = {}
        self.calls: list[PartialCall] = []

    def feed(self, data: Json) -> None:
        self.response |= {key: data[key] for key in ("id", "usage") if data.get(key)}
        for choice in (data.get("choices") or [])[:1]:
            if choice.get("error"):
                raise ProviderError(f"The server reported: {choice['error']}")
            if outcome_of(self.finish_reason) in ("complete", None):
                self.finish_reason = _finish_reason(choice) or self.finish_reason
            if (message := choice.get("delta" if self.stream else "message")) is not None:
                self.has_message = True
                self._add(message)

    def reply(self) -> Reply:
        if self.stream and not self.finish_reason:
            raise dropped_stream()
        if not self.has_message and outcome_of(self.finish_reason) in ("complete", None):
            raise ProviderError("The server's reply has no choices with a message.")
        texts = {key: sendable("".join(pieces)) for key, pieces in self.texts.items()}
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
        fragments = delta.get("tool_calls") or legacy
        are_whole = not self.stream or are_whole_calls(fragments)
        for fragment in fragments:
            self._add_fragment(fragment, are_whole)

    def _add_fragment(self, fragment: Json, is_whole: bool) -> None:
        function = fragment.get("function") or {}
        name, piece = function.get("name") or "", function.get("arguments")
        if not isinstance(piece, str):
            piece = "" if piece is None else json.dumps(piece)
        call = None if is_whole else continued_call(self.calls, fragment, name, piece)
        if call is None:
            self.calls.append(call := PartialCall(fragment.get("index")))
        call.id = call.id or fragment.get("id")
        call.add(name, piece)
        _merge(call.extras, _without(fragment, "index", "id", "type", "function"))
        if self.stream and (name or piece):
            self.on_chunk(piece, function_call(call.name, piece, call.id))


def _finish_reason(choice: Json) -> str | None:
    """LiteLLM and OpenRouter may say "tool_calls" of a reply that the provider itself broke off."""
    native = (choice.get("provider_specific_fields") or choice).get("native_finish_reason")
    reason = choice.get("finish_reason")
    is_hidden = outcome_of(reason) == "complete" and outcome_of(native) not in ("complete", None)
    return native if is_hidden else reason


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
