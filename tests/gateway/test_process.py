"""The gateway as a process: its options, its output and its end."""

import json
import os
import signal
import subprocess
import urllib.request
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

from tests.gateway.clients import command, http_gateway
from tests.mcp_integration.raw_server import entry, eventually, has_ended, running, tool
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
        eventually(lambda: '"pid"' in call(process, "b__state"))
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


@pytest.fixture(scope="module", params=["stdio", "http"])
def send(request, tmp_path_factory):
    """Calls a tool with arguments as they are typed. The answer's fractions are left as text."""
    with ExitStack() as stack:
        servers = {"a": entry(tools=[tool("show_request")])}
        servers["b"] = stack.enter_context(running("http", stateless=True))
        arguments = command(tmp_path_factory.mktemp("exact"), servers, "--max-listed", "0")
        if request.param == "http":
            process = stack.enter_context(http_gateway(arguments))
        else:
            pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
            process = stack.enter_context(subprocess.Popen(arguments, text=True, **pipes))

        def send(name, typed, **meta):
            params = {"name": name, "arguments": "TYPED", "_meta": ENVELOPE | meta}
            line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
            line = line.replace('"TYPED"', typed)
            if request.param == "stdio":
                print(line, file=process.stdin, flush=True)
                return json.loads(process.stdout.readline(), parse_float=str)["result"]
            headers = {
                "Content-Type": "application/json",
                "Accept": "application/json, text/event-stream",
                "MCP-Protocol-Version": "2026-07-28",
                "Mcp-Method": "tools/call",
                "Mcp-Name": name,
            }
            posted = urllib.request.Request(process.url, line.encode(), headers)
            with urllib.request.urlopen(posted) as response:
                return json.load(response, parse_float=str)["result"]

        yield send


@pytest.mark.parametrize("number", ["12345678901234567.89", "1.000000000000000001", "0.25"])
def test_a_number_keeps_its_digits_both_ways(send, number):
    typed = f'{{"due": [{number}]}}'
    wrapped = f'{{"name": "a__show_request", "arguments": {typed}}}'
    for result in (send("a__show_request", typed), send("call_tool", wrapped)):
        sent = json.loads(result["content"][0]["text"], parse_float=str)
        assert sent["params"]["arguments"] == {"due": [number]}
    for name in ("a__answer", "b__answer"):
        answer = send(name, json.dumps({"structuredContent": {"due": f"RAW:{number}"}}))
        assert answer["structuredContent"] == {"due": number}


def test_a_key_with_two_values_is_refused_both_ways(send):
    for name, typed in [
        ("a__show_request", '{"to": {"id": 1, "id": 2}}'),
        ("call_tool", '{"name": "a__show_request", "arguments": {"id": 1, "id": 2}}'),
        ("a__answer", '{"structuredContent": {"id": 1, "idAGAIN": 2}}'),
    ]:
        result = send(name, typed)
        assert result["isError"]
        assert "'id'" in result["content"][0]["text"]
    assert not send("a__show_request", '{"id": 1, "id": 1}').get("isError")


def test_the_clients_trace_reaches_the_server(send):
    parent = f"00-{'ab' * 16}-{'cd' * 8}-01"
    assert parent in send("a__show_request", "{}", traceparent=parent)["content"][0]["text"]
    for meta in ({}, {"traceparent": 7}):
        assert "traceparent" not in send("a__show_request", "{}", **meta)["content"][0]["text"]
