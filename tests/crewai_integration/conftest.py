from importlib.util import find_spec

import pytest

from tests.crewai_integration.offline import close_network
from toolmend.integrations.crewai import install, uninstall


@pytest.fixture(autouse=True)
def installed(monkeypatch, tmp_path):
    if not find_spec("crewai"):
        pytest.skip("crewai is not installed")
    close_network(monkeypatch, tmp_path)
    from crewai.hooks import clear_all_global_hooks

    install()
    yield
    uninstall()
    clear_all_global_hooks()


@pytest.fixture(params=["text", "native"])
def route(request):
    return request.param
