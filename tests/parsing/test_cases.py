import json

import pytest

from tests.data import cases, public_data
from tests.parsing.checks import reads_as, same
from toolmend import ParseError, parse_arguments

WITHOUT_SCHEMA = [case for case in cases("arguments") if "schema" not in case]


@pytest.mark.parametrize("case", WITHOUT_SCHEMA, ids=lambda case: case["id"])
def test_case(case):
    if "expect" in case:
        assert same(parse_arguments(case["text"]), case["expect"])
        return
    with pytest.raises(ParseError) as refusal:
        parse_arguments(case["text"])
    assert refusal.value.kind == "truncated" or case["refuse"] != "truncated"
    assert 0 <= refusal.value.offset <= len(case["text"])


@pytest.mark.parametrize("frame", ["%s", "```json\n%s\n```"])
def test_conformance_files(frame):
    files = public_data("conformance.jsonl")
    assert len(files) == 175
    for file in files:
        text = frame % ('{"v": ' + file["text"] + "\n}")
        assert reads_as(text, '{"v": ' + file["expect"] + "}"), file["file"]


@pytest.mark.parametrize("case", cases("grammar"), ids=lambda case: case["text"])
def test_more_of_each_kind(case):
    if "expect" in case:
        assert reads_as(case["text"], json.dumps(case["expect"]))
    else:
        with pytest.raises(ParseError):
            parse_arguments(case["text"])
