"""Tool calls and typed answers from any OpenAI-compatible server, or through LiteLLM."""

from toolmend.llm._answers import JsonResponseFormat
from toolmend.llm._client import LLM
from toolmend.llm._errors import (
    AnswerError,
    CutOffError,
    LLMError,
    LLMUsageError,
    ProviderError,
    RefusalError,
    StepLimitError,
    ToolCallError,
    VetoError,
)
from toolmend.llm._results import RunResult, TokenUsage

__all__ = [
    "LLM",
    "AnswerError",
    "CutOffError",
    "JsonResponseFormat",
    "LLMError",
    "LLMUsageError",
    "ProviderError",
    "RefusalError",
    "RunResult",
    "StepLimitError",
    "TokenUsage",
    "ToolCallError",
    "VetoError",
]
