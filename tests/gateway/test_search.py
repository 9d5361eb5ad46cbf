"""Over 2,000 tools behind a search, among them those of real servers from PyPI."""

import json
import subprocess
import sys
import urllib.error
import urllib.request

import pytest

from tests.gateway.clients import ERAS, command, connected, http_gateway
from tests.mcp_integration.raw_server import entry, tool
from tests.mcp_integration.server import stdio_config

LISTED = ["search_tools", "call_tool", "call_read_only_tool", "time__get_current_time"]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    subprocess.run(["git", "init", "-q", folder], check=True)
    (folder / "notes.txt").write_text("Hello")
    return str(folder)


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, repository):
    odd = tool("odd_widget", inputSchema={"type": "array", "properties": {"a": 5}, "required": 1})
    servers = {
        "office": stdio_config(),
        "git": {"command": sys.executable, "args": ["-m", "mcp_server_git", "-r", repository]},
        "time": {"command": sys.executable, "args": ["-m", "mcp_server_time"]},
        "raw": entry(tools=[odd, tool("claims", annotations={"readOnlyHint": "false"})]),
        "broken": {"command": "no-such-program"},
    }
    options = ["--pin", "get_current_time", "--pin", "odd_*", "--without", "git_reset,typo*"]
    with http_gateway(command(tmp_path_factory.mktemp("many"), servers, *options)) as process:
        yield process


@pytest.fixture(scope="module", params=ERAS)
def client(request, gateway):
    with connected(gateway.url, request.param) as client:
        yield client


def test_the_list_is_short_and_a_search_does_not_change_it(client):
    tools = client.tools()
    assert list(tools) == LISTED
    assert [tools[name]["annotations"]["readOnlyHint"] for name in LISTED[:3]] == [
        True,
        False,
        True,
    ]
    client.text("search_tools", {"query": "git status"})
    assert client.tools() == tools


def test_what_is_amiss_is_said_at_the_start(gateway):
    assert "MCP server 'broken' is unavailable" in gateway.log
    assert "'typo*' matches no tool" in gateway.log


def test_a_search_gives_names_parameters_and_what_is_read_only(client):
    found = client.text("search_tools", {"query": "archive a billing invoice", "limit": "2"})
    assert found.startswith("office__archive_billing_invoice: Archive one invoice")
    assert found.count('"id":{"type":"string"}') == 2
    found = client.text("searchTools", {"query": "show the git working tree status"})
    assert "git__git_status" in found.partition("\nRead-only: ")[2]


def test_a_tool_with_a_broken_schema_breaks_no_search(client):
    assert "raw__odd_widget" in client.text("search_tools", {"query": "odd widget"})


@pytest.mark.parametrize("arguments", [{"id": 12}, '{"id": "12"}', "{'id': 12,}"])
def test_a_call_is_mended(client, arguments):
    call = {"name": "office.ArchiveBillingInvocie", "arguments": arguments}
    assert client.text("call_tool", call) == "archive_billing_invoice ran on 12"


@pytest.mark.parametrize(
    "call",
    [
        {"name": "office__delete_legal_lease", "arguments": '{"id": "12'},
        {"name": "office__delete_legal_lease", "arguments": '{"id": "1", "id": "2"}'},
        {"name": "office__delete_legal_lease", "arguments": {"id": "1", "only": "drafts"}},
        {"name": "office__delete_legal_lease", "arguments": ["1"]},
        {"name": "office__undelete_legal_lease", "arguments": {"id": "1"}},
        {"name": "broken__delete_legal_lease", "arguments": {"id": "1"}},
        {"name": "delete_legal_lease", "arguments": {"id": "1"}},
        {"name": "call_tool", "arguments": {"name": "office__delete_legal_lease"}},
        {"arguments": {"id": "1"}},
    ],
)
def test_a_doubtful_call_is_not_sent(client, call):
    client.refusal("call_tool", call)
    assert "delete_legal_lease" not in client.json("office__describe_process")["calls"]


def test_a_found_tool_can_be_called_directly(client):
    assert client.call("office__add", {"a": "1", "b": 2})["structuredContent"] == {"result": 3}
    assert client.json("time__get_current_time", {"timezone": "UTC"})["timezone"] == "UTC"


def test_the_read_only_tool_runs_nothing_else(client, repository):
    status = {"name": "git__git_stauts", "arguments": json.dumps({"repo_path": repository})}
    add = {"name": "git__git_add", "arguments": {"repo_path": repository, "files": ["notes.txt"]}}
    for call in (add, {"name": "raw__claims"}, {"name": "raw__state"}):
        assert "not marked read-only" in client.refusal("call_read_only_tool", call)
    nested = {"name": "call_tool", "arguments": add}
    assert "not marked read-only" in client.refusal("call_read_only_tool", nested)
    assert "Untracked files" in client.text("call_read_only_tool", status)


def test_a_tool_that_is_left_out_is_out_of_every_reach(client, repository):
    arguments = {"repo_path": repository}
    assert "git_reset" not in client.text("search_tools", {"query": "git reset unstage"})
    assert "no tool named" in client.refusal("git__git_reset", arguments)
    call = {"name": "git__git_reset", "arguments": arguments}
    assert "no tool named" in client.refusal("call_tool", call)


@pytest.mark.parametrize(
    ("header", "status"), [({"Origin": "http://example.com"}, 403), ({"Host": "example.com"}, 421)]
)
def test_a_web_page_is_turned_away(gateway, header, status):
    headers = {"Content-Type": "application/json", **header}
    with pytest.raises(urllib.error.HTTPError) as caught:
        urllib.request.urlopen(urllib.request.Request(gateway.url, b"{}", headers))
    assert caught.value.code == status
