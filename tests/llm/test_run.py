import asyncio
import json
import pickle

import pytest

from tests.support.protocols import Raw, Say
from tests.support.server import OSLO, ROME, call
from toolmend import LLM, Tool, Toolbox, tool
from toolmend.llm import ProviderError, StepLimitError, VetoError


def echoed_calls(request):
    calls = [call for message in request["messages"] for call in message.get("tool_calls", [])]
    return [(call["function"]["name"], json.loads(call["function"]["arguments"])) for call in calls]


def test_results_and_refusals_go_back_until_the_model_answers(server, llm, run, tools, ran):
    question = [{"role": "user", "content": "Weather?"}]
    mistakes = [("fly.away", "[}"), ("get_weather", {}), ("delete_files", {})]
    server.script(Say(calls=mistakes), call("functions.GetWeather", "{city: 'Oslo',}"), "Mild.")
    result = run(llm, question, tools)
    assert (result.answer, result.steps, result.usage.total_tokens) == ("Mild.", 3, 45)
    assert [call.ok for call in result.calls] == [False, False, False, True]
    assert ran == ["/", "Oslo"]
    told = [message["content"] for message in result.messages if message["role"] == "tool"]
    for words, text in zip(["fly.away", "city", "read-only", "Oslo: 21"], told, strict=True):
        assert words in text
    assert echoed_calls(server.requests[-1]) == [("fly_away", {}), *mistakes[1:], OSLO]
    assert result.messages[:-1] == server.requests[-1]["messages"]
    assert len(question) == 1


def test_renamed_tools_map_back(server, llm):
    names = ["math.add", "math_add", "搜索"]
    tools = [Tool(name, "", None, lambda name=name: name) for name in names]
    server.script(lambda _: Say(calls=[(f"functions.{n}", "") for n in server.offered()]), "Done.")
    assert [call.output for call in llm.run("?", tools).calls] == names


def test_running_out_of_steps_keeps_the_work(server, llm, run, tools):
    server.script(Say(calls=[OSLO]), Say(calls=[ROME]), "Both are mild.")
    with pytest.raises(StepLimitError, match="max_steps=2") as stopped:
        run(llm, "?", tools, max_steps=2)
    kept = pickle.loads(pickle.dumps(stopped.value)).result
    assert (len(kept.calls), kept.usage.prompt_tokens) == (2, 20)
    assert run(llm, kept.messages, tools).answer == "Both are mild."


def test_a_provider_failure_keeps_the_work(server, llm, run, tools, events):
    server.script(Say(calls=[OSLO]), Raw({"error": {"message": "no such model"}}, 404))
    with pytest.raises(ProviderError, match=r"/v1.*no such model") as failure:
        run(llm, "?", tools)
    assert failure.value.status_code == 404
    assert failure.value.result.messages[-1]["content"] == "Oslo: 21 celsius"
    assert [event.type for event in events if event.call_id == events[0].call_id] == [
        "llm_call_started",
        "llm_call_completed",
        "tool_usage_started",
        "tool_usage_finished",
    ]
    assert [event.type for event in events[4:]] == ["llm_call_started", "llm_call_failed"]


def test_async_runs_a_replys_calls_in_order(server, llm, ran):
    async def edit(text: str, seconds: float):
        await asyncio.sleep(seconds)
        ran.append(text)

    calls = [("edit", {"text": "a", "seconds": 0.02}), ("edit", {"text": "b", "seconds": 0})]
    server.script(Say(calls=calls), "Done.")
    asyncio.run(llm.arun("?", [edit]))
    assert ran == ["a", "b"]


def test_read_only_neighbours_overlap(server, llm):
    arrived = {"a": asyncio.Event(), "b": asyncio.Event()}

    @tool(read_only=True)
    async def meet(me: str, other: str):
        arrived[me].set()
        await asyncio.wait_for(arrived[other].wait(), 5)
        return me

    pairs = [("meet", {"me": me, "other": other}) for me, other in ("ab", "ba")]
    server.script(Say(calls=pairs), "Met.")
    assert [call.output for call in asyncio.run(llm.arun("?", [meet])).calls] == ["a", "b"]


