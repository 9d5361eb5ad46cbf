"""The table through a LangChain agent."""

from itertools import cycle, product

import pytest

pytest.importorskip("langchain")

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware

from tests.langchain_integration.agents import ASKED, WAYS, model_for, refusals
from tests.langchain_integration.conftest import no_real_provider, server
from tests.routes.table import (
    DROPPED_ROWS,
    HIDDEN_ROWS,
    ROWS,
    TYPED_ROWS,
    check,
    make_tools,
    make_typed_tools,
)
from tests.support.exchanges import (
    PROVIDERS,
    SNAPSHOT_ROWS,
    check_snapshot,
    exchanged,
    reply,
    table_cases,
)
from tests.support.protocols import Say
from toolmend.integrations.langchain import Toolmend

__all__ = ["no_real_provider", "server"]

pytestmark = pytest.mark.filterwarnings("ignore:`stream_events")

CASES = table_cases(("whole", "async whole"), ("streamed", "async streamed", "events"))
TYPED_CASES = [
    *zip(TYPED_ROWS | HIDDEN_ROWS, cycle(["chat"]), cycle(["async streamed", "whole"])),
    *product(DROPPED_ROWS, PROVIDERS, ["streamed", "events"]),
]


@pytest.fixture(scope="module")
def typed_routes(server):
    class Hiding(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            return handler(request.override(tools=request.tools[:-1]))

        async def awrap_model_call(self, request, handler):
            return await self.wrap_model_call(request, handler)

    ran = []
    models = {provider: model_for(server.url, provider) for provider in PROVIDERS}
    tools, both = make_typed_tools(ran), [Hiding(), Toolmend()]
    return {name: create_agent(m, tools, middleware=both) for name, m in models.items()}, ran


@pytest.fixture(scope="module")
def routes(server):
    ran = []
    models = {provider: model_for(server.url, provider) for provider in PROVIDERS}
    tools, mend = make_tools(ran), Toolmend()
    return {name: create_agent(m, tools, middleware=[mend]) for name, m in models.items()}, ran


@pytest.mark.parametrize(("name", "provider", "way"), [*CASES])
def test_agent(name, provider, way, routes, server):
    row, (agents, ran) = ROWS[name], routes
    ran.clear()
    server.steps[:] = [reply(provider, row.say), reply(provider, Say("Done."))]
    state = WAYS[way](agents[provider], ASKED)
    check(row, (), ran, bool(refusals(state)))
    assert len(exchanged(server.requests[-1])) == len(ran) + len(refusals(state))
    answer = row.say.text.rpartition("</think>")[2]
    assert state["messages"][-1].text == ("Done." if ran or refusals(state) else answer)


@pytest.mark.parametrize(("name", "provider", "way"), TYPED_CASES)
def test_types_hidden_tools_and_dropped_streams(name, provider, way, typed_routes, server):
    row, (agents, ran) = (TYPED_ROWS | HIDDEN_ROWS | DROPPED_ROWS)[name], typed_routes
    ran.clear()
    server.steps[:] = [reply(provider, row.say), reply(provider, Say("Done."))]
    check(row, (), ran, bool(refusals(WAYS[way](agents[provider], ASKED))))


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("name", SNAPSHOT_ROWS)
def test_the_messages(name, provider, routes, server):
    server.steps[:] = [reply(provider, ROWS[name].say), reply(provider, Say("Done."))]
    WAYS["streamed"](routes[0][provider], ASKED)
    check_snapshot("langchain", f"{name}, {provider}", server.requests[-1])
