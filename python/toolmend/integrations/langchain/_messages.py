"""LangChain's messages as a shape."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, ToolMessage
from langchain_core.messages.tool import tool_call
from langchain_core.utils.json import parse_partial_json

from toolmend._wire import (
    DROPPED,
    Call,
    Ending,
    Message,
    Opaque,
    Part,
    Reasoning,
    Result,
    Shape,
    Text,
    Turn,
    make_unfinished_error,
    omit,
)
from toolmend.integrations.langchain._recording import Exchange

REFUSED = "toolmend_refused"
"""Marks the metadata of a `ToolMessage` that is a refusal."""

_ROLES = {"ai": "assistant", "human": "user"}
_REASON_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_REPEATED = re.compile(r"(.+?)\1*", re.DOTALL)
_CALL_BLOCKS = {
    "function_call": ("call_id", "arguments"),
    "tool_use": ("id", "input"),
    "tool_call": ("id", "args"),
    "tool_call_chunk": ("id", "args"),
    "invalid_tool_call": ("id", "args"),
}
"""For each type of content block that repeats a call, the keys of its id and its arguments."""


class LangChainShape(Shape):
    """A turn's `original` is its `AIMessage`, and each part's is its content block, if any."""

    def load_messages(self, messages: Sequence[Any]) -> list[Any]:
        return list(messages)

    def read_message(self, message: BaseMessage) -> Message:
        if isinstance(message, ToolMessage):
            return Message("tool", [Result(message.tool_call_id, message.text)])
        role = _ROLES.get(message.type, message.type)
        return Message(role, [Text(message.text), *_list_calls(message)])

    def list_ids(self, messages: Sequence[BaseMessage]) -> list[Any]:
        return [each.tool_call_id for each in messages if isinstance(each, ToolMessage)]

    def read_reply(self, message: AIMessage, exchange: Exchange) -> Turn:
        """Returns a reply, with the rawest arguments that its blocks or its exchange still have."""
        content, extras = message.content, message.additional_kwargs
        parts = list(map(_read_block, [content] if isinstance(content, str) else content))
        turn = Turn(parts, _read_reason(message, exchange), message, None, extras.get("refusal"))
        if isinstance(thought := extras.get("reasoning_content"), str):
            parts.insert(0, Reasoning(thought))
        if exchange.is_streamed:
            turn.response = {"id": message.id}  # An ending that it doesn't state is then in doubt.
        parsed, heard = _list_calls(message), exchange.list_calls()
        # The calls of the blocks and of the exchange are stale if middleware has replaced them.
        if _identify(turn.calls) != _identify(parsed):
            is_heard = _identify(heard) == _identify(parsed)
            turn.parts = [part for part in parts if type(part) is not Call]
            turn.parts += heard if is_heard else parsed
            is_mixed = message.tool_calls and message.invalid_tool_calls and not is_heard
            if is_mixed and turn.ending in (Ending.CUT_OFF, Ending.UNKNOWN):
                for call in parsed:  # Their order is lost, so any may be the last.
                    call.fault = make_unfinished_error()
        _choose_arguments(turn.calls, heard, parsed)
        return turn

    def write_turn(self, turn: Turn) -> list[Any]:
        """Providers are sent the content blocks where there are any, so those are mended too."""
        message = turn.original
        content: Any = turn.text
        if isinstance(message.content, list):
            content, is_followed = [], False
            for part in reversed(turn.parts):
                if block := _write_block(part, is_followed):
                    content.insert(0, block)
                    is_followed = bool(part.original)
        metadata = message.response_metadata
        if {call.id for call in turn.calls} != {call.id for call in _list_calls(message)}:
            metadata = omit(metadata, "id")  # The provider's stored response lacks these calls.
        calls = [tool_call(name=c.name, args=c.load_arguments(), id=c.id) for c in turn.calls]
        changes = {
            "content": content,
            "tool_calls": calls,
            "invalid_tool_calls": [],
            "additional_kwargs": omit(message.additional_kwargs, "tool_calls", "function_call"),
            "response_metadata": metadata,
        }
        return [message.model_copy(update=changes)]


LANGCHAIN = LangChainShape()  # type: ignore[abstract]


def refuse_call(call: Call, text: str) -> ToolMessage:
    """Returns the message of a refusal. LangChain runs no call that has its answer already."""
    return ToolMessage(
        text,
        tool_call_id=call.id,
        name=call.name,
        status="error",
        response_metadata={REFUSED: True},
    )


def drop_second_answers(messages: list[AnyMessage]) -> list[AnyMessage]:
    """Leaves out a refusal that a reviewer has answered again, since providers reject two."""
    kept: list[AnyMessage] = []
    answered: set[str] = set()
    for message in reversed(messages):
        if not isinstance(message, ToolMessage):
            answered.clear()
        elif message.tool_call_id in answered and REFUSED in message.response_metadata:
            continue
        else:
            answered.add(message.tool_call_id)
        kept.append(message)
    return kept[::-1]


def count_refused_replies(messages: list[AnyMessage]) -> int:
    """Returns how many replies at the end had nothing but refused calls."""
    count = 0
    for message in reversed(messages):
        if isinstance(message, AIMessage) and message.tool_calls:
            count += 1
        elif REFUSED not in message.response_metadata and message.type != "system":
            break
    return count


def _read_reason(message: AIMessage, exchange: Exchange) -> str | None:
    metadata = message.response_metadata
    cause = (metadata.get("incomplete_details") or {}).get("reason")
    if reason := next(filter(None, [cause, *map(metadata.get, _REASON_KEYS)]), None):
        # LangChain joins the reasons of a stream that sent its own twice.
        return _REPEATED.fullmatch(str(getattr(reason, "name", reason))[:200])[1]  # type: ignore[index]
    # A fake model, which has no provider, never gives a reason.
    return DROPPED if exchange.is_open and "model_provider" in metadata else None


def _list_calls(message: Any) -> list[Call]:
    listed = [*message.tool_calls, *message.invalid_tool_calls] if message.type == "ai" else []
    return [Call(each["name"] or "", each["args"], each["id"]) for each in listed]


def _identify(calls: list[Call]) -> list[str]:
    return sorted(f"{call.id} {call.name}" for call in calls)


def _choose_arguments(calls: list[Call], heard: list[Call], parsed: list[Call]) -> None:
    """Gives each call its text, unless middleware has changed what LangChain read from that."""
    texts, values = defaultdict(list), defaultdict(list)
    for call in heard:
        texts[call.id].append(call.arguments)
    for call in parsed:
        values[call.id, call.name].append(call.arguments)
    for call in calls:
        text = texts[call.id].pop(0) if texts[call.id] else call.arguments
        call.arguments = value = values[call.id, call.name].pop(0)
        if text and isinstance(text, str):
            call.arguments = text
            with suppress(ValueError, RecursionError):
                if isinstance(value, dict) and (parse_partial_json(text) or {}) != value:
                    call.arguments = value


def _read_block(block: Any) -> Part:
    if isinstance(block, str):
        return Text(block)
    match kind := block.get("type"):
        case "text":
            return Text(block.get("text") or "", block)
        case "reasoning" | "thinking":
            return Reasoning(str(block.get(kind) or ""), block)
        case _ if kind not in _CALL_BLOCKS:
            return Opaque(block)
    id_key, key = _CALL_BLOCKS[kind]
    fields = block.get("extras", {}) | block
    arguments = block.get("partial_json") or block.get(key)
    namespace = fields.get("namespace") or fields.get("toolset_name")
    return Call(block.get("name") or "", arguments, block.get(id_key), block, namespace)


def _write_block(part: Part, is_followed: bool) -> Any:
    """Returns a part's block. A call that has none is sent from `tool_calls`.

    Anthropic rejects thinking without its signature, and Responses a reasoning item unless it
    `is_followed` by an item that the server made.
    """
    block = part.original
    if type(part) is Reasoning and block:
        is_unsigned = "thinking" in block and not block.get("signature")
        return None if is_unsigned or ("id" in block and not is_followed) else block
    if type(part) is Text:
        return part.text and {**(block or {"type": "text"}), "text": part.text}
    if type(part) is not Call or not block:
        return block
    id_key, key = _CALL_BLOCKS[block["type"]]
    arguments = part.dump_arguments() if key == "arguments" else part.load_arguments()
    mended = omit(block, "partial_json", "error") | {"name": part.name, id_key: part.id}
    mended[key] = arguments
    if key == "args":
        mended["type"] = "tool_call"
    if "extras" in block:
        mended["extras"] = omit(block["extras"], "arguments", "partial_json")
    return mended
