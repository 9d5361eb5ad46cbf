"""The `mcpServers` config that desktop clients and editors share, as people write it.

What a config says is honoured, or the cause is named. No error quotes a value.
"""

import io
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from toolmend._files import UnreadableError, decode, json_documents, place
from toolmend._redaction import redact
from toolmend.integrations.mcp._errors import MCPServerError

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
_FILE_TOKEN = re.compile(
    r"""
      (?P<comment> (?://|\#)[^\n]* | /\*.*?\*/ )
    | "(?P<string> (?:[^"\\\n]|\\.)* )" | '(?:[^'\\\n]|\\.)*'
    | (?P<number> (?<![^\s:,\[]) -?(?:\d[\d.eE+-]*|NaN|Infinity) (?![^\s,\]}/\#]) )
    """,
    re.DOTALL | re.VERBOSE,
)
# Those that JSON writers also put in a path come first.
_ESCAPE = re.compile(r'\\u[0-9a-fA-F]{4}|\\["/]|(\\\\)|(\\)')
_WINDOWS_PATH = re.compile(
    r"""
      (?:-[\w-]+=)? (?: [A-Za-z]: | \.\.? | ~ | %\w+% | \\\\[\w.$-]+
                      | \$\{(?:workspace\w+|userHome|env:\w*(?:HOME|DIR|DATA|PROFILE))\} ) \\ .*
    | [\w.-]+ (?:\\[\w.-]+)+ \.(?:[cm]?js|ts|py|exe|bat|cmd|ps1|jar|dll|json|ya?ml|toml|env|db)
    | [\w .-]+ (?:\\[\w .-]+)* \\[bf] [\w .\\-]*  # nobody means a backspace or a form feed
    """,
    re.VERBOSE,
)


class Entry(NamedTuple):
    """One server's settings, by folded keys. `workspace` is what `${workspaceFolder}` means."""

    settings: Mapping[str, Any]
    workspace: Path
    starts_in_workspace: bool


@dataclass(frozen=True, repr=False)
class ServerConfig:
    """How to reach one server: by `url` if there is one, else by starting `command`.

    A variable that is None in `env` is not passed on. `included` and `excluded` hold patterns of
    tools' names.
    """

    command: str = ""
    args: list[str] = field(default_factory=list)
    env: dict[str, str | None] = field(default_factory=dict)
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    included: Iterable[str] = ()
    excluded: Iterable[str] = ()

    def offers(self, tool: str) -> bool:
        """Whether the config lets this tool be offered."""
        return matches([tool], self.included) and not matches([tool], self.excluded)

    def find_idle_patterns(self, tools: Iterable[str]) -> list[str]:
        """Gives the patterns that match none of these tools: a typo there would block nothing."""
        return [each for each in (*self.included, *self.excluded) if not matches(tools, [each])]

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


def matches(names: Iterable[str], patterns: Iterable[str]) -> bool:
    """Whether any of the names is one of the patterns, or fits its wildcards."""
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
        document, workspace = _read_config_file(path), _find_workspace(path.parent)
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
    blocks = [key for key in _list_keys(document) if _fold_key(key) == "servers"]
    if blocks:
        servers = document[blocks[0]]
        for key, value in document.items():
            is_misplaced = _fold_key(key) in ("servers", "excludetools") or _holds_server(value)
            if key != blocks[0] and is_misplaced:
                raise MCPServerError(f'The MCP config has {key!r} beside "{blocks[0]}": move it in')
    return _check_object(servers)


def _holds_server(value: Any) -> bool:
    return any(_fold_key(key) in ("command", "url", "servers") for key in _list_keys(value))


def _list_keys(value: Any) -> Iterable[str]:
    return value if isinstance(value, Mapping) else ()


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


