"""Servers on the installed SDK. Version 2 speaks both eras, and version 1 the older one."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.mcp_integration.raw_server import entry, eventually, impatient
from toolmend.integrations.mcp import connect

IS_VERSION_2 = find_spec("mcp_types") is not None
needs_version_2 = pytest.mark.skipif(not IS_VERSION_2, reason="needs version 2 of the MCP SDK")
SERVER = str(Path(__file__).with_name("sdk_server.py"))


@contextmanager
def connected(transport, *options, **settings):
    if transport == "stdio":
        config = {"command": sys.executable, "args": [SERVER, *options]}
        with connect({"office": config}, **settings) as toolbox:
            yield toolbox
        return
    command = [sys.executable, SERVER, "--http", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            config = {"url": process.stdout.readline().strip()}
            with connect({"office": config}, **settings) as toolbox:
                yield toolbox
        finally:
            process.kill()


@pytest.fixture(scope="module")
def piped():
    with connected("stdio", call_timeout=20) as toolbox:
        yield toolbox


@pytest.fixture(scope="module")
def hosted():
    with connected("http", "--resumable", call_timeout=20) as toolbox:
        yield toolbox


@pytest.fixture(params=["piped", "hosted"])
def toolbox(request):
    return request.getfixturevalue(request.param)


def state(toolbox):
    return json.loads(toolbox.call("state").output)


def test_the_newest_era_of_the_server_is_spoken(toolbox):
    assert ("2026-07-28" in state(toolbox)["meta"].values()) == IS_VERSION_2


def test_a_change_of_the_list_is_heard(toolbox):
    toolbox.call("add_tool", {"name": "fresh"})
    eventually(lambda: "fresh" in toolbox)
    assert toolbox.call("fresh").output == "new"


def test_a_tool_that_times_out_is_stopped(hosted):
    with impatient(hosted, 1):
        assert "no answer within 1 seconds" in hosted.call("hang").text
    eventually(lambda: state(hosted)["log"][-2:] == ["started", "cancelled"])


@needs_version_2
def test_a_call_goes_on_while_the_server_only_wants_its_state_back(toolbox):
    assert toolbox.call("count_to", {"last": 3}).output == "reached 3"
    assert state(toolbox)["log"][-3:] == [1, 2, 3]


@pytest.mark.skipif(IS_VERSION_2, reason="the stateless era resumes no stream")
def test_a_stream_that_the_server_closes_is_resumed_and_the_call_is_not_sent_again(hosted):
    assert hosted.call("call_back").output == "back"
    assert state(hosted)["log"].count("call_back") == 1


def test_an_expired_session_costs_no_call(hosted):
    assert hosted.call("expire_sessions").ok
    assert hosted.call("state").ok


@pytest.mark.parametrize("text", ["Working...", '{"step": 1}', "{'a': [1, ", "50%\r", '{"a": ?'])
def test_a_print_without_a_line_break_costs_no_answer(piped, text):
    assert piped.call("chatter", {"text": text}).output == "done"


def test_an_error_with_a_null_id_fails_the_call_that_gets_no_answer(piped):
    error = {"jsonrpc": "2.0", "id": None, "error": {"code": -32603, "message": "Out of disk"}}
    with ThreadPoolExecutor(1) as pool:
        innocent = pool.submit(piped.call, "sleep", {"seconds": 1.5})
        result = piped.call("mumble", {"line": json.dumps(error)})
    assert "Out of disk. The call was not sent again, and may have run." in result.text
    assert innocent.result().output == "awake"


def test_a_process_that_ends_is_started_again_and_its_call_is_not_repeated(piped, tmp_path):
    before = state(piped)["pid"]
    assert "may have run" in piped.call("crash", {"note": str(tmp_path / "note")}).text
    assert list(piped.failures) == ["office"]
    with ThreadPoolExecutor(3) as pool:
        after = {each["pid"] for each in pool.map(state, [piped] * 3)}
    assert len(after - {before}) == 1
    assert (piped.failures, (tmp_path / "note").read_text()) == ({}, "ran\n")


def test_a_server_is_told_the_span_of_its_call(toolbox, monkeypatch):
    monkeypatch.delenv("OTEL_SDK_DISABLED", raising=False)
    tracing = pytest.importorskip("opentelemetry.sdk.trace")
    with tracing.TracerProvider().get_tracer("test").start_as_current_span("job") as span:
        results = [toolbox.call("state"), asyncio.run(toolbox.acall("state"))]
    ids = span.get_span_context()
    for result in results:
        parent = json.loads(result.output)["meta"]["traceparent"]
        assert parent.startswith(f"00-{ids.trace_id:032x}-{ids.span_id:016x}")
    assert "traceparent" not in state(toolbox)["meta"]


@pytest.mark.skipif(IS_VERSION_2, reason="version 2 of the SDK imports it itself")
def test_opentelemetry_is_not_imported_for_a_program_that_does_not_use_it():
    code = (
        "import sys\nfrom toolmend.integrations.mcp import connect\n"
        f"assert connect({{'a': {entry()!r}}}).call('state').ok\n"
        "assert 'opentelemetry' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
