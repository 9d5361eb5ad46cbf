"""One request and its reply, in the same shape whatever the transport: that of Chat Completions."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

from toolmend.llm.results import Json, TokenUsage

_CUT_OFF = {"length", "max_tokens", "model_length", "model_context_window_exceeded"}
_COMPLETE = {"stop", "tool_calls", "function_call", "end_turn", "tool_use"}


@dataclass(frozen=True)
class Request:
    messages: Sequence[Json]
    tools: Sequence[Json]
    settings: Json
    stream: bool


@dataclass
class Reply:
    """`message` goes into the history, with any field that the provider wants to see again."""

    message: Json
    finish_reason: str | None
    usage: TokenUsage = field(default_factory=TokenUsage)
    response_id: str | None = None

    @property
    def text(self) -> str:
        return text_of(self.message)

    @property
    def calls(self) -> list[Json]:
        return self.message.get("tool_calls") or []

    @property
    def is_cut_off(self) -> bool:
        return str(self.finish_reason).lower() in _CUT_OFF

    @property
    def is_complete(self) -> bool:
        """An unknown finish reason is neither complete nor cut off."""
        return str(self.finish_reason).lower() in _COMPLETE

    def set_calls(self, calls: list[Json]) -> None:
        """Gives each call an id of its own, where the server didn't."""
        ids = set()
        for call in calls:
            if not call.get("id") or call["id"] in ids:
                call["id"] = secrets.token_hex(5)[:9]  # Mistral takes nine letters or digits only.
            ids.add(call["id"])
        if calls:
            self.message["tool_calls"] = calls


def function_call(name: str, arguments: str, call_id: str | None = None) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content if isinstance(part, dict))
    return str(content)
