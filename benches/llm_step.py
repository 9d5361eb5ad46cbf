"""What a step of `LLM.run` and `LLM.stream` costs beside a loop written on the bare SDK."""

import json
import multiprocessing
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import openai
from pydantic import BaseModel

from benches import data, inputs
from benches.describing import _has_python_names, compile_maker
from benches.harness import Bench, Contender, Result, Table, Target, duration, times
from benches.scripted_model import Message, ScriptedModel, answer, call
from toolmend import LLM, Tool, Toolbox

SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
ANSWER = '{"order": 7, "status": "shipped"}'


class Status(BaseModel):
    order: int
    status: str


def look_up(order: int) -> str:
    return f"Order {order} has been shipped. " * 15


def write_file(content: str) -> int:
    return len(content)


def history(length: int) -> list[Message]:
    messages: list[Message] = []
    for number in range(length // 4):
        called = call("look_up", order=number)
        called["tool_calls"][0]["id"] = call_id = f"earlier_{number}"
        messages += [
            {"role": "user", "content": f"Where is my order {number}?"},
            called,
            {"role": "tool", "tool_call_id": call_id, "content": look_up(number)},
            answer("It is on its way."),
        ]
    return [*messages, {"role": "user", "content": "And order 7?"}]


def toolbox_of(size: int) -> Toolbox:
    names = ["look_up", *inputs.catalogue(size)[1:]]
    return Toolbox(Tool(name, "Finds an order.", SCHEMA, look_up) for name in names)


def run(bench: Bench) -> Iterator[Result]:
    yield from _requests(bench)
    yield from _steps(bench)
    yield from _streams(bench)


class _Answering(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    body = json.dumps({"choices": [{"message": answer("Done."), "finish_reason": "stop"}]}).encode()

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(self.body)))
        self.end_headers()
        self.wfile.write(self.body)

    def log_message(self, *_: object) -> None:
        pass


def _serve(ports: Any) -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Answering)
    ports.put(server.server_port)
    server.serve_forever()


@contextmanager
def _start_server() -> Iterator[str]:
    """Gives the URL of a model in another process, whose CPU time is then not counted."""
    spawning = multiprocessing.get_context("spawn")
    ports = spawning.Queue()
    process = spawning.Process(target=_serve, args=[ports])
    process.start()
    try:
        yield f"http://127.0.0.1:{ports.get(timeout=60)}/v1"
    finally:
        process.kill()
        process.join()


class _OnCpu(Contender):
    def seconds(self, passes: int = 1) -> float:
        start = time.process_time()
        super().seconds(passes)
        return (time.process_time() - start) / (passes * len(self.inputs))


def _requests(bench: Bench) -> Iterator[Result]:
    tools = [tool for tool in data.tools() if _has_python_names(tool)]
    rows, worst = [], {"kept": 0.0, "new": 0.0}
    with _start_server() as url, openai.OpenAI(base_url=url, api_key="k") as client:
        llm, messages = LLM("m", base_url=url), history(0)

        def create(definitions: list[Message]) -> str:
            reply = client.chat.completions.create(model="m", messages=messages, tools=definitions)
            return reply.choices[0].message.content

        def post(definitions: list[Message]) -> str:
            body = {"model": "m", "messages": messages, "tools": definitions}
            reply = client.post("/chat/completions", body=body, cast_to=object)
            return reply["choices"][0]["message"]["content"]

        ways = {
            "kept": lambda functions: llm.run(messages, functions).answer,
            "new": lambda functions: LLM("m", base_url=url).run(messages, functions).answer,
        }
        for work, has_models in ("20 functions", False), ("20 with nested models", True):
            functions = [compile_maker(tool, has_models)() for tool in tools[::90][:20]]
            expected = ["Done."] * 5
            contenders = {
                name: _OnCpu(way, [functions] * 5, expected) for name, way in ways.items()
            }
            definitions = Toolbox(functions).definitions("chat")
            for send in create, post:
                contenders[send.__name__] = _OnCpu(send, [definitions] * 5, expected)
            kept, new, usual, bare = bench.race(work, contenders).values()
            ratios = {"kept": kept / bare, "new": new / bare}
            rows.append(
                [work, *map(duration, (kept, new, usual, bare)), *map(times, ratios.values())]
            )
            worst = {name: max(worst[name], ratio) for name, ratio in ratios.items()}
    yield Table(
        "`LLM.run` with a list of functions",
        ["Work", "Kept `LLM`", "New `LLM`", "`create`", "`post`", "Kept / `post`", "New / `post`"],
        rows,
        "The client's CPU time for one request over loopback, with functions generated from BFCL's "
        "tools. The `openai` SDK has a kept client and ready-made definitions: `create` is its "
        "usual method, and `post` the bare request.",
    )
    for name, most in ("kept", 1.5), ("new", 3):
        measure = "CPU time over the SDK's `post`, at worst"
        yield Target(f"`run` with 20 functions, a {name} `LLM`", measure, worst[name], at_most=most)


