"""Rust against the twin. To fuzz: `python -m tests.parsing.twins SECONDS [SEED]`."""

import json
import random
import sys
import time

from tests.data import cases
from tests.parsing.manglings import FRAGMENTS, mangle, random_object, scramble
from toolmend import _fallback
from toolmend.parsing._exact import same

EXACT = (lambda literal: ("rounded", literal), same)

RARE_FRAGMENTS = [
    *"„＂«、；（‘’｛｝［］\u00a0\u2028\u200b\ufeff\r\f$%?+-._…eExX0159nrtuvN",
    *[
        "\\u00e9",
        "\\ud83c",
        "\\udf4b",
        "\\x41",
        "\\U0001f34b",
        "\\033",
        "\\N{",
        "\\_",
        '\\"',
        "\\\\",
    ],
    *[
        "\\theta",
        "\\nu",
        "\\pi",
        "\\frac",
        "$$",
        "\\(",
        "\\)",
        "\\\\nas\\Docs",
        "..\\",
        ".txt",
        "\\\\?\\",
    ],
    *[
        '"""',
        "'''",
        'r"',
        "u'",
        '<|"|>',
        "<escape>",
        "◁think▷",
        "</tool_call>",
        "<tool_response>",
        "**{",
        "f(",
    ],
    *["0x1F", "0b1", "1_000", "1,204,000", ".5", "NaN", "-Infinity", "none", " or ", "# ", "= {"],
    *["1e999", "1e-999", "0.10000000000000001", "0.30000000000000004", "9007199254740993"],
    *["1,500", ", 2,50", "[1,2", "/* ... */", "/* x */", "// …\n", "Null", '"a": 1, ', ', "a": 1'],
    *[
        "\\'",
        "caf\\'e",
        "\\0",
        "\\b",
        "\\test",
        "\\new",
        "\\nmid",
        " \\to ",
        " $",
        "$ ",
        "C:",
        "src",
    ],
    *["<mm:Think>", "</mm:Think>", "<think:9f>", "\n</thinking>\n", "<|end_of_thought|>", "<eos>"],
    *["<parameter=a>", "<a>", "<a/>", "<arg_key>", "--a", " a: ", ", B: 1", "\\t1", ").", "://"],
    *["[e~[", "to=self<|message|>", "<|eom|>", "Cost Centre:", " (cm):", '27"', "[,", '}, "k": '],
]
FRAMES = ["{}", '{{"a": "{}"}}', "{{'a': '{}'}}", "{{a: {}}}", '{{"a": [{}]}}', "[{}]", "f(a={})"]
SEEDS = [case["text"] for case in cases("arguments") + cases("grammar") if len(case["text"]) < 400]


def random_input(rng):
    roll = rng.random()
    pieces = "".join(rng.choices(FRAGMENTS + RARE_FRAGMENTS, k=rng.randrange(1, 9)))
    if roll < 0.3:
        return rng.choice(FRAMES).format(pieces)
    if roll < 0.6:
        text = rng.choice(SEEDS)
    elif roll < 0.85:
        text = mangle(random_object(rng), rng)
    else:
        text = rng.choice([repr, json.dumps])(random_object(rng) | {"z": pieces})
        if rng.random() < 0.5:
            return text
    at = rng.randrange(len(text) + 1)
    return scramble(text[:at] + rng.choice(["", *RARE_FRAGMENTS]) + text[at:], rng)


def sole_object(backend, text):
    found, repairs = backend.scan(text, False)
    lacks_values = dict(repairs).keys() & {"comment_for_values", "stray_argument"}
    values = [] if lacks_values else [value for value, _, _ in found]
    return values[0] if len(values) == 1 and isinstance(values[0], dict) else None


def outcomes(backend, text, cut_off, start, exact):
    """Everything a backend says of a text: values with their types, repairs and refusals."""
    scanner = backend.Scanner(text, cut_off, exact)
    for read in (
        lambda: backend.scan(text, cut_off, exact),
        lambda: backend.sole_object_or(lambda *_, **__: sole_object(backend, text), text),
        lambda: scanner.value(start),
        lambda: scanner.call_arguments(max(text.find("("), 0)),
    ):
        try:
            yield ascii(read())
        except backend.Refusal as refusal:
            yield refusal.args


def disagreement(native, rng):
    text = random_input(rng)
    options = rng.random() < 0.15, rng.randrange(len(text) + 1), rng.choice([None, EXACT])
    pairs = zip(outcomes(native, text, *options), outcomes(_fallback, text, *options), strict=True)
    return next(((text, options, *pair) for pair in pairs if pair[0] != pair[1]), None)


def fuzz(seconds, seed=0):
    from toolmend import _native

    rng, deadline, tried, found = random.Random(seed), time.monotonic() + seconds, 0, 0
    while time.monotonic() < deadline and found < 20:
        tried += 1
        if difference := disagreement(_native, rng):
            found += 1
            print(ascii(difference))
    print(f"{tried} texts, {found} disagreements")
    return found


if __name__ == "__main__":
    sys.exit(bool(fuzz(*map(int, sys.argv[1:]))))
