"""How often toolmend and its peers are right, refuse, or are wrong."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from crewai.agents import parser as crewai_parser
from rapidfuzz import fuzz, process, utils

from benches import data, inputs, peers
from benches.data import Record
from benches.harness import Bench, Result, Table, Target, percent
from toolmend import NameIndex, Tool, Toolbox, ToolmendError, extract_calls, parse_arguments

OUTCOMES = ["right", "refused", "wrong"]
FOLDS = 50

Reader = Callable[[Record], Any]


def _outcome(answer: Any, expected: Any) -> str:
    """None stands for a refusal. Values are compared as JSON, so that 1 is not true."""
    if json.dumps(answer, sort_keys=True) == json.dumps(expected, sort_keys=True):
        return "right"
    return "refused" if answer is None else "wrong"


def _tally(name: str, read: Reader, cases: Sequence[Record], expected: Sequence[Any]) -> Counter:
    counts = Counter()
    for case, meant in zip(cases, expected, strict=True):
        answer = None
        with suppress(ToolmendError if name == "toolmend" else Exception):
            answer = read(case)
        counts[_outcome(answer, meant)] += 1
    return counts


def _object_from(parse: Callable[[str], Any]) -> Reader:
    return lambda case: value if isinstance(value := parse(case["text"]), dict) else None


def _bound(case: Record) -> Record:
    name = "add_plant"  # Cases that wrap their arguments in a call give it this name.
    return Toolbox([Tool(name, "", case["schema"], dict)]).prepare(name, case["text"]).arguments


def _rapidfuzz_name(case: Record) -> str:
    options = {"scorer": fuzz.ratio, "processor": utils.default_process, "score_cutoff": 85}
    return process.extractOne(case["asked"], case["tools"], **options)[0]


def _calls(case: Record) -> list[Record] | None:
    found = extract_calls(case["text"])
    return [{"name": call.tool_name, "arguments": call.arguments} for call in found] or None


def _crewai_calls(case: Record) -> list[Record]:
    action = crewai_parser.parse(case["text"])
    return [{"name": action.tool, "arguments": peers.crewai_parse(action.tool_input)}]


def _hard_cases() -> Iterator[Result]:
    arguments = data.cases("arguments")
    parsers = {"toolmend": parse_arguments, "CrewAI": peers.crewai_parse} | peers.REPAIRERS
    suites: Mapping[tuple[str, str], tuple[Sequence[Record], Mapping[str, Reader]]] = {
        ("arguments", "argument texts"): (
            [case for case in arguments if "schema" not in case],
            {name: _object_from(parse) for name, parse in parsers.items()},
        ),
        ("arguments", "arguments with a schema"): (
            [case for case in arguments if "schema" in case],
            {"toolmend": _bound},
        ),
        ("names", "names"): (
            data.cases("names"),
            {
                "toolmend": lambda case: NameIndex(case["tools"]).resolve(case["asked"]),
                "CrewAI": lambda case: peers.crewai_select(case["tools"])(case["asked"]),
                "rapidfuzz": _rapidfuzz_name,
            },
        ),
        ("replies", "replies"): (
            data.cases("replies"),
            {"toolmend": _calls, "CrewAI": _crewai_calls},
        ),
    }
    rows, by_file = [], defaultdict(Counter)
    for (file, suite), (cases, readers) in suites.items():
        expected = [None if case.get("expect") == [] else case.get("expect") for case in cases]
        for name, read in readers.items():
            counts = _tally(name, read, cases, expected)
            figures = [counts[outcome] for outcome in OUTCOMES]
            rows.append([f"{len(cases)} {suite}", name, *figures])
            if name == "toolmend":
                by_file[file] += counts
    ours = by_file.values()
    least_right = min(100 * counts["right"] / counts.total() for counts in ours)
    yield Target("Hard cases", "wrong", sum(counts["wrong"] for counts in ours), at_most=0, unit="")
    yield Target("Hard cases", "right, worst file", least_right, at_least=95, unit="%")
    yield Table(
        "Right, refused and wrong",
        ["Cases", "Reader", *map(str.title, OUTCOMES)],
        rows,
        "The cases in `tests/cases/` are of the kinds seen in public bug reports. **They are "
        "model-labelled and were used in toolmend's development**, which favours it. *Right* "
        "includes refusing what should be refused, such as a cut-off call. *Refused* is no answer "
        "where there was one to give. *Wrong* is another answer, or an answer where a refusal was "
        "due. Any error from a peer, or anything but an object from a repairer, counts as a "
        "refusal. rapidfuzz takes the best ratio of 85 or more. CrewAI reads only the ReAct form "
        "of replies.",
    )


def _resolved(index: NameIndex, asked: str) -> str | None:
    with suppress(ToolmendError):
        return index.resolve(asked)
    return None


def _nearest(index: NameIndex, asked: str) -> str | None:
    return next((match.name for match in index.rank(asked, limit=1, cutoff=0.85)), None)


RULES = {"toolmend": _resolved, "CrewAI's rule": _nearest}


def _real_names(bench: Bench) -> Iterator[Result]:
    catalogues = {
        "AWS": data.names(),
        "CrewAI's platform": data.platform_names(),
        "BFCL": [tool["name"] for tool in data.tools()],
    }
    rows = []
    for source, all_names in catalogues.items():
        bench.progress(f"absent and misspelt names, {source}")
        names = all_names[: bench.size(None, 200)]
        substituted = Counter()
        for fold in range(FOLDS):
            index = NameIndex([name for at, name in enumerate(names) if at % FOLDS != fold])
            for rule, choose in RULES.items():
                substituted[rule] += sum(bool(choose(index, name)) for name in names[fold::FOLDS])
        index, typos = NameIndex(names), inputs.typos(names, bench.size(5_000, 50))
        for rule, choose in RULES.items():
            counts = Counter(_outcome(choose(index, written), meant) for written, meant in typos)
            rates = [percent(counts[outcome], len(typos)) for outcome in OUTCOMES]
            rows.append(
                [f"{source}, {len(names):,}", rule, percent(substituted[rule], len(names)), *rates]
            )
            if (source, rule) == ("AWS", "toolmend"):
                confused = 100 * substituted[rule] / len(names)
                mended = 100 * counts["right"] / len(typos)
    yield Target("An absent AWS name", "another is chosen", confused, at_most=0.5, unit="%")
    yield Target("A typo in an AWS name", "mended", mended, at_least=90, unit="%")
    yield Table(
        "Absent and misspelt names",
        [
            "Names",
            "Reader",
            "Absent: another is chosen",
            *(f"Typo: {outcome}" for outcome in OUTCOMES),
        ],
        rows,
        f"Every name is left out of its catalogue and then asked for, one in {FOLDS} at a time. "
        "Each of 5,000 typos drops, adds, changes or swaps a letter in a word of five or more. "
        "CrewAI's rule, the best difflib ratio above 0.85, is computed with `NameIndex.rank`, "
        "which gives the same scores. toolmend lets a namespace be left out, so among BFCL's "
        "names an absent `gcd` finds `math.gcd`; that is counted against it.",
    )


def run(bench: Bench) -> Iterator[Result]:
    bench.progress("hard cases")
    yield from _hard_cases()
    yield from _real_names(bench)
