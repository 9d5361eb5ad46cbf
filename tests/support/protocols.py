"""A scripted reply as OpenAI, Anthropic, Gemini and Bedrock would each send it."""

import json
import struct
import zlib
from dataclasses import dataclass, field
from typing import Any

PROMPT_TOKENS, COMPLETION_TOKENS = 10, 5
TOTAL_TOKENS = PROMPT_TOKENS + COMPLETION_TOKENS
THOUGHT, SIGNATURE = "Let me see.", "sealed"


@dataclass
class Raw:
    body: Any
    status: int = 200


@dataclass
class Events:
    """A stream. If `broken`, the connection closes in the middle of the HTTP body."""

    events: list
    broken: bool = False
    content_type = "text/event-stream"

    def encode(self, event):
        return f"data: {event if event == '[DONE]' else json.dumps(event)}\n\n".encode()


class AwsEvents(Events):
    """Events are (type, payload), each in a binary frame."""

    content_type = "application/vnd.amazon.eventstream"

    def encode(self, event):
        def checked(data):
            return data + struct.pack(">I", zlib.crc32(data))

        headers = b"".join(
            struct.pack(f">B{len(name)}sBH", len(name), name, 7, len(value)) + value
            for name, value in [(b":message-type", b"event"), (b":event-type", event[0].encode())]
        )
        payload = json.dumps(event[1]).encode()
        lengths = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
        return checked(checked(lengths) + headers + payload)


@dataclass
class Say:
    """A reply, in whichever protocol was asked. Calls are (name, arguments as a dict or text)."""

    text: str = ""
    calls: list = field(default_factory=list)
    cut_off: bool = False
    reason: str | None = None

    def finish_reason(self, cut_off, with_calls, plain):
        return self.reason or (cut_off if self.cut_off else with_calls if self.calls else plain)

    def numbered_calls(self):
        for index, (name, arguments) in enumerate(self.calls):
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            yield index, f"call_{index}", name, text


def pieces(text):
    return [text[start : start + 4] for start in range(0, len(text), 4)]


def closed(text):
    """Where arguments are an object, a cut-off call is well-formed too."""
    try:
        return json.loads(text)
    except ValueError:
        return {}


def chunk(finish_reason=None, **delta):
    return {"id": "r1", "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def completion(finish_reason="stop", **message):
    choice = {"index": 0, "message": {"role": "assistant", **message}}
    return {"id": "r1", "choices": [{**choice, "finish_reason": finish_reason}]}


def as_chat(say, stream):
    finish = say.finish_reason("length", "tool_calls", "stop")
    usage = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": COMPLETION_TOKENS}
    usage["total_tokens"] = TOTAL_TOKENS
    calls = []
    events = [chunk(content=piece) for piece in pieces(say.text)]
    for index, call_id, name, text in say.numbered_calls():
        head = {"id": call_id, "type": "function"}
        calls.append({**head, "function": {"name": name, "arguments": text}})
        fragments = [{**head, "function": {"name": name}}]
        fragments += [{"function": {"arguments": piece}} for piece in pieces(text)]
        events += [chunk(tool_calls=[{"index": index, **fragment}]) for fragment in fragments]
    if stream:
        return Events([*events, chunk(finish), {"choices": [], "usage": usage}, "[DONE]"])
    return Raw({**completion(finish, content=say.text, tool_calls=calls), "usage": usage})


def as_responses(say, stream):
    items = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE}]
    if say.text:
        content = [{"type": "output_text", "text": say.text, "annotations": []}]
        items.append({"type": "message", "id": "msg_1", "role": "assistant", "content": content})
    for index, call_id, name, text in say.numbered_calls():
        head = {"type": "function_call", "id": f"fc_{index}", "call_id": call_id}
        items.append({**head, "name": name, "arguments": text})
    response = {
        "id": "r1",
        "status": "incomplete" if say.cut_off else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if say.cut_off else None,
        "output": items,
        "usage": {"input_tokens": PROMPT_TOKENS, "output_tokens": COMPLETION_TOKENS},
    }
    if not stream:
        return Raw(response)
    events = []
    for item in items:
        events.append({"type": "response.output_item.added", "item": item})
        kind = "output_text" if item["type"] == "message" else "function_call_arguments"
        events += [
            {"type": f"response.{kind}.delta", "item_id": item["id"], "delta": piece}
            for piece in pieces(say.text if kind == "output_text" else item.get("arguments", ""))
        ]
        events.append({"type": "response.output_item.done", "item": item})
    final = {**response, "output": [{**items[0], "encrypted_content": None}, *items[1:]]}
    return Events([*events, {"type": f"response.{response['status']}", "response": final}])


