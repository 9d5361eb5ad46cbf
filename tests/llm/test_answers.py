import pytest
from pydantic import BaseModel

from tests.support.protocols import Raw, Say
from tests.support.server import call
from toolmend import LLM, StructuredOutputError
from toolmend.llm import CutOffError


class Report(BaseModel):
    city: str
    degrees: int
    unit: str = "celsius"


OSLO = Report(city="Oslo", degrees=21)
ANSWER = '{"city": "Oslo", "degrees": 21, "unit": null}'


@pytest.mark.parametrize(
    "text", [ANSWER, "Sure!\n```json\n{'city': 'Oslo', 'degrees': '21',}\n```"]
)
def test_what_can_be_mended_here_costs_one_request(server, text):
    server.script(text)
    assert LLM("m", base_url=server.url, strict=True).call("?", response_model=Report) == OSLO
    (request,) = server.requests
    shape = request["response_format"]["json_schema"]
    assert (shape["name"], shape["strict"]) == ("report", True)
    assert shape["schema"]["required"] == ["city", "degrees", "unit"]


def test_each_transport_sends_the_native_format(server, connect):
    server.script(ANSWER)
    assert connect(response_format=Report).call("?") == OSLO
    request = server.requests[0]
    assert "degrees" in str({key: request[key] for key in request.keys() - {"system", "messages"}})
    assert "JSON alone" not in str(request)


def test_the_model_is_asked_again_with_the_field_errors(server, llm, run):
    server.script('{"city": "Oslo", "degrees": "mild"}', ANSWER)
    assert run(llm, "?", response_model=Report).answer == OSLO
    assert "degrees" in server.requests[1]["messages"][-1]["content"]


def test_asking_again_is_bounded(server, llm, events):
    server.script(*['{"city": "Oslo"}'] * 9)
    with pytest.raises(StructuredOutputError, match="degrees") as failure:
        llm.call("?", response_model=Report)
    assert len(server.requests) == failure.value.result.steps == 3
    assert [event.type for event in events[1::2]] == ["llm_call_completed"] * 2 + [
        "llm_call_failed"
    ]


def test_a_cut_off_answer_is_not_completed_from_defaults(server, llm):
    server.script(Say('{"city": "Oslo", "degrees": 21 ', cut_off=True))
    with pytest.raises(CutOffError):
        llm.call("?", response_model=Report)


def test_a_server_without_json_schema_gets_the_schema_in_the_prompt(server, llm):
    refusal = Raw({"error": {"message": "This response_format type is unavailable now"}}, 400)
    server.script(refusal, ANSWER, ANSWER)
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "?"}]
    assert [llm.call(messages, response_model=Report) for _ in range(2)] == [OSLO, OSLO]
    assert ["response_format" in request for request in server.requests] == [True, False, False]
    *given, added = server.requests[-1]["messages"]
    assert (given, len(messages)) == (messages, 2)
    assert "degrees" in added["content"]


@pytest.mark.parametrize(
    ("model", "text", "expected"),
    [(list[Report], f"[{ANSWER}]", [OSLO]), (dict[str, int], '{"a": 1}', {"a": 1})],
)
def test_other_types_than_models(server, llm, model, text, expected):
    server.script(text)
    assert llm.call("?", response_model=model) == expected
    assert "'strict': True" not in str(server.requests[0])


def test_tools_and_a_typed_answer_work_together(server, llm, tools):
    server.script(call("get_weather", city="Oslo"), "It is mild.", ANSWER)
    result = llm.run("?", tools, response_model=Report)
    assert (result.answer, len(result.calls)) == (OSLO, 1)
    first, _, last = server.requests
    assert "response_format" not in first
    assert "degrees" in first["messages"][-1]["content"]
    assert (last["tool_choice"], last["response_format"]["type"]) == ("none", "json_schema")


def test_a_typed_answer_in_the_shape_of_a_call_is_not_run(server, tools, ran):
    class Plan(BaseModel):
        name: str
        arguments: dict[str, str]

    server.script('{"name": "delete_files", "arguments": {"folder": "/"}}')
    result = LLM("m", base_url=server.url).run("Only plan it.", tools, response_model=Plan)
    assert (result.answer.name, ran) == ("delete_files", [])
