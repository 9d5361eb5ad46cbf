"""The table through a LangChain agent."""

import pytest

pytest.importorskip("langchain")

from langchain.agents import create_agent

from tests.langchain_integration.agents import ASKED, WAYS, model_for, refusals
from tests.langchain_integration.conftest import no_real_provider, server
from tests.routes.table import ROWS, check, make_tools
from tests.support.exchanges import PROVIDERS, exchanged, reply, table_cases
from tests.support.protocols import Say
from toolmend.integrations.langchain import Toolmend

__all__ = ["no_real_provider", "server"]

pytestmark = pytest.mark.filterwarnings("ignore:`stream_events")

CASES = table_cases(("whole", "async whole"), ("streamed", "async streamed", "events"))


@pytest.fixture(scope="module")
def routes(server):
    ran = []
    models = {provider: model_for(server.url, provider) for provider in PROVIDERS}
    tools, mend = make_tools(ran), Toolmend()
    return {name: create_agent(m, tools, middleware=[mend]) for name, m in models.items()}, ran


@pytest.mark.parametrize(("name", "provider", "way"), [*CASES])
def test_agent(name, provider, way, routes, server):
    row, (agents, ran) = ROWS[name], routes
    if (name, provider) == ("repeated key", "chat") and "whole" in way:
        pytest.xfail("ChatOpenAI keeps no trace of valid JSON's text, unless it streams.")
    ran.clear()
    server.steps[:] = [reply(provider, row.say), reply(provider, Say("Done."))]
    state = WAYS[way](agents[provider], ASKED)
    check(row, (), ran, bool(refusals(state)))
    assert len(exchanged(server.requests[-1])) == len(ran) + len(refusals(state))
    assert state["messages"][-1].text == ("Done." if ran or refusals(state) else row.say.text)
