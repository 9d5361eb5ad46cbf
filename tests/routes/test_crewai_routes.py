"""The table through a real CrewAI agent, on both its routes."""

import pytest

from tests.crewai_integration.conftest import installed, uninstalled_at_last  # noqa: F401
from tests.crewai_integration.crew import Scripted, agent_of
from tests.routes.table import ROWS, TYPED_ROWS, check, make_tools, make_typed_tools
from toolmend import event_bus
from toolmend.events import ToolUsageEvent

# A scripted model can't say why its reply ended: tests/crewai_integration has that.
WHOLE = {name: row for name, row in ROWS.items() if name != "closed at the token limit"}
WHOLE |= TYPED_ROWS


@pytest.mark.parametrize("route", ["text", "native"])
@pytest.mark.parametrize("row", WHOLE.values(), ids=WHOLE)
def test_agent(row, route, ran):
    from crewai.tools import tool

    calls = row.say.calls
    reply = row.say.text or (calls if route == "native" else calls[0])
    tools = make_typed_tools(ran) if row in TYPED_ROWS.values() else make_tools(ran)
    agent = agent_of(Scripted(route, [reply]), list(map(tool, tools)))
    heard = []
    with event_bus.scoped_handlers():
        event_bus.on(ToolUsageEvent, lambda _, event: heard.append(event.type))
        agent.kickoff("Do the job")
    policy = ("drop_undeclared", *["first_call_only"] * (route == "text"))
    check(row, policy, ran, any("error" in kind for kind in heard))
    assert heard.count("tool_usage_started") == heard.count("tool_usage_finished") == len(ran)
