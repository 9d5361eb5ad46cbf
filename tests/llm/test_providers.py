"""The rules and faults of particular providers, with their own words for them."""

import asyncio
import copy
import json
import logging
import pickle
from enum import Enum
from typing import Annotated, Literal

import openai
import pytest
from pydantic import BaseModel, Field

from tests.support.protocols import Events, Raw, Say, chunk, completion
from tests.support.server import OSLO, call, rejection
from toolmend import LLM, Tool, Toolbox
from toolmend.llm import LLMUsageError, ProviderError, RefusalError, ToolCallError

openai_apis = pytest.mark.parametrize("protocol", ["chat", "responses"], indirect=True)
WIPE = ("delete_files", {})


class Report(BaseModel):
    city: Annotated[str, Field(pattern="^[A-Z]")]
    degrees: Annotated[int, Field(ge=-90)]


ANSWER = '{"city": "Oslo", "degrees": 21}'


def recording(ran, parameters):
    return Tool("act", "", parameters, lambda **arguments: ran.append(arguments))


def holding(**properties):
    return {"type": "object", "properties": properties}


@openai_apis
def test_strict_mode_forces_no_null_on_a_nullable_field(server, connect, ran):
    def obedient(request):
        sent = request["tools"][0].get("function", request["tools"][0])["parameters"]
        return call("act", {**dict.fromkeys(sent.get("required", ())), "id": 1, "name": "Ada"})

    text = {"type": "string"}
    schema = holding(id={"type": "integer"}, name=text, email={**text, "nullable": True})
    server.script(obedient, "Renamed.")
    connect(strict=True).run("Rename user 1.", [recording(ran, {**schema, "required": ["id"]})])
    assert ran == [{"id": 1, "name": "Ada"}]


@pytest.mark.parametrize(
    ("settings", "is_strict"),
    [
        ({"model": "gpt-6"}, True),
        ({"model": "m", "base_url": "https://a.openai.azure.com/openai/v1"}, True),
        ({"model": "m", "base_url": "http://127.0.0.1/v1?api-version=1"}, True),
        ({"model": "m", "base_url": "http://127.0.0.1/v1"}, False),
        ({"model": "m", "base_url": "http://127.0.0.1/v1", "transport": "responses"}, False),
        ({"model": "gpt-6", "strict": False}, False),
        ({"model": "anthropic/claude"}, False),
        ({"model": "azure/gpt-6"}, True),
        ({"model": "openai/gpt-6", "transport": "litellm"}, True),
        ({"model": "openai/m", "base_url": "http://127.0.0.1/v1", "transport": "litellm"}, False),
    ],
)
def test_only_openai_and_azure_are_strict_by_default(settings, is_strict):
    if "/" in settings["model"]:
        pytest.importorskip("litellm")
    assert LLM(**settings)._requests.tools.strict == is_strict  # Nothing is sent.


@pytest.mark.parametrize("strict", [True, False])
def test_no_reference_is_left_for_ollama_to_drop(server, strict):
    def plan(day: Enum("Day", {"MONDAY": "monday"}), report: Report) -> None: ...

    server.script("Hello.")
    LLM("m", base_url=server.url, strict=strict).run("?", [plan])
    sent = json.dumps(server.requests[0]["tools"][0]["function"]["parameters"]["properties"])
    assert ("$ref" in sent, "monday" in sent, "degrees" in sent) == (False, True, True)


@openai_apis
@pytest.mark.parametrize(
    ("schema", "arguments"),
    [
        (holding(tags={"type": "array"}), {"tags": [1]}),
        (holding(at={"type": "array", "prefixItems": [{"type": "number"}] * 2}), {"at": [1, 2]}),
        ({**holding(a={"type": "integer"}), "anyOf": [{"required": ["a"]}]}, {"a": 1}),
        (holding(size={"type": "string", "enum": ['5"', "a\nb"]}), {"size": '5"'}),
    ],
)
def test_no_schema_makes_openai_reject_the_request(server, connect, ran, schema, arguments):
    server.script(call("act", arguments), "Done.")
    connect(strict=True).run("?", [recording(ran, schema)])
    assert ran == [arguments]


