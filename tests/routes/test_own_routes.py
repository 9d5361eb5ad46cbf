"""The table through toolmend's own entries, sync and async."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from tests.routes.table import ROWS, check, make_tools
from tests.support.protocols import PROTOCOLS, closed
from tests.support.server import ModelServer
from toolmend import (
    LLM,
    Toolbox,
    ToolUsage,
)
from toolmend.llm import CutOffError, ToolCallError

pytestmark = pytest.mark.parametrize("row", ROWS.values(), ids=ROWS)


@pytest.fixture(params=["sync", "async"])
def use(request):
    def call(owner, method, *args, **options):
        if request.param == "sync":
            return getattr(owner, method)(*args, **options)
        return asyncio.run(getattr(owner, f"a{method}")(*args, **options))

    return call


@pytest.fixture(scope="module")
def server():
    with ModelServer() as running:
        running.llm = LLM("m", base_url=running.url)
        yield running


def test_call_and_run(row, use, ran):
    toolbox, ending = Toolbox(make_tools(ran)), "cut_off" if row.say.cut_off else None
    if row.say.calls:
        results = [use(toolbox, "call", *call, ending=ending) for call in row.say.calls]
    else:
        results = use(toolbox, "run", row.say.text, ending=ending)
    check(row, (), ran, not all(result.ok for result in results))


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("provider", ["chat", "responses", "anthropic"])
def test_handle(row, use, ran, provider, stream):
    is_json = all(closed(text) and json.dumps(closed(text)) == text for _, text in row.say.calls)
    # Only in a stream does Anthropic send arguments as they were written.
    stream = stream or (provider == "anthropic" and not is_json)
    sent = PROTOCOLS[provider][1](row.say, stream)
    response = [event for event in sent.events if event != "[DONE]"] if stream else sent.body
    outcome = use(Toolbox(make_tools(ran)), "handle", response)
    check(row, (), ran, not all(result.ok for result in outcome.results))
    assert (outcome.answer is None) == bool(outcome.results)


def test_tool_usage(row, use, ran):
    tools, failures = make_tools(ran), []
    actions = [SimpleNamespace(tool=name, tool_input=text) for name, text in row.say.calls]
    for action in actions[:1] or [None]:
        usage = ToolUsage(tools=tools, action=action, ending="cut_off" if row.say.cut_off else None)
        use(usage, "use", usage.parse_tool_calling(row.say.text))
        failures.append(usage.last_failure)
    check(row, ("drop_undeclared", "first_call_only"), ran, any(failures))


def test_llm_run(row, use, ran, server):
    server.steps[:] = [row.say, "Done."]
    result = use(server.llm, "run", "?", make_tools(ran))
    check(row, (), ran, not all(call.ok for call in result.calls))


def test_llm_call(row, use, ran, server):
    server.steps[:] = [row.say, "Done."]
    tools = make_tools(ran)
    try:
        answer = use(server.llm, "call", "?", tools, {tool.__name__: tool for tool in tools})
    except (CutOffError, ToolCallError):
        answer = None
    check(row, (), ran, answer in (None, "Done."))
