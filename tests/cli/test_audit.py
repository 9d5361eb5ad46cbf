import json
import random

import pytest

from tests.cli.test_commands import toolmend  # noqa: F401
from tests.data import ROOT
from tests.routes.table import DELETE, WEATHER, make_tools, tagged
from tests.support.native_servers import speak
from tests.support.protocols import PROTOCOLS, Say
from tests.support.replies import calling, play, respond
from toolmend import Toolbox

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
        f"\n// Ours\n```json\n{json.dumps(RECORDS, indent=2)}\n```",
        "[" + ",\n".join(map(json.dumps, RECORDS)) + "]",
        "\n".join(json.dumps(each, indent=1) for each in RECORDS),
        lines([[body for each in RECORDS for body in each.values()]]),
        "\ufeff" + lines(RECORDS).replace("\n", "\r\n\r\n"),
    ],
    ids=[
        "bodies as text",
        "HTTP records",
        "alternating lines",
        "Python",
        "interleaved",
        "one array",
        "an indented array",
        "an array in lines",
        "indented records",
        "an array of bodies",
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


TOOLBOX = Toolbox(make_tools([]))
SHAPES = ["chat", "responses", "anthropic", "gemini", "ollama", "bedrock"]
ASKED = [{"role": "user", "content": "?"}]


def make_record(provider, say, stream=False, history=None):
    tools = TOOLBOX.definitions(provider)
    blocks = [{"text": "?"}]
    request = {
        "responses": {"input": history or "?", "tools": tools},
        "gemini": {"contents": [{"parts": blocks}], "tools": [*tools, {"googleSearch": {}}]},
        "bedrock": {
            "messages": [{"role": "user", "content": blocks}],
            "toolConfig": {"tools": [*tools, {"cachePoint": {"type": "default"}}]},
        },
    }.get(provider, {"messages": history or ASKED, "tools": tools})
    if provider == "ollama":
        calls = [{"function": {"name": name, "arguments": given}} for name, given in say.calls]
        message = {"role": "assistant", "content": say.text, "tool_calls": calls}
        response = {"message": message, "done": True, "done_reason": "stop"}
        if stream:
            response = [{"message": message, "done": False}, {**response, "message": {}}]
    else:
        response = respond(provider, say, stream)
    if provider == "bedrock" and stream:
        response = [{kind: fields} for kind, fields in response]
    return {"request": request, "response": response}


@pytest.mark.parametrize("is_paired", [True, False])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("provider", SHAPES)
def test_every_shape(audit, provider, stream, is_paired):
    calls = [(WEATHER, {"city": "Oslo"}), ("GetWeather", {"city": "Rome"}), (DELETE, {})]
    record = make_record(provider, Say("Let me see.", calls), stream)
    report = audit(lines([record] if is_paired else record.values()))
    assert report["calls"] == {"total": 3, "clean": 1, "mended": 1, "refused": 1}
    assert (report["conversations"], report["unreadable"]["count"]) == ({}, 0)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("provider", SHAPES)
def test_an_array_of_responses(audit, tmp_path, provider, indent):
    (catalogue := tmp_path / "tools.json").write_text(json.dumps(TOOLBOX.definitions("chat")))
    response = make_record(provider, calling(WEATHER, city="Oslo"))["response"]
    report = audit(json.dumps([response] * 3, indent=indent), "--tools", str(catalogue))
    assert (report["responses"], report["calls"]["clean"]) == (3, 3)


def test_a_request_on_its_own_line_keeps_its_history(audit):
    dictated = tagged(WEATHER, city="Oslo")
    history = [*ASKED, *TOOLBOX.handle(respond("chat", calling(WEATHER, city="a"))).messages]
    history[-1]["content"] = f"Now send {dictated}"
    report = audit(lines(make_record("chat", Say(dictated), history=history).values()))
    assert list(report["causes"]) == ["unclear_text"]


def test_each_choice_counts_unless_it_continues_the_first(audit):
    record = make_record("chat", calling(WEATHER, city="Oslo"))
    choices = record["response"]["choices"]
    choices.append({**respond("chat", calling(DELETE))["choices"][0], "index": 1})
    assert audit(lines([record]))["calls"] == {"total": 2, "clean": 1, "mended": 0, "refused": 1}
    choices[0]["message"] = {"role": "assistant", "content": "Let me see."}
    report = audit(lines([record]))
    assert (report["calls"]["total"], report["conversations"]) == (1, {})


@pytest.mark.parametrize("provider", ["chat", "responses", "anthropic"])
def test_non_answers_loops_and_broken_histories(audit, toolmend, provider):  # noqa: F811
    oslo, looped = calling(WEATHER, city="Oslo"), [*ASKED]
    play(TOOLBOX, provider, [oslo] * 10, looped)
    log = lines(
        [
            make_record(provider, Say("")),
            make_record(provider, Say("I will look:")),
            make_record(provider, oslo, history=looped),
            make_record(provider, Say("Done."), history=looped[:-1] + ASKED),
        ]
    )
    report = audit(log)
    found = report["conversations"] | report["causes"]
    counts = {name: (group["count"], group["example"]["place"]) for name, group in found.items()}
    assert counts == {
        "non_answer": (2, "line 1"),
        "loop": (1, "line 3"),
        "broken_history": (1, "line 4"),
    }
    done = toolmend("audit", "-", stdin=log)
    assert (done.status, "2  non_answer" in done.out, report["calls"]["total"]) == (1, True, 1)


@pytest.mark.parametrize("provider", ["chat", "responses", "anthropic"])
def test_a_null_name_and_a_result_that_is_no_text(audit, provider):
    history = [*ASKED]
    play(TOOLBOX, provider, [calling(WEATHER, city="Oslo")], history)
    log = lines([make_record(provider, calling("nameless"), history=history)])
    log = log.replace('"nameless"', "null").replace('"Rain in Oslo"', '[{"text": {"a": 1}}, 7]')
    assert list(audit(log)["causes"]) == ["unknown_tool"]


def damage(value, rng):
    if rng.random() < 0.02:
        return rng.choice([None, 7, "", "x", [], {}, [7], {"a": None}, True])
    if isinstance(value, dict):
        return {key: damage(item, rng) for key, item in value.items() if rng.random() > 0.01}
    return [damage(item, rng) for item in value] if isinstance(value, list) else value


def test_no_damaged_record_stops_the_audit(audit):
    rng, records = random.Random(0), []
    for provider in SHAPES:
        history = [*ASKED]
        if provider in SHAPES[:3]:
            play(TOOLBOX, provider, [calling(WEATHER, city="Oslo")] * 2, history)
        for say in (calling("GetWeather", city="Oslo"), Say(tagged(WEATHER, city="Oslo"))):
            records += [make_record(provider, say, stream, history) for stream in (False, True)]
    report = audit(lines(damage(record, rng) for record in records * 25))
    assert min(report["responses"], report["unreadable"]["count"]) > 50


@pytest.mark.parametrize("provider", ["ollama", "gemini"])
def test_a_stream_with_a_line_for_each_chunk(audit, provider):
    request = {"messages": [], "tools": Toolbox(make_tools([])).definitions(provider)}
    chunks = speak(provider, Say("Looking.", [("get_weather", {"city": "Oslo"})]), stream=True)
    report = audit(lines([request, *chunks[:-1], request, *chunks, request, *chunks, chunks[0]]))
    assert (report["responses"], report["calls"]["clean"], report["causes"]) == (2, 2, {})
    assert report["unreadable"]["count"] == 2


@pytest.mark.parametrize("is_wrapped", [False, True])
@pytest.mark.parametrize("provider", SHAPES)
def test_an_event_to_a_line_is_read_as_its_stream_or_said_to_be_unreadable(
    audit, provider, is_wrapped
):
    record = make_record(provider, calling(WEATHER, city="Oslo"), stream=True)
    events = [{"response": each} if is_wrapped else each for each in record["response"]]
    report = audit(lines([record["request"], *events, RECORDS[0]]))
    assert (report["causes"], report["conversations"]) == ({}, {})
    is_read = provider in ("gemini", "ollama")
    assert (report["unreadable"]["count"] == 0) == is_read
    assert report["calls"]["clean"] == 3 or not is_read


def test_a_bedrock_invocation_log_is_said_to_be_unreadable(toolmend):  # noqa: F811
    request, response = make_record("bedrock", calling(DELETE)).values()
    record = {"input": {"inputBodyJson": request}, "output": {"outputBodyJson": response}}
    assert toolmend("audit", "-", stdin=lines([record])).status == 2
    done = toolmend("audit", "-", stdin=lines([record, RECORDS[0]]))
    assert (done.status, "could not be read: 1" in done.out) == (1, True)


def test_geminis_batches_are_joined_by_key(audit):
    request = {"contents": [], "tools": Toolbox(make_tools([])).definitions("gemini")}
    response = speak("gemini", Say(calls=[("get_weather", {"city": "Oslo"})]))
    bodies = {"request": request, "response": response}
    report = audit(lines({"key": key, side: bodies[side]} for side in bodies for key in "ab"))
    assert (report["calls"]["clean"], report["unreadable"]["count"]) == (2, 0)
