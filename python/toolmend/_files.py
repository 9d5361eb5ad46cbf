"""Reads catalogue files: tool definitions as providers take them and MCP servers list them."""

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

# Keys are compared in lower case and without underscores.
_WRAPPERS = ("tools", "functions", "function", "custom", "functiondeclarations", "result")
_SCHEMA_KEYS = ("parameters", "inputschema")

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
        raise UnreadableError(f"line {line} is not UTF-8 text; save the file as UTF-8") from None


def json_documents(text: str, *, exact: bool = False) -> list[Any]:
    """Reads the values of a JSON or JSON Lines file, which may have comments and trailing commas.

    With `exact`, a key that is given two values is refused. Otherwise the last one counts.
    """
    documents: list[Any] = []
    decoder, position = json.JSONDecoder(), _skip_gap(text, 0)
    with suppress(ValueError, RecursionError):
        while not exact and text.startswith(("[", "{"), position):
            document, end = decoder.raw_decode(text, position)
            documents.append(document)
            position = _skip_gap(text, end)
    try:
        # What is left is not plain JSON. With cut_off, a file that ends early is never completed.
        reader = Reader(text, cut_off=True, exact=exact) if position < len(text) else None
        while reader and position < len(text):
            if text[position] not in "[{":
                raise ParseError("", "no_object", position)
            document, end, _ = reader.value(position)
            documents.append(document)
            position = _skip_gap(text, end)
    except ParseError as error:
        problem = _PROBLEMS.get(error.kind, "this is not valid JSON")
        if exact:
            json_documents(text)  # This raises for any other fault than a repeated key.
            key = _KEY.match(text, error.offset)
            problem = f"{key[0] if key else 'a key'} is given a second time; merge the two"
        raise UnreadableError(f"{place(text, error.offset)}: {problem}") from None
    return documents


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
