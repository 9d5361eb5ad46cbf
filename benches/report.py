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
from benches.harness import Bench, Result, Speedup, Table, Target, figure, times

PEERS = [
    "agent-tool-parser",
    "bm25s",
    "crewai",
    "fast-json-repair",
    "jiter",
    "json-repair",
    "json5",
    "numba",
    "orjson",
    "pydantic",
    "rapidfuzz",
    "repairjson",
    "streaming-json-parser",
    "tantivy",
]

HEADLINES = (
    "Real replies",
    "Recorded runs",
    "A turn",
    "A whole call",
    "The proxy",
    "Search: recall@10",
)
"""The tables on the page. A run prints all the others too."""

PAGE = """\
# Benchmarks

`python scripts/dev.py bench` takes the figures again, prints some thirty tables with their methods,
and rewrites this page, which has the headlines and every loss.

![Speed and accuracy of toolmend beside its peers](benchmarks.png)

{tables}
{model}
## Method

- Times are for one call through the public Python API, on the Rust backend. Every contender's answers
  are checked before it is timed. The peers repair or check less, and often nothing.
- Contenders take turns in one process: up to {most} turns each, and at least {fewest} for the
  slowest. Each one's best turn counts. Ratios carry over to other machines better than times do.
- Machine: {processor}, {cores} cores, {system}.
- Software: {python}, {rust}, {packages}.

## Data

| Data | From | Credit |
| --- | --- | --- |
| Tools, requests, calls and source code | Berkeley Function Calling Leaderboard (BFCL), `bfcl-eval` {bfcl_eval} | The Gorilla team, UC Berkeley; Apache-2.0 |
| Real replies | BFCL's published results, `HuanzhiMao/BFCL-Result`, with the tasks of `ShishirPatil/gorilla`, read in place | The Gorilla team, UC Berkeley |
| Recorded runs | `bbrowning/bfcl-vllm-results`, `sequrity-ai/agentdojo` and `WaitHZ/toolathlon-website`, read in place | Their authors |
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
        tables=tables([r for r in results if getattr(r, "title", HEADLINES[0]) in HEADLINES]),
        model=(data.ROOT / "scripts/local_model/figures.md").read_text(encoding="utf-8"),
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
    speedups = [result for result in results if isinstance(result, Speedup)]
    details = [result for result in results if isinstance(result, Table)]
    every = [*details, _losses(speedups)]
    return "\n".join(_render(table) for table in every if table.rows)


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    model = listing.exists() and re.search(r"model name\s*: (.*)", listing.read_text())
    return model[1] if model else platform.processor()


def missed(results: Sequence[Result]) -> str:
    """The targets that this run missed, for whoever ran it. The page gives each figure once."""
    targets = [result for result in results if isinstance(result, Target)]
    lines = [
        f"Missed: {each.work}, {each.measure}: {figure(each.value)}{each.unit}, "
        f"for a target of {each.at_least or each.at_most:g}{each.unit}"
        for each in targets
        if not each.met
    ]
    return "\n".join([*lines, f"{len(targets) - len(lines)} of {len(targets)} targets are met."])


def _losses(speedups: Sequence[Speedup]) -> Table:
    losses: dict[str, list[str]] = {}
    for each in speedups:
        if each.ours > each.theirs:
            losses.setdefault(each.peer, []).append(
                f"{each.work} ({times(each.ours / each.theirs)})"
            )
    rows = [[peer, "; ".join(works)] for peer, works in losses.items()]
    return Table(
        "Losses", ["Peer", "Work"], rows, "Where a peer is faster, with toolmend's time over its."
    )


def _render(table: Table) -> str:
    lines = [table.columns, ["---"] * len(table.columns), *table.rows]
    grid = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    return f"## {table.title}\n\n{table.method}\n\n{grid}"
