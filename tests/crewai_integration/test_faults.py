"""Each fault of CrewAI's that `install()` mends, on a real crew."""

import json

import pytest

from tests.crewai_integration.crew import Scripted, agent_of, crew_of, kickoff, on, recorder, tool


def test_a_tool_that_raises_runs_once(route, ran):
    @tool
    def charge(amount: int) -> str:
        """Charges a card."""
        ran.append(amount)
        raise TimeoutError("no answer from the bank")

    llm = kickoff(route, [charge], ("charge", '{"amount": 5}'))
    assert ran == [5]
    assert "no answer from the bank" in llm.observations[0]


def test_a_similar_name_is_refused_with_the_nearest(route, ran):
    llm = kickoff(route, [recorder("lock_account", ran)], ("unlock_account", on("7")))
    assert ran == []
    assert "'lock_account'" in llm.observations[0]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("archive_invoce", on("7")),
        ("functions.archive_invoice", on("7")),
        ("archive_invoice", '{"id": "7",}'),
        ("archive_invoice", '{"id": 7}'),
        ("Archive Invoice", "```json\n{'id': '7'}\n```"),
    ],
)
def test_slips_are_mended(route, ran, name, arguments):
    llm = kickoff(route, [recorder("archive_invoice", ran)], (name, arguments))
    assert ran == [("archive_invoice", "7")]
    assert llm.observations == ["archive_invoice ran on 7"]


def test_blank_input_runs_a_tool_without_parameters(route):
    @tool
    def now() -> str:
        """Tells the time."""
        return "noon"

    assert kickoff(route, [now], ("now", "")).observations == ["noon"]


def test_chinese_names_are_told_apart(route, ran):
    from toolmend import sanitize_tool_name

    tools = [recorder(name, ran) for name in ("删除文件", "查询天气", "发送邮件")]
    shown = sanitize_tool_name("发送邮件")
    llm = kickoff(route, tools, ("查询天气", on("7")), (shown, on("7")))
    assert ran == [("查询天气", "7"), ("发送邮件", "7")]
    assert shown in json.dumps(llm.requests[0])


@pytest.mark.parametrize("arguments", ['{"id": "/srv/data/tm', '{"id": "/srv/data"'])
def test_cut_off_input_is_refused(route, ran, arguments):
    llm = kickoff(route, [recorder("delete", ran)], ("delete", arguments), ("delete", on("/tmp")))
    assert ran == [("delete", "/tmp")]
    assert "cut off" in llm.observations[0]


def test_none_stays_none(route, ran):
    kickoff(route, [recorder("show", ran)], ("show", "{'id': None}"))
    assert ran == [("show", None)]


def test_the_first_of_two_actions_runs_with_its_own_arguments(ran):
    reply = f"Action: read\nAction Input: {on('a')}\nAction: erase\nAction Input: {on('b')}"
    llm = kickoff("text", [recorder("read", ran), recorder("erase", ran)], reply)
    assert ran == [("read", "a")]
    assert "erase" not in llm.requests[-1]["messages"][2]["content"]


def test_final_answer_inside_an_argument_is_an_argument(ran):
    kickoff("text", [recorder("save", ran)], ("save", on("Final Answer: 42")))
    assert ran == [("save", "Final Answer: 42")]


def test_an_invented_observation_does_not_end_the_task(ran):
    reply = f"Action: pay\nAction Input: {on('7')}\nObservation: paid\nFinal Answer: it is paid"
    assert kickoff("text", [recorder("pay", ran)], reply).observations == ["pay ran on 7"]


@pytest.mark.parametrize(
    "reply",
    [
        f"<think>\nAction: pay\nAction Input: {on('7')}\n</think>\nI am not sure.",
        "Thought: none is needed\nAction: None\nAction Input: None\nFinal Answer: done",
    ],
)
def test_an_action_that_was_not_meant_does_not_run(ran, reply):
    kickoff("text", [recorder("pay", ran)], reply)
    assert ran == []


