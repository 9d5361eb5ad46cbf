import asyncio
import os

import pytest

from tests.llm.server import ModelServer
from toolmend import LLM, event_bus
from toolmend.events import Event


@pytest.fixture(autouse=True)
def no_inherited_account(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture
def llm(server):
    return LLM("m", base_url=server.url)


@pytest.fixture(params=["chat", "responses", "litellm"])
def transport(request):
    if request.param == "litellm":
        pytest.importorskip("litellm")
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


@pytest.fixture
def connect(server, transport):
    """Makes an LLM on each transport in turn. LiteLLM speaks Anthropic's API to the server."""

    def make(**settings):
        if transport == "litellm":
            url, model = server.url.removesuffix("/v1"), "anthropic/claude-sonnet-4-5"
            return LLM(model, **{"base_url": url, "api_key": "k", **settings}, transport=transport)
        return LLM("m", base_url=server.url, transport=transport, **settings)

    return make


@pytest.fixture(params=["sync", "async"])
def run(request):
    if request.param == "sync":
        return LLM.run
    return lambda *args, **options: asyncio.run(LLM.arun(*args, **options))


@pytest.fixture
def events():
    seen = []
    with event_bus.scoped_handlers():
        event_bus.on(Event, lambda _, event: seen.append(event))
        yield seen


@pytest.fixture
def ran():
    return []


@pytest.fixture
def tools(ran):
    def get_weather(city: str, unit: str = "celsius") -> str:
        """Get the weather in a city."""
        ran.append(city)
        return f"{city}: 21 {unit}"

    def delete_files(folder: str = "/", dry_run: bool = False) -> str:
        """Delete the files in a folder."""
        ran.append(folder)
        raise OSError("disk is read-only")

    return [get_weather, delete_files]


@pytest.fixture
def functions(tools):
    return {function.__name__: function for function in tools}
