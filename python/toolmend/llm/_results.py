"""What a run hands back: its result, or an error that holds the result so far."""

from dataclasses import dataclass, field
from typing import Any, Generic

from typing_extensions import TypeVar

from toolmend._mend import PlannedCall
from toolmend._run import ToolResult
from toolmend._wire import Json, TokenUsage
from toolmend.errors import StructuredOutputError, ToolmendError

Answer = TypeVar("Answer", default=str)


@dataclass
class RunResult(Generic[Answer]):
    """The answer of a run, and how it came about.

    Attributes:
        answer: The text or the typed answer. None while calls are `pending`.
        calls: A `ToolResult` for each call, refused ones included.
        messages: The history as plain JSON. It can start another run, or resume a paused one.
        usage: The tokens of all requests.
        steps: The number of requests.
        finish_reason: Why the last reply ended, in the provider's words.
        pending: The calls that wait for approval.
    """

    answer: Answer = None  # type: ignore[assignment]
    calls: list[ToolResult] = field(default_factory=list)
    messages: list[Json] = field(default_factory=list, repr=False)
    usage: TokenUsage = field(default_factory=TokenUsage)
    steps: int = 0
    finish_reason: str | None = None
    pending: list[PlannedCall] = field(default_factory=list)


class LLMUsageError(ToolmendError, ValueError):
    """Settings or arguments that the program must fix."""


class LLMError(ToolmendError):
    """A `call` or `run` that ended without an answer. `result` holds all that was done by then."""

    result: RunResult[Any]

    @property
    def results(self) -> list[ToolResult]:
        """What came of each call, refused ones included."""
        return self.result.calls


class ProviderError(LLMError):
    """The server failed, couldn't be reached, or sent no usable reply."""

    def __init__(self, message: str, status_code: int | None = None) -> None:
        super().__init__(message)
        self.status_code = status_code


class RefusalError(LLMError):
    """The model declined, or a content filter stopped the reply."""


class CutOffError(LLMError):
    """The reply reached the token limit before a call or a typed answer was finished."""


class StepLimitError(LLMError):
    """The model had not answered after `max_steps` requests."""


class AnswerError(LLMError, StructuredOutputError):
    """The answer didn't fit `response_model`, even after asking again."""


class ToolCallError(LLMError):
    """A call made by `LLM.call` was refused or raised. `results` has every call of the reply."""


def result_of(error: BaseException) -> RunResult[Any] | None:
    """Returns what a run had done when this ended it, be it an error or a cancellation."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(result := getattr(cause, "result", None), RunResult):
            return result
        cause = cause.__cause__ or cause.__context__
    return None
