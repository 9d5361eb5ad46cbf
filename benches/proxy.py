"""What `toolmend proxy` costs beside a plain pass-through, LiteLLM's proxy and forge.

The scripted model and the pass-through are this module again, in a role of ROLES. A full run
installs the two peers in environments of their own under .cache, with the `python3.12` on PATH.
"""

import asyncio
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import aiohttp
import psutil
from aiohttp import web

from benches.harness import Bench, Contender, Result, Speedup, Table, Target, duration, size, times

ROOT = Path(__file__).resolve().parents[1]
PATH = "/v1/chat/completions"
JSON = {"Content-Type": "application/json"}
KEY = f"sk-{secrets.token_hex()}"  # LiteLLM's proxy needs one.
OURS, PLAIN = "`toolmend proxy`", "A plain aiohttp pass-through"
# Each peer's package, and its program with the options.
PEERS = {
    "LiteLLM's proxy": (
        "litellm[proxy]",
        "litellm --model openai/m --api_base {url}/v1 --host 127.0.0.1 --port {port}",
    ),
    "forge": ("forge-guardrails", "python -m forge.proxy --backend-url {url} --port {port}"),
}
QUIET = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}
QUIET |= {"LITELLM_TELEMETRY": "False", "OPENAI_API_KEY": "any", "HF_HUB_OFFLINE": "1"}
QUIET |= {"LITELLM_MASTER_KEY": KEY}

PROSE = "The limit is read first, and `count` stays below it (see line 12).\nSo the test passes. "
TOKENS = [PROSE[start : start + 4] for start in range(0, len(PROSE), 4)]
GAP_SECONDS = 0.0004
ARGUMENTS = '{"path": "notes.txt", "limit": 20}'
PARAMETERS = {
    "type": "object",
    "properties": {
        "path": {"type": "string", "description": PROSE},
        "limit": {"type": "integer", "description": PROSE},
    },
    "required": ["path"],
}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": PROSE, "parameters": PARAMETERS}}
    for name in [
        f"{v}_{n}"
        for v in ("read", "list", "find", "open")
        for n in ("file", "page", "note", "task", "user")
    ]
]


def write_call(call_id: str, path: str = "notes.txt") -> dict[str, Any]:
    function = {"name": "read_file", "arguments": ARGUMENTS.replace("notes.txt", path)}
    call = {"id": call_id, "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def write_request(order: str, *, steps: int = 0, stream: bool = False) -> bytes:
    """The user's message tells the scripted model what to do. A step adds 3 kB."""
    messages: list[dict[str, Any]] = [{"role": "user", "content": order}]
    for step in range(steps):
        result = {"role": "tool", "tool_call_id": f"call_{step}", "content": f"{step} {PROSE * 32}"}
        messages += [write_call(f"call_{step}", f"{step}.txt"), result]
    request = {"model": "m", "messages": messages, "tools": TOOLS, "stream": stream}
    return json.dumps(request).encode()


class Served:
    """A process that serves on a port, with a connection to it."""

    def __init__(self, process: subprocess.Popen[bytes], port: int) -> None:
        self.url, self.process = f"http://127.0.0.1:{port}", psutil.Process(process.pid)
        self._connection = HTTPConnection("127.0.0.1", port, timeout=120)
        self._used = 0.0

    def post(self, body: bytes) -> Any:
        if time.monotonic() - self._used > 2:  # Servers close an idle connection.
            self._connection.close()
        self._used = time.monotonic()
        self._connection.request("POST", PATH, body, JSON | {"Authorization": f"Bearer {KEY}"})
        return self._connection.getresponse()

    def ask(self, body: bytes) -> bytes:
        return self.post(body).read()

    def time_stream(self, chunks: int) -> tuple[float, float]:
        """Returns the process's CPU time for a chunk, and the wait for the first text."""
        before, start = sum(self.process.cpu_times()[:2]), time.perf_counter()
        texts, wait = [], 0.0
        for line in self.post(write_request(f"paced {chunks}", stream=True)):
            for choice in json.loads(line[5:])["choices"] if line.startswith(b"data: {") else ():
                texts.append(choice["delta"].get("content") or "")
                wait = wait or bool(texts[-1]) * (time.perf_counter() - start)
        assert "".join(texts).strip() == "".join(list_tokens(chunks)).strip()
        return (sum(self.process.cpu_times()[:2]) - before) / chunks, wait


@contextmanager
def start(programs: Path, command: str, url: str = "") -> Iterator[Served]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    program, *arguments = command.format(url=url, port=port).split()
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        [programs / program, *arguments], cwd=ROOT, env=os.environ | QUIET, **silent
    ) as process:
        try:
            while True:
                assert process.poll() is None, f"{command} ended"
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield Served(process, port)
        finally:
            process.kill()


