"""A task's typed output."""

import asyncio

import pytest
from pydantic import BaseModel

from tests.crewai_integration.crew import Scripted, agent_of, recorder
from tests.crewai_integration.test_provider import llm_of, server  # noqa: F401

# isort: split
from crewai import Crew, Task


class Report(BaseModel):
    """The weather."""

    city: str
    degrees: int


OSLO = Report(city="Oslo", degrees=4)


def crew_for(agent, **output):
    return Crew(
        agents=[agent],
        tasks=[Task(description="Report", expected_output="JSON", agent=agent, **output)],
    )


@pytest.mark.parametrize("has_tools", [False, True])
@pytest.mark.parametrize("field", ["output_pydantic", "output_json"])
def test_a_slip_costs_no_request(server, has_tools, field):  # noqa: F811
    server.script('{"city": "Oslo", "degrees": 4,}')
    agent = agent_of(
        llm_of(server), [recorder("look", [])] * has_tools, respect_context_window=False
    )
    output = crew_for(agent, **{field: Report}).kickoff()
    assert (output.pydantic or output.json_dict) == (
        OSLO if field == "output_pydantic" else dict(OSLO)
    )
    assert len(server.requests) == 1
    if not has_tools:
        assert server.requests[0]["response_format"]["json_schema"]["name"] == "Report"


def test_on_the_text_route_and_in_async_code():
    agent = agent_of(Scripted("text", ["Final Answer: {city: 'Oslo', degrees: '4'}"]), [])
    assert asyncio.run(crew_for(agent, output_pydantic=Report).akickoff()).pydantic == OSLO


@pytest.mark.parametrize("has_tools", [False, True])
def test_a_value_that_pydantic_would_guess_is_asked_for_again(server, has_tools):  # noqa: F811
    server.script('{"city": "Oslo", "degrees": true}', *[OSLO.model_dump_json()] * 2)
    agent = agent_of(
        llm_of(server), [recorder("look", [])] * has_tools, respect_context_window=False
    )
    assert crew_for(agent, output_pydantic=Report).kickoff().pydantic == OSLO


def test_an_agents_own_kickoff():
    llm = Scripted("native", ["{'city': 'Oslo', 'degrees': 4}"])
    output = agent_of(llm, [recorder("look", [])]).kickoff("Report", response_format=Report)
    assert (output.pydantic, len(llm.requests)) == (OSLO, 1)
