"""Several servers, and servers that fail."""

import asyncio
import errno
import json
import logging
import os
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from tests.docs import run_page
from tests.mcp_integration.raw_server import entry, eventually, impatient, running, tool
from toolmend import UnknownToolError
from toolmend.integrations.mcp import MCPServerError, aconnect, connect

posix_only = pytest.mark.skipif(os.name != "posix", reason="looks for processes by signal")


def python(code, *arguments):
    return {"command": sys.executable, "args": ["-c", code, *arguments]}


def described(toolbox, name="describe_process"):
    return json.loads(toolbox.call(name).output)


def is_refused(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) == errno.ECONNREFUSED


def assert_ended(process_id):
    with pytest.raises(ProcessLookupError):
        os.kill(process_id, 0)


@posix_only
def test_servers_stay_apart_and_outlive_each_other(caplog):
    servers = {
        "east": {**entry(tools=[tool("quit")]), "env": {"LABEL": "east"}},
        "far west": {**entry(tools=[tool("delete_billing_invoice")]), "env": {"LABEL": "west"}},
        "absent": {"command": "no-such-program"},
        "quitter": python("raise SystemExit(3)"),
        "unset": {"command": "${TOOLMEND_UNSET}"},
        "off": {"command": "no-such-program", "disabled": True},
    }
    with connect({"mcpServers": servers}) as toolbox:
        assert list(toolbox.failures) == ["absent", "quitter", "unset"]
        assert "no-such-program" in str(toolbox.failures["absent"])
        assert "MCP server 'quitter' is unavailable: Connection closed" in caplog.text
        assert described(toolbox, "east__state")["env"]["LABEL"] == "east"
        assert toolbox.resolve("FarWest.delete_billing_invoice").server == "far west"
        for name in ("state", "delete_billing_invoice", "absent__delete_billing_invoice"):
            assert isinstance(toolbox.call(name, {"id": "1"}).error, UnknownToolError)

        assert "may have run" in toolbox.call("east__quit").text
        assert "Connection closed" in str(toolbox.failures["east"])
        west = described(toolbox, "far_west__state")
    assert west["env"]["LABEL"] == "west"
    assert_ended(west["pid"])
    assert toolbox.call("far_west__state").text.endswith("is closed. The call was not sent.")
    toolbox.close()


@posix_only
def test_a_silent_server_times_out_and_is_ended(tmp_path, short_grace):
    note = tmp_path / "pid"
    code = "import os, sys, time; print(os.getpid(), file=open(sys.argv[1], 'w')); time.sleep(60)"
    servers = {"silent": python(code, note), "other": entry()}
    with connect(servers, connect_timeout=1.5) as toolbox:
        assert "no list of tools within 1.5 seconds" in str(toolbox.failures["silent"])
        assert toolbox.call("other__state").ok
    assert_ended(int(note.read_text()))


def test_a_call_that_times_out_is_sent_once(remote):
    with connect({"remote": remote}) as toolbox:
        before = described(toolbox)["calls"].count("sleep")
        with impatient(toolbox, 0.5):
            assert "no answer within 0.5 seconds" in toolbox.call("sleep", {"seconds": 5}).text
        assert described(toolbox)["calls"].count("sleep") == before + 1


def test_endless_pages_are_an_error():
    page = {"tools": [tool("a")], "nextCursor": "next"}
    with pytest.raises(MCPServerError, match="go round in a circle"):
        connect({"office": entry(pages={"first": page, "next": page})})


def test_an_http_server_is_reached_again_after_an_outage_but_not_after_its_end():
    with running("http", tools=[tool("quit")]) as config, connect({"remote": config}) as toolbox:
        assert "HTTP 503" in toolbox.call("answer", {"http_status": 503}).text
        assert described(toolbox, "state")["calls"] == ["state"]
        assert "may have run" in toolbox.call("quit").text
        eventually(lambda: is_refused(config["url"]))
        for _ in range(2):
            assert toolbox.call("state").text.endswith("The call was not sent.")
            assert list(toolbox.failures) == ["remote"]


@posix_only
def test_aconnect_leaves_the_loop_free_and_ends_the_process():
    async def use():
        other_work = asyncio.create_task(asyncio.sleep(0.01))
        async with aconnect({"office": entry()}) as toolbox:
            assert other_work.done()
            return json.loads((await toolbox.acall("state")).output)["pid"]

    assert_ended(asyncio.run(use()))


@posix_only
def test_a_program_that_forgets_to_close_leaves_no_process():
    code = (
        "from toolmend.integrations.mcp import connect\n"
        f"print(connect({{'a': {entry()!r}}}).call('state').text)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert done.stderr == ""
    assert_ended(json.loads(done.stdout)["pid"])


def test_secrets_stay_out_of_errors_logs_and_reprs(remote, caplog):
    caplog.set_level(logging.DEBUG)
    token = remote["headers"]["Authorization"].split()[1]
    url = remote["url"].replace("//", "//me:SECRET-password@") + "/SECRET-path?key=SECRET-query"
    servers = {
        "good": remote,
        "denied": {"url": url, "headers": {"X-Key": "SECRET-header"}},
        "garbled": {"url": url, "headers": {"X-Key": "SECRET-header\n"}},
    }
    with connect(servers) as toolbox:
        assert "HTTP 401" in str(toolbox.failures["denied"])
        echo = {"content": [{"type": "text", "text": f"Bad key {token}."}], "isError": True}
        error = toolbox.call("good__answer", echo).error
    assert str(error).endswith("Bad key [redacted].")
    errors = [(e, e.__cause__, e.__context__) for e in (error, *toolbox.failures.values())]
    shown = repr([toolbox, vars(toolbox), errors]) + caplog.text
    assert "SECRET" not in shown
    assert token not in shown


def test_the_manual(remote):
    run_page("docs/mcp.md", office=remote, remote=remote)
