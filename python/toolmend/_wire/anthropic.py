"""Anthropic's Messages API."""

import re
from collections.abc import Sequence
from typing import Any

from toolmend._wire.blocks import BlockShape
from toolmend._wire.turn import (
    DROPPED,
    Call,
    Json,
    Opaque,
    Part,
    Piece,
    Reasoning,
    Result,
    Text,
    Turn,
    make_unfinished_error,
)
from toolmend._wire.values import load_object, make_sendable, omit, read_text

_INCOMPLETE = "The call's block was closed as incomplete, so it was not run."


class AnthropicShape(BlockShape):
    name = "anthropic"
    token_keys = ("input_tokens", "output_tokens")
    legal_id = re.compile(r"[A-Za-z0-9_-]+")
    needs_signatures = True
    """Anthropic rejects thinking without one. Local servers write none, and want it back."""

    def define_tools(self, functions: Sequence[Json]) -> list[Json]:
        return [omit(f, "parameters") | {"input_schema": f["parameters"]} for f in functions]

    def is_response(self, data: Json) -> bool:
        # A message alone doesn't say how the reply ended.
        return isinstance(data.get("content"), list) and ("stop_reason" in data or "usage" in data)

    def is_event(self, data: Json) -> bool:
        return data.get("type") in ("message_start", "content_block_start", "ping")

    def is_message(self, data: Json) -> bool:
        return any(b.get("type") in ("tool_use", "tool_result") for b in self.list_blocks(data))

    def read_response(self, response: Json) -> Turn:
        blocks, reason = _drop_declined(self.list_blocks(response)), response.get("stop_reason")
        if blocks and blocks[-1].get("incomplete") and reason in ("end_turn", "tool_use"):
            reason = "incomplete"
        if reason not in ("pause_turn", "tool_use"):  # After these, the server takes its calls up.
            answered = {block.get("tool_use_id") for block in blocks}
            blocks = [b for b in blocks if not _is_servers_call(b) or b.get("id") in answered]
        return Turn(self.read_reply(blocks), reason or DROPPED, None, response)

    def start_stream(self) -> "_Assembler":
        return _Assembler()

    def list_ids(self, messages: Sequence[Json]) -> list[Any]:
        return [
            block.get("id") if type(block) is dict else getattr(block, "id", None)
            for each in messages
            if each.get("role") == "assistant" and type(each.get("content")) is list
            for block in each["content"]
        ]

    def read_block(self, block: Json) -> Part | Result:
        match block.get("type"):
            case "text":
                return Text(block.get("text") or "", block)
            case "thinking":
                return Reasoning(block.get("thinking") or "", block)
            case "tool_use":
                name, toolset = block.get("name") or "", block.get("toolset_name")
                fault = make_unfinished_error(_INCOMPLETE) if block.get("incomplete") else None
                return Call(name, block.get("input"), block.get("id"), block, toolset, fault)
            case "tool_result":
                return Result(
                    block.get("tool_use_id"), read_text(block.get("content")), original=block
                )
        return Opaque(block)

    def write_block(self, part: Part | Result) -> Json | None:
        if type(part) is Result:
            return _write_result(part)
        block: Json = part.original or {}
        if type(part) is Call:
            call = {"type": "tool_use", "id": part.id, "name": part.name}
            return omit(block, "incomplete") | call | {"input": part.load_arguments()}
        if type(part) is Text:
            if part.text != block.get("text"):
                block = {"type": "text", "text": part.text}  # Citations are of the old text.
            return omit(block, "incomplete", "parsed_output") if part.text.strip() else None
        is_unsigned = type(part) is Reasoning and not block.get("signature")
        return None if (is_unsigned and self.needs_signatures) or block.get("incomplete") else block

    def prune(self, messages: list[Json]) -> list[Json]:
        """Drops what a declining model left, and a server's call that the user has spoken past."""
        listed = list(map(self.list_blocks, messages))
        answered = {block.get("tool_use_id") for blocks in listed for block in blocks}
        pruned, is_waiting = [], True
        for message, blocks in zip(messages[::-1], listed[::-1], strict=True):
            kept = _drop_declined(blocks)
            if not is_waiting:
                kept = [b for b in kept if not _is_servers_call(b) or b.get("id") in answered]
            if message.get("role") == "user":
                is_waiting &= any(block.get("type") == "tool_result" for block in blocks)
            pruned.append(message if kept == blocks else {**message, "content": kept})
        return pruned[::-1]

    def skim(self, messages: Sequence[Json], calls: list[Any], answered: list[Any]) -> bool:
        for message in messages:
            content, role, due = message["content"], message["role"], len(calls)
            for block in content if type(content) is list else self.list_blocks(message):
                kind = block["type"]
                if kind == "tool_result" and role == "user":
                    answered.append(block["tool_use_id"])
                elif len(answered) != due or "incomplete" in block:
                    return False
                elif kind == "tool_use" and role == "assistant":
                    calls.append((block["id"], block["name"], block["input"]))
                elif kind == "image" or (kind == "thinking" and not self.needs_signatures):
                    continue
                elif not block["text" if kind == "text" else "signature"].strip():
                    return False
            if len(answered) != due or not content or "tool_calls" in message:
                return False
        return True

    def write_user(self, text: str) -> Json:
        return {"role": "user", "content": text}


ANTHROPIC = AnthropicShape()


