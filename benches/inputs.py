"""Seeded workloads made of the real data."""

import json
import random
import re
import string
from collections.abc import Callable, Sequence
from itertools import accumulate, takewhile

import json5

from benches import data
from benches.data import Record

# Longer names end in a hash once sanitised, which a typo changes beyond recognition.
LONGEST_NAME = 63

FORMS: dict[str, Callable[[Record], str]] = {
    "valid JSON": lambda value: json.dumps(value, ensure_ascii=False),
    "Python literal": repr,
    "JSON5": lambda value: json5.dumps(value, ensure_ascii=False),
    "fenced": lambda value: f"```json\n{json.dumps(value, ensure_ascii=False)}\n```",
    "missing brace": lambda value: json.dumps(value, ensure_ascii=False)[:-1],
}


def catalogue(size: int) -> list[str]:
    """AWS names, repeated under prefixes if there are too few."""
    names = [name for name in data.names() if len(name) <= LONGEST_NAME - len("staging_")]
    if size > len(names):
        stages = ["dev", "test", "staging", "canary", "prod"]
        names = [f"{stage}_{name}" for stage in stages for name in names]
    return random.Random(size).sample(names, size)


def typos(names: Sequence[str], count: int) -> list[tuple[str, str]]:
    """Pairs of a misspelt name and the one meant: one edit in a word of five letters or more."""
    rng, known, pairs = random.Random(0), set(names), []
    while len(pairs) < count:
        name = rng.choice(names)
        if words := list(re.finditer("[a-z]{5,}", name)):
            word = rng.choice(words)
            at, letter = (
                rng.randrange(word.start(), word.end() - 1),
                rng.choice(string.ascii_lowercase),
            )
            one, two = name[at : at + 2]
            edited = rng.choice([two, two + one, letter + two, one + letter + two])
            if (written := name[:at] + edited + name[at + 2 :]) not in known:
                pairs.append((written, name))
    return pairs


def unusual_json() -> dict[str, str]:
    """About 2 KB each of what real arguments hold little of."""
    rng, sentence = random.Random(0), "今天下午会下雨，请带伞。"
    return {
        "17-digit floats": json.dumps({"vector": [rng.uniform(-1, 1) for _ in range(100)]}),
        "short floats": json.dumps({"path": [round(rng.uniform(-90, 90), 4) for _ in range(200)]}),
        "booleans": json.dumps({"mask": rng.choices([True, False], k=300)}),
        "Chinese text": json.dumps({"text": sentence * 55}, ensure_ascii=False),
        "lines of Chinese text": json.dumps({"text": f"{sentence}\n" * 52}, ensure_ascii=False),
        "escaped Chinese text": json.dumps({"text": sentence * 28}),
        "text with no escapes": json.dumps({"text": "It will rain this afternoon. " * 70}),
    }


def arguments() -> dict[str, dict[str, list[Record]]]:
    """Argument objects by size and shape."""
    real = [call["arguments"] for call in data.calls()]
    random.Random(0).shuffle(real)
    # A text that ends in a bare number or word can't lose its brace without looking cut off.
    small = [
        value for value in real if 80 <= len(text := json.dumps(value)) <= 120 and text[-2] in '"]'
    ]

    def records(size: int, start: int) -> Record:
        totals = accumulate(len(json.dumps(value)) + 2 for value in real[start:])
        count = len(list(takewhile(lambda total: total < size, totals)))
        return {"items": real[start : start + count]}

    def file(size: int, start: int) -> Record:
        return {"path": "src/handler.py", "content": data.source_code()[start : start + size]}

    return {
        "100 B": {"call": small[:50]},
        "2 KB": {
            "records": [records(2_000, 100 * n) for n in range(5)],
            "file": [file(1_900, 20_000 * n) for n in range(5)],
        },
        "100 KB": {"records": [records(100_000, 0)], "file": [file(96_000, 0)]},
    }
