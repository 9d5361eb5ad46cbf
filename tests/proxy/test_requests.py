"""What the server is sent."""

import json

import pytest

from tests.proxy.clients import QUESTION, ask, define, post, send, write_request
from tests.proxy.servers import PATHS, Servers, speak
from tests.routes.table import make_tools, tagged
from tests.support.protocols import Raw, Say
from toolmend import Toolbox
from toolmend.proxy import _request

OSLO = ("get_weather", {"city": "Oslo"})


def make_history(api):
    reply = speak(api, Say(calls=[OSLO]), False).body
    return [QUESTION, *Toolbox(make_tools([])).handle(reply).messages]


def test_a_clean_request_keeps_its_bytes_and_headers(servers, api):
    request = write_request(api, False, make_history(api), unknown={"é": 1.10})
    body = json.dumps(request, indent=3, ensure_ascii=False).encode()
    servers.script("Hi.")
    send(f"{servers.url}{PATHS[api]}?beta=true&a=%2F", body, {"X-Api-Key": "k", "X-Odd": "1"})
    [received] = servers.received
    assert (servers.bodies, received.rel_url.raw_query_string) == ([body], "beta=true&a=%2F")
    assert (received.headers["X-Api-Key"], received.headers["X-Odd"]) == ("k", "1")
    assert received.headers["Accept-Encoding"] == "identity"


def test_broken_arguments_in_the_history_are_mended_the_same_each_time(servers):
    history = make_history("chat")
    history[1]["tool_calls"][0]["function"]["arguments"] = "{city: 'Oslo',}"
    servers.script("Hi.", "Hi.")
    for _ in range(2):
        ask(servers.url, "chat", False, messages=history)
    assert servers.bodies[0] == servers.bodies[1]
    assert servers.requests[0]["messages"] == make_history("chat")


def test_unsigned_thinking_reaches_the_client_and_goes_back_to_the_server(servers, stream):
    def unsign(say):
        reply = speak("anthropic", say, stream)
        for each in reply.events if stream else reply.body["content"]:
            holder = each.get("delta") or each.get("content_block") or each
            holder.update({"signature": ""} if "signature" in holder else {})
        return reply

    servers.script(unsign(Say(calls=[("get_weather", {})])), unsign(Say(calls=[OSLO])))
    blocks = ask(servers.url, "anthropic", stream).raw.to_dict(exclude_none=True)["content"]
    assert (blocks[0]["signature"], bool(blocks[0]["thinking"])) == ("", True)
    assert servers.requests[1]["messages"][1]["content"][0] == blocks[0]

    history = make_history("anthropic")
    history[1]["content"][0] = blocks[0]
    body = json.dumps(write_request("anthropic", False, history), indent=1).encode()
    servers.script("Hi.", "Hi.")
    send(servers.url + PATHS["anthropic"], body)
    post(servers, "anthropic", False, messages=history[:2])  # Its call is given a result.
    assert (servers.bodies[0], servers.requests[1]["messages"][:2]) == (body, history[:2])


def test_results_of_a_stored_response_are_kept(servers):
    servers.script(speak("responses", Say("Hi."), False))
    results = make_history("responses")[-1:]
    ask(servers.url, "responses", False, messages=results, previous_response_id="r0")
    assert servers.requests[0]["input"] == results


def go_on(servers, stream, response_id, *says, **fields):
    """Returns a response with this id, and the first request that the server got for it."""
    replies = [speak("responses", say, stream) for say in says]
    for event in replies[0].events if stream else [{"response": replies[0].body}]:
        event.get("response", {})["id"] = response_id
    servers.script(*replies)
    return ask(servers.url, "responses", stream, **fields).raw, servers.requests[0]


@pytest.mark.parametrize(
    "says",
    [[Say(tagged("get_weather", city="Oslo"))], [Say(calls=[("no", {})]), Say(calls=[OSLO])]],
)
def test_going_on_from_a_mended_response_sends_what_the_client_saw(servers, stream, says):
    got, _ = go_on(servers, stream, "mended", *says, previous_response_id="clean")
    call_id = got.output[-1].call_id
    result = {"type": "function_call_output", "call_id": call_id, "output": "Rain."}
    fields = {"messages": [result], "previous_response_id": "mended"}
    _, sent = go_on(servers, stream, "good", Say(calls=[OSLO]), **fields)
    first, *_, call, last = sent["input"]
    assert (sent["previous_response_id"], first, last) == ("clean", QUESTION, result)
    assert (call["call_id"], call["name"]) == (call_id, "get_weather")


def test_only_recent_mended_responses_that_are_stored_are_remembered(stream, monkeypatch):
    call = Say(tagged("get_weather", city="Oslo"))
    monkeypatch.setattr(_request, "MAX_REMEMBERED", 1)
    with Servers() as servers:
        go_on(servers, stream, "old", call)
        go_on(servers, stream, "new", call)
        go_on(servers, stream, "unstored", call, store=False)
        go_on(servers, stream, "good", Say(calls=[OSLO]))
        for name in ("old", "new", "unstored", "good"):
            _, sent = go_on(servers, stream, "last", Say("Hi."), previous_response_id=name)
            assert sent.get("previous_response_id", "new") == name
            assert (sent["input"] == [QUESTION]) == (name != "new")


