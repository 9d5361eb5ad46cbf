"""Bedrock's Converse API, as boto3 takes and gives it."""

import re
from base64 import b64decode
from collections.abc import Sequence
from typing import Any

from toolmend._wire.drafts import Assembler, Draft
from toolmend._wire.failures import make_reported_error
from toolmend._wire.shape import BlockShape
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
from toolmend._wire.values import load_object, read_text

_TAKES_STATUS = "takes_status"
"""Our note on a call's block. Models other than Claude and Nova reject a result's `status`."""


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
        turn = Turn(self.read_reply(blocks), response.get("stopReason") or DROPPED, None, response)
        if any(map(_get_signature, blocks)):  # No response names its model, but only Claude signs.
            for call in turn.calls:
                call.original = call.original | {_TAKES_STATUS: True}
        return turn

    def start_stream(self) -> Assembler:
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
            case {"toolResult": {"content": content} as result}:
                items = (each.get("text", each.get("json", "")) for each in content)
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
        return None if _get_signature(block) == "" else block

    def needs_user_before(self, parts: Sequence[Part]) -> bool:
        return True


BEDROCK = BedrockShape()


def _get_signature(block: Json) -> Any:
    return block.get("reasoningContent", {}).get("reasoningText", {}).get("signature")


def _write_result(result: Result) -> Json:
    content: list[Json] = [{"text": result.text if result.ok else f"Error: {result.text}"}]
    for kind, data in result.images:
        image = {"format": kind.removeprefix("image/"), "source": {"bytes": b64decode(data)}}
        content.append({"image": image})
    if not result.ok and result.call and (result.call.original or {}).get(_TAKES_STATUS):
        return {"content": content, "status": "error"}
    return {"content": content}


class _Assembler(Assembler):
    """Only tools' blocks have an event for their start."""

    def feed(self, event: Json) -> list[Piece]:
        kind = next(iter(event), "")
        fields = event.get(kind, {})
        index = fields.get("contentBlockIndex", 0)
        if delta := fields.get("start") or fields.get("delta"):
            inner = delta.get("toolUse") or delta.get("reasoningContent") or delta
            match delta:  # A delta is flatter than its block.
                case {"reasoningContent": thought} if "redactedContent" not in thought:
                    delta = {"reasoningContent": {"reasoningText": thought}}
                case {"toolResult": list(content)}:
                    delta = {"toolResult": {"content": content}}
            if "start" in fields or index not in self.by_key:
                # A call whose start was lost has no name, and is refused.
                self.start(BEDROCK.read_block(delta), index)
            draft = self.by_key[index]
            draft.add(delta)
            return draft.show(inner.get("text") or inner.get("input", ""))
        if kind.endswith("Exception"):
            raise make_reported_error(fields)
        if kind in ("messageStop", "metadata"):
            self.response |= fields
        elif kind == "contentBlockStop" and index in self.by_key:
            self.by_key[index].is_open = False
        return []

    def finish(self) -> Json:
        message = {"role": "assistant", "content": list(map(_finish_block, self.drafts))}
        return self.response | {"output": {"message": message}}


def _finish_block(draft: Draft) -> Json:
    match block := draft.fold():
        case {"toolUse": call}:
            # A tool's input stays as written, to be mended or refused. The server's is whole.
            text = call.get("input", "")
            arguments = text if type(draft.part) is Call else load_object(text)
            return {"toolUse": call | {"input": arguments or {}}}
        case {"reasoningContent": {"reasoningText": thought}}:
            thought = {"text": ""} | thought
            if draft.is_open:
                thought["signature"] = ""  # It may be cut.
            return {"reasoningContent": {"reasoningText": thought}}
    return block
