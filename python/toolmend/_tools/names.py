"""A catalogue's indexes: the names that are sent, which tool a written one means, and search."""

import os
import re
import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING, Any

from toolmend._bind import clip
from toolmend._lazy import cached_property
from toolmend._tools.tool import Tool
from toolmend.errors import UnknownToolError
from toolmend.names import MAX_NAME_LENGTH, NameIndex, fold, is_plain_spelling, sanitize_tool_name

if TYPE_CHECKING:
    from toolmend._search import SearchIndex
    from toolmend.embeddings import Embed


@dataclass
class ToolNames:
    """Shared by a catalogue and its views. Each table is built when a call first needs it.

    Attributes:
        tools: All of them, of which a view has some.
        names: Theirs, and the reserved ones.
        shown_as: Names under which a host already shows the tools, each with the registered one.
    """

    tools: dict[str, Tool]
    names: Sequence[str]
    shown_as: Mapping[str, str] | None
    embed: "Embed | None"

    def __reduce__(self) -> tuple[Any, ...]:
        return ToolNames, (self.tools, self.names, self.shown_as, self.embed)

    @cached_property
    def registered(self) -> Mapping[str, str]:
        """The registered name for each name that is sent."""
        if self.shown_as is not None:
            return self.shown_as
        return dict(zip(make_legal_names(self.names), self.names, strict=True))

    @cached_property
    def sent(self) -> dict[str, str]:
        """The name that is sent for each registered one."""
        return {name: sent for sent, name in self.registered.items()}

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def index(self) -> NameIndex:
        """It knows sanitised spellings itself, so only other sent names are added."""
        pairs = self.registered.items()
        others = [sent for sent, name in pairs if sent != name and sent != sanitize_tool_name(name)]
        return NameIndex(dict.fromkeys([*self.names, *others]))

    def load_search_index(self) -> "SearchIndex[Tool]":
        """Returns the search index, which only one thread builds."""
        # A lock for each process: a child of a fork must not wait for a thread that it lacks.
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            return self._search_index

    @cached_property
    def _locks(self) -> dict[int, threading.Lock]:
        return {}

    @cached_property
    def _search_index(self) -> "SearchIndex[Tool]":
        from toolmend._search import SearchIndex

        return SearchIndex(self.tools.values(), embed=self.embed)

    def find_tool(self, asked: str, tools: Mapping[str, Tool]) -> Tool | None:
        """Returns the one of `tools` that a name which isn't exact is sure to mean."""
        if (name := self.index.find(asked)) is None:
            return None
        tool = tools.get(name if name in self.positions else self.registered[name])
        if tool is None or (tool.destructive and not is_plain_spelling(asked, name)):
            return None
        return tool if not tool.namespace or _spells_namespace(asked, tool) else None

    def make_refusal(self, asked: str, tools: Collection[str]) -> UnknownToolError:
        """Returns the error for a name that means none of `tools`. It reveals no hidden one."""
        if len(tools) == len(self.names):
            try:
                self.index.resolve(asked)
            except UnknownToolError as error:  # It also tells of a name that fits several.
                return error
        nearest = self.index.suggest(asked, tools)
        advice = "No tools are available."
        if listed := ", ".join(repr(clip(name, 250)) for name in nearest):
            advice = f"The nearest names are {listed}. Use one only if it does what you meant."
        message = f"There is no tool named {clip(asked, 250)!r}. {advice}"
        return UnknownToolError(message, asked, nearest)


def make_legal_names(names: Sequence[str]) -> list[str]:
    """Returns a name that providers take for each, in order, with `_2`, `_3` on a clash.

    No tool is given another's registered name, so a name that is legal already stays.
    """
    stems = [sanitize_tool_name(name) or "tool" for name in names]
    if len(set(stems)) == len(stems):
        return stems
    owners: dict[str, int] = {}
    for index in sorted(range(len(stems)), key=lambda i: names[i] != stems[i]):
        owners.setdefault(stems[index], index)
    numbers = {stem: count(2) for stem in owners}
    legal = []
    for index, stem in enumerate(stems):
        name = stem
        while owners.setdefault(name, index) != index:
            suffix = f"_{next(numbers[stem])}"
            name = stem[: MAX_NAME_LENGTH - len(suffix)] + suffix
        legal.append(name)
    return legal


def _spells_namespace(asked: str, tool: Tool) -> bool:
    """Whether a name that resolved to a tool gives its namespace, and not only the rest."""
    namespace, written = fold(tool.namespace), fold(asked)
    heads = [fold(asked[: end.start()]) for end in re.finditer("__", asked)]
    if heads and fold(tool.name) in written and not any(h.endswith(namespace) for h in heads):
        return False  # `db_old__drop` is not `db__old_drop`.
    # The rest may hold the namespace too, as in `git__git_status` or `prod__delete_product`.
    return written.count(namespace) >= fold(tool.name).count(namespace)
