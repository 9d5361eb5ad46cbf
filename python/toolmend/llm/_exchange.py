"""One request and its reply, in the same shape whatever the transport: that of Chat Completions."""

import json
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from toolmend.llm._results import Json, TokenUsage

Outcome = Literal["complete", "cut_off", "filtered", "failed"]

_FINISH_REASONS: dict[Outcome, str] = {
    "complete": "stop|tool_calls|function_call|end_turn|tool_use|eos|eos_token",
    "cut_off": "length|max_tokens|max_output_tokens|model_length|model_context_window_exceeded",
    "filtered": "content_filter.*|refusal|safety|recitation|blocklist|prohibited_content|spii"
    "|guardrail_intervened",
    "failed": ".*error|.*malformed.*|.*failed|abort|insufficient_system_resource",
}


def outcome_of(finish_reason: object) -> Outcome | None:
    """What the providers' finish reasons mean. None for an unknown one, which is tolerated."""
    reason = str(finish_reason).lower()
    return next(
        (kind for kind, form in _FINISH_REASONS.items() if re.fullmatch(form, reason)), None
    )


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
    def outcome(self) -> Outcome | None:
        return outcome_of(self.finish_reason)

    @property
    def is_cut_off(self) -> bool:
        return self.outcome == "cut_off"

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
    function = {"name": name, "arguments": sendable(arguments)}
    return {"id": call_id, "type": "function", "function": function}


def as_object(text: str) -> Json | None:
    """The value of a text that is a valid JSON object as it stands."""
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    return None


def sendable(text: str) -> str:
    """UTF-8 has no surrogates: halves that came in two chunks are joined, and lone ones escaped."""
    joined = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    return joined.encode(errors="backslashreplace").decode()


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content if isinstance(part, dict))
    return str(content)
