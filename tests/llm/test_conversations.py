"""Non-answers are asked once, loops end, and each request is valid and only grows."""

import json
from itertools import pairwise

import pytest
from pydantic import BaseModel

from tests.support.protocols import Raw, Say, completion
from tests.support.server import OSLO, ROME, call, rejection
from toolmend import LLM, Image, StuckError, Tool, Toolbox, tool
from toolmend.llm import CutOffError, LLMUsageError, ProviderError, StepLimitError, result_of

NON_ANSWERS = {
    "empty": completion(content=""),
    "reasoning alone": completion(reasoning_content="Hm."),
    "reasoning in the text": completion(content="<think>Hm.</think>"),
    "cut off in its reasoning": completion("length", content="<think>Hm"),
    "a promised call": completion("tool_calls"),
    "a colon": completion(content="Let me look:"),
}


def user(text):
    return {"role": "user", "content": text}


@pytest.mark.parametrize("reply", NON_ANSWERS.values(), ids=NON_ANSWERS)
def test_a_non_answer_is_asked_again(server, llm, run, tools, reply):
    server.script(*[Raw(reply), "<think>Hm.</think>\nMild."] * 2)
    assert run(llm, "?", tools).answer == llm.call("?", tools) == "Mild."
    _, said, asked = server.requests[1]["messages"]
    assert (bool(said["content"]), asked["role"]) == (True, "user")


def test_only_once(server, connect):
    server.script("", "", Say(cut_off=True), Say(cut_off=True))
    result = connect().run("?")
    assert (result.answer, result.steps) == ("", 2)
    with pytest.raises(CutOffError, match="token limit"):
        connect().run("?")


def test_a_reply_that_only_paused_goes_on_within_max_steps(server, llm):
    server.script(*[Say("Searching.", reason="pause_turn")] * 2, "Found.")
    with pytest.raises(StepLimitError) as stopped:
        llm.run("?", max_steps=1)
    assert llm.run(stopped.value.result.messages).answer == "Found."


def test_a_loop_is_stopped_and_its_history_can_be_sent(server, llm, run, tools, ran):
    server.script(*[Say(calls=[OSLO])] * 6, "I give up.")
    with pytest.raises(StuckError) as stopped:
        run(llm, "?", Toolbox(tools, max_repeats=3), max_steps=50)
    kept = result_of(stopped.value)
    assert (len(ran), kept.steps, kept.messages) == (3, 6, stopped.value.messages)
    assert llm.run(kept.messages, tools).answer == "I give up."


@pytest.mark.parametrize("transport", ["chat", "responses"])
def test_any_slice_of_a_history_is_sent_validly_and_runs_nothing(server, tools, ran, transport):
    llm = LLM("m", base_url=server.url, transport=transport)
    server.script(Say(calls=[OSLO, ROME]), Say(calls=[OSLO]), "Mild.")
    history = llm.run("?", tools).messages
    for start in range(len(history)):
        for end in range(start + 1, len(history) + 1):
            server.script("One.", "Two.")  # The server checks each request.
            given = [*history[start:end], user("And now?")]
            assert (llm.run(given, tools).answer, llm.call(given, tools)) == ("One.", "Two.")
    assert len(ran) == 3


def mistral_template(request):
    roles = [message["role"] for message in request["messages"]]
    if {("tool", "user"), ("user", "user")} & set(pairwise(roles)):
        return rejection("Conversation roles must alternate user/assistant/user/assistant/...", 500)
    if any(len(message.get("tool_calls", ())) > 1 for message in request["messages"]):
        return rejection("This model only supports single tool-calls at once!")
    return "Fine."


def test_a_templates_demands_are_met_and_remembered(server, tools):
    llm = LLM("m", base_url=server.url, max_retries=0)
    server.script(Say(calls=[OSLO, ROME]), *[mistral_template] * 4)
    with pytest.raises(StepLimitError) as stopped:
        llm.run("?", tools, max_steps=1)
    history = [*stopped.value.result.messages, user("Be brief.")]
    result = llm.run(history, tools)
    assert (result.messages[:-1], len(server.requests)) == (history, 4)
    assert llm.run([*result.messages, user("Thanks.")], tools).answer == "Fine."
    assert server.requests[4]["messages"][:-2] == server.requests[3]["messages"]


def test_a_demand_on_responses_is_met_with_no_item_sent_twice(server, tools):
    demand = rejection("This model only supports single tool-calls at once!")
    server.script(Say(calls=[OSLO, ROME]), demand, "Mild.")
    assert LLM("m", base_url=server.url, transport="responses").run("?", tools).answer == "Mild."
    kinds = [item["type"] for item in server.requests[-1]["input"]]
    assert kinds == ["message", "reasoning", *["function_call", "function_call_output"] * 2]


