"""The gateway as a process: its options, its output and its end."""

import json
import os
import signal
import subprocess

import pytest
from click.testing import CliRunner

from tests.gateway.clients import command
from tests.mcp_integration.raw_server import entry, eventually, has_ended
from toolmend.cli import main

ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def ask(process, method, **params):
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {**params, "_meta": ENVELOPE}}
    print(json.dumps(request), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())["result"]


def call(process, name):
    return ask(process, "tools/call", name=name)["content"][0]["text"]


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.parametrize(("ending", "status"), [("close", 0), ("terminate", 143), ("kill", -9)])
def test_a_server_may_die_and_no_process_outlives_the_gateway(tmp_path, ending, status):
    servers = {"a": entry(banner="Starting"), "b": entry()}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    arguments = command(tmp_path, servers, "--only", "state", "--only", "a__sp*")
    with subprocess.Popen(arguments, text=True, **pipes) as process:
        listed = ask(process, "tools/list")
        assert [tool["name"] for tool in listed["tools"]] == ["a__spawn", "a__state", "b__state"]
        assert (listed["ttlMs"], listed["cacheScope"]) == (0, "private")
        process.stdin.buffer.write(b'junk\n{"jsonrpc": "2.0", "id": 7, "method": "caf\xe9"}\n')
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["error"]["code"] == -32600
        os.kill(json.loads(call(process, "b__state"))["pid"], signal.SIGKILL)
        eventually(lambda: "was not sent." in call(process, "b__state"))
        started = [json.loads(call(process, "a__state"))["pid"], int(call(process, "a__spawn"))]

        getattr(process.stdin if ending == "close" else process, ending)()
        assert process.wait(20) == status
        eventually(lambda: all(map(has_ended, started)))
        assert process.stdout.read() == ""
        assert "Traceback" not in process.stderr.read()


@pytest.mark.parametrize(
    ("options", "token", "cause"),
    [
        (["--http", "--host", "0.0.0.0"], "", "set TOOLMEND_GATEWAY_TOKEN"),
        (["--http", "--host", ""], " ", "set TOOLMEND_GATEWAY_TOKEN"),
        (["--http"], "secret", "at least 16 characters"),
        (["--port", "9"], "", "go with --http"),
    ],
)
def test_an_unsafe_or_idle_option_is_refused(options, token, cause):
    env = {"TOOLMEND_GATEWAY_TOKEN": token}
    result = CliRunner().invoke(main, ["serve", "mcp.json", *options], env=env)
    assert result.exit_code == 2
    assert cause in result.output
