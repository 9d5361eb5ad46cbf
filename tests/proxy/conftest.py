import pytest

pytest.importorskip("aiohttp")

from tests.proxy.servers import PATHS, Servers


@pytest.fixture(scope="module")
def servers():
    with Servers() as running:
        yield running


@pytest.fixture(params=PATHS)
def api(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param
