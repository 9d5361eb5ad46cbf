"""Offers a few tools out of many, and a search tool with which the model finds the rest."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count

from toolmend._core import Tool, Toolbox
from toolmend._core.search_tool import (
    DEFAULT_FOUND,
    SEARCH_DESCRIPTION,
    SEARCH_NAME,
    SearchRequest,
    describe_found,
)
from toolmend._providers import Json, text_of
from toolmend.errors import UnknownToolError
from toolmend.llm._errors import LLMUsageError
from toolmend.llm._sent_tools import SchemaMode, SentTools

_FOR_LAST_REQUEST = 10
_FOR_EARLIER_TURNS = 5  # "Yes, do it" says nothing of what is to be done.
_EARLIER_TURNS = 4
_MAX_QUERY_LENGTH = 4_000


class _WithSearch(Toolbox):
    """A toolbox and the search tool, without indexing the toolbox again."""

    def __init__(self, toolbox: Toolbox, search: Tool) -> None:
        super().__init__([search], **toolbox.options)
        self._main, self._search = toolbox, search

    def __getitem__(self, name: str) -> Tool:
        return self._search if name == self._search.name else self._main[name]

    def resolve(self, asked: str) -> Tool:
        try:
            return self._search if asked == self._search.name else self._main.resolve(asked)
        except UnknownToolError:
            with suppress(UnknownToolError):
                return super().resolve(asked)
            raise

    def sent_name(self, tool: Tool) -> str:
        return tool.name if tool is self._search else self._main.sent_name(tool)

    def definition(self, tool: Tool, **options: bool) -> Json:
        if tool is self._search:
            return _search_definition(tool.name, **options)
        return self._main.definition(tool, **options)


@lru_cache(maxsize=16)
def _search_definition(name: str, **options: bool) -> Json:
    """Each run has a search tool of its own, but all are described alike."""
    tool = Tool(name, SEARCH_DESCRIPTION, SearchRequest, dict)
    return Toolbox([tool]).definition(tool, **options)


class Shortlist(SentTools):
    """Tools are only added, at the end, so that a cached prompt's beginning stays the same.

    Only at `max_tools` do the oldest unpinned ones make way.
    """

    def __init__(
        self,
        toolbox: Toolbox,
        messages: Sequence[Json],
        pinned: Sequence[str],
        max_tools: int,
        mode: SchemaMode,
    ) -> None:
        self._all = toolbox
        self._mode = mode
        self._pinned = list(dict.fromkeys(pinned))
        self._room = max_tools - 1 - len(self._pinned)
        if self._room < 1:
            raise LLMUsageError(
                f"max_tools={max_tools} leaves no room beside the search tool and "
                f"{len(self._pinned)} pinned tools."
            )
        self._listed: list[str] = []
        names = (SEARCH_NAME + (f"_{n}" if n > 1 else "") for n in count(1))
        name = next(name for name in names if not self._registered([name]))
        self._search = Tool(name, SEARCH_DESCRIPTION, SearchRequest, self._find)
        super().__init__(_WithSearch(toolbox, self._search), [])
        self.notice(messages)
        self._add(self._best_for(messages))
        self._define()

    def is_search(self, name: str) -> bool:
        return name == self._search.name

    def _registered(self, sent: Iterable[str]) -> list[str]:
        found = []
        for name in sent:
            try:
                found.append(self._all[name].name)
            except KeyError:
                continue
        return found

    def notice(self, messages: Sequence[Json]) -> None:
        """The history says what was found and used, so a later run offers those tools again."""
        for sent in self._named_in(messages):
            names = self._registered(sent)
            if not all(name in self._listed for name in names):
                self._add(names)
        self._define()

    def _named_in(self, messages: Sequence[Json]) -> Iterator[list[str]]:
        """The names that each message calls, or that a search found."""
        searches = set()
        for message in messages:
            if calls := message.get("tool_calls"):
                searches = {c["id"] for c in calls if c["function"]["name"] == self._search.name}
                yield [call["function"]["name"] for call in calls]
            elif searches and message.get("tool_call_id") in searches:
                yield [line.partition(":")[0] for line in text_of(message).split("\n")]

    def _best_for(self, messages: Sequence[Json]) -> Iterator[str]:
        turns = [message for message in messages if message.get("role") in ("user", "assistant")]
        last = max((i for i, turn in enumerate(turns) if turn["role"] == "user"), default=0)
        for group, limit in (
            (turns[last : last + 1], _FOR_LAST_REQUEST),
            (turns[:last][-_EARLIER_TURNS:], _FOR_EARLIER_TURNS),
        ):
            if query := _both_ends(" ".join(map(text_of, group)).strip()):
                yield from (tool.name for tool in self._all.search(query, limit))

    def _find(self, query: str, limit: int = DEFAULT_FOUND) -> str:
        found = self._all.search(query, min(limit, self._room))
        return describe_found(found, parameters=False, name_of=self._all.sent_name)

    def _add(self, names: Iterable[str]) -> None:
        wanted = [name for name in dict.fromkeys(names) if name not in self._pinned][: self._room]
        listed = list(dict.fromkeys(self._listed + wanted))
        surplus = [name for name in listed if name not in wanted][
            : max(len(listed) - self._room, 0)
        ]
        self._listed = [name for name in listed if name not in surplus]

    def _define(self) -> None:
        tools = [self._search, *(self._all[name] for name in self._pinned + self._listed)]
        self.definitions = [self._mode.definition(self.toolbox, tool) for tool in tools]


def _both_ends(text: str) -> str:
    """Beside a pasted document, the request stands first or last."""
    half = _MAX_QUERY_LENGTH // 2
    return text if len(text) <= _MAX_QUERY_LENGTH else f"{text[:half]} {text[-half:]}"