def test_one_llm_serves_many_tasks_and_event_loops(server, llm):
    async def three():
        return await asyncio.gather(*(llm.acall("?") for _ in range(3)))

    server.script(*["Yes."] * 6)
    assert asyncio.run(three()) + asyncio.run(three()) == ["Yes."] * 6


def only_oslo(calling):
    return calling.arguments == {"city": "Oslo"} or "Only Oslo, please."


async def only_oslo_async(calling):
    return None if calling.arguments == {"city": "Oslo"} else False


@pytest.mark.parametrize(("hook", "reason"), [(only_oslo, "Only Oslo"), (only_oslo_async, "")])
def test_before_call_can_veto(server, llm, run, tools, ran, hook, reason):
    server.script(Say(calls=[ROME, ("getWeather", "city='Oslo'")]), "Done.")
    result = run(llm, "?", tools, before_call=hook)
    assert ran == ["Oslo"]
    assert isinstance(result.calls[0].error, VetoError)
    assert f"did not run. {reason}".strip() in result.messages[2]["content"]


def test_a_forced_call_is_forced_only_once(server, tools):
    server.script(Say(calls=[OSLO]), "Mild.")
    LLM("m", base_url=server.url, tool_choice="required").run("?", tools)
    assert [request["tool_choice"] for request in server.requests] == ["required", "auto"]


def test_missing_braces_are_not_trusted_when_a_stop_sequence_may_have_cut_them(server, tools, ran):
    server.script(*[call("get_weather", '{"city": "Oslo"'), "Done."] * 2)
    assert LLM("m", base_url=server.url).run("?", tools).calls[0].ok
    assert not LLM("m", base_url=server.url, stop=",").run("?", tools).calls[0].ok
    assert ran == ["Oslo"]


def test_an_output_that_is_not_valid_unicode_is_still_sent(server, llm):
    server.script(call("listing"), "Done.")
    llm.run("?", [Tool("listing", "", None, lambda: "caf\udce9.txt")])
    assert server.requests[1]["messages"][-1]["content"] == r"caf\udce9.txt"


@pytest.mark.parametrize(
    "text",
    [
        'On it.\n<tool_call>\n{"name": "get_weather", "arguments": {"city": "Oslo"}}\n</tool_call>',
        '[TOOL_CALLS]get_weather[ARGS]{"city": "Oslo"}',
        "<function=get_weather><parameter=city>Oslo</parameter></function>",
        '{"name": "get_weather", "parameters": {"city": "Oslo"}}',
        '```json\n{"name": "get_weather", "arguments": {"city": "Oslo"}}\n```',
        '<think>The user wants weather.</think>\n[get_weather(city="Oslo")]',
        '```xml\n<tool_call>{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call>```',
    ],
)
def test_a_call_left_in_the_text_is_recovered(server, llm, tools, ran, text):
    server.script(text, "Mild.")
    assert llm.run("?", tools).answer == "Mild."
    assert ran == ["Oslo"]
    assert echoed_calls(server.requests[1]) == [OSLO]
    assert "Oslo" not in (server.requests[1]["messages"][1]["content"] or "")


@pytest.mark.parametrize(
    "text",
    [
        'plt.plot(xs, color="red")',
        'create_user(name="Ann")',
        '{"name": "deploy", "arguments": {"env": "prod"}}',
        '{"name": "Ann", "age": 30}',
        '{"name": "deploy", "arguments": {"env": "pro',
        '```python\ndelete_files(folder="/tmp")\n```',
        'I will write it down:\n```python\ndelete_files(folder="/tmp")\n```',
        'delete_files(folder="/tmp")\n\nThat line removes everything there, so take care.',
        'It is mild; I used get_weather(city="Oslo") to find out.',
    ],
)
def test_an_answer_that_looks_like_a_call_stays_an_answer(server, llm, tools, ran, text):
    server.script(text)
    result = llm.run("?", tools)
    assert (result.answer, result.calls, ran) == (text, [], [])


