"""Chat Completions, for a client."""

import json

from toolmend._wire import CHAT, Json, ProviderShape, Reasoning, Turn, omit
from toolmend.proxy._writer import Verdict, Words, Writer

_CALL_KEYS = ("tool_calls", "function_call")


class ChatWriter(Writer):
    """Each chunk passes with its text sifted, so that fields which we don't know pass too."""

    shape: ProviderShape = CHAT
    path = "/chat/completions"
    reasoning_key = "reasoning_content"

    def find_delta(self, event: Json) -> Json:
        """Returns what an event adds to the message."""
        return next(iter(event.get("choices") or ()), {}).get("delta") or {}

    def put_delta(self, event: Json, delta: Json, key: str = "delta") -> Json:
        """Returns a copy of an event or response with another delta or message."""
        return event | {"choices": [each | {key: delta} for each in event.get("choices", ())[:1]]}

    def make_head(self, event: Json) -> Json:
        """Returns an event like this one that ends nothing."""
        return omit(event, "usage") | {"choices": [{"index": 0, "finish_reason": None}]}

    def is_last(self, event: Json) -> bool:
        """Whether an event ends the reply, or counts its tokens afterwards."""
        choices = event.get("choices")
        return bool(choices[0].get("finish_reason") if choices else event.get("usage"))

    def send(self, event: Json) -> None:
        self.frames.append(f"data: {json.dumps(event)}".encode())

    def relay(self, event: Json, text: str) -> None:
        delta, is_last = self.find_delta(event), self.is_last(event)
        if not self.head and (delta or is_last):
            self.head = self.make_head(event)
        if text and (words := self.sift(text)) != [("text", text)]:
            delta = self._add_words(delta | {"content": ""}, words)
            event = self.put_delta(event, delta)
        if not (is_last or any(map(delta.get, _CALL_KEYS))):
            self.send(event)
            return
        said = omit(delta, *_CALL_KEYS)
        if any(said.values()):
            self.send(self.put_delta(self.head, said))
        self.held.append(self.put_delta(event, omit(delta, *said)))

    def show(self, words: Words) -> None:
        if words:
            self.send(self.put_delta(self.head, self._add_words({}, words)))

    def ping(self) -> None:
        self.send(self.put_delta(self.head, {}))

    def send_calls(self, turn: Turn) -> list[Json]:
        for index, entry in enumerate(self.shape.write_turn(turn)[0].get("tool_calls", ())):
            self.send(self.put_delta(self.head, {"tool_calls": [entry | {"index": index}]}))
        return [self.put_delta(event, {}) for event in self.held if self.is_last(event)]

    def write_whole(self, turn: Turn) -> Json:
        message = omit(turn.original, *_CALL_KEYS) | self.shape.write_turn(turn)[0]
        thoughts = [part.text for part in turn.parts if type(part) is Reasoning]
        if thoughts and not any(map(message.get, ("reasoning", self.reasoning_key))):
            message[self.reasoning_key] = thoughts[-1]
        return self.put_delta(turn.response or {}, message, "message")

    def amend_ending(self, data: Json, verdict: Verdict, tokens: int) -> None:
        self.add_tokens(data.get("usage"), tokens)
        for choice in data["choices"]:
            if verdict.is_mended and choice.get("finish_reason"):
                choice["finish_reason"] = "tool_calls" if verdict.calls else "stop"

    def _add_words(self, delta: Json, words: Words) -> Json:
        for kind, text in words:
            key = "content" if kind == "text" else self.reasoning_key
            delta[key] = (delta.get(key) or "") + text
        return delta
