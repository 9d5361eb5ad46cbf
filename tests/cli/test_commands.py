"""What each command prints, and its exit status."""

import io
import json
import sys
from types import SimpleNamespace

import pytest

from toolmend import BACKEND
from toolmend.cli import main

CATALOGUE = json.dumps(
    [
        {"name": "get_weather", "description": "Tells the\nforecast."},
        {"name": "lock_account", "description": "Blocks a user's account."},
    ]
)


@pytest.fixture
def toolmend(capsys, monkeypatch):
    def run(*arguments, stdin=CATALOGUE):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as ending:
            main(arguments, prog_name="toolmend")
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ending.value.code, out=out, err=err)

    return run


def test_the_version_names_the_backend(toolmend):
    done = toolmend("--version")
    assert done.status == 0
    assert done.out.endswith(f" ({BACKEND} backend)\n")


def test_parse_keeps_the_value_apart_from_its_repairs(toolmend, tmp_path):
    text = "{'city': 'Zürich'}"
    (tmp_path / "reply").write_text(text, encoding="utf-8-sig")
    done = toolmend("parse", stdin=text)
    assert (done.status, done.out) == (0, '{"city": "Zürich"}\n')
    assert done.err.startswith("Repaired: ")
    assert toolmend("parse", str(tmp_path / "reply")) == done


def test_parse_remarks_on_blank_input(toolmend):
    done = toolmend("parse", stdin="\n")
    assert (done.status, done.out) == (0, "{}\n")
    assert "blank" in done.err


def test_parse_as_json(toolmend):
    assert json.loads(toolmend("parse", "--json", stdin='{"a": 1,}').out) == {
        "ok": True,
        "value": {"a": 1},
        "repairs": [{"name": "trailing_comma", "offset": 7}],
    }


def test_parse_refuses_cut_off_text_unless_lenient(toolmend):
    text = '{\n"a": "b'
    done = toolmend("parse", stdin=text)
    assert (done.status, done.out) == (1, "")
    assert done.err.startswith("Refused (truncated, line 2")
    done = toolmend("parse", "--json", stdin=text)
    assert (done.status, json.loads(done.out)["error"]["kind"]) == (1, "truncated")
    done = toolmend("parse", "--lenient", stdin=text)
    assert (done.status, done.out) == (0, '{"a": "b"}\n')
    assert "guessed" in done.err


def test_parse_finds_the_calls_of_a_reply(toolmend):
    call = {"name": "add", "arguments": {"a": 1}}
    done = toolmend("parse", "--calls", stdin=f"Sure.\n<tool_call>{json.dumps(call)}</tool_call>")
    assert (done.status, json.loads(done.out)) == (0, [call])
    assert toolmend("parse", "--calls", stdin="No call.").status == 1


def test_rank_tells_a_near_name_from_one_that_would_run(toolmend):
    done = toolmend("rank", "-", "unlock_account", "-n", "1")
    assert (done.status, done.out) == (0, "0.923  lock_account\n")
    assert done.err == "A call of unlock_account would be refused.\n"
    assert json.loads(toolmend("rank", "-", "GetWeather", "--json", "--cutoff", "0.9").out) == {
        "asked": "GetWeather",
        "resolved": "get_weather",
        "matches": [{"name": "get_weather", "score": 1.0, "index": 0}],
    }
    assert toolmend("rank", "-", "other", "--cutoff", "0.9").status == 1


def test_search(toolmend):
    done = toolmend("search", "-", "tomorrow's", "forecasts")
    assert (done.status, done.out) == (0, "get_weather  Tells the forecast.\n")
    done = toolmend("search", "-", "block a user", "--json")
    assert json.loads(done.out) == {"query": "block a user", "tools": json.loads(CATALOGUE)[1:]}
    done = toolmend("search", "-", "zebra")
    assert (done.status, done.out, done.err) == (1, "", "No tool matches.\n")


def test_check_lists_each_kind_of_finding(toolmend):
    names = ["twice", "twice", "getUser", "get_user", "delete_card", "delete_cart"]
    free_form = {"type": "object", "additionalProperties": {"type": "string"}}
    catalogue = json.dumps(
        [
            *names,
            {"name": "typo", "parameters": {"properties": {"a": {"type": "str"}}}},
            {"name": "text", "parameters": "none"},
            {"name": "tag", "parameters": {"type": "object", "properties": {"tags": free_form}}},
        ]
    )
    done = toolmend("check", "-", "--json", stdin=catalogue)
    assert done.status == 1
    assert [(each["kind"], *each["tools"]) for each in json.loads(done.out)["findings"]] == [
        ("clash", "twice"),
        ("clash", "getUser", "get_user"),
        ("confusable", "delete_card", "delete_cart"),
        ("invalid", "typo"),
        ("invalid", "text"),
        ("not-strict", "tag"),
    ]
    done = toolmend("check", "-", "--ignore", "clash", "--ignore", "invalid", stdin=catalogue)
    assert [line.split(":")[0] for line in done.out.splitlines()] == ["confusable", "not-strict"]


def test_check_passes_a_clean_catalogue(toolmend):
    done = toolmend("check", "-")
    assert (done.status, done.out, done.err) == (0, "", "Tools checked: 2. Findings: 0.\n")


@pytest.mark.parametrize(
    ("arguments", "stdin", "cause"),
    [
        ("parse missing.json", "", "can't read missing.json: No such file"),
        ("check .", "", "can't read .: "),
        ("search - rain", "[", "can't read standard input: line 1"),
        ("parse", '{"a": 0x' + "f" * 4000 + "}", "too long to print"),
        ("parse --calls --lenient", "", "never guessed"),
        ("rank - name --limit 0", "", "--limit"),
        ("search -", "", "REQUEST"),
    ],
    ids=lambda value: value[:24],
)
def test_trouble_is_status_2_with_its_cause(toolmend, arguments, stdin, cause):
    done = toolmend(*arguments.split(), stdin=stdin)
    assert (done.status, done.out) == (2, "")
    assert cause in done.err


def test_a_file_past_the_limit_is_refused(toolmend, monkeypatch):
    monkeypatch.setattr("toolmend.cli._terminal.MAX_FILE_BYTES", 1 << 20)
    assert "larger than 1 MiB" in toolmend("check", "-", stdin=" " * (2 << 20)).err


CONTROLS = "rain\x1b]0;title\x07\x9b2J\r\u202e\udc80"


@pytest.mark.parametrize(
    "arguments",
    [
        ("parse",),
        ("rank", "-", CONTROLS),
        ("search", "-", "rain"),
        ("check", "-"),
        ("check", CONTROLS[:-1]),
        ("check", "-", CONTROLS),
    ],
    ids=range(6),
)
def test_control_characters_are_shown_escaped(toolmend, arguments):
    tool = {"name": CONTROLS, "description": CONTROLS}
    done = toolmend(*arguments, stdin=json.dumps([tool, tool]))
    shown = done.out + done.err
    assert "title" in shown
    assert shown.replace("\n", "").isprintable()


def test_escaping_leaves_json_as_it_was(toolmend):
    value = {"text": CONTROLS + "👩\u200d🔧\U000e0001"}
    assert json.loads(toolmend("parse", stdin=json.dumps(value)).out) == value


def test_an_interruption_is_status_130(toolmend, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("toolmend.cli._commands.load", interrupted)
    assert toolmend("parse").status == 130
