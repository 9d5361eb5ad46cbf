"""The index of a list of tools, shared by every `ToolUsage` that is built over the same tools."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from operator import is_
from typing import Any, NoReturn

from toolmend._core import ForeignTool, Tool, Toolbox, as_tool, renamed
from toolmend._schema import plain_parameters
from toolmend.errors import ToolDefinitionError
from toolmend.names import sanitize_tool_name


class _Unusable(Tool):
    """Stands for something that is no tool, so that it fails its own calls alone."""

    def __init__(self, name: str, error: ToolDefinitionError) -> None:
        super().__init__(name, "", None, dict)
        self.error = error

    @property
    def contract(self) -> NoReturn:
        raise self.error


@dataclass
class Entry:
    """`given` is the caller's own object. `key` is its name in prompts, caches and records."""

    given: Any
    name: str
    key: str
    tool: Tool

    @cached_property
    def description(self) -> str:
        if isinstance(formatted := getattr(self.given, "formatted_description", None), str):
            return formatted
        try:
            if isinstance(self.tool, _Unusable):
                raise self.tool.error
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
        tools = list(self.tools)
        names = list(map(_name_of, tools))
        entries: dict[str, Entry] = {}
        for given, name, key in zip(tools, names, self.keys or _keys(names), strict=True):
            if key not in entries:
                tool = _tool_of(given, name)
                if self.keys is not None and self.has_namesakes:
                    # One may have been offered under another's name: only what was offered counts.
                    tool = renamed(tool, name=key)
                # A toolbox wraps a framework's tool, on which are its limit and its other settings.
                owner = given.original if isinstance(given, ForeignTool) else given
                entries[key] = Entry(owner, name, key, tool)
        return entries

    @cached_property
    def description(self) -> str:
        return "\n".join(entry.description for entry in self.entries.values())

    @cached_property
    def has_namesakes(self) -> bool:
        """Whether two of the tools have the same name once it is sanitised."""
        names = [sanitize_tool_name(_name_of(given)) for given in self.tools]
        return len(set(names)) < len(names)

    @cached_property
    def toolbox(self) -> Toolbox:
        if isinstance(self.tools, Toolbox):
            return self.tools
        shown_as = {key: entry.tool.name for key, entry in self.entries.items()}
        return Toolbox((entry.tool for entry in self.entries.values()), shown_as=shown_as)

    @cached_property
    def _by_name(self) -> dict[str, Entry]:
        return {entry.tool.name: entry for entry in self.entries.values()}

    @cached_property
    def _by_id(self) -> dict[int, Entry]:
        return {id(entry.given): entry for entry in self.entries.values()}

    def resolve(self, asked: str) -> Entry:
        """The entry that a model meant by this name, or UnknownToolError."""
        return self._by_name[self.toolbox.resolve(asked).name]

    def find(self, asked: str) -> Entry | None:
        return self._by_name[tool.name] if (tool := self.toolbox.find(asked)) else None

    def entry_of(self, given: Any) -> Entry:
        if entry := self._by_id.get(id(given)):
            return entry
        name = _name_of(given)
        return Entry(given, name, sanitize_tool_name(name), _tool_of(given, name))


def catalogue_of(tools: Iterable[Any], keys: Iterable[str] | None = None) -> Catalogue:
    """The catalogue of these very objects. `keys` are the names they were offered under."""
    return _shared(Catalogue(tools, keys))


@lru_cache(maxsize=32)
def _shared(catalogue: Catalogue) -> Catalogue:
    return catalogue


def _name_of(given: Any) -> str:
    name = getattr(given, "name", None)
    return name if isinstance(name, str) else as_tool(given).name


def _tool_of(given: Any, name: str) -> Tool:
    try:
        return as_tool(given)
    except ToolDefinitionError as error:
        return _Unusable(name, error)


def _keys(names: list[str]) -> list[str]:
    """Sanitised names, except where sanitising would confuse two tools."""
    sanitised = {name: sanitize_tool_name(name) for name in names}
    uses = Counter(sanitised.values())
    return [key if (key := sanitised[name]) and uses[key] == 1 else name for name in names]