def test_an_error_that_mending_does_not_end_is_raised_and_teaches_nothing(server, llm):
    server.script(*[rejection("System role not supported")] * 2, "Fine.")
    history = [{"role": "system", "content": "Be brief."}, user("?")]
    with pytest.raises(ProviderError, match="System role"):
        llm.run(history)
    llm.run(history)
    assert server.requests[2]["messages"] == history


class Report(BaseModel):
    degrees: int


def bind_to_conversation(server, reply):
    """Claude's rule: `tools`, the system prompt and the messages ahead of a thinking block stay."""

    def split(request):
        listed = next(request[key] for key in ("messages", "input", "contents") if key in request)
        heads = ("tools", "system", "system_instruction", "instructions")
        tools = request.get("toolConfig", {}).get("tools")
        return [tools, *map(request.get, heads)], listed

    def step(request):
        (head, messages), (old_head, old) = split(request), split(server.requests[-2:][0])
        if head != old_head or messages[: len(old)] != old:
            server.faults.append("The block is bound to a different conversation")
            return rejection(server.faults[-1])
        return reply

    return step


def test_a_request_only_grows(server, connect, stream):
    things = ["invoice", "lease", "photo", "badge"]
    box = Toolbox(
        Tool(f"{thing}_{n}", f"Acts on a {thing}.", None, lambda: "Done.")
        for thing in things
        for n in range(15)
    )
    script = [call("search_tools", query="lease"), call("call_tool", name="lease_3"), "", "Paid."]
    script += [call("photo_1"), "It is mild.", '{"degrees": 21}', call("badge_2"), "Bye."]
    server.script(*(bind_to_conversation(server, reply) for reply in script))
    history, answers = [{"role": "system", "content": "Be brief."}], []
    for text, model in ("Pay the invoice", None), ("Now a photo", Report), ("And a badge", None):
        # A new client and a stored history each time, as in a service.
        result = connect(stream=stream).run([*history, user(text)], box, model)
        history = json.loads(json.dumps(result.messages))
        answers.append(result.answer)
    assert (answers, server.steps) == (["Paid.", Report(degrees=21), "Bye."], [])


def test_a_resumed_run_is_not_told_the_schema_twice(server, llm, tools):
    server.script(Say(calls=[OSLO]), '{"degrees": 21}')
    with pytest.raises(StepLimitError) as stopped:
        llm.run("?", tools, Report, max_steps=1)
    llm.run(stopped.value.result.messages, tools, Report)
    assert json.dumps(server.requests[1]).count("JSON Schema") == 1


class Place(BaseModel):
    city: str


def screenshot() -> Image:
    return Image(b"\x89PNG\r\n\x1a\n", "image/png")


def forcing(name):
    return {"type": "function", "function": {"name": name}}


@pytest.mark.parametrize("answer_type", [Place, dict, str])
@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call>',
        '<think>Hm.</think><function=get_weather>{"city": "Oslo"}</function>',
        '[TOOL_CALLS]get_weather[ARGS]{"city": "Oslo"}',
        'Action: get_weather\nAction Input: {"city": "Oslo"}',
        '[get_weather(city="Oslo")]',
    ],
)
def test_a_call_that_would_fit_the_answers_type_is_a_call(
    server, llm, tools, ran, text, answer_type
):
    server.script(text, '{"city": "Rome"}')
    assert "Rome" in str(llm.run("?", tools, answer_type).answer)
    assert ran == ["Oslo"]


def test_a_call_after_a_typed_answer_runs_but_not_one_inside_it(server, llm, tools, ran):
    tagged = '<tool_call>{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call>'
    server.script(f'{{"city": "Rome"}}\n{tagged}', json.dumps({"city": tagged}))
    assert (llm.run("?", tools, Place).answer.city, ran) == (tagged, ["Oslo"])


def test_a_call_in_tags_is_not_previewed_as_the_answer(server, llm, tools):
    tagged = '<tool_call>{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call>'
    server.script(tagged, '<think>Hm.</think>{"city": "Rome"}')
    events = llm.stream("?", tools, Place)
    previews = [event.value for event in events if event.type == "partial_answer"]
    assert (previews[-1], "name" in str(previews)) == ({"city": "Rome"}, False)


@pytest.mark.parametrize("form", ["{}", "```json\n{}\n```", "<think>Hm.</think>\n{}", "Here: {}"])
def test_a_typed_answer_that_looks_like_a_call_does_not_run(server, llm, tools, ran, form):
    class Suggestion(BaseModel):
        name: str
        arguments: dict

    server.script(*[form.format('{"name": "get_weather", "arguments": {"city": "Oslo"}}')] * 2)
    assert (llm.run("?", tools, Suggestion).answer.name, ran) == ("get_weather", [])


