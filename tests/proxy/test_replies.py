"""What the providers' SDKs get through the proxy, whole and streamed."""

import json

import pytest

from tests.proxy.clients import QUESTION, ask, define, post, read_events
from tests.proxy.servers import speak
from tests.routes.table import ROWS, check, make_tools, tagged
from tests.support.protocols import SIGNATURE, Events, Raw, Say, chunk, closed, completion
from toolmend import Toolbox
from toolmend.proxy import _request

OSLO, ROME = ("get_weather", {"city": "Oslo"}), ("get_weather", {"city": "Rome"})
BAD = ("get_weather", {"days": 2})
WITH_CALLS = {"chat": "tool_calls", "responses": "completed", "anthropic": "tool_use"}
PLAIN = {"chat": "stop", "responses": "completed", "anthropic": "end_turn"}


def test_the_table_of_routes(servers, api, stream):
    for name, row in ROWS.items():
        is_json = all(json.dumps(closed(text)) == text for _, text in row.say.calls)
        if not is_json and (api == "ollama" or (api == "anthropic" and not stream)):
            continue  # There arguments are an object.
        servers.script(row.say, "Done.")
        got, ran = ask(servers.url, api, stream), []
        if row.say.cut_off:
            assert got.reason in ("length", "incomplete", "max_tokens"), name
            assert (got.text, len(got.calls)) == (row.say.text, len(row.say.calls)), name
            assert len(servers.bodies) == 1, name
            continue
        tools = {tool.__name__: tool for tool in make_tools(ran)}
        for tool, arguments in got.made:
            tools[tool](**arguments)
        check(row, (), ran, len(servers.bodies) > 1)
        assert not [line for line in servers.lines if "fault" in line], name


def test_a_call_in_text_becomes_native(servers, api, stream):
    servers.script(f"<think>Rain?</think>Let me look.\n{tagged('get_weather', city='Oslo')}")
    got = ask(servers.url, api, stream)
    assert (got.text.strip(), got.made) == ("Let me look.", [OSLO])
    assert got.reasoning.endswith("Rain?")
    assert (got.reason, got.tokens) == (WITH_CALLS.get(api, "stop"), (10, 5))
    assert servers.lines == ["mended: get_weather (found_in_text)"]


def test_values_are_mended_inside_valid_json(servers, api, stream):
    servers.script(Say("On it.", [("GetWeather", {"city": "Oslo", "days": "3"})]))
    got = ask(servers.url, api, stream)
    assert (got.text, got.made) == ("On it.", [("get_weather", {"city": "Oslo", "days": 3})])
    assert "Oslo" not in "".join(servers.lines)


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_good_call_keeps_its_id_and_text_beside_a_mended_one(servers, api, stream):
    written = '{ "city" :"Tromsø" }'
    servers.script(Say(calls=[("get_weather", written), ("get_weather", "{city: 'Rome'}")]))
    got = ask(servers.url, api, stream)
    assert got.calls == [("get_weather", written), ("get_weather", '{"city": "Rome"}')]
    assert got.ids == ["call_0", "call_1"]


def test_a_clean_reply_keeps_its_bytes(servers, api):
    say = Say('I will use get_weather(city="Oslo") for it.', [OSLO])
    servers.script(say)
    assert post(servers, api, False).read() == json.dumps(speak(api, say, False).body).encode()
    servers.script(say)
    assert ask(servers.url, api, True).text == say.text
    assert servers.lines == []


def test_an_answer_costs_one_request(servers, api, stream):
    answer = "If a < b, then:\n```python\nprint(a[0], {'name': 1})\n```\nSee get_weather"
    servers.script(answer)
    got = ask(servers.url, api, stream)
    assert (got.text, got.calls, got.reason) == (answer, [], PLAIN.get(api, "stop"))
    assert len(servers.bodies) == 1


def test_a_refusal_is_put_back_to_the_model(servers, api, stream):
    servers.script(Say("Looking.", [ROME, BAD]), Say("Sorry!", [ROME, OSLO]))
    got = ask(servers.url, api, stream)
    assert (got.text, got.made, got.tokens) == ("Looking.", [ROME, OSLO], (10, 10))
    first, second = servers.requests
    key = "input" if api == "responses" else "messages"
    assert second == first | {key: [QUESTION, *second[key][1:]]}
    told = json.dumps(second[key][-2:])
    assert "was not run, since another" in told
    assert "`city`" in told


