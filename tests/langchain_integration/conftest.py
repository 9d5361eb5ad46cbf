import pytest

from tests.llm.conftest import events, no_real_provider
from tests.support.exchanges import reply
from tests.support.protocols import Say
from tests.support.server import ModelServer

__all__ = ["events", "no_real_provider"]


@pytest.fixture(scope="module")
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture
def provider():
    return "chat"


@pytest.fixture
def script(server, provider):
    """Sets the model's replies. A string is an answer."""

    def script(*says):
        server.requests.clear()
        server.steps[:] = [reply(provider, Say(s) if isinstance(s, str) else s) for s in says]

    return script
