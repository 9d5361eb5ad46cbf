"""Reads files as people write them: catalogues of tools, settings and environment variables."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from toolmend.errors import ParseError, ToolmendError
from toolmend.parsing import Reader

# What may stand around the values of a file: commas, comments and Markdown fences.
_GAP = re.compile(r"[\s,\ufeff]+|(?:#|//|```)[^\r\n]*|/\*.*?\*/", re.DOTALL)
# A name after any bullet and in any quotes. A table's row, a title and a line of YAML are none.
_LISTED_NAME = re.compile(
    r"""(?!.*:(?:\s|$))(?:[-*•]\s+|\d+[.)]\s+)?["'`]?([^\0\t"'`,;|=<>{}\[\]]+)["'`]?[,;]?"""
)
_KEY = re.compile(r""""[^"\n]{0,100}"|'[^'\n]{0,100}'|\w{1,100}""")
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

# Keys are compared in lower case and without underscores.
_WRAPPERS = ("tools", "functions", "function", "custom", "functiondeclarations", "result")
_SCHEMA_KEYS = ("parameters", "inputschema", "parametersjsonschema")

_PROBLEMS = {
    "truncated": "the JSON is cut off",
    "limit": "the JSON is too large or too deeply nested",
}


class UnreadableError(ToolmendError, ValueError):
    """A file that isn't the text or the JSON that it should be."""


class Definition(NamedTuple):
    """A tool as its file gives it. `schema` is unchecked."""

    name: str
    description: str = ""
    schema: Any = None


def decode(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UnreadableError(
            f"line {line} is not UTF-8 text; save the file as UTF-8, unpacked"
        ) from None


def json_documents(text: str) -> list[Any]:
    """Reads the values of a JSON or JSON Lines file, with any comments and trailing commas."""
    documents: list[Any] = []
    decoder, position = json.JSONDecoder(), _skip_gap(text, 0)
    with suppress(ValueError, RecursionError):
        while text.startswith(("[", "{"), position):
            document, end = decoder.raw_decode(text, position)
            documents.append(document)
            position = _skip_gap(text, end)
    try:
        # What is left is not plain JSON. With cut_off, a file that ends early is never completed.
        reader = Reader(text, cut_off=True, exact=False) if position < len(text) else None
        while reader and position < len(text):
            if text[position] not in "[{":
                raise ParseError("", "no_object", position)
            document, end, _ = reader.value(position)
            documents.append(document)
            position = _skip_gap(text, end)
    except ParseError as error:
        problem = _PROBLEMS.get(error.kind, "this is not valid JSON")
        raise UnreadableError(f"{place(text, error.offset)}: {problem}") from None
    return documents


def read_settings(text: str) -> Any:
    """Reads the one object of a settings file, with each value as it was typed.

    A key with two values is refused, since one of them would be lost. No error quotes a value.
    """
    text = _FILE_TOKEN.sub(_keep_as_typed, text)
    documents = json_documents(text)
    if len(documents) != 1:
        raise UnreadableError(f"it must hold one object, not {len(documents)}")
    try:
        Reader(text).value(_skip_gap(text, 0))
    except ParseError as error:  # Without comments and numbers, nothing else is inexact.
        key = _KEY.match(text, error.offset)
        problem = f"{key[0] if key else 'a key'} is given a second time; merge the two"
        raise UnreadableError(f"{place(text, error.offset)}: {problem}") from None
    return documents[0]


def read_variables(text: str) -> dict[str, str | None]:
    """Reads the `NAME=value` lines of an environment file, without filling in `${NAME}`."""
    from dotenv.parser import parse_stream

    env: dict[str, str | None] = {}
    for key, value, (written, line), is_malformed in parse_stream(io.StringIO(text, newline=None)):
        if is_malformed:
            line += written[: -len(written.lstrip())].count("\n")
            raise UnreadableError(f"line {line} is not NAME=value")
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


def place(text: str, offset: int) -> str:
    """An offset as an editor shows it."""
    line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
    return f"line {line}, column {column}"


def read_catalogue(text: str) -> list[Definition]:
    """The tools of a catalogue in any usual shape, or of a plain list of names, in order."""
    if text.startswith(("[", "{"), _skip_gap(text, 0)):
        definitions = list(_definitions(json_documents(text)))
    else:
        definitions = list(_listed_names(text))
    if not definitions:
        raise UnreadableError("it holds no tools")
    return definitions


def _skip_gap(text: str, position: int) -> int:
    while gap := _GAP.match(text, position):
        position = gap.end()
    return position


def _listed_names(text: str) -> Iterator[Definition]:
    for number, line in enumerate(map(str.strip, text.replace("\ufeff", "").splitlines()), 1):
        if not line or _GAP.fullmatch(line):
            continue
        if not (found := _LISTED_NAME.fullmatch(line)):
            raise UnreadableError(
                f"line {number} is not a tool's name: {line[:60]!r}. "
                "A catalogue is JSON, JSON Lines, or one name on each line"
            )
        yield Definition(found[1].strip())


def _definitions(documents: list[Any]) -> Iterator[Definition]:
    pending = documents[::-1]
    number = 1
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += reversed(item)
            continue
        if not isinstance(item, dict):
            item = {"name": item}
        entry = {key.lower().replace("_", ""): value for key, value in item.items()}
        wrapped = [entry[key] for key in _WRAPPERS if isinstance(entry.get(key), list | dict)]
        if "jsonrpc" in entry:
            pending.append(_listed_by_server(entry))
        elif wrapped and entry.keys().isdisjoint(_SCHEMA_KEYS):
            pending += reversed(wrapped)
        elif not _is_built_in(entry):
            yield _definition(entry, number, [*item])
            number += 1


def _is_built_in(entry: dict[str, Any]) -> bool:
    """Whether this is a provider's own tool, such as {"type": "web_search"}, which has no name."""
    is_typed = entry.get("type", "function") not in ("function", "custom", "object")
    return is_typed and entry.keys().isdisjoint(("name", *_SCHEMA_KEYS))


def _listed_by_server(message: dict[str, Any]) -> Any:
    """A saved session also holds a greeting and notifications, which list nothing."""
    if error := message.get("error"):
        raise UnreadableError(f"it holds an MCP server's error: {error!s:.200}")
    result = message.get("result")
    return result.get("tools", []) if isinstance(result, dict) else []


def _definition(entry: dict[str, Any], number: int, keys: list[str]) -> Definition:
    name, description = entry.get("name"), entry.get("description") or entry.get("title") or ""
    if "mcpservers" in entry:
        raise UnreadableError("it lists MCP servers, not their tools")
    if not isinstance(name, str) or not name.strip():
        raise UnreadableError(f'tool {number} has no "name" that is text; its keys: {keys!s:.100}')
    if not isinstance(description, str):
        raise UnreadableError(f"the description of tool {number}, {name!r:.100}, is not text")
    schemas = (entry[key] for key in _SCHEMA_KEYS if entry.get(key) is not None)
    return Definition(name, description, next(schemas, None))
