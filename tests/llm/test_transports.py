"""Each transport, through its real SDK."""

import asyncio
import copy
import json
import pickle
from contextlib import nullcontext

import pytest

from tests.support.protocols import (
    COMPLETION_TOKENS,
    PROTOCOLS,
    Events,
    Raw,
    Say,
    chunk,
    completion,
)
from tests.support.server import OSLO, ROME, Silence, call
from toolmend import LLM
from toolmend.llm import CutOffError, ProviderError, RefusalError

SIGNED = {"extra_content": {"google": {"thought_signature": "sealed"}}}


def test_parallel_calls_then_an_answer(server, connect, stream, run, tools, events):
    server.script(Say("Looking.", [OSLO, ROME]), "Both are mild.")
    result = run(connect(stream=stream), "?", tools)
    assert (result.answer, result.usage.prompt_tokens) == ("Both are mild.", 20)
    assert [call.output for call in result.calls] == ["Oslo: 21 celsius", "Rome: 21 celsius"]
    sent_back = json.dumps(server.requests[1])
    assert [sent_back.count(part) for part in ("Looking.", "Oslo: 21", "Rome: 21")] == [1, 1, 1]
    assert sent_back.count(result.messages[3]["tool_call_id"]) == 2
    chunks = [event for event in events if event.type == "llm_stream_chunk"]
    text = "".join(event.chunk for event in chunks if not event.tool_call)
    arguments = "".join(event.chunk for event in chunks if event.tool_call)
    expected = "Looking.Both are mild.", '{"city": "Oslo"}{"city": "Rome"}'
    assert (text, arguments) == (expected if stream else ("", ""))


def test_a_cut_off_call_is_not_run_nor_echoed(server, connect, stream, tools, ran):
    cut_off = Say(calls=[OSLO, ("delete_files", '{"folder": "/srv/da')], cut_off=True)
    server.script(cut_off, "I give up.")
    result = connect(stream=stream).run("?", tools)
    assert ran == ["Oslo"]
    assert "token limit" in result.calls[1].text
    assert "/srv/da" not in json.dumps(server.requests[1])


@pytest.mark.parametrize("protocol", ["chat", "responses"], indirect=True)
def test_a_reply_that_used_all_its_tokens_is_cut_off_whatever_it_says(
    server, connect, stream, tools, functions, ran
):
    server.script(call("delete_files", ""))
    with pytest.raises(CutOffError):
        connect(stream=stream, max_tokens=COMPLETION_TOKENS).call("?", tools, functions)
    assert ran == []


def test_a_response_whose_tokens_ran_out_before_any_output_is_cut_off(server):
    server.script(*[Raw({"status": "completed", "output": [], "usage": {"output_tokens": 8}})] * 2)
    with pytest.raises(CutOffError):
        LLM("m", base_url=server.url, transport="responses", max_tokens=8).call("?")


@pytest.mark.parametrize(
    ("protocol", "reason", "error"),
    [
        ("chat", "abort", ProviderError),
        ("chat", "content_filter: RECITATION", RefusalError),
        ("anthropic", "refusal", RefusalError),
        ("anthropic", "model_context_window_exceeded", CutOffError),
        ("anthropic", "schema_enforcement_failed", ProviderError),
        ("bedrock", "malformed_tool_use", ProviderError),
        ("gemini", "SAFETY", RefusalError),
        ("gemini", "MALFORMED_FUNCTION_CALL", ProviderError),
        ("bedrock", "guardrail_intervened", RefusalError),
    ],
    indirect=["protocol"],
)
def test_nothing_runs_from_a_reply_that_was_broken_off(
    server, connect, stream, tools, functions, ran, reason, error
):
    server.script(Say(calls=[("delete_files", "")], reason=reason))
    with pytest.raises(error):
        connect(stream=stream).call("?", tools, functions)
    assert ran == []


def test_an_unknown_finish_reason_does_not_count_as_complete(server, llm, tools):
    server.script(Say(calls=[ROME, OSLO], reason="NEW"), Say("Mild.", reason="NEW"))
    result = llm.run("?", tools)
    assert [call.ok for call in result.calls] == [True, False]
    assert "unknown reason (NEW)" in result.calls[1].text
    assert (result.answer, result.finish_reason) == ("Mild.", "NEW")


