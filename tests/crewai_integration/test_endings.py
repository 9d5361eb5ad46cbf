"""Replies that reached the token limit, through CrewAI's own OpenAI client."""

import pytest

from tests.crewai_integration.crew import DONE, agent_of, crew_of, on, recorder
from tests.crewai_integration.test_provider import llm_of, server  # noqa: F401
from tests.support.protocols import Say


@pytest.mark.parametrize("stream", [False, True])
def test_the_last_native_call_does_not_run(server, ran, stream):  # noqa: F811
    server.script(Say(calls=[("wipe", on("1")), ("wipe", on("2"))], cut_off=True), "done")
    agent = agent_of(
        llm_of(server, stream=stream), [recorder("wipe", ran)], respect_context_window=False
    )
    assert (crew_of(agent).kickoff().raw, ran) == ("done", [("wipe", "1")])
    assert any("token limit" in str(each["content"]) for each in server.requests[-1]["messages"])


@pytest.mark.parametrize("cut_off", [False, True])
def test_nor_does_an_action(server, ran, monkeypatch, cut_off):  # noqa: F811
    llm = llm_of(server)
    monkeypatch.setattr(type(llm), "supports_function_calling", lambda _: False)
    server.script(Say(f"Thought: go\nAction: wipe\nAction Input: {on('1')}", cut_off=cut_off), DONE)
    crew_of(agent_of(llm, [recorder("wipe", ran)], respect_context_window=False)).kickoff()
    assert ran == [("wipe", "1")] * (not cut_off)
