"""An MCP server without the SDK, for what the SDK won't send or, in version 1, can't speak.

It starts at once, and rejects what the specification has servers reject. Its settings are one JSON
argument: `stateless` (revision 2026-07-28 alone), `http`, `tools`, `pages`, `banner`, `echo` (it
prints what it reads), `delay` (before it reads), `probe` ("ignore" or "exit"), `ttl` (it then
announces no changes), and `lost` (it keeps a session, and answers any other with this status).
"""

import base64
import json
import os
import re
import select
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
OWN_TOOLS = ("answer", "fail", "hang", "set_tools", "spawn", "state")


def tool(name, **fields):
    return {"name": name, "inputSchema": {"type": "object", "additionalProperties": True}, **fields}


def entry(**settings):
    """The entry of an `mcpServers` config that starts this server."""
    return {"command": sys.executable, "args": ["-S", __file__, json.dumps(settings)]}


@contextmanager
def running(transport, **settings):
    """An entry for this server, over "stdio" or "http"."""
    if transport == "stdio":
        yield entry(**settings)
        return
    command = [sys.executable, *entry(http=True, **settings)["args"]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield {"url": process.stdout.readline().strip()}
        finally:
            process.kill()


def find(toolbox, name):
    """The tool that a name means, or None."""
    from toolmend import UnknownToolError

    with suppress(UnknownToolError):
        return toolbox.resolve(name)
    return None


@contextmanager
def impatient(toolbox, seconds):
    """Shortens the time-out of these calls alone, so that a busy machine fails no other."""
    [server] = toolbox._servers
    usual, server._call_timeout = server._call_timeout, seconds
    try:
        yield
    finally:
        server._call_timeout = usual


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(process_id):
    """An orphan that has ended may stay listed, as a zombie."""
    command = ["ps", "-o", "stat=", "-p", str(process_id)]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()[:1] in ("", "Z")


class RejectedError(Exception):
    pass


class Server:
    def __init__(self, settings):
        self.settings = settings
        self.stateless = settings.get("stateless")
        self.tools = settings.get("tools", [])
        self.calls, self.cancelled, self.listeners = [], [], []
        self.initialized = False
        self.session = 0

    def handle(self, message, send, headers=None):
        """Whether the request stays open."""
        method, params = message.get("method"), message.get("params", {})
        if "id" not in message or method is None:
            self.initialized |= method == "notifications/initialized"
            if method == "notifications/cancelled":
                self.cancelled.append(params["requestId"])
            return False
        if method == "server/discover" and "probe" in self.settings:
            return self.settings["probe"] == "ignore" or sys.exit()
        try:
            self.check(method, params, headers)
            if (result := self.result(method, params, send)) is None:
                return True
            send({"id": message["id"], "result": result})
        except RejectedError as error:
            send({"id": message["id"], "error": error.args[0]})
        return False

    def check(self, method, params, headers):
        if not self.stateless:
            if method == "server/discover":
                raise RejectedError({"code": -32601, "message": "Method not found"})
            if method != "initialize" and not self.initialized:
                raise RejectedError({"code": -32600, "message": "Not initialized"})
        elif params.get("_meta", {}).get(VERSION_KEY) != "2026-07-28":
            raise RejectedError({"code": -32022, "message": "Too old"})
        elif headers is not None:
            wanted = {
                "MCP-Protocol-Version": "2026-07-28",
                "Mcp-Method": method,
                "Mcp-Name": params.get("name"),
                "Mcp-Param-Region": params.get("arguments", {}).get("region"),
            }
            if any(decoded(headers[name]) != value for name, value in wanted.items()):
                raise RejectedError({"code": -32020, "message": "Header mismatch"})

    def result(self, method, params, send):
        if method in ("initialize", "server/discover"):
            return {
                "protocolVersion": "2025-06-18",
                "supportedVersions": ["2026-07-28"],
                "capabilities": {"tools": {"listChanged": True}},
                "serverInfo": {"name": "raw", "version": "1"},
                "instructions": "Ask before you drop.",
            }
        if method == "subscriptions/listen":
            self.listeners.append(send)
            return send({"method": "notifications/subscriptions/acknowledged", "params": {}})
        if method == "tools/call":
            self.calls.append(params["name"])
            return self.call(params, params["arguments"], send)
        if "pages" not in self.settings:
            return {
                "tools": [*map(tool, OWN_TOOLS), *self.tools],
                "ttlMs": self.settings.get("ttl"),
            }
        if page := self.settings["pages"].get(params.get("cursor", "first")):
            return page
        raise RejectedError({"code": -32602, "message": "Invalid cursor"})

    def call(self, params, arguments, send):
        if (token := params.get("_meta", {}).get("progressToken")) is not None:
            for step in (1, 2, 3):
                progress = {"progressToken": token, "progress": step, "total": 3, "message": "On"}
                send({"method": "notifications/progress", "params": progress})
        value = {"ran": params["name"], "arguments": arguments}
        match params["name"]:
            case "hang":
                return None
            case "quit":
                os._exit(1)
            case "expire":
                self.session += 1
            case "flood":
                while True:
                    os.write(1, b"x" * 2**20)
            case "print":
                os.write(1, arguments["text"].encode())
                if not arguments["answers"]:
                    return None
            case "show_request":
                return {"content": [{"type": "text", "text": self.last_line}]}
            case "fail":
                raise RejectedError(arguments)
            case "set_tools":
                self.tools = arguments["tools"]
                listeners = self.listeners if self.stateless else [send]
                for listener in [] if "ttl" in self.settings else listeners:
                    listener({"method": "notifications/tools/list_changed"})
            case "spawn":
                value = subprocess.Popen([sys.executable, "-S", "-c", STUBBORN]).pid
            case "state":
                value = {"pid": os.getpid(), "env": dict(os.environ), "calls": self.calls}
                value |= {"cancelled": len(self.cancelled), "listeners": len(self.listeners)}
            case name if name.startswith("answer"):
                return arguments
        return {"content": [{"type": "text", "text": json.dumps(value)}]}


STUBBORN = "import time; time.sleep(60)"


def decoded(header):
    if header and header.startswith("=?base64?"):
        return base64.b64decode(header[9:-2]).decode()
    return header


def encoded(message):
    """NOT_UTF8, HALF_EMOJI, "RAW:1.5" and "aAGAIN" stand for what a client's JSON can't carry."""
    line = json.dumps({"jsonrpc": "2.0", **message}).encode()
    line = re.sub(rb'"RAW:([^"]*)"', rb"\1", line).replace(b'AGAIN"', b'"')
    return line.replace(b"NOT_UTF8", b"\xe9").replace(b"HALF_EMOJI", b"\\ud83d")


def serve_stdio(server):
    def write(line):
        sys.stdout.buffer.write(line + b"\n")
        sys.stdout.buffer.flush()

    write(server.settings.get("banner", "").encode("latin-1"))
    time.sleep(server.settings.get("delay", 0))
    for line in sys.stdin.buffer:
        server.last_line = line.decode()
        if server.settings.get("echo"):
            write(b"Received: " + line.strip())
        server.handle(json.loads(line), lambda message: write(encoded(message)))


def serve_http(server):
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        has_begun = False

        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == "/old":
                return self.begin(307, Location="/mcp")
            if status := message.get("params", {}).get("arguments", {}).get("http_status"):
                server.calls += [status] if "lost" in server.settings else []
                self.begin(status, **{"Content-Type": "text/event-stream"})
                if error := message["params"]["arguments"].get("http_error"):
                    self.send({"jsonrpc": "2.0", "id": message["id"], "error": error})
                return None
            lost = server.settings.get("lost")
            is_known = self.headers["Mcp-Session-Id"] in (None, str(server.session))
            if not is_known or message.get("params", {}).get("name") == "unwelcome":
                self.begin(lost)
                return self.wfile.write(b"No valid session ID" if lost == 400 else b"")
            with lock:
                stays_open = server.handle(message, self.send, self.headers)
            if stays_open:
                select.select([self.connection], [], [])
                if server.stateless:
                    server.cancelled.append(message["id"])
            elif not self.has_begun:
                self.begin(202)

        def log_message(self, *_):
            pass

        def send(self, message):
            if server.stateless and "error" in message and not self.has_begun:
                self.begin(400, **{"Content-Type": "application/json"})
                return self.wfile.write(encoded(message))
            if not self.has_begun:
                self.begin(200, **{"Content-Type": "text/event-stream"})
            self.wfile.write(b"event: message\ndata: " + encoded(message) + b"\n\n")

        def begin(self, status, **headers):
            self.has_begun = True
            self.send_response_only(status)
            if "lost" in server.settings:
                headers["Mcp-Session-Id"] = server.session
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

    listener = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{listener.server_port}/mcp", flush=True)
    listener.serve_forever()


if __name__ == "__main__":
    settings = json.loads(sys.argv[1])
    (serve_http if settings.get("http") else serve_stdio)(Server(settings))
