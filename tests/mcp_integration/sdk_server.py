"""A server as people write one: decorated functions, on either major version of the SDK.

With `--http` it prints its URL. With `--resumable` it also keeps its events, so that a client can
read on after a stream has closed.
"""

import argparse
import json
import os
import socket
import sys
from importlib.util import find_spec

import anyio
import uvicorn
from mcp import types
from mcp.server.streamable_http import EventMessage, EventStore

IS_VERSION_2 = find_spec("mcp_types") is not None

parser = argparse.ArgumentParser()
parser.add_argument("--http", action="store_true")
parser.add_argument("--resumable", action="store_true")
options = parser.parse_args()


class Events(EventStore):
    def __init__(self):
        self.events = []

    async def store_event(self, stream_id, message):
        self.events.append((stream_id, message))
        return str(len(self.events))

    async def replay_events_after(self, last_event_id, send_callback):
        start = int(last_event_id)
        stream_id = self.events[start - 1][0]
        for number, (stream, message) in enumerate(self.events[start:], start + 1):
            if stream == stream_id and message:
                await send_callback(EventMessage(message, str(number)))
        return stream_id


resuming = {"event_store": Events(), "retry_interval": 100} if options.resumable else {}
if IS_VERSION_2:
    from mcp.server.mcpserver import Context, MCPServer

    server = MCPServer("office", log_level="ERROR")
else:
    from mcp.server.fastmcp import Context, FastMCP

    server = FastMCP("office", log_level="ERROR", **resuming)

log = []


@server.tool()
def state(context: Context) -> str:
    meta = context.request_context.meta or {}
    return json.dumps({"pid": os.getpid(), "log": log, "meta": dict(meta)}, default=repr)


@server.tool()
async def add_tool(name: str, context: Context) -> str:
    server.add_tool(lambda: "new", name=name)
    if IS_VERSION_2:
        await context.notify_tools_changed()
    else:
        await context.session.send_tool_list_changed()
    return "added"


@server.tool()
async def hang() -> str:
    log.append("started")
    try:
        await anyio.sleep_forever()
    finally:
        log.append("cancelled")


@server.tool()
def chatter(text: str) -> str:
    """Writes to the protocol's own pipe, as `print(text, end="")` does under version 1."""
    os.write(PIPE, text.encode())
    return "done"


@server.tool()
async def mumble(line: str) -> str:
    """Writes this line in place of an answer."""
    os.write(PIPE, line.encode() + b"\n")
    await anyio.sleep_forever()


@server.tool()
async def sleep(seconds: float) -> str:
    await anyio.sleep(seconds)
    return "awake"


@server.tool()
def crash(note: str) -> str:
    with open(note, "a") as file:
        file.write("ran\n")
    os._exit(1)


@server.tool()
async def call_back(context: Context) -> str:
    log.append("call_back")
    await context.close_sse_stream()
    await anyio.sleep(0.3)
    return "back"


@server.tool()
def expire_sessions() -> int:
    sessions = server.session_manager._server_instances
    count = len(sessions)
    sessions.clear()
    return count


if IS_VERSION_2:

    @server.tool()
    def count_to(last: int, context: Context) -> str | types.InputRequiredResult:
        step = int(context.request_state or 0) + 1
        log.append(step)
        if step < last:
            return types.InputRequiredResult(request_state=str(step))
        return f"reached {step}"


PIPE = os.dup(sys.stdout.fileno())
if options.http:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    app = server.streamable_http_app(**resuming if IS_VERSION_2 else {})
    uvicorn.Server(uvicorn.Config(app, log_level="critical", ws="none")).run([listener])
else:
    server.run()
