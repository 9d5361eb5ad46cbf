"""Both eras of the protocol over both transports, and servers that bend it."""

import asyncio
import json
import logging
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from tests.mcp_integration.raw_server import (
    entry,
    eventually,
    find,
    has_ended,
    impatient,
    running,
    tool,
)
from tests.routes.table import tagged
from toolmend.integrations.mcp import MCPServerError, connect
from toolmend.integrations.mcp._messages import read_messages
from toolmend.integrations.mcp._tool import read_output

posix_only = pytest.mark.skipif(os.name != "posix", reason="looks for processes by signal")

REGION = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
COUNT = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
TOOLS = [
    tool("größe", inputSchema=REGION, annotations={"readOnlyHint": True}),
    tool("answer_count", outputSchema=COUNT),
]


def state(toolbox):
    return json.loads(toolbox.call("state").output)


def text(*values):
    return [{"type": "text", "text": value} for value in values]


@pytest.fixture(scope="module", params=["stdio", "http", "stdio stateless", "http stateless"])
def server(request):
    transport, *stateless = request.param.split()
    with running(transport, stateless=bool(stateless), tools=TOOLS) as config:
        yield config


@pytest.fixture(scope="module")
def toolbox(server):
    with connect({"raw": server}) as toolbox:
        yield toolbox


@pytest.mark.parametrize("region", ["eu", " Zürich\n", "=?base64?ZXU=?="])
def test_a_call_arrives_with_the_headers_that_repeat_it(toolbox, region):
    output = toolbox.call("größe", {"region": region}).output
    assert json.loads(output) == {"ran": "größe", "arguments": {"region": region}}


def test_what_a_server_says_of_itself_and_its_tools_is_kept(toolbox):
    assert toolbox.instructions == {"raw": "Ask before you drop."}
    assert toolbox["größe"].annotations == {"readOnlyHint": True}
    assert toolbox["answer_count"].output_schema == COUNT
    assert (toolbox["answer_count"].server, toolbox["answer_count"].definition) == ("raw", TOOLS[1])


def test_an_answer_must_fit_its_output_schema(toolbox):
    assert toolbox.call("answer_count", {"structuredContent": {"count": 1}}).ok
    for misfit in ({"structuredContent": {"count": "many"}}, {"content": text("1")}):
        assert "ran answer_count, but" in toolbox.call("answer_count", misfit).text


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ({"content": "SECRET"}, "malformed"),
        ({"content": [{"key": "SECRET"}]}, "malformed"),
        ({"resultType": "input_required", "inputRequests": {"a": "SECRET"}}, "wants further input"),
    ],
)
def test_what_is_no_result_fails_without_being_quoted(toolbox, answer, cause):
    result = toolbox.call("answer", answer)
    assert cause in result.text
    assert not result.ok
    assert "SECRET" not in result.text


def test_a_protocol_error_keeps_its_code_and_data(toolbox):
    error = {"code": -32000, "message": "Over quota", "data": {"retry": None}}
    result = toolbox.call("fail", error)
    assert result.text == "MCP server 'raw' answered with an error: Over quota"
    assert result.error.protocol_error == error


def test_an_answer_of_megabytes_arrives(toolbox):
    assert len(toolbox.call("answer", {"content": text("x" * 1_500_000)}).output) == 1_500_000


def test_a_cancelled_call_is_cancelled_at_the_server(toolbox):
    async def cancel():
        call = asyncio.create_task(toolbox.acall("hang"))
        await asyncio.to_thread(eventually, lambda: "hang" in state(toolbox)["calls"])
        call.cancel()

    before = state(toolbox)["cancelled"]
    asyncio.run(cancel())
    eventually(lambda: state(toolbox)["cancelled"] == before + 1)


def test_the_toolbox_follows_the_list(toolbox):
    toolbox.call("set_tools", {"tools": [*TOOLS, tool("drop_table"), tool("db.drop_table")]})
    eventually(lambda: "drop_table" in toolbox)
    assert toolbox.search("drop a table")[0].name.endswith("drop_table")
    toolbox.call("set_tools", {"tools": [*TOOLS, tool("db.drop_table")]})
    eventually(lambda: "drop_table" not in toolbox)
    assert toolbox.call("db.drop_table").ok
    assert find(toolbox, "drop_table") is None


@pytest.mark.parametrize("stateless", [False, True])
def test_a_key_in_the_url_is_not_logged(stateless, caplog):
    caplog.set_level(logging.DEBUG, "httpx")  # Importing LiteLLM silences it.
    caplog.set_level(logging.DEBUG)
    with (
        running("http", stateless=stateless) as config,
        connect({"raw": {"url": config["url"] + "/SECRET-path"}}) as toolbox,
    ):
        assert toolbox.call("answer").ok
    assert "HTTP Request" in caplog.text
    assert "SECRET" not in caplog.text


