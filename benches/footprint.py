"""What toolmend costs before and between calls: import time, building time and memory."""

import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benches import calls, inputs
from benches.harness import Bench, Result, Table, Target, duration, isolated, size, times
from toolmend import NameIndex, parse_arguments

BASELINE = "from pydantic import BaseModel"
IMPORTS = [
    "import toolmend",
    "from toolmend import parse_arguments",
    "from toolmend import NameIndex",
    "from toolmend import Toolbox",
    "from toolmend import LLM",
]
JUDGED = ["import toolmend", "from toolmend import Toolbox"]
PROCESS = Path("/proc/self")


def _import_seconds(statement: str) -> float:
    program = (
        f"from time import perf_counter as now; start = now(); {statement}; print(now() - start)"
    )
    # -E, since PYTHONDONTWRITEBYTECODE would add the time to compile.
    return float(subprocess.check_output([sys.executable, "-E", "-c", program]))


def _imports(bench: Bench) -> Iterator[Result]:
    bench.progress("imports")
    statements = [BASELINE, *IMPORTS]
    rounds = [[*map(_import_seconds, statements)] for _ in range(bench.size(15, 1))]
    best = dict(zip(statements, map(min, zip(*rounds, strict=True)), strict=True))
    for statement in JUDGED:
        ratio = best[statement] / best[BASELINE]
        yield Target(f"`{statement}`", "time beside pydantic's `BaseModel`", ratio, at_most=1.5)
    yield Table(
        "Import time",
        ["Statement", "Time", "Beside pydantic"],
        [
            [f"`{line}`", duration(took), times(took / best[BASELINE])]
            for line, took in best.items()
        ],
        "Each in a new interpreter. `import toolmend` alone loads nothing until a name is used.",
    )


def _memory(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", (PROCESS / "status").read_text())[1])


def _index(names: list[str]) -> NameIndex:
    """Resolves a typo too, so that whatever is built on first use is counted."""
    index = NameIndex([calls.NAME, *names[1:]])
    assert index.resolve(calls.TYPO) == calls.NAME
    return index


def _make_calls(count: int) -> None:
    toolbox = calls.toolbox_of([])
    for number in range(count):
        assert toolbox.call(calls.TYPO, f"{{a: {number}, 'b': '3',}}").output == number + 3


def _cost(job: Callable[[Any], object], given: object) -> tuple[float, int, int]:
    """Seconds taken, and the bytes added to the process at the peak and at the end."""
    _make_calls(1)  # Loads the modules that are imported on first use.
    (PROCESS / "clear_refs").write_text("5")  # Resets the peak.
    before, start = _memory("VmRSS"), time.perf_counter()
    _kept = job(given)
    return time.perf_counter() - start, _memory("VmHWM") - before, _memory("VmRSS") - before


def _costs(bench: Bench) -> Iterator[Result]:
    counts = bench.size([1_000, 10_000, 100_000], [100])
    records = inputs.arguments()["100 KB"]["records"][0]["items"] * bench.size(100, 1)
    text, call_count = repr({"items": records}), bench.size(1_000_000, 100)
    many_calls = f"{call_count:,} messy calls, no two alike"
    jobs = {
        **{
            f"`NameIndex` of {n:,} names, and one typo resolved": (_index, inputs.catalogue(n))
            for n in counts
        },
        f"Parse a Python literal of {size(len(text))}": (parse_arguments, text),
        many_calls: (_make_calls, call_count),
    }
    rows = []
    for work, (job, given) in jobs.items():
        bench.progress(work)
        seconds, peak, kept = isolated(_cost, job, given)
        rows.append([work, duration(seconds), size(peak), size(max(kept, 0))])
        if work == many_calls:
            yield Target(work, "peak memory added", peak / 1e6, at_most=1, unit=" MB")
    yield Table(
        "Building time and memory",
        ["Work", "Time", "Peak memory", "Memory kept"],
        rows,
        "Each once, in a new process. Memory is what the work adds to the resident size.",
    )


def run(bench: Bench) -> Iterator[Result]:
    yield from _imports(bench)
    if sys.platform == "linux":
        yield from _costs(bench)
    else:
        bench.progress("memory is measured on Linux only")
