"""Streams as compatible servers and relays bend them: each call runs once, as it was written."""

import json

import pytest

from tests.routes.table import OSLO, ROME, make_tools
from tests.support.protocols import SIGNATURE, Say, as_bedrock, chunk, completion
from toolmend import Tool, Toolbox

IN_OSLO, IN_ROME = '{"city": "Oslo"}', '{"city": "Rome"}'


@pytest.fixture
def toolbox(ran):
    return Toolbox([*make_tools(ran), Tool("reset", "", None, lambda: ran.append("reset"))])


def item(key, arguments, name="get_weather", **fields):
    call = {"type": "function_call", "id": f"fc_{key}", "call_id": key, "name": name}
    return {**call, "arguments": arguments, **fields}


def added(key, arguments="", **fields):
    fields = item(key, arguments, status="in_progress", **fields)
    return {"type": "response.output_item.added", "output_index": 0, "item": fields}


def delta(key, text):
    return {"type": "response.function_call_arguments.delta", "item_id": f"fc_{key}", "delta": text}


def done(key, arguments, index=0):
    fields = item(key, arguments)
    return {"type": "response.output_item.done", "output_index": index, "item": fields}


def completed(*items):
    return {"type": "response.completed", "response": {"output": list(items)}}


@pytest.mark.parametrize(
    ("events", "runs"),
    [
        ([done("a", IN_OSLO), completed(item("x", '{"city":"Oslo"}'))], [OSLO]),
        ([done("a", IN_OSLO), completed(item("x", IN_OSLO), item("y", IN_OSLO))], [OSLO, OSLO]),
        ([done("a", IN_OSLO), completed(item("x", IN_ROME))], [OSLO, ROME]),
        ([done("b", IN_ROME, 1), completed(item("a", IN_OSLO), item("b", IN_ROME))], [OSLO, ROME]),
        ([added("a"), delta("a", IN_OSLO), completed()], [OSLO]),
        ([added("a"), added("a"), delta("a", IN_OSLO), done("a", IN_OSLO), completed()], [OSLO]),
        ([added("a", "{}"), delta("a", IN_OSLO), done("a", "{}"), completed()], [OSLO]),
        ([done("a", IN_OSLO), completed(item("a", "{}"))], [OSLO]),
        ([added("a"), delta("a", IN_OSLO[:-1]), completed()], []),
        ([added("a"), delta("a", IN_OSLO)], []),
        ([added("a", name="reset"), completed()], []),
        ([completed(item("a", "", "reset", status="in_progress"))], []),
    ],
)
def test_the_forms_of_a_responses_item_are_one_call(toolbox, ran, events, runs):
    outcome = toolbox.handle(events)
    assert (ran, len(outcome.results)) == (runs, len(runs) or 1)


@pytest.mark.parametrize(
    ("pieces", "runs"),
    [
        (["", '{"city"', ': "Oslo"', "}"], [OSLO]),
        ([IN_OSLO, '{"city"', ': "Rome"}'], [OSLO, ROME]),
        (['{"city": "Os', IN_ROME], [ROME]),
    ],
)
def test_a_server_that_gives_each_fragment_an_id(toolbox, ran, pieces, runs):
    functions = [{"name": "get_weather", "arguments": piece} for piece in pieces]
    fragments = [{"index": 0, "id": f"c{n}", "function": f} for n, f in enumerate(functions)]
    toolbox.handle([*(chunk(tool_calls=[each]) for each in fragments), chunk("tool_calls")])
    assert ran == runs


def test_a_null_among_the_calls(toolbox, ran):
    call = {"id": "a", "function": {"name": "get_weather", "arguments": IN_OSLO}}
    toolbox.handle(completion(tool_calls=[None, call]))
    assert ran == [OSLO]


def use(key):
    return {"type": "tool_use", "id": key, "name": "get_weather", "input": {"city": "Oslo"}}


def start(*blocks, reason=None):
    return {"type": "message_start", "message": {"content": list(blocks), "stop_reason": reason}}


def test_a_programs_call_comes_whole_in_the_first_event(toolbox, ran):
    first = start(use("a"), reason="tool_use")
    assert not toolbox.handle([first]).results[0].ok
    toolbox.handle([first, {"type": "message_stop"}])
    assert ran == [OSLO]


def test_a_stream_that_starts_again_runs_nothing(toolbox, ran):
    events = []
    for key in "ab":
        events += [start(), {"type": "content_block_start", "index": 0, "content_block": use(key)}]
        events.append({"type": "content_block_stop", "index": 0})
    events.append({"type": "message_delta", "delta": {"stop_reason": "tool_use"}})
    assert "broke off" in toolbox.handle(events).results[0].text
    assert ran == []


@pytest.mark.parametrize(("reason", "is_kept"), [("max_tokens", False), ("pause_turn", True)])
def test_a_servers_call_goes_back_only_if_it_will_be_answered(toolbox, reason, is_kept):
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    outcome = toolbox.handle({"content": [search], "stop_reason": reason})
    assert ("server_tool_use" in json.dumps(outcome.messages)) == is_kept


def test_geminis_second_candidate_is_no_part_of_the_reply(toolbox, ran):
    def candidate(city, **fields):
        part = {"functionCall": {"name": "get_weather", "args": {"city": city}}}
        return {"content": {"parts": [part]}, "finishReason": "STOP", **fields}

    first, second = candidate("Oslo"), candidate("Rome", index=1)
    for rows in ([[first], [second]], [[second], [first]], [[second, first]]):
        ran.clear()
        toolbox.handle([{"candidates": row} for row in rows])
        assert ran == [OSLO]


def test_a_call_without_an_index_goes_on_under_one(toolbox, ran):
    def fragment(arguments, name=None, **fields):
        return chunk(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])

    events = [fragment(IN_OSLO, "get_weather", index=0, id="a")]
    events += [fragment(IN_ROME[:5], "get_weather", id="b"), fragment(IN_ROME[5:], index=0)]
    toolbox.handle([*events, chunk("tool_calls")])
    assert ran == [OSLO, ROME]


def test_blocks_of_reasoning_are_joined_until_each_is_sealed(toolbox):
    def thinking(text, **fields):
        return {"type": "thinking", "thinking": text, **fields}

    sealed = [{"type": "redacted_thinking", "data": data} for data in "ab"]
    pieces = [thinking("H"), thinking("m"), thinking("Hm", signature="1")]
    pieces += [thinking("So"), thinking("", signature="2"), *sealed]
    events = [chunk(thinking_blocks=[piece]) for piece in pieces]
    [reply] = toolbox.handle([*events, chunk("stop", content="Hi.")]).messages
    assert reply["thinking_blocks"] == [pieces[2], thinking("So", signature="2"), *sealed]


def test_an_unknown_event_of_bedrock_leaves_reasoning_signed(toolbox):
    events = [{kind: fields} for kind, fields in as_bedrock(Say("Hi."), True).events]
    unknown = {"SDK_UNKNOWN_MEMBER": {"name": "newer"}}
    assert SIGNATURE in json.dumps(toolbox.handle([*events, unknown]).messages)
