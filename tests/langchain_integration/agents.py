"""LangChain's real clients on the scripted server, and each way to run an agent."""

import asyncio
from functools import cache

from langchain_anthropic import ChatAnthropic
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI

ASKED = {"messages": [("user", "?")]}


@cache
def model_for(url, provider, **settings):
    settings |= {"model": "m", "api_key": "k", "max_retries": 0}
    if provider == "anthropic":
        return ChatAnthropic(base_url=url.removesuffix("/v1"), **settings)
    return ChatOpenAI(base_url=url, use_responses_api=provider == "responses", **settings)


def whole(agent, given, **options):
    return agent.invoke(given, **options)


def streamed(agent, given, **options):
    events = agent.stream(given, stream_mode=["messages", "values"], **options)
    return [data for mode, data in events if mode == "values"][-1]


def in_loop(run):
    """The clients are shared, and their connections belong to one loop."""
    return lambda *args, **options: _loop().run_until_complete(run(*args, **options))


_loop = cache(asyncio.new_event_loop)


@in_loop
async def async_whole(agent, given, **options):
    return await agent.ainvoke(given, **options)


@in_loop
async def async_streamed(agent, given, **options):
    events = agent.astream(given, stream_mode=["messages", "values"], **options)
    return [data async for mode, data in events if mode == "values"][-1]


def as_events(agent, given, **options):
    return agent.stream_events(given, version="v3", **options).output


WAYS = {
    "whole": whole,
    "streamed": streamed,
    "async whole": async_whole,
    "async streamed": async_streamed,
    "events": as_events,
}


def refusals(state):
    return [m.text for m in state["messages"] if isinstance(m, ToolMessage) and m.status == "error"]
