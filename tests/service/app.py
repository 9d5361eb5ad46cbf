"""A web service with one `Toolbox` and one `LLM` for all users.

Usage: python -m tests.service.app threads|asyncio|forks MODEL_URL
It prints its workers' ports, and serves until its standard input closes.
"""

import asyncio
import gc
import json
import os
import socket
import sys
import threading
import time
import weakref
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from toolmend import LLM, Injected, Toolbox, _threads, event_bus, tool
from toolmend.events import Event

WORKERS = 3

released = threading.Event()
sessions = weakref.WeakSet()


class Session:
    def __init__(self, user):
        self.user, self.ran, self.heard = user, [], []
        sessions.add(self)


def balance(of: str, session: Injected[Session]) -> str:
    session.ran.append(of)
    return f"balance of {session.user}"


async def orders(of: str, session: Injected[Session]) -> str:
    await asyncio.sleep(0)
    session.ran.append(of)
    return f"orders of {session.user}"


def fail(of: str, session: Injected[Session]) -> None:
    raise OSError(f"failure of {session.user}")


@tool(timeout=0.05)
def hang(of: str, session: Injected[Session]) -> None:
    released.wait()


@tool(timeout=0.05)
async def stall(of: str, session: Injected[Session]) -> None:
    await asyncio.Event().wait()


TOOLBOX = Toolbox([balance, orders, fail, hang, stall])


@contextmanager
def serving(path):
    """A user's session, and the arguments of the run."""
    session = Session(path.rpartition("/")[2])
    with event_bus.scoped_handlers():
        event_bus.on(Event, lambda _, event: session.heard.append(event))
        yield session, {"messages": session.user, "tools": TOOLBOX, "context": {"session": session}}


def report(session, result, streamed=()):
    events = [event.to_json() for event in [*session.heard, *streamed]]
    told = [call.text for call in result.calls]
    return {"answer": result.answer, "told": told, "ran": session.ran, "events": events}


def answer(llm, path):
    if path == "/idle":
        return when_idle()
    with serving(path) as (session, arguments):
        if path.startswith("/run/"):
            return report(session, llm.run(**arguments))
        events = list(llm.stream(**arguments))
        return report(session, events[-1].result, events)


async def aanswer(llm, path):
    if path == "/idle":
        return await asyncio.to_thread(when_idle) | {"tasks": len(asyncio.all_tasks())}
    with serving(path) as (session, arguments):
        if path.startswith("/run/"):
            return report(session, await llm.arun(**arguments))
        events = [event async for event in llm.astream(**arguments)]
        return report(session, events[-1].result, events)


def when_idle():
    """Lets the hanging calls end, and says what the worker holds after that."""

    def busy():
        return [t for t in threading.enumerate() if t.name == "toolmend" or "request" in t.name]

    released.set()
    deadline = time.monotonic() + 10
    while set(busy()) - {threading.current_thread()} and time.monotonic() < deadline:
        time.sleep(0.02)
    released.clear()
    gc.collect()
    # The event loop's own pool is bounded, and how far it grows depends on the machine's load.
    threads = [t for t in threading.enumerate() if not t.name.startswith("asyncio_")]
    held = {"threads": len(threads), "blocks": sys.getallocatedblocks()}
    return held | {"sessions": len(sessions)}


def threaded(llm):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = json.dumps(answer(llm, self.path)).encode()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    server = Server(("127.0.0.1", 0), Handler)
    return server.server_port, server.serve_forever


def asynchronous(llm):
    import uvicorn

    async def app(scope, _, send):
        body = json.dumps(await aanswer(llm, scope["path"])).encode()
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": body})

    listener = socket.create_server(("127.0.0.1", 0), backlog=128)
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", ws="none", log_level="error"))
    return listener.getsockname()[1], lambda: server.run([listener])


def main(kind, url):
    _threads._IDLE_SECONDS = 0.1  # so that the test need not wait for spare threads to leave
    llm = LLM("m", base_url=url, max_retries=0, timeout=60)
    answer(llm, "/run/user0")  # This leaves a connection open for forked workers to inherit.
    when_idle()
    make = asynchronous if kind == "asyncio" else threaded
    workers = [make(llm) for _ in range(WORKERS if kind == "forks" else 1)]
    print(json.dumps([port for port, _ in workers]), flush=True)
    gc.freeze()
    children = []
    for _, serve in workers:
        if kind == "forks" and (pid := os.fork()):
            children.append(pid)
            continue
        threading.Thread(target=serve, daemon=True).start()
        sys.stdin.read()
        os._exit(0)
    for pid in children:
        os.waitpid(pid, 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
