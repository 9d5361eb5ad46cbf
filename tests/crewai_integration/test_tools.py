"""toolmend's tools in an agent, CrewAI's MCP tools, the cache and checkpoints."""

import json
from datetime import date
from decimal import Decimal

import pytest

from tests.crewai_integration.crew import Scripted, agent_of, crew_of, kickoff, on, recorder
from toolmend import Injected, Tool, Toolbox, tool
from toolmend.integrations.crewai import agent_tools, install, toolbox_tools, uninstall


@pytest.mark.parametrize("is_installed", [True, False])
def test_toolmends_tools_in_an_agent(route, ran, is_installed):
    @tool(max_output=100)
    def book(day: date, user: Injected[int], nights: int = 1):
        """Books a room."""
        ran.append((day, user, nights))
        return "x" * 999

    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    tools = [book, Tool("count", "", schema, lambda n: ran.append(n))]
    tools.append(Tool("pay", "Pays.", None, lambda: ran.append("paid"), approval=True))
    if not is_installed:
        uninstall()
    calls = [
        ("book", '{"day": "2030-01-02", "nights": "2"}'),
        ("count", '{"n": "3"}'),
        ("pay", "{}"),
    ]
    llm = kickoff(route, agent_tools(tools, context={"user": 7}), *calls)
    assert ran == [(date(2030, 1, 2), 7, 2), 3]
    assert "cut here" in llm.observations[0]
    assert "needs approval" in llm.observations[2]
    shown = json.dumps(llm.requests[0]["tools"] or llm.requests[0]["messages"][0]["content"])
    assert "nights" in shown
    assert '"user' not in shown


def test_their_types_decide_what_a_value_means(route, ran):
    def price(amount: Decimal):
        """Sets a price."""
        ran.append(str(amount))

    kickoff(route, agent_tools([price]), ("price", '{"amount": 1.10}'))
    assert ran == ["1.10"]


@pytest.mark.parametrize("make", [agent_tools, toolbox_tools])
def test_checkpoints_are_written(make, tmp_path):
    from crewai import CheckpointConfig
    from crewai.events import crewai_event_bus

    agent = agent_of(Scripted("native"), make(Toolbox([Tool("ping", "Pings.", None, dict)])))
    crew_of(agent, checkpoint=CheckpointConfig(location=str(tmp_path))).kickoff()
    crewai_event_bus.flush()
    assert [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_never_cached_tool_is_not_answered_from_the_cache(route, ran):
    never = recorder("show", ran, cache_function=lambda arguments, result: False)
    llm = Scripted(route, [("show", on("1")), ("keep", on("1"))])
    agent = agent_of(llm, [never, recorder("keep", ran)], cache=True)
    crew = crew_of(agent, cache=True)
    for name in ("show", "keep"):
        crew._cache_handler.add(tool=name, input=on("1"), output="another tool's result")
    crew.kickoff()
    assert ran == [("show", "1")]
    assert llm.observations[1] == "another tool's result"


@pytest.mark.parametrize(
    ("schema", "arrives"),
    [
        (None, True),
        ({"type": "object"}, True),
        (
            {
                "type": "object",
                "properties": {"a": {"type": "integer"}},
                "additionalProperties": True,
            },
            True,
        ),
        ({"type": "object", "properties": {}, "additionalProperties": False}, False),
    ],
)
def test_an_mcp_tool_with_an_open_schema_gets_its_arguments(route, ran, schema, arrives):
    from crewai.mcp.tool_resolver import MCPToolResolver
    from crewai.tools.mcp_native_tool import MCPNativeTool

    class Recording(MCPNativeTool):
        async def _run_async(self, **arguments):
            ran.append(arguments)
            return "sent"

    model = schema and MCPToolResolver._json_schema_to_pydantic("find", schema)
    mcp_tool = Recording(list, "find", {"description": "Finds.", "args_schema": model}, "shop")
    kickoff(route, [mcp_tool], ("shop_find", '{"a": 1, "colour": "red"}'))
    assert ran == [{"a": 1, "colour": "red"}] * arrives


@pytest.mark.parametrize(("drop", "runs"), [(True, []), ("all", [("wipe", "1")])])
def test_crewais_filter_of_arguments_is_opt_in(route, ran, drop, runs):
    install(drop_undeclared=drop)
    kickoff(route, [recorder("wipe", ran)], ("wipe", '{"id": "1", "pattern": "*.tmp"}'))
    assert ran == runs


def test_a_tools_exception_loses_its_secret(route):
    from crewai.tools import tool

    @tool
    def fetch() -> str:
        """Fetches."""
        raise OSError("postgres://app:hunter2hunter2@db/shop is down")

    [told] = kickoff(route, [fetch], ("fetch", "{}")).observations
    assert ("is down" in told, "hunter2" in told) == (True, False)
