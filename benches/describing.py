"""What it costs to make tools of functions, beside pydantic-ai's `Tool`, and to show a result."""

import gc
import time
import tracemalloc
from collections.abc import Callable, Iterator
from enum import Enum
from itertools import count
from keyword import iskeyword
from typing import Any, Literal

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
    size,
    times,
)
from toolmend import Toolbox
from toolmend._run.rendering import render

TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "object": "dict"}
BATCH = 20

Function = Callable[..., Any]
Maker = Callable[[], Function]

_serial = count()


class Status(Enum):
    OPEN = "open"
    PAID = "paid"


class Line(BaseModel):
    article: str
    price: float
    note: str | None = None


class Order(BaseModel):
    number: int
    status: Status
    lines: list[Line]


def run(bench: Bench) -> Iterator[Result]:
    tools = [tool for tool in data.tools() if _has_python_names(tool)]
    yield from in_newest(list_describing, bench, tools[:: bench.size(5, 40)])
    yield from time_results(bench)


def _has_python_names(tool: data.Record) -> bool:
    names = tool["parameters"].get("properties", {})
    return all(name.isidentifier() and not iskeyword(name) and name[0] != "_" for name in names)


def write_type(schema: data.Record) -> str:
    if "enum" in schema and schema.get("type") == "string":
        return f"Literal{schema['enum']!r}"
    if schema.get("type") == "array":
        return f"list[{write_type(schema.get('items', {}))}]"
    return TYPES.get(schema.get("type"), "Any")


def compile_maker(tool: data.Record, has_models: bool) -> Maker:
    """Returns a function that makes a closure like the tool, with a name and a text of its own."""
    serial = next(_serial)
    parameters = ["order: Order", "orders: list[Order] | None = None"] if has_models else []
    lines = [f"{' '.join(tool['description'].split())} ({serial})", "", "Args:"]
    for name, schema in tool["parameters"].get("properties", {}).items():
        if name in ("order", "orders"):
            continue
        is_required = name in tool["parameters"].get("required", ())
        parameters.append(f"{name}: {write_type(schema)}{'' if is_required else ' | None = None'}")
        lines.append(f"    {name}: {' '.join(schema.get('description', name).split())}")
    docstring = "\n".join(lines)
    scope = {"Any": Any, "Literal": Literal, "Order": Order, "__name__": __name__}
    exec(
        f"def make(user=None):\n"
        f"    def tool_{serial}({', '.join(['*', *parameters]) if parameters else ''}):\n"
        f"        {docstring!r}\n"
        f"        return user\n"
        f"    return tool_{serial}",
        scope,
    )
    return scope["make"]


def describe_ours(functions: list[Function]) -> list[Any]:
    return [(tool.description, tool.schema) for tool in Toolbox(functions)]


def describe_theirs(functions: list[Function]) -> list[Any]:
    from pydantic_ai import Tool

    tools = map(Tool, functions)
    return [(tool.description, tool.function_schema.json_schema) for tool in tools]


def list_names(described: list[Any]) -> list[Any]:
    return [(text.split()[0], list(schema["properties"])) for text, schema in described]


def time_new(bench: Bench, tools: list[data.Record], has_models: bool) -> list[float]:
    """Returns both contenders' seconds for a function. Each function is new only once."""
    best = [float("inf")] * 2
    for _ in range(bench.size(5, 1)):
        answers = []
        functions = [compile_maker(tool, has_models)() for tool in tools]
        for index, describe in enumerate((describe_ours, describe_theirs)):
            gc.collect()
            start = time.process_time()
            answers.append(describe(functions))
            best[index] = min(best[index], (time.process_time() - start) / len(tools))
        assert list_names(answers[0]) == list_names(answers[1])
    return best


def time_again(bench: Bench, makers: list[Maker], are_closures: bool) -> list[float]:
    """Returns both contenders' seconds for a function that an earlier request had too."""
    kept = [make() for make in makers]
    expected = [list_names(describe_theirs(kept))]

    def enter(describe: Callable[[list[Function]], list[Any]]) -> Contender:
        def request(_: object) -> list[Any]:
            return describe([make() for make in makers] if are_closures else kept)

        return Contender(request, [None], expected, list_names)

    contenders = {"ours": enter(describe_ours), "theirs": enter(describe_theirs)}
    seconds = bench.race("the same closures" if are_closures else "the same functions", contenders)
    return [each / len(makers) for each in seconds.values()]


def weigh(describe: Callable[[list[Function]], Any], tools: list[data.Record]) -> float:
    """Returns the bytes that stay allocated for each described function."""
    functions = [compile_maker(tool, has_models=False)() for tool in tools]
    tracemalloc.start()
    kept = describe(functions)
    gc.collect()
    allocated, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return allocated / len(kept)


def time_describing(bench: Bench, tools: list[data.Record]) -> Iterator[Result]:
    rows = []
    for kind, has_models in (("plain", False), ("with nested models", True)):
        makers = [compile_maker(tool, has_models) for tool in tools[:BATCH]]
        for work, bound, (ours, theirs) in (
            (f"New functions, {kind}", 0.5, time_new(bench, tools, has_models)),
            (f"The same closures again, {kind}", 0.15, time_again(bench, makers, True)),
            (f"The same functions again, {kind}", 0.15, time_again(bench, makers, False)),
        ):
            rows.append([work, duration(ours), duration(theirs), times(ours / theirs)])
            yield Target(work, "time beside pydantic-ai's Tool", ours / theirs, at_most=bound)
            yield Speedup(work, "pydantic-ai", ours, theirs, charted=False)
    yield Table(
        "Describing functions",
        ["For each function", "toolmend", "pydantic-ai's `Tool`", "Ratio"],
        rows,
        f"{len(tools)} functions written from BFCL's definitions, with docstrings. Both give the "
        "description and the schema. toolmend builds a tool's validator at its first call, and "
        f"pydantic-ai at once. A description keeps {size(weigh(describe_ours, tools))} of memory.",
    )


def time_results(bench: Bench) -> Iterator[Result]:
    lines = [Line(article=f"Article {n}", price=n / 4) for n in range(1000)]
    orders = [Order(number=n, status=Status.OPEN, lines=lines[:3]) for n in range(1000)]
    rows = []
    for work, output, bound in (
        ("A small dict", {"city": "Oslo", "degrees": 3.5, "rain": True}, None),
        ("1,000 models", lines, 1.7),
        ("1,000 nested models", orders, 1.7),
    ):
        expected = [to_json(output).decode()]
        contenders = {
            "ours": Contender(render, [output], expected, lambda rendered: rendered.text),
            "theirs": Contender(to_json, [output], expected, bytes.decode),
        }
        ours, theirs = bench.race(work, contenders).values()
        rows.append([work, duration(ours), duration(theirs), times(ours / theirs)])
        if bound:
            yield Target(f"Showing {work}", "time beside to_json", ours / theirs, at_most=bound)
    yield Table(
        "Showing a result",
        ["Output", "toolmend", "Pydantic's `to_json`", "Ratio"],
        rows,
        "toolmend first looks for iterators, pictures and NaNs, and then calls `to_json`.",
    )


def list_describing(bench: Bench, tools: list[data.Record]) -> list[Result]:
    return list(time_describing(bench, tools))
