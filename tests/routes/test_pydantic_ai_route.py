"""The table through a pydantic-ai agent."""

import re
from itertools import cycle, product

import pytest

pytest.importorskip("pydantic_ai")

from pydantic_ai import Agent, Tool

from tests.langchain_integration.conftest import no_real_provider, server
from tests.pydantic_ai_integration.agents import WAYS, model_for, refusals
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
from toolmend.integrations.pydantic_ai import Toolmend

__all__ = ["no_real_provider", "server"]

CASES = table_cases(("sync", "async"), ("events", "run_stream"))
TYPED_CASES = [
    *zip(TYPED_ROWS | HIDDEN_ROWS, cycle(["chat"]), cycle(["run_stream", "async"])),
    *product(DROPPED_ROWS, PROVIDERS, ["events", "run_stream"]),
]


@pytest.fixture(scope="module")
def typed_routes(server):
    ran = []
    models = {provider: model_for(server.url, provider) for provider in PROVIDERS}
    *shown, hidden = make_typed_tools(ran)
    tools, mend = [*shown, Tool(hidden, prepare=lambda *_: None)], Toolmend()
    return {name: Agent(m, tools=tools, capabilities=[mend]) for name, m in models.items()}, ran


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
    answer = row.say.text.rpartition("</think>")[2]
    assert output == ("Done." if ran or refusals(messages) else answer)


@pytest.mark.parametrize(("name", "provider", "way"), TYPED_CASES)
def test_types_hidden_tools_and_dropped_streams(name, provider, way, typed_routes, server):
    row, (agents, ran) = (TYPED_ROWS | HIDDEN_ROWS | DROPPED_ROWS)[name], typed_routes
    ran.clear()
    server.steps[:] = [reply(provider, row.say), reply(provider, Say("Done."))]
    check(row, (), ran, bool(refusals(WAYS[way](agents[provider], "?")[1])))


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("name", SNAPSHOT_ROWS)
def test_the_messages(name, provider, routes, server):
    server.steps[:] = [reply(provider, ROWS[name].say), reply(provider, Say("Done."))]
    WAYS["events"](routes[0][provider], "?")
    check_snapshot("pydantic_ai", f"{name}, {provider}", server.requests[-1])