def read_entry(entry: Entry, warn: Callable[[str], None]) -> ServerConfig:
    """Checks one server's entry and fills in `${VARIABLE}`s. `warn` hears of unknown keys."""
    settings, workspace = entry.settings, entry.workspace
    for key, value in settings.items():
        if not _KNOWN_KEY.fullmatch(key):
            # Going on would offer tools that may be meant to be blocked, or lose a whole server.
            if "tool" in key or key == "servers" or _holds_server(value):
                raise MCPServerError(f"its config has {key!r}, which has no meaning there")
            warn(f"has {key!r} in its config, which is ignored")
    url = settings.get("url")
    if bool(url) == bool(settings.get("command")):
        raise MCPServerError('its config needs either "command" or "url"')
    if settings.get("type", settings.get("transport")) == "sse":
        raise MCPServerError("the old SSE transport is not supported; use its streamable HTTP URL")
    env = _read_table(entry, "env")
    if settings.get("envfile"):
        if url:
            raise MCPServerError('"envFile" is for a "command"; use ${VARIABLE} in "headers"')
        env = _read_env_file(workspace / _read_path(entry, "envfile")) | env
    cwd = _read_path(entry, "cwd")
    headers = _read_table(entry, "headers")
    config = ServerConfig(
        command=_read_path(entry, "command"),
        args=_read_list(entry, "args"),
        env=env,
        cwd=str(workspace / cwd) if entry.starts_in_workspace else cwd,
        url=_read_text(url or "", "url", workspace).strip(),
        # A key read from a file brings its line break along.
        headers={name: value.strip() for name, value in headers.items() if value is not None},
        included=_read_list(entry, "includetools") if "includetools" in settings else ["*"],
        excluded=_read_list(entry, "excludetools"),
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


def _read_list(entry: Entry, key: str) -> list[str]:
    values = entry.settings.get(key) or []
    if not isinstance(values, list | tuple):
        raise MCPServerError(f'"{key}" must be a list')
    return [_read_text(value, key, entry.workspace) for value in values]


def _read_table(entry: Entry, key: str) -> dict[str, str | None]:
    table = entry.settings.get(key) or {}
    if not isinstance(table, Mapping):
        raise MCPServerError(f'"{key}" must be an object')
    return {
        name: None if value is None else _read_text(value, f"{key}.{name}", entry.workspace)
        for name, value in table.items()
    }


def _read_path(entry: Entry, key: str) -> str:
    path = _read_text(entry.settings.get(key) or "", key, entry.workspace).strip(" ")
    if any(char < " " for char in path):
        raise MCPServerError(f'"{key}" holds a control character; write each backslash twice')
    return os.path.expanduser(path)


def _read_text(value: object, key: str, workspace: Path) -> str:
    if not isinstance(value, str | int | float | os.PathLike):
        raise MCPServerError(f'"{key}" must hold text, not {type(value).__name__}')
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if _EDITOR_VARIABLE.search(text):
        raise MCPServerError(f'"{key}" asks an editor for a value; use ${{VARIABLE}} instead')
    return _VARIABLE.sub(lambda reference: _read_variable(reference, workspace), text)


def _read_variable(reference: re.Match[str], workspace: Path) -> str:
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


def _read_config_file(path: Path) -> Any:
    """Reads the one object of a file. A key with two values is refused, since one would be lost."""
    try:
        text = _FILE_TOKEN.sub(_keep_as_typed, decode(path.read_bytes()))
        documents = json_documents(text, exact=True)
        if len(documents) != 1:
            raise UnreadableError(f"it must hold one object, not {len(documents)}")
    except (OSError, UnreadableError) as error:
        raise MCPServerError(f"Can't read the MCP config {path}: {_give_reason(error)}") from None
    return documents[0]


def _read_env_file(path: Path) -> dict[str, str | None]:
    """Reads `NAME=value` lines, without filling in variables."""
    from dotenv.parser import parse_stream

    try:
        bindings = list(parse_stream(io.StringIO(decode(path.read_bytes()), newline=None)))
    except (OSError, UnreadableError) as error:
        raise MCPServerError(f'"envFile" {path} can\'t be read: {_give_reason(error)}') from None
    env: dict[str, str | None] = {}
    for key, value, (written, line), is_malformed in bindings:
        if is_malformed:
            line += written[: -len(written.lstrip())].count("\n")
            raise MCPServerError(f'"envFile" {path}: line {line} is not NAME=value')
        if key and value is not None:
            quoted = re.fullmatch(r'[^=]+=\s*"([^"]*)"\s*(?:#.*\s*)?', written)
            is_path = quoted and "\\\\" not in quoted[1][1:] and _WINDOWS_PATH.fullmatch(quoted[1])
            env[key] = quoted[1] if quoted and is_path else value
    return env


def _keep_as_typed(found: re.Match[str]) -> str:
    r"""Rewrites a piece of a config file so that JSON reads what the person meant.

    The version `3.10` is text, not 3.1. `"C:\tools\build"` is a path, with no tab and no backspace.
    """
    if found["comment"]:
        return re.sub(".", " ", found[0])
    if found["number"]:
        return f'"{found[0]}"'
    text = found["string"] or ""
    escapes = list(_ESCAPE.finditer(text))
    if not (any(escape[2] for escape in escapes) and _WINDOWS_PATH.fullmatch(text)):
        return found[0]
    if any(escape[1] and escape.start() for escape in escapes):
        raise UnreadableError(
            f"{place(found.string, found.start())}: a path has both single and double "
            "backslashes; write each one twice"
        )
    return f'"{_ESCAPE.sub(lambda escape: escape[0] * (2 if escape.lastindex else 1), text)}"'


def _give_reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