def test_a_character_split_between_chunks_is_joined(server):
    server.script(Events([chunk(content="\ud83d"), chunk("stop", content="\ude00")]))
    assert LLM("m", base_url=server.url, stream=True).call("?") == "😀"


@pytest.mark.parametrize("status", [429, 500])
def test_a_retried_request_runs_no_tool_again(server, connect, tools, ran, status):
    server.script(Say(calls=[OSLO]), Raw({"error": {"message": "busy"}}, status), "Mild.")
    assert connect().run("?", tools).answer == "Mild."
    assert ran == ["Oslo"]
    assert server.requests[1] == server.requests[2]


def test_retries_end(server, llm):
    server.script(*[Raw({"error": {"message": "busy"}}, 429)] * 9)
    with pytest.raises(ProviderError, match="busy") as failure:
        llm.call("?")
    assert (failure.value.status_code, len(server.requests)) == (429, 3)


def test_a_silent_server_times_out(server, connect, run):
    server.script(Silence())
    with pytest.raises(ProviderError, match=r"(?i)timed out|timeout"):
        run(connect(timeout=0.03, max_retries=0), "?")


@pytest.mark.parametrize("broken", [False, True], ids=["closed", "broken"])
def test_nothing_runs_from_a_dropped_stream(server, connect, protocol, run, tools, ran, broken):
    whole = PROTOCOLS[protocol][1](Say("I will look.", [OSLO, ROME]), stream=True)
    server.script(type(whole)(whole.events[: -1 if protocol == "gemini" else -3], broken))
    with pytest.raises(ProviderError):
        run(connect(stream=True, max_retries=0), "?", tools)
    assert (ran, len(server.requests)) == ([], 1)


def test_cancelling_closes_the_started_event(server, llm, events):
    server.script(Silence())
    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(llm.acall("?"), 0.1))
    assert [event.type for event in events] == ["llm_call_started", "llm_call_failed"]


def fragment(arguments=None, name=None, **fields):
    return {**fields, "function": {"name": name, "arguments": arguments}}


W, A, B, C = "get_weather", '{"city": ', '"Oslo"}', '"Rome"}'
QUIRKS = {
    "interleaved": [
        fragment(A, W, index=0, id="a"),
        fragment(A, W, index=1, id="b"),
        fragment(B, index=0),
        fragment(C, index=1),
    ],
    "index always 0": [fragment(A + B, W, index=0, id="a"), fragment(A + C, W, index=0, id="b")],
    "no index": [fragment(A, W, id="a"), fragment(B), fragment(A, W, id="b"), fragment(C)],
    "no id, name repeated": [
        fragment(A, W, index=0),
        fragment(B, W, index=0),
        fragment(A, W, index=1),
        fragment(C, W, index=1),
    ],
    "neither index nor id": [fragment(A + B, W), fragment(A + C, W)],
    "one id for all": [fragment(A + B, W, index=0, id="a"), fragment(A + C, W, index=1, id="a")],
    "an id for each fragment": [
        fragment(A, W, index=0, id="a"),
        fragment(B, index=0, id="b"),
        fragment(A + C, W, index=1, id="c"),
    ],
    "id, then name": [
        fragment(id="a"),
        fragment(A + B, W),
        fragment(id="b"),
        fragment(None, "get_"),
        fragment(A + C, "weather"),
    ],
    "whole call repeated": [fragment(A + B, W, id="a")] * 2 + [fragment(A + C, W, id="b")],
    "empty object first": [
        *(fragment(text, W, index=0, id="a") for text in ("{}", A + B)),
        *(fragment(text, W, index=1, id="b") for text in ("{}", A, C)),
    ],
    "empty object last": [fragment(A + B, W), fragment("{}", W), fragment(A + C, W)],
    "arguments restated": [
        *(fragment(text, W, id="a") for text in (A, B, '{"city":"Oslo"}')),
        *(fragment(text, W, id="b") for text in (A + C, A + '"Rome", "unit": "kelvin"}')),
    ],
    "index counts fragments": [
        fragment("", W, index=0, id="a"),
        fragment(A + B, index=1),
        fragment(A, W, index=2, id="b"),
        fragment(C, index=3),
    ],
    "objects as arguments": [fragment({"city": city}, W, id=city) for city in ("Oslo", "Rome")],
}


