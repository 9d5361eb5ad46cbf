"""The `mcpServers` config that desktop clients and editors share, as people write it.

What a config says is honoured, or the cause is named. No error quotes a value.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from toolmend._files import UnreadableError, decode, read_settings, read_variables
from toolmend._redaction import redact
from toolmend.integrations.mcp._messages import MCPServerError

T = TypeVar("T")
Config = Mapping[str, Any] | str | os.PathLike[str]

# Keys are compared in lower case and without separators. These are other clients' names for ours.
_SYNONYMS = {
    "mcpservers": "servers",
    "serverurl": "url",
    "httpurl": "url",
    "environment": "env",
    "disabledtools": "excludetools",
    "enabledtools": "includetools",
    "tools": "includetools",
}
# Those that are read, and those that only steer another client's windows, approvals or time-outs.
_KNOWN_KEY = re.compile(
    r"command|args|cwd|env|envfile|url|headers|type|transport(type)?|(dis|en)abled|(in|ex)cludetools"
    r"|autoapprove|alwaysallow|trust|.*timeout.*|name|description|icon|version|gallery|dev|.?comment|"
)
_VARIABLE = re.compile(r"\$\{(env:)?(\w+|/)(?::-([^}]*))?\}")
_EDITOR_VARIABLE = re.compile(r"\$\{(?:input|command|config|workspaceFolder\w*):(?!-)")
_EDITOR_FOLDERS = (".vscode", ".cursor")
_URL_HOST = re.compile(r"^\w+://([^/?#]*@)?[^/?#]*")
_SECRET_WORD = re.compile(r"key|token|secret|pass|auth|header|://", re.IGNORECASE)
_FOLDER = re.compile(r"(?:~|\.\.?|[A-Za-z]:)?[/\\][\w ./\\-]*")
# What words don't have: base64 and a webhook's path may begin with a slash too.
_RANDOM_RUN = re.compile(r"[A-Za-z\d]{20}|\d[A-Za-z]+\d|\d{5}|[a-z][A-Z]{2}|[A-Z]\d+[A-Za-z]")


class Entry(NamedTuple):
    """One server's settings, by folded keys. `workspace` is what `${workspaceFolder}` means."""

    settings: Mapping[str, Any]
    workspace: Path
    starts_in_workspace: bool


class NameFilter(NamedTuple):
    """Which tools are offered, by names or patterns with the shell's wildcards."""

    included: Sequence[str]
    excluded: Sequence[str] = ()

    def allows(self, names: list[str]) -> bool:
        """Whether a tool that goes by these names passes."""
        return _matches(names, self.included) and not _matches(names, self.excluded)

    def find_idle_patterns(self, names: Iterable[str]) -> list[str]:
        """Gives the patterns that match none of these names: a typo there would block nothing."""
        return [each for each in (*self.included, *self.excluded) if not _matches(names, [each])]


