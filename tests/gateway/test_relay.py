"""A few tools, which pass through: on both transports and in both eras of the protocol."""

import json
import urllib.error
import urllib.request
from contextlib import ExitStack

import pytest

from tests.gateway.clients import ERAS, TOKEN, command, connected, http_gateway
from tests.mcp_integration.raw_server import OWN_TOOLS, entry, eventually, tool
from tests.routes.table import ROWS, check, make_tools
from toolmend import Toolbox

DESCRIBED = tool(
    "answer_described",
    title="Described",
    description="Has every field.",
    annotations={"readOnlyHint": True, "title": "Safe"},
    outputSchema={"type": "object", "properties": {"n": {"type": "integer", "default": None}}},
    icons=[{"src": "data:image/png;base64,aGk="}],
    _meta={"example.com/team": "a"},
)
TOOLS = [
    DESCRIBED,
    tool("answer_list", outputSchema={"type": "array"}),
    tool("Read the news!", annotations="safe"),
    tool("drop_table"),
    tool("db.drop_table"),
    *({"name": each.name, "inputSchema": each.schema} for each in Toolbox(make_tools([]))),
]
SERVERS = {"raw": {**entry(tools=TOOLS), "env": {"LOGIN": "hunter2hunter2"}}}
OPTIONS = ("--without", "drop_*")
NATIVE = {
    name: row
    for name, row in ROWS.items()
    if len(row.say.calls) == 1 and not row.say.cut_off and name != "repeated key"
}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with http_gateway(command(tmp_path_factory.mktemp("few"), SERVERS, *OPTIONS), TOKEN) as process:
        yield process


@pytest.fixture(
    scope="module", params=[f"{way} {era}" for way in ("stdio", "http") for era in ERAS]
)
def client(request, tmp_path_factory):
    transport, era = request.param.split()
    if transport == "http":
        target = request.getfixturevalue("gateway").url
    else:
        target = command(tmp_path_factory.mktemp("few"), SERVERS, *OPTIONS)
    with connected(target, era, TOKEN) as client:
        client.is_stateless = era == "stateless"
        yield client


def test_tools_keep_their_names_order_and_fields(client):
    tools = client.tools()
    assert list(tools)[: len(OWN_TOOLS) + 1] == [*OWN_TOOLS, "answer_described"]
    assert tools["answer_described"] == DESCRIBED
    assert client.sdk.instructions == "raw: Ask before you drop."


def test_a_name_or_field_that_clients_reject_costs_no_tool(client):
    assert client.tools()["read_the_news"] == tool("read_the_news")
    assert client.json("read_the_news")["ran"] == "Read the news!"


def test_a_result_is_relayed_whole(client):
    notes = {"annotations": {"audience": ["user"], "priority": 0.5}, "_meta": {"a/b": 1}}
    blocks = [
        {"type": "text", "text": "Größe\u2028\n", **notes},
        {"type": "image", "data": "aGk=", "mimeType": "image/png", **notes},
        {"type": "audio", "data": "aGk=", "mimeType": "audio/wav"},
        {"type": "resource", "resource": {"uri": "file:///a", "blob": "aGk="}},
        {"type": "resource_link", "uri": "file:///b.pdf", "name": "b", "size": 2},
    ]
    result = {
        "content": blocks,
        "structuredContent": {"a": [None, {"b": None}]},
        "_meta": {"a/c": 2},
    }
    for answer in (result, {**result, "isError": True}):
        assert client.call("answer", answer) == answer


def test_structured_content_that_is_no_object_reaches_an_older_client_as_text(client):
    answer = {"content": [], "structuredContent": [1, 2]}
    as_text = {"content": [{"type": "text", "text": "[1, 2]"}]}
    assert client.call("answer_list", answer) == (answer if client.is_stateless else as_text)


def test_a_protocol_error_is_relayed_unless_it_is_about_the_gateways_own_request(client):
    from mcp import MCPError

    with pytest.raises(MCPError) as caught:
        client.call("fail", {"code": 4290, "message": "Over quota", "data": {"wait": 3}})
    assert caught.value.args == (4290, "Over quota", {"wait": 3})
    assert "No such method" in client.refusal("fail", {"code": -32601, "message": "No such method"})


def test_an_error_holds_no_secret_of_the_config(client):
    answer = {"content": [{"type": "text", "text": "Bad hunter2hunter2"}], "isError": True}
    assert client.refusal("answer", answer) == "Bad [redacted]"


def test_progress_is_relayed_in_order(client):
    steps = []

    async def note(*step):
        steps.append(step)

    client.call("state", progress_callback=note)
    eventually(lambda: len(steps) == 3)
    assert steps == [(1, 3, "On"), (2, 3, "On"), (3, 3, "On")]


def test_cancellation_is_relayed_and_the_call_is_not_sent_again(client):
    before = client.json("state")
    call = client.start("hang")
    eventually(lambda: client.json("state")["calls"].count("hang") > before["calls"].count("hang"))
    call.cancel()
    eventually(lambda: client.json("state")["cancelled"] == before["cancelled"] + 1)
    assert client.json("state")["calls"].count("hang") == before["calls"].count("hang") + 1


def test_a_change_of_the_list_is_announced(client):
    with ExitStack() as stack:
        stack.callback(client.call, "set_tools", {"tools": TOOLS})
        client.changes.clear()
        client.call("set_tools", {"tools": [tool("fresh"), tool("drop_fresh")]})
        eventually(lambda: client.changes)
        assert list(client.tools()) == [*OWN_TOOLS, "fresh"]


def test_a_tool_that_is_left_out_is_neither_listed_nor_taken_for_another(client):
    assert "drop_table" not in client.tools()
    for name in ("drop_table", "DropTable"):
        assert "no tool named" in client.refusal(name)
    assert client.json("db.drop_table")["ran"] == "db.drop_table"


def test_the_table_of_every_route(client):
    for row in NATIVE.values():
        [(name, text)] = row.say.calls
        try:
            arguments = json.loads(text)
        except ValueError:
            continue  # The protocol carries objects; `call_tool` takes text.
        result, ran = client.call(name, arguments), []
        if not result.get("isError"):
            sent = json.loads(result["content"][0]["text"])
            Toolbox(make_tools(ran))[sent["ran"]](**sent["arguments"])
        check(row, (), ran, result.get("isError", False))


def test_the_token_is_not_passed_on(client):
    assert TOKEN not in client.text("state")


@pytest.mark.parametrize("version", ["2025-11-25", "2026-07-28"])
@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 401),
        ({"Authorization": f"Bearer {TOKEN}x"}, 401),
        ({"Authorization": f"Bearer {TOKEN}", "Origin": "https://example.com"}, 403),
    ],
)
def test_a_stranger_is_turned_away(gateway, version, headers, status):
    headers = {"Content-Type": "application/json", "MCP-Protocol-Version": version, **headers}
    with pytest.raises(urllib.error.HTTPError) as caught:
        urllib.request.urlopen(urllib.request.Request(gateway.url, b"{}", headers))
    assert caught.value.code == status