@pytest.mark.parametrize(
    "text",
    [
        'I will look that up.\nget_weather(city="Oslo")',
        'Here is the function call that does it:\n\ndelete_files(folder="/tmp")',
        'Let me know if this works:\ndelete_files(folder="/tmp")',
        'get_weather(city="Oslo")\nreads, whereas this one writes\ndelete_files(folder="/tmp")',
        'This clears the folder:\n\n```\ndelete_files(folder="/tmp")\n```',
        'Write:\n```xml\n<tool_call>{"name": "delete_files", "arguments": {}}</tool_call>\n```',
        'Here is the request body:\n{"name": "delete_files", "arguments": {"folder": "/"}}',
    ],
)
def test_in_doubt_the_model_is_asked_once_and_a_repeat_is_its_answer(server, llm, tools, ran, text):
    server.script(text, text)
    result = llm.run("?", tools)
    assert (result.answer, [call.ok for call in result.calls], ran) == (text, [False], [])


def test_nothing_is_recovered_without_tools_on_offer(server, llm):
    text = '<tool_call>{"name": "get_weather", "arguments": {}}</tool_call>'
    server.script(text)
    assert llm.run("?").answer == text


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Say('<tool_call>{"name": "fly", "arguments": {}}</tool_call>'), "fly"),
        (Say("get_weather(city=home.city)"), "No tool was run"),
        (Say('<tool_call>{"name": "delete_files", "arguments": {"fol', cut_off=True), "No tool"),
        (Say('[delete_files(folder="/tm', cut_off=True), "No tool was run"),
    ],
)
def test_a_faulty_call_in_the_text_is_refused_to_the_model(server, llm, tools, ran, reply, words):
    server.script(reply, "Sorry.")
    assert [call.ok for call in llm.run("?", tools).calls] == [False]
    assert words in server.requests[1]["messages"][-1]["content"]
    assert "delete_files" not in json.dumps(server.requests[1]["messages"][1])
    assert ran == []


def test_nothing_is_recovered_when_calls_are_forbidden(server, tools, ran):
    server.script('get_weather(city="Oslo")')
    result = LLM("m", base_url=server.url, tool_choice="none").run("?", tools)
    assert (result.answer, ran) == ('get_weather(city="Oslo")', [])


def test_a_forced_tool_is_offered_and_chosen_under_the_name_that_is_sent(server):
    tools = [Tool(name, "", None, dict) for name in ("math.add", "math.subtract")]
    choice = {"type": "function", "function": {"name": "math.add"}}
    server.script(call("math_add"), "Done.")
    result = LLM("m", base_url=server.url, tool_choice=choice).run("?", tools, shortlist_above=1)
    assert server.offered(0) == ["search_tools", "call_tool", "math_add"]
    assert server.requests[0]["tool_choice"]["function"] == {"name": "math_add"}
    assert (result.calls[0].tool_name, result.calls[0].repairs) == ("math.add", ())


def test_what_is_sent_follows_an_edited_schema_and_no_edited_definition(server, llm, tools):
    schema = {"type": "object", "properties": {"a": {"type": "string"}}}
    listed = [Tool("act", "", schema, dict), tools[0]]
    server.script("One.", "Two.")
    llm.run("?", listed)
    schema["properties"]["b"] = {"type": "integer"}
    Toolbox(tools).definitions("chat")[0]["function"]["parameters"]["properties"].clear()
    llm.run("?", listed)
    sent = [[*each["function"]["parameters"]["properties"]] for each in server.requests[1]["tools"]]
    assert sent == [["a", "b"], ["city", "unit"]]