def test_a_forgotten_response_is_continued_as_with_no_proxy(monkeypatch):
    monkeypatch.setattr(_request, "MAX_REMEMBERED", 0)
    with Servers() as servers:
        got, _ = go_on(servers, False, "old", Say(tagged("get_weather", city="Oslo")))
        result = {"type": "function_call_output", "call_id": got.output[-1].call_id, "output": "!"}
        request = write_request("responses", False, [result], previous_response_id="old")
        servers.script(error := Raw({"error": "No tool call found for function call output"}, 400))
        response = send(servers.url + PATHS["responses"], request)
        assert (servers.requests, response.status) == ([request], error.status)


def test_input_as_text_can_be_asked_again(servers):
    servers.script("", "Hi.")
    reply = json.load(post(servers, "responses", False, input="?"))
    assert reply["output"][-1]["content"][0]["text"] == "Hi."
    assert servers.requests[0]["input"] == servers.requests[1]["input"][0]["content"] == "?"


def test_a_templates_demand_is_remembered_for_its_model(servers, api, stream):
    key, model = "input" if api == "responses" else "messages", f"qwen {api} {stream}"
    history = [QUESTION, {"role": "system", "content": "Be brief."}]
    error = Raw({"error": {"message": "System message must be at the beginning."}}, 500)
    servers.script(error, "Hi.", "Hi.", "Hi.")
    for each in (model, model, "another"):
        assert ask(servers.url, api, stream, messages=history, model=each).text == "Hi."
    roles = [request[key][1]["role"] for request in servers.requests]
    assert roles == ["system", "user", "user", "system"]


def test_a_retry_meets_a_templates_demand_too(servers):
    error = Raw({"error": "This model only supports single tool-calls at once!"}, 500)
    servers.script(Say(calls=[OSLO, ("get_weather", {})]), error, Say(calls=[OSLO]))
    assert ask(servers.url, "chat", True, model="llama").made == [OSLO]
    roles = [message["role"] for message in servers.requests[-1]["messages"]]
    assert roles == ["user", "assistant", "tool", "assistant", "tool"]


def test_an_error_that_stays_reaches_the_client(servers):
    error = Raw({"error": {"message": "System message must be at the beginning."}}, 500)
    servers.script(error, error, error)
    response = post(servers, "chat", True, model="stubborn")
    assert (response.status, json.load(response), len(servers.bodies)) == (500, error.body, 2)
    history = [QUESTION, {"role": "system", "content": "Be brief."}]
    servers.script("Hi.")
    post(servers, "chat", False, model="stubborn", messages=history)
    assert servers.requests[0]["messages"] == history  # A rule that didn't help is forgotten.


def test_a_namespace_is_flat_for_the_server_only(servers, stream):
    custom = {"type": "custom", "name": "patch"}
    group = {"type": "namespace", "name": "mcp__sky", "tools": [*define("responses"), custom]}
    history = make_history("responses")
    history[-2]["namespace"] = "mcp__sky"
    flat = "mcp__sky__get_weather"
    for reply in (Say(calls=[(flat, OSLO[1])]), tagged(flat, city="Oslo")):
        servers.script(reply)
        got = ask(servers.url, "responses", stream, messages=history, tools=[group])
        assert (got.made, got.raw.output[-1].namespace) == ([OSLO], "mcp__sky")
    [sent] = servers.requests
    assert [tool["name"] for tool in sent["tools"]] == [flat, "mcp__sky__delete_files", "mcp__sky"]
    assert sent["tools"][-1]["tools"] == [custom]
    assert (sent["input"][-2]["name"], "namespace" in sent["input"][-2]) == (flat, False)


@pytest.fixture(scope="module")
def prompting():
    with Servers(tools_in_prompt=True) as running:
        yield running


def test_tools_in_the_prompt(prompting, api, stream):
    key = {"responses": "instructions", "anthropic": "system"}.get(api)
    history, fields = make_history(api), {key: "Be brief."} if key else {}
    history[:0] = [] if key else [{"role": "system", "content": "Be brief."}]
    prompting.script(tagged("get_weather", days=1), tagged("get_weather", city="Rome"))
    got = ask(prompting.url, api, stream, messages=history, **fields)
    assert (got.text, got.made) == ("", [("get_weather", {"city": "Rome"})])
    first, second = prompting.requests
    said = first.get("messages") or first["input"]
    system = first[key] if key else said[0]["content"]
    assert system.startswith("Be brief.\n\nYou can call")
    assert "delete_files" in system
    assert "tools" not in first
    assert [each["role"] for each in said[-3:]] == ["user", "assistant", "user"]
    assert "<tool_call>" in str(said[-2])
    assert "Rain in Oslo" in str(said[-1])
    assert (second.get("messages") or second["input"])[:-2] == said


@pytest.mark.parametrize("api", ["ollama", "chat"])
def test_tools_go_in_the_prompt_of_a_model_that_supports_none(servers, api, stream):
    model = f"gemma {api} {stream}"
    call = tagged("get_weather", city="Oslo")
    servers.script(Raw({"error": f"{model} does not support tools"}, 400), call, call)
    for _ in range(2):
        assert ask(servers.url, api, stream, model=model).made == [OSLO]
    assert ["tools" in request for request in servers.requests] == [True, False, False]