@openai_apis
@pytest.mark.parametrize("route", ["run", "shortlist", "call"])
def test_a_fine_tuned_model_is_sent_no_bounds_and_they_still_hold(server, protocol, ran, route):
    llm = LLM("ft:gpt-4o:acme::1", base_url=server.url, transport=protocol, strict=True)
    tools = [recording(ran, Report)]
    server.script(call("act", city="Oslo", degrees=-300), ANSWER)
    if route == "call":
        with pytest.raises(ToolCallError):
            llm.call("act", tools, {"act": tools[0]}, Report)
    else:
        llm.run("act", tools, Report, shortlist_above=int(route == "run"))
    assert (ran, "act" in server.offered(0)) == ([], True)


@openai_apis
def test_nor_are_they_in_its_answers_format(server, protocol):
    server.script(ANSWER)
    llm = LLM("ft:gpt-4o:acme::1", base_url=server.url, transport=protocol, strict=True)
    llm.call("?", None, None, Report)
    assert '"strict": true' in json.dumps(server.requests[0])


def allowing(*names, mode="required", shape: Literal["chat", "responses"] = "chat"):
    if shape == "responses":
        tools = [{"type": "function", "name": name} for name in names]
        return {"type": "allowed_tools", "mode": mode, "tools": tools}
    tools = [{"type": "function", "function": {"name": name}} for name in names]
    return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": tools}}


@openai_apis
@pytest.mark.parametrize("shape", ["chat", "responses"])
def test_allowed_tools_go_with_every_request_in_its_shape(server, connect, protocol, tools, shape):
    server.script(Say(calls=[OSLO]), "Mild.")
    connect(tool_choice=allowing("get_weather", "absent", shape=shape)).run("?", tools)
    expected = [allowing("get_weather", mode=mode, shape=protocol) for mode in ("required", "auto")]
    assert [request["tool_choice"] for request in server.requests] == expected
    assert server.offered() == ["get_weather", "delete_files"]


@pytest.mark.parametrize("choice", [allowing("get_weather"), "none"], ids=["allowed", "none"])
def test_a_barred_tool_never_runs(server, connect, tools, ran, choice):
    server.script(Say(calls=[WIPE]), call("DeleteFiles"), "I may not.")
    result = connect(tool_choice=choice).run("?", tools)
    assert ([each.ok for each in result.calls], ran) == ([False, False], [])


@pytest.mark.parametrize("executes", [False, True])
def test_nor_does_call_run_or_return_it(server, tools, functions, ran, executes):
    server.script(Say(calls=[WIPE]))
    llm = LLM("m", base_url=server.url, tool_choice=allowing("get_weather"))
    with pytest.raises(ToolCallError, match="no tool named"):
        llm.call("?", tools, functions if executes else None)
    assert ran == []


@pytest.mark.parametrize("shortlist_above", [0, 1])
def test_nor_is_it_found_or_shortlisted(server, tools, ran, shortlist_above):
    server.script(call("search_tools", query="delete files"), Say(calls=[WIPE, OSLO]), "Done.")
    llm = LLM("m", base_url=server.url, tool_choice=allowing("get_weather"))
    llm.run("weather, delete", tools, shortlist_above=shortlist_above, pinned=["delete_files"])
    assert "delete_files" not in json.dumps(server.requests[1])
    assert ran == ["Oslo"]


def test_a_server_without_allowed_tools_is_offered_only_those(server, tools):
    server.script(rejection("tool_choice: unknown variant"), Say(calls=[OSLO]), "Mild.")
    LLM("m", base_url=server.url, tool_choice=allowing("get_weather")).run("?", tools)
    assert [request["tool_choice"] for request in server.requests[1:]] == ["required", "auto"]
    assert server.offered(1) == server.offered(2) == ["get_weather"]


def groq_failure(written):
    message = "Failed to call a function. Please adjust your prompt."
    return rejection(message, code="tool_use_failed", failed_generation=written)


