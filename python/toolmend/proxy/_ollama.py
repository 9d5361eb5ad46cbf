"""Ollama's own chat API, for a client."""

import json

from toolmend._wire import OLLAMA, Json
from toolmend.proxy._chat import ChatWriter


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
