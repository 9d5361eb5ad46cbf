"""OpenAI's Responses API, which its current models need for tools."""

from collections.abc import Iterator
from typing import Any

from toolmend.llm._errors import ProviderError
from toolmend.llm._exchange import Reply, Request, function_call, text_of
from toolmend.llm._results import Json, TokenUsage
from toolmend.llm._transports.base import OnChunk, dropped_stream
from toolmend.llm._transports.sdk import SdkTransport

OUTPUT_ITEMS = "output_items"
"""The field of an assistant message that keeps the reply's items, encrypted reasoning included."""


class ResponsesTransport(SdkTransport):
    path = "/responses"

    def body(self, request: Request) -> Json:
        items = [item for message in request.messages for item in _input_items(message)]
        body = {"model": self.model, "input": items, **request.settings}
        for absent in ("stop", "stream_options"):
            body.pop(absent, None)
        for limit in ("max_tokens", "max_completion_tokens"):
            if limit in body:
                body["max_output_tokens"] = body.pop(limit)
        if effort := body.pop("reasoning_effort", None):
            body["reasoning"] = {**body.get("reasoning", {}), "effort": effort}
        if shape := body.pop("response_format", None):
            body["text"] = {**body.get("text", {}), "format": _flat(shape)}
        if isinstance(body.get("tool_choice"), dict):
            body["tool_choice"] = _flat(body["tool_choice"])
        if request.tools:
            body["tools"] = [_tool(tool) for tool in request.tools]
        if request.stream:
            body["stream"] = True
        return body

    def reader(self, stream: bool, on_chunk: OnChunk) -> "ResponsesReader":
        return ResponsesReader(stream, on_chunk)


def _flat(tagged: Json) -> Json:
    """Chat Completions nests an object's fields under the name of its type; Responses doesn't."""
    fields = dict(tagged)
    nested = fields.pop(fields.get("type", ""), {})
    return {**fields, **nested}


def _tool(tool: Json) -> Json:
    # Here a function that doesn't say is taken to be strict.
    return {"strict": False, **_flat(tool)} if "function" in tool else tool


def _input_items(message: Json) -> Iterator[Json]:
    role = message.get("role")
    if role == "assistant":
        yield from _assistant_items(message)
    elif role == "tool":
        output = text_of(message)
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": output}
    else:
        content = message.get("content") or ""
        parts = content if isinstance(content, str) else [_input_part(part) for part in content]
        yield {"type": "message", "role": role, "content": parts}


def _input_part(part: Json) -> Json:
    if part.get("type") not in ("text", "image_url", "file"):
        return part
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"]}
    if part["type"] == "file":
        return {**part["file"], "type": "input_file"}
    image = part["image_url"]
    return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}


def _assistant_items(message: Json) -> Iterator[Json]:
    """The kept items in their order, with the text and calls that the message now has."""
    kept = message.get(OUTPUT_ITEMS) or []
    calls = (
        {"type": "function_call", "call_id": call["id"], **call["function"]}
        for call in message.get("tool_calls") or []
    )
    text = text_of(message)
    is_edited = text != _parts_text(kept, "text")
    for item in kept:
        if item["type"] == "function_call":
            yield {**item, **next(calls, {})}
        elif item["type"] == "message" and is_edited:
            yield {**item, "content": [{"type": "output_text", "text": text, "annotations": []}]}
            text = ""
        else:
            yield item
    if text and is_edited:
        yield {"type": "message", "role": "assistant", "content": text}
    yield from calls


def _parts_text(items: list[Json], key: str) -> str:
    messages = [item for item in items if item["type"] == "message"]
    return "".join(part.get(key) or "" for item in messages for part in item.get("content") or [])


class ResponsesReader:
    def __init__(self, stream: bool, on_chunk: OnChunk) -> None:
        self.stream = stream
        self.on_chunk = on_chunk
        self.response: Json | None = None
        self.started: dict[Any, Json] = {}
        self.done: list[Json] = []

    def feed(self, data: Json) -> None:
        if not self.stream:
            self.response = data
            return
        match kind := data.get("type", ""):
            case "response.output_text.delta":
                self.on_chunk(data["delta"], None)
            case "response.output_item.added":
                self.started[data["item"].get("id")] = data["item"]
            case "response.function_call_arguments.delta":
                item, piece = self.started.get(data.get("item_id"), {}), data["delta"]
                self.on_chunk(
                    piece, function_call(item.get("name", ""), piece, item.get("call_id"))
                )
            case "response.output_item.done":
                self.done.append(data["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self.response = {"status": kind.removeprefix("response."), **data["response"]}
            case "error":
                raise ProviderError(f"The server reported: {data.get('message')}")

    def reply(self) -> Reply:
        if (response := self.response) is None:
            raise dropped_stream()
        status = response.get("status") or "completed"
        if status not in ("completed", "incomplete"):
            raise ProviderError(f"The response is {status}: {response.get('error')}")
        # An item that was cut off may never have been reported as done.
        items = [*self.done, *(response.get("output") or [])[len(self.done) :]]
        message = {"role": "assistant", "content": _parts_text(items, "text") or None}
        if refusal := _parts_text(items, "refusal"):
            message["refusal"] = refusal
        calls = [
            function_call(item["name"], item.get("arguments") or "", item.get("call_id"))
            for item in items
            if item["type"] == "function_call"
        ]
        finish_reason = "tool_calls" if calls else "stop" if items else None
        if status == "incomplete" or (items and items[-1].get("status") == "incomplete"):
            reason = (response.get("incomplete_details") or {}).get("reason")
            finish_reason = "content_filter" if reason == "content_filter" else "length"
        usage = response.get("usage") or {}
        reply = Reply(
            {**message, OUTPUT_ITEMS: items},
            finish_reason,
            TokenUsage(usage.get("input_tokens") or 0, usage.get("output_tokens") or 0),
            response.get("id"),
        )
        reply.set_calls(calls)
        return reply