TAGGED = '<function=get_weather>{"city": "Oslo",}</function>'


@pytest.mark.parametrize("written", [TAGGED, '{"name": "GetWeather", "arguments": {city: "Oslo"}}'])
def test_a_call_that_groq_rejects_is_mended(server, stream, run, tools, ran, written):
    failure = groq_failure(written)
    server.script(Events([failure.body]) if stream else failure, "Mild.")
    assert run(LLM("m", base_url=server.url, stream=stream), "?", tools).answer == "Mild."
    assert ran == ["Oslo"]


@pytest.mark.parametrize("model", ["groq/m", "openai/m"])
def test_through_litellm_too(server, stream, tools, ran, model):
    pytest.importorskip("litellm")
    whole = Raw({**completion(content="Mild."), "service_tier": "on_demand"})  # as Groq's has
    server.script(groq_failure(TAGGED), "Mild." if stream else whole)
    llm = LLM(model, base_url=server.url, api_key="k", transport="litellm", stream=stream)
    assert (llm.run("?", tools).answer, ran) == ("Mild.", ["Oslo"])


NAMELESS = """error parsing tool call: raw='{"name": "delete_files", "arguments": {}}}', err=odd"""
FRAGMENT = {"index": 0, "id": "a", "function": {"name": "delete_files", "arguments": "{}"}}


@pytest.mark.parametrize(
    ("failure", "told"),
    [
        (groq_failure("I would look at the weather."), "Failed to call"),
        (groq_failure('<function=delete_files>{"folder": "/srv/da'), "No tool was run"),
        (groq_failure('{"name": "delete_files", "arguments": {"folder": "/srv"'), "run"),
        (rejection("`/city`: expected string", code="tool_use_failed"), "expected string"),
        (rejection(NAMELESS, 500), "odd"),
        (Events([{"error": NAMELESS}]), "odd"),
        (Events([chunk(tool_calls=[FRAGMENT]), groq_failure(TAGGED).body]), "Failed to call"),
    ],
)
def test_otherwise_the_model_is_told(server, tools, ran, failure, told):
    server.script(failure, Say(calls=[OSLO]), "Mild.")
    llm = LLM("m", base_url=server.url, max_retries=0, stream=isinstance(failure, Events))
    result = llm.run("?", tools)
    assert ([each.ok for each in result.calls], ran) == ([False, True], ["Oslo"])
    assert told in server.requests[1]["messages"][-1]["content"]


def test_call_raises_it_as_a_failed_call(server, llm, tools):
    server.script(groq_failure("Hm."))
    with pytest.raises(ToolCallError, match="rejected your tool call"):
        llm.call("?", tools)


def test_commentary_is_no_part_of_the_answer_and_goes_back_with_its_phase(server):
    def said(phase, text):
        content = [{"type": "output_text", "text": text}]
        return {"type": "message", "role": "assistant", "phase": phase, "content": content}

    items = [said("commentary", "Let me think."), said("final_answer", "Mild.")]
    server.script(Raw({"output": items}), "Welcome.")
    llm = LLM("m", base_url=server.url, transport="responses")
    result = llm.run("?")
    llm.run([*result.messages, {"role": "user", "content": "Thanks."}])
    assert (result.answer, server.requests[1]["input"][1:3]) == ("Mild.", items)


@pytest.mark.parametrize(
    "item",
    [
        {"type": "custom_tool_call", "call_id": "a", "name": "sql", "input": "SELECT 1"},
        {"type": "computer_call", "call_id": "a"},
        {"type": "local_shell_call", "call_id": "a"},
        {"type": "apply_patch_call", "call_id": "a"},
        {"type": "mcp_approval_request", "id": "a"},
    ],
)
def test_an_item_that_waits_for_the_program_is_no_answer(server, tools, item):
    assert Toolbox(tools).handle({"output": [item]}).answer is None
    server.script(Raw({"output": [item]}))
    with pytest.raises(ProviderError, match=f"waits on {item['type']}"):
        LLM("m", base_url=server.url, transport="responses").run("?", tools)


