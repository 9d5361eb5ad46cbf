"""Tool calls and typed answers from any OpenAI-compatible server, or through LiteLLM."""

from toolmend._wire import TokenUsage
from toolmend.errors import VetoError
from toolmend.llm._answers import JsonResponseFormat
from toolmend.llm._client import LLM
from toolmend.llm._results import (
    AnswerError,
    CutOffError,
    LLMError,
    LLMUsageError,
    ProviderError,
    RefusalError,
    RunResult,
    StepLimitError,
    ToolCallError,
    result_of,
)
from toolmend.llm._streaming import (
    CheckedCallEvent,
    PartialAnswerEvent,
    PartialCallEvent,
    RunFinishedEvent,
    StreamEvent,
    TextEvent,
    ToolResultEvent,
)

__all__ = [
    "LLM",
    "AnswerError",
    "CheckedCallEvent",
    "CutOffError",
    "JsonResponseFormat",
    "LLMError",
    "LLMUsageError",
    "PartialAnswerEvent",
    "PartialCallEvent",
    "ProviderError",
    "RefusalError",
    "RunFinishedEvent",
    "RunResult",
    "StepLimitError",
    "StreamEvent",
    "TextEvent",
    "TokenUsage",
    "ToolCallError",
    "ToolResultEvent",
    "VetoError",
    "result_of",
]