def test_a_time_out_cancels_the_call(toolbox):
    before = state(toolbox)
    with impatient(toolbox, 0.4):
        assert "may have run" in toolbox.call("hang").text
    eventually(lambda: state(toolbox)["cancelled"] == before["cancelled"] + 1)
    assert state(toolbox)["calls"].count("hang") == before["calls"].count("hang") + 1


@pytest.mark.parametrize("status", [400, 404])
def test_calls_that_an_expired_session_turns_away_run_once_in_a_new_one(status):
    with (
        running("http", lost=status, tools=[tool("expire"), tool("unwelcome")]) as config,
        connect({"raw": config}) as toolbox,
        ThreadPoolExecutor(4) as pool,
    ):
        toolbox.call("expire")
        assert [result.ok for result in pool.map(toolbox.call, ["answer"] * 4)] == [True] * 4
        assert toolbox.call("unwelcome").text.endswith("The call did not run.")
        assert state(toolbox)["calls"] == ["expire", *["answer"] * 4, "state"]


def test_a_bad_request_that_says_nothing_of_the_session_is_not_sent_again():
    with running("http", lost=400) as config, connect({"raw": config}) as toolbox:
        assert "HTTP 400" in toolbox.call("answer", {"http_status": 400}).text
        assert state(toolbox)["calls"] == [400, "state"]


def test_a_tools_own_error_is_no_lost_session_whatever_its_status():
    with running("http", lost=400) as config, connect({"raw": config}) as toolbox:
        for status in (400, 404):
            error = {"code": -32603, "message": "Paid, but the browser session has ended"}
            result = toolbox.call("answer", {"http_status": status, "http_error": error})
            assert (result.error.protocol_error, toolbox.failures) == (error, {})
        error = {"code": -32000, "message": "No valid session ID"}
        toolbox.call("answer", {"http_status": 400, "http_error": error})
        assert state(toolbox)["calls"] == [400, 404, 400, 400, "state"]


@pytest.fixture(scope="module")
def printer():
    with connect({"raw": entry(tools=[tool("print"), tool("flood")])}, call_timeout=20) as toolbox:
        yield toolbox


@pytest.mark.parametrize("end", ["", "\n"])
@pytest.mark.parametrize("printed", ['{"a": [1, ', '{"a": {"b": ', '{"a": "b', '{"id": 1, "to":'])
def test_a_print_of_unclosed_json_costs_no_answer(printer, printed, end):
    assert printer.call("print", {"text": printed + end, "answers": True}).ok


@pytest.mark.parametrize(
    "line",
    [
        '{"jsonrpc": "2.0", "id": 9, "result": {"content": [',
        '{"result":{"content":[{"type":"text","text":"cut',
    ],
)
def test_an_answer_that_is_cut_off_fails_its_call_at_once(printer, line):
    result = printer.call("print", {"text": line + "\n", "answers": False})
    assert "not valid JSON. The call was not sent again, and may have run." in result.text


def test_a_message_within_a_broken_one_is_no_message():
    inner = b'{"jsonrpc": "2.0", "id": 4, "result": {}}'
    assert list(read_messages(b'{"jsonrpc": "2.0", "id": 3, "result": {"a": ' + inner)) == []


def test_a_line_without_end_costs_the_process_and_not_the_memory(printer, short_grace):
    assert "a message of more than 64 MiB" in printer.call("flood").text
    assert printer.call("state").ok


def test_a_list_is_read_again_when_it_expires():
    with connect({"raw": entry(stateless=True, ttl=200)}) as toolbox:
        for name in ("first", "second"):
            toolbox.call("set_tools", {"tools": [tool(name)]})
            eventually(lambda name=name: name in toolbox)


def test_nothing_of_a_reply_writes_after_a_time_out():
    with connect({"raw": entry(tools=[tool("write")])}, call_timeout=0.3) as toolbox:
        late, refused = toolbox.run(tagged("hang") + tagged("write"))
    assert isinstance(late.error, MCPServerError)
    assert "`hang` timed out and may still be running" in refused.text


def test_a_long_number_is_shown_without_padding():
    assert read_output({"structuredContent": [Decimal("0.10")]}) == "[0.10]"


def test_a_tool_that_a_call_adds_is_there_when_it_returns():
    with connect({"raw": entry()}) as toolbox:
        toolbox.call("set_tools", {"tools": [tool("fresh")]})
        assert toolbox.call("fresh").ok