def test_one_that_the_provider_ran_itself_holds_nothing_up(tools):
    items = [{"type": kind, "call_id": "a"} for kind in ("shell_call", "shell_call_output")]
    items += [{"type": "web_search_call"}, {"type": "message", "content": [{"text": "Mild."}]}]
    assert Toolbox(tools).handle({"output": items}).answer == "Mild."


def test_the_sdks_parsed_answer_is_not_sent_back(server):
    server.script(ANSWER, "Welcome.")
    with openai.OpenAI(base_url=server.url, api_key="k") as client:
        parsed = client.responses.parse(model="m", input=[], text_format=Report)
        messages = Toolbox([]).handle(parsed).messages
        assert client.responses.create(model="m", input=messages).output_text == "Welcome."


def test_a_propertys_name_is_sent_as_it_is_and_a_recursive_tool_is_not_strict_for_anthropic():
    tree = {**holding(**{"a b.c": {"type": "string"}, "é": {"$ref": "#"}}), "required": ["a b.c"]}
    box = Toolbox([recording([], tree)])
    (sent,) = box.definitions("anthropic", strict=True)
    assert ([*sent["input_schema"]["properties"]], sent.get("strict")) == (["a b.c", "é"], None)
    for strict in (False, True):
        parameters = box.definitions("chat", strict=strict)[0]["function"]["parameters"]
        assert [*parameters["properties"]] == ["a b.c", "é"]


@pytest.mark.parametrize("image", ["data:,", {"url": "data:,"}])
def test_responses_is_sent_the_images_of_a_tools_message(server, image):
    asked = {"id": "a", "type": "function", "function": {"name": "shot", "arguments": "{}"}}
    told = {"role": "tool", "tool_call_id": "a"}
    told["content"] = [{"type": "image_url", "image_url": image}]
    server.script("I see it.")
    history = [{"role": "assistant", "tool_calls": [asked]}, told]
    LLM("m", base_url=server.url, transport="responses").call(history)
    assert server.requests[0]["input"][-1]["content"][-1]["image_url"] == "data:,"


@pytest.mark.parametrize(
    ("protocol", "reason", "error"),
    [
        ("gemini", "UNEXPECTED_TOOL_CALL", ProviderError),
        ("gemini", "MISSING_THOUGHT_SIGNATURE", ProviderError),
        ("gemini", "TOO_MANY_TOOL_CALLS", ProviderError),
        ("chat", "repetition", ProviderError),
        ("chat", "sensitive", RefusalError),
        ("bedrock", "malformed_tool_use", ProviderError),
        ("bedrock", "a_new_reason", ToolCallError),
        ("anthropic", "a_new_reason", ToolCallError),
        ("gemini", "A_NEW_REASON", ToolCallError),
    ],
    indirect=["protocol"],
)
def test_a_bad_ending_is_seen_with_all_logging_off(
    server, connect, stream, tools, functions, ran, reason, error
):
    server.script(Say(calls=[WIPE], reason=reason))
    logging.disable()
    try:
        with pytest.raises(error, match=reason):
            connect(stream=stream).call("?", tools, functions)
    finally:
        logging.disable(logging.NOTSET)
    assert ran == []


def test_a_typed_answer_is_asked_for_again_beside_tools(server, connect, tools):
    server.script(Say(calls=[OSLO]), "It is mild.", ANSWER)
    assert connect().run("?", tools, Report).answer.degrees == 21


def test_a_server_that_ignores_the_format_is_shown_the_schema(server, llm):
    def ignorant(request):
        return ANSWER if "degrees" in request["messages"][-1]["content"] else "It is mild."

    server.script(*[ignorant] * 3)
    assert [llm.run("?", response_model=Report).steps for _ in range(2)] == [2, 1]


DEPLOYMENT = "/openai/deployments/chat"


