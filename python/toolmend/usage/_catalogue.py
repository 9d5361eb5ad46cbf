"""The index of a list of tools, shared by every `ToolUsage` that is built over the same tools."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from operator import is_
from typing import Any

from toolmend._core import ForeignTool, Tool, Toolbox, as_tool
from toolmend._schema import plain_parameters
from toolmend.errors import ToolDefinitionError, UnknownToolError
from toolmend.names import NameIndex, sanitize_tool_name


@dataclass
class Entry:
    """`given` is the caller's own object. `key` is its name in prompts, caches and records."""

    given: Any
    name: str
    key: str

    @cached_property
    def tool(self) -> Tool:
        return as_tool(self.given)

    @cached_property
    def description(self) -> str:
        if isinstance(formatted := getattr(self.given, "formatted_description", None), str):
            return formatted
        try:
            schema = json.dumps(plain_parameters(self.tool.schema), ensure_ascii=False)
        except ToolDefinitionError:  # It fails its own calls, not the whole catalogue.
            return f"{self.key}: {getattr(self.given, 'description', '')}"
        return f"{self.key}: {self.tool.description}\n  parameters: {schema}"


class Catalogue:
    """Each part is built on first use: a call that spells its name right needs no name index.

    Two are equal if they hold the very same objects, still under the same names.
    """

    def __init__(self, tools: Iterable[Any], keys: Iterable[str] | None) -> None:
        self.tools = tools if isinstance(tools, Toolbox) else tuple(tools)
        self.keys = keys
        members = (self.tools,) if isinstance(self.tools, Toolbox) else self.tools
        self._objects = (keys, *members)
        self._spellings = [getattr(given, "name", None) for given in members]

    def __hash__(self) -> int:
        return hash((len(self._objects), id(self._objects[-1])))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Catalogue)
            and self._spellings == other._spellings
            and all(map(is_, self._objects, other._objects))
        )

    @cached_property
    def entries(self) -> dict[str, Entry]:
        """By key. Of two tools with one key, the first counts."""
        # A toolbox wraps a framework's tool, on which are its limit and its other settings.
        tools = [each.original if isinstance(each, ForeignTool) else each for each in self.tools]
        names = [_name_of(given) for given in tools]
        entries: dict[str, Entry] = {}
        for given, name, key in zip(tools, names, self.keys or _keys(names), strict=True):
            entries.setdefault(key, Entry(given, name, key))
        return entries

    @cached_property
    def description(self) -> str:
        return "\n".join(entry.description for entry in self.entries.values())

    @cached_property
    def names(self) -> str:
        return ", ".join(self.entries)

    @cached_property
    def has_namesakes(self) -> bool:
        """Whether two of the tools have the same name once it is sanitised."""
        names = [sanitize_tool_name(_name_of(given)) for given in self.tools]
        return len(set(names)) < len(names)

    @cached_property
    def toolbox(self) -> Toolbox:
        if isinstance(self.tools, Toolbox):
            return self.tools
        return Toolbox(entry.tool for entry in self.entries.values())

    @cached_property
    def _by_name(self) -> dict[str, Entry]:
        if self.keys is not None and self.has_namesakes:
            # One tool may have been offered under another's name: only what was offered counts.
            return self.entries
        return {entry.name: entry for entry in self.entries.values()}

    @cached_property
    def _by_id(self) -> dict[int, Entry]:
        return {id(entry.given): entry for entry in self.entries.values()}

    @cached_property
    def _index(self) -> NameIndex:
        return NameIndex(self._by_name)

    def resolve(self, asked: str) -> Entry:
        """The entry that a model meant by this name, or UnknownToolError."""
        if not isinstance(asked, str):
            raise UnknownToolError("The call has no tool name.", "")
        return self.entries.get(asked) or self._by_name[self._index.resolve(asked)]

    def find(self, asked: str) -> Entry | None:
        try:
            return self.resolve(asked)
        except UnknownToolError:
            return None

    def entry_of(self, given: Any) -> Entry:
        name = _name_of(given)
        return self._by_id.get(id(given)) or Entry(given, name, sanitize_tool_name(name))


def catalogue_of(tools: Iterable[Any], keys: Iterable[str] | None = None) -> Catalogue:
    """The catalogue of these very objects. `keys` are the names they were offered under."""
    return _shared(Catalogue(tools, keys))


@lru_cache(maxsize=32)
def _shared(catalogue: Catalogue) -> Catalogue:
    return catalogue


def _name_of(given: Any) -> str:
    name = getattr(given, "name", None)
    return name if isinstance(name, str) else as_tool(given).name


def _keys(names: list[str]) -> list[str]:
    """Sanitised names, except where sanitising would confuse two tools."""
    sanitised = {name: sanitize_tool_name(name) for name in names}
    uses = Counter(sanitised.values())
    return [key if (key := sanitised[name]) and uses[key] == 1 else name for name in names]
