"""Tool calls and typed answers from any OpenAI-compatible server, or through LiteLLM."""

from toolmend._providers import TokenUsage
from toolmend.errors import VetoError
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
)
from toolmend.llm._results import RunResult, result_of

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
    "result_of",
]
