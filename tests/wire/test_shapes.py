"""Every provider's shape does the same with the same reply."""

import json
from copy import deepcopy
from typing import Literal

import pytest
from pydantic import BaseModel

from tests.routes.table import ROWS, check, make_tools, tagged
from tests.support.history_rules import CHECKS
from tests.support.native_servers import speak
from tests.support.protocols import COMPLETION_TOKENS, PROMPT_TOKENS, THOUGHT, Say, closed
from tests.support.server import OSLO, ROME
from tests.wire.histories import write_user
from toolmend import ResponseError, StuckError, Tool, Toolbox, mend_history, tool
from toolmend._wire import TokenUsage, get_shape

each_provider = pytest.mark.parametrize("provider", CHECKS)
each_delivery = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
REPLIES = {
    "chat": lambda response: [response["choices"][0]["message"]],
    "responses": lambda response: response["output"],
    "anthropic": lambda response: [{"role": "assistant", "content": response["content"]}],
    "gemini": lambda response: [response["candidates"][0]["content"]],
    "ollama": lambda response: [response["message"]],
    "bedrock": lambda response: [response["output"]["message"]],
}


@pytest.fixture
def toolbox(ran):
    return Toolbox(make_tools(ran))


@each_provider
@each_delivery
def test_the_routes_table(provider, stream, toolbox, ran):
    keeps_text = provider in ("chat", "responses") or (
        stream and provider not in ("gemini", "ollama")
    )
    asked = write_user(provider, "Go")
    for row in ROWS.values():
        is_json = all(json.dumps(closed(text)) == text for _, text in row.say.calls)
        if not (keeps_text or is_json or row.say.cut_off):
            continue  # The server has parsed the arguments, so no fault of syntax arrives.
        ran.clear()
        outcome = toolbox.handle(speak(provider, row.say, stream), asked)
        check(row, (), ran, not all(result.ok for result in outcome.results))
        assert (outcome.answer is None) == bool(outcome.results)
        history = json.loads(json.dumps(asked + outcome.messages))
        CHECKS[provider](history)
        assert mend_history(history, provider) == history


@each_provider
@each_delivery
def test_a_clean_reply_is_written_back_as_it_came(provider, stream, toolbox):
    say = Say("Look", [OSLO, ROME])
    response = speak(provider, say, stream)
    before = deepcopy(response)
    plan = toolbox.plan(response)
    assert plan.messages == REPLIES[provider](speak(provider, say))
    assert response == before
    tokens = get_shape(provider).count_tokens(plan.turn.response)
    assert tokens == TokenUsage(PROMPT_TOKENS, COMPLETION_TOKENS)


@each_provider
def test_a_broken_stream_runs_nothing(provider, toolbox, ran):
    events = speak(provider, Say("Look", [OSLO, ROME]), stream=True)
    ending = {"chat": 2, "anthropic": 2, "bedrock": 2}.get(provider, 1)
    asked = write_user(provider, "Go")
    for count in range(1, len(events) - ending + 1):
        outcome = toolbox.handle(events[:count], asked)
        assert (ran, outcome.answer) == ([], None)
        CHECKS[provider](asked + outcome.messages)


@each_provider
def test_watch_shows_text_and_previews_but_no_markup(provider, toolbox, ran):
    watch = toolbox.watch(speak(provider, Say("One moment.", [OSLO, ROME]), stream=True))
    shown = list(watch)
    texts = {k: "".join(s.text for s in shown if s.kind == k) for k in ("text", "reasoning")}
    assert texts["text"] == "One moment."
    assert texts["reasoning"] == ("" if provider in ("chat", "responses", "gemini") else THOUGHT)
    assert {s.position: s.arguments for s in shown if s.kind == "call"} == {0: OSLO[1], 1: ROME[1]}
    assert len(toolbox.handle(watch).results) == len(ran) == 2
    say = Say(f"One moment.\n{tagged('get_weather', city='Oslo')}")
    shown = toolbox.watch(speak(provider, say, stream=True))
    assert "".join(s.text for s in shown if s.kind == "text").strip() == "One moment."


