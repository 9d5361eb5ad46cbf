"""OpenAI's Responses API."""

from collections.abc import Iterator, Sequence
from typing import Any

from toolmend._providers.failures import reported
from toolmend._providers.turn import (
    DROPPED,
    Call,
    Json,
    OnChunk,
    ResultMessage,
    Turn,
    data_urls,
    function_call,
    text_of,
    usage_of,
    without,
)

OUTPUT_ITEMS = "output_items"
"""The field of an assistant message that keeps the reply's items, encrypted reasoning included."""


def definition(function: Json) -> Json:
    # Here a function that doesn't say is taken to be strict.
    return {"type": "function", "strict": False, **function}


def messages(said: Json | None, results: Sequence[ResultMessage]) -> list[Json]:
    items = list(input_items(said)) if said else []
    for result in results:
        images = [{"type": "image_url", "image_url": url} for url in data_urls([result])]
        content = [{"type": "text", "text": result.text}, *images] if images else result.text
        items += input_items({"role": "tool", "tool_call_id": result.id, "content": content})
    return items


def calls_in(item: Json) -> Iterator[Call]:
    if item.get("type") == "function_call":
        yield Call(item["name"], item.get("arguments") or "", item.get("call_id"))


def results_in(item: Json) -> Iterator[ResultMessage]:
    if item.get("type") == "function_call_output":
        yield ResultMessage(item["call_id"], text_of(item, "output"))


def input_items(message: Json) -> Iterator[Json]:
    """A message of Chat Completions as items."""
    role, content = message.get("role"), message.get("content") or ""
    if role == "assistant":
        yield from _assistant_items(message)
        return
    parts = content if isinstance(content, str) else [_input_part(part) for part in content]
    if role == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": parts}
    else:
        yield {"type": "message", "role": role, "content": parts}


def _input_part(part: Json) -> Json:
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


def _assistant_items(message: Json) -> Iterator[Json]:
    """The kept items in their order, with the text and calls that the message now has."""
    kept = message.get(OUTPUT_ITEMS) or []
    calls = (
        {"type": "function_call", "call_id": call["id"], **call["function"]}
        for call in message.get("tool_calls") or []
    )
    text, spoken = text_of(message), _spoken(kept)
    is_edited = text != _parts_text(spoken, "text")
    for item in kept:
        if item["type"] == "function_call":
            if call := next(calls, None):
                yield {**item, **call}
        elif is_edited and any(item is each for each in spoken):
            yield {**item, "content": [{"type": "output_text", "text": text, "annotations": []}]}
            text = ""
        else:
            yield item
    if text and is_edited:
        yield {"type": "message", "role": "assistant", "content": text}
    yield from calls


def _spoken(items: list[Json]) -> list[Json]:
    """The messages that make the reply's text. Commentary does only if there is nothing else."""
    messages = [item for item in items if item["type"] == "message"]
    return [each for each in messages if each.get("phase") != "commentary"] or messages


def _parts_text(messages: list[Json], key: str) -> str:
    return "".join(part.get(key) or "" for item in messages for part in item.get("content") or [])


def open_requests(items: list[Json]) -> list[str]:
    """The types of the items that the program must answer, such as a computer or shell call."""
    answered = {None, *(item.get("call_id") for item in items if item["type"].endswith("_output"))}
    return [
        item["type"]
        for item in items
        if item["type"].endswith("_request") or item.get("call_id") not in answered
    ]


def _as_sent(item: Json) -> Json:
    """Without what the SDK's `parse` adds, which the server would reject."""
    item = without(item, "parsed_arguments")
    if isinstance(parts := item.get("content"), list):
        item["content"] = [without(part, "parsed") for part in parts]
    return item


class Assembler:
    def __init__(self, stream: bool, on_chunk: OnChunk | None = None) -> None:
        self.stream = stream
        self.on_chunk = on_chunk
        self.response: Json | None = None
        self.started: dict[Any, tuple[int, Json]] = {}
        self.call_count = 0
        self.done: list[Json] = []

    def feed(self, data: Json) -> None:
        if not self.stream:
            self.response = data
            return
        match kind := data.get("type", ""):
            case "response.output_text.delta" if self.on_chunk:
                self.on_chunk(data["delta"], None)
            case "response.output_item.added" if data["item"].get("type") == "function_call":
                self.started[data["item"].get("id")] = self.call_count, data["item"]
                self.call_count += 1
                self._on_arguments(data["item"].get("id"), "")
            case "response.function_call_arguments.delta":
                self._on_arguments(data.get("item_id"), data["delta"])
            case "response.output_item.done":
                self.done.append(data["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self.response = {"status": kind.removeprefix("response."), **data["response"]}
            case "error":
                raise reported(data)

    def _on_arguments(self, item_id: Any, piece: str) -> None:
        if self.on_chunk:
            index, item = self.started.get(item_id, (0, {}))
            call = function_call(item.get("name", ""), piece, item.get("call_id"))
            self.on_chunk(piece, {**call, "index": index})

    def turn(self) -> Turn:
        response = self.response or {}
        status = response.get("status") or "completed"
        if status not in ("completed", "incomplete"):
            raise reported([f"the response is {status}", response.get("error")])
        # An item that was cut off may never have been reported as done.
        items = [*self.done, *(response.get("output") or [])[len(self.done) :]]
        items = list(map(_as_sent, items))
        spoken = _spoken(items)
        message = {"role": "assistant", "content": _parts_text(spoken, "text") or None}
        if refusal := _parts_text(spoken, "refusal"):
            message["refusal"] = refusal
        calls = [call for item in items for call in calls_in(item)]
        reason = "tool_calls" if calls else "stop" if items else None
        if not calls and open_requests(items):
            reason = "pause_turn"
        if self.response is None:
            reason = DROPPED
        elif status == "incomplete" or (items and items[-1].get("status") == "incomplete"):
            cause = (response.get("incomplete_details") or {}).get("reason")
            reason = "content_filter" if cause == "content_filter" else "length"
        usage = usage_of(response.get("usage"), "input_tokens", "output_tokens")
        kept = {**message, OUTPUT_ITEMS: items}
        return Turn(kept, calls, reason, "responses", usage, response.get("id"))
