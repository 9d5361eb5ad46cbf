import asyncio
from types import SimpleNamespace
from typing import Annotated
from unittest.mock import AsyncMock, MagicMock, Mock

import pytest
from pydantic import AfterValidator

from tests.support.crewai_fakes import Handler, Recorder, Task, usage_of, use
from toolmend import Toolbox, ToolCalling, ToolUsage, ToolUsageError, event_bus, events


@pytest.fixture
def heard():
    heard = []
    with event_bus.scoped_handlers():
        event_bus.on(events.ToolUsageEvent, lambda source, event: heard.append(event))
        yield heard


def test_a_tool_that_raises_runs_once_and_is_counted(heard):
    ran, task = [], Task()

    def charge():
        ran.append(1)
        raise TimeoutError("no answer")

    usage = usage_of([charge], "charge", "", task=task)
    assert "no answer" in usage.use(usage.parse_tool_calling(""), "")
    assert (ran, task.errors) == ([1], 1)
    assert (usage.last_failure.reason, usage.last_failure.code) == ("exception", "TimeoutError")
    assert [event.type for event in heard] == ["tool_usage_started", "tool_usage_error"]


def test_each_refusal_is_text_and_counts_once():
    tools, task = [Recorder("show")], Task()
    usage = ToolUsage(tools=tools, task=task)
    assert "show" in use(tools, "shout", "{}", task=task)
    assert usage.use(ToolUsageError("Try again"), "") == "Try again"
    assert "missing" in usage.use(ToolCalling(tool_name="show", arguments=None), "")
    assert usage.last_failure.reason == "invalid_input"
    assert "show" in usage.use(ToolCalling(tool_name="shout", arguments={}), "")
    assert usage.last_failure.reason == "unknown_tool"
    assert (task.errors, task.used_tools, tools[0].ran) == (4, 0, [])


def test_undeclared_arguments_are_dropped_aloud():
    show = Recorder("show")
    assert "reason" in use([show], "show", '{"id": "7", "reason": "asked"}')
    assert show.ran == [{"id": "7"}]


def test_edits_between_parse_and_use_are_checked():
    show = Recorder("show")
    usage = usage_of([show], "show", '{"id": "7"}')
    calling = usage.parse_tool_calling("")
    calling.arguments["id"] = 8
    usage.use(calling, "")
    calling.arguments["id"] = ["a", "b"]
    assert "refused" in usage.use(calling, "")
    assert show.ran == [{"id": "8"}]


def test_the_cache_and_repeats(heard):
    show, handler = Recorder("Show It"), Handler()
    texts = [use([show], "show_it", f"{{id: {id}}}", tools_handler=handler) for id in (1, 1, 2, 1)]
    assert show.ran == [{"id": "1"}, {"id": "2"}]
    assert "same call" in texts[1]
    assert texts[3] == texts[0]
    assert [event.from_cache for event in heard[1::2]] == [False, False, True]


@pytest.mark.parametrize("decide", [lambda arguments, result: False, lambda: "broken"])
def test_a_result_that_is_not_cached_is_still_returned(decide):
    handler, show = Handler(), Recorder("show", cache_function=decide)
    assert use([show], "show", "{id: 1}", tools_handler=handler) == "show ran on 1"
    assert handler.stored == {}


def test_a_broken_cache_is_a_miss():
    handler = SimpleNamespace(cache=SimpleNamespace(read=lambda tool, input: 1 / 0))
    assert use([Recorder("show")], "show", "{id: 1}", tools_handler=handler) == "show ran on 1"


def test_a_result_that_cannot_be_shown_is_an_error_in_text():
    show = Recorder("show", format_output_for_agent=lambda output: 1 / 0)
    assert "ZeroDivisionError" in use([show], "show", "{id: 1}")
    assert len(show.ran) == 1


def test_the_usage_limit():
    show = Recorder("show", max_usage_count=2, current_usage_count=0)
    texts = [use([show], "show", f"{{id: {id}}}") for id in range(3)]
    assert len(show.ran) == show.current_usage_count == 2
    assert "usage limit" in texts[2]


def test_the_books_of_agent_and_task():
    def secured(owner, name):
        fingerprint = SimpleNamespace(to_dict=lambda: {"id": name})
        owner.security_config = SimpleNamespace(fingerprint=fingerprint)
        return owner

    agent, task = secured(SimpleNamespace(tools_results=[]), "a"), secured(Task(), "t")
    show = Recorder("Show It", result_as_answer=True)
    use([show], "show_it", "{id: 1}", agent=agent, task=task)
    record = {"tool_name": "show_it", "tool_args": {"id": "1"}, "result": "Show It ran on 1"}
    assert agent.tools_results == [{**record, "result_as_answer": True}]
    fingerprints = {"agent_fingerprint": {"id": "a"}, "task_fingerprint": {"id": "t"}}
    assert show.configs == [{"security_context": fingerprints}]
    assert task.used_tools == 1


