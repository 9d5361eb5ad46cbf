import json
import threading

import pytest

from tests.crewai_integration.crew import Scripted, agent_of, crew_of, kickoff
from tests.mcp_integration.raw_server import entry, tool
from toolmend import Tool, Toolbox
from toolmend.integrations.crewai import agent_tools, toolbox_tools, uninstall
from toolmend.integrations.mcp import connect

# isort: split
from crewai.hooks import register_before_tool_call_hook

ID = {"type": "object", "properties": {"id": {"type": "integer"}}}


@pytest.fixture
def toolbox(ran):
    def refund(id=None):
        ran.append(id)
        return {"refunded": 100 // id}

    others = (Tool(f"report_{n}", f"Shows report {n}.", ID, print) for n in range(2000))
    return Toolbox([*others, Tool("refund_payment", "Gives a customer money back.", ID, refund)])


def call(name, arguments):
    return "call_tool", json.dumps({"name": name, "arguments": arguments})


@pytest.mark.parametrize("patched", [True, False])
def test_an_agent_finds_a_tool_and_calls_it(route, toolbox, ran, patched):
    if not patched:
        uninstall()
    search = ("search_tools", '{"query": "money back"}')
    calls = [call("refund_payment", {"id": 4}), call("refund_paymnet", "{'id': '5'}")]
    llm = kickoff(route, toolbox_tools(toolbox), search, *calls)
    assert ran == [4, 5]
    assert llm.observations[0].startswith("refund_payment: Gives")
    assert json.loads(llm.observations[1]) == {"refunded": 25}
    assert len(json.dumps(llm.requests[0])) < 4000


def test_calls_are_not_cached(route, toolbox, ran):
    llm = Scripted(route, [call("refund_payment", {"id": id}) for id in (1, 2, 1)])
    crew_of(agent_of(llm, toolbox_tools(toolbox)), cache=True).copy().kickoff()
    assert ran == [1, 2, 1]


def test_refusals_and_exceptions_are_failures(route, toolbox, ran):
    llm = Scripted(
        route,
        [
            call("refund_payment", {"id": 1, "dry_run": True}),
            ("call_tool", '{"name": "refund_payment", "id": 1}'),
            call("refund_payment", {"id": 0}),
        ],
    )
    failures = (
        crew_of(agent_of(llm, toolbox_tools(toolbox))).kickoff().tasks_output[0].tool_failures
    )
    assert [each.failure.reason.value for each in failures] == [*["invalid_input"] * 2, "exception"]
    assert ran == [0]


def test_an_inner_call_that_may_be_cut_off_is_refused(route, toolbox, ran):
    cut = '{"name": "refund_payment", "arguments": {"id": "4"'
    assert "cut off" in kickoff(route, toolbox_tools(toolbox), ("call_tool", cut)).observations[0]
    assert ran == []


def test_hooks_see_the_inner_call_mended(route, toolbox):
    seen = []
    register_before_tool_call_hook(lambda context: seen.append(dict(context.tool_input)))
    kickoff(route, toolbox_tools(toolbox), call("Refund Payment", "{id: '5'}"))
    assert seen == [{"name": "refund_payment", "arguments": '{"id": 5}'}]


def test_plain_functions_under_a_prefix():
    def double(number: int) -> int:
        """Doubles a number."""
        return 2 * number

    search, caller = toolbox_tools([double], prefix="math_")
    assert (search.name, caller.name) == ("math_search_tools", "math_call_tool")
    assert caller.run(name="double", arguments={"number": 4}) == "8"
    assert caller.run(name="halve", arguments="{}").reason.value == "unknown_tool"


def test_equal_calls_behind_call_tool_run_once_only_if_destructive(toolbox, ran):
    box = Toolbox([*toolbox, Tool("roll", "", ID, lambda: ran.append("roll"))])
    refunds = [call("refund_payment", {"id": 4}), call("RefundPayment", '{"id": "4"}')]
    llm = kickoff("native", toolbox_tools(box), [*refunds, call("roll", {}), call("roll", {})])
    assert ran == [4, "roll", "roll"]
    assert "equals an earlier one" in llm.observations[1]


def test_a_call_tool_after_words_does_not_run(route, toolbox, ran):
    written = {"name": "call_tool", "arguments": {"name": "refund_payment", "arguments": {"id": 4}}}
    tagged = f"<tool_call>{json.dumps(written)}</tool_call>"
    kickoff(route, toolbox_tools(toolbox), f"Ik voer dit niet uit:\n{tagged}")
    assert ran == []
    kickoff(route, toolbox_tools(toolbox), tagged)
    assert ran == [4]


@pytest.mark.parametrize(("name", "destructive"), [("zap_pasta", True), ("send_pasta", False)])
def test_what_a_tool_declares_holds_in_an_agent(route, ran, name, destructive):
    declared = Tool(name, "", ID, lambda id: ran.append(id), destructive=destructive)
    kickoff(route, agent_tools([declared]), (name.replace("pasta", "posta"), '{"id": 1}'))
    assert ran == ([] if destructive else [1])


def test_nothing_writes_after_a_call_of_its_reply_has_timed_out(ran):
    release = threading.Event()
    tools = [
        Tool("hang", "", ID, lambda: release.wait(20), timeout=0.05),
        Tool("look", "", ID, lambda id: ran.append(id), read_only=True),
        Tool("write", "", ID, lambda id: ran.append(id)),
    ]
    first = [("hang", "{}"), ("write", '{"id": 1}'), ("look", '{"id": 2}')]
    llm = kickoff("native", agent_tools(tools), first, ("write", '{"id": 3}'))
    release.set()
    assert ran == [2, 3]
    assert "`hang` timed out and may still be running" in llm.observations[1]


def test_an_agent_goes_on_when_an_mcp_server_takes_a_tool_away(route):
    with connect({"raw": entry(tools=[tool("old")])}) as toolbox:
        tools = agent_tools(toolbox)
        toolbox.call("set_tools", {"tools": []})
        assert "old" not in toolbox
        assert len(kickoff(route, tools, ("old", "{}"), ("state", "{}")).observations) == 2
