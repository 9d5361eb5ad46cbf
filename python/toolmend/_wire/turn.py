"""What a model said in one reply, as parts that are the same whichever provider carried them."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from toolmend.errors import ParseError

Json = dict[str, Any]

DROPPED = "dropped_stream"
"""Stands in for the finish reason that a stream never sent."""
CUT_OFF = "The reply reached the token limit, so its last call may be unfinished and was not run."


class Ending(Enum):
    """How a reply ended. Each value matches the providers' words for it."""

    COMPLETE = "stop|end_turn|eos|eos_token|end|completed?|finish(?:ed)?"
    CALLS = "tool_calls?|function_call|tool_use"
    """Complete, and said to hold calls."""
    STOPPED = "stop_sequence"
    """Ended by a text that the program chose, which may stand inside a call."""
    CUT_OFF = (
        "length|incomplete|max_tokens|max_output_tokens|model_length|continuation"
        "|model_context_window_exceeded"
    )
    PAUSED = "pause_turn|compaction"
    FILTERED = (
        "content_filter.*|refusal|.*safety|.*recitation|blocklist|.*prohibited_content|spii"
        "|guardrail_intervened|sensitive|language|model_armor|escalation|pup_limited_disabled"
    )
    FAILED = (
        f".*error|.*malformed.*|.*failed|abort|insufficient_system_resource|{DROPPED}"
        "|unexpected_tool_call|missing_thought_signature|too_many_tool_calls|repetition"
    )
    UNSTATED = ""
    UNKNOWN = "(?s:.+)"


WHOLE = (Ending.COMPLETE, Ending.CALLS)
"""The endings that vouch for the whole reply."""


@lru_cache(maxsize=64)
def judge_ending(finish_reason: str | None) -> Ending:
    """Returns what a provider's finish reason means."""
    reason = (finish_reason or "").lower()
    return next(ending for ending in Ending if re.fullmatch(ending.value, reason))


@dataclass(slots=True)
class Text:
    """Words for the user. Like every part, it keeps the provider's block as `original`."""

    text: str
    original: Any = None


@dataclass(slots=True)
class Reasoning:
    """Thoughts, which go back to the provider as they came."""

    text: str
    original: Any = None


@dataclass(slots=True)
class Opaque:
    """Something that is only passed on, such as the work of a provider's own tool."""

    original: Any
    is_open: bool = False
    """Whether the host must answer it, as it must a custom or computer call."""
    id: str | None = None
    """The id of a custom call, which a `Result` answers."""


@dataclass(slots=True)
class Call:
    """A call as the model wrote it."""

    name: str
    arguments: Any
    """Text, a dict, None, or a `FoundCall` of the text `reply`."""
    id: str | None = None
    original: Any = None
    namespace: str | None = None
    """The group of tools that the model named, which is a part of the tool's name."""
    fault: ParseError | None = None
    """Why it must not run whatever its arguments say, as when their end may be lost."""
    reply: str = ""
    action: Any = None
    """For the first call of a text in ReAct's form, its `Action` as written."""

    def dump_arguments(self) -> str:
        """Returns the arguments as text."""
        if isinstance(self.arguments, str):
            return self.arguments
        return json.dumps(getattr(self.arguments, "arguments", self.arguments))

    def load_arguments(self) -> Json:
        """Returns the arguments of a mended call, which are an object or its JSON, as a dict."""
        if isinstance(self.arguments, str):
            return json.loads(self.arguments)  # type: ignore[no-any-return]
        return self.arguments  # type: ignore[no-any-return]


@dataclass(slots=True)
class Result:
    """What a provider is told of one call. Images are (media type, base64) pairs."""

    id: str | None
    text: str
    ok: bool = True
    images: Sequence[tuple[str, str]] = ()
    call: Call | None = None
    """The mended call that a new result answers. A result in a history has none."""
    original: Any = None
    """The message or block of a result in a history."""
    given_name: str = ""
    """The tool that a result in a history names, in the shapes where ids are optional."""

    @property
    def name(self) -> str:
        return self.call.name if self.call else self.given_name


Part = Text | Reasoning | Call | Opaque


class Message(NamedTuple):
    """A message of a history. Results may have any role but "assistant"."""

    role: str
    parts: Sequence[Part | Result]


class Piece(NamedTuple):
    """What one event of a stream adds. For a call, `text` is more of its arguments."""

    kind: Literal["text", "reasoning", "call"]
    text: str
    position: int = 0
    """Counts the calls of the reply."""
    id: str | None = None
    name: str = ""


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
    """One reply."""

    parts: list[Part]
    finish_reason: str | None = None
    original: Any = None
    """What the shape needs beside the parts to write the reply again, such as its message."""
    response: Json | None = None
    """The provider's whole response."""
    refusal: str | None = None
    """The words with which the model declined, where a provider sets them apart."""

    @property
    def ending(self) -> Ending:
        return Ending.FILTERED if self.refusal else judge_ending(self.finish_reason)

    @property
    def text(self) -> str:
        return join_texts(self.parts)

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if type(part) is Call]

    def replace_parts(self, parts: list[Part]) -> "Turn":
        """Returns the same reply with other parts."""
        return Turn(parts, self.finish_reason, self.original, self.response, self.refusal)

    def replace_text(self, text: str) -> "Turn":
        """Returns the reply with all its text, if any is left, in the place of the first."""
        parts: list[Part] = []
        for part in self.parts:
            if type(part) is not Text:
                parts.append(part)
            elif text:
                parts.append(Text(text, part.original))
                text = ""
        return self.replace_parts([*parts, Text(text)] if text else parts)


def join_texts(parts: Iterable[Part | Result], kind: type[Text | Reasoning] = Text) -> str:
    """Returns the text of the parts of one kind."""
    return "".join([part.text for part in parts if type(part) is kind])


def make_id() -> str:
    """Returns a new id for a call. Mistral takes nine letters or digits only."""
    return os.urandom(5).hex()[:9]


def make_unfinished_error(message: str = CUT_OFF) -> ParseError:
    """Returns the `fault` of a call whose end may be lost.

    Some providers close the brackets of such a call, so valid JSON proves nothing.
    """
    return ParseError(f"{message} Send it again, shorter or in parts.", "truncated", 0)
