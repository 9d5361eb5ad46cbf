"""Chat Completions, as OpenAI defines it and as compatible servers bend it."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from toolmend._providers.failures import reported
from toolmend._providers.fragments import PartialCalls, are_whole_calls
from toolmend._providers.turn import (
    DROPPED,
    Call,
    Json,
    OnChunk,
    ResultMessage,
    Turn,
    data_urls,
    ending_of,
    function_call,
    sendable,
    text_of,
    usage_of,
    without,
)
from toolmend.errors import ResponseError

_STREAMED_TEXTS = ("content", "refusal", "reasoning", "reasoning_content")
_BLOCK_TEXTS = ("thinking", "text", "summary")
_IMAGES_LABEL = {"type": "text", "text": "The images of the tool results above, in order:"}
_IMAGES_LEFT_OUT = "\n(The images could not be shown to you.)"


def definition(function: Json) -> Json:
    return {"type": "function", "function": function}


def messages(said: Json | None, results: Sequence[ResultMessage]) -> list[Json]:
    written = [said] if said else []
    written += ({"role": "tool", "tool_call_id": each.id, "content": each.text} for each in results)
    if urls := data_urls(results):  # A tool's message takes text alone.
        parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        written.append({"role": "user", "content": [dict(_IMAGES_LABEL), *parts]})
    return written


def without_result_images(history: Sequence[Json]) -> list[Json]:
    """For a model that takes text alone. The user's own images stay."""
    kept: list[Json] = []
    for message in history:
        parts = content if isinstance(content := message.get("content"), list) else []
        if not (kept and parts[:1] == [_IMAGES_LABEL]):
            kept.append(message)
            if message.get("role") != "tool" or all(p.get("type") == "text" for p in parts):
                continue
        kept[-1] = {**kept[-1], "content": text_of(kept[-1]) + _IMAGES_LEFT_OUT}
    return kept


def calls_in(message: Json) -> Iterator[Call]:
    for call in message.get("tool_calls") or ():
        if function := call.get("function"):
            yield Call(function["name"], function.get("arguments"), call.get("id"))


def results_in(message: Json) -> Iterator[ResultMessage]:
    if message.get("role") == "tool":
        yield ResultMessage(message.get("tool_call_id", ""), text_of(message))


class Assembler:
    def __init__(self, stream: bool, on_chunk: OnChunk | None = None) -> None:
        self.stream = stream
        self.on_chunk = on_chunk if stream else None
        self.response: Json = {}
        self.has_message = False
        self.finish_reason: str | None = None
        self.texts: dict[str, list[str]] = {}
        self.extras: Json = {}
        self.partial = PartialCalls()

    def feed(self, data: Json) -> None:
        if data.get("type") == "chunk":  # from the SDK's stream helper
            data = data["chunk"]
        self.response |= {key: data[key] for key in ("id", "usage") if data.get(key)}
        for choice in (data.get("choices") or [])[:1]:
            if choice.get("error"):
                raise reported(choice["error"])
            if choice.get("index") and self.response.get("choice") == 0:
                raise ResponseError("The stream holds several choices: ask for n=1.")
            self.response.setdefault("choice", choice.get("index"))
            if ending_of(self.finish_reason) in ("complete", None):
                self.finish_reason = _finish_reason(choice) or self.finish_reason
            if (message := choice.get("delta" if self.stream else "message")) is not None:
                self.has_message = True
                self._add(message)

    def turn(self) -> Turn:
        reason = self.finish_reason or (DROPPED if self.stream else None)
        if not self.has_message and ending_of(reason) in ("complete", None):
            raise ResponseError("The server's reply has no choices with a message.")
        texts = {key: sendable("".join(pieces)) for key, pieces in self.texts.items()}
        calls = [
            Call(each.name, sendable("".join(each.pieces)), each.id, extras=each.extras)
            for each in self.partial.calls
            if each.name or each.pieces
        ]
        usage = usage_of(self.response.get("usage"), "prompt_tokens", "completion_tokens")
        message = {"role": "assistant", "content": None, **texts, **self.extras}
        return Turn(message, calls, reason, "chat", usage, self.response.get("id"))

    def _add(self, delta: Json) -> None:
        for key, value in without(delta, "role", "tool_calls", "function_call", "parsed").items():
            if key in _STREAMED_TEXTS and isinstance(value, str):
                self.texts.setdefault(key, []).append(value)
            elif self.stream and key == "content":  # Parts in one chunk, plain text in the next.
                self.texts.setdefault(key, []).append(text_of(delta))
            elif self.stream:
                _merge(self.extras, {key: value})
            elif value:
                self.extras[key] = value
        if self.on_chunk and (text := text_of(delta)):
            self.on_chunk(text, None)
        legacy = [{"function": delta["function_call"]}] if delta.get("function_call") else []
        fragments = delta.get("tool_calls") or legacy
        are_whole = not self.stream or are_whole_calls(fragments)
        for fragment in fragments:
            self._add_fragment(fragment, are_whole)

    def _add_fragment(self, fragment: Json, is_whole: bool) -> None:
        function = fragment.get("function") or fragment.get("custom") or {}
        name, piece = str(function.get("name") or ""), function.get("arguments")
        if not isinstance(piece, str):
            piece = function.get("input", "") if piece is None else json.dumps(piece)
        call = self.partial.add(fragment, name, piece, is_whole)
        _merge(call.extras, without(fragment, "index", "id", "type", "function", "custom"))
        if self.on_chunk and (name or piece):
            self.on_chunk(
                piece, {**function_call(call.name, piece, call.id), "index": call.position}
            )


def _finish_reason(choice: Json) -> str | None:
    """LiteLLM and OpenRouter may say "tool_calls" of a reply that the provider itself broke off."""
    native = (choice.get("provider_specific_fields") or choice).get("native_finish_reason")
    reason = choice.get("finish_reason") and str(choice["finish_reason"])
    is_hidden = native and ending_of(reason) == "complete" != ending_of(str(native))
    return str(native) if is_hidden else reason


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
