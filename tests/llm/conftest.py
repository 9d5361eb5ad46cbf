import asyncio
import os
import socket

import pytest

from tests.support.protocols import PROTOCOLS
from tests.support.server import ModelServer
from toolmend import LLM, event_bus
from toolmend.events import Event

LITELLM_MODELS = {
    "anthropic": "anthropic/claude-sonnet-4-5",
    "gemini": "gemini/gemini-3-pro-preview",
    "bedrock": "bedrock/converse/anthropic.claude-sonnet-4-5-20250929-v1:0",
}


@pytest.fixture(autouse=True)
def no_real_provider(monkeypatch):
    """No account or proxy is inherited, and a test that reaches past loopback fails."""
    for name in list(os.environ):
        is_account = name.startswith(("OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "AWS_"))
        if is_account or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    outside = []

    def guard(owner, name, host_of):
        def guarded(*args, **options):
            if (host := host_of(*args)) not in ("127.0.0.1", b"127.0.0.1"):
                outside.append(host)
                raise OSError(f"Tests stay on loopback, and {host} is not.")
            return original(*args, **options)

        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, guarded)

    guard(socket, "getaddrinfo", lambda host, *_: host)
    guard(socket.socket, "connect", lambda _, address: address[0])
    yield
    assert outside == []


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running
    assert running.faults == []  # even where another request made up for it


@pytest.fixture
def llm(server):
    return LLM("m", base_url=server.url)


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    if request.param in LITELLM_MODELS:
        pytest.importorskip("litellm")
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


@pytest.fixture
def connect(server, protocol):
    """Makes an LLM that speaks each protocol in turn."""

    def make(**settings):
        if protocol not in LITELLM_MODELS:
            return LLM("m", base_url=server.url, transport=protocol, **settings)
        settings = {"base_url": server.url.removesuffix("/v1"), "api_key": "k", **settings}
        if protocol == "bedrock":  # Without keys, boto3 would go looking for some.
            settings |= {"aws_access_key_id": "id", "aws_secret_access_key": "secret"}
            settings["aws_region_name"] = "us-east-1"
        return LLM(LITELLM_MODELS[protocol], transport="litellm", **settings)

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
