"""Reads a reply from LangChain's messages, and writes the mended one."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage
from langchain_core.messages.tool import tool_call
from langchain_core.utils.json import parse_partial_json
from pydantic import ValidationError

from toolmend._core import Plan
from toolmend._providers import Call, Json, without
from toolmend.integrations._mending import MendedCall

_REASON_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_REPEATED = re.compile(r"(.+?)\1+")
_CALL_BLOCKS = {
    "function_call": ("call_id", "arguments"),
    "tool_use": ("id", "input"),
    "tool_call": ("id", "args"),
    "tool_call_chunk": ("id", "args"),
    "invalid_tool_call": ("id", "args"),
}
"""For each type of content block that repeats a call, the keys of its id and its arguments."""
_REFUSED = "toolmend_refused"


def finish_reason(message: AIMessage) -> str | None:
    metadata = message.response_metadata
    given = [(metadata.get("incomplete_details") or {}).get("reason")]
    reason = next(filter(None, [*given, *map(metadata.get, _REASON_KEYS)]), None)
    if reason is None:
        return None
    # LangChain joins the reasons of a stream that sent its own twice.
    repeated = _REPEATED.fullmatch(reason := str(getattr(reason, "name", reason))[:200])
    return repeated[1] if repeated else reason


def written_calls(message: AIMessage, streamed: list[Call]) -> tuple[list[Call], bool]:
    """The calls with the rawest arguments that are left, and whether their order is known."""
    listed: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    calls = [Call(each["name"] or "", each["args"], each["id"]) for each in listed]
    blocks = [
        Call(block.get("name") or "", _raw_arguments(block), _id_of(block))
        for block in message.content
        if _is_call(block) and isinstance(block, dict)
    ]
    for rawer in (streamed, blocks):
        # They differ if other middleware has replaced the calls.
        if _identities(rawer) == _identities(calls):
            parsed = defaultdict(list)
            for call in reversed(calls):
                parsed[call.id, call.name].append(call.arguments)
            return [_unless_edited(c, parsed[c.id, c.name].pop()) for c in rawer], True
    return calls, not (message.tool_calls and message.invalid_tool_calls)


def lost_reply(error: ValidationError) -> AIMessage | None:
    """A client raises at valid JSON that is no object. This stands in, as a reply that failed."""
    places = {(each["loc"][:1], each["loc"][2:]) for each in error.errors()}
    if error.title != "AIMessage" or places != {(("tool_calls",), ("args",))}:
        return None
    reason = "malformed: arguments must be a JSON object"
    return AIMessage("", response_metadata={"finish_reason": reason})


def as_history(messages: Sequence[AnyMessage]) -> list[Json]:
    """The tools' results, in Chat's shape."""
    return [
        {"role": "tool", "tool_call_id": message.tool_call_id, "content": message.text}
        if isinstance(message, ToolMessage)
        else {"role": "assistant", "content": ""}
        for message in messages
    ]


def mended_message(message: AIMessage, plan: Plan, calls: list[MendedCall]) -> AIMessage:
    """Providers are sent the content blocks where there are any, so those are mended too."""
    text = None if plan.content == message.text else plan.content or ""
    content: Any = message.content if text is None else text
    if isinstance(message.content, list):
        content = _mended_blocks(message.content, text, {call.id: call for call in calls})
    metadata = message.response_metadata
    if any(call.id != call.planned.call.id for call in calls):
        metadata = without(metadata, "id")  # The provider's stored response lacks these calls.
    changes = {
        "content": content,
        "tool_calls": [tool_call(name=c.name, args=c.arguments, id=c.id) for c in calls],
        "invalid_tool_calls": [],
        "additional_kwargs": without(message.additional_kwargs, "tool_calls", "function_call"),
        "response_metadata": metadata,
    }
    return message.model_copy(update=changes)


def refusal_message(call: MendedCall, text: str) -> ToolMessage:
    """LangChain runs no call that has its answer already."""
    marked = {_REFUSED: True}
    return ToolMessage(
        text, tool_call_id=call.id, name=call.name, status="error", response_metadata=marked
    )


def answered_once(messages: list[AnyMessage]) -> list[AnyMessage]:
    """Providers reject a second answer, as a reviewer's to a refused call. The later one stays."""
    kept: list[AnyMessage] = []
    answered: set[str] = set()
    for message in reversed(messages):
        if not isinstance(message, ToolMessage):
            answered.clear()
        elif message.tool_call_id in answered and _REFUSED in message.response_metadata:
            continue
        else:
            answered.add(message.tool_call_id)
        kept.append(message)
    return kept[::-1]


def refused_in_a_row(messages: list[AnyMessage]) -> int:
    """How many replies at the end had nothing but refused calls."""
    count = 0
    for message in reversed(messages):
        if isinstance(message, AIMessage) and message.tool_calls:
            count += 1
        elif _REFUSED not in message.response_metadata:
            break
    return count


def _identities(calls: list[Call]) -> Counter[tuple[str | None, str]]:
    return Counter((call.id, call.name) for call in calls)


def _unless_edited(raw: Call, parsed: Any) -> Call:
    """Arguments that LangChain didn't read from this text are other middleware's, and stand."""
    is_raw = bool(raw.arguments)
    if is_raw and isinstance(parsed, dict):
        with suppress(ValueError, RecursionError):
            is_raw = (parse_partial_json(raw.arguments) or {}) == parsed
    return raw if is_raw else Call(raw.name, parsed, raw.id)


def _is_call(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in _CALL_BLOCKS


def _id_of(block: Json) -> Any:
    return block.get(_CALL_BLOCKS[block["type"]][0])


def _raw_arguments(block: Json) -> str | None:
    texts = (block.get("partial_json"), block.get(_CALL_BLOCKS[block["type"]][1]))
    return next((text for text in texts if isinstance(text, str)), None)


def _mended_blocks(blocks: list[Any], text: str | None, calls: dict[str, MendedCall]) -> list[Any]:
    """With a `text`, it replaces all the text. A call with no block is sent from `tool_calls`."""
    mended = []
    for block in blocks:
        if _is_call(block):
            if call := calls.pop(_id_of(block), None):
                mended.append(block if call.is_as_written else _mended_block(block, call))
        elif text is None or not (isinstance(block, str) or block.get("type") == "text"):
            mended.append(block)
        elif text:
            mended.append(text if isinstance(block, str) else {**block, "text": text})
            text = ""
    return mended


def _mended_block(block: Json, call: MendedCall) -> Json:
    kind, key = block["type"], _CALL_BLOCKS[block["type"]][1]
    mended = {**without(block, "partial_json", "error"), "name": call.name, key: call.arguments}
    if kind == "function_call":
        mended[key] = json.dumps(call.arguments)
    elif key == "args":
        mended["type"] = "tool_call"
    if "extras" in block:
        mended["extras"] = without(block["extras"], "arguments", "partial_json")
    return mended
