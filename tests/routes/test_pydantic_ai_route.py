"""The table through a pydantic-ai agent."""

import re

import pytest

pytest.importorskip("pydantic_ai")

from pydantic_ai import Agent

from tests.langchain_integration.conftest import no_real_provider, server
from tests.pydantic_ai_integration.agents import WAYS, model_for, refusals
from tests.routes.table import ROWS, check, make_tools
from tests.support.exchanges import PROVIDERS, exchanged, reply, table_cases
from tests.support.protocols import Say
from toolmend.integrations.pydantic_ai import Toolmend

__all__ = ["no_real_provider", "server"]

CASES = table_cases(("sync", "async"), ("events", "run_stream"))


@pytest.fixture(scope="module")
def routes(server):
    ran = []
    models = {provider: model_for(server.url, provider) for provider in PROVIDERS}
    tools, mend = make_tools(ran), Toolmend()
    return {name: Agent(m, tools=tools, capabilities=[mend]) for name, m in models.items()}, ran


@pytest.mark.parametrize(("name", "provider", "way"), [*CASES])
def test_agent(name, provider, way, routes, server):
    row, (agents, ran) = ROWS[name], routes
    if way == "run_stream" and re.match(r"\w+ ", row.say.text):
        way = "events"  # It takes such a text for the answer, which has a test of its own.
    ran.clear()
    server.steps[:] = [reply(provider, row.say), reply(provider, Say("Done."))]
    output, messages = WAYS[way](agents[provider], "?")
    check(row, (), ran, bool(refusals(messages)))
    assert len(exchanged(server.requests[-1])) >= len(ran)
    assert output == ("Done." if ran or refusals(messages) else row.say.text)
