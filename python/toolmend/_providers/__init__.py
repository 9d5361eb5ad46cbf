"""Each provider's shapes, with no I/O: definitions out, a `Turn` in, messages out.

A provider's module has `definition`, `Assembler`, `messages`, `calls_in` and `results_in`.
"""

from toolmend._providers import chat, failures, responses
from toolmend._providers.reading import PROVIDERS, as_json, read_response, results_in, unanswered
from toolmend._providers.responses import OUTPUT_ITEMS
from toolmend._providers.turn import (
    DROPPED,
    Assembler,
    Call,
    Json,
    OnChunk,
    ProviderName,
    ResultMessage,
    TokenUsage,
    Turn,
    TurnEnding,
    as_object,
    ending_of,
    function_call,
    new_id,
    sendable,
    text_of,
    without,
)

__all__ = [
    "DROPPED",
    "OUTPUT_ITEMS",
    "PROVIDERS",
    "Assembler",
    "Call",
    "Json",
    "OnChunk",
    "ProviderName",
    "ResultMessage",
    "TokenUsage",
    "Turn",
    "TurnEnding",
    "as_json",
    "as_object",
    "chat",
    "ending_of",
    "failures",
    "function_call",
    "new_id",
    "read_response",
    "responses",
    "results_in",
    "sendable",
    "text_of",
    "unanswered",
    "without",
]
