"""Bedrock's Converse API, as boto3 takes and gives it."""

import re
from base64 import b64decode
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from toolmend._wire.blocks import BlockShape
from toolmend._wire.failures import make_reported_error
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
)
from toolmend._wire.values import load_object, make_sendable, omit, read_text


class BedrockShape(BlockShape):
    """A block has one key, which says what it is."""

    name = "bedrock"
    token_keys = ("inputTokens", "outputTokens")
    legal_id = re.compile(r"[A-Za-z0-9_.:-]{1,64}")
    legal_name = re.compile(r"[A-Za-z0-9_-]{1,64}")

    def define_tools(self, functions: Sequence[Json]) -> list[Json]:
        tools = []
        for function in functions:
            # boto3 rejects an empty description.
            spec = {key: value for key, value in function.items() if value}
            spec["inputSchema"] = {"json": spec.pop("parameters")}
            tools.append({"toolSpec": spec})
        return tools

    def is_response(self, data: Json) -> bool:
        return "stopReason" in data and "output" in data

    def is_event(self, data: Json) -> bool:
        return "messageStart" in data

    def is_message(self, data: Json) -> bool:
        return any("toolUse" in block or "toolResult" in block for block in self.list_blocks(data))

    def read_response(self, response: Json) -> Turn:
        blocks = self.list_blocks(response["output"].get("message", {}))
        return Turn(self.read_reply(blocks), response["stopReason"] or DROPPED, None, response)

    def start_stream(self) -> "_Assembler":
        return _Assembler()

    def list_ids(self, messages: Sequence[Json]) -> list[Any]:
        blocks = (block for each in messages for block in each.get("content") or ())
        return [block["toolUse"].get("toolUseId") for block in blocks if "toolUse" in block]

    def read_block(self, block: Json) -> Part | Result:
        match block:
            case {"text": text}:
                return Text(text, block)
            case {"citationsContent": cited}:
                return Text(read_text(cited.get("content")), block)
            case {"reasoningContent": {"reasoningText": thought}}:
                return Reasoning(thought.get("text", ""), block)
            case {"toolUse": call} if call.get("type") != "server_tool_use":
                return Call(call.get("name", ""), call.get("input"), call.get("toolUseId"), block)
            case {"toolResult": result}:
                items = (each.get("text", each.get("json", "")) for each in result["content"])
                return Result(result.get("toolUseId"), "".join(map(str, items)), original=block)
        return Opaque(block)

    def write_block(self, part: Part | Result) -> Json | None:
        block: Json = part.original or {}
        if type(part) is Call:
            call = {"toolUseId": part.id, "name": part.name, "input": part.load_arguments()}
            return {"toolUse": block.get("toolUse", {}) | call}
        if type(part) is Result:
            fields = block.get("toolResult") or _write_result(part)
            content = fields["content"] or [{"text": "(no output)"}]
            return {"toolResult": fields | {"toolUseId": part.id, "content": content}}
        if type(part) is Text:
            if not part.text.strip():
                return None
            return block if self.read_block(block) == part else {"text": part.text}
        if "SDK_UNKNOWN_MEMBER" in block:  # All that boto3 keeps of a block that is newer than it.
            return None
        # Only Claude signs its reasoning, so no signature is fine, and an empty one is not.
        thought = block.get("reasoningContent", {}).get("reasoningText", {})
        return None if thought.get("signature") == "" else block

    def needs_user_before(self, parts: Sequence[Part]) -> bool:
        return True


BEDROCK = BedrockShape()


def _write_result(result: Result) -> Json:
    # Models other than Claude and Nova reject a `status`, so only the text tells of a failure.
    content: list[Json] = [{"text": result.text if result.ok else f"Error: {result.text}"}]
    for kind, data in result.images:
        image = {"format": kind.removeprefix("image/"), "source": {"bytes": b64decode(data)}}
        content.append({"image": image})
    return {"content": content}


class _Block:
    """A block of a stream. Only tools' blocks have an event for their start."""

    def __init__(self) -> None:
        self.start: Json = {}
        self.pieces = defaultdict[str, list[Any]](list)
        self.position = 0
        self.is_open = True

    def finish(self) -> Json:
        """Returns the whole block."""
        pieces = self.pieces
        texts = {key: make_sendable("".join(pieces[key])) for key in ("text", "signature", "input")}
        call = self.start.get("toolUse", {})
        if call or "toolUse" in pieces:  # One whose start was lost has no name, and is refused.
            # A tool's input stays as written, to be mended or refused. The server's is whole.
            is_ours = call.get("type") != "server_tool_use"
            arguments = texts["input"] if is_ours else load_object(texts["input"])
            return {"toolUse": call | {"input": arguments or {}}}
        if result := self.start.get("toolResult"):
            content = [item for items in pieces["toolResult"] for item in items]
            return {"toolResult": result | {"content": content}}
        if sealed := pieces["redactedContent"]:
            return {"reasoningContent": {"redactedContent": sealed[0][:0].join(sealed)}}
        if "reasoningContent" not in pieces:
            return {"text": texts["text"]}
        thought = {"text": texts["text"]}
        if self.is_open or texts["signature"]:
            thought["signature"] = "" if self.is_open else texts["signature"]  # It may be cut.
        return {"reasoningContent": {"reasoningText": thought}}


class _Assembler:
    def __init__(self) -> None:
        self._response: Json = {"stopReason": DROPPED}
        self._blocks: list[_Block] = []
        self._by_index: dict[int, _Block] = {}
        self._call_count = 0

    def feed(self, event: Json) -> list[Piece]:
        kind = next(iter(event), "")
        fields = event.get(kind, {})
        if kind.endswith("Exception"):
            raise make_reported_error(fields)
        if not kind.startswith("contentBlock"):
            self._response |= fields
            return []
        index = fields.get("contentBlockIndex", 0)
        if "start" in fields or index not in self._by_index:
            self._by_index[index] = _Block()
            self._blocks.append(self._by_index[index])
        block = self._by_index[index]
        block.is_open = kind != "contentBlockStop"
        block.start = fields.get("start", block.start)
        delta = fields.get("delta", {})
        inner = delta.get("toolUse") or delta.get("reasoningContent") or {}
        for key, piece in (delta | inner).items():
            block.pieces[key].append(piece)
        call = "toolUse" in block.start and BEDROCK.read_block(block.start)
        if type(call) is Call and block.is_open:
            if "start" in fields:
                block.position = self._call_count
                self._call_count += 1
            return [Piece("call", inner.get("input", ""), block.position, call.id, call.name)]
        text = (delta | inner).get("text")
        return [Piece("reasoning" if inner else "text", text)] if text else []

    def finish(self) -> Json:
        message = {"role": "assistant", "content": [block.finish() for block in self._blocks]}
        return omit(self._response, "role") | {"output": {"message": message}}
