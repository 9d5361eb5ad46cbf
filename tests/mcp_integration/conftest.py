import subprocess
import sys

import pytest

from tests.mcp_integration import server

TOKEN = "sk-header-0123456789"


def _serve_http(*options):
    command = [sys.executable, server.__file__, "--http", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().strip()
        process.kill()


@pytest.fixture(scope="session")
def remote():
    """The config entry of a streamable HTTP server that wants a token."""
    for url in _serve_http("--token", TOKEN):
        yield {"url": url, "headers": {"Authorization": f"Bearer {TOKEN}"}}


@pytest.fixture
def small_url():
    yield from _serve_http("--tools", "10")


@pytest.fixture
def stateless_url():
    pytest.importorskip("mcp_types", reason="only version 2 of the SDK serves revision 2026-07-28")
    yield from _serve_http("--tools", "10", "--stateless")
