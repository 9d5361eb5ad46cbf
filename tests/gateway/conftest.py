from importlib.util import find_spec

import pytest


def pytest_runtest_setup():
    if find_spec("mcp_types") is None:
        pytest.skip("the gateway needs version 2 of the MCP SDK")
