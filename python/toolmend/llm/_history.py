"""The history that a run keeps. Whichever API is used, it is in the shape of Chat Completions."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from toolmend._wire import (
    CHAT,
    IMAGES_LABEL,
    RESPONSES,
    Call,
    ChatShape,
    Json,
    Turn,
    as_json,
    read_text,
)
from toolmend.llm._results import LLMUsageError

Messages = str | Iterable[Mapping[str, Any]]

OUTPUT_ITEMS = "output_items"
"""The field of an assistant's message that keeps a Responses reply's items, as they came."""

_IMAGES_LEFT_OUT = "\n(The images could not be shown to you.)"


class ChatWithItems(ChatShape):
    """Writes a reply of the Responses API as one message, with its items in `OUTPUT_ITEMS`."""

    def write_turn(self, turn: Turn) -> list[Json]:
        items = [part.original for part in turn.parts if part.original]
        said = Turn([*_detach_calls(turn)], original={OUTPUT_ITEMS: items})
        return super().write_turn(said.replace_text(turn.text))


def write_items(message: Json) -> list[Json]:
    """Returns a stored message as input for the Responses API."""
    role, content = message["role"], message.get("content") or ""
    if role == "assistant":
        return _write_reply_items(message)
    if not isinstance(content, str):
        content = list(map(_write_input_part, content))
    if role == "tool":
        answered = message["tool_call_id"]
        return [{"type": "function_call_output", "call_id": answered, "output": content}]
    return [{"type": "message", "role": role, "content": content}]


def load_history(messages: Messages) -> list[Json]:
    """Returns what a program gave as JSON, in a list of our own, since it grows."""
    listed = [CHAT.write_user(messages)] if isinstance(messages, str) else list(messages or ())
    if not listed or not all(isinstance(each, Mapping) and "role" in each for each in listed):
        raise LLMUsageError("messages must be text, or a list of dicts that have a role.")
    history = list(map(dict, listed))
    for message in history:
        if calls := message.get("tool_calls"):  # They are often the SDK's objects.
            message["tool_calls"] = [call and as_json(call) for call in calls]
    return history


def drop_result_images(history: list[Json]) -> list[Json]:
    """Returns a mended history for a model that takes text alone. The user's own images stay."""
    kept: list[Json] = []
    for message in history:
        match message.get("content"):
            case [label, *_] if kept and label == IMAGES_LABEL:
                text = read_text(kept[-1].get("content")) + _IMAGES_LEFT_OUT
                kept[-1] = {**kept[-1], "content": text}
            case _:
                kept.append(message)
    return kept


def _write_reply_items(message: Json) -> list[Json]:
    """Returns the kept items in their order, with the text and calls that the message now has."""
    said = Turn(CHAT.read_parts(message))
    kept = RESPONSES.read_response({"output": message.get(OUTPUT_ITEMS) or []})
    if kept.text != said.text:
        kept = kept.replace_text(said.text)
    calls, parts = _detach_calls(said), []
    for part in kept.parts:
        if type(part) is not Call:
            parts.append(part)
        elif calls:
            parts.append(replace(calls.pop(0), original=part.original))
    return RESPONSES.write_turn(Turn([*parts, *calls]))


def _detach_calls(turn: Turn) -> list[Call]:
    """Returns a turn's calls without the fields of the API that they came through."""
    return [Call(call.name, call.arguments, call.id) for call in turn.calls]


def _write_input_part(part: Json) -> Json:
    match part:
        case {"type": "text"}:
            return {"type": "input_text", "text": part["text"]}
        case {"type": "file"}:
            return {**part["file"], "type": "input_file"}
        case {"type": "image_url", "image_url": image}:
            image = {"url": image} if isinstance(image, str) else image
            detail = image.get("detail", "auto")
            return {"type": "input_image", "image_url": image["url"], "detail": detail}
    return part
