"""Runs the benchmarks. A full run of every section rewrites docs/benchmarks.md and its chart."""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benches import chart, data, report
from benches.harness import Bench, Result, isolated

SECTIONS = [
    "leaderboard",
    "recorded",
    "accuracy",
    "names",
    "arguments",
    "replies",
    "calls",
    "turns",
    "typed",
    "describing",
    "streaming",
    "fallback",
    "growth",
    "footprint",
    "search",
    "search_start",
    "request_size",
    "llm_step",
    "crew_step",
    "gateway",
    "proxy",
]

NO_TELEMETRY = {
    "ANONYMIZED_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "OTEL_SDK_DISABLED": "true",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"run only these: {', '.join(SECTIONS)}")
    parser.add_argument("--quick", action="store_true", help="check answers on little data")
    options = parser.parse_args()
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"no section is named {unknown[0]!r}; choose from {', '.join(SECTIONS)}")

    os.environ.update(NO_TELEMETRY)
    sys.stdout.reconfigure(errors="replace")
    # A quick run keeps no times, so its sections may share the machine.
    with ThreadPoolExecutor(os.cpu_count() if options.quick else 1) as pool:
        run = partial(_run_section, quick=options.quick)
        results = [each for found in pool.map(run, options.sections or SECTIONS) for each in found]

    if options.quick:
        print("Every answer was right. A quick run keeps no times.")
    else:
        print(f"\n{report.tables(results)}\n{report.missed(results)}")
    if options.sections:
        return
    if options.quick:
        with tempfile.TemporaryDirectory() as folder:  # Only to see that writing works.
            _write(results, Path(folder))
    else:
        _write(results, data.ROOT / "docs")
        print("Wrote docs/benchmarks.md and docs/benchmarks.png")


def _run_section(name: str, quick: bool) -> Sequence[Result]:
    print(name, flush=True)
    start = time.perf_counter()
    backend = "python" if name == "fallback" else "rust"
    results = isolated(report.collect, name, Bench(quick), backend=backend)
    print(f"  {name} took {time.perf_counter() - start:.0f} s", flush=True)
    return results


def _write(results: Sequence[Result], folder: Path) -> None:
    (folder / "benchmarks.md").write_text(report.page(results), encoding="utf-8")
    chart.draw(results, folder / "benchmarks.png")


if __name__ == "__main__":
    main()
