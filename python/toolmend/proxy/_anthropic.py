"""Anthropic's Messages API, for a client."""

from typing import Any

from toolmend._tools import Catalogue
from toolmend._wire import ANTHROPIC, Call, Json, Opaque, Part, Text, Turn
from toolmend.proxy._writer import Verdict, Words, Writer


class AnthropicWriter(Writer):
    """A block of text opens only once it has text to show, so blocks are numbered afresh."""

    shape = ANTHROPIC
    path = "/messages"
    system_key = "system"

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self._index = -1
        self._open = ""
        """The type of the last block, if it is ours and still open."""
        self._kinds: dict[Any, str] = {}
        self._places: dict[Any, int] = {}
        """Our index of each of the server's blocks that has been sent on."""

    def relay(self, event: Json, text: str) -> None:
        index, block = event.get("index"), event.get("content_block")
        self.head = event
        if block:
            self._kinds[index] = block["type"]
        kind = self._kinds.get(index)
        if kind == "tool_use" or event["type"] in ("message_delta", "message_stop"):
            self.held.append(event)
            return
        if block:
            self.release_text()
            self._close_block()
        if kind is None:
            self.send(event)
        elif kind == "text":
            if "citation" in event.get("delta", ()):
                self._add_delta("text", event["delta"])
            self.show(self.sift(text))
        elif block:
            self._open_block(block)
            self._places[index] = self._index
        else:
            self.send(event | {"index": self._places[index]})

    def show(self, words: Words) -> None:
        for kind, text in words:
            key = "text" if kind == "text" else "thinking"
            self._add_delta(key, {"type": f"{key}_delta", key: text})

    def ping(self) -> None:
        self.send({"type": "ping"})

    def give_up(self) -> None:
        self.release_text()
        self._close_block()
        for event in self.held:
            if "content_block" in event:
                self._index += 1
                self._places[event["index"]] = self._index
            if "index" in event:
                event["index"] = self._places[event["index"]]
        super().give_up()

    def send_calls(self, turn: Turn) -> list[Json]:
        self._close_block()
        for call in turn.calls:
            self._open_block(_write_call(call, {}))
            self._open = "tool_use"
            delta = {"type": "input_json_delta", "partial_json": call.dump_arguments()}
            self._add_delta("tool_use", delta)
            self._close_block()
        return [event for event in self.held if "index" not in event]

    def write_whole(self, turn: Turn) -> Json:
        return {**(turn.response or {}), "content": list(map(_write_part, turn.parts))}

    def amend_ending(self, data: Json, verdict: Verdict, tokens: int) -> None:
        self.add_tokens(data.get("usage"), tokens)
        if verdict.is_mended and (ending := data.get("delta", data)).get("stop_reason"):
            ending["stop_reason"] = "tool_use" if verdict.calls else "end_turn"

    def _open_block(self, block: Json) -> None:
        self._index += 1
        self.send({"type": "content_block_start", "index": self._index, "content_block": block})

    def _add_delta(self, kind: str, delta: Json) -> None:
        if kind != self._open:
            self._close_block()
            self._open_block(_make_block(kind, ""))
            self._open = kind
        self.send({"type": "content_block_delta", "index": self._index, "delta": delta})

    def _close_block(self) -> None:
        if self._open:
            self.send({"type": "content_block_stop", "index": self._index})
        self._open = ""


def _make_block(kind: str, text: str) -> Json:
    block = {"type": kind, kind: text}
    return block if kind == "text" else block | {"signature": ""}


def _write_call(call: Call, arguments: Any) -> Json:
    fields = {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}
    return {**(call.original or {}), **fields}


def _write_part(part: Part) -> Any:
    if isinstance(part, Call):
        return _write_call(part, part.load_arguments())
    if isinstance(part, Opaque) or part.original:
        return part.original
    return _make_block("text" if type(part) is Text else "thinking", part.text)
