"""The replies among the model-labelled turns, through a toolbox."""

from tests.data import cases
from toolmend import Tool, Toolbox


def verdict(case):
    tools = [Tool(tool["name"], "A tool.", tool["parameters"], dict) for tool in case["tools"]]
    results = Toolbox(tools).run(case["reply"])
    ran = [{"name": each.tool_name, "arguments": each.arguments} for each in results if each.ok]
    expected, has_failure = case.get("expect") or [], len(ran) < len(results)
    if ran == expected:
        return "wrong" if case.get("refuse") and not has_failure else "right"
    if has_failure and all(call in expected for call in ran):
        return "right" if case.get("or_refuse") else "refused"
    return "wrong"


def test_no_reply_is_wrong_and_few_are_refused():
    verdicts = {case["id"]: verdict(case) for case in cases("turns") if "reply" in case}
    assert len(verdicts) > 200
    assert [name for name, found in verdicts.items() if found == "wrong"] == []
    refused = [name for name, found in verdicts.items() if found == "refused"]
    assert len(refused) <= 0.03 * len(verdicts), refused