def _steps(bench: Bench) -> Iterator[Result]:
    client = ScriptedModel(call("look_up", order=7), answer(ANSWER)).client()
    llm = LLM("scripted", client=client)

    def ours(toolbox: Toolbox, model: Any, messages: list[Message]) -> str:
        said = llm.run(messages, toolbox, model).answer
        return json.dumps(said.model_dump()) if model else said

    def create(**body: Any) -> Message:
        response = client.chat.completions.create(**body)
        return response.choices[0].message.model_dump(exclude_none=True)

    def post(**body: Any) -> Message:
        return client.post("/chat/completions", body=body, cast_to=object)["choices"][0]["message"]

    def by_hand(send: Any, tools: list[Message], messages: list[Message]) -> str:
        messages = list(messages)
        while "tool_calls" in (said := send(model="scripted", messages=messages, tools=tools)):
            (made,) = said["tool_calls"]
            output = look_up(**json.loads(made["function"]["arguments"]))
            messages += [said, {"role": "tool", "tool_call_id": made["id"], "content": output}]
        return said["content"]

    long, rows, worst = bench.size(1_000, 20), [], 0.0
    for length, size, model in (0, 10, None), (0, 10, Status), (long, 10, None), (long, 500, None):
        toolbox = toolbox_of(size)
        tools = toolbox.definitions("chat")[:10]
        ways = {"toolmend": partial(ours, toolbox, model)}
        ways |= {send.__name__: partial(by_hand, send, tools) for send in (create, post)}
        work = f"History of {length:,}, {size} tools{', a typed answer' if model else ''}"
        given = [history(length)]
        contenders = {name: Contender(way, given, [ANSWER]) for name, way in ways.items()}
        own, sdk, floor = (seconds / 2 for seconds in bench.race(work, contenders).values())
        rows.append([work, *map(duration, (own, sdk, floor)), times(own / sdk), times(own / floor)])
        worst = max(worst, own / sdk)
    yield Table(
        "A step of `LLM.run`",
        ["Work", "toolmend", "SDK's `create`", "SDK's `post`", "Over `create`", "Over `post`"],
        rows,
        "Half of a run with one call and an answer, from a model that replies at once. The loops "
        "on the `openai` SDK send 10 tools, and repair and check nothing. `create` is its usual "
        "method; `post` skips its conversion of the request and the reply, so it is a floor.",
    )
    yield Target("A step of `LLM.run`", "time over the SDK's `create`, at worst", worst, at_most=1)


def _streams(bench: Bench) -> Iterator[Result]:
    rows = []
    for size in bench.size((2_000, 30_000), (500,)):
        content = ("total += price(item)  # net\n" * size)[:size]
        with ScriptedModel(call("write_file", content=content), answer("Done.")).client() as client:
            toolbox = Toolbox([write_file])
            ways = {"toolmend": partial(_previewed, LLM("scripted", client=client), toolbox)}
            ways["SDK"] = partial(
                _previewed_by_sdk, client, toolbox.definitions("chat", strict=True)
            )
            work = f"A file of {size:,} characters"
            given = [history(0)]
            contenders = {name: Contender(way, given, [content]) for name, way in ways.items()}
            own, sdk = bench.race(work, contenders).values()
        rows.append([work, duration(own), duration(sdk), times(own / sdk)])
    yield Table(
        "A streamed call with previews",
        ["Work", "`LLM.stream`", "SDK's `stream`", "Ratio"],
        rows,
        "A call that arrives in chunks of 16 characters, with its arguments previewed after each, "
        "and then a short answer. The SDK's helper shows a string only once it is whole.",
    )


def _previewed(llm: LLM, toolbox: Toolbox, messages: list[Message]) -> str:
    for event in llm.stream(messages, toolbox):
        if event.type == "partial_call":
            arguments = event.arguments
    return arguments["content"]


def _previewed_by_sdk(client: openai.OpenAI, tools: list[Message], messages: list[Message]) -> str:
    for _ in range(2):
        with client.chat.completions.stream(model="m", messages=messages, tools=tools) as events:
            for event in events:
                if event.type == "tool_calls.function.arguments.delta":
                    arguments = event.parsed_arguments
    return arguments["content"]
