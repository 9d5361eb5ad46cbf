"""The first search with MiniLM in a new process, with and without saved vectors."""

import tempfile
import time
from collections.abc import Iterator

from benches import data
from benches.harness import Bench, Table, Target, duration, isolated, times
from toolmend import Tool, Toolbox
from toolmend.embeddings import EmbeddingError, MiniLM

QUERY = "Will I need an umbrella in Oslo tomorrow?"


def start(count: int, cache: str) -> tuple[float, list[str]]:
    """The seconds from the definitions to the first result, and that result."""
    rows = data.tools()[:count]
    began = time.perf_counter()
    tools = (Tool(row["name"], row["description"], row["parameters"], dict) for row in rows)
    found = Toolbox(tools, embed=MiniLM(cache=cache)).search(QUERY)
    return time.perf_counter() - began, [tool.name for tool in found]


def run(bench: Bench) -> Iterator[Table | Target]:
    try:
        MiniLM(cache=False)(["The download is not timed."])
    except EmbeddingError as error:
        if not bench.quick:
            raise
        bench.progress(f"skipped: {error}")
        return
    count = bench.size(len(data.tools()), 20) - 1
    with tempfile.TemporaryDirectory() as cache:
        bench.progress(f"embedding {count:,} tools")
        first, expected = isolated(start, count, cache)
        second, found = min(isolated(start, count, cache) for _ in range(bench.size(3, 1)))
        if found != expected:
            raise AssertionError(f"saved vectors gave {found}, not {expected}")
        added, _ = isolated(start, count + 1, cache)
    starts = {"First": first, "Second": second, "With one more tool": added}
    yield Table(
        f"Search with MiniLM: starting with {count:,} tools",
        ["Start", "Time", "First / this"],
        [[name, duration(seconds), times(first / seconds)] for name, seconds in starts.items()],
        "From the definitions to the first result, in a fresh process. It includes importing ONNX "
        "Runtime, loading the model, building the index of words and embedding the request.",
    )
    yield Target("Search with MiniLM", "second start", second, at_most=1, unit=" s")