@pytest.mark.parametrize(
    "settings",
    [{"probe": "ignore"}, {"probe": "exit"}, {"stateless": True, "delay": 0.5}, {"echo": True}],
    ids=["ignores the probe", "leaves at the probe", "is slow to start", "echoes what it reads"],
)
def test_a_server_with_habits_is_reached(settings, monkeypatch):
    monkeypatch.setattr("toolmend.integrations.mcp._session._PROBE_SECONDS", 0.2)
    with connect({"raw": entry(**settings)}) as toolbox:
        assert state(toolbox)["calls"] == ["state"]


def test_a_server_that_keeps_ending_is_started_ever_more_slowly():
    with connect({"raw": entry(tools=[tool("quit")])}) as toolbox:
        for _ in range(2):
            assert "may have run" in toolbox.call("quit").text
        assert toolbox.call("state").text.endswith("The call was not sent.")
        eventually(lambda: toolbox.call("state").ok)
        toolbox.call("quit")
        assert toolbox.call("state").ok


def test_a_server_that_never_stops_asking_for_its_state_is_given_up(monkeypatch):
    monkeypatch.setattr("toolmend.integrations.mcp._session._ROUND_PAUSE", 0)
    with connect({"raw": entry(stateless=True)}) as toolbox:
        result = toolbox.call("answer", {"resultType": "input_required", "requestState": "1"})
        assert "wants further input" in result.text
        assert state(toolbox)["calls"].count("answer") == 21


def test_a_tool_that_cannot_be_called_is_left_out(caplog):
    def mirroring(name, **properties):
        return tool(name, inputSchema={"type": "object", "properties": properties})

    header = {"type": "string", "x-mcp-header": "Region"}
    tools = [
        mirroring("nested", a={"type": "object", "properties": {"b": header}}),
        tool("may_be_a_task", execution={"taskSupport": "optional"}),
        tool("task", execution={"taskSupport": "required"}),
        mirroring("spaced", a={**header, "x-mcp-header": "My Region"}),
        mirroring("fraction", a={**header, "type": "number"}),
        mirroring("twice", a=header, b={**header, "x-mcp-header": "REGION"}),
        mirroring("in_a_list", a={"type": "array", "items": header}),
    ]
    with (
        running("http", stateless=True, tools=tools) as config,
        connect({"raw": config}) as toolbox,
    ):
        assert toolbox.names[-2:] == ("nested", "may_be_a_task")
        assert find(toolbox, "task") is None
    assert caplog.text.count("it is left out") == 5


def test_annotations_say_what_a_tool_does():
    tools = [
        tool("delete_nothing", annotations={"readOnlyHint": True}),
        tool("tidy", annotations={"destructiveHint": True}),
        tool("send_ping", annotations={"destructiveHint": False}),
        tool("delete_rows", annotations={"readOnlyHint": False}),
        tool("add_row", annotations={"readOnlyHint": "true", "destructiveHint": "true"}),
        tool("wavering", annotations={"readOnlyHint": True, "destructiveHint": True}),
    ]
    with connect({"a": entry(tools=tools), "b": entry()}) as toolbox:
        made = [toolbox[f"a__{each['name']}"] for each in tools]
    assert [each.read_only for each in made] == [True, False, False, False, False, True]
    assert [each.destructive for each in made] == [False, True, False, True, False, False]


def test_an_answer_keeps_its_digits_and_may_not_give_a_key_two_values(toolbox):
    answer = {"structuredContent": {"count": 1, "due": "RAW:12345678901234567.89"}}
    output = toolbox.call("answer_count", answer).output
    assert json.loads(output, parse_float=str) == {"count": 1, "due": "12345678901234567.89"}
    assert isinstance(output.structured["due"], float)
    assert toolbox.call("answer", {"structuredContent": {"a": 1, "aAGAIN": 1}}).ok
    refused = toolbox.call("answer", {"structuredContent": {"a": 1, "aAGAIN": 2}})
    assert "gives 'a' two values" in refused.text


@pytest.mark.parametrize(
    ("after_empty", "names"),
    [
        ({"tools": [tool("b")]}, ("a", "b")),
        ({"tools": [tool("a")], "nextCursor": ""}, ("a",)),
        (None, ("a",)),
    ],
    ids=["goes on", "starts again", "is rejected"],
)
def test_an_empty_cursor(after_empty, names):
    pages = {"first": {"tools": [tool("a")], "nextCursor": ""}, "": after_empty}
    with connect({"raw": entry(pages=pages)}) as toolbox:
        assert toolbox.names == names


