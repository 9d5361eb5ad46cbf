"""The whole way of a call, from name and text to result, as the toolbox grows."""

from collections.abc import Iterator
from operator import attrgetter

from benches import inputs
from benches.harness import Bench, Contender, Result, Table, Target, duration, times
from toolmend import Tool, Toolbox

SCHEMA = {
    "type": "object",
    "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
    "required": ["a", "b"],
}
NAME, TYPO = "calculator_add_numbers", "calcluator_add_numbers"
CLEAN, MESSY = '{"a": 2, "b": 3}', "{'a': 2, 'b': '3',}"
REPLY = f'<tool_call>\n{{"name": "{NAME}", "arguments": {CLEAN}}}\n</tool_call>'


def add(a: int, b: int) -> int:
    return a + b


def toolbox_of(names: list[str]) -> Toolbox:
    return Toolbox([Tool(name, "Adds two numbers.", SCHEMA, add) for name in [NAME, *names[1:]]])


WAYS = {
    "`call`, clean": lambda toolbox: toolbox.call(NAME, CLEAN),
    "`call`, misspelt name and messy arguments": lambda toolbox: toolbox.call(TYPO, MESSY),
    "`run`, a reply with one call": lambda toolbox: toolbox.run(REPLY)[0],
}


def run(bench: Bench) -> Iterator[Result]:
    toolboxes = {
        f"{size:,} tools": toolbox_of(inputs.catalogue(size))
        for size in (10, bench.size(10_000, 100))
    }
    rows = []
    for way, call in WAYS.items():
        contenders = {
            label: Contender(call, [toolbox], [5], attrgetter("output"))
            for label, toolbox in toolboxes.items()
        }
        few, many = bench.race(way, contenders).values()
        if not rows:
            yield Target(
                "`Toolbox.call`, 10,000 tools", "time beside 10 tools", many / few, at_most=1.2
            )
        rows.append([way, duration(few), duration(many), times(many / few)])
    yield Table(
        "A whole call",
        ["Work", *toolboxes, "Growth"],
        rows,
        "Resolving, parsing, binding to a JSON Schema and running a tool that adds two numbers.",
    )