@pytest.mark.parametrize("tail", ["", "/", "/chat/completions"])
def test_an_azure_url(server, run, tail):
    url = f"{server.url.removesuffix('/v1')}{DEPLOYMENT}{tail}?api-version=2024-10-21"
    server.script("Hello.")
    run(LLM("chat", base_url=url, api_key="azure-key", max_tokens=50), "?")
    assert server.paths == [f"{DEPLOYMENT}/chat/completions?api-version=2024-10-21"]
    assert server.headers[0]["api-key"] == "azure-key"
    assert server.requests[0].keys() == {"model", "messages", "max_completion_tokens"}


@pytest.mark.parametrize(
    ("query", "complaint", "taken"),
    [
        ("", "'max_tokens' is not supported. Use 'max_completion_tokens' instead.", "max_tokens"),
        ("?api-version=1", "Unrecognized request argument supplied: max_completion_tokens", ""),
    ],
)
def test_the_token_limit_takes_the_name_that_the_server_wants(server, query, complaint, taken):
    server.script(rejection(complaint), "Hello.", "Hello.")
    llm = LLM("m", base_url=server.url + query, max_tokens=50)
    assert [llm.call("?"), llm.call("?")] == ["Hello.", "Hello."]
    new = [request.get("max_completion_tokens") for request in server.requests]
    old = [request.get("max_tokens") for request in server.requests]
    assert ((old, new) if taken else (new, old)) == ([50, None, None], [None, 50, 50])


ENTRA = "eyJhbGciOiJub25lIn0.eyJzdWIiOiJ0ZXN0In0.c2lnbmVk"


def azure_client(server, kind=openai.AzureOpenAI):
    options = {"api_version": "2024-10-21", "azure_ad_token_provider": lambda: ENTRA}
    return kind(azure_endpoint=server.url.removesuffix("/v1"), max_retries=0, **options)


def test_a_users_own_client(server, run, stream, tools, ran):
    server.script(Say(calls=[OSLO]), "Mild.")
    with azure_client(server) as client:
        settings = {"stream": stream, "max_tokens": 50, "extra_headers": {"X-Team": "a"}}
        llm = LLM("chat", client=client, **settings)
        assert (run(copy.deepcopy(llm), "?", tools).answer, ran) == ("Mild.", ["Oslo"])
        assert not client.is_closed()
    assert server.paths[1] == f"{DEPLOYMENT}/chat/completions?api-version=2024-10-21"
    assert [server.headers[1][name] for name in ("Authorization", "X-Team")] == [
        f"Bearer {ENTRA}",
        "a",
    ]
    assert server.requests[1]["max_completion_tokens"] == 50
    with pytest.raises(TypeError, match="own client"):
        pickle.dumps(llm)


def test_an_async_client_keeps_its_settings_and_its_secrets(server):
    async def ask():
        async with azure_client(server, openai.AsyncAzureOpenAI) as client:
            with pytest.raises(LLMUsageError, match="async client"):
                LLM("chat", client=client).call("?")
            await LLM("chat", client=client).acall("?")

    server.script(rejection(f"{ENTRA} is busy", 429))
    with pytest.raises(ProviderError, match=r"\[redacted\] is busy"):
        asyncio.run(ask())
    assert len(server.requests) == 1


def test_a_misused_client_is_named(server):
    with pytest.raises(LLMUsageError, match="not dict"):
        LLM("m", client={})
    with azure_client(server) as client:
        with pytest.raises(LLMUsageError, match="neither"):
            LLM("m", client=client, api_key="k")
        with pytest.raises(LLMUsageError, match="transports only"):
            LLM("m", client=client, transport="litellm")


@pytest.mark.parametrize(
    ("run", "status", "requests"),
    [("sync", 400, 1), ("async", 401, 1), ("sync", 404, 1), ("sync", 503, 3), ("async", 503, 3)],
    indirect=["run"],
)
def test_only_a_passing_fault_is_sent_again(server, connect, run, status, requests):
    server.script(*[rejection("No.", status)] * 4)
    with pytest.raises(ProviderError) as failure:
        run(connect(), "?")
    assert (failure.value.status_code, len(server.requests)) == (status, requests)
