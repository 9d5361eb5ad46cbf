import json
import os
import sys
from pathlib import Path

import pytest

from tests.mcp_integration.raw_server import entry, find, tool
from toolmend.integrations.mcp import MCPServerError, connect
from toolmend.integrations.mcp._config import ServerConfig, read_entries

ENTRY = {"command": "serve"}


def settings(config):
    return {name: each.settings for name, each in read_entries(config).items()}


def read(config):
    return ServerConfig(read_entries(config)["a"])


def saved(path, entry):
    """A config file whose one server has this entry, which may be text as it was typed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    text = entry if isinstance(entry, str) else json.dumps(entry)
    path.write_text(f'{{"servers": {{"a": {text}}}, "inputs": []}}', "utf-8")
    return path


@pytest.mark.parametrize(
    "config",
    [{"mcpServers": {"a": ENTRY}}, {"servers": {"a": ENTRY}}, {"mcp": {"servers": {"a": ENTRY}}}],
)
def test_the_wrappers_of_usual_clients(config):
    assert settings({**config, "theme": "dark"}) == {"a": ENTRY}


def test_a_server_is_switched_off_by_either_key():
    servers = {"a": {"disabled": True}, "b": {"enabled": False}, "c": {"disabled": False}}
    assert list(read_entries(servers)) == ["c"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_as_an_editor_saves_it(tmp_path, encoding):
    path = tmp_path / "mcp.json"
    path.write_text('// mine\r\n{"mcpServers": {"a": {"command": "serve",}, /* b */}}', encoding)
    assert settings(path) == settings(str(path)) == {"a": ENTRY}


def test_variables_and_numbers_become_text(monkeypatch):
    monkeypatch.setenv("KEY", "${NOT_AGAIN}")
    env = {"A": "${KEY}", "B": "x${env:KEY}", "C": "${TOOLMEND_UNSET:-c}", "D": 80, "E": True}
    assert read({"a": {**ENTRY, "env": env}}).env == {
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
        ({"a": {**ENTRY, "env": {"A": "SECRET"}, "Env": {}}}, "'Env' twice, in two spellings"),
        ({"a": {**ENTRY, "blockedTools": ["SECRET"]}}, "'blockedtools', which has no meaning"),
        ({"a": {**ENTRY, "b": {"command": "SECRET"}}}, "'b', which has no meaning"),
        ({"a": {**ENTRY, "disabledTools": "SECRET"}}, "must be a list"),
        ({"a": {}}, 'either "command" or "url"'),
        ({"a": {**ENTRY, "args": "--key SECRET"}}, '"args" must be a list'),
        ({"a": {**ENTRY, "env": ["SECRET"]}}, '"env" must be an object'),
        ({"a": {**ENTRY, "env": {"KEY": ["SECRET"]}}}, '"env.KEY" must hold text'),
        ({"a": {**ENTRY, "env": {"KEY": "${TOOLMEND_UNSET}"}}}, "TOOLMEND_UNSET, which is not set"),
        ({"a": {**ENTRY, "env": {"KEY": "${input:key}"}}}, "asks an editor"),
        ({"a": {"url": "http://127.0.0.1", "headers": {"Key": "SECRET\nX"}}}, "one line of ASCII"),
        ({"a": {**ENTRY, "args": ["${command:pick}"]}}, "asks an editor"),
        ({"a": {**ENTRY, "envFile": "no-such.env"}}, "no-such.env can't be read"),
        ({"a": {"url": "http://127.0.0.1", "envFile": ".env"}}, 'is for a "command"'),
        ({"a": {"command": "bin\tool"}}, "write each backslash twice"),
        ({"my db": ENTRY, "My-DB": ENTRY}, "can't be told apart"),
        ({"db": ENTRY, "db__old": ENTRY}, "can't be told apart"),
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
    config = read({"a": {**ENTRY, "args": args, "env": {"KEY": "sk-33333", "DEBUG": "1"}}})
    message = "1 of /srv/files: sk-11111 sk-22222 sk-33333 p@ssword"
    assert config.redact(message) == "1 of /srv/files:" + 4 * " [redacted]"
    assert "sk-" not in repr(config)


@pytest.mark.parametrize("folder", [".vscode", ".cursor", "."])
def test_the_variables_of_editors(tmp_path, folder):
    args = [
        "${workspaceFolder}${/}src",
        "${userHome}${pathSeparator}",
        "${workspaceFolderBasename}",
    ]
    config = read(saved(tmp_path / folder / "mcp.json", {**ENTRY, "args": args}))
    assert config.args == [str(tmp_path / "src"), f"{Path.home()}{os.sep}", tmp_path.name]
    assert config.cwd == ("" if folder == "." else str(tmp_path))


def test_the_workspace_of_a_config_for_all_projects_is_not_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    path = saved(tmp_path / ".cursor/mcp.json", {**ENTRY, "args": ["${workspaceFolder}"]})
    assert read(path).args == [os.getcwd()]


def test_env_overrides_an_env_file_and_null_unsets(tmp_path):
    lines = ["# keys", "export A=1 # one", 'B="two words"', "C=${A}", "D=x", r'E="C:\tools\new"']
    (tmp_path / ".env").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    entry = {**ENTRY, "envFile": "${workspaceFolder}/.env", "env": {"A": "own", "D": None}}
    env = read(saved(tmp_path / ".vscode/mcp.json", entry)).env
    assert env == {"A": "own", "B": "two words", "C": "${A}", "D": None, "E": r"C:\tools\new"}


def test_a_malformed_line_of_an_env_file_is_located_and_not_quoted(tmp_path):
    (tmp_path / ".env").write_text('A=1\n\nB="SECRET\n')
    with pytest.raises(MCPServerError, match=r"line 3 is not NAME=value$"):
        read(saved(tmp_path / "mcp.json", {**ENTRY, "envFile": ".env"}))


@pytest.mark.parametrize(
    "path",
    [
        r"C:\tools\build",
        r"D:\new\reports",
        r"C:\Users\Jörg\My Files\units",
        r"--root=c:\temp",
        r".\node_modules\run",
        r"%APPDATA%\npm",
        r"\\nas\team\notes",
        r"dist\node.js",
        r"target\bin",
    ],
)
def test_a_windows_path_is_read_as_typed_or_as_escaped(tmp_path, path):
    for written in (f'"{path}"', json.dumps(path)):
        entry = f'{{"command": "x", /* " */ "args": [{written}]}}'
        assert read(saved(tmp_path / "mcp.json", entry)).args == [path]


@pytest.mark.parametrize("text", ["if x:\n\tpass", "one\ntwo", "\t", 'C:"é"', r"\d+\.py"])
def test_other_escapes_keep_their_meaning(tmp_path, text):
    assert read(saved(tmp_path / "mcp.json", {**ENTRY, "args": [text]})).args == [text]


def test_a_half_escaped_path_is_refused(tmp_path):
    with pytest.raises(MCPServerError, match="line 1, column 31: a path has both"):
        read(saved(tmp_path / "mcp.json", r'{"command": "C:\\tools\new"}'))


def test_spaces_that_were_pasted_along_are_dropped():
    assert read({"a": {"command": " serve "}}).command == "serve"
    assert read({"a": {"url": " http://127.0.0.1/mcp\n"}}).url == "http://127.0.0.1/mcp"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"mcpServers": {"a": A,\n"a": B}}', 'line 2, column 1: "a" is given a second time'),
        ('{"mcpServers": {"a": A}, /* b */\n"mcpServers": {"b": B},}', 'line 2.*"mcpServers" is'),
        ('{"a": {"command": "x", "env": {"K": "SECRET", "K": ""}}}', '"K" is given a second'),
        ('{"mcpServers": {"a": A}}\n{"mcpServers": {"b": B}}', "one object, not 2"),
        ('{"mcpServers": {"a": A}, "b": B}', "'b' beside"),
        ('{"mcpServers": {"a": A}, "servers": {"b": B}}', "'servers' beside"),
        ('{"mcpServers": {"a": A}, "mcp": {"servers": {"b": B}}}', "'mcp' beside"),
        ('{"mcpServers": {"a": A}, "excludeTools": ["drop"]}', "'excludeTools' beside"),
        ('{"mcpServers": {"a": A}, "mcp": {"excluded": ["a"]}}', "chooses servers in 'mcp'"),
        ('{"mcpServers": {"a": A}, "disabledMcpServers": ["a"]}', "chooses servers in"),
        ('{"mcpServers": {"mcpServers": {"b": B}}}', "has no meaning there"),
        ('{"mcpServers": {"a": A, "b": B}} and more', "line 1, column .*: this is not valid JSON"),
    ],
)
def test_nothing_in_a_file_is_dropped_without_a_word(tmp_path, text, cause):
    text = text.replace("A", '{"command": "SECRET"}').replace("B", '{"command": "other"}')
    (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(MCPServerError, match=cause) as caught:
        connect(tmp_path / "mcp.json")
    assert "SECRET" not in str(caught.value)


def test_a_number_in_a_file_arrives_as_it_was_typed(tmp_path):
    typed = """{"command": "x", "args": [1.0,500, -1e3, 'a, 2.50 #b' // and more
        ], "env": {"PYTHON": 3.10, "ID": 007, "PI":3.14159265358979323846}}"""
    config = read(saved(tmp_path / "mcp.json", typed))
    assert config.args == ["1.0", "500", "-1e3", "a, 2.50 #b"]
    assert config.env == {"PYTHON": "3.10", "ID": "007", "PI": "3.14159265358979323846"}


def test_a_key_may_be_spelt_in_any_case_and_an_unknown_one_is_named(tmp_path):
    written = {"Command": "x", "ARGS": ["1"], "Env": {"Key": "v"}, "autoApprove": [], "evn": {}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcp_servers": {"a": written}}))
    config = read(tmp_path / "mcp.json")
    assert (config.command, config.args, config.env) == ("x", ["1"], {"Key": "v"})
    assert config.ignored == ["evn"]


@pytest.mark.parametrize(
    "lists",
    [
        {"disabledTools": ["drop_table", "typo"]},
        {"excludeTools": ["drop_*", "typo"]},
        {"includeTools": ["db.drop_table", "set_tools", "typo"]},
    ],
)
def test_a_blocked_tool_is_not_offered_and_its_name_means_no_other(tmp_path, lists, caplog):
    tools = [tool("drop_table"), tool("db.drop_table")]
    with connect(
        saved(tmp_path / "mcp.json", {**entry(tools=tools), **lists, "evn": {}})
    ) as toolbox:
        assert toolbox.call("set_tools", {"tools": [*tools, tool("more")]}).ok
        assert (find(toolbox, "drop_table"), "db.drop_table" in toolbox) == (None, True)
    assert caplog.text.count("has no tool 'typo'") == 1
    assert "has 'evn' in its config, which is ignored" in caplog.text


def test_a_folder_in_env_is_shown_and_a_secret_is_not(tmp_path):
    folders = {"A": str(tmp_path), "B": "/srv/My Notes/2030", "C": r"C:\Users\me", "D": "./reports"}
    secrets = {"E": "/k3Jd9xQ2mZ7pL0aB", "F": "/services/T04ABC/B07XYZ", "PASSWORD": "/open/sesame"}
    config = read({"a": {**ENTRY, "env": folders | secrets}})
    for folder in folders.values():
        assert config.redact(f"No such file: {folder}/a.txt") == f"No such file: {folder}/a.txt"
    for secret in secrets.values():
        assert config.redact(f"Bad: {secret}") == "Bad: [redacted]"


def test_a_tool_is_blocked_by_the_name_that_it_is_offered_under(caplog):
    blocking = {**entry(tools=[tool("drop")]), "disabledTools": ["my_db__drop"]}
    with connect({"my db": blocking, "other": entry(tools=[tool("drop")])}) as toolbox:
        assert ("my_db__drop" in toolbox, "other__drop" in toolbox) == (False, True)
    assert "has no tool" not in caplog.text
