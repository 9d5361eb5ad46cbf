"""Turns the sections' results into Markdown."""

from collections.abc import Sequence
from importlib import import_module

from benches.harness import Bench, Table, Target, figure


def collect(section: str, bench: Bench) -> list[Table | Target]:
    return list(import_module(f"benches.{section}").run(bench))


def markdown(results: Sequence[Table | Target]) -> str:
    targets = [result for result in results if isinstance(result, Target)]
    tables = [result for result in results if isinstance(result, Table)]
    return "\n".join(map(_render, [_summary(targets), *tables] if targets else tables))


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


def _render(table: Table) -> str:
    lines = [table.columns, ["---"] * len(table.columns), *table.rows]
    grid = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    return f"## {table.title}\n\n{table.method}\n\n{grid}"
