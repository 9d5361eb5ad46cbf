"""The `mcpServers` config that desktop clients and editors share, and the secrets in it."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from toolmend._redaction import redact
from toolmend.integrations.mcp._config_files import read_config_file, read_env_file
from toolmend.integrations.mcp._errors import MCPServerError

Config = Mapping[str, Any] | str | os.PathLike[str]

_VARIABLE = re.compile(r"\$\{(env:)?(\w+|/)(?::-([^}]*))?\}")
_EDITOR_VARIABLE = re.compile(r"\$\{(?:input|command|config|workspaceFolder\w*):(?!-)")
_EDITOR_FOLDERS = (".vscode", ".cursor")
_URL_HOST = re.compile(r"^\w+://([^/?#]*@)?[^/?#]*")
_SECRET_ARGUMENT = re.compile(r"key|token|secret|pass|auth|header|://", re.IGNORECASE)


class Entry(NamedTuple):
    """One server's settings as written. `workspace` is what `${workspaceFolder}` stands for."""

    settings: Mapping[str, Any]
    workspace: Path
    starts_in_workspace: bool = False


@dataclass(frozen=True, repr=False)
class ServerConfig:
    """How to reach one server: by `url` if there is one, else by starting `command`.

    A variable that is None in `env` is not passed on.
    """

    command: str = ""
    args: list[str] = field(default_factory=list)
    env: dict[str, str | None] = field(default_factory=dict)
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)

    def redact(self, text: str) -> str:
        """The text without any value of this config that may be a secret."""
        return redact(text, self._private_values())

    def _private_values(self) -> Iterator[str]:
        yield from filter(None, self.env.values())
        yield from self.headers.values()
        yield _URL_HOST.sub(r"\1", self.url)
        for before, argument in zip(["", *self.args], self.args, strict=False):
            after_flag = before.startswith("-") and _SECRET_ARGUMENT.search(before)
            if after_flag or _SECRET_ARGUMENT.search(argument):
                yield argument


def server_entries(config: Config) -> dict[str, Entry]:
    """The entry of each server that isn't disabled, from a config or the path of one."""
    servers: Any = config
    place = Path.cwd(), False
    if isinstance(config, str) and "{" in config:
        raise MCPServerError("The MCP config must be a mapping or a path, not JSON text")
    if isinstance(config, str | os.PathLike):
        path = Path(config).expanduser()
        servers, place = read_config_file(path), _workspace(Path(os.path.abspath(path)).parent)
    match servers:
        case {"mcpServers": listed} | {"servers": listed} | {"mcp": {"servers": listed}}:
            servers = listed
    if not isinstance(servers, Mapping) or not all(
        isinstance(entry, Mapping) for entry in servers.values()
    ):
        raise MCPServerError('An MCP config looks like {"mcpServers": {"NAME": {"command": ...}}}')
    return {name: Entry(each, *place) for name, each in servers.items() if _is_enabled(name, each)}


def _workspace(folder: Path) -> tuple[Path, bool]:
    """The workspace of a config in this folder, and whether an editor starts servers there."""
    if folder.name == "User" or (folder.name in _EDITOR_FOLDERS and folder.parent == Path.home()):
        return Path.cwd(), False  # An editor's config for all projects belongs to none.
    return (folder.parent, True) if folder.name in _EDITOR_FOLDERS else (folder, False)


def _is_enabled(name: str, entry: Mapping[str, Any]) -> bool:
    enabled, disabled = entry.get("enabled", True), entry.get("disabled", False)
    if not (isinstance(enabled, bool) and isinstance(disabled, bool)):
        raise MCPServerError(f'MCP server {name!r}: "enabled" and "disabled" take true or false')
    return enabled and not disabled


def read_entry(entry: Entry) -> ServerConfig:
    """Checks one server's entry and fills in `${VARIABLE}`s. No error quotes a value."""
    settings, workspace = entry.settings, entry.workspace
    url = settings.get("url") or settings.get("serverUrl") or settings.get("httpUrl")
    if bool(url) == bool(settings.get("command")):
        raise MCPServerError('its config needs either "command" or "url"')
    if settings.get("type", settings.get("transport")) == "sse":
        raise MCPServerError("the old SSE transport is not supported; use its streamable HTTP URL")
    args = settings.get("args") or []
    if not isinstance(args, list | tuple):
        raise MCPServerError('"args" must be a list')
    env = _table(entry, "env")
    if settings.get("envFile"):
        if url:
            raise MCPServerError('"envFile" is for a "command"; use ${VARIABLE} in "headers"')
        env = read_env_file(workspace / _path(entry, "envFile")) | env
    cwd = _path(entry, "cwd")
    headers = _table(entry, "headers")
    config = ServerConfig(
        command=_path(entry, "command"),
        args=[_text(argument, "args", workspace) for argument in args],
        env=env,
        cwd=str(workspace / cwd) if entry.starts_in_workspace else cwd,
        url=_text(url or "", "url", workspace).strip(),
        # A key read from a file brings its line break along.
        headers={name: value.strip() for name, value in headers.items() if value is not None},
    )
    program, _, rest = config.command.partition(" ")
    if rest and shutil.which(program) and not shutil.which(config.command):
        raise MCPServerError('"command" must be the program alone; put the rest in "args"')
    if url and not config.url.lower().startswith(("http://", "https://")):
        raise MCPServerError('"url" must start with http:// or https://')
    for name, value in config.headers.items():
        if not (value.isascii() and value.isprintable()):
            raise MCPServerError(f'"headers.{name}" must be one line of ASCII text')
    return config


def _table(entry: Entry, key: str) -> dict[str, str | None]:
    table = entry.settings.get(key) or {}
    if not isinstance(table, Mapping):
        raise MCPServerError(f'"{key}" must be an object')
    return {
        name: None if value is None else _text(value, f"{key}.{name}", entry.workspace)
        for name, value in table.items()
    }


def _path(entry: Entry, key: str) -> str:
    path = _text(entry.settings.get(key) or "", key, entry.workspace).strip(" ")
    if any(char < " " for char in path):
        raise MCPServerError(f'"{key}" holds a control character; write each backslash twice')
    return os.path.expanduser(path)


def _text(value: object, key: str, workspace: Path) -> str:
    if not isinstance(value, str | int | float | os.PathLike):
        raise MCPServerError(f'"{key}" must hold text, not {type(value).__name__}')
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if _EDITOR_VARIABLE.search(text):
        raise MCPServerError(f'"{key}" asks an editor for a value; use ${{VARIABLE}} instead')
    return _VARIABLE.sub(lambda reference: _variable(reference, workspace), text)


def _variable(reference: re.Match[str], workspace: Path) -> str:
    env_prefix, name, default = reference.groups()
    match None if env_prefix else name:
        case "workspaceFolder" | "workspaceRoot":
            return str(workspace)
        case "workspaceFolderBasename":
            return workspace.name
        case "userHome":
            return str(Path.home())
        case "pathSeparator" | "/":
            return os.sep
    if default is not None:
        return os.environ.get(name) or default
    if name not in os.environ:
        raise MCPServerError(f"its config uses the environment variable {name}, which is not set")
    return os.environ[name]
