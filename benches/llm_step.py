"""What a step of `LLM.run` and `LLM.stream` costs beside a loop written on the bare SDK."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import openai
from pydantic import BaseModel

from benches import inputs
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
        messages += [
            {"role": "user", "content": f"Where is my order {number}?"},
            call("look_up", order=number),
            {"role": "tool", "tool_call_id": "call_0", "content": look_up(number)},
            answer("It is on its way."),
        ]
    return [*messages, {"role": "user", "content": "And order 7?"}]


def toolbox_of(size: int) -> Toolbox:
    names = ["look_up", *inputs.catalogue(size)[1:]]
    return Toolbox(Tool(name, "Finds an order.", SCHEMA, look_up) for name in names)


def run(bench: Bench) -> Iterator[Result]:
    yield from _steps(bench)
    yield from _streams(bench)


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
            ways["SDK"] = partial(_previewed_by_sdk, client, toolbox.definitions("chat"))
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
