"""A healthy server with 2,000 tools, over each transport."""

import asyncio
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.mcp_integration.server import stdio_config
from toolmend import ArgumentsError, Image
from toolmend.integrations.mcp import MCPServerError, connect

IMAGE = {"type": "image", "data": "aGVsbG8=", "mimeType": "image/png"}


@pytest.fixture(scope="module", params=["stdio", "http"])
def toolbox(request):
    entry = stdio_config() if request.param == "stdio" else request.getfixturevalue("remote")
    with connect({"mcpServers": {"office": entry}}) as toolbox:
        yield toolbox


def calls_received(toolbox):
    return json.loads(toolbox.call("describe_process").output)["calls"]


def test_every_page_is_read(toolbox):
    assert len(toolbox) == 2000
    assert toolbox.call(toolbox.names[-1], {"id": "7"}).output == f"{toolbox.names[-1]} ran on 7"


def test_a_tool_is_found_by_search_and_called_in_a_messy_way(toolbox):
    found = toolbox.search("please archive the invoices from billing")[0]
    result = toolbox.call(found.name.upper(), "{'id': 12,}")
    assert result.output == "archive_billing_invoice ran on 12"


def test_a_refused_call_is_not_sent(toolbox):
    assert isinstance(toolbox.call("get_legal_lease", {}).error, ArgumentsError)
    assert "get_legal_lease" not in calls_received(toolbox)


@pytest.mark.parametrize("value", [float("nan"), "\ud800"], ids=["nan", "surrogate"])
def test_what_json_cannot_carry_is_refused_rather_than_changed(toolbox, value):
    with pytest.raises(ArgumentsError, match="can't be sent as JSON"):
        toolbox["answer"](content=[], other=value)
    assert toolbox.call("add", {"a": 1, "b": 2}).ok


def test_null_arguments_arrive(toolbox):
    result = toolbox.call("answer", {"content": [], "structuredContent": {"note": None}})
    assert result.output == '{"note": null}'


def test_structured_content_accompanies_the_text(toolbox):
    output = toolbox.call("add", {"a": "1", "b": 2}).output
    assert (output, output.structured) == ("3", {"result": 3})


def test_binary_content_is_kept_but_not_spelled_out(toolbox):
    blocks = [
        {"type": "text", "text": "Done."},
        IMAGE,
        {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "alpha"}},
        {"type": "resource_link", "uri": "file:///b.pdf", "name": "b"},
    ]
    result = toolbox.call("answer", {"content": blocks})
    assert result.text == "Done.\n[image: image/png]\nalpha\n[resource_link: file:///b.pdf]"
    assert result.output.content[1] == IMAGE
    assert result.images == [Image(b"hello", "image/png")]


def test_is_error_is_a_failed_result(toolbox):
    answer = {"content": [{"type": "text", "text": "No such invoice"}], "isError": True}
    result = toolbox.call("answer", answer)
    assert isinstance(result.error, MCPServerError)
    assert result.text == "MCP server 'office' reports that answer failed: No such invoice"


def test_a_protocol_error_is_a_failed_result_and_is_not_retried(toolbox):
    before = calls_received(toolbox).count("raise_error")
    assert "answered with an error" in toolbox.call("raise_error", {"message": "Oops"}).text
    assert calls_received(toolbox).count("raise_error") == before + 1


def test_threads_and_event_loops_share_the_connection(toolbox):
    async def add_all():
        results = await asyncio.gather(*(toolbox.acall("add", {"a": n, "b": 1}) for n in range(8)))
        return [*results, toolbox.call("add", {"a": 8, "b": 1})]

    with ThreadPoolExecutor(3) as pool:
        for results in pool.map(lambda _: asyncio.run(add_all()), range(3)):
            assert [int(result.output) for result in results] == list(range(1, 10))


def test_a_cancelled_call_leaves_the_connection_working(toolbox):
    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(toolbox.acall("sleep", {"seconds": 0.5}), 0.05))
    assert toolbox.call("add", {"a": 1, "b": 2}).output == "3"


def test_pickling_says_why_it_cannot_work(toolbox):
    with pytest.raises(TypeError, match="open connections"):
        pickle.dumps(toolbox)
