"""Reads a config file and an `envFile` as people write them. No error quotes a value."""

import io
import re
from pathlib import Path
from typing import Any

from toolmend._files import UnreadableError, decode, json_documents, place
from toolmend.integrations.mcp._errors import MCPServerError

_COMMENT_OR_STRING = re.compile(r'(?://|#)[^\n]*|/\*.*?\*/|"((?:[^"\\\n]|\\.)*)"', re.DOTALL)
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


def read_config_file(path: Path) -> Any:
    try:
        text = _COMMENT_OR_STRING.sub(_with_literal_backslashes, decode(path.read_bytes()))
        documents = json_documents(text)
    except (OSError, UnreadableError) as error:
        raise MCPServerError(f"Can't read the MCP config {path}: {_reason(error)}") from None
    return documents[0] if len(documents) == 1 else None


def read_env_file(path: Path) -> dict[str, str | None]:
    from dotenv.parser import parse_stream

    try:
        bindings = list(parse_stream(io.StringIO(decode(path.read_bytes()), newline=None)))
    except (OSError, UnreadableError) as error:
        raise MCPServerError(f'"envFile" {path} can\'t be read: {_reason(error)}') from None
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


def _with_literal_backslashes(found: re.Match[str]) -> str:
    r"""`"C:\tools\build"` is valid JSON, but for a tab and a backspace."""
    text = found[1] or ""
    escapes = list(_ESCAPE.finditer(text))
    if not (any(escape[2] for escape in escapes) and _WINDOWS_PATH.fullmatch(text)):
        return found[0]
    if any(escape[1] and escape.start() for escape in escapes):
        raise UnreadableError(
            f"{place(found.string, found.start())}: a path has both single and double "
            "backslashes; write each one twice"
        )
    return f'"{_ESCAPE.sub(lambda escape: escape[0] * (2 if escape.lastindex else 1), text)}"'


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
