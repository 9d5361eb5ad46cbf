"""What a model said in one reply, in the same form whichever provider carried it."""

import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, NamedTuple, Protocol

Json = dict[str, Any]
ProviderName = Literal["chat", "responses", "anthropic"]
TurnEnding = Literal["complete", "cut_off", "unknown", "paused", "filtered", "failed"]
OnChunk = Callable[[str, Json | None], None]
"""Takes a piece of text, or a piece of arguments with the call that it belongs to."""

DROPPED = "dropped_stream"
"""Stands in for the finish reason that a stream never sent."""

_FINISH_REASONS: dict[TurnEnding, str] = {
    "complete": "stop|tool_calls?|function_call|end_turn|tool_use|eos|eos_token|end|stop_sequence"
    "|completed?|finish(?:ed)?",
    "cut_off": "length|incomplete|max_tokens|max_output_tokens|model_length"
    "|model_context_window_exceeded",
    "paused": "pause_turn",
    "filtered": "content_filter.*|refusal|.*safety|.*recitation|blocklist|.*prohibited_content|spii"
    "|guardrail_intervened|sensitive|language",
    "failed": f".*error|.*malformed.*|.*failed|abort|insufficient_system_resource|{DROPPED}"
    "|unexpected_tool_call|missing_thought_signature|too_many_tool_calls|repetition",
}


@lru_cache(maxsize=64)
def ending_of(finish_reason: str | None) -> TurnEnding | None:
    """What a provider's finish reason means. None if it gave none."""
    if not finish_reason:
        return None
    reason = finish_reason.lower()
    kinds = (kind for kind, form in _FINISH_REASONS.items() if re.fullmatch(form, reason))
    return next(kinds, "unknown")


@dataclass(slots=True)
class Call:
    """A call as the model wrote it."""

    name: str
    arguments: Any
    """Text, a dict, or a `FoundCall` of the text `reply`."""
    id: str | None = None
    whole: bool = True
    """False if the provider's word leaves open that the end of the arguments was lost."""
    reply: str = ""
    extras: Json = field(default_factory=dict)
    """What the provider wants to see again, such as a signature."""

    def as_dict(self, call_id: str | None = None) -> Json:
        """The call as written, in the shape of Chat Completions."""
        arguments = getattr(self.arguments, "arguments", self.arguments)
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        return {**self.extras, **function_call(self.name, text, call_id or self.id or new_id())}


@dataclass(frozen=True)
class TokenUsage:
    """Tokens as the server counted them. A server that doesn't count gives zeros."""

    prompt_tokens: int = 0
    completion_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def __add__(self, other: "TokenUsage") -> "TokenUsage":
        return TokenUsage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
        )


@dataclass(slots=True)
class Turn:
    """One reply. `provider` is None for plain text, from a model that had no native tools."""

    message: Json
    """An assistant message in Chat Completions' shape, less its calls, with any reasoning."""
    calls: Sequence[Call] = ()
    finish_reason: str | None = None
    provider: ProviderName | None = None
    usage: TokenUsage = TokenUsage()
    response_id: str | None = None

    @property
    def text(self) -> str:
        return text_of(self.message)

    @property
    def ending(self) -> TurnEnding | None:
        return "filtered" if self.message.get("refusal") else ending_of(self.finish_reason)


class ResultMessage(NamedTuple):
    """What a provider is told of one call. Images are (media type, base64) pairs."""

    id: str
    text: str
    ok: bool = True
    images: Sequence[tuple[str, str]] = ()


class Assembler(Protocol):
    """Builds one turn from a whole response, or from the events of a stream."""

    def feed(self, data: Json) -> None: ...

    def turn(self) -> Turn: ...


def new_id() -> str:
    return os.urandom(5).hex()[:9]  # Mistral takes nine letters or digits only.


def usage_of(counts: object, prompt: str, completion: str) -> TokenUsage:
    """Some servers send counts as text, and a count that is none must not cost the reply."""

    def count(name: str) -> int:
        try:
            return int(float(counts[name]))  # type: ignore[index]
        except (LookupError, TypeError, ValueError, OverflowError):
            return 0

    return TokenUsage(count(prompt), count(completion))


def function_call(name: str, arguments: str, call_id: str | None = None) -> Json:
    function = {"name": name, "arguments": sendable(arguments)}
    return {"id": call_id, "type": "function", "function": function}


def as_object(text: str) -> Json | None:
    """The value of a text that is a valid JSON object as it stands."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := _STRICT.decode(text), dict):
            return value
    return None


_STRICT = json.JSONDecoder(parse_constant=int)  # which raises at NaN and Infinity


def sendable(text: str) -> str:
    """UTF-8 has no surrogates: halves that came in two chunks are joined, and lone ones escaped."""
    if text.isascii():
        return text
    joined = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    return joined.encode(errors="backslashreplace").decode()


def text_of(message: Json, key: str = "content") -> str:
    content = message.get(key) or ""
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content if isinstance(part, dict))
    return str(content)


def without(fields: Json, *keys: str) -> Json:
    return {key: value for key, value in fields.items() if key not in keys}


def data_urls(results: Iterable[ResultMessage]) -> list[str]:
    return [f"data:{kind};base64,{data}" for result in results for kind, data in result.images]