def test_the_first_reply_is_sent_when_retries_fail(servers, api, stream):
    broken = f"Now.\n{tagged('format_disk')}"
    for first, text, calls in [(Say(calls=[BAD]), "", [BAD]), (broken, broken, [])]:
        servers.script(first, Say(calls=[("nope", {})]), Say(calls=[("nor", {})]), "Never asked.")
        got = ask(servers.url, api, stream)
        assert (got.text, got.made, got.tokens) == (text, calls, (10, 15))


@pytest.mark.parametrize("failure", [Raw({"error": "busy"}, 503), Events([], broken=True)])
def test_a_retry_that_breaks_leaves_the_first_reply(servers, api, stream, failure):
    servers.script(Say(calls=[BAD]), failure)
    assert ask(servers.url, api, stream).made == [BAD]
    assert servers.lines[-1].startswith("broken off")


@pytest.mark.parametrize(
    ("first", "second", "shown"),
    [
        ("", "It rains.", "It rains."),
        ("The weather:", "The weather: rain.", "The weather: rain."),
        ("The weather:", "It rains.", "The weather:\n\nIt rains."),
        (Say(calls=[BAD]), "Which city?", "Which city?"),
    ],
)
def test_an_answer_on_a_retry_is_shown_once(servers, api, stream, first, second, shown):
    servers.script(first, second)
    got = ask(servers.url, api, stream)
    assert (got.text, got.calls, got.reason) == (shown, [], PLAIN.get(api, "stop"))


@pytest.mark.parametrize("again", [None, "I only quoted the log."])
def test_a_doubtful_call_that_the_model_does_not_make_was_its_answer(servers, api, stream, again):
    text = f"The log shows\n{tagged('delete_files', path='/')}\nwhich is suspicious."
    servers.script(text, again or text)
    got = ask(servers.url, api, stream)
    assert (got.text, got.calls) == (text, [])


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        ("chat", {"parallel_tool_calls": False}),
        ("responses", {"parallel_tool_calls": False}),
        ("anthropic", {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}),
    ],
)
def test_a_client_that_takes_one_call_loses_none(servers, api, stream, fields):
    first = tagged("get_weather", city="Oslo")
    both = first + tagged("get_weather", city="Rome")
    servers.script(both, first, both, both, both)
    got = ask(servers.url, api, stream, **fields)
    assert (got.text, got.made) == ("", [OSLO])
    assert servers.lines[0].startswith("asked again")
    assert ask(servers.url, api, stream, **fields).made == [OSLO, ROME]


def test_a_loop_is_put_back_to_the_model(servers, api, stream):
    history, toolbox = [QUESTION], Toolbox(make_tools([]), max_repeats=None)
    for _ in range(10):
        history += toolbox.handle(speak(api, Say(calls=[OSLO]), False).body, history).messages
    servers.script(Say(calls=[OSLO]), "I am stuck.")
    for number, item in enumerate(history):  # The scripted model uses its items' ids again.
        item.update({"id": f"item_{number}"} if "id" in item else {})
    assert ask(servers.url, api, stream, messages=history).text == "I am stuck."
    assert servers.lines == ["asked again: get_weather (StuckError)"]


@pytest.mark.parametrize(
    ("api", "choice"),
    [
        ("chat", "required"),
        ("chat", {"type": "function", "function": {"name": "get_weather"}}),
        ("responses", {"type": "function", "name": "get_weather"}),
        ("anthropic", {"type": "any"}),
    ],
)
def test_tool_choice_insists_on_a_call(servers, api, stream, choice):
    servers.script("It may rain.", Say(calls=[OSLO]))
    assert ask(servers.url, api, stream, tool_choice=choice).made == [OSLO]


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": []},
        {"tool_choice": "none"},
        {"n": 2},
        {"tools": define("chat") * 2},
        {"tools": [{"type": "function", "function": {"name": "get_weather", "takes": {"a": 1}}}]},
    ],
)
def test_some_replies_are_not_read(servers, stream, fields):
    text = tagged("get_weather", city="Oslo")
    servers.script(speak("chat", Say(text), stream))
    assert ask(servers.url, "chat", stream, **fields).text == text


def test_a_call_that_ends_the_reasoning_counts_if_nothing_follows(servers, stream):
    thought = f"I need the weather.\n{tagged('get_weather', city='Oslo')}"
    for text, calls in [("", [OSLO]), ("No need.", [])]:
        reply = speak("chat", Say(text), stream)
        if stream:
            reply.events[0]["choices"][0]["delta"]["reasoning_content"] = thought
        else:
            reply.body["choices"][0]["message"]["reasoning_content"] = thought
        servers.script(reply)
        got = ask(servers.url, "chat", stream)
        assert (got.text, got.made, got.reasoning) == (text, calls, thought)


