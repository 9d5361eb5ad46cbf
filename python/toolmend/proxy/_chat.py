"""Chat Completions and Ollama's own chat API, for a client."""

import json

from toolmend._wire import CHAT, OLLAMA, Json, Reasoning, Turn, join_texts, omit
from toolmend.proxy._writer import Verdict, Words, Writer

_CALL_KEYS = ("tool_calls", "function_call")


class ChatWriter(Writer):
    """A chunk keeps its bytes unless some of its text is held, and even then its other fields."""

    shape = CHAT
    path = "/chat/completions"
    reasoning_key = "reasoning_content"

    def read_event(self, event: Json) -> tuple[Json, bool]:
        """Returns what an event adds to the message, and whether it is of the reply's end."""
        for choice in event.get("choices") or ():
            return choice.get("delta") or {}, bool(choice.get("finish_reason"))
        return {}, bool(event.get("usage"))

    def put_delta(self, event: Json, delta: Json, key: str = "delta") -> Json:
        """Returns a copy of an event or response with another delta or message."""
        choices = event.get("choices") or []
        return event | {"choices": [choice | {key: delta} for choice in choices[:1]]}

    def make_head(self, event: Json) -> Json:
        """Returns an event like this one that ends nothing."""
        return omit(event, "usage") | {"choices": [{"index": 0, "finish_reason": None}]}

    def relay(self, event: Json, text: str) -> None:
        delta, is_last = self.read_event(event)
        if not self.head and (delta or is_last):
            self.head = self.make_head(event)
        if text and (words := self.sift(text)) != [("text", text)]:
            delta = self._add_words(delta | {"content": ""}, words)
            self.frame = self.write_frame(self.put_delta(event, delta))
        if not (is_last or any(map(delta.get, _CALL_KEYS))):
            self.frames.append(self.frame)
            return
        said = omit(delta, *_CALL_KEYS)
        if any(said.values()):
            self._send_delta(said)
        self.held.append(self.put_delta(event, omit(delta, *said)))

    def show(self, words: Words) -> None:
        if words:
            self._send_delta(self._add_words({}, words))

    def ping(self) -> None:
        self._send_delta({})

    def send_calls(self, turn: Turn) -> list[Json]:
        for index, entry in enumerate(self.shape.write_turn(turn)[0].get("tool_calls", ())):
            self._send_delta({"tool_calls": [entry | {"index": index}]})
        return [self.put_delta(event, {}) for event in self.held if self.read_event(event)[1]]

    def write_whole(self, turn: Turn, response: Json) -> Json:
        message = omit(turn.original, *_CALL_KEYS) | self.shape.write_turn(turn)[0]
        if thought := join_texts(turn.parts, Reasoning):
            message[self.reasoning_key] = thought
        return self.put_delta(response, message, "message")

    def amend_ending(self, data: Json, verdict: Verdict) -> None:
        super().amend_ending(data, verdict)
        for choice in data.get("choices", ()):
            if verdict.is_mended and choice.get("finish_reason"):
                choice["finish_reason"] = (
                    "tool_calls" if verdict.calls or verdict.requests else "stop"
                )

    def _send_delta(self, delta: Json) -> None:
        self.send(self.put_delta(self.head, delta))

    def _add_words(self, delta: Json, words: Words) -> Json:
        for kind, text in words:
            key = "content" if kind == "text" else self.reasoning_key
            delta[key] = (delta.get(key) or "") + text
        return delta


class OllamaWriter(ChatWriter):
    """Each line is a response of its own, whose message adds to the reply."""

    shape = OLLAMA
    path = "/api/chat"
    separator = b"\n"
    reasoning_key = "thinking"

    def read_data(self, frame: bytes) -> bytes:
        return frame.strip()

    def write_frame(self, event: Json) -> bytes:
        return f"{json.dumps(event)}\n".encode()

    def read_event(self, event: Json) -> tuple[Json, bool]:
        return event["message"], event["done"]

    def put_delta(self, event: Json, delta: Json, key: str = "message") -> Json:
        return event | {"message": {"role": "assistant", "content": ""} | delta}

    def make_head(self, event: Json) -> Json:
        return {"model": event.get("model"), "created_at": event.get("created_at"), "done": False}
