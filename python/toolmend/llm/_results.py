"""What a run hands back."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toolmend._core import ToolResult

Json = dict[str, Any]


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


@dataclass
class RunResult:
    """The answer and how it came about. `messages` can start another run."""

    answer: Any = None
    calls: "list[ToolResult]" = field(default_factory=list)
    messages: list[Json] = field(default_factory=list, repr=False)
    usage: TokenUsage = TokenUsage()
    steps: int = 0
    finish_reason: str | None = None
