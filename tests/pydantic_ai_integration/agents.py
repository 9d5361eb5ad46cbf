"""pydantic-ai's real clients on the scripted server, and each way to run an agent."""

import asyncio
from functools import cache

from pydantic_ai.messages import RetryFeedbackPart
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider


@cache
def model_for(url, provider):
    if provider == "anthropic":  # The page's test runs without its SDK.
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        client = AnthropicProvider(base_url=url.removesuffix("/v1"), api_key="k")
        return AnthropicModel("m", provider=client)
    kind = OpenAIChatModel if provider == "chat" else OpenAIResponsesModel
    return kind("m", provider=OpenAIProvider(base_url=url, api_key="k"))


_loop = cache(asyncio.new_event_loop)


def in_loop(coroutine):
    """The clients are shared, and their connections belong to one loop."""
    return _loop().run_until_complete(coroutine)


def sync(agent, *args, **options):
    asyncio.set_event_loop(_loop())
    try:
        result = agent.run_sync(*args, **options)
    finally:
        asyncio.set_event_loop(None)
    return result.output, result.all_messages()


def whole(agent, *args, **options):
    result = in_loop(agent.run(*args, **options))
    return result.output, result.all_messages()


def with_events(agent, *args, **options):
    async def listen(_, events):
        async for _ in events:
            pass

    return whole(agent, *args, event_stream_handler=listen, **options)


def run_stream(agent, *args, **options):
    async def run():
        async with agent.run_stream(*args, **options) as result:
            return await result.get_output(), result.all_messages()

    return in_loop(run())


WAYS = {"sync": sync, "async": whole, "events": with_events, "run_stream": run_stream}


def refusals(messages):
    return [
        part.content
        for message in messages
        for part in message.parts
        if isinstance(part, RetryFeedbackPart)
        or getattr(part, "outcome", "") in ("retried", "failed")
    ]
