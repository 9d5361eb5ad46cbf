"""A model that answers at once, behind the real `openai` SDK. No socket adds to the times."""

import json
from typing import Any

import httpx
import openai

Message = dict[str, Any]


def answer(text: str) -> Message:
    return {"role": "assistant", "content": text}


def call(name: str, /, **arguments: Any) -> Message:
    function = {"name": name, "arguments": json.dumps(arguments)}
    calls = [{"id": "call_0", "type": "function", "function": function}]
    return {"role": "assistant", "content": None, "tool_calls": calls}


class ScriptedModel:
    """Gives its replies by turns, over and over. `bodies` holds the latest request for each."""

    def __init__(self, *replies: Message) -> None:
        self._whole = [json.dumps(_choice("message", reply, _ending(reply))) for reply in replies]
        self._streamed = list(map(_events, replies))
        self.bodies = [b""] * len(replies)
        self._turn = 0

    def client(self) -> openai.OpenAI:
        http_client = httpx.Client(transport=httpx.MockTransport(self._reply))
        return openai.OpenAI(base_url="http://127.0.0.1/v1", api_key="k", http_client=http_client)

    def _reply(self, request: httpx.Request) -> httpx.Response:
        turn, self._turn = self._turn, (self._turn + 1) % len(self.bodies)
        self.bodies[turn] = request.content
        if b'"stream":true' in request.content:
            return httpx.Response(200, content=iter(self._streamed[turn]))
        headers = {"Content-Type": "application/json"}
        return httpx.Response(200, content=self._whole[turn], headers=headers)


def _ending(reply: Message) -> str:
    return "tool_calls" if "tool_calls" in reply else "stop"


def _choice(key: str, message: Message, ending: str | None) -> Message:
    head = {"id": "r1", "created": 0, "model": "scripted"}
    head["object"] = "chat.completion.chunk" if key == "delta" else "chat.completion"
    return {**head, "choices": [{"index": 0, key: message, "finish_reason": ending}]}


def _events(reply: Message) -> list[bytes]:
    """The reply in chunks of 16 characters."""

    def pieces(text: str) -> list[str]:
        return [text[start : start + 16] for start in range(0, len(text), 16)]

    deltas = [
        {"role": "assistant"},
        *({"content": each} for each in pieces(reply["content"] or "")),
    ]
    for index, made in enumerate(reply.get("tool_calls", ())):
        fragments = [{**made, "function": {**made["function"], "arguments": ""}}]
        fragments += ({"function": {"arguments": p}} for p in pieces(made["function"]["arguments"]))
        deltas += ({"tool_calls": [{"index": index, **each}]} for each in fragments)
    chunks = [_choice("delta", each, None) for each in deltas]
    chunks.append(_choice("delta", {}, _ending(reply)))
    return [f"data: {json.dumps(chunk)}\n\n".encode() for chunk in chunks]
