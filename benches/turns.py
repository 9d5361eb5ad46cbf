"""What a program pays on each turn, through the methods that it calls."""

import asyncio
import json
import subprocess
import sys
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from openai.types.chat import ChatCompletion
from pydantic import BaseModel
from pydantic_core import to_json

from benches import data
from benches.harness import (
    Bench,
    Contender,
    Result,
    Speedup,
    Table,
    Target,
    duration,
    in_newest,
    isolated,
    size,
    times,
)
from toolmend import Tool, Toolbox, mend_history

Row = tuple[str, str, float | None, float, float]
"""The work, what it is timed beside, the highest ratio wanted, and both times."""

TAGGED = '<tool_call>{"name": "add", "arguments": {"a": 2, "b": 3}}</tool_call>'
PROSE = "The ferry leaves at nine, unless the wind is strong. Tickets are sold on board.\n" * 50
REPEATS = 50


class Sum(BaseModel):
    a: int
    b: int


class Line(BaseModel):
    article: str
    price: float
    note: str | None = None


LINES = [Line(article=f"Article {n}", price=n / 4) for n in range(1000)]


def add(a: int, b: int) -> int:
    return a + b


def list_lines() -> list[Line]:
    return LINES


def write_call(number: int, name: str = "add") -> dict[str, Any]:
    arguments = json.dumps({"a": number, "b": 3} if name == "add" else {})
    return {
        "id": f"call_{number}",
        "type": "function",
        "function": {"name": name, "arguments": arguments},
    }


def respond(calls: list[dict[str, Any]], text: str | None = None) -> ChatCompletion:
    message = {"role": "assistant", "content": text, "tool_calls": calls or None}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    return ChatCompletion(id="r", created=0, model="m", object="chat.completion", choices=[choice])


def write_history(count: int) -> list[dict[str, Any]]:
    history: list[dict[str, Any]] = [{"role": "user", "content": "Add these up."}]
    for number in range(100, 100 + count // 2):
        history.append({"role": "assistant", "content": None, "tool_calls": [write_call(number)]})
        history.append({"role": "tool", "tool_call_id": f"call_{number}", "content": "Saved."})
    return history


def handle_by_hand(response: ChatCompletion) -> list[Any]:
    message = response.choices[0].message
    messages = [message.model_dump(exclude_none=True)]
    for call in message.tool_calls:
        output = add(**Sum.model_validate_json(call.function.arguments).model_dump())
        messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(output)})
    return messages


def race(
    bench: Bench,
    work: str,
    peer: str,
    bound: float | None,
    ours: Callable[[], Any],
    theirs: Callable[[], Any],
) -> Row:
    """Times two functions, each of which returns something true if its answer is right."""
    contenders = {
        name: Contender(lambda _, run=run: run(), [None], [True], bool)
        for name, run in (("toolmend", ours), (peer, theirs))
    }
    return (work, peer, bound, *bench.race(work, contenders).values())


def time_handle(bench: Bench) -> Iterator[Row]:
    toolbox, history = Toolbox([add, list_lines]), write_history(2000)

    def handle(response: Any, history: Any = None) -> Callable[[], bool]:
        return lambda: toolbox.handle(response, history).results[-1].ok

    for label, count, bound in (("one call", 1, 3), ("twenty calls", 20, 2.5)):
        response = respond([write_call(number) for number in range(count)])
        assert toolbox.handle(response).messages[1:] == handle_by_hand(response)[1:]
        by_hand = partial(handle_by_hand, response)
        yield race(
            bench, f"`handle`, {label}", "a hand-written loop", bound, handle(response), by_hand
        )
    dump = partial(json.dumps, history)
    for work, bound, ours in (
        ("A native call after 2,000 messages", 0.5, handle(respond([write_call(0)]), history)),
        ("A text call after 2,000 messages", 2, handle(respond([], TAGGED), history)),
        (
            "`mend_history` of 2,000 messages",
            None,
            lambda: mend_history(history, "chat") == history,
        ),
    ):
        yield race(bench, work, "`json.dumps`", bound, ours, dump)
    listing = handle(respond([write_call(0, "list_lines")]))
    yield race(bench, "A result of 1,000 models", "`to_json`", 2, listing, partial(to_json, LINES))


def time_streams(bench: Bench) -> Iterator[Row]:
    toolbox, pieces = Toolbox([add]), [PROSE[at : at + 4] for at in range(0, len(PROSE), 4)]
    events = [{"choices": [{"index": 0, "delta": {"content": piece}}]} for piece in pieces]
    events.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
    lines = list(map(json.dumps, events))

    def watch() -> bool:
        return "".join(each.text for each in toolbox.watch(events)) == PROSE

    yield race(
        bench,
        "`watch`, 1,000 chunks",
        "`json.loads`",
        None,
        watch,
        lambda: list(map(json.loads, lines)),
    )


