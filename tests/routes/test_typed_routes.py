"""The rows that need types, hidden tools or a broken stream, through toolmend's own entries."""

from types import SimpleNamespace

import pytest

from tests.routes.table import DROPPED_ROWS, HIDDEN_ROWS, TYPED_ROWS, check, make_typed_tools
from tests.support.exchanges import PROVIDERS, reply
from tests.support.server import ModelServer
from toolmend import LLM, Toolbox, ToolUsage

SENT_WHOLE = TYPED_ROWS | HIDDEN_ROWS
ROWS = SENT_WHOLE | DROPPED_ROWS


@pytest.fixture
def view(ran):
    return Toolbox(make_typed_tools(ran)).only(["book", "prod__index_table"])


@pytest.fixture(scope="module")
def server():
    with ModelServer() as running:
        running.llm = LLM("m", base_url=running.url)
        yield running


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("row", ROWS.values(), ids=ROWS)
def test_handle(row, provider, view, ran):
    events = reply(provider, row.say)({"stream": True}).events
    outcome = view.handle([event for event in events if event != "[DONE]"])
    check(row, (), ran, not all(result.ok for result in outcome.results))


@pytest.mark.parametrize("row", SENT_WHOLE.values(), ids=SENT_WHOLE)
def test_llm_run(row, view, ran, server):
    server.steps[:] = [row.say, "Done."]
    check(row, (), ran, not all(call.ok for call in server.llm.run("?", view).calls))


@pytest.mark.parametrize("row", TYPED_ROWS.values(), ids=TYPED_ROWS)
def test_tool_usage(row, ran):
    [(name, text)] = row.say.calls
    action = SimpleNamespace(tool=name, tool_input=text)
    usage = ToolUsage(tools=make_typed_tools(ran), action=action)
    usage.use(usage.parse_tool_calling(""))
    check(row, (), ran, bool(usage.last_failure))