class ServerConfig:
    """How to reach one server: by `url` if there is one, else by starting `command`.

    It is made from an entry, which is checked and has its `${VARIABLE}`s filled in. A variable that
    is None in `env` is not passed on. `ignored` holds the keys that mean nothing here.
    """

    def __init__(self, entry: Entry) -> None:
        self._settings, self._workspace, starts_in_workspace = entry
        settings = self._settings
        self.ignored = [key for key in settings if not _KNOWN_KEY.fullmatch(key)]
        for key in self.ignored:
            # Going on would offer tools that may be meant to be blocked, or lose a whole server.
            if "tool" in key or key == "servers" or _holds_server(settings[key]):
                raise MCPServerError(f"its config has {key!r}, which has no meaning there")
        self.command = self._read_path("command")
        self.args = self._read_list("args")
        self.cwd = self._read_path("cwd")
        if starts_in_workspace:
            self.cwd = str(self._workspace / self.cwd)
        self.url = self._read_text(settings.get("url") or "", "url").strip()
        # A key read from a file brings its line break along.
        headers = self._read_table("headers").items()
        self.headers = {name: value.strip() for name, value in headers if value is not None}
        self.env = self._read_table("env")
        if env_file := self._read_path("envfile"):
            if self.url:
                raise MCPServerError('"envFile" is for a "command"; use ${VARIABLE} in "headers"')
            self.env = _read_file(read_variables, self._workspace / env_file) | self.env
        included = self._read_list("includetools") if "includetools" in settings else ["*"]
        self.tools = NameFilter(included, self._read_list("excludetools"))
        self._check()

    def redact(self, text: str) -> str:
        """Takes out of a text each value of this config that may be a secret."""
        return redact(text, self._find_private_values())

    def _find_private_values(self) -> Iterator[str]:
        for name, value in self.env.items():
            if value and (_SECRET_WORD.search(name) or not _is_plain_path(value)):
                yield value
        yield from self.headers.values()
        yield _URL_HOST.sub(r"\1", self.url)
        for before, argument in zip(["", *self.args], self.args, strict=False):
            follows_flag = before.startswith("-") and _SECRET_WORD.search(before)
            if follows_flag or _SECRET_WORD.search(argument):
                yield argument

    def _check(self) -> None:
        if bool(self.url) == bool(self.command):
            raise MCPServerError('its config needs either "command" or "url"')
        if self._settings.get("type", self._settings.get("transport")) == "sse":
            raise MCPServerError("the old SSE transport is not supported; use streamable HTTP")
        program, _, rest = self.command.partition(" ")
        if rest and shutil.which(program) and not shutil.which(self.command):
            raise MCPServerError('"command" must be the program alone; put the rest in "args"')
        if self.url and not self.url.lower().startswith(("http://", "https://")):
            raise MCPServerError('"url" must start with http:// or https://')
        for name, value in self.headers.items():
            if not (value.isascii() and value.isprintable()):
                raise MCPServerError(f'"headers.{name}" must be one line of ASCII text')

    def _read_list(self, key: str) -> list[str]:
        values = self._settings.get(key) or []
        if not isinstance(values, list | tuple):
            raise MCPServerError(f'"{key}" must be a list')
        return [self._read_text(value, key) for value in values]

    def _read_table(self, key: str) -> dict[str, str | None]:
        table = self._settings.get(key) or {}
        if not isinstance(table, Mapping):
            raise MCPServerError(f'"{key}" must be an object')
        return {
            name: None if value is None else self._read_text(value, f"{key}.{name}")
            for name, value in table.items()
        }

    def _read_path(self, key: str) -> str:
        path = self._read_text(self._settings.get(key) or "", key).strip(" ")
        if any(char < " " for char in path):
            raise MCPServerError(f'"{key}" holds a control character; write each backslash twice')
        return os.path.expanduser(path)

    def _read_text(self, value: object, key: str) -> str:
        if not isinstance(value, str | int | float | os.PathLike):
            raise MCPServerError(f'"{key}" must hold text, not {type(value).__name__}')
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if _EDITOR_VARIABLE.search(text):
            raise MCPServerError(f'"{key}" asks an editor for a value; use ${{VARIABLE}} instead')
        return _VARIABLE.sub(self._read_variable, text)

    def _read_variable(self, reference: re.Match[str]) -> str:
        env_prefix, name, default = reference.groups()
        match None if env_prefix else name:
            case "workspaceFolder" | "workspaceRoot":
                return str(self._workspace)
            case "workspaceFolderBasename":
                return self._workspace.name
            case "userHome":
                return str(Path.home())
            case "pathSeparator" | "/":
                return os.sep
        if default is not None:
            return os.environ.get(name) or default
        if name not in os.environ:
            raise MCPServerError(
                f"its config uses the environment variable {name}, which is not set"
            )
        return os.environ[name]


def _matches(names: Iterable[str], patterns: Iterable[str]) -> bool:
    return any(name == each or fnmatchcase(name, each) for each in patterns for name in names)


