"""The tables of docs/arguments.md are true and complete."""

import re

import pytest

from tests.data import ROOT
from tests.parsing.checks import reads_as
from toolmend import ParseError, parse, parse_arguments
from toolmend.parsing._arguments import read_arguments
from toolmend.parsing._refusals import REASONS


def table(heading):
    page = (ROOT / "docs" / "arguments.md").read_text(encoding="utf-8")
    section = page.split(f"\n## {heading}\n")[1].split("\n#")[0]
    rows = [line[2:-2].split(" | ") for line in section.splitlines() if line.startswith("| `")]
    literal = str.maketrans({"⏎": "\n", "␣": "\u00a0"})
    return [
        [
            re.sub(r"^(`` |`)|( ``|`)$", "", cell).replace("\\|", "|").translate(literal)
            for cell in row
        ]
        for row in rows
    ]


@pytest.mark.parametrize("row", table("Repairs"))
def test_repair(row):
    repair, text, value, *_ = *row, '{"a": 1}'
    assert reads_as(text, value)
    assert repair in [name for name, _ in read_arguments(text).repairs]


@pytest.mark.parametrize(("kind", "message", "text"), table("Refusals"))
def test_refusal(kind, message, text):
    with pytest.raises(ParseError, match=message) as refusal:
        parse_arguments(text)
    assert refusal.value.kind == kind


@pytest.mark.parametrize(("name", "text", "_outcome"), table("Values that could change unseen"))
def test_what_only_binding_hears_of(name, text, _outcome):
    assert name not in dict(parse(text).repairs)
    if name in REASONS:
        with pytest.raises(ParseError, match=REASONS[name][1]):
            read_arguments(text)
    else:
        assert name in dict(read_arguments(text).repairs)


def test_every_repair_is_listed():
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("rust/core/src/parse/*.rs"))
    calls = re.findall(r"\.(?:repair|guess)\((.*?)\)[;,?\n]", source, re.S)
    named = {name for call in calls for name in re.findall(r'"(\w+)"', call)}
    listed = {row[0] for row in table("Repairs") + table("Values that could change unseen")}
    assert listed | {"stray_argument"} == named | {"array_wrapped", "repeated_object"}


def test_every_refusal_is_listed():
    listed = [row[1] for row in table("Refusals")]
    exact = [row[0] for row in table("Values that could change unseen")]
    for name, (kind, problem, _) in REASONS.items():
        assert kind == "limit" or name in exact or any(part in f"{problem} at" for part in listed)