@each_provider
@pytest.mark.parametrize("keeps_plan", [False, True])
def test_a_paused_reply_is_resumed(provider, keeps_plan, ran):
    weather, delete = make_tools(ran)
    toolbox = Toolbox([weather, tool(delete, approval=True)])
    say = Say(calls=[("delete_files", {"path": "/tmp"}), ("get_weather", {}), OSLO])
    messages = write_user(provider, "Go")
    for number in range(2):  # An approval is used up, though the same call comes again.
        ran.clear()
        response = speak(provider, say)
        for item in response["output"] if provider == "responses" else ():
            item["id"] += f"_{number}"
        plan = toolbox.plan(response, messages)
        paused = toolbox.handle(plan)
        messages = json.loads(json.dumps(messages + paused.messages))
        [held] = paused.pending
        assert toolbox.handle(messages, approvals={}).pending[0].id == held.id
        assert ran == []
        messages += toolbox.handle(
            plan if keeps_plan else messages, approvals={held.id: True}
        ).messages
        assert ran == [("delete_files", "/tmp", False), ("get_weather", "Oslo", 1)]
        CHECKS[provider](messages)
        assert mend_history(messages, provider) == messages


@each_provider
def test_a_loop_ends(provider, toolbox, ran):
    messages = write_user(provider, "Go")

    def repeat():
        for _ in range(20):
            messages.extend(toolbox.handle(speak(provider, Say(calls=[OSLO])), messages).messages)

    with pytest.raises(StuckError):
        repeat()
    assert len(ran) == 10


def gemini_chunk(*parts, **ending):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **ending}]}


def test_a_call_in_geminis_text_is_signed_and_one_in_a_thought_is_none(toolbox, ran):
    text = tagged("get_weather", city="Oslo")
    [reply, _] = toolbox.handle(gemini_chunk({"text": text}, finishReason="STOP")).messages
    call = {"functionCall": {"name": "get_weather", "args": {"city": "Oslo"}}}
    assert reply["parts"] == [call | {"thoughtSignature": "skip_thought_signature_validator"}]
    thought = gemini_chunk({"text": text, "thought": True}, {"text": "No."}, finishReason="STOP")
    assert toolbox.handle(thought).answer == "No."
    assert len(ran) == 1


def test_geminis_signed_and_own_parts_go_back_in_place(toolbox):
    parts = [
        {"executableCode": {"language": "PYTHON", "code": "1"}},
        {"text": "It is "},
        {"text": "one."},
        {"text": "", "thoughtSignature": "c2VhbGVk"},
    ]
    outcome = toolbox.handle([*map(gemini_chunk, parts), gemini_chunk(finishReason="STOP")])
    assert outcome.messages[0]["parts"] == [parts[0], {"text": "It is one."}, parts[3]]


def test_geminis_other_endings(toolbox):
    assert toolbox.handle({"prompt_feedback": {"block_reason": "OTHER"}}).answer == ""
    outcome = toolbox.handle({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]})
    assert outcome.answer is None
    assert "Send it again" in outcome.messages[-1]["parts"][0]["text"]


def test_vertexs_arguments_in_pieces():
    toolbox = Toolbox([Tool("book", "d", {"type": "object", "additionalProperties": True}, dict)])
    pieces = [
        {"jsonPath": "$.note", "stringValue": "Two ", "willContinue": True},
        {"jsonPath": "$.note", "stringValue": "nights"},
        {"jsonPath": "$.stops[0].beds", "numberValue": 0},
        {"jsonPath": "$.stops[1]['a.b']", "boolValue": False},
        {"jsonPath": "$.car", "nullValue": None},
    ]
    calls = [{"name": "book"}, *({"partialArgs": [piece]} for piece in pieces)]
    events = [gemini_chunk({"functionCall": call | {"willContinue": True}}) for call in calls]
    events[0]["candidates"][0]["content"]["parts"][0]["thoughtSignature"] = "c2VhbGVk"
    outcome = toolbox.handle([*events, gemini_chunk({"functionCall": {}}, finishReason="STOP")])
    meant = {"note": "Two nights", "stops": [{"beds": 0}, {"a.b": False}], "car": None}
    assert [result.arguments for result in outcome.results] == [meant]
    written = {"functionCall": {"name": "book", "args": meant}, "thoughtSignature": "c2VhbGVk"}
    assert outcome.messages[0]["parts"] == [written]
    [unfinished] = toolbox.handle([*events, gemini_chunk(finishReason="STOP")]).results
    assert unfinished.error.kind == "truncated"


