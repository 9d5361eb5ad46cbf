"""A catalogue's tools as CrewAI knows them: by the caller's own object, and by a key."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from toolmend._lazy import cached_property
from toolmend._schema import plain_parameters
from toolmend._tools import Catalogue, ForeignTool, Tool, as_tool, keep_built, make_tool
from toolmend.errors import ToolDefinitionError
from toolmend.names import sanitize_tool_name
from toolmend.toolbox import Toolbox


class _Unusable(Tool):
    """Stands for something that is no tool, so that it fails its own calls alone."""

    def __init__(self, name: str, error: ToolDefinitionError) -> None:
        super().__init__(name, "", None, dict)
        self.error = error

    @property
    def contract(self) -> NoReturn:
        raise self.error

    schema = contract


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
            schema = json.dumps(plain_parameters(self.tool.schema), ensure_ascii=False)
        except ToolDefinitionError:  # It fails its own calls, not the whole catalogue.
            return f"{self.key}: {getattr(self.given, 'description', '')}"
        return f"{self.key}: {self.tool.description}\n  parameters: {schema}"


class Entries(dict[str, Entry]):
    """The entry of each tool of a `catalogue`, by the tool's name."""

    catalogue: Catalogue
    has_namesakes: bool
    """Whether two of the tools have the same name once it is sanitised."""

    def find(self, asked: str) -> Entry | None:
        """Returns the entry that a model meant by this name, if there is one."""
        return self.get(tool.name) if (tool := self.catalogue.find(asked)) else None

    def resolve(self, asked: str) -> Entry:
        """Returns the entry that a model meant by this name, or raises UnknownToolError."""
        return self[self.catalogue.resolve(asked).name]


def load_entries(tools: Iterable[Any], keys: Iterable[str] | None = None) -> Entries:
    """Returns the entries of these very objects. `keys` are the names they were offered under."""
    if isinstance(tools, Toolbox):
        return keep_built(_list_catalogue, (), [tools._catalogue])
    given = list(tools)
    labels = [getattr(each, "name", None) for each in given] if keys is None else list(keys)
    return keep_built(_list_named if keys is None else _list_offered, labels, given)


def read_name(given: Any) -> str:
    """Returns the name of a tool in any form."""
    name = getattr(given, "name", None)
    return name if isinstance(name, str) else as_tool(given).name


def _list_catalogue(_: object, catalogues: list[Catalogue]) -> Entries:
    [catalogue] = catalogues
    entries = _list_named((), list(dict.fromkeys([*catalogue, *catalogue.offered])))
    entries.catalogue = catalogue
    return entries


def _list_named(_: object, tools: list[Any]) -> Entries:
    """Keys are the sanitised names, except where sanitising would confuse two tools."""
    sanitised = [(name, sanitize_tool_name(name)) for name in map(read_name, tools)]
    uses = Counter(dict(sanitised).values())
    return _list_offered(
        [key if key and uses[key] == 1 else name for name, key in sanitised], tools, False
    )


def _list_offered(keys: Sequence[Any], tools: list[Any], is_offered: bool = True) -> Entries:
    """Of two tools with one key, the first counts."""
    names, entries, shown_as = list(map(read_name, tools)), Entries(), {}
    entries.has_namesakes = len(set(map(sanitize_tool_name, names))) < len(names)
    for given, name, key in zip(tools, names, keys, strict=True):
        if key in shown_as:
            continue
        try:
            tool = as_tool(given)
        except ToolDefinitionError as error:
            tool = _Unusable(name, error)
        if is_offered and entries.has_namesakes:
            # One may have been offered under another's name: only what was offered counts.
            tool = make_tool(tool, name=key)
        # A toolbox wraps a framework's tool, on which are its limit and its other settings.
        owner = given.original if isinstance(given, ForeignTool) else given
        entries[tool.name], shown_as[key] = Entry(owner, name, key, tool), tool.name
    entries.catalogue = Catalogue((each.tool for each in entries.values()), shown_as=shown_as)
    return entries
