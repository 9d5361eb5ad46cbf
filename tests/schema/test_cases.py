"""The cases of turns.jsonl that give a name and arguments."""

import json

import pytest

from tests.data import cases
from tests.support.boxes import echo
from toolmend import Tool, Toolbox

CASES = [case for case in cases("turns") if "arguments" in case]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(case):
    toolbox = Toolbox(Tool(each["name"], "", each["parameters"], echo) for each in case["tools"])
    result = toolbox.call(case["name"], case["arguments"])
    if not result.ok:
        assert case.get("refuse") or case.get("or_refuse"), result.text
        return
    ran = [{"name": result.tool_name, "arguments": result.output}]
    assert json.dumps(ran, sort_keys=True) == json.dumps(case["expect"], sort_keys=True)
