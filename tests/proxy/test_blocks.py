"""Streams of several blocks or items: each call comes once, in its place, and with no markup."""

import json

import pytest

from tests.proxy.clients import ask, define
from tests.proxy.servers import speak
from tests.routes.table import tagged
from tests.support.protocols import Events, Raw, Say

OSLO = ("get_weather", {"city": "Oslo"})
CALL = tagged("get_weather", city="Oslo")
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
USE = {"type": "tool_use", "id": "a", "name": "get_weather", "input": OSLO[1]}
PATCH = {"type": "custom_tool_call", "call_id": "c", "name": "patch", "input": "*"}
REASONING = {"type": "reasoning", "id": "i0", "summary": []}


def stream_blocks(*blocks, first=(), index=None):
    start, *_, delta, stop = speak("anthropic", Say(), True).events
    start["message"]["content"] = list(first)
    events = []
    for place, block in enumerate(blocks, len(first)):
        at = {"index": place if index is None else index}
        block = {"type": "text", "text": block} if isinstance(block, str) else block
        events.append({"type": "content_block_start", "content_block": block, **at})
        events.append({"type": "content_block_stop", **at})
    return Events([start, *events, delta, stop])


def stream_items(*items, final=None):
    first, *_, last = speak("responses", Say(), True).events
    last["response"]["output"] = list(final or items)
    stages = [f"response.output_item.{stage}" for stage in ("added", "done")]
    return Events([first, *({"type": s, "item": item} for item in items for s in stages), last])


def call(name, **arguments):
    fields = {"id": "fc", "call_id": "a", "name": name, "arguments": json.dumps(arguments)}
    return {"type": "function_call", **fields}


def list_kinds(servers, *replies, stream=True):
    servers.script(*replies)
    tools = [*define("responses"), {"type": "custom", "name": "patch"}]
    return [item.type for item in ask(servers.url, "responses", stream, tools=tools).raw.output]


@pytest.mark.parametrize(
    "blocks", [(CALL, ""), (CALL, THOUGHT), (CALL, USE, "\n"), (CALL[:20], CALL[20:])]
)
def test_a_call_in_text_stays_hidden_when_another_block_follows(servers, blocks):
    servers.script(stream_blocks("Now.", *blocks))
    got = ask(servers.url, "anthropic", True)
    assert (got.text.strip(), got.made) == ("Now.", [OSLO])


def test_blocks_of_the_first_event_come_once(servers):
    servers.script(stream_blocks(first=[{"type": "text", "text": "Now."}, USE]))
    got = ask(servers.url, "anthropic", True)
    assert (got.text, got.made) == ("Now.", [OSLO])


def test_blocks_with_one_index_are_numbered(servers):
    servers.script(stream_blocks(THOUGHT, "Now.", THOUGHT, USE, index=0))
    blocks = ask(servers.url, "anthropic", True).raw.content
    assert [block.type for block in blocks] == ["thinking", "text", "thinking", "tool_use"]


@pytest.mark.parametrize("name", ["get_weather", "GetWeather"])
def test_a_custom_call_stays_after_the_call_before_it(servers, stream, name):
    reply = stream_items(call(name, city="Oslo"), PATCH | {"id": "ct"})
    reply = reply if stream else Raw(reply.events[-1]["response"])
    assert list_kinds(servers, reply, stream=stream) == ["function_call", "custom_tool_call"]


def test_a_custom_call_whose_id_changes_comes_once(servers):
    reply = stream_items(PATCH | {"id": "x"}, final=[PATCH | {"id": "y"}])
    assert list_kinds(servers, reply) == ["custom_tool_call"]


def test_a_retrys_custom_call_may_have_an_id_of_the_first_reply(servers):
    replies = stream_items(REASONING, call("get_weather")), stream_items(PATCH | {"id": "i0"})
    assert list_kinds(servers, *replies) == ["reasoning", "custom_tool_call"]


def test_commentary_before_an_answer_stays_as_it_is(servers):
    def message(text, phase):
        content = [{"type": "output_text", "text": text, "annotations": []}]
        return {"type": "message", "id": phase, "phase": phase, "content": content}

    reply = stream_items(message(CALL, "commentary"), message("Rain.", "final_answer"))
    for place, text in [(4, "Rain."), (2, CALL)]:
        reply.events.insert(place, {"type": "response.output_text.delta", "delta": text})
    servers.script(reply)
    output = ask(servers.url, "responses", True).raw.output
    assert [item.content[0].text for item in output] == [CALL, "Rain."]
