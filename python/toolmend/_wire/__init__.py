"""The shapes in which tools, replies and histories travel. Nothing here does I/O."""

from toolmend._wire import failures
from toolmend._wire.anthropic import AnthropicShape
from toolmend._wire.chat import CHAT, IMAGES_LABEL, ChatShape
from toolmend._wire.history import NOTE_HEADING, History, Step
from toolmend._wire.mending import Mender, mend_history
from toolmend._wire.ollama import OLLAMA
from toolmend._wire.orders import find_rule
from toolmend._wire.providers import (
    SHAPES,
    ProviderName,
    Stream,
    find_history_shape,
    get_shape,
    is_history,
    is_stream,
    read_whole,
)
from toolmend._wire.responses import RESPONSES
from toolmend._wire.shape import ProviderShape, Shape
from toolmend._wire.template import TEMPLATE
from toolmend._wire.text import TEXT, read_text_turn
from toolmend._wire.turn import (
    CUT_OFF,
    DROPPED,
    WHOLE,
    Call,
    Ending,
    Json,
    Message,
    Opaque,
    Part,
    Piece,
    Reasoning,
    Result,
    Text,
    TokenUsage,
    Turn,
    join_texts,
    judge_ending,
    make_id,
    make_unfinished_error,
)
from toolmend._wire.values import (
    as_json,
    load_object,
    make_messages_sendable,
    make_sendable,
    omit,
    read_text,
)

__all__ = [
    "CHAT",
    "CUT_OFF",
    "DROPPED",
    "IMAGES_LABEL",
    "NOTE_HEADING",
    "OLLAMA",
    "RESPONSES",
    "SHAPES",
    "TEMPLATE",
    "TEXT",
    "WHOLE",
    "AnthropicShape",
    "Call",
    "ChatShape",
    "Ending",
    "History",
    "Json",
    "Mender",
    "Message",
    "Opaque",
    "Part",
    "Piece",
    "ProviderName",
    "ProviderShape",
    "Reasoning",
    "Result",
    "Shape",
    "Step",
    "Stream",
    "Text",
    "TokenUsage",
    "Turn",
    "as_json",
    "failures",
    "find_history_shape",
    "find_rule",
    "get_shape",
    "is_history",
    "is_stream",
    "join_texts",
    "judge_ending",
    "load_object",
    "make_id",
    "make_messages_sendable",
    "make_sendable",
    "make_unfinished_error",
    "mend_history",
    "omit",
    "read_text",
    "read_text_turn",
    "read_whole",
]
