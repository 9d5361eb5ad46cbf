import warnings
from importlib.util import find_spec

import pytest

from tests.crewai_integration.offline import close_network
from toolmend.integrations.crewai import install, uninstall


@pytest.fixture(scope="module")
def uninstalled_at_last():
    """Patching takes as long as most tests do, so those of one module share it."""
    yield
    uninstall()


@pytest.fixture(autouse=True)
def installed(monkeypatch, tmp_path_factory, uninstalled_at_last):
    if not find_spec("crewai"):
        pytest.skip("crewai is not installed")
    close_network(monkeypatch, tmp_path_factory.getbasetemp())
    # CrewAI reads its own deprecated fields. pytest restores the filters after each test.
    warnings.filterwarnings("ignore", category=DeprecationWarning, module=r"crewai\.")
    from crewai.events import crewai_event_bus
    from crewai.hooks import clear_all_global_hooks

    install()
    yield
    crewai_event_bus.flush()
    clear_all_global_hooks()


@pytest.fixture(params=["text", "native"])
def route(request):
    return request.param
