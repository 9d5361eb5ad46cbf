import sys

import pytest

from toolmend.integrations.mcp import MCPServerError, connect
from toolmend.integrations.mcp._config import read_entry, server_entries

ENTRY = {"command": "serve"}


@pytest.mark.parametrize("config", [{"mcpServers": {"a": ENTRY}}, {"servers": {"a": ENTRY}}])
def test_the_wrappers_of_usual_clients(config):
    assert server_entries({**config, "theme": "dark"}) == {"a": ENTRY}


def test_a_server_is_switched_off_by_either_key():
    servers = {"a": {"disabled": True}, "b": {"enabled": False}, "c": {"disabled": False}}
    assert list(server_entries(servers)) == ["c"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_as_an_editor_saves_it(tmp_path, encoding):
    path = tmp_path / "mcp.json"
    path.write_text('// mine\r\n{"mcpServers": {"a": {"command": "serve",}, /* b */}}', encoding)
    assert server_entries(path) == server_entries(str(path)) == {"a": ENTRY}


def test_variables_and_numbers_become_text(monkeypatch):
    monkeypatch.setenv("KEY", "${NOT_AGAIN}")
    env = {"A": "${KEY}", "B": "x${env:KEY}", "C": "${TOOLMEND_UNSET:-c}", "D": 80, "E": True}
    assert read_entry({**ENTRY, "env": env}).env == {
        "A": "${NOT_AGAIN}",
        "B": "x${NOT_AGAIN}",
        "C": "c",
        "D": "80",
        "E": "true",
    }


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({}, "no server"),
        ([ENTRY], "looks like"),
        (ENTRY, "looks like"),
        ("no-such-file.json", "no-such-file.json"),
        ('{"a": {"env": {"KEY": "SECRET"}}}', "not JSON text"),
        ({"a": {**ENTRY, "disabled": "false"}}, "true or false"),
        ({"a": {"command": f"{sys.executable} --key SECRET"}}, 'put the rest in "args"'),
        ({"a": {}}, 'either "command" or "url"'),
        ({"a": {**ENTRY, "args": "--key SECRET"}}, '"args" must be a list'),
        ({"a": {**ENTRY, "env": ["SECRET"]}}, '"env" must be an object'),
        ({"a": {**ENTRY, "env": {"KEY": ["SECRET"]}}}, '"env.KEY" must hold text'),
        ({"a": {**ENTRY, "env": {"KEY": "${TOOLMEND_UNSET}"}}}, "TOOLMEND_UNSET, which is not set"),
        ({"a": {**ENTRY, "env": {"KEY": "${input:key}"}}}, "asks an editor"),
        ({"a": {"url": "http://127.0.0.1", "headers": {"Key": "SECRET\nX"}}}, "one line of ASCII"),
        ({"a": {"url": "SECRET"}}, "must start with http"),
        ({"a": {"url": "SECRET", "type": "sse"}}, "SSE transport is not supported"),
    ],
)
def test_a_bad_config_names_the_cause_and_no_value(config, cause):
    with pytest.raises(MCPServerError, match=cause) as caught:
        connect(config)
    assert "SECRET" not in str(caught.value)


def test_secrets_in_env_and_arguments_are_redacted():
    args = ["/srv/files", "--api-key", "sk-11111", "--token=sk-22222", "db://me:p%40ssword@h/d"]
    config = read_entry({**ENTRY, "args": args, "env": {"KEY": "sk-33333", "DEBUG": "1"}})
    message = "1 of /srv/files: sk-11111 sk-22222 sk-33333 p@ssword"
    assert config.redact(message) == "1 of /srv/files: *** *** *** ***"
    assert "sk-" not in repr(config)