def test_bedrocks_own_tools_are_passed_on_and_its_errors_raised(toolbox, ran):
    use = {"toolUseId": "s", "name": "get_weather", "type": "server_tool_use"}
    blocks = [
        (None, {"reasoningContent": {"redactedContent": b"\xff"}}),
        ({"toolUse": use}, {"toolUse": {"input": '{"city": "Oslo"}'}}),
        ({"toolResult": {"toolUseId": "s"}}, {"toolResult": [{"text": "Rain"}]}),
        (None, {"text": "Rain."}),
    ]
    events = [{"messageStart": {"role": "assistant"}}]
    for index, (start, delta) in enumerate(blocks):
        place = {"contentBlockIndex": index}
        events += [{"contentBlockStart": place | {"start": start}}] if start else []
        events += [{"contentBlockDelta": place | {"delta": delta}}, {"contentBlockStop": place}]
    outcome = toolbox.handle({"stream": [*events, {"messageStop": {"stopReason": "end_turn"}}]})
    assert (ran, outcome.answer) == ([], "Rain.")
    assert outcome.messages[0]["content"] == [
        blocks[0][1],
        {"toolUse": use | {"input": {"city": "Oslo"}}},
        {"toolResult": {"toolUseId": "s", "content": [{"text": "Rain"}]}},
        {"text": "Rain."},
    ]
    history = write_user("bedrock", "Go") + outcome.messages
    assert mend_history(history, "bedrock") == history
    with pytest.raises(ResponseError, match="Slow down"):
        toolbox.handle([*events, {"throttlingException": {"message": "Slow down"}}])


@pytest.mark.parametrize("is_signed", [True, False])
def test_a_failure_has_a_status_only_if_bedrocks_model_is_known_to_be_claude(toolbox, is_signed):
    response = speak("bedrock", Say(calls=[OSLO, ("nothing", {})]))
    if not is_signed:
        del response["output"]["message"]["content"][0]
    reply, told = toolbox.handle(response).messages
    good, failed = (block["toolResult"] for block in told["content"])
    assert (reply, good.get("status")) == (response["output"]["message"], None)
    assert failed.get("status") == ("error" if is_signed else None)
    assert failed["content"][0]["text"].startswith("Error: ")


def test_a_bedrock_call_whose_start_was_lost_is_refused(toolbox, ran):
    events = speak("bedrock", Say(calls=[OSLO, ROME]), stream=True)
    events.remove(next(event for event in events if "contentBlockStart" in event))
    assert [result.ok for result in toolbox.handle(events).results] == [False, True]


class Stop(BaseModel):
    city: str


def book(stop: Stop, kind: Literal["inn", "tent"], nights: int | None = None) -> str:
    return "Booked"


@pytest.mark.parametrize("provider", ["anthropic", "bedrock"])
def test_claudes_strict_mode_keeps_to_its_limits(provider):
    toolbox = Toolbox([tool(book, name=f"book_{n}") for n in range(30)])
    specs = [each.get("toolSpec", each) for each in toolbox.definitions(provider, strict=True)]
    assert [each.get("strict", False) for each in specs] == [True] * 16 + [False] * 14
    assert "strict" not in json.dumps(toolbox.definitions(provider))


@each_provider
def test_definitions_can_be_read_back_and_views_have_their_own(provider, toolbox):
    for strict in (False, True):
        assert Toolbox(toolbox.definitions(provider, strict=strict)).names == toolbox.names
    assert Toolbox(toolbox.only("get_weather").definitions(provider)).names == ("get_weather",)
    assert Toolbox(toolbox.searchable().definitions(provider)).names == (
        "search_tools",
        "call_tool",
    )
    assert toolbox.only([]).definitions(provider) == []


def test_the_prompt_lists_the_tools_and_its_echo_runs_nothing(toolbox, ran):
    prompt = toolbox.prompt()
    listed = [json.loads(line) for line in prompt.splitlines() if line.startswith('{"type"')]
    assert listed == toolbox.definitions("chat")
    toolbox.handle(prompt[prompt.index("<tool_call>") : prompt.index("Write one")])
    assert ran == []
    history = [{"role": "system", "content": prompt}]
    assert toolbox.handle(tagged("get_weather", city="Oslo"), history).results[0].ok
