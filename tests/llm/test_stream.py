import asyncio
import json
from contextlib import aclosing, closing

import pytest
from pydantic import BaseModel

from tests.llm.shop import shop_tools
from tests.support.protocols import Say
from tests.support.server import OSLO, ROME, Stalled, call
from toolmend import LLM
from toolmend.llm import StepLimitError


@pytest.fixture(params=["sync", "async"])
def watch(request):
    """Gives a stream's events, and closes it at the first for which `until` holds."""

    def read(llm, *args, until=lambda _: False, seen=None, then=lambda: None, **options):
        seen = [] if seen is None else seen

        def goes_on(event):
            seen.append(event)
            return not until(event)

        async def aread():
            async with aclosing(llm.astream(*args, **options)) as events:
                while (event := await anext(events, None)) and goes_on(event):
                    pass
            await asyncio.to_thread(then)  # while the loop and its client live

        if request.param == "async":
            asyncio.run(aread())
        else:
            with closing(llm.stream(*args, **options)) as events:
                all(map(goes_on, events))
            then()
        return seen

    return read


def of(kind, events):
    return [event for event in events if event.type == kind]


def test_a_run_as_events(server, connect, watch, tools):
    server.script(Say("Looking.", [OSLO, ROME]), "Both are mild.")
    events = watch(connect(), "?", tools)
    kinds = [event.type for event in events]
    order = [kind for kind, last in zip(kinds, ["", *kinds], strict=False) if kind != last]
    assert order == ["text", "partial_call", "checked_call", "tool_result", "text", "run_finished"]
    assert "".join(event.text for event in of("text", events)) == "Looking.Both are mild."
    previews = {event.index: event for event in of("partial_call", events)}
    assert {i: (each.tool_name, each.arguments) for i, each in previews.items()} == {
        0: OSLO,
        1: ROME,
    }
    result = events[-1].result
    assert [event.result for event in of("tool_result", events)] == result.calls
    assert [each.tool_call_id for each in previews.values()] == [each.id for each in result.calls]
    assert (result.answer, result.usage.total_tokens) == ("Both are mild.", 30)
    assert len({event.run_id for event in events} - {None}) == 1


def test_the_name_comes_first_and_the_arguments_grow(server, llm, watch, tools):
    server.script(call("GetWeather", "{'city': 'Reykjavik',}"), "Cold.")
    events = of("partial_call", watch(llm, "?", tools))
    assert {event.tool_name for event in events} == {"get_weather"}
    cities = [event.arguments.get("city") for event in events]
    assert (cities[0], cities[-3:]) == (None, ["Re", "Reykja", "Reykjavik"])


def test_a_call_in_the_text_is_announced_before_it_runs(server, llm, watch, tools, ran):
    server.script('get_weather(city="Oslo")')
    last = watch(llm, "?", tools, until=lambda event: event.type != "text")[-1]
    assert (last.type, last.tool_name, last.arguments, ran) == ("checked_call", *OSLO, [])


@pytest.mark.parametrize(
    "markup",
    [
        '<tool_call>{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call>',
        '[TOOL_CALLS]get_weather[ARGS]{"city": "Oslo"}',
        "<function=get_weather><parameter=city>Oslo</parameter></function>",
    ],
)
def test_no_markup_of_a_call_or_of_reasoning_is_shown(server, llm, watch, tools, ran, markup):
    server.script(f"<think>A secret.</think>Looking.\n{markup}", "<think>Hm.</think>Mild.")
    events = watch(llm, "?", tools)
    assert "".join(event.text for event in of("text", events)) == "Looking.\nMild."
    assert (events[-1].result.answer, ran) == ("Mild.", ["Oslo"])


@pytest.mark.parametrize("text", ["a < b, <b>c</b>", 'Use `get_weather(city="Oslo")`', "See [1"])
def test_what_proves_to_be_no_call_is_shown_whole(server, llm, watch, tools, text):
    server.script(text)
    assert "".join(event.text for event in of("text", watch(llm, "?", tools))) == text


def test_a_typed_answer_is_previewed_afresh_for_each_reply(server, llm, watch):
    class Report(BaseModel):
        city: str
        degrees: int

    server.script('{"town": "Rome"}', '```json\n{"city": "Oslo", "degrees": 123456}\n```')
    events = watch(llm, "?", response_model=Report)
    values = [e.value for e in of("partial_answer", events) if e.call_id == events[-1].call_id]
    assert {value.get("degrees") for value in values} == {None, 123456}
    assert values[-1] == events[-1].result.answer.model_dump()
    assert not any("town" in value for value in values)


