"""OpenAI's Responses API, for a client."""

import re
from typing import Any

from toolmend._wire import RESPONSES, Call, Json, Part, Text, Turn, make_id, read_text
from toolmend.proxy._blocks import BlockWriter, identify_block

_PROGRESS = ("response.created", "response.queued", "response.in_progress")
_OF_A_MESSAGE = re.compile("output_text|content_part|refusal")
_STEMS = {"text": "output_text", "reasoning": "reasoning_text", "call": "function_call_arguments"}
"""What each kind's events are named after."""


class ResponsesWriter(BlockWriter):
    """The deltas, the `done` events and the last event agree, whatever the server left out."""

    shape = RESPONSES
    path = "/responses"
    history_key, system_key = "input", "instructions"
    parts_key, block_key, index_key = "output", "item", "output_index"
    _sent = 0
    _message: Any = None
    """The server's latest message, whose id, phase and annotations ours takes."""

    def send(self, event: Json) -> None:
        super().send(event | {"sequence_number": self._sent})
        self._sent += 1

    def relay(self, event: Json, text: str) -> None:
        kind, item = event["type"], event.get("item", {})
        if kind in _PROGRESS:
            self.head = {"output": [], **event["response"]}
            self.send(event | {"response": self.head})
        elif "response" in event or "function_call" in item.get("type", kind):
            self.held.append(event)
        elif item.get("type") == "message":
            if kind.endswith("added"):
                if (self._message or {}).get("phase") == "commentary" != item.get("phase"):
                    self.show(self.take_held_text())  # Beside an answer, it is not read for calls.
                self.end_text()
            self._message = item
        elif not _OF_A_MESSAGE.search(kind) or "reasoning" in event.get("part", {}).get("type", ""):
            # What begins after a call waits too, since the client runs calls in their order.
            if self.held and self.list_keys(event).isdisjoint(self._places):
                self.held.append(event)
            else:
                self.pass_on(event)
        self.show(self.sift(text))

    def ping(self) -> None:
        self.send({"type": "response.in_progress", "response": self.head})

    def make_block(self, kind: str, text: str) -> Json:
        item = {"id": f"{kind}_{make_id()}", "status": "completed"}
        part: Json = {"type": _STEMS[kind], "text": text}
        if kind == "reasoning":
            return item | {"type": "reasoning", "summary": [], "content": [part]}
        part["annotations"] = []
        return item | {"type": "message", "role": "assistant", "content": [part]}

    def write_call(self, call: Call) -> Json:
        item: Json = {"status": "completed", **RESPONSES.write_turn(Turn([call]))[0]}
        if call.namespace:
            item["namespace"] = call.namespace
        return item | {"id": item.get("id") or f"fc_{call.id}"}

    def send_start(self, block: Json) -> None:
        self._texts: list[str] = []
        if self.kind == "text" and self._message:
            block |= self._message | {"content": block["content"], "status": "completed"}
            self._message = None
        empty: Json = {"arguments": ""} if self.kind == "call" else {"content": []}
        self.send_last("response.output_item.added", item=block | empty | {"status": "in_progress"})
        for part in block.get("content", ()):
            self._send_within("content_part.added", part=part)

    def send_delta(self, text: str) -> None:
        self._texts.append(text)
        self._send_within(f"{_STEMS[self.kind]}.delta", delta=text, logprobs=[])

    def send_stop(self) -> None:
        text, item = "".join(self._texts), self.blocks[-1]
        if self.kind == "call":
            self._send_within("function_call_arguments.done", arguments=text, name=item["name"])
        else:
            item["content"][0]["text"] = text
            self._send_within(f"{_STEMS[self.kind]}.done", text=text, logprobs=[])
            self._send_within("content_part.done", part=item["content"][0])
            if self._message and read_text(content := self._message.get("content")) == text:
                item["content"] = content
        self.send_last("response.output_item.done", item=item)

    def send_calls(self, turn: Turn) -> list[Json]:
        self._shown = list(map(identify_block, self.blocks))
        last = [event for event in super().send_calls(turn) if "response" in event]
        return [each | {"response": each["response"] | {"output": self.blocks}} for each in last]

    def send_if_missing(self, part: Part) -> None:
        """Such are refusals, and items of a retry, of the last event alone, or after a call."""
        if type(part) is Text and not any(b.get("refusal") for b in part.original["content"]):
            return
        if (key := identify_block(part.original)) in self._shown:
            self._shown.remove(key)
            return
        self.close_block()
        self.blocks.append(item := {"id": f"item_{make_id()}"} | part.original)
        for stage in ("added", "done"):
            self.send_last(f"response.output_item.{stage}", item=item)

    def _send_within(self, kind: str, **fields: Any) -> None:
        self.send_last(f"response.{kind}", item_id=self.blocks[-1]["id"], content_index=0, **fields)