@pytest.mark.parametrize("choice", ["required", forcing("refund")])
def test_a_forced_call_is_not_forced_again_on_resuming(server, choice):
    @tool(approval=True)
    def refund(order: int):
        return "Refunded."

    server.script(call("refund", order=1), "Done.", "Hello.")
    llm = LLM("m", base_url=server.url, tool_choice=choice)
    paused = llm.run("?", [refund])
    done = llm.run(paused.messages, [refund], approvals={paused.pending[0].id: True})
    llm.run([*done.messages, user("Again.")], [refund])
    assert [request["tool_choice"] for request in server.requests] == [choice, "auto", choice]


def test_a_run_that_is_carried_on_can_force_another_tool(server, llm, tools):
    server.script(Say(calls=[OSLO]), "Done.")
    with pytest.raises(StepLimitError) as stopped:
        llm.run("?", tools, max_steps=1)
    closer = LLM("m", base_url=server.url, tool_choice=forcing("delete_files"))
    closer.run(stopped.value.result.messages, tools)
    assert server.requests[1]["tool_choice"] == forcing("delete_files")


def test_a_searchable_toolbox_keeps_its_pins_and_gains_those_of_the_run(server, llm, tools):
    view = Toolbox([*tools, screenshot]).searchable(["delete_files"])
    server.script("Hello.", "Hello.")
    LLM("m", base_url=server.url, tool_choice=forcing("screenshot")).run("?", view)
    assert server.offered() == ["search_tools", "call_tool", "delete_files", "screenshot"]
    llm.run("The weather?", view, shortlist_above=1)
    assert server.offered() == ["search_tools", "call_tool", "delete_files"]
    with pytest.raises(LLMUsageError, match="use run"):
        llm.call("?", view, {"screenshot": screenshot})


def test_images_do_not_hide_a_loop_or_repeat_the_schema(server, llm):
    server.script(*[call("screenshot")] * 15)
    with pytest.raises(StuckError):
        llm.run("?", [screenshot], Place, max_steps=15)
    assert json.dumps(server.requests[-1]).count("JSON Schema") == 1


def test_images_that_the_server_took_are_not_blamed_later(server, tools):
    llm = LLM("m", base_url=server.url, max_retries=0)
    server.script(call("screenshot"), Say(calls=[OSLO]), rejection("Overloaded.", 500))
    with pytest.raises(ProviderError, match="Overloaded"):
        llm.run("?", [screenshot, *tools])
    server.script(call("screenshot"), call("screenshot"), rejection("Too many images."), "Done.")
    llm.run("?", [screenshot])
    taken, _, last = (request["messages"] for request in server.requests[-3:])
    assert last[: len(taken)] == taken
    assert "could not be shown" in last[-1]["content"]


@pytest.mark.parametrize(
    "refusal",
    [
        rejection("Item 'rs_1' not found. Items are not persisted when `store` is false.", 404),
        rejection("Item 'fc_0' was provided without its required 'reasoning' item."),
    ],
)
def test_items_that_the_server_has_forgotten_are_sent_without_ids(server, tools, refusal):
    server.script(Say("Looking.", [OSLO]), refusal, "Mild.")
    assert LLM("m", base_url=server.url, transport="responses").run("?", tools).answer == "Mild."
    items = server.requests[-1]["input"]
    assert [item["type"] for item in items[1:]] == [
        "message",
        "function_call",
        "function_call_output",
    ]
    assert not any("id" in item for item in items)


def test_a_programs_history_is_made_sendable_json(server, llm):
    from openai.types.chat import ChatCompletionMessageToolCall

    function = {"name": "read", "arguments": "{}"}
    made = ChatCompletionMessageToolCall(id="a", type="function", function=function)
    server.script("Hello.", "Hello.")
    result = llm.run([user("caf\udce9.txt"), {"role": "assistant", "tool_calls": [made]}])
    assert json.loads(json.dumps(result.messages))[:-1] == server.requests[0]["messages"]
    assert llm.call("caf\udce9.txt") == "Hello."


def test_so_is_a_request_that_is_searched_by(server, llm, tools):
    server.script("Hello.")
    assert llm.run("weather in caf\udce9", tools, shortlist_above=1).answer == "Hello."
    assert "get_weather" in server.offered()


def test_a_history_of_which_nothing_can_be_sent_is_an_error(server, llm):
    with pytest.raises(LLMUsageError, match="results without calls"):
        llm.run([{"role": "tool", "tool_call_id": "a", "content": "Mild."}])
    assert server.requests == []
