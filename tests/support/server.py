"""A scripted model on a loopback port."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.protocols import PROTOCOLS, Events, Raw, Say
from tests.support.request_rules import request_fault

OSLO, ROME = ("get_weather", {"city": "Oslo"}), ("get_weather", {"city": "Rome"})


class Silence:
    """No reply until the server stops."""


@dataclass
class Stalled:
    """The first `events` of a reply's stream. `left` is set when the client hangs up."""

    say: Say
    events: int
    left: threading.Event = field(default_factory=threading.Event)


def rejection(message, status=400, **fields):
    return Raw({"error": {"message": message, "type": "invalid_request_error", **fields}}, status)


def call(name, arguments=None, /, **keywords):
    return Say(calls=[(name, keywords if arguments is None else arguments)])


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        step = self.server.next_step(self, request)
        if isinstance(step, Silence):
            self.server.stopped.wait()
            self.close_connection = True
        elif isinstance(step, Stalled):
            whole = self.spoken(step.say, request)
            body = b"".join(map(whole.encode, whole.events[: step.events]))
            self.answer(200, whole.content_type, body, missing=1)
            with suppress(ConnectionError):
                self.rfile.read(1)
            step.left.set()
        elif isinstance(step, Events):
            body = b"".join(map(step.encode, step.events))
            self.answer(200, step.content_type, body, missing=step.broken)
        elif isinstance(step.body, str):
            self.answer(step.status, "text/html", step.body.encode())
        else:
            self.answer(step.status, "application/json", json.dumps(step.body).encode())

    def spoken(self, say, request):
        speak = next(speak for path, speak in PROTOCOLS.values() if path in self.path)
        return speak(say, request.get("stream") or "stream" in self.path)

    def answer(self, status, content_type, body, missing=0):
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
    """Answers each request with the script's next step: a reply, or a function of the request.

    What the real server would reject gets its 400 instead, and is listed in `faults`.
    """

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.steps, self.requests, self.headers, self.sizes = [], [], [], []
        self.paths, self.ports, self.faults = [], [], []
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
        self.paths.append(handler.path)
        self.ports.append(handler.client_address[1])
        if fault := request_fault(handler.path, request):
            self.faults.append(fault)
            return rejection(fault)
        step = self.steps.pop(0) if self.steps else Raw({"error": "the script has ended"}, 410)
        step = step(request) if callable(step) else step
        step = Say(step) if isinstance(step, str) else step
        return handler.spoken(step, request) if isinstance(step, Say) else step

    def offered(self, number=-1):
        return [tool.get("function", tool)["name"] for tool in self.requests[number]["tools"]]
