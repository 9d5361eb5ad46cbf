"""How time grows with the length of hostile text, on both backends."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from benches.harness import Bench, Contender, Result, Table, Target, duration, isolated, times
from toolmend import ToolmendError, extract_calls, parse_arguments

BACKENDS = {"rust": "Rust", "python": "Python"}
RUNS = {
    "opening braces": "{",
    "braces in prose": "a {b} ",
    "double quotes": '"',
    "quoted words": '"a" ',
    "single quotes": "'",
    "backslashes": "\\",
    "fences": "```json\n",
    "comment openers": "/* ",
    "reasoning tags": "<think>",
    "call tags": "<tool_call>",
    "opening calls": "f(",
}
# Each run is tried bare, inside a string, and inside the string of a call.
OPENINGS = ["", '{"text": "', '<tool_call>{"name": "f", "arguments": {"text": "']


def _ends_cleanly(read: Callable[[str], object], text: str) -> None:
    with suppress(ToolmendError):
        read(text)


def _measure(bench: Bench) -> dict[tuple[str, str], tuple[float, ...]]:
    seconds = {}
    for name, unit in RUNS.items():
        for read in (parse_arguments, extract_calls):
            contenders = {
                str(length): Contender(
                    partial(_ends_cleanly, read),
                    [opening + unit * (length // len(unit)) for opening in OPENINGS],
                    [None] * len(OPENINGS),
                )
                for length in bench.size((10_000, 100_000), (100, 1_000))
            }
            timed = bench.race(f"{read.__name__}, {name}", contenders, rounds=7)
            seconds[name, read.__name__] = tuple(timed.values())
    return seconds


def run(bench: Bench) -> Iterator[Result]:
    cells = {name: [] for name in RUNS}
    for backend, label in BACKENDS.items():
        measured = isolated(_measure, bench, backend=backend)
        for (name, _), (short, long) in measured.items():
            cells[name].append(f"{duration(long)} ({times(long / short)})")
        worst = max(long / short for short, long in measured.values())
        yield Target(
            f"Hostile text, {label} backend",
            "time for ten times the text, worst row",
            worst,
            at_most=15,
        )
    yield Table(
        "Hostile text",
        [
            "100 KB of",
            *(
                f"`{read}`, {label}"
                for label in BACKENDS.values()
                for read in ("parse_arguments", "extract_calls")
            ),
        ],
        [[name, *row] for name, row in cells.items()],
        "The time to give a value or a refusal, averaged over the run alone, inside a string and "
        "inside a call. In brackets is its ratio to the time for 10 KB: about 10x is linear, 100x "
        "would be quadratic, and near 1x is a refusal that reads only the start.",
    )
