"""A scripted model with a proxy before it, both on loopback ports of one background thread."""

import asyncio
import json
import threading
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

from aiohttp import web

from tests.support.protocols import (
    COMPLETION_TOKENS,
    PROMPT_TOKENS,
    PROTOCOLS,
    Events,
    Raw,
    Say,
    closed,
    pieces,
)
from tests.support.request_rules import request_fault
from toolmend.proxy import Access, Journal, make_app

PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "ollama": "/api/chat",
}


@dataclass
class Pause:
    """In a stream, sets `reached` and waits for `go`. `left` is set if the proxy hangs up."""

    reached: threading.Event = field(default_factory=threading.Event)
    go: threading.Event = field(default_factory=threading.Event)
    left: threading.Event = field(default_factory=threading.Event)

    async def wait(self):
        self.reached.set()
        try:
            while not self.go.is_set():
                await asyncio.sleep(0.03)
        except asyncio.CancelledError:
            self.left.set()
            raise


def speak(api, say, stream):
    """Returns a reply as llama.cpp sends it, which in Responses is without indexes."""
    if api == "ollama":
        return _speak_as_ollama(say, stream)
    reply = PROTOCOLS[api][1](say, stream)
    if stream and api == "responses":
        created = {"id": "r1", "object": "response", "status": "in_progress"}
        reply.events.insert(0, {"type": "response.created", "response": created})
        usage = reply.events[-1]["response"]["usage"]
        usage["total_tokens"] = sum(usage.values())
    if stream and api == "chat":
        reply.events[0]["choices"][0]["delta"]["role"] = "assistant"
        for event in reply.events[:-1]:
            event.update(id="r1", object="chat.completion.chunk", model="m", created=1)
    return reply


def _speak_as_ollama(say, stream):
    def line(content="", **fields):
        message = {"role": "assistant", "content": content, **fields}
        return {"model": "m", "message": message, "done": False}

    calls = [
        {"id": call_id, "function": {"index": index, "name": name, "arguments": closed(text)}}
        for index, call_id, name, text in say.numbered_calls()
    ]
    ending = {"done": True, "done_reason": say.finish_reason("length", "stop", "stop")}
    ending |= {"prompt_eval_count": PROMPT_TOKENS, "eval_count": COMPLETION_TOKENS}
    if not stream:
        return Raw(line(say.text, tool_calls=calls) | ending)
    lines = [*map(line, pieces(say.text)), *(line(tool_calls=[call]) for call in calls)]
    return Events([*lines, line() | ending])


def encode(api, event):
    if isinstance(event, bytes):
        return event
    if api == "ollama":
        return json.dumps(event).encode() + b"\n"
    if event == "[DONE]":
        return b"data: [DONE]\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


class Servers:
    """The model answers with the next of `steps`: a reply, or a function of the request's JSON.

    `url` is the proxy's, `model_url` the model's, and `lines` what the proxy has reported.
    Given the URL `elsewhere`, the proxy forwards to that.
    """

    def __init__(self, access=None, tools_in_prompt=False, elsewhere=None):
        self.steps, self.received, self.bodies, self.lines = [], [], [], []
        self._elsewhere = elsewhere
        self.journal = Journal(self.lines.append)
        self._access, self._tools_in_prompt = access or Access(), tools_in_prompt
        self._loop, self._stack = asyncio.new_event_loop(), AsyncExitStack()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stack.aclose(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def script(self, *steps):
        for each in (self.received, self.bodies, self.lines):
            each.clear()
        self.steps[:] = steps

    @property
    def requests(self):
        return [json.loads(body) for body in self.bodies]

    async def _start(self):
        app = web.Application(client_max_size=1 << 27)
        app.router.add_route("*", "/{path:.*}", self._answer)
        self.model_url = await self._serve(app, handler_cancellation=True)
        url = self._elsewhere or f"{self.model_url}/v1"
        proxy = make_app(url, self._access, self.journal, self._tools_in_prompt)
        self.url = await self._serve(proxy)

    async def _serve(self, app, **options):
        runner = web.AppRunner(app, shutdown_timeout=0.01, **options)
        await runner.setup()
        self._stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}"

    async def _answer(self, request):
        self.received.append(request)
        self.bodies.append(body := await request.read())
        step = self.steps.pop(0) if self.steps else Raw({"error": "the script has ended"}, 410)
        api = next((api for api, path in PATHS.items() if path == request.path), None)
        data = json.loads(body) if api else None
        step = step(data) if callable(step) else step
        if isinstance(step, str | Say):
            if api != "anthropic" and (fault := request_fault(request.path, _as_listed(data))):
                return web.json_response({"error": {"message": fault}}, status=400)
            say = Say(step) if isinstance(step, str) else step
            step = speak(api, say, data.get("stream", api == "ollama"))
        if isinstance(step, Raw):
            return web.json_response(step.body, status=step.status, headers={"Retry-After": "7"})
        return await _stream(request, api, step) if isinstance(step, Events) else step


def _as_listed(data):
    return data | {"input": []} if isinstance(data.get("input"), str) else data


async def _stream(request, api, step):
    kind = "application/x-ndjson" if api == "ollama" else "text/event-stream"
    response = web.StreamResponse(headers={"Content-Type": kind})
    await response.prepare(request)
    for event in step.events:
        await (event.wait() if isinstance(event, Pause) else response.write(encode(api, event)))
        await asyncio.sleep(0)
    if step.broken:
        await asyncio.sleep(0.02)
        request.transport.close()
    return response
