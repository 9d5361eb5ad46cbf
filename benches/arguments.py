"""Parsing arguments, beside orjson, CrewAI's cascade and three JSON repairers."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import orjson

from benches import inputs, peers
from benches.data import Record
from benches.harness import Bench, Contender, Result, Speedup, Table, Target, duration, times
from toolmend import parse_arguments

VALID, INNER_QUOTES = "valid JSON", "inner quotes"
FORMS = [*inputs.FORMS, INNER_QUOTES]
REMARK = 'Use the "standard" settings here'
READERS = peers.REPAIRERS | {"CrewAI": peers.crewai_parse}
CHARTED = {VALID, "Python literal"}


@dataclass
class Row:
    """One form of one workload. `theirs` holds only the peers that were right."""

    form: str
    size: str
    shape: str
    ours: float
    theirs: dict[str, float]

    def cells(self) -> list[str]:
        timed = {name: f"{duration(s)} ({times(s / self.ours)})" for name, s in self.theirs.items()}
        others = (timed.get(name, "not right") for name in ["orjson", *READERS])
        return [self.form, f"{self.size} {self.shape}", duration(self.ours), *others]

    def speedups(self) -> Iterator[Speedup]:
        """Beside the fastest peer that reads this very text, if there is one."""
        able = [name for name in self.theirs if name != "orjson" or self.form == VALID]
        if peer := min(able, key=self.theirs.__getitem__, default=None):
            work = f"Parse {self.form}, {self.size} {self.shape}"
            charted = self.form in CHARTED and self.shape == "call"
            yield Speedup(work, peer, self.ours, self.theirs[peer], charted)


def _written(form: str, values: Sequence[Record]) -> tuple[list[str], Sequence[Record]]:
    """The texts in that form, and what they mean."""
    if form != INNER_QUOTES:
        return [*map(inputs.FORMS[form], values)], values
    remarked = [{"remark": REMARK} | value for value in values]
    texts = map(inputs.FORMS[VALID], remarked)
    return [text.replace(json.dumps(REMARK), f'"{REMARK}"', 1) for text in texts], remarked


def _is_right(contender: Contender) -> bool:
    try:
        return contender.mistake() is None
    except Exception:
        return False


def _race(bench: Bench, form: str, size: str, shape: str, values: Sequence[Record]) -> Row:
    texts, meant = _written(form, values)
    contenders = {
        "toolmend": Contender(parse_arguments, texts, meant),
        "orjson": Contender(orjson.loads, *_written(VALID, meant)),
    }
    for name, read in READERS.items():
        if _is_right(peer := Contender(read, texts, meant)):
            contenders[name] = peer
    seconds = bench.race(f"{form}, {size} {shape}", contenders)
    return Row(form, size, shape, seconds.pop("toolmend"), seconds)


def _targets(rows: Sequence[Row]) -> Iterator[Target]:
    def beside_orjson(work: str, judged: Sequence[Row], most: float) -> Target:
        worst = max(row.ours / row.theirs["orjson"] for row in judged)
        return Target(work, "time beside orjson on valid JSON, worst row", worst, at_most=most)

    valid, *repaired = ([row for row in rows if row.form == form] for form in FORMS)
    for size in dict.fromkeys(row.size for row in valid):
        judged = [row for row in valid if row.size == size]
        yield beside_orjson(f"Parse {VALID}, {size}", judged, 1.3)
    for judged in repaired:
        work = f"Parse {judged[0].form}, all sizes"
        if judged[0].form != INNER_QUOTES:
            yield beside_orjson(work, judged, 2)
        if ratios := [
            seconds / row.ours
            for row in judged
            for name, seconds in row.theirs.items()
            if name in peers.REPAIRERS
        ]:
            yield Target(work, "speed beside the fastest right repairer, worst row", min(ratios), 3)


def _unusual(bench: Bench) -> Iterator[Result]:
    rows, ratios = [], []
    for shape, text in inputs.unusual_json().items():
        readers = {"toolmend": parse_arguments, "orjson": orjson.loads}
        ours, theirs = bench.race(
            shape,
            {name: Contender(read, [text], [json.loads(text)]) for name, read in readers.items()},
        ).values()
        rows.append([shape, duration(ours), duration(theirs), times(theirs / ours)])
        ratios.append(ours / theirs)
        yield Speedup(f"Parse valid JSON, 2 KB of {shape}", "orjson", ours, theirs, charted=False)
    work = "Parse floats, booleans and Chinese text"
    yield Target(work, "time beside orjson, worst row", max(ratios), at_most=1.25)
    yield Table(
        "Parsing unusual arguments",
        ["2 KB of", "toolmend", "orjson", "Speed-up"],
        rows,
        "Generated, valid JSON of one kind of value. A speed-up under 1x is a loss.",
    )


def run(bench: Bench) -> Iterator[Result]:
    yield from _real(bench)
    yield from _unusual(bench)


def _real(bench: Bench) -> Iterator[Result]:
    workloads = inputs.arguments()
    rows = [
        _race(bench, form, size, shape, values[: bench.size(None, 2)])
        for form in FORMS
        for size in bench.size(list(workloads), ["100 B", "2 KB"])
        for shape, values in workloads[size].items()
    ]
    yield from _targets(rows)
    for row in rows:
        yield from row.speedups()
    yield Table(
        "Parsing arguments",
        ["Form", "Arguments", "toolmend", "orjson, on valid JSON", *READERS],
        [row.cells() for row in rows],
        "`parse_arguments` beside each peer's `loads`, and beside CrewAI's cascade of json, "
        "`ast.literal_eval`, json5 and json-repair. A *call* is the arguments of a BFCL call, "
        "*records* are a list of them, and a *file* is a path with Python source as its content. "
        "*Inner quotes* adds one sentence with an unescaped quotation. In brackets is the peer's "
        "time over toolmend's, so under 1x is a loss. A peer that changes or refuses any input of "
        "a row is *not right*, and is not timed. On 100 KB of records, making the Python objects "
        "takes most of anyone's time.",
    )
