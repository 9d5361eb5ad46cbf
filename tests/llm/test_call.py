import asyncio
import json
from types import SimpleNamespace

import pytest

from tests.support.protocols import Raw, Say, completion
from tests.support.server import OSLO, ROME, call
from toolmend import LLM, ArgumentsError, ToolDefinitionError, convert_tools_to_openai_schema
from toolmend.events import LLMCallType
from toolmend.llm import CutOffError, LLMUsageError, ProviderError, RefusalError, ToolCallError

TOO_MANY = [{"name": f"tool_{number}"} for number in range(129)]


def test_only_what_was_set_is_sent(server, llm):
    server.script("Hello.", "Hello again.")
    assert llm.call("Hi") == "Hello."
    assert server.requests[0] == {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    settings = {"temperature": 0, "max_tokens": 5, "reasoning_effort": "low", "top_k": 3}
    settings["response_format"] = {"type": "json_object"}
    LLM("m", base_url=server.url, additional_params={"seed": 1}, **settings).call("Hi")
    assert server.requests[1] == {**server.requests[0], **settings, "seed": 1}


def test_calls_are_returned_when_there_are_no_functions(server, llm, tools, ran):
    server.script(Say(calls=[OSLO]))
    function = {"name": "get_weather", "arguments": '{"city": "Oslo"}'}
    assert llm.call("?", tools) == [{"id": "call_0", "type": "function", "function": function}]
    assert ran == []


def test_one_call_gives_its_result_and_several_a_list(server, llm, tools, functions):
    server.script(Say(calls=[OSLO]), Say(calls=[OSLO, ROME]))
    assert llm.call("?", tools, functions) == "Oslo: 21 celsius"
    both = asyncio.run(llm.acall("?", tools, functions))
    assert both == ["Oslo: 21 celsius", "Rome: 21 celsius"]


@pytest.mark.parametrize("own_functions", [False, True])
def test_converted_tools_leave_forced_nulls_out(server, llm, tools, functions, own_functions):
    definitions, converted, _ = convert_tools_to_openai_schema(tools)
    server.script(call("get_weather", city="Oslo", unit=None))
    assert llm.call("?", definitions, functions if own_functions else converted).endswith("celsius")
    assert server.requests[0]["tools"] == definitions


@pytest.mark.parametrize("key", ["parameters", "input_schema"])
def test_a_written_definition_is_what_calls_are_checked_against(server, llm, key):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    definitions, functions = [{"name": "double", key: schema}], {"double": lambda n: n * 2}
    server.script(call("functions.Double", "{'n': '21',}"), call("double", n=1, dry_run=True))
    assert llm.call("?", definitions, functions) == 42
    assert server.requests[0]["tools"][0]["function"] == {"name": "double", "parameters": schema}
    with pytest.raises(ToolCallError, match="dry_run") as failure:
        llm.call("?", definitions, functions)
    assert isinstance(failure.value.__cause__, ArgumentsError)


def test_a_tool_without_a_function_is_not_taken_for_another(server, llm, ran):
    server.script(call("send_mesage"))
    definitions = [{"name": "send_mesage"}, {"name": "send_message"}]
    with pytest.raises(ToolCallError, match="no function named 'send_mesage'"):
        llm.call("?", definitions, {"send_message": lambda: ran.append(1)})
    assert ran == []


def test_a_failure_carries_the_other_results(server, llm, tools, functions, ran, events):
    server.script(Say(calls=[OSLO, ("delete_files", {}), ("fly", {}), ROME]))
    with pytest.raises(ToolCallError, match=r"2 of 4 calls failed.*read-only") as failure:
        llm.call("?", tools, functions)
    outputs = [result.output for result in failure.value.results]
    assert outputs == ["Oslo: 21 celsius", None, None, "Rome: 21 celsius"]
    assert ran == ["Oslo", "/", "Rome"]
    kinds = [event.type for event in events]
    assert {"tool_usage_error", "tool_selection_error"} <= set(kinds)
    assert [kind for kind in kinds if "llm" in kind] == ["llm_call_started", "llm_call_failed"]
    assert len({event.call_id for event in events}) == 1


def test_events_say_what_kind_of_call_it_was(server, llm, tools, functions, events):
    server.script("Hello.", Say(calls=[OSLO]))
    llm.call("Hi", from_agent=SimpleNamespace(id=7, role="guide"))
    llm.call("?", tools, functions)
    plain, with_tool = (event for event in events if event.type == "llm_call_completed")
    assert (plain.call_type, plain.response) == (LLMCallType.LLM_CALL, "Hello.")
    assert (plain.agent_id, plain.agent_role, plain.usage.total_tokens) == ("7", "guide", 15)
    assert (with_tool.call_type, with_tool.response) == (LLMCallType.TOOL_CALL, "Oslo: 21 celsius")
    assert [event.call_id for event in events] == [plain.call_id] * 2 + [with_tool.call_id] * 4
    assert plain.call_id != with_tool.call_id
    assert json.dumps([event.to_json() for event in events])


@pytest.mark.parametrize("arguments", ["", "{}", '{"folder": "/tmp"', '{"folder": "/tm'])
def test_a_cut_off_call_neither_runs_nor_is_returned(server, llm, tools, functions, ran, arguments):
    server.script(*[Say(calls=[OSLO, ("delete_files", arguments)], cut_off=True)] * 2)
    with pytest.raises(CutOffError, match="max_tokens"):
        llm.call("?", tools)
    with pytest.raises(CutOffError) as failure:
        llm.call("?", tools, functions)
    assert ran == ["Oslo"]
    assert [result.ok for result in failure.value.results] == [True, False]


def test_cut_off_prose_is_returned(server, llm):
    server.script(Say("Once upon a", cut_off=True))
    assert llm.call("A story, please.") == "Once upon a"


@pytest.mark.parametrize(
    ("body", "error", "words"),
    [
        (completion(refusal="I can't help."), RefusalError, "I can't help"),
        (completion("content_filter", content="Well"), RefusalError, "content_filter"),
        (completion("MALFORMED_FUNCTION_CALL"), ProviderError, "MALFORMED_FUNCTION_CALL"),
        (completion("error", content="Half"), ProviderError, "failed to finish"),
        ({"choices": [{"finish_reason": "content_filter"}]}, RefusalError, "content_filter"),
        ({"choices": [{"text": "Hi", "finish_reason": "stop"}]}, ProviderError, "message"),
        ({"choices": []}, ProviderError, "no choices"),
        ({"id": "r1"}, ProviderError, "no choices"),
        ({"choices": None, "error": {"message": "no credit"}}, ProviderError, "no credit"),
        ("<html>Sign in</html>", ProviderError, "check base_url"),
    ],
)
def test_a_reply_without_an_answer_is_a_clear_error(server, llm, body, error, words):
    server.script(Raw(body))
    with pytest.raises(error, match=words):
        llm.call("?")


@pytest.mark.parametrize(
    ("model", "transport", "is_sent"),
    [
        ("m", "chat", True),
        ("o3", "chat", False),
        ("gpt-6-luna", "chat", False),
        ("m", "responses", False),
    ],
)
def test_stop_holds_whether_or_not_it_can_be_sent(server, model, transport, is_sent):
    server.script("Thought\nObservation: made up")
    llm = LLM(model, base_url=server.url, transport=transport, stop="\nObservation:")
    assert llm.call("?") == "Thought"
    assert ("stop" in server.requests[0]) == is_sent


@pytest.mark.parametrize("status", [400, 500])
def test_a_server_that_rejects_stop_is_not_sent_it_again(server, status):
    server.script(Raw({"error": {"message": "Unsupported: 'stop'"}}, status), "a|b", "c|d")
    llm = LLM("m", base_url=server.url, stop=["|"], max_retries=0)
    assert [llm.call("?"), llm.call("?")] == ["a", "c"]
    assert ["stop" in request for request in server.requests] == [True, False, False]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda url: LLM("m", base_url="localhost:11434"), "base_url"),
        (lambda url: LLM("m", base_url=url, transport="grpc"), "transport"),
        (lambda url: LLM("m", base_url=url, max_tokens=1, max_completion_tokens=1), "not both"),
        (lambda url: LLM("m", base_url=url, n=2), "n must be 1"),
        (lambda url: LLM("m", base_url=url, response_format="json_object"), "response_format"),
        (lambda url: LLM("m", base_url=url, api_key="sk-a\nb"), "line break"),
        (lambda url: LLM("m", base_url=url, api_key=b"key"), "api_key"),
        (lambda url: LLM("m", base_url=url, timeout="30"), "timeout"),
        (lambda url: LLM(None, base_url=url), "model"),
        (lambda url: LLM("m", base_url=url).call("?", [len], [len]), "available_functions"),
        (lambda url: LLM("m", base_url=url).call("?", {"name": "a"}), "not one dict"),
        (lambda url: LLM("m", base_url=url).run("?", lambda: 1), "not one function"),
        (lambda url: LLM("m", base_url=url).run("?", [{"name": "a"}]), "no function to run"),
        (lambda url: LLM("m", base_url=url).call([]), "messages"),
        (lambda url: LLM("m", base_url=url).call(["Hi"]), "messages"),
        (lambda url: LLM("m", base_url=url).call("?", TOO_MANY), "max_tools"),
    ],
)
def test_a_programming_mistake_is_named_before_any_request(server, mistake, words):
    with pytest.raises(LLMUsageError, match=words):
        mistake(server.url)
    assert server.requests == []