def install(bench: Bench, name: str, package: str) -> Path | None:
    """Returns the folder of a peer's programs, or says why it is skipped."""
    home = ROOT / ".cache" / "peers" / package.partition("[")[0]
    python = shutil.which("python3.12")
    if bench.quick or not python:
        bench.progress(f"skipping {name}: it needs a full run, and python3.12 on PATH")
        return None
    if not (home / "installed").exists():
        subprocess.run([python, "-m", "venv", "--clear", home], check=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", package], check=True)
        (home / "installed").touch()
    return home / "bin"


def run(bench: Bench) -> Iterator[Result]:
    here, python = Path(sys.executable).parent, Path(sys.executable).name
    with ExitStack() as stack:
        model = stack.enter_context(start(here, f"{python} -m benches.proxy model {{port}}"))
        commands = {
            PLAIN: (here, f"{python} -m benches.proxy pass_through {{port}} {{url}}"),
            OURS: (here, f"{python} -m toolmend proxy {{url}} --port {{port}}"),
        }
        for name, (package, command) in PEERS.items():
            if programs := install(bench, name, package):
                commands[name] = programs, command
        proxies = {
            name: stack.enter_context(start(*command, model.url))
            for name, command in commands.items()
        }
        yield from compare_speed(bench, model, proxies)
        yield from check_memory(bench, proxies[OURS])


def compare_speed(bench: Bench, model: Served, proxies: dict[str, Served]) -> Iterator[Result]:
    def read_arguments(body: bytes) -> Any:
        [call] = json.loads(body)["choices"][0]["message"]["tool_calls"]
        return json.loads(call["function"]["arguments"])

    body, chunks = write_request("call", steps=16), bench.size(5000, 100)
    contenders = {
        name: Contender(each.ask, [body] * 5, [json.loads(ARGUMENTS)] * 5, read_arguments)
        for name, each in {"direct": model, **proxies}.items()
    }
    seconds = bench.race("a request through a proxy", contenders)
    added = {name: max(seconds[name] - seconds["direct"], 1e-6) for name in proxies}
    bench.progress("a stream through a proxy")
    rounds = [
        {name: each.time_stream(chunks) for name, each in proxies.items()}
        for _ in range(bench.size(3, 1))
    ]
    cpu = {name: max(min(each[name][0] for each in rounds), 1e-9) for name in proxies}
    wait = {name: min(each[name][1] for each in rounds) for name in proxies}
    beside = "beside a pass-through's"
    yield Target(f"{OURS}, a chunk", f"CPU time {beside}", cpu[OURS] / cpu[PLAIN], at_most=2)
    yield Target(
        f"{OURS}, a request", f"time added {beside}", added[OURS] / added[PLAIN], at_most=4
    )
    for name in proxies.keys() & PEERS.keys():
        yield Speedup("The time that a proxy adds", name, added[OURS], added[name], charted=False)
    yield Table(
        "The proxy",
        ["Proxy", "Added to a request", "Beside the first", "CPU for a chunk", "First text after"],
        [
            [
                name,
                duration(added[name]),
                times(added[name] / added[PLAIN]),
                duration(cpu[name]),
                duration(wait[name]),
            ]
            for name in proxies
        ],
        f"Chat Completions over loopback, with {len(TOOLS)} tools. A request has {size(len(body))}"
        f" and gets one good call. The stream has {chunks:,} chunks of prose, at least "
        f"{duration(GAP_SECONDS)} apart. forge asks for the whole reply, so it handles no chunks.",
    )


def check_memory(bench: Bench, proxy: Served) -> Iterator[Result]:
    """Of ten streams, one is left by its client, one broken off, and one asked again."""
    orders = ["stall", "break", "refuse", *["text call"] * 7]

    async def ask(session: aiohttp.ClientSession, order: str) -> None:
        body = write_request(order, steps=2, stream=True)
        async with session.post(proxy.url + PATH, data=body, headers=JSON) as response:
            if order == "stall":
                await response.content.readany()
                return
            try:
                is_whole = b'"tool_calls"' in await response.read()
            except aiohttp.ClientPayloadError:
                is_whole = False
            assert is_whole == (order != "break"), order

    async def load(requests: int) -> tuple[int, int]:
        async with aiohttp.ClientSession() as session:
            for _ in range(requests // 20):
                await asyncio.gather(*(ask(session, order) for order in orders * 2))
        return proxy.process.memory_info().rss, len(proxy.process.net_connections())

    bench.progress("the proxy's memory")
    first, more = bench.size((1000, 10_000), (20, 40))
    (before, _), (after, sockets) = asyncio.run(load(first)), asyncio.run(load(more))
    assert sockets < 50, f"{sockets} sockets are left open"
    yield Target(f"{OURS}, {more:,} requests", "memory beside before", after / before, at_most=1.05)
    yield Table(
        "The proxy's memory",
        ["After requests", "Resident memory"],
        [[f"{first:,}", size(before)], [f"{first + more:,}", size(after)]],
        f"Twenty streams at a time, each with a call in its text. {check_memory.__doc__}",
    )


def list_tokens(count: int) -> list[str]:
    return [TOKENS[place % len(TOKENS)] for place in range(count)]


def model(port: str) -> None:
    head = {"id": "r", "model": "m", "created": 1}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}

    def write_chunk(delta: dict[str, Any], reason: str | None = None) -> bytes:
        choices = [{"index": 0, "delta": delta, "finish_reason": reason}]
        chunk = head | {"object": "chat.completion.chunk", "choices": choices}
        return f"data: {json.dumps(chunk)}\n\n".encode()

    async def answer(request: web.Request) -> web.StreamResponse:
        sent = await request.json()
        order, _, count = sent["messages"][0]["content"].partition(" ")
        name = "nothing" if order == "refuse" and len(sent["messages"]) == 5 else "read_file"
        call = f'<tool_call>{{"name": "{name}", "arguments": {ARGUMENTS}}}</tool_call>'
        tokens = list_tokens(int(count)) if order == "paced" else [*TOKENS, call[:30], call[30:]]
        if not sent.get("stream"):
            choice = {"index": 0, "message": write_call("new"), "finish_reason": "tool_calls"}
            if order == "paced":
                await asyncio.sleep(len(tokens) * GAP_SECONDS)
                message = {"role": "assistant", "content": "".join(tokens)}
                choice |= {"message": message, "finish_reason": "stop"}
            whole = {"object": "chat.completion", "choices": [choice], "usage": usage}
            return web.json_response(head | whole)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for token in tokens:
            await response.write(write_chunk({"content": token}))
            if order == "paced":
                time.sleep(GAP_SECONDS)  # The event loop can't wait so briefly.
        if order == "stall":
            await asyncio.Event().wait()
        elif order == "break":
            request.transport.close()
        else:
            await response.write(write_chunk({}, "stop") + b"data: [DONE]\n\n")
        return response

    serve(answer, port)


def pass_through(port: str, url: str) -> None:
    sessions: list[aiohttp.ClientSession] = []

    async def answer(request: web.Request) -> web.StreamResponse:
        if not sessions:
            sessions.append(aiohttp.ClientSession())
        async with sessions[0].post(url + PATH, data=await request.read(), headers=JSON) as reply:
            if reply.content_type == "application/json":
                return web.Response(body=await reply.read(), headers=JSON)
            response = web.StreamResponse(headers={"Content-Type": reply.content_type})
            await response.prepare(request)
            async for data in reply.content.iter_any():
                await response.write(data)
            return response

    serve(answer, port)


def serve(answer: Any, port: str) -> None:
    app = web.Application()
    app.router.add_post(PATH, answer)
    web.run_app(app, host="127.0.0.1", port=int(port), access_log=None, handler_cancellation=True)


ROLES = {each.__name__: each for each in (model, pass_through)}

if __name__ == "__main__":
    ROLES[sys.argv[1]](*sys.argv[2:])