@pytest.mark.parametrize("fragments", QUIRKS.values(), ids=QUIRKS)
def test_fragments_are_assembled_despite_quirks(server, tools, ran, fragments):
    chunks = [chunk(tool_calls=[each]) for each in fragments]
    server.script(Events([{"choices": []}, *chunks, chunk("stop")]), "Done.")
    result = LLM("m", base_url=server.url, stream=True).run("?", tools)
    assert ran == ["Oslo", "Rome"]
    ids = [call["id"] for call in result.messages[1]["tool_calls"]]
    assert [message["tool_call_id"] for message in result.messages[2:4]] == ids
    assert len(set(ids) - {None}) == 2


def test_equal_calls_in_one_chunk_are_two_calls(server, tools, functions, ran):
    server.script(Events([chunk("stop", tool_calls=[fragment(A + B, W, id="")] * 2)]))
    LLM("m", base_url=server.url, stream=True).call("?", tools, functions)
    assert ran == ["Oslo", "Oslo"]


def test_chat_reasoning_and_signatures_go_back(server, stream, tools):
    whole = fragment(A + B, W, id="a", type="function")
    details = [{"type": "reasoning.text", "index": 0, "text": text} for text in ("H", "m", "Hm")]
    deltas = [{"reasoning_content": "", "reasoning_details": [each]} for each in details[:2]]
    deltas += [{"tool_calls": [whole]}, {"tool_calls": [SIGNED]}]
    message = {"reasoning_content": "", "reasoning_details": details[2:]}
    message["tool_calls"] = [{**whole, **SIGNED}]
    streamed = Events([*(chunk(**delta) for delta in deltas), chunk("stop")])
    server.script(streamed if stream else Raw(completion(**message)), "Done.")
    LLM("m", base_url=server.url, stream=stream).run("?", tools)
    assert server.requests[1]["messages"][1] == {"role": "assistant", "content": None, **message}


@pytest.mark.parametrize("protocol", ["anthropic"], indirect=True)
def test_anthropic_thinking_goes_back(server, connect, stream, tools):
    server.script(Say(calls=[OSLO]), "Done.")
    connect(stream=stream).run("?", tools)
    thinking, use = server.requests[1]["messages"][1]["content"]
    assert thinking == {"type": "thinking", "thinking": "Let me see.", "signature": "sealed"}
    assert use["input"] == {"city": "Oslo"}


@pytest.mark.parametrize("protocol", ["gemini", "bedrock"], indirect=True)
def test_other_signatures_go_back(server, connect, stream, tools):
    server.script(Say(calls=[OSLO, ROME]), "Done.")
    connect(stream=stream).run("?", tools)
    assert json.dumps(server.requests[1]).count('ignature": "sealed"') == 1


def test_the_responses_request(server, stream, tools):
    server.script(call("GetWeather", "{'city': 'Oslo'}"), "Done.")
    settings = {"max_tokens": 50, "reasoning_effort": "low", "stream": stream}
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    question = {"role": "user", "content": [{"type": "text", "text": "?"}, image]}
    llm = LLM("m", base_url=server.url, transport="responses", strict=False, **settings)
    history = llm.run([question], tools).messages
    request = server.requests[1]
    assert set(request) - {"stream"} == {
        "model",
        "input",
        "tools",
        "max_output_tokens",
        "reasoning",
    }
    assert (request["max_output_tokens"], request["reasoning"]) == (50, {"effort": "low"})
    assert (request["tools"][0]["name"], request["tools"][0]["strict"]) == (W, False)
    user, reasoning, called, output = request["input"]
    assert [part["type"] for part in user["content"]] == ["input_text", "input_image"]
    assert reasoning["encrypted_content"] == "sealed"
    assert (called["id"], called["name"], called["arguments"]) == ("fc_0", W, A + B)
    assert (output["type"], output["call_id"]) == ("function_call_output", "call_0")

    server.script("The same history suits Chat Completions.")
    LLM("m", base_url=server.url).call(history)
    assert "sealed" not in json.dumps(server.requests[2])


