"""CrewAI's own OpenAI client against a scripted server, and the docs page."""

import json

import pytest

from tests.crewai_integration.crew import agent_of, crew_of, recorder
from tests.docs import run_page
from tests.support.server import ModelServer, call
from toolmend import sanitize_tool_name

# isort: split
from crewai import LLM


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


def llm_of(server, **options):
    return LLM(model="openai/gpt-4o", base_url=server.url, api_key="unused", **options)


@pytest.mark.parametrize("stream", [False, True])
def test_over_http(server, stream):
    ran = []
    offered = [sanitize_tool_name(name) for name in ("删除", "查询")]
    server.script(
        call(offered[0], '{"id": "/srv/da'), call(f"functions.{offered[1]}", "{'id': 7,}"), "done"
    )
    tools = [recorder("删除", ran), recorder("查询", ran)]
    agent = agent_of(llm_of(server, stream=stream), tools, respect_context_window=False)
    assert crew_of(agent).kickoff().raw == "done"
    assert ran == [("查询", "7")]
    last = server.requests[-1]
    assert [tool["function"]["name"] for tool in last["tools"]] == offered
    sent = [each for message in last["messages"] for each in message.get("tool_calls", ())]
    assert [type(json.loads(each["function"]["arguments"])) for each in sent] == [dict, dict]


def test_the_docs_page(server):
    server.script(
        call("functions.get_weather", "{'city': 'Oslo',}"),
        lambda request: request["messages"][-1]["content"],
        call("count_orders"),
        lambda request: request["messages"][-1]["content"],
        call("search_tools", query="refund"),
        call("call_tool", name="refund_order", arguments='{"order_id": 7}'),
        lambda request: request["messages"][-1]["content"],
    )
    run_page("docs/crewai.md", llm=llm_of(server))
    assert server.steps == []
