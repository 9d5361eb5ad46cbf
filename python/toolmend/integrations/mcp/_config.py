"""The `mcpServers` config that desktop clients and editors share, and the secrets in it."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from toolmend._files import decode, json_documents
from toolmend.errors import ToolmendError

Config = Mapping[str, Any] | str | os.PathLike[str]

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_URL_HOST = re.compile(r"^\w+://([^/?#]*@)?[^/?#]*")
_SECRET_ARGUMENT = re.compile(r"key|token|secret|pass|auth|header|://", re.IGNORECASE)
_VALUE_PART = re.compile(r"[^\s/?#&=:@;,]+")
_SHORTEST_SECRET = 6  # hiding every "1" and "true" would garble messages


class MCPServerError(ToolmendError):
    """An MCP server that is misconfigured, can't be reached, or reports a failure."""


@dataclass(frozen=True, repr=False)
class ServerConfig:
    """How to reach one server: by `url` if there is one, else by starting `command`."""

    command: str = ""
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)

    def redact(self, text: str) -> str:
        """The text without any value of this config that may be a secret."""
        values = [*self._private_values()]
        secrets = {part for value in values for part in (value, *_VALUE_PART.findall(value))}
        for secret in sorted(secrets | set(map(unquote, secrets)), key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return text

    def _private_values(self) -> Iterator[str]:
        yield from self.env.values()
        yield from self.headers.values()
        yield _URL_HOST.sub(r"\1", self.url)
        for before, argument in zip(["", *self.args], self.args, strict=False):
            after_flag = before.startswith("-") and _SECRET_ARGUMENT.search(before)
            if after_flag or _SECRET_ARGUMENT.search(argument):
                yield argument


def server_entries(config: Config) -> dict[str, Any]:
    """The entry of each server that isn't disabled, from a config or the path of one."""
    servers: Any = config
    if isinstance(config, str) and "{" in config:
        raise MCPServerError("The MCP config must be a mapping or a path, not JSON text")
    if isinstance(config, str | os.PathLike):
        try:
            documents = json_documents(decode(Path(config).expanduser().read_bytes()))
        except (OSError, ToolmendError) as error:
            raise MCPServerError(f"Can't read the MCP config {config}: {error}") from None
        servers = documents[0] if len(documents) == 1 else None
    if isinstance(servers, Mapping):
        servers = servers.get("mcpServers", servers.get("servers", servers))
    if not isinstance(servers, Mapping) or not all(
        isinstance(entry, Mapping) for entry in servers.values()
    ):
        raise MCPServerError('An MCP config looks like {"mcpServers": {"NAME": {"command": ...}}}')
    return {name: entry for name, entry in servers.items() if _is_enabled(name, entry)}


def _is_enabled(name: str, entry: Mapping[str, Any]) -> bool:
    enabled, disabled = entry.get("enabled", True), entry.get("disabled", False)
    if not (isinstance(enabled, bool) and isinstance(disabled, bool)):
        raise MCPServerError(f'MCP server {name!r}: "enabled" and "disabled" take true or false')
    return enabled and not disabled


def read_entry(entry: Mapping[str, Any]) -> ServerConfig:
    """Checks one server's entry and fills in `${VARIABLE}`s. No error quotes a value."""
    url = entry.get("url") or entry.get("serverUrl") or entry.get("httpUrl")
    if bool(url) == bool(entry.get("command")):
        raise MCPServerError('its config needs either "command" or "url"')
    if entry.get("type", entry.get("transport")) == "sse":
        raise MCPServerError("the old SSE transport is not supported; use its streamable HTTP URL")
    args = entry.get("args") or []
    if not isinstance(args, list | tuple):
        raise MCPServerError('"args" must be a list')
    config = ServerConfig(
        command=_text(entry.get("command") or "", "command"),
        args=[_text(argument, "args") for argument in args],
        env=_table(entry, "env"),
        cwd=_text(entry.get("cwd") or "", "cwd"),
        url=_text(url or "", "url"),
        # A key read from a file brings its line break along.
        headers={name: value.strip() for name, value in _table(entry, "headers").items()},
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


def _table(entry: Mapping[str, Any], key: str) -> dict[str, str]:
    table = entry.get(key) or {}
    if not isinstance(table, Mapping):
        raise MCPServerError(f'"{key}" must be an object')
    return {name: _text(value, f"{key}.{name}") for name, value in table.items()}


def _text(value: object, key: str) -> str:
    if not isinstance(value, str | int | float | os.PathLike):
        raise MCPServerError(f'"{key}" must hold text, not {type(value).__name__}')
    if "${input:" in str(value):
        raise MCPServerError(f'"{key}" asks an editor for input; use ${{VARIABLE}} instead')
    return _VARIABLE.sub(_variable, str(value).lower() if isinstance(value, bool) else str(value))


def _variable(reference: re.Match[str]) -> str:
    name, default = reference.groups()
    if default is not None:
        return os.environ.get(name) or default
    if name not in os.environ:
        raise MCPServerError(f"its config uses the environment variable {name}, which is not set")
    return os.environ[name]