@pytest.mark.parametrize(
    "attempt",
    [
        "Action: pay",
        'Action: pay(id="7")',
        '<tool_call>{"name": "pay", "arguments": {"id": "7"}}</tool_call>',
    ],
)
def test_a_call_in_another_form_is_not_the_final_answer(ran, attempt):
    llm = kickoff("text", [recorder("pay", ran)], f"Thought: pay it\n{attempt}", ("pay", on("8")))
    is_whole = "7" in attempt
    assert ran == [("pay", "7")] * is_whole + [("pay", "8")]
    assert ("pay ran on 7" if is_whole else "No tool was run") in llm.observations[0]


@pytest.mark.parametrize("answer", ["Action: Escalate", "Thought: it is short\nThe city is Oslo."])
def test_an_answer_without_its_label_is_still_the_answer(answer):
    assert crew_of(agent_of(Scripted("text", [answer]), [])).kickoff().raw == answer


def test_different_refused_calls_are_not_taken_for_a_loop(route, ran):
    refused = [("fly", on(id)) for id in "abcde"]
    kickoff(route, [recorder("show", ran)], *refused, ("show", on("7")))
    assert ran == [("show", "7")]


def test_an_undeclared_dry_run_is_refused(route, ran):
    llm = kickoff(route, [recorder("drop", ran)], ("drop", '{"id": "users", "dry_run": true}'))
    assert ran == []
    assert "dry_run" in llm.observations[0]


def test_a_harmless_undeclared_argument_is_dropped_and_the_model_told(route, ran):
    llm = kickoff(route, [recorder("show", ran)], ("show", '{"id": "7", "reason": "asked"}'))
    assert ran == [("show", "7")]
    assert "reason" in llm.observations[0]


def test_a_usage_limit_of_four_allows_four_calls(route, ran):
    calls = [("show", on(str(number))) for number in range(6)]
    llm = kickoff(route, [recorder("show", ran, max_usage_count=4)], *calls)
    assert [id for _, id in ran] == ["0", "1", "2", "3"]
    assert "usage limit" in llm.observations[4]


@pytest.mark.parametrize(
    ("array", "then_ran"), [('[{"id": "2"}]', [("pay", "2")]), ('["2", "3"]', []), ([1], [])]
)
def test_an_array_as_arguments_does_not_restart_the_task(ran, array, then_ran):
    llm = kickoff("native", [recorder("pay", ran)], ("pay", on("1")), ("pay", array))
    assert ran == [("pay", "1"), *then_ran]
    assert len(llm.observations) == 2


def test_results_stay_short_among_many_tools(ran):
    first = recorder("tool_0", ran)
    tools = [first.model_copy(update={"name": f"tool_{number}"}) for number in range(300)]
    calls = [("tool_7", on(str(number))) for number in range(4)]
    llm = kickoff("text", tools, ("launch_rocket", "{}"), *calls)
    assert len(ran) == 4
    assert len(llm.observations) == 5
    assert max(map(len, llm.observations)) <= 2000


def test_a_short_catalogue_is_still_recalled_at_every_third_result(ran):
    llm = kickoff("text", [recorder("show", ran)], *(("show", on(id)) for id in "abc"))
    assert ["Tool Name: show" in text for text in llm.observations] == [False, False, True]


def test_descriptions_are_rendered_once(ran, monkeypatch):
    from crewai.tools import structured_tool

    rendered, render = [], structured_tool.generate_model_description
    monkeypatch.setattr(
        structured_tool, "generate_model_description", lambda m: rendered.append(m) or render(m)
    )
    tools = [recorder("show", ran), recorder("hide", ran)]
    for _ in range(2):
        crew_of(agent_of(Scripted("text", [("show", on(id)) for id in "abc"]), tools)).kickoff()
    assert (len(ran), len(rendered)) == (6, 2)