def test_closing_closes_the_connection_and_nothing_runs(server, connect, watch, tools, ran, events):
    def hung_up():
        assert reply.left.wait(10)

    server.script(reply := Stalled(Say("A long reply. " * 200, [OSLO]), 600))
    watch(connect(), "?", tools, until=lambda event: event.type == "text", then=hung_up)
    assert (ran, len(server.requests)) == ([], 1)
    assert [event.type for event in events if "_call_" in event.type] == [
        "llm_call_started",
        "llm_call_failed",
    ]


@pytest.mark.parametrize("kind", ["partial_call", "checked_call", "tool_result"])
def test_nothing_further_runs_wherever_it_is_closed(server, llm, watch, tools, ran, kind):
    hooked = []
    server.script(Say(calls=[OSLO]), Say(calls=[ROME]))
    watch(llm, "?", tools, until=lambda event: event.type == kind, before_call=hooked.append)
    assert len(ran) == len(hooked) == (kind == "tool_result")
    assert len(server.requests) == 1


def test_a_result_brings_the_history_for_a_reader_that_leaves(server, llm, watch, tools, ran):
    server.script(Say(calls=[OSLO, ROME]), "Mild.")
    last = watch(llm, "?", tools, until=lambda event: event.type == "tool_result")[-1]
    assert (llm.run(last.messages, tools).answer, sorted(ran)) == ("Mild.", ["Oslo", "Rome"])


def test_a_reader_that_is_cancelled_hangs_up(server, llm):
    async def cancelled():
        events = llm.astream("?")
        await anext(events)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(anext(events), 0.05)
        return await asyncio.to_thread(reply.left.wait, 10)

    server.script(reply := Stalled(Say("A long reply."), 1))
    assert asyncio.run(cancelled())


def test_a_stream_that_is_dropped_hangs_up(server, llm):
    server.script(reply := Stalled(Say("A long reply."), 2))
    for _ in llm.stream("?"):
        break
    assert reply.left.wait(10)


def test_an_error_comes_after_the_events_before_it(server, llm, watch, tools):
    server.script(Say(calls=[OSLO]))
    with pytest.raises(StepLimitError) as stopped:
        watch(llm, "?", tools, max_steps=1, seen=(seen := []))
    assert [seen[-1].result] == stopped.value.result.calls


def test_a_stream_pauses_and_resumes(server, llm, watch, ran):
    options = {"tools": shop_tools(ran), "context": {"user": "ann"}}
    server.script(call("refund", order=7), "Done.")
    last = watch(llm, "?", **options)[-1]
    assert last.to_json()["result"]["pending"][0]["arguments"] == {"order": 7}
    events = watch(llm, last.result.messages, **options, approvals={"call_0": True})
    assert [event.result.output for event in of("tool_result", events)] == ["refunded"]


def test_interleaved_and_nested_runs_keep_their_own_events(server, connect):
    def ask_another() -> str:
        return "".join(event.text for event in of("text", llm.stream("?")))

    llm = connect()
    server.script(Say("aaaaaaaa", [("ask_another", {})]), "bbbbbbbb", "inner", "aaaa")
    first, second = llm.stream("?", [ask_another]), llm.stream("?")
    ours, theirs = [next(first)], [next(second)]
    ours, theirs = [*ours, *first], [*theirs, *second]
    texts = ["".join(event.text for event in of("text", each)) for each in (ours, theirs)]
    assert texts == ["a" * 12, "b" * 8]
    assert [event.result.output for event in of("tool_result", ours)] == ["inner"]


def test_arguments_past_the_previews_limit_are_refused_as_usual(server, llm, watch, tools):
    server.script(call("get_weather", '{"city": ' + "[" * 300), "Sorry.")
    assert [each.ok for each in watch(llm, "?", tools)[-1].result.calls] == [False]


def test_events_as_json_hold_no_secret_nor_history(server, llm):
    def fetch() -> None:
        raise OSError("https://shop.example/?api_key=Zq81x-0123456789")

    server.script(call("fetch"), "Sorry.")
    sent = json.dumps([event.to_json() for event in llm.stream("my diagnosis", [fetch])])
    assert ("OSError" in sent, "Zq81x" in sent, "diagnosis" in sent) == (True, False, False)


def test_streaming_one_run_does_not_stream_the_next(server):
    server.script("One.", "Two.")
    llm = LLM("m", base_url=server.url)
    assert [list(llm.stream("?"))[-1].result.answer, llm.call("?")] == ["One.", "Two."]
    assert ["stream" in request for request in server.requests] == [True, False]
