"""Whole calls through each entry, as the toolbox grows and beside code that checks nothing."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

from benches import inputs
from benches.harness import Bench, Contender, Result, Table, duration, times
from toolmend import Tool, Toolbox, ToolUsage

SCHEMA = {
    "type": "object",
    "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
    "required": ["a", "b"],
}
NAME, TYPO = "calculator_add_numbers", "calcluator_add_numbers"
REPEATS = 20
CLEAN, MESSY = '{"a": 2, "b": 3}', "{'a': 2, 'b': '3',}"
REPLY = f'<tool_call>\n{{"name": "{NAME}", "arguments": {CLEAN}}}\n</tool_call>'


def add(a: int, b: int) -> int:
    return a + b


def toolbox_of(names: list[str]) -> Toolbox:
    return Toolbox([Tool(name, "Adds two numbers.", SCHEMA, add) for name in [NAME, *names[1:]]])


def through_tool_usage(toolbox: Toolbox) -> str:
    usage = ToolUsage(tools=toolbox, action=SimpleNamespace(tool=NAME, tool_input=CLEAN))
    return usage.use(usage.parse_tool_calling(""))


WAYS = {
    "`call`, clean": (lambda box: box.call(NAME, CLEAN).output, 5),
    "`call`, misspelt name and messy arguments": (lambda box: box.call(TYPO, MESSY).output, 5),
    "`call`, refused for its arguments": (lambda box: box.call(NAME, '{"a": true}').ok, False),
    "`call`, refused for its name": (lambda box: box.call("calculator_halve", CLEAN).ok, False),
    "`run`, a reply with one call": (lambda box: box.run(REPLY)[0].output, 5),
    "`only` one tool, then `call`": (lambda box: box.only([NAME]).call(NAME, CLEAN).output, 5),
    "`ToolUsage`, built, parsed and used": (through_tool_usage, "5"),
}


async def add_later(a: int, b: int) -> int:
    return a + b


def run(bench: Bench) -> Iterator[Result]:
    yield from _growth(bench)
    yield from _entries(bench)


def _growth(bench: Bench) -> Iterator[Result]:
    toolboxes = {
        f"{size:,} tools": toolbox_of(inputs.catalogue(size))
        for size in (10, bench.size(10_000, 100))
    }
    rows = []
    for way, (call, output) in WAYS.items():
        contenders = {label: Contender(call, [box], [output]) for label, box in toolboxes.items()}
        few, many = bench.race(way, contenders).values()
        rows.append([way, duration(few), duration(many), times(many / few)])
    yield Table(
        "A whole call",
        ["Work", *toolboxes, "Growth"],
        rows,
        "Resolving, parsing, binding to a JSON Schema and running a tool that adds two numbers.",
    )


def _entries(bench: Bench) -> Iterator[Result]:
    """Each entry beside the few lines that a program would have in its place."""
    toolbox = Toolbox([add, add_later])
    loop = asyncio.new_event_loop()

    def often(start: Callable[[], Awaitable[Any]]) -> Callable[[Any], Any]:
        async def repeat() -> Any:
            return [await start() for _ in range(REPEATS)][-1]

        return lambda _: loop.run_until_complete(repeat())

    def adding(ours: Callable[[Any], Any], theirs: Callable[[Any], Any]) -> list[Contender]:
        return [
            Contender(ours, [CLEAN], [5], attrgetter("output")),
            Contender(theirs, [CLEAN], [5]),
        ]

    works = {
        (f"`acall` of a sync tool, {REPEATS} times", "`asyncio.to_thread`"): adding(
            often(lambda: toolbox.acall("add", CLEAN)),
            often(lambda: asyncio.to_thread(add, **json.loads(CLEAN))),
        ),
        ("`call` of an async tool", "`asyncio.run`"): adding(
            lambda text: toolbox.call("add_later", text),
            lambda text: asyncio.run(add_later(**json.loads(text))),
        ),
    }
    rows = []
    for (work, peer), (ours, theirs) in works.items():
        own, other = bench.race(work, {"toolmend": ours, peer: theirs}).values()
        rows.append([work, duration(own), peer, duration(other), times(own / other)])
    loop.close()
    yield Table(
        "Entries beside unchecked code",
        ["Work", "toolmend", "Beside", "Its time", "Ratio"],
        rows,
        "The other code repairs and checks nothing, so it is a floor.",
    )