def as_anthropic(say, stream):
    thought = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(THOUGHT)]
    thought.append({"type": "signature_delta", "signature": SIGNATURE})
    blocks = [({"type": "thinking", "thinking": THOUGHT, "signature": SIGNATURE}, thought)]
    if say.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces(say.text)]
        blocks.append(({"type": "text", "text": say.text}, deltas))
    for _, call_id, name, text in say.numbered_calls():
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(text)]
        block = {"type": "tool_use", "id": call_id, "name": name, "input": closed(text)}
        blocks.append((block, deltas))
    reason = say.finish_reason("max_tokens", "tool_use", "end_turn")
    usage = {"input_tokens": PROMPT_TOKENS, "output_tokens": COMPLETION_TOKENS}
    message = {"id": "r1", "type": "message", "role": "assistant", "model": "m", "usage": usage}
    if not stream:
        return Raw({**message, "content": [block for block, _ in blocks], "stop_reason": reason})
    events = [{"type": "message_start", "message": {**message, "content": []}}]
    for index, (block, deltas) in enumerate(blocks):
        blank = {"thinking": "", "signature": "", "text": "", "input": {}}
        start = {key: blank.get(key, value) for key, value in block.items()}
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage})
    return Events([*events, {"type": "message_stop"}])


def as_gemini(say, stream):
    parts = [{"text": piece} for piece in pieces(say.text)]
    for index, _, name, text in say.numbered_calls():
        signed = {} if index else {"thoughtSignature": SIGNATURE}
        parts.append({"functionCall": {"name": name, "args": closed(text)}, **signed})

    def response(parts, **ending):
        return {"candidates": [{"content": {"role": "model", "parts": parts}, **ending}]}

    reason = say.finish_reason("MAX_TOKENS", "STOP", "STOP")
    last = response(parts[-1:] if stream else parts, finishReason=reason)
    last["usageMetadata"] = {
        "promptTokenCount": PROMPT_TOKENS,
        "candidatesTokenCount": COMPLETION_TOKENS,
        "totalTokenCount": TOTAL_TOKENS,
    }
    return Events([*(response([part]) for part in parts[:-1]), last]) if stream else Raw(last)


def as_bedrock(say, stream):
    thought = {"text": THOUGHT, "signature": SIGNATURE}
    deltas = [{"reasoningContent": {key: value}} for key, value in thought.items()]
    blocks = [({"reasoningContent": {"reasoningText": thought}}, None, deltas)]
    if say.text:
        blocks.append(({"text": say.text}, None, [{"text": piece} for piece in pieces(say.text)]))
    for _, call_id, name, text in say.numbered_calls():
        head = {"toolUseId": call_id, "name": name}
        deltas = [{"toolUse": {"input": piece}} for piece in pieces(text)]
        blocks.append(({"toolUse": {**head, "input": closed(text)}}, {"toolUse": head}, deltas))
    ending = {"stopReason": say.finish_reason("max_tokens", "tool_use", "end_turn")}
    usage = {"inputTokens": PROMPT_TOKENS, "outputTokens": COMPLETION_TOKENS}
    counts = {"usage": {**usage, "totalTokens": TOTAL_TOKENS}, "metrics": {"latencyMs": 1}}
    if not stream:
        message = {"role": "assistant", "content": [block for block, _, _ in blocks]}
        return Raw({"output": {"message": message}, **ending, **counts})
    events = [("messageStart", {"role": "assistant"})]
    for index, (_, start, deltas) in enumerate(blocks):
        place = {"contentBlockIndex": index}
        events += [("contentBlockStart", {**place, "start": start})] if start else []
        events += [("contentBlockDelta", {**place, "delta": delta}) for delta in deltas]
        events.append(("contentBlockStop", place))
    return AwsEvents([*events, ("messageStop", ending), ("metadata", counts)])


PROTOCOLS = {
    "chat": ("/completions", as_chat),
    "responses": ("/responses", as_responses),
    "anthropic": ("/messages", as_anthropic),
    "gemini": ("Content", as_gemini),
    "bedrock": ("/converse", as_bedrock),
}
