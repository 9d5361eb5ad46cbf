"""Ollama's own chat API, for a client."""

import json

from toolmend._wire import OLLAMA, Json
from toolmend.proxy._chat import ChatWriter
from toolmend.proxy._writer import Verdict


class OllamaWriter(ChatWriter):
    """Each line is a response of its own, whose message adds to the reply."""

    shape = OLLAMA
    path = "/api/chat"
    separator = b"\n"
    reasoning_key = "thinking"

    def read_data(self, frame: bytes) -> bytes:
        return frame

    def send(self, event: Json) -> None:
        self.frames.append(json.dumps(event).encode())

    def find_delta(self, event: Json) -> Json:
        return event.get("message") or {}

    def put_delta(self, event: Json, delta: Json, key: str = "message") -> Json:
        message = {"role": "assistant", **delta, "content": delta.get("content") or ""}
        return event | {"message": message}

    def make_head(self, event: Json) -> Json:
        return {"model": event.get("model"), "created_at": event.get("created_at"), "done": False}

    def is_last(self, event: Json) -> bool:
        return bool(event.get("done"))

    def amend_ending(self, data: Json, verdict: Verdict, tokens: int) -> None:
        self.add_tokens(data, tokens)
