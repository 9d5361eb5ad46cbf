"""A scripted model on a loopback port, speaking Chat Completions, Responses and Anthropic's API."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

PROMPT_TOKENS, COMPLETION_TOKENS = 10, 5


@dataclass
class Raw:
    body: Any
    status: int = 200


@dataclass
class Events:
    """A stream. If `broken`, the connection closes in the middle of the HTTP body."""

    events: list
    broken: bool = False


class Silence:
    """No reply until the server stops."""


@dataclass
class Say:
    """A reply, in whichever protocol was asked. Calls are (name, arguments as a dict or text)."""

    text: str = ""
    calls: list = field(default_factory=list)
    cut_off: bool = False

    def numbered_calls(self):
        for index, (name, arguments) in enumerate(self.calls):
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            yield index, f"call_{index}", name, text


def call(name, arguments=None, /, **keywords):
    return Say(calls=[(name, keywords if arguments is None else arguments)])


def pieces(text):
    return [text[start : start + 4] for start in range(0, len(text), 4)]


def chunk(finish_reason=None, **delta):
    return {"id": "r1", "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def completion(finish_reason="stop", **message):
    choice = {"index": 0, "message": {"role": "assistant", **message}}
    return {"id": "r1", "choices": [{**choice, "finish_reason": finish_reason}]}


def as_chat(say, stream):
    finish = "length" if say.cut_off else "tool_calls" if say.calls else "stop"
    usage = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": COMPLETION_TOKENS}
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
    items = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}]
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
    thought = [{"type": "thinking_delta", "thinking": piece} for piece in pieces("Let me see.")]
    thought.append({"type": "signature_delta", "signature": "sealed"})
    blocks = [({"type": "thinking", "thinking": "Let me see.", "signature": "sealed"}, thought)]
    if say.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces(say.text)]
        blocks.append(({"type": "text", "text": say.text}, deltas))
    for _, call_id, name, text in say.numbered_calls():
        # Anthropic gives what it has of a cut-off call as a well-formed object.
        arguments = json.loads(text) if text.endswith("}") else {}
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(text)]
        block = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        blocks.append((block, deltas))
    reason = "max_tokens" if say.cut_off else "tool_use" if say.calls else "end_turn"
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


PROTOCOLS = {"completions": as_chat, "responses": as_responses, "messages": as_anthropic}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        step = self.server.next_step(self, request)
        if isinstance(step, Silence):
            self.server.stopped.wait()
            self.close_connection = True
        elif isinstance(step, Events):
            lines = (event if event == "[DONE]" else json.dumps(event) for event in step.events)
            text = "".join(f"data: {line}\n\n" for line in lines)
            self.answer(200, "text/event-stream", text, missing=step.broken)
        elif isinstance(step.body, str):
            self.answer(step.status, "text/html", step.body)
        else:
            self.answer(step.status, "application/json", json.dumps(step.body))

    def answer(self, status, content_type, text, missing=0):
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body) + missing))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = bool(missing)

    def log_message(self, *_):
        pass


class ModelServer(ThreadingHTTPServer):
    """Answers each request with the script's next step: a reply, or a function of the request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.steps, self.requests, self.headers, self.sizes = [], [], [], []
        self.stopped = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopped.set()
        self.shutdown()
        self.server_close()

    def script(self, *steps):
        self.steps += steps

    def next_step(self, handler, request):
        self.requests.append(request)
        self.headers.append(handler.headers)
        self.sizes.append(int(handler.headers["Content-Length"]))
        step = self.steps.pop(0) if self.steps else Raw({"error": "the script has ended"}, 410)
        step = step(request) if callable(step) else step
        step = Say(step) if isinstance(step, str) else step
        if isinstance(step, Say):
            return PROTOCOLS[handler.path.rpartition("/")[2]](step, request.get("stream"))
        return step

    def offered(self, number=-1):
        return [tool.get("function", tool)["name"] for tool in self.requests[number]["tools"]]
