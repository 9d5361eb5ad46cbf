"""What a benchmark section is made of: checked, interleaved timing, and the tables it reports.

A section is a module of this package, listed in `__main__.SECTIONS`, whose `run(bench)` yields
`Result`s. Each section runs in a process of its own.
"""

import gc
import math
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

T = TypeVar("T")

_ENVIRONMENT_LOCK = threading.Lock()

ROOT = Path(__file__).resolve().parents[1]

# Many short turns, so that each contender gets some in which nothing else disturbs it.
TURN_SECONDS = 0.01
MOST_ROUNDS = 25
FEWEST_ROUNDS = 3
CONTENDER_SECONDS = 1.0


@dataclass
class Table:
    """Figures for the report. Cells are shown with `str`; `method` says how they were taken."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    method: str


@dataclass
class Target:
    """A figure with the bound that it should meet: a full run prints those that it misses."""

    work: str
    measure: str
    value: float
    at_least: float | None = None
    at_most: float | None = None
    unit: str = "x"

    @property
    def met(self) -> bool:
        if self.at_least is not None:
            return self.value >= self.at_least
        return self.value <= self.at_most


@dataclass
class Speedup:
    """The seconds that toolmend and a peer take for the same work. The report lists each loss."""

    work: str
    peer: str
    ours: float
    theirs: float
    charted: bool = True


@dataclass
class Share:
    """A bar of the chart: of how many real replies one reader gets which percentage right."""

    reader: str
    percent: float
    replies: int


Result = Table | Target | Speedup | Share


@dataclass
class Contender:
    """`call` takes each of `inputs`; `read`, which isn't timed, makes its answer comparable."""

    call: Callable[[Any], Any]
    inputs: Sequence[Any]
    expected: Sequence[Any]
    read: Callable[[Any], Any] = lambda answer: answer

    def mistake(self) -> str | None:
        """The first wrong answer, described."""
        for given, expected in zip(self.inputs, self.expected, strict=True):
            if (answer := self.read(self.call(given))) != expected:
                return f"{given!r:.200} gave {answer!r:.200}, not {expected!r:.200}"
        return None

    def seconds(self, passes: int = 1) -> float:
        """The mean time of one call, over `passes` passes through the inputs."""
        calls = map(self.call, list(self.inputs) * passes)
        start = time.perf_counter()
        deque(calls, maxlen=0)
        return (time.perf_counter() - start) / (passes * len(self.inputs))


@dataclass(frozen=True)
class Bench:
    """One run. A quick run checks the same answers on less data, and its times mean nothing."""

    quick: bool

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def progress(self, doing: str) -> None:
        print(f"  {doing}", flush=True)

    def race(
        self, label: str, contenders: Mapping[str, Contender], rounds: int = MOST_ROUNDS
    ) -> dict[str, float]:
        """Checks every answer, then gives each contender's seconds a call in its best turn."""
        self.progress(label)
        for name, contender in contenders.items():
            if mistake := contender.mistake():
                raise AssertionError(f"{label}: {name} is wrong: {mistake}")
        gc.collect()
        best = {name: contender.seconds() for name, contender in contenders.items()}
        if self.quick:
            return best
        one_pass = {name: best[name] * len(each.inputs) for name, each in contenders.items()}
        for finished in range(1, rounds):
            for name, contender in contenders.items():
                if finished < FEWEST_ROUNDS or finished * one_pass[name] < CONTENDER_SECONDS:
                    passes = math.ceil(TURN_SECONDS / one_pass[name])
                    best[name] = min(best[name], contender.seconds(passes))
        return best


def isolated(function: Callable[..., T], *arguments: object, backend: str = "rust") -> T:
    """Calls a module-level function in a fresh interpreter, on the given backend."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        with _ENVIRONMENT_LOCK, patch.dict(os.environ, TOOLMEND_BACKEND=backend):
            future = pool.submit(function, *arguments)
        return future.result()


def in_newest(function: Callable[..., T], *arguments: object) -> T:
    """Calls a module-level function where the peers are that can't be installed beside CrewAI."""
    program = (
        "import pickle, sys; function, arguments = pickle.load(sys.stdin.buffer); "
        "pickle.dump(function(*arguments), open(sys.argv[1], 'wb'))"
    )
    python = os.environ.get("TOOLMEND_NEWEST_PYTHON", sys.executable)
    with tempfile.TemporaryDirectory() as folder:
        path, job = Path(folder, "answer"), pickle.dumps((function, arguments))
        subprocess.run([python, "-c", program, path], input=job, cwd=ROOT, check=True)
        return pickle.loads(path.read_bytes())


def figure(value: float) -> str:
    """Three significant digits, without an exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def times(ratio: float) -> str:
    return f"{figure(ratio)}x"


def percent(part: int, whole: int) -> str:
    return f"{figure(100 * part / whole)}%"


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= scale:
            return f"{figure(seconds / scale)} {unit}"
    return f"{figure(seconds * 1e9)} ns"


def size(byte_count: float) -> str:
    for unit, scale in (("MB", 1e6), ("KB", 1e3)):
        if byte_count >= scale:
            return f"{figure(byte_count / scale)} {unit}"
    return f"{figure(byte_count)} B"
