"""Tool calls and typed answers from any OpenAI-compatible server, or through LiteLLM."""

from toolmend.llm.answers import JsonResponseFormat
from toolmend.llm.client import LLM
from toolmend.llm.errors import (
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
from toolmend.llm.results import RunResult, TokenUsage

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