def _is_plain_path(value: str) -> bool:
    """Whether this is a path that exists, or one that is made of words."""
    return bool(_FOLDER.fullmatch(value)) and (
        os.path.exists(value) or not _RANDOM_RUN.search(value)
    )


def read_entries(config: Config) -> dict[str, Entry]:
    """Gives the entry of each server that isn't disabled, from a config or the path of one."""
    document: Any = config
    workspace = Path.cwd(), False
    if isinstance(config, str) and "{" in config:
        raise MCPServerError("The MCP config must be a mapping or a path, not JSON text")
    if isinstance(config, str | os.PathLike):
        path = Path(os.path.abspath(os.path.expanduser(config)))
        document, workspace = _read_file(read_settings, path), _find_workspace(path.parent)
    entries = {}
    for name, written in _find_servers(document).items():
        settings = _fold_keys(written, f"MCP server {name!r}")
        enabled, disabled = settings.get("enabled", True), settings.get("disabled", False)
        if not (isinstance(enabled, bool) and isinstance(disabled, bool)):
            raise MCPServerError(
                f'MCP server {name!r}: "enabled" and "disabled" take true or false'
            )
        if enabled and not disabled:
            entries[name] = Entry(settings, *workspace)
    return entries


def _find_servers(document: Any) -> Mapping[str, Any]:
    """Gives the block of servers, unless something that belongs in it stands beside it."""
    match document:
        case {"mcp": {"servers": _} as section} if "mcpServers" not in document:
            document = section
    servers = document
    blocks = [key for key in _check_object(document) if _fold_key(key) == "servers"]
    if blocks:
        servers = document[blocks[0]]
        for key, value in document.items():
            is_misplaced = _fold_key(key) in ("servers", "excludetools") or _holds_server(value)
            if key != blocks[0] and is_misplaced:
                raise MCPServerError(f'The MCP config has {key!r} beside "{blocks[0]}": move it in')
            if "mcp" in str(key).lower() and _lists_server(value, _check_object(servers)):
                raise MCPServerError(
                    f'The MCP config chooses servers in {key!r}: give them "disabled" instead'
                )
    return _check_object(servers)


def _holds_server(value: Any) -> bool:
    keys = value if isinstance(value, Mapping) else ()
    return any(_fold_key(key) in ("command", "url", "servers") for key in keys)


def _lists_server(value: Any, servers: Mapping[str, Any]) -> bool:
    """Whether a value is or holds a list with a server's name, as in `mcp.excluded`."""
    parts = value.values() if isinstance(value, Mapping) else [value]
    return any(isinstance(part, list) and name in part for part in parts for name in servers)


def _check_object(value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise MCPServerError('An MCP config looks like {"mcpServers": {"NAME": {"command": ...}}}')
    return value


def _fold_key(key: str) -> str:
    folded = re.sub(r"[\W_]", "", str(key)).lower()
    return _SYNONYMS.get(folded, folded)


def _fold_keys(written: Any, owner: str) -> dict[str, Any]:
    """Gives settings by their folded keys. Two spellings of one key must agree."""
    settings: dict[str, Any] = {}
    for key, value in _check_object(written).items():
        if settings.setdefault(_fold_key(key), value) != value:
            raise MCPServerError(f"{owner} has {key!r} twice, in two spellings: keep one")
    return settings


def _find_workspace(folder: Path) -> tuple[Path, bool]:
    """Gives the workspace of a config in this folder, and whether servers start there."""
    if folder.name == "User" or (folder.name in _EDITOR_FOLDERS and folder.parent == Path.home()):
        return Path.cwd(), False  # An editor's config for all projects belongs to none.
    if folder.name in _EDITOR_FOLDERS:
        return folder.parent, True
    return folder, False


def _read_file(read: Callable[[str], T], path: Path) -> T:
    try:
        return read(decode(path.read_bytes()))
    except (OSError, UnreadableError) as error:
        reason = getattr(error, "strerror", error)
        raise MCPServerError(f"The config file {path} can't be read: {reason}") from None
