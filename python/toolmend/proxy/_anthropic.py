"""Anthropic's Messages API, for a client."""

from dataclasses import replace

from toolmend._wire import AnthropicShape, Call, Json, Turn, load_object
from toolmend.proxy._blocks import BlockWriter
from toolmend.proxy._writer import Verdict

_DELTAS = {
    "text": ("text_delta", "text"),
    "reasoning": ("thinking_delta", "thinking"),
    "call": ("input_json_delta", "partial_json"),
}
"""The type of each kind of delta, and the field of its text."""


class _LocalShape(AnthropicShape):
    needs_signatures = False


class AnthropicWriter(BlockWriter):
    """Its `head` has the type of each of the server's blocks, by index."""

    shape = _LocalShape()
    path = "/messages"
    system_key = "system"
    parts_key, block_key, index_key = "content", "content_block", "index"

    def relay(self, event: Json, text: str) -> None:
        self.head = self.head or {None: None}
        if blocks := event.get("message", {}).get("content"):  # As a program's later calls come.
            self.pass_on(event | {"message": event["message"] | {"content": []}})
            for index, block in enumerate(blocks):
                start = {"type": "content_block_start", "index": index, "content_block": block}
                self.relay(start, block.get("text", ""))
                self.relay({"type": "content_block_stop", "index": index}, "")
            return
        if block := event.get("content_block"):
            self.head[event["index"]] = block["type"]
            self._places.pop(event["index"], None)  # Some servers give all blocks one index.
        kind = self.head[event.get("index")]
        if kind == "tool_use" or event["type"] in ("message_delta", "message_stop"):
            self.held.append(event)
        elif kind != "text":
            self.pass_on(event)
        elif block:
            self.end_text()
        elif "citation" in event.get("delta", ()):
            self.show([("text", "")])
            self.send_last("content_block_delta", delta=event["delta"])
        self.show(self.sift(text))

    def ping(self) -> None:
        self.send({"type": "ping"})

    def make_block(self, kind: str, text: str) -> Json:
        if kind == "text":
            return {"type": "text", "text": text}
        return {"type": "thinking", "thinking": text, "signature": ""}

    def write_call(self, call: Call) -> Json:
        arguments = load_object(call.dump_arguments()) or {}  # A stream gets them as written.
        return self.shape.write_block(replace(call, arguments=arguments)) or {}

    def send_start(self, block: Json) -> None:
        empty = block | {"input": {}} if self.kind == "call" else block
        self.send_last("content_block_start", content_block=empty)

    def send_delta(self, text: str) -> None:
        kind, key = _DELTAS[self.kind]
        self.send_last("content_block_delta", delta={"type": kind, key: text})

    def send_stop(self) -> None:
        self.send_last("content_block_stop")

    def send_calls(self, turn: Turn) -> list[Json]:
        return [event for event in super().send_calls(turn) if "index" not in event]

    def amend_ending(self, data: Json, verdict: Verdict) -> None:
        super().amend_ending(data, verdict)
        if verdict.is_mended and (ending := data.get("delta", data)).get("stop_reason"):
            ending["stop_reason"] = "tool_use" if verdict.calls else "end_turn"