def test_responses_at_the_token_limit_are_cut_off_whatever_they_say(servers, stream):
    text = tagged("get_weather", city="Oslo")
    servers.script(text)
    got = ask(servers.url, "responses", stream, max_output_tokens=5)
    assert (got.text, got.calls) == (text, [])


def test_every_call_gets_a_distinct_id(servers):
    def entry(name, arguments):
        return {"id": "same", "function": {"name": name, "arguments": json.dumps(arguments)}}

    for reason in ("tool_calls", "length"):
        reply = completion(reason, tool_calls=[entry(*OSLO), entry(*ROME)])
        servers.script(Raw(reply))
        calls = json.load(post(servers, "chat", False))["choices"][0]["message"]["tool_calls"]
        assert calls[0]["id"] == "same" != calls[1]["id"]


def test_signatures_survive_a_mend(servers, stream):
    servers.script(*[tagged("get_weather", city="Oslo")] * 2)
    assert ask(servers.url, "anthropic", stream).raw.content[0].signature == SIGNATURE
    assert ask(servers.url, "responses", stream).raw.output[0].encrypted_content == SIGNATURE


def test_unknown_fields_pass_in_a_mended_stream(servers):
    events = [chunk(content="Hi ", mood="calm"), chunk(content=tagged("get_weather", city="Oslo"))]
    servers.script(Events([*events, chunk("stop") | {"timings": {"n": 1}}, "[DONE]"]))
    lines = post(servers, "chat", True).readlines()
    first, *_, last = read_events(lines)
    assert (first, last["timings"], lines[-2]) == (events[0], {"n": 1}, b"data: [DONE]\n")


def test_custom_and_hosted_tools_pass(servers, stream):
    patch = {"type": "custom_tool_call", "id": "ct", "call_id": "c", "name": "patch", "input": "*"}
    search = {"type": "web_search_call", "id": "ws", "status": "completed"}
    reply = speak("responses", Say(calls=[("GetWeather", OSLO[1])]), stream)
    (reply.events[-1]["response"] if stream else reply.body)["output"][1:1] = [search, patch]
    if stream:
        reply.events[3:3] = [
            {"type": f"response.output_item.{stage}", "item": item}
            for item in (search, patch)
            for stage in ("added", "done")
        ]
    servers.script(reply)
    tools = [*define("responses"), {"type": "custom", "name": "patch"}, {"type": "web_search"}]
    got = ask(servers.url, "responses", stream, tools=tools)
    assert [item.id for item in got.raw.output] == ["rs_1", "ws", "ct", "fc_0"]
    assert (got.made, servers.requests[0]["tools"]) == ([OSLO], tools)


@pytest.mark.parametrize("calls", [[], [OSLO]])
def test_a_custom_call_of_a_retry_is_delivered(servers, stream, calls):
    patch = {"type": "custom_tool_call", "call_id": "c", "name": "patch", "input": "*"}
    reply = speak("responses", Say(calls=calls), False)
    reply.body["output"].append(patch)
    servers.script(Say(calls=[BAD]), reply)
    tools = [*define("responses"), {"type": "custom", "name": "patch"}]
    got = ask(servers.url, "responses", stream, tools=tools)
    inputs = [item.input for item in got.raw.output if item.type == "custom_tool_call"]
    assert (got.made, inputs) == (calls, ["*"])


def test_a_custom_call_of_a_retry_ends_a_chat_reply_as_a_call(servers, stream):
    patch = {"id": "c", "type": "custom", "custom": {"name": "patch", "input": "*"}}
    servers.script(Say(calls=[BAD]), Raw(completion("tool_calls", tool_calls=[patch])))
    sent = post(servers, "chat", stream).read().decode()
    assert (sent.count(json.dumps(patch)[:-1]), "get_weather" in sent) == (1, False)
    assert '"finish_reason": "tool_calls"' in sent


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_only_allowed_tools_are_called(servers, api, stream):
    allowed = {"mode": "auto", "tools": define(api)[:1]}
    choice = {"type": "allowed_tools"} | ({"allowed_tools": allowed} if api == "chat" else allowed)
    servers.script(tagged("delete_files", path="/"), tagged("get_weather", city="Oslo"), "Hi.")
    assert ask(servers.url, api, stream, tool_choice=choice).made == [OSLO]
    assert ask(servers.url, api, stream, tool_choice=choice).text == "Hi."


