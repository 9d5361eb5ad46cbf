"""Parsing arguments, beside orjson, CrewAI's cascade and three JSON repairers."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

import orjson

from benches import inputs, peers
from benches.data import Record
from benches.harness import Bench, Contender, Result, Speedup, Table, Target, duration, times
from toolmend import parse_arguments

VALID, INNER_QUOTES = "valid JSON", "inner quotes"
REMARK = 'Use the "standard" settings here'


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


def _race(bench: Bench, label: str, form: str, values: Sequence[Record]) -> dict[str, float]:
    texts, meant = _written(form, values)
    contenders = {
        "toolmend": Contender(parse_arguments, texts, meant),
        "orjson": Contender(orjson.loads, *_written(VALID, meant)),
    }
    for name, read in (peers.REPAIRERS | {"CrewAI": peers.crewai_parse}).items():
        if _is_right(peer := Contender(read, texts, meant)):
            contenders[name] = peer
    return bench.race(label, contenders)


def run(bench: Bench) -> Iterator[Result]:
    rows, beside_orjson, beside_repairer = [], defaultdict(list), defaultdict(list)
    workloads = inputs.arguments()
    for form in [*inputs.FORMS, INNER_QUOTES]:
        for size in bench.size(list(workloads), ["100 B", "2 KB"]):
            for shape, values in workloads[size].items():
                seconds = _race(bench, f"{form}, {size} {shape}", form, values)
                ours = seconds["toolmend"]
                cells = [
                    f"{duration(seconds[name])} ({times(seconds[name] / ours)})"
                    if name in seconds
                    else "not right"
                    for name in ["orjson", *peers.REPAIRERS, "CrewAI"]
                ]
                rows.append([form, f"{size} {shape}", duration(ours), *cells])

                if form != INNER_QUOTES:
                    beside_orjson[form, size if form == VALID else "all sizes"].append(
                        ours / seconds["orjson"]
                    )
                fastest = min(
                    seconds.keys() & peers.REPAIRERS.keys(), key=seconds.get, default=None
                )
                if fastest and form != VALID:
                    beside_repairer[form].append(seconds[fastest] / ours)
                if size == "100 B" and form in (VALID, "Python literal", "JSON5"):
                    peer = {VALID: "orjson", "JSON5": "CrewAI"}.get(form, fastest)
                    yield Speedup(f"Parse {form}, {size}", peer, ours, seconds[peer])

    for (form, size), ratios in beside_orjson.items():
        work, most = f"Parsing {form}, {size}", 1.3 if form == VALID else 2
        yield Target(work, "time beside orjson on valid JSON, worst row", max(ratios), at_most=most)
    for form, ratios in beside_repairer.items():
        measure = "speed beside the fastest right repairer, worst row"
        yield Target(f"Parsing {form}, all sizes", measure, min(ratios), at_least=3)
    yield Table(
        "Parsing arguments",
        ["Form", "Arguments", "toolmend", "orjson, on valid JSON", *peers.REPAIRERS, "CrewAI"],
        rows,
        "`parse_arguments` beside each peer's `loads`, and beside CrewAI's cascade of json, "
        "`ast.literal_eval`, json5 and json-repair. A *call* is the arguments of a BFCL call, "
        "*records* are a list of them, and a *file* is a path with Python source as its content. "
        "*Inner quotes* adds one sentence with an unescaped quotation. In brackets is the peer's "
        "time over toolmend's, so under 1x is a loss. A peer that changes or refuses any input of "
        "a row is *not right*, and is not timed.",
    )
