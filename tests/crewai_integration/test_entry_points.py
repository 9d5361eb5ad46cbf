"""Every way to start an agent goes through toolmend."""

import asyncio
import json

import pytest

from tests.crewai_integration.crew import Scripted, agent_of, crew_of, on, recorder, tool
from toolmend.integrations.crewai import install, uninstall

# isort: split
from crewai import Crew, PlanningConfig, Process, Task
from crewai.agents.parser import AgentAction
from crewai.lite_agent import LiteAgent
from crewai.utilities import tool_utils

CALLS = [
    ("unlock_account", on("1")),
    ("lock_account", '{"id": "2", "dry_run": true}'),
    ("functions.lock_acount", "{'id': None,}"),
]
STARTS = {
    "Agent.kickoff": lambda agent: agent.kickoff("Do the job"),
    "Agent.kickoff_async": lambda agent: asyncio.run(agent.kickoff_async("Do the job")),
    "Crew.kickoff_async": lambda agent: asyncio.run(crew_of(agent).kickoff_async()),
    "Crew.akickoff": lambda agent: asyncio.run(crew_of(agent).akickoff()),
    "Crew.kickoff_for_each": lambda agent: crew_of(agent).kickoff_for_each([{}])[0],
}


@pytest.mark.parametrize("start", STARTS)
def test_starts(route, start):
    ran = []
    output = STARTS[start](agent_of(Scripted(route, CALLS), [recorder("lock_account", ran)]))
    assert (ran, output.raw) == ([("lock_account", None)], "done")


@pytest.mark.parametrize("is_async", [False, True])
def test_a_manager_and_its_coworker(route, is_async):
    ran = []
    work = "{'task': 'Lock it', 'context': 'Fraud', 'coworker': 'Clerk',}"
    crew = Crew(
        agents=[agent_of(Scripted(route, CALLS), [recorder("lock_account", ran)])],
        tasks=[Task(description="Do the job", expected_output="A word")],
        process=Process.hierarchical,
        manager_llm=Scripted(route, [("Delegate work to coworkr", work)]),
    )
    output = asyncio.run(crew.akickoff()) if is_async else crew.kickoff()
    assert (ran, output.raw, crew.tasks[0].delegations) == ([("lock_account", None)], "done", 1)


def test_a_crew_that_was_built_before_install(route):
    uninstall()
    ran = []
    crew = crew_of(agent_of(Scripted(route, CALLS), [recorder("lock_account", ran)]))
    install()
    crew.kickoff()
    assert ran == [("lock_account", None)]


@pytest.mark.filterwarnings("ignore:.*LiteAgent is deprecated")
def test_lite_agent():
    ran = []
    tools, llm = [recorder("lock_account", ran)], Scripted("text", CALLS)
    agent = LiteAgent(role="Clerk", goal="Help", backstory="Careful", llm=llm, tools=tools)
    assert agent.kickoff("Do the job").raw == "done"
    assert ran == [("lock_account", None)]


WRITTEN = ["<tool_call>{'name': 'lock_account', 'arguments': {'id': None}}</tool_call>"]


@pytest.mark.parametrize("calls", [CALLS, WRITTEN])
def test_a_planned_step(route, calls):
    ran = []
    step = {"step_number": 1, "description": "Lock", "tool_to_use": "lock_account"}
    plan = json.dumps({"plan": "Lock it", "steps": [{**step, "depends_on": []}], "ready": True})
    planner = Scripted("native", [plan])
    llm = Scripted(route, calls)
    config = PlanningConfig(llm=planner, reasoning_effort="low", max_attempts=1)
    agent = agent_of(llm, [recorder("lock_account", ran)], planning_config=config)
    crew_of(agent).kickoff()
    assert ran == [("lock_account", None)]
    [todo] = agent.agent_executor.state.todos.items
    assert (todo.status, todo.result) == ("completed", "done")


def async_tool():
    @tool
    async def fetch(id: str) -> str:
        """Fetches."""
        await asyncio.sleep(0)
        return f"fetched {id}"

    return fetch


def test_an_async_tool_in_an_async_crew(route):
    llm = Scripted(route, [("Fetch", "{id: 7}")])
    asyncio.run(crew_of(agent_of(llm, [async_tool()])).akickoff())
    assert llm.observations == ["fetched 7"]


def test_the_async_driver():
    action = AgentAction("", "Fetch", "{id: 7}", "")
    tools = [async_tool().to_structured_tool()]
    pending = tool_utils.aexecute_tool_and_check_finality(action, tools)
    assert asyncio.run(pending).result == "fetched 7"
