"""Previews of a value as it streams, beside streaming-json-parser and parsing the prefix again."""

import json
from collections.abc import Iterator
from itertools import accumulate, takewhile

import jiter
import streaming_json_parser_native  # noqa: F401 - without it, the peer quietly runs in Python
from streaming_json_parser import StreamingJsonParser

from benches import data, inputs
from benches.data import Record
from benches.harness import Bench, Contender, Result, Speedup, Table, Target, duration, times
from toolmend import StreamParser

PIECE = 16
PEER = "streaming-json-parser"


def toolmend(pieces: list[str]) -> Record:
    parser = StreamParser()
    for piece in pieces:
        parser.feed(piece)
        value = parser.value
    return value


def peer(pieces: list[str]) -> Record:
    parser = StreamingJsonParser()
    for piece in pieces:
        value = parser.feed(piece).value
    return value


def parsing_again(pieces: list[str]) -> Record:
    for prefix in accumulate(piece.encode() for piece in pieces):
        value = jiter.from_json(prefix, partial_mode="trailing-strings")
    return value


def records(size: int, start: int = 0) -> Record:
    real = [call["arguments"] for call in data.calls()][start:]
    totals = accumulate(len(json.dumps(value)) + 2 for value in real)
    return {"items": real[: len(list(takewhile(lambda total: total < size, totals)))]}


def contender(read, values: list[Record]) -> Contender:
    texts = map(json.dumps, values)
    pieces = [[text[at : at + PIECE] for at in range(0, len(text), PIECE)] for text in texts]
    return Contender(read, pieces, values)


def run(bench: Bench) -> Iterator[Result]:
    large = inputs.arguments()[bench.size("100 KB", "2 KB")]
    workloads = {
        "1 KB of records": [records(1_000, 100 * n) for n in range(10)],
        "100 KB of records": large["records"],
        "100 KB of source code": large["file"],
    }
    rows = []
    for label, values in workloads.items():
        contenders = {"toolmend": contender(toolmend, values), PEER: contender(peer, values)}
        ours, theirs = bench.race(label, contenders).values()
        again = contender(parsing_again, values).seconds()
        rows.append(
            [label, duration(ours), duration(theirs), times(ours / theirs), duration(again)]
        )
        work = f"`StreamParser`, {label}"
        yield Target(work, f"time beside {PEER}", ours / theirs, at_most=0.5)
        yield Speedup(work, PEER, ours, theirs, charted="records" in label and "100" in label)
    yield Table(
        "Previews while streaming",
        ["Text", "toolmend", PEER, "Time / the peer's", "jiter on each prefix"],
        rows,
        f"The time for a whole text, with the value read after every {PIECE} characters. "
        f"{PEER} runs with its native wheel, and changes one value in place, whereas "
        "toolmend's previews never change while they are held. Neither time includes `finish`. "
        "jiter is timed once.",
    )
    yield from growth(bench, large["records"][0], large["file"][0])


def growth(bench: Bench, rows: Record, file: Record) -> Iterator[Target]:
    for label, value, key in (("array", rows, "items"), ("string", file, "content")):
        sizes = {"1x": value, "10x": {**value, key: value[key] * 10}}
        contenders = {name: contender(toolmend, [each]) for name, each in sizes.items()}
        small, large = bench.race(f"a growing {label}", contenders).values()
        work = f"`StreamParser`, one growing {label}"
        yield Target(work, "time a byte, 1 MB / 100 KB", large / small / 10, at_most=1.5)