def time_catalogues(bench: Bench) -> Iterator[Row]:
    import agent_tool_parser

    tools = [Tool(t["name"], t["description"], t["parameters"], dict) for t in data.tools()]
    few, whole = Toolbox(tools[:50]), Toolbox(tools)
    view = whole.only(whole.names[1:])
    parse = agent_tool_parser.try_parse_tool_calls
    yield race(
        bench,
        "A 4 KB answer, 50 tools",
        "agent-tool-parser",
        2,
        lambda: few.run(PROSE) == [],
        lambda: not parse(PROSE),
    )
    answer = "Use fetch_tides(port) or get_moon(day) for that.\n" + PROSE[:400]
    for work, use in (
        ("An unknown name on a view", lambda box: not box.call("fetch_tides").ok),
        ("An answer on a view", lambda box: box.run(answer) == []),
    ):
        yield race(bench, work, "the whole toolbox", 2, partial(use, view), partial(use, whole))


def time_command(bench: Bench) -> Iterator[Row]:
    def start(name: str, *arguments: str) -> Callable[[], bool]:
        command = [Path(sys.executable).with_name(name), *arguments]
        return lambda: b"Oslo" in subprocess.check_output(command, input=b"{'city': 'Oslo',}")

    yield race(
        bench,
        "`toolmend parse`",
        "json_repair's command",
        1.5,
        start("toolmend", "parse"),
        start("json_repair"),
    )


def time_ahandle(bench: Bench) -> Row:
    """Runs where pydantic-ai is installed."""
    from pydantic_ai import FunctionToolset, RunContext, RunUsage, ToolCallPart
    from pydantic_ai.models.test import TestModel
    from pydantic_ai.tool_manager import ToolManager

    async def add(a: int, b: int) -> int:
        return a + b

    toolbox, response, loop = Toolbox([add]), respond([write_call(2)]), asyncio.new_event_loop()
    context = RunContext(deps=None, model=TestModel(), usage=RunUsage())
    manager = loop.run_until_complete(ToolManager(FunctionToolset([add])).for_run_step(context))
    part = ToolCallPart("add", write_call(2)["function"]["arguments"])

    async def ours() -> bool:
        return all(
            [(await toolbox.ahandle(response)).results[0].output == 5 for _ in range(REPEATS)]
        )

    async def theirs() -> bool:
        return all([await manager.handle_call(part) == 5 for _ in range(REPEATS)])

    runs = (lambda start=start: loop.run_until_complete(start()) for start in (ours, theirs))
    *labels, own, other = race(
        bench, "`ahandle`, one call", "pydantic-ai's tool manager", 0.5, *runs
    )
    return (*labels, own / REPEATS, other / REPEATS)


def time_real_calls(bench: Bench) -> float:
    """Returns the seconds that `handle` takes for one of BFCL's calls."""
    toolbox = Toolbox(Tool(t["name"], "", t["parameters"], lambda **_: "ok") for t in data.tools())
    functions = [{"name": c["tool"], "arguments": json.dumps(c["arguments"])} for c in data.calls()]
    responses = [
        respond([write_call(0) | {"function": each}]) for each in functions[:: bench.size(5, 100)]
    ]
    handling = Contender(toolbox.handle, responses, [1] * len(responses), lambda o: len(o.results))
    return bench.race("real calls", {"toolmend": handling})["toolmend"]


def describe_many(bench: Bench) -> str:
    """Says what the definitions of many tools cost."""
    count, known = bench.size(10_000, 100), data.tools()
    given = [known[n % len(known)] | {"name": f"tool_{n}"} for n in range(count)]
    define = Contender(lambda tools: len(Toolbox(tools).definitions("chat")), [given], [count])
    [seconds] = bench.race("definitions", {"toolmend": define}).values()
    tracemalloc.start()
    toolbox = Toolbox(given)
    toolbox.definitions("chat")
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    cost = f"{duration(seconds)}, and {size(kept / count)} a tool"
    return f"A new toolbox of {count:,} tools and its `definitions` take {cost}."


def run(bench: Bench) -> Iterator[Result]:
    rows = [*time_handle(bench), in_newest(time_ahandle, bench), *time_streams(bench)]
    rows += [*time_catalogues(bench), *time_command(bench)]
    pure = isolated(time_real_calls, bench, backend="python")
    rows.append(("BFCL's calls without Rust", "with Rust", None, pure, time_real_calls(bench)))
    for work, peer, bound, ours, theirs in rows:
        if bound:
            yield Target(work, f"time beside {peer}", ours / theirs, at_most=bound)
    for work, peer, _, ours, theirs in rows:
        if peer in ("agent-tool-parser", "json_repair's command", "pydantic-ai's tool manager"):
            yield Speedup(work, peer, ours, theirs, charted=False)
    yield Table(
        "A turn",
        ["Work", "toolmend", "Beside", "Ratio"],
        [
            [work, duration(ours), peer, times(ours / theirs)]
            for work, peer, _, ours, theirs in rows
        ],
        "`handle` takes the OpenAI SDK's object. The hand-written loop validates with Pydantic and "
        f"writes the messages, but mends nothing. {describe_many(bench)}",
    )