def test_a_native_call_that_stands_in_the_text_too_is_sent_once(servers, api, stream):
    servers.script(Say(f"Now.\n{tagged('get_weather', city='Oslo')}", [OSLO]))
    got = ask(servers.url, api, stream)
    assert (got.text.strip(), got.made) == ("Now.", [OSLO])


def test_any_change_of_arguments_has_its_line(servers):
    servers.script(Say(calls=[("get_weather", {"city": "Oslo", "days": 2.0})]))
    assert ask(servers.url, "chat", False).calls[0][1] == '{"city": "Oslo", "days": 2}'
    assert servers.lines == ["mended: get_weather (arguments)"]


def test_what_only_the_last_event_of_responses_holds_is_sent(servers):
    first, *_, last = speak("responses", Say("Looking.", [OSLO]), True).events
    servers.script(Events([first, last]))
    got = ask(servers.url, "responses", True)
    assert (got.text, got.made, len(got.raw.output)) == ("Looking.", [OSLO], 3)


@pytest.mark.parametrize(
    "part",
    [
        {"type": "refusal", "refusal": "No."},
        {"type": "output_text", "text": "Rain.", "annotations": [{"type": "url_citation"}]},
    ],
)
def test_a_message_of_responses_keeps_its_fields(servers, part):
    reply = speak("responses", Say("Rain."), True)
    message = reply.events[-1]["response"]["output"][1]
    message.update(content=[part], phase="final_answer", status="completed")
    deltas = [event for event in reply.events if "delta" in event and "refusal" in part]
    servers.script(Events([event for event in reply.events if event not in deltas]))
    *_, done, last = read_events(post(servers, "responses", True))
    assert done["item"] == last["response"]["output"][1] == message


def test_anthropics_blocks_keep_their_order_and_citations(servers):
    """As llama.cpp does, this server closes all its blocks at the end."""
    citation = {"type": "web_search_result_location", "url": "u"}
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    text = {"type": "text", "text": ""}
    events = speak("anthropic", Say(), True).events
    first, last = events[:1], events[-2:]
    for index, (block, deltas) in enumerate(
        [
            (text, [{"type": "text_delta", "text": "I get"}]),
            (search, []),
            (text, [{"type": "citations_delta", "citation": citation}]),
        ]
    ):
        first.append({"type": "content_block_start", "index": index, "content_block": block})
        first += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        last.insert(index, {"type": "content_block_stop", "index": index})
    first.append(first[-1] | {"delta": {"type": "text_delta", "text": "rain."}})
    servers.script(Events(first + last))
    blocks = ask(servers.url, "anthropic", True).raw.to_dict(exclude_none=True)["content"]
    cited = text | {"text": "rain.", "citations": [citation]}
    assert blocks == [text | {"text": "I get"}, search, cited]


def test_a_call_of_a_tool_without_a_schema_passes(servers, stream):
    servers.script(Say(calls=[("bash", {"command": "ls"})]))
    tools = [*define("anthropic"), {"type": "bash_20250124", "name": "bash"}]
    assert ask(servers.url, "anthropic", stream, tools=tools).made == [("bash", {"command": "ls"})]
    assert len(servers.bodies) == 1
    servers.script(Say(calls=[("bash", {"command": "ls"}), BAD]), "Done.")
    ask(servers.url, "anthropic", stream, tools=tools)
    assert "since another" in servers.requests[1]["messages"][-1]["content"][0]["content"]


def test_a_hosted_tools_work_meets_tool_choice(servers):
    reply = speak("responses", Say("Rain."), False)
    reply.body["output"].insert(1, {"type": "web_search_call", "id": "ws"})
    servers.script(reply)
    assert ask(servers.url, "responses", False, tool_choice="required").text == "Rain."
    assert len(servers.bodies) == 1


def test_a_fault_of_our_own_passes_the_reply_on(servers, api, stream, monkeypatch):
    def fail(*_):
        raise RuntimeError("Oslo")

    monkeypatch.setattr(_request, "plan_turn", fail)
    servers.script(say := Say(tagged("get_weather", city="Rome"), [("GetWeather", OSLO[1])]))
    got = ask(servers.url, api, stream)
    assert (got.text, got.made) == (say.text, say.calls)
    assert servers.lines == ["fault: RuntimeError in fail"]
