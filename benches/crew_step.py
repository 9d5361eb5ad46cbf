"""One step of a real CrewAI agent on the text route, with and without `install()`."""

import json
import logging
import os
import tempfile
import time
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from benches import data
from benches.harness import Bench, Result, Speedup, Table, Target, duration, times

# CrewAI repeats its catalogue at every third result, so steps are timed in threes.
CYCLE = 3


def run(bench: Bench) -> Iterator[Result]:
    logging.disable(logging.WARNING)  # CrewAI warns at each step that it estimates tokens.
    with tempfile.TemporaryDirectory() as storage:
        os.environ.update(CREWAI_STORAGE_DIR=storage, CREWAI_TESTING="true")
        yield from _measure(bench)


def _measure(bench: Bench) -> Iterator[Result]:
    from toolmend.integrations.crewai import install, uninstall

    small, middle, large = sizes = bench.size((10, 1_000, 5_000), (2, 5, 10))
    ran: list[tuple[str, str]] = []
    catalogue = _tools(data.names()[:large], ran)
    plain, mended = {}, {}
    for size in sizes:
        bench.progress(f"{size:,} tools")
        plain[size] = _step(catalogue[:size], ran, cycles=bench.size(5 if size == small else 1, 1))
        install()
        mended[size] = _step(catalogue[:size], ran, cycles=bench.size(5, 1))
        uninstall()
    yield Table(
        "One step of a CrewAI agent",
        ["Tools", "CrewAI", "After `install()`", "Faster by"],
        [
            [f"{n:,}", duration(plain[n]), duration(mended[n]), times(plain[n] / mended[n])]
            for n in sizes
        ],
        "A real `Agent` and `Crew` on the text route, with a scripted model that calls a different "
        "tool each time. A step is the time from one request to the model to the next: the mean "
        "of three in a row, and the median of such runs. The first step and the building of the "
        "task's first prompt are left out.",
    )
    work = "A CrewAI step"
    growth, gain = mended[middle] / mended[small], plain[large] / mended[large]
    yield Target(work, f"time at {middle:,} tools over time at {small}", growth, at_most=3)
    yield Target(work, f"faster than without `install()`, {large:,} tools", gain, at_least=50)
    yield Speedup(f"An agent step, {large:,} tools", "CrewAI", mended[large], plain[large])


def _tools(names: list[str], ran: list[tuple[str, str]]) -> list:
    from crewai.tools import tool

    def make(name: str) -> object:
        def act(resource_id: str, region: str = "eu", page_size: int = 10) -> str:
            """Acts on one resource."""
            ran.append((name, resource_id))
            return "ok"

        return tool(name)(act)

    return [make(name) for name in names]


def _step(tools: list, ran: list[tuple[str, str]], cycles: int) -> float:
    from crewai import Agent, BaseLLM, Crew, Task

    steps = 1 + cycles * CYCLE
    calls = [(tools[step * 7 % len(tools)].name, f"r{step}") for step in range(steps)]
    replies = [
        f"Thought: next\nAction: {name}\nAction Input: {json.dumps({'resource_id': resource})}"
        for name, resource in calls
    ] + ["Final Answer: done"]
    asked_at: list[float] = []

    class Scripted(BaseLLM):
        def call(self, *args: object, **kwargs: object) -> str:
            asked_at.append(time.perf_counter())
            return replies[len(asked_at) - 1]

        def get_context_window_size(self) -> int:
            return 10**9

    llm = Scripted(model="scripted")
    agent = Agent(role="Clerk", goal="Help", backstory="Careful", llm=llm, tools=tools)
    task = Task(description="Do the job", expected_output="A word", agent=agent)
    ran.clear()
    Crew(agents=[agent], tasks=[task]).kickoff()
    if ran != calls:
        raise AssertionError(f"the crew ran {ran}, not {calls}")
    return median((end - start) / CYCLE for start, end in pairwise(asked_at[1::CYCLE]))
