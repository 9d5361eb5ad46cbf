"""The conftest of CrewAI's own tests, which `test_upstream.py` copies beside them."""

import asyncio
import inspect

import pytest
from offline import close_network

from toolmend.integrations.crewai import ToolUsage, install

# Before the tests are collected, so that they import our class.
install()


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path, request):
    close_network(monkeypatch, tmp_path)
    assert getattr(request.module, "ToolUsage", ToolUsage) is ToolUsage


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if inspect.iscoroutinefunction(pyfuncitem.obj):
        asyncio.run(pyfuncitem.obj())
        return True
    return None