def test_delegations_are_counted():
    def ask_question_to_coworker(coworker: str):
        return "yes"

    task = Task()
    use([ask_question_to_coworker], "Ask question to coworker", "{coworker: 'Ann'}", task=task)
    assert task.coworkers == ["Ann"]


def test_none_is_a_raw_result():
    usage = ToolUsage(tools=[Recorder("show", invoke=lambda input, config: None)])
    assert usage.get_last_raw_result("unset") == "unset"
    usage.use(ToolCalling(tool_name="show", arguments={"id": "1"}), "")
    assert usage.get_last_raw_result("unset") is None


@pytest.mark.parametrize("verbose", [True, False])
def test_a_verbose_agent_hears_of_repairs_and_errors(capsys, verbose):
    def fail():
        raise ValueError("\x1b[2J")

    use([fail], "Fail", "", agent=SimpleNamespace(verbose=verbose))
    printed = capsys.readouterr().out
    assert ("Repaired" in printed, "ValueError" in printed) == (verbose, verbose)
    assert "\x1b" not in printed


def test_events(heard):
    tools, agent = [Recorder("Show It")], SimpleNamespace(role="Clerk")
    for name, arguments in [("SHOW-IT", "{id: 1}"), ("fly", ""), ("show_it", "{")]:
        use(tools, name, arguments, agent=agent, task=Task())
    assert [(event.type, event.tool_name, event.asked) for event in heard] == [
        ("tool_usage_started", "Show It", "SHOW-IT"),
        ("tool_usage_finished", "Show It", "SHOW-IT"),
        ("tool_selection_error", "fly", "fly"),
        ("tool_validate_input_error", "Show It", "show_it"),
    ]
    assert {(event.agent_role, event.task_name) for event in heard} == {("Clerk", "Tidy up")}
    assert "tool_name" in [repair.name for repair in heard[1].repairs]


def test_ause_runs_sync_and_async_tools():
    async def fetch(id: int):
        return id + 1

    usage = ToolUsage(tools=[fetch, Recorder("show")])
    for reply, result in [("[fetch(id=1)]", "2"), ("[show(id=1)]", "show ran on 1")]:
        assert asyncio.run(usage.ause(usage.parse_tool_calling(reply), reply)) == result
        assert usage.use(usage.parse_tool_calling(reply), reply) == result


def test_a_cancelled_call_ends_with_an_event(heard):
    async def wait():
        await asyncio.sleep(60)

    pending = ToolUsage(tools=[wait]).ause(ToolCalling(tool_name="wait", arguments={}), "")
    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(pending, 0.05))
    assert [event.type for event in heard] == ["tool_usage_started", "tool_usage_error"]


@pytest.mark.parametrize("mock", [Mock, MagicMock])
def test_mocks_that_answer_to_any_name(mock):
    tool = mock(invoke=mock(return_value="found"), ainvoke=AsyncMock(return_value="awaited"))
    tool.name = "search"
    usage = ToolUsage(None, [tool], mock(), mock(), mock(), mock())
    calling = usage.parse_tool_calling('Action: Search\nAction Input: {"q": "tea"}')
    assert usage.use(calling, "") == "found"
    assert asyncio.run(usage.ause(calling, "")) == "awaited"
    assert tool.invoke.call_args.kwargs["input"] == {"q": "tea"}
    assert set(tool.invoke.call_args.kwargs) == {"input", "config"}


def test_a_toolbox_keeps_the_settings_of_its_tools():
    box = Toolbox([Recorder("show", max_usage_count=1, current_usage_count=0)])
    assert use(box, "show", "{id: 1}") == "show ran on 1"
    assert "usage limit" in use(box, "show", "{id: 2}")


def test_a_tool_that_cannot_be_read_is_still_described():
    usage = ToolUsage(tools=[SimpleNamespace(name="Look Up", description="Looks.")])
    assert usage.tools_description == "look_up: Looks."


def test_no_text_is_no_call():
    assert "No tool call" in ToolUsage(tools=[]).parse_tool_calling(None).message


def test_validators_run_once_unless_the_call_is_edited():
    seen = []

    def add(n: Annotated[int, AfterValidator(lambda n: seen.append(n) or n + 1)]):
        return n

    usage = ToolUsage(tools=[add])
    assert (usage.use(usage.parse_tool_calling("[add(n=1)]")), seen) == ("2", [1])
    calling = usage.parse_tool_calling("[add(n=1)]")
    calling.arguments["n"] = 5
    assert (usage.use(calling), seen) == ("6", [1, 1, 5])