@pytest.mark.parametrize(
    ("tools", "words"), [([{"function": {}}], "no name"), ([{"name": "a"}] * 2, "Two tools")]
)
def test_a_faulty_definition_is_named(llm, tools, words):
    with pytest.raises(ToolDefinitionError, match=words):
        llm.call("?", tools)


def test_settings_among_the_parameters_keep_their_meaning(server):
    server.script("A Day END")
    params = {"stop": "END", "stream": True, "timeout": 9, "extra_body": {"top_k": 3}}
    params["extra_headers"] = {"X-A": "a"}
    llm = LLM("m", base_url=server.url, default_headers={"X-B": "b"}, additional_params=params)
    assert llm.call("?") == "A Day "
    assert (server.headers[0]["X-A"], server.headers[0]["X-B"]) == ("a", "b")
    sent = server.requests[0].keys() - {"model", "messages"}
    assert sent == {"stop", "stream", "stream_options", "top_k"}


def test_callbacks_are_told_each_requests_usage(server, llm):
    told = []
    counter = SimpleNamespace(log_success_event=lambda response_obj, **_: told.append(response_obj))
    server.script("Hello.", "Hello.")
    llm.call("?", callbacks=[counter, object()])
    asyncio.run(llm.acall("?", callbacks=[counter]))
    assert [each["usage"].total_tokens for each in told] == [15, 15]


def test_another_frameworks_tool_may_be_the_function(server, llm):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    foreign = SimpleNamespace(name="Double It", args_schema=schema, run=lambda n: n * 2)
    definitions, _, by_name = convert_tools_to_openai_schema([foreign])
    server.script(call("double_it", n=21))
    assert llm.call("?", definitions, by_name) == 42


def test_a_tools_own_function_keeps_its_positional_parameters(server, llm):
    def double(n: int, /):
        return n * 2

    server.script(call("double", n=21))
    assert llm.call("?", [double], {"double": double}) == 42
