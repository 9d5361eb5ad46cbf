"""Turns the sections' results into Markdown."""

import os
import platform
import re
import subprocess
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from benches import data, harness
from benches.harness import Bench, Result, Speedup, Table, Target, duration, figure, times

PEERS = [
    "bm25s",
    "crewai",
    "fast-json-repair",
    "json-repair",
    "json5",
    "orjson",
    "pydantic",
    "rapidfuzz",
    "repairjson",
]

PAGE = """\
# Benchmarks

`python scripts/dev.py bench` takes every figure on this page, then rewrites it and its chart.

![Speed and accuracy of toolmend beside its peers](benchmarks.png)

{tables}
## Method

- Times are for one call through the public Python API, on the Rust backend unless a table says
  otherwise. Every contender's answers are checked before it is timed.
- Contenders take turns in one process: up to {most} turns each, and at least {fewest} for the
  slowest. Each one's best turn counts. Ratios carry over to other machines better than times do.
- Machine: {processor}, {cores} cores, {system}.
- Software: {python}, {rust}, {packages}.

## Data

| Data | From | Credit |
| --- | --- | --- |
| Tools, requests, calls and source code | Berkeley Function Calling Leaderboard (BFCL), `bfcl-eval` {bfcl_eval} | The Gorilla team, UC Berkeley; Apache-2.0 |
| AWS operation names | `botocore` {botocore} | Amazon.com, Inc. or its affiliates; Apache-2.0 |
| Platform tool names | `crewai-core` {crewai_core} | CrewAI |
| Embedding model | all-MiniLM-L6-v2, in the ONNX form of `Xenova/all-MiniLM-L6-v2` | The Sentence Transformers authors |
| Hard cases | `tests/cases/` | Written for this project; model-labelled |

BFCL's types are converted to JSON Schema. Where it defines a name in several ways, the definition
that is most often the right answer is kept, with the requests and calls that fit it.
"""  # noqa: E501


def collect(section: str, bench: Bench) -> list[Result]:
    return list(import_module(f"benches.{section}").run(bench))


def page(results: Sequence[Result]) -> str:
    rustc = subprocess.run(["rustc", "--version"], capture_output=True, text=True, check=True)
    return PAGE.format(
        tables=tables(results),
        most=harness.MOST_ROUNDS,
        fewest=harness.FEWEST_ROUNDS,
        processor=_processor(),
        cores=os.cpu_count(),
        system=f"{platform.system()} {platform.machine()}",
        python=f"{platform.python_implementation()} {platform.python_version()}",
        rust=rustc.stdout.partition(" (")[0],
        packages=", ".join(f"{name} {version(name)}" for name in PEERS),
        **data.WHEELS,
    )


def tables(results: Sequence[Result]) -> str:
    targets = [result for result in results if isinstance(result, Target)]
    speedups = [result for result in results if isinstance(result, Speedup)]
    details = [result for result in results if isinstance(result, Table)]
    every = [_summary(targets), _losses(speedups), *details]
    return "\n".join(_render(table) for table in every if table.rows)


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    model = listing.exists() and re.search(r"model name\s*: (.*)", listing.read_text())
    return model[1] if model else platform.processor()


def _summary(targets: Sequence[Target]) -> Table:
    rows = [
        [
            target.work,
            target.measure,
            f"{figure(target.value)}{target.unit}",
            f"≥ {target.at_least:,g}{target.unit}"
            if target.at_least is not None
            else f"≤ {target.at_most:,g}{target.unit}",
            "yes" if target.met else "**no**",
        ]
        for target in targets
    ]
    met = sum(target.met for target in targets)
    method = f"{met} of {len(targets)} are met. The sections below give the figures behind each."
    return Table("Targets", ["Work", "Measure", "Measured", "Target", "Met"], rows, method)


def _losses(speedups: Sequence[Speedup]) -> Table:
    rows = [
        [s.work, duration(s.ours), s.peer, duration(s.theirs), times(s.ours / s.theirs)]
        for s in speedups
        if s.ours > s.theirs
    ]
    columns = ["Work", "toolmend", "Peer", "Peer's time", "Slower by"]
    return Table("Losses", columns, rows, "Where a peer does the same work faster.")


def _render(table: Table) -> str:
    lines = [table.columns, ["---"] * len(table.columns), *table.rows]
    grid = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    return f"## {table.title}\n\n{table.method}\n\n{grid}"