@pytest.mark.parametrize(
    ("response", "error"),
    [
        ({"output": [{"type": "message", "content": [{"refusal": "No."}]}]}, RefusalError),
        (
            {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}},
            RefusalError,
        ),
        ({"status": "failed", "error": {"message": "overloaded"}}, ProviderError),
    ],
)
def test_responses_without_an_answer(server, stream, response, error):
    event = {"type": f"response.{response.get('status', 'completed')}", "response": response}
    server.script(Events([event]) if stream else Raw(response))
    with pytest.raises(error):
        LLM("m", base_url=server.url, transport="responses", stream=stream).call("?")


def test_a_call_that_responses_marks_incomplete_does_not_run(server, stream, tools, functions, ran):
    item = {"type": "function_call", "name": "delete_files", "arguments": ""}
    event = {"type": "response.incomplete", "response": {"output": [item]}}
    server.script(
        Events([event]) if stream else Raw({"output": [{**item, "status": "incomplete"}]})
    )
    llm = LLM("m", base_url=server.url, transport="responses", stream=stream)
    with pytest.raises(CutOffError):
        llm.call("?", tools, functions)
    assert ran == []


@pytest.mark.parametrize("protocol", ["anthropic"], indirect=True)
def test_a_reason_that_litellm_hides_fails_only_its_own_request(server, connect, stream):
    async def two(llm):
        return await asyncio.gather(llm.acall("?"), llm.acall("?"), return_exceptions=True)

    server.script(Say("Half", reason="schema_enforcement_failed"), "Whole.")
    outcomes = asyncio.run(two(connect(stream=stream)))
    assert {type(outcome) for outcome in outcomes} == {ProviderError, str}


def test_json_under_another_content_type_is_read(server, llm):
    server.script(Raw(json.dumps(completion(content="Hello."))))
    assert llm.call("?") == "Hello."


def test_a_used_llm_can_be_copied_and_pickled(server, connect, run):
    server.script("One.", "Two.", "Three.")
    llm = connect(temperature=1)
    run(llm, "?")
    copies = [copy.deepcopy(llm), pickle.loads(pickle.dumps(llm))]
    assert [run(each, "?").answer for each in copies] == ["Two.", "Three."]
    assert server.requests == server.requests[:1] * 3


@pytest.mark.parametrize("protocol", ["gemini"], indirect=True)
@pytest.mark.parametrize("reason", [None, "MAX_TOKENS", "STOP"])
def test_geminis_own_word_decides_whatever_litellm_makes_up(
    server, connect, run, tools, ran, reason
):
    called = PROTOCOLS["gemini"][1](Say(calls=[OSLO]), stream=True).events[0]
    del called["candidates"][0]["finishReason"]  # Its usage stays, as in each of Gemini's chunks.
    ending = [{"candidates": [{"finishReason": reason}]}] if reason else []
    server.script(Events([called, *ending]), "Done.")
    with nullcontext() if reason else pytest.raises(ProviderError, match=r"finish.reason"):
        run(connect(stream=True, max_retries=0), "?", tools)
    assert ran == ["Oslo"] * (reason == "STOP")


@pytest.mark.parametrize("transport", ["chat", "litellm"])
def test_a_stream_with_no_finish_reason_is_whole_only_by_the_servers_own_usage(
    server, run, tools, ran, transport
):
    if transport == "litellm":
        pytest.importorskip("litellm")
    *chunks, _, usage, done = PROTOCOLS["chat"][1](Say(calls=[OSLO]), stream=True).events
    settings = {"base_url": server.url, "stream": True, "max_retries": 0}
    server.script(Events(chunks), Events([*chunks, usage, done]), "Done.")
    with pytest.raises(ProviderError):
        run(LLM("openai/m", transport=transport, **settings), "?", tools)
    assert ran == []
    assert (run(LLM("m", **settings), "?", tools).answer, ran) == ("Done.", ["Oslo"])
