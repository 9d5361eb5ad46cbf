import json

import pytest

from tests.cli.test_commands import toolmend  # noqa: F401
from tests.data import ROOT
from tests.support.protocols import PROTOCOLS, Say

SAMPLE = ROOT / "examples" / "sample_log.jsonl"
RECORDS = [json.loads(line) for line in SAMPLE.read_text(encoding="utf-8").splitlines()]
COUNTS = {"total": 6, "clean": 2, "mended": 2, "refused": 2}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture
def audit(toolmend):  # noqa: F811
    def run(log, *arguments):
        done = toolmend("audit", "--json", *arguments, "-", stdin=log)
        return json.loads(done.out) if done.out else done

    return run


def test_the_sample(audit):
    report = audit(lines(RECORDS))
    assert (report["responses"], report["calls"]) == (6, COUNTS)
    assert {name: group["count"] for name, group in report["repairs"].items()} == {
        "trailing_comma": 1,
        "found_in_text": 1,
    }
    assert report["causes"]["invalid_arguments"]["example"]["place"] == "line 5"
    assert report["tools"]["delete_files"]["refused"] == 2
    assert (report["cut_off"]["valid_json"], report["cut_off"]["first"][0]["place"]) == (
        1,
        "line 6",
    )


@pytest.mark.parametrize(
    "log",
    [
        lines({key: json.dumps(body) for key, body in each.items()} for each in RECORDS),
        lines({key: {"url": "/", "body": body} for key, body in each.items()} for each in RECORDS),
        lines(body for each in RECORDS for body in each.values()),
        lines({**each, "response": repr(each["response"])} for each in RECORDS),
        lines(
            {"request_id": n, key: each[key]}
            for key in ("request", "response")
            for n, each in enumerate(RECORDS)
        ),
        lines([RECORDS]),
        "\ufeff" + lines(RECORDS).replace("\n", "\r\n\r\n"),
    ],
    ids=[
        "bodies as text",
        "HTTP records",
        "alternating lines",
        "Python",
        "interleaved",
        "one array",
        "from Windows",
    ],
)
def test_other_layouts(audit, log):
    report = audit(log)
    assert (report["calls"], report["unreadable"]["count"]) == (COUNTS, 0)


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("provider", ["chat", "responses", "anthropic"])
def test_a_logged_stream(audit, provider, as_text):
    stream = PROTOCOLS[provider][1](Say(calls=[("get_weather", "{city: 'Oslo'}")]), True)
    events = [event for event in stream.events if event != "[DONE]"]
    response = (
        ": PROCESSING\n\n" + b"".join(map(stream.encode, stream.events)).decode()
        if as_text
        else events
    )
    assert audit(lines([{**RECORDS[0], "response": response}]))["calls"]["mended"] == 1


def test_a_batch(audit, tmp_path):
    numbered = list(enumerate(RECORDS))
    requests, catalogue = tmp_path / "input.jsonl", tmp_path / "tools.json"
    requests.write_text(
        lines({"custom_id": n, "url": "/", "body": r["request"]} for n, r in numbered)
    )
    catalogue.write_text(json.dumps(RECORDS[0]["request"]))
    output = lines(
        {"custom_id": n, "response": {"status_code": 200, "body": r["response"]}, "error": None}
        for n, r in reversed(numbered)
    )
    assert audit(output, str(requests))["calls"] == COUNTS
    assert audit(output, "--tools", str(catalogue))["calls"] == COUNTS
    assert "give --tools" in audit(output)["unreadable"]["first"][0]["reason"]


def test_unreadable_lines_are_counted_and_located(audit, monkeypatch):
    monkeypatch.setattr("toolmend.cli._terminal.MAX_FILE_BYTES", 2000)
    bad = [
        '{"request": {"mod',
        "hello",
        '{"a": 1}',
        "[" * 1500,
        "x" * 5000,
        '{"response": {"error": "busy"}}',
    ]
    bad.append(json.dumps({**RECORDS[0], "request": {"tools": [{"function": 1}]}}))
    bad += [json.dumps({**RECORDS[0], "response": text}) for text in ("502 Bad Gateway", '{"choi')]
    bad.append(json.dumps(RECORDS[0]["request"]))
    report = audit("\n".join(bad) + "\n" + lines(RECORDS))
    assert report["calls"] == COUNTS
    assert [each["place"] for each in report["unreadable"]["first"]] == [
        f"line {n}" for n in range(1, 11)
    ]


def test_a_file_with_no_response_is_trouble(audit):
    done = audit("name,count\n")
    assert (done.status, "line 1" in done.err) == (2, True)


def test_examples_hold_no_keys_or_terminal_codes(toolmend):  # noqa: F811
    say = Say(calls=[("\x1b[2Jfly", {"api_key": "hunter2hunter2"})])
    done = toolmend(
        "audit",
        "-",
        stdin=lines([{**RECORDS[0], "response": PROTOCOLS["chat"][1](say, False).body}]),
    )
    assert "fly" in done.out
    assert not any(part in done.out for part in ("\x1b", "hunter2"))
