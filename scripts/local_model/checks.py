"""What `run.py` asks of the real model. It is tiny, so this tests the protocol, not its wits."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Literal

import openai
import pytest
from pydantic import BaseModel

from toolmend import LLM, Image, Toolbox, event_bus, tool
from toolmend.events import LLMStreamChunkEvent
from toolmend.llm import CutOffError, ProviderError, StepLimitError

CALL = {"name": "get_weather", "arguments": json.dumps({"city": "Oslo", "unit": "celsius"})}
# Without a worked call in the history, a model of this size answers in prose.
QUESTION = [
    {"role": "user", "content": "What is the weather in Oslo, in celsius?"},
    {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": CALL}]},
    {"role": "tool", "tool_call_id": "1", "content": "4 degrees and windy"},
    {"role": "assistant", "content": "It is 4 degrees and windy in Oslo."},
    {"role": "user", "content": "What is the weather in Madrid, in celsius?"},
]
QUESTION_AS_ITEMS = [
    QUESTION[0],
    {"type": "function_call", "call_id": "1", **CALL},
    {"type": "function_call_output", "call_id": "1", "output": QUESTION[2]["content"]},
    {"type": "message", **QUESTION[3]},
    QUESTION[4],
]


class Weather(BaseModel):
    city: str
    degrees: int


def model(max_tokens=80, **settings):
    url = os.environ["LLM_BASE_URL"]
    return LLM("smollm2", base_url=url, temperature=0, max_tokens=max_tokens, **settings)


@pytest.fixture
def cities():
    return []


@pytest.fixture
def tools(cities):
    def get_weather(city: str, unit: Literal["celsius", "fahrenheit"]) -> str:
        """Get the weather in a city."""
        cities.append(city)
        return "31 degrees and sunny"

    return [get_weather]


@pytest.mark.parametrize("transport", ["chat", "responses"])
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_tool_call(tools, cities, transport, stream):
    chunks = []
    with event_bus.scoped_handlers():
        event_bus.on(LLMStreamChunkEvent)(lambda _, event: chunks.append(event))
        result = model(transport=transport, stream=stream).run(QUESTION, tools)
    assert cities == ["Madrid"]
    assert "31" in result.answer
    assert result.usage.total_tokens > 0
    assert (sum(bool(chunk.tool_call) for chunk in chunks) > 1) == stream


@pytest.mark.parametrize("transport", ["chat", "responses"])
def test_stream(tools, cities, transport):
    events = list(model(transport=transport).stream(QUESTION, tools))
    previews = [event.arguments for event in events if event.type == "partial_call"]
    result = events[-1].result
    assert cities == ["Madrid"]
    assert len(previews) > 2
    assert previews[-1] == result.calls[0].arguments
    assert "".join(event.text for event in events if event.type == "text").endswith(result.answer)


def test_a_closed_stream_runs_nothing(tools, cities):
    events = model().stream(QUESTION, tools)
    next(event for event in events if event.type == "partial_call")
    events.close()
    assert model(4).call("Say hello.")  # The server has one slot, which is free again.
    assert cities == []


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("provider", ["chat", "responses"])
def test_handle(tools, cities, provider, stream):
    toolbox = Toolbox(tools)
    settings = {"model": "smollm2", "temperature": 0, "stream": stream}
    settings["tools"] = toolbox.definitions(provider)

    def ask(history):
        if provider == "chat":
            return client.chat.completions.create(messages=history, max_tokens=80, **settings)
        return client.responses.create(input=history, max_output_tokens=80, **settings)

    history = QUESTION if provider == "chat" else QUESTION_AS_ITEMS
    with openai.OpenAI(base_url=os.environ["LLM_BASE_URL"], api_key="none") as client:
        called = toolbox.handle(ask(history))
        answered = toolbox.handle(ask([*history, *called.messages]))
    assert cities == ["Madrid"]
    assert "31" in answered.answer


def test_a_paused_run_resumes(tools, cities):
    held = [tool(tools[0], approval=True)]
    paused = model().run(QUESTION, held)
    assert cities == []
    messages = json.loads(json.dumps(paused.messages))
    assert "31" in model().run(messages, held, approvals={paused.pending[0].id: True}).answer
    assert cities == ["Madrid"]


@pytest.mark.parametrize("transport", ["chat", "responses"])
def test_a_model_without_vision_gets_a_results_text(transport):
    def get_weather(city: str, unit: Literal["celsius", "fahrenheit"]) -> list:
        """Get the weather in a city."""
        return ["31 degrees and sunny", Image(b"\x89PNG\r\n\x1a\n", "image/png")]

    assert "31" in model(transport=transport).run(QUESTION, [get_weather]).answer


def test_typed_answer():
    answer = model().call(
        "It is 31 degrees in Madrid. Report that as JSON.", response_model=Weather
    )
    assert answer == Weather(city="Madrid", degrees=31)


def test_tool_call_then_typed_answer(tools, cities):
    result = model().run(QUESTION, tools, response_model=Weather)
    assert cities == ["Madrid"]
    # Which of the history's two reports it gives is a matter of wits.
    assert result.answer in (Weather(city="Madrid", degrees=31), Weather(city="Oslo", degrees=4))


@pytest.mark.parametrize("max_tokens", [8, 24], ids=["in the name", "in the arguments"])
@pytest.mark.parametrize("transport", ["chat", "responses"])
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_cut_off_call_does_not_run(tools, cities, max_tokens, transport, stream):
    llm = model(max_tokens, transport=transport, stream=stream)
    with pytest.raises(CutOffError):
        llm.call(QUESTION, tools, {"get_weather": tools[0]})
    assert cities == []


def test_history_with_a_cut_off_call_is_accepted(tools, cities):
    with pytest.raises(StepLimitError) as stopped:
        model(24).run(QUESTION, tools, max_steps=1)
    assert cities == []
    assert not stopped.value.result.calls[0].ok
    assert model().call(stopped.value.result.messages, tools)


def test_the_example():
    example = Path(__file__).parents[2] / "examples" / "llm_weather.py"
    command = [sys.executable, example, "smollm2", os.environ["LLM_BASE_URL"]]
    output = subprocess.check_output(command, text=True)
    assert "get_temperature({'city': 'Lisbon'}) -> 24 degrees" in output
    assert "Reading(city='Lisbon', degrees=24)" in output


def test_oversized_prompt_names_the_cause():
    with pytest.raises(ProviderError, match="context size"):
        model().call("word " * 5000)