def test_a_malformed_tool_costs_only_itself(caplog):
    odd = tool("odd", description=5, annotations="safe", outputSchema={"type": "nonsense"})
    odd["inputSchema"]["properties"] = []
    bad = tool("bad", inputSchema={"properties": 5})
    tools = [None, {"name": 7}, {"name": "drop", "inputSchema": "{}"}, bad, odd, tool("db.drop")]
    with connect({"raw": entry(tools=tools)}) as toolbox:
        assert toolbox.names[-2:] == ("odd", "db.drop")
        assert toolbox.call("odd").ok
        assert find(toolbox, "drop") is None
    assert caplog.text.count("it is left out") == 4


def test_bytes_that_are_not_utf8_cost_only_themselves(caplog):
    with connect({"raw": entry(banner="Démarré avec SECRET")}) as toolbox:
        output = toolbox.call("answer", {"content": text("cafNOT_UTF8 HALF_EMOJI")}).output
    assert output == "caf\ufffd ?"
    assert "prints lines that are not MCP messages" in caplog.text
    assert "SECRET" not in caplog.text


def test_a_failed_request_says_whether_it_may_have_run_and_spares_the_others(caplog):
    caplog.set_level(logging.INFO)
    with running("http") as config, ThreadPoolExecutor(1) as pool:
        with connect({"raw": {"url": config["url"].replace("/mcp", "/old")}}) as toolbox:
            waiting = pool.submit(toolbox.call, "hang")
            assert "did not run" in toolbox.call("answer", {"http_status": 429}).text
            assert "may have run" in toolbox.call("answer", {"http_status": 502}).text
            assert "ended without" in toolbox.call("answer", {"http_status": 200}).text
            unreadable = toolbox.call("answer", {"content": text("SECRET"), "a": "RAW:?"})
            assert "may have run" in unreadable.text
            assert "SECRET" not in unreadable.text + caplog.text
            assert (waiting.done(), toolbox.failures) == (False, {})
        assert "it was closed" in waiting.result().text


@posix_only
@pytest.mark.parametrize("dies", [False, True])
def test_the_children_of_a_server_end_with_it(dies, short_grace):
    with connect({"raw": entry()}) as toolbox:
        child = int(toolbox.call("spawn").output)
        if dies:
            os.kill(state(toolbox)["pid"], signal.SIGKILL)
            eventually(lambda: toolbox.failures)
            assert toolbox.call("state").ok
    assert has_ended(child)


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_child_of_a_fork_can_neither_use_nor_close_the_connection(printer):
    before = state(printer)["pid"]
    if not (child := os.fork()):
        is_refused = False
        try:
            printer.close()
            is_refused = "don't survive a fork" in printer.call("state").text
        finally:
            os._exit(0 if is_refused else 1)
    assert os.waitpid(child, 0)[1] == 0
    assert state(printer)["pid"] == before


def test_null_keeps_a_variable_from_the_server():
    with connect({"raw": {**entry(), "env": {"PATH": None}}}) as toolbox:
        assert "PATH" not in state(toolbox)["env"]


@pytest.mark.parametrize("echo", [r"pa\"ss\/word+123456", "pa%22ss%2Fword%2B123456", 'pa"s...3456'])
def test_a_secret_is_redacted_in_any_spelling(echo):
    with connect({"raw": {**entry(), "env": {"LOGIN": 'pa"ss/word+123456'}}}) as toolbox:
        failed = toolbox.call("answer", {"content": text(f"Bad: {echo}"), "isError": True}).error
        rejected = toolbox.call("fail", {"code": 1, "message": echo, "data": [echo]}).error
    assert "3456" not in repr(
        [failed, vars(failed), rejected, vars(rejected), rejected.__context__]
    )


@pytest.mark.parametrize(
    ("texts", "structured", "shown"),
    [
        (["Found 2 rows."], {"rows": [1, 2]}, 'Found 2 rows.\n{"rows": [1, 2]}'),
        (["Done"], 0, "Done\n0"),
        (['{ "a": 1, "b": 2 }'], {"b": 2, "a": 1}, '{ "a": 1, "b": 2 }'),
        (["hello"], {"result": "hello"}, "hello"),
        (["1", "two"], {"result": [1, "two"]}, "1\ntwo"),
        ([], {"result": []}, '{"result": []}'),
    ],
)
def test_structured_content_is_shown_unless_the_text_repeats_it(texts, structured, shown):
    assert read_output({"content": text(*texts), "structuredContent": structured}) == shown
