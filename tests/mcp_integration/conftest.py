import subprocess
import sys

import pytest

from tests.mcp_integration import server

TOKEN = "sk-header-0123456789"


@pytest.fixture(scope="session")
def remote():
    """The config entry of a streamable HTTP server that wants a token."""
    command = [sys.executable, server.__file__, "--token", TOKEN]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        url = process.stdout.readline().strip()
        yield {"url": url, "headers": {"Authorization": f"Bearer {TOKEN}"}}
        process.kill()


@pytest.fixture
def short_grace(monkeypatch):
    """For a process that won't leave when it is asked to."""
    monkeypatch.setattr("toolmend.integrations.mcp._session._GRACE_SECONDS", 0.3)
