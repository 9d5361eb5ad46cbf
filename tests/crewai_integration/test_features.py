"""What CrewAI does around a call goes on working."""

import json
import threading
import time
from types import SimpleNamespace

import pytest

import toolmend
from tests.crewai_integration.crew import (
    Scripted,
    agent_of,
    crew_of,
    heard,
    kickoff,
    on,
    recorder,
    tool,
)
from toolmend.integrations.crewai import install

# isort: split
from crewai.events.types import tool_usage_events as events
from crewai.hooks import before_tool_call, register_before_tool_call_hook
from crewai.tools.tool_failure import ToolExecutionFailedError, ToolFailure


def test_events_go_to_crewais_bus(route):
    replies = [("send_messgae", "{'id': '7'}"), ("fly", "{}"), ("send_message", '{"id": "')]
    with heard(
        events.ToolUsageStartedEvent,
        events.ToolUsageFinishedEvent,
        events.ToolSelectionErrorEvent,
        events.ToolValidateInputErrorEvent,
    ) as seen:
        kickoff(route, [recorder("Send Message", [])], *replies)
    assert [(event.type, event.tool_name, event.agent_role) for event in seen] == [
        ("tool_usage_started", "send_message", "Clerk"),
        ("tool_usage_finished", "send_message", "Clerk"),
        ("tool_selection_error", "fly", "Clerk"),
        ("tool_validate_input_error", "send_message", "Clerk"),
    ]
    assert seen[1].tool_args == {"id": "7"}
    assert seen[1].started_event_id == seen[0].event_id


def test_hooks_see_and_edit_what_will_run(route):
    ran, seen = [], []

    def edit(context):
        seen.append((context.tool_name, context.tool.name, dict(context.tool_input)))
        context.tool_input["note"] = "checked"

    register_before_tool_call_hook(edit)
    tools = [recorder("Send Message", ran)]
    kickoff(route, tools, ("send_messgae", "{id: 7, reason: 'calm'}"), ("send_message", '{"id": "'))
    assert seen == [("send_message", "Send Message", {"id": "7"})]
    assert ran == [("Send Message", "7", "checked")]


def test_a_hook_may_supply_a_required_argument(route):
    ran = []
    register_before_tool_call_hook(lambda context: context.tool_input.update(id="mine"))
    calls = [("show", '{"note": "a", "dry_run": true}'), ("show", '{"note": "b"}')]
    kickoff(route, [recorder("show", ran)], *calls)
    assert ran == [("show", "mine", "b")]


def test_an_argument_that_no_hook_supplies_is_still_missed(route):
    ran = []
    register_before_tool_call_hook(lambda context: None)
    llm = kickoff(route, [recorder("show", ran)], ("show", '{"note": "b"}'))
    assert ran == []
    assert "missing" in llm.observations[0]


@pytest.mark.parametrize(
    ("name", "asked"), [("删除", "删除"), ("Erase Disk", "functions.erase_disk")]
)
def test_a_hook_blocks_its_tool_under_any_spelling(route, name, asked):
    ran = []
    before_tool_call(tools=[name])(lambda context: False)
    kickoff(
        route, [recorder(name, ran), recorder("查询", ran)], (asked, on("1")), ("查询", on("2"))
    )
    assert ran == [("查询", "2")]


@pytest.mark.parametrize(
    ("route", "asked"), [("text", ["C++ docs", "C# docs"]), ("native", ["c_docs", "c_docs_2"])]
)
def test_tools_that_sanitise_alike_keep_their_own_hooks_and_cache(route, asked):
    ran, seen = [], []
    register_before_tool_call_hook(lambda context: seen.append(context.tool.name))
    tools = [recorder("C++ docs", ran), recorder("C# docs", ran)]
    llm = Scripted(route, [(name, on("1")) for name in asked])
    crew_of(agent_of(llm, tools), cache=True).kickoff()
    assert seen == [name for name, _ in ran] == ["C++ docs", "C# docs"]


def test_a_mended_native_name_means_the_tool_that_was_offered_under_it():
    ran = []
    tools = [recorder("getUser", ran), recorder("get_user", ran)]
    kickoff("native", tools, ("functions.get_user", on("1")), ("functions.get_user_2", on("2")))
    assert ran == [("getUser", "1"), ("get_user", "2")]


def test_a_tool_listed_twice_is_no_error(route):
    ran = []
    kickoff(route, [recorder("show", ran)] * 2, ("Show", on("1")))
    assert ran == [("show", "1")]


@pytest.mark.parametrize(("cached", "runs"), [(True, "ab"), (False, "aba")])
def test_the_cache(route, cached, runs):
    ran = []
    show = recorder("show", ran, cache_function=lambda arguments, result: cached)
    llm = Scripted(route, [("show", on("a")), ("show", on("b")), ("Show", "{id: 'a'}")])
    crew_of(agent_of(llm, [show]), cache=True).kickoff()
    assert "".join(id for _, id in ran) == runs
    assert llm.observations[2].startswith("show ran on a")


