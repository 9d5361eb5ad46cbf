"""Anthropic's Messages API."""

import re
from collections.abc import Sequence
from typing import Any

from toolmend._wire.drafts import Assembler, Draft
from toolmend._wire.shape import BlockShape, Shape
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
from toolmend._wire.values import load_object, omit, read_text

_INCOMPLETE = "The call's block was closed as incomplete, so it was not run."
_SERVERS_CALLS = ("server_tool_use", "mcp_tool_use")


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
            blocks = _drop_unanswered(blocks, _list_answered(blocks))
        return Turn(self.read_reply(blocks), reason or DROPPED, None, response)

    def start_stream(self) -> Assembler:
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
        """Drops what a declining model left, and a server's call or result that lacks the other.

        The server still takes up a call that the user hasn't spoken past.
        """
        listed = list(map(self.list_blocks, messages))
        every = [block for blocks in listed for block in blocks]
        made, answered = {None, *(block.get("id") for block in every)}, _list_answered(every)
        pruned, is_waiting = [], True
        for message in reversed(messages):
            kept = blocks = listed.pop()
            if message.get("role") == "user":
                is_waiting &= any(_list_answered(blocks))
            else:
                kept = [b for b in _drop_declined(blocks) if b.get("tool_use_id") in made]
                kept = _drop_unanswered(kept, made if is_waiting else answered)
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

    write_user = Shape.write_user


ANTHROPIC = AnthropicShape()


def _drop_declined(blocks: list[Json]) -> list[Json]:
    """Leaves out the thoughts and calls, even in text, of a model that a `fallback` relieved."""
    kinds = [block.get("type") for block in blocks]
    if "fallback" not in kinds:
        return blocks
    from toolmend.parsing.replies import read_reply  # Slow to load, and seldom needed here.

    end = len(kinds) - kinds[::-1].index("fallback")
    answered = _list_answered(blocks[:end])
    kept = [
        block
        for block in blocks[:end]
        if "thinking" not in block["type"]
        and ("tool_use" not in block["type"] or block.get("id") in answered)
        and not read_reply(block.get("text") or "", text_calls="any").calls
    ]
    return kept + blocks[end:]


def _list_answered(blocks: list[Json]) -> set[Any]:
    return {block.get("tool_use_id") for block in blocks}


def _drop_unanswered(blocks: list[Json], answered: set[Any]) -> list[Json]:
    """Leaves out the calls of the server's own tools that have no result."""
    return [b for b in blocks if b.get("type") not in _SERVERS_CALLS or b.get("id") in answered]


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


class _Assembler(Assembler):
    _is_tangled = False
    _first_reason: str | None = None

    def feed(self, event: Json) -> list[Piece]:
        pieces: list[Piece] = []
        match event.get("type"):
            case "content_block_delta":
                return _add_fields(self.by_key[event["index"]], event["delta"])
            case "content_block_start":
                return self._start_block(event["index"], event["content_block"])
            case "content_block_stop" if draft := self.by_key.get(event.get("index")):
                draft.is_open = False
                draft.add({"incomplete": event.get("incomplete") or None})
            case "message_start":
                # A relay that tried again sends a second reply, with the same calls.
                self._is_tangled |= self.call_count > 0
                self.response = dict(event["message"])
                self._first_reason = self.response.pop("stop_reason", None)
                for index, fields in enumerate(self.response.get("content") or ()):
                    pieces += self._start_block(index, fields)
            case "message_delta":
                usage = (self.response.get("usage") or {}) | (event.get("usage") or {})
                self.response |= {**event["delta"], "usage": usage}
            case "message_stop" if self._first_reason == "tool_use":
                # A program's later calls come whole in the first event, and no delta follows.
                self.response.setdefault("stop_reason", "tool_use")
        return pieces

    def finish(self) -> Json:
        reason, blocks = self.response.get("stop_reason"), []
        for draft in self.drafts:
            del draft.values["type"][1:]  # The others are its deltas'.
            if citations := draft.values.pop("citation", None):
                draft.add({"citations": citations})
            blocks.append(block := draft.fold())
            if text := block.pop("partial_json", ""):
                # A tool's input stays as written, to be mended or refused. The server's is whole.
                block["input"] = text if type(draft.part) is Call else load_object(text) or {}
        # Some servers send no event for a block's end, so only a broken stream's last is in doubt.
        if blocks and not reason and draft.is_open and "signature" in block:
            block["signature"] = ""
        if self._is_tangled:
            reason = "malformed stream: blocks share an index, or it starts twice"
        return self.response | {"content": blocks, "stop_reason": reason}

    def _start_block(self, index: Any, fields: Json) -> list[Piece]:
        """Starts a block. If an open call has its index, nothing tells whose the deltas are."""
        earlier, part = self.by_key.get(index), ANTHROPIC.read_block(fields)
        if earlier and type(earlier.part) is Call and earlier.is_open:
            if earlier.part == part and "partial_json" not in earlier.values:
                return []
            self._is_tangled = True
        return _add_fields(self.start(part, index), fields)


def _add_fields(draft: Draft, fields: Json) -> list[Piece]:
    draft.add(fields)
    return draft.show(
        fields.get("text") or fields.get("partial_json") or fields.get("thinking") or ""
    )
