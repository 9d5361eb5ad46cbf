"""Anthropic's Messages API."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from toolmend._providers.turn import (
    DROPPED,
    Call,
    Json,
    ResultMessage,
    Turn,
    as_object,
    sendable,
    text_of,
    usage_of,
    without,
)

_BLOCKS = "content_blocks"
"""The field of an assistant message that keeps the reply's blocks, signed thinking included."""


def definition(function: Json) -> Json:
    return {**without(function, "parameters"), "input_schema": function["parameters"]}


def messages(said: Json | None, results: Sequence[ResultMessage]) -> list[Json]:
    written = []
    if said and (blocks := list(_assistant_blocks(said))):  # An empty message is rejected.
        written.append({"role": "assistant", "content": blocks})
    if results:
        written.append({"role": "user", "content": list(map(_result_block, results))})
    return written


def calls_in(message: Json) -> Iterator[Call]:
    for block in _blocks_of(message, "tool_use"):
        yield Call(block["name"], block.get("input"), block.get("id"))


def results_in(message: Json) -> Iterator[ResultMessage]:
    for block in _blocks_of(message, "tool_result"):
        yield ResultMessage(block.get("tool_use_id", ""), text_of(block))


def _blocks_of(message: Json, kind: str) -> list[Json]:
    blocks = message["content"] if isinstance(message.get("content"), list) else []
    # A history may hold the SDK's own blocks.
    blocks = [each.model_dump() if hasattr(each, "model_dump") else each for each in blocks]
    return [block for block in blocks if isinstance(block, dict) and block.get("type") == kind]


def _assistant_blocks(message: Json) -> Iterator[Json]:
    """The kept blocks in their order, with the text and calls that the message now has."""
    kept = message[_BLOCKS]
    calls = (
        {"type": "tool_use", "id": call["id"], "name": function["name"], "input": arguments}
        for call in message.get("tool_calls") or []
        for function in [call["function"]]
        for arguments in [json.loads(function["arguments"])]
    )
    text = text_of(message)
    is_edited = text != text_of(message, _BLOCKS)
    for block in kept:
        if block["type"] == "tool_use":
            if call := next(calls, None):
                yield {**block, **call}
        elif block["type"] != "text":
            yield block
        elif is_edited and text.strip():
            yield {"type": "text", "text": text}
            text = ""
        elif not is_edited and block["text"].strip():  # A blank text block is rejected.
            yield without(block, "parsed_output")  # the SDK's own addition
    yield from calls


def _result_block(result: ResultMessage) -> Json:
    content: Any = result.text
    if result.images:
        sources = ({"type": "base64", "media_type": k, "data": data} for k, data in result.images)
        content = [{"type": "text", "text": result.text}] if result.text.strip() else []
        content += ({"type": "image", "source": source} for source in sources)
    block = {"type": "tool_result", "tool_use_id": result.id, "content": content}
    return block if result.ok else {**block, "is_error": True}


class Assembler:
    def __init__(self, stream: bool) -> None:
        self.stream = stream
        self.response: Json = {}
        self.blocks: dict[int, Json] = {}
        self.pieces: dict[tuple[int, str], list[str]] = {}

    def feed(self, data: Json) -> None:
        match data.get("type") if self.stream else "whole":
            case "whole":
                self.response, self.blocks = data, dict(enumerate(data["content"]))
            case "message_start":
                self.response = without(data["message"], "stop_reason")
                self.blocks = dict(enumerate(self.response.get("content") or ()))
            case "content_block_start":
                self.blocks[data["index"]] = dict(data["content_block"])
            case "content_block_delta":
                for key, piece in without(data["delta"], "type").items():
                    self.pieces.setdefault((data["index"], key), []).append(piece)
            case "message_delta":
                usage = {**(self.response.get("usage") or {}), **(data.get("usage") or {})}
                self.response |= {**data["delta"], "usage": usage}

    def turn(self) -> Turn:
        for (index, key), pieces in self.pieces.items():
            self._complete(self.blocks[index], key, pieces)
        blocks = list(self.blocks.values())
        message = {"role": "assistant", "content": text_of({"content": blocks}) or None}
        reason = self.response.get("stop_reason") or DROPPED
        usage = usage_of(self.response.get("usage"), "input_tokens", "output_tokens")
        calls = list(calls_in({"content": blocks}))
        kept = {**message, _BLOCKS: blocks}
        return Turn(kept, calls, reason, "anthropic", usage, self.response.get("id"))

    @staticmethod
    def _complete(block: Json, key: str, pieces: list[Any]) -> None:
        if key == "citation":
            block["citations"] = pieces
        elif key != "partial_json":
            block[key] = sendable((block.get(key) or "") + "".join(pieces))
        elif text := sendable("".join(pieces)):
            # A tool's input stays as written, to be mended or refused. The server's own is whole.
            block["input"] = text if block["type"] == "tool_use" else as_object(text) or {}
