"""`toolmend proxy` as a process."""

import json
import os
import re
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest
from click.testing import CliRunner

from tests.proxy.clients import ask, send, write_request
from tests.proxy.servers import PATHS, Servers
from tests.routes.table import tagged
from tests.support.protocols import Say
from toolmend.cli import main


@contextmanager
def start(*arguments):
    command = [sys.executable, "-m", "toolmend", "proxy", "--port=0", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            process.url = re.match(r"Base URL: (\S+)/v1 ", process.stdout.readline())[1]
            yield process
        finally:
            process.terminate()
            process.lines = process.communicate(timeout=10)[1].splitlines()


def test_it_reports_mends_and_logs_for_an_audit(servers, tmp_path):
    log = tmp_path / "log.jsonl"
    with start(servers.model_url, "--log", log) as proxy:
        for api in PATHS:
            servers.script(tagged("get_weather", city="Oslo"))
            assert len(ask(proxy.url, api, True).calls) == 1
        servers.script(Say(calls=[("get_weather", {"days": "Oslo"})]), "No.")
        request = write_request("chat", False, api_key="secret")
        hosted = {"type": "mcp", "authorization": "secret", "headers": {"X-Key": "secret"}}
        offering = request | {"tools": [*request["tools"], hosted]}
        send(proxy.url + PATHS["chat"] + "?key=secret", offering, {"Authorization": "secret"})
    assert proxy.lines == [
        *["mended: get_weather (found_in_text)"] * 4,
        "asked again: get_weather (ArgumentsError)",
        "replies read: 6, mended: 4, asked again: 1",
    ]
    assert proxy.returncode == 0
    assert "secret" not in log.read_text()
    assert os.name == "nt" or log.stat().st_mode & 0o077 == 0
    report = json.loads(CliRunner().invoke(main, ["audit", "--json", str(log)]).stdout)
    assert report["calls"] == {"total": 5, "clean": 0, "mended": 4, "refused": 1}
    first = json.loads(log.read_text().splitlines()[0])
    assert first["response"]["choices"][0]["message"]["content"].startswith("<tool_call>")
    assert first["request"]["tools"] == request["tools"]


def test_an_unreachable_server_is_a_502():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        with Servers(elsewhere=url) as proxy:
            response = send(proxy.url + PATHS["chat"], write_request("chat", True))
            assert response.status == 502
            assert url in json.load(response)["error"]["message"]


@pytest.mark.parametrize(
    ("arguments", "token", "complaint"),
    [
        (["localhost:8080"], "", "such as http://localhost:8080"),
        (["http://ann:secret@localhost"], "", "no password"),
        (["{model}", "--port={port}"], "", "in use"),
        (["{model}", "--host=0.0.0.0"], "", "TOOLMEND_PROXY_TOKEN"),
        (["{model}"], "secret", "at least 16"),
        (["{model}", "--log=."], "", "can't write ."),
    ],
)
def test_a_bad_start_says_why(servers, arguments, token, complaint):
    places = {"model": servers.model_url, "port": servers.url.rpartition(":")[2]}
    arguments = ["proxy", *(each.format(**places) for each in arguments)]
    result = CliRunner().invoke(main, arguments, env={"TOOLMEND_PROXY_TOKEN": token})
    assert result.exit_code == 2
    assert complaint in result.output
    assert "secret" not in result.output
