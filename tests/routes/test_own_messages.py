"""The messages that `handle` and `LLM` write for the table, beside stored ones."""

import pytest

from tests.routes.table import ROWS, make_tools
from tests.support.exchanges import SNAPSHOT_ROWS, check_snapshot
from tests.support.replies import PROVIDERS, respond
from tests.support.server import ModelServer
from toolmend import LLM, Toolbox

NAMES = [*SNAPSHOT_ROWS, "typo", "two calls", "cut off in a string", "react", "tagged and cut off"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("name", NAMES)
def test_handle(name, provider, stream, ran):
    outcome = Toolbox(make_tools(ran)).handle(respond(provider, ROWS[name].say, stream))
    check_snapshot("own", f"{name}, {provider}, {stream=}", {"messages": outcome.messages})


@pytest.mark.parametrize("name", [name for name in NAMES if ROWS[name].say.text])
def test_plain_text(name, ran):
    outcome = Toolbox(make_tools(ran)).handle(ROWS[name].say.text)
    check_snapshot("own", f"{name}, text", {"messages": outcome.messages})


def test_llm(ran):
    with ModelServer() as server:
        for name in NAMES:
            server.script(ROWS[name].say, "Done.")
            LLM("m", base_url=server.url).run("?", make_tools(ran))
            check_snapshot("own", f"{name}, LLM", server.requests[-1])