def _drop_declined(blocks: list[Json]) -> list[Json]:
    """Leaves out the thoughts and calls, even in text, of a model that a `fallback` relieved."""
    kinds = [block.get("type") for block in blocks]
    if "fallback" not in kinds:
        return blocks
    from toolmend.parsing.replies import read_reply  # Slow to load, and seldom needed here.

    end = len(kinds) - kinds[::-1].index("fallback")
    answered = {block.get("tool_use_id") for block in blocks[:end]}
    kept = [
        block
        for block in blocks[:end]
        if "thinking" not in block["type"]
        and ("tool_use" not in block["type"] or block.get("id") in answered)
        and not read_reply(block.get("text") or "", text_calls="any").calls
    ]
    return kept + blocks[end:]


def _is_servers_call(block: Json) -> bool:
    return block.get("type") in ("server_tool_use", "mcp_tool_use")


def _write_result(result: Result) -> Json:
    if result.original:
        return {**result.original, "tool_use_id": result.id}
    block: Json = {"type": "tool_result", "tool_use_id": result.id, "content": result.text}
    if result.images:
        sources = ({"type": "base64", "media_type": k, "data": data} for k, data in result.images)
        block["content"] = [{"type": "text", "text": result.text}]
        block["content"] += ({"type": "image", "source": source} for source in sources)
    if result.call and result.call.namespace:
        block["toolset_name"] = result.call.namespace
    if not result.ok:
        block["is_error"] = True
    return block


class _Block:
    """A block of a stream, with the pieces of each of its fields."""

    def __init__(self, fields: Json, position: int) -> None:
        self.fields, self.position = dict(fields), position
        self.pieces: dict[str, list[Any]] = {}
        self.is_call = fields.get("type") == "tool_use"
        self.is_open = True

    def show(self, key: str, text: str) -> list[Piece]:
        """Returns what more text in one field adds to the reply."""
        if self.is_call:
            name = self.fields.get("name") or ""
            return [Piece("call", text, self.position, self.fields.get("id"), name)]
        if text and key == self.fields.get("type") in ("text", "thinking"):
            return [Piece("text" if key == "text" else "reasoning", text)]
        return []

    def finish(self) -> Json:
        """Returns the whole block."""
        block = dict(self.fields)
        for key, pieces in self.pieces.items():
            if key == "citation":
                block["citations"] = pieces
            elif not all(isinstance(piece, str) for piece in pieces):
                block[key] = pieces[-1]
            elif key != "partial_json":
                block[key] = make_sendable((block.get(key) or "") + "".join(pieces))
            elif text := make_sendable("".join(pieces)):
                # A tool's input stays as written, to be mended or refused. The server's is whole.
                block["input"] = text if self.is_call else load_object(text) or {}
        if self.is_open and "signature" in block:
            block["signature"] = ""  # It may be cut.
        return block


class _Assembler:
    def __init__(self) -> None:
        self._response: Json = {}
        self._blocks: list[_Block] = []
        self._by_index: dict[Any, _Block] = {}
        self._call_count = 0
        self._is_tangled = False
        self._first_reason: str | None = None

    def feed(self, event: Json) -> list[Piece]:
        pieces: list[Piece] = []
        match event.get("type"):
            case "content_block_delta":
                block = self._by_index[event["index"]]
                for key, piece in event["delta"].items():
                    if key != "type" and piece is not None:
                        block.pieces.setdefault(key, []).append(piece)
                        pieces += block.show(key, piece) if isinstance(piece, str) else ()
            case "content_block_start":
                return self._start_block(event["index"], event["content_block"])
            case "content_block_stop" if event.get("index") in self._by_index:
                block = self._by_index[event["index"]]
                block.is_open = False
                if event.get("incomplete"):
                    block.fields["incomplete"] = True
            case "message_start":
                # A relay that tried again sends a second reply, with the same calls.
                self._is_tangled |= self._call_count > 0
                self._first_reason = event["message"].get("stop_reason")
                self._response = omit(event["message"], "stop_reason")
                for index, fields in enumerate(self._response.get("content") or ()):
                    pieces += self._start_block(index, fields)
            case "message_delta":
                usage = (self._response.get("usage") or {}) | (event.get("usage") or {})
                self._response |= {**event["delta"], "usage": usage}
            case "message_stop" if self._first_reason == "tool_use":
                # A program's later calls come whole in the first event, and no delta follows.
                self._response.setdefault("stop_reason", "tool_use")
        return pieces

    def finish(self) -> Json:
        reason = self._response.get("stop_reason")
        for block in self._blocks[: None if reason else -1]:
            block.is_open = False  # Some servers send no event for a block's end.
        if self._is_tangled:
            reason = "malformed stream: blocks share an index, or it starts twice"
        blocks = [block.finish() for block in self._blocks]
        return {**self._response, "content": blocks, "stop_reason": reason or DROPPED}

    def _start_block(self, index: Any, fields: Json) -> list[Piece]:
        """Starts a block. If an open call has its index, nothing tells whose the deltas are."""
        earlier = self._by_index.get(index)
        if earlier and earlier.is_call and earlier.is_open:
            if earlier.fields.get("id") == fields.get("id") and not earlier.pieces:
                self._is_tangled |= earlier.fields.get("name") != fields.get("name")
                return []
            self._is_tangled = True
        block = self._by_index[index] = _Block(fields, self._call_count)
        self._blocks.append(block)
        self._call_count += block.is_call
        kind = fields.get("type", "")
        return block.show(kind, fields.get(kind) or "")
