"""What can go wrong between a request and an answer."""

from typing import Any

from toolmend._run import ToolResult
from toolmend.errors import StructuredOutputError, ToolmendError
from toolmend.llm._results import RunResult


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
