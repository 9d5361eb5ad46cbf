"""The pure-Python backend, beside CrewAI."""

from collections.abc import Iterator

from benches import inputs, peers
from benches.harness import Bench, Contender, Result, Speedup, Table, Target, duration, times
from benches.names import Workload
from toolmend import BACKEND, parse_arguments

RESOLVE, JSON5, LITERAL = "`resolve`, 10,000 names", "Parse JSON5", "Parse Python literal"


def _measure(bench: Bench) -> list[tuple[str, str, float, float]]:
    races = {(RESOLVE, "one typo"): Workload(bench.size(10_000, 100), 50).resolution()}
    workloads = inputs.arguments()
    for form in ("valid JSON", "Python literal", "JSON5"):
        for size, shape in [("100 B", "call"), ("2 KB", "records"), ("2 KB", "file")]:
            values = workloads[size][shape][: bench.size(None, 2)]
            texts = [*map(inputs.FORMS[form], values)]
            races[f"Parse {form}", f"{size} {shape}"] = {
                "toolmend": Contender(parse_arguments, texts, values),
                "CrewAI": Contender(peers.crewai_parse, texts, values),
            }
    return [
        (work, given, *bench.race(f"{work}, {given}", contenders).values())
        for (work, given), contenders in races.items()
    ]


def run(bench: Bench) -> Iterator[Result]:
    assert BACKEND == "python"
    measured = _measure(bench)
    for wanted, goal in ((RESOLVE, 100), (JSON5, 10)):
        worst = min(theirs / ours for work, _, ours, theirs in measured if work == wanted)
        yield Target(f"{wanted}, without Rust", "speed beside CrewAI, worst row", worst, goal)
    worst = max(ours / theirs for work, _, ours, theirs in measured if work == LITERAL)
    yield Target(f"{LITERAL}, without Rust", "time beside CrewAI, worst row", worst, at_most=1.5)
    for work, given, ours, theirs in measured:
        yield Speedup(f"{work}, {given}, without Rust", "CrewAI", ours, theirs, charted=False)
    yield Table(
        "Without Rust",
        ["Work", "Input", "toolmend", "CrewAI", "Speed-up"],
        [
            [work, given, duration(ours), duration(theirs), times(theirs / ours)]
            for work, given, ours, theirs in measured
        ],
        "The same work on the pure-Python backend. A speed-up under 1x is a loss.",
    )