def test_result_as_answer_is_the_bare_result(route):
    tools = [recorder("look", []), recorder("answer", [], result_as_answer=True)]
    calls = [
        ("look", on("1")),
        ("answer", "{"),
        ("look", on("2")),
        ("Answer", "{id: 3, reason: 'x'}"),
    ]
    assert crew_of(agent_of(Scripted(route, calls), tools)).kickoff().raw == "answer ran on 3"


def test_failures_are_recorded_and_counted(route):
    @tool
    def post(id: str) -> ToolFailure:
        """Posts."""
        return ToolFailure(message="no such channel")

    crew = crew_of(agent_of(Scripted(route, [("post", on("1")), ("post", '{"id": "')]), [post]))
    failures = crew.kickoff().tasks_output[0].tool_failures
    assert [each.failure.reason.value for each in failures] == ["tool_reported", "invalid_input"]
    assert crew.tasks[0].tools_errors == 1


def test_the_raise_policy_stops_at_a_refusal(route):
    with pytest.raises(ToolExecutionFailedError, match="dry_run"):
        kickoff(
            route,
            [recorder("drop", [])],
            ("drop", '{"id": "1", "dry_run": true}'),
            tool_failure_policy="raise",
        )


def test_a_tools_own_policy_holds_for_a_refusal_only_in_native_calls():
    tools, refused = [recorder("drop", [], tool_failure_policy="raise")], ("drop", "{}")
    kickoff("text", tools, refused)
    with pytest.raises(ToolExecutionFailedError):
        kickoff("native", tools, refused)


def test_delegation_is_counted(route):
    work = json.dumps({"task": "Count", "context": "Sheep", "coworker": "Shepherd"})
    llm = Scripted(route, [("Delegate work to coworker", work)])
    shepherd = agent_of(Scripted("text", ["Final Answer: twelve"]), [])
    shepherd.role = "Shepherd"
    crew = crew_of(agent_of(llm, [], allow_delegation=True), shepherd)
    crew.kickoff()
    assert llm.observations == ["twelve"]
    assert crew.tasks[0].delegations == 1


def test_a_second_model_restates_prose():
    ran = []
    second = Scripted("text", ['{"tool_name": "show", "arguments": {"id": "7"}}'])
    kickoff("text", [recorder("show", ran)], ("show", "number seven"), function_calling_llm=second)
    assert ran == [("show", "7")]


@pytest.mark.parametrize("read_only", [False, True])
def test_native_calls_run_together_if_read_only_or_allowed_to(read_only):
    both = threading.Barrier(2, timeout=10)

    @tool
    @toolmend.tool(read_only=read_only)
    def meet(id: str) -> str:
        """Waits for the other."""
        both.wait()
        return id

    install(parallel=not read_only)
    calls = [("Meet", "{id: 'a'}"), ("part", "{}"), ("functions.meet", on("b"))]
    assert kickoff("native", [meet], calls).observations[::2] == ["a", "b"]


def test_a_read_sees_the_write_before_it():
    stored = []

    @tool
    def write(id: str) -> str:
        """Writes."""
        time.sleep(0.05)
        stored.append(id)
        return "written"

    @tool
    @toolmend.tool(read_only=True)
    def read() -> str:
        """Reads."""
        return ",".join(stored)

    llm = kickoff("native", [write, read], [("write", on("a")), ("read", "{}")])
    assert llm.observations == ["written", "a"]


def test_nothing_runs_after_a_final_answer_with_a_mended_name():
    ran = []
    install(parallel=True)
    tools = [recorder("answer", ran, result_as_answer=True), recorder("erase", ran)]
    llm = Scripted("native", [[("functions.answer", on("1")), ("erase", on("2"))]])
    crew_of(agent_of(llm, tools)).kickoff()
    assert ran == [("answer", "1")]


@pytest.mark.parametrize(
    "call",
    [
        SimpleNamespace(id="1", function=SimpleNamespace(name="api.show", arguments="{id: 7}")),
        SimpleNamespace(id="1", type="tool_use", name="api.show", input={"id": 7}),
        SimpleNamespace(function_call=SimpleNamespace(name="api.show", args={"id": 7})),
        {"toolUseId": "1", "name": "api.show", "input": {"id": 7}},
    ],
    ids=["openai", "anthropic", "gemini", "bedrock"],
)
def test_the_calls_of_each_provider(call):
    ran = []
    llm = kickoff("native", [recorder("api.show", ran)], [call])
    assert ran == [("api.show", "7")]
    request, answer = llm.requests[-1]["messages"][2:4]
    assert answer["tool_call_id"] == request["tool_calls"][0]["id"]


def test_the_history_holds_only_json_objects():
    written = ['{"id":  "1"}', "{'id': '2',}", '{"id": "3']
    llm = kickoff("native", [recorder("show", [])], [("show", text) for text in written])
    sent = [call["function"]["arguments"] for call in llm.requests[-1]["messages"][2]["tool_calls"]]
    assert sent == [written[0], on("2"), json.dumps({"INVALID_JSON": written[2]})]
