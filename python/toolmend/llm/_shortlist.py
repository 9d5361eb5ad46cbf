"""Offers a few tools out of many, and a search tool with which the model finds the rest."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count

from toolmend._core import Tool, Toolbox, define, definitions_of
from toolmend._core.search_tool import (
    DEFAULT_FOUND,
    SEARCH_DESCRIPTION,
    SEARCH_NAME,
    SearchRequest,
    describe_found,
)
from toolmend.errors import UnknownToolError
from toolmend.llm._errors import LLMUsageError
from toolmend.llm._exchange import text_of
from toolmend.llm._offers import Offer
from toolmend.llm._results import Json

_FOR_LAST_REQUEST = 10
_FOR_EARLIER_TURNS = 5  # "Yes, do it" says nothing of what is to be done.
_EARLIER_TURNS = 4
_MAX_QUERY_LENGTH = 4_000


class Shortlist(Offer):
    """Tools are only added, at the end, so that a cached prompt's beginning stays the same.

    Only at `max_tools` do the oldest unpinned ones make way.
    """

    def __init__(
        self,
        toolbox: Toolbox,
        messages: Sequence[Json],
        pinned: Sequence[str],
        max_tools: int,
        strict: bool,
    ) -> None:
        self._converted = definitions_of(toolbox)
        super().__init__(toolbox, self._converted.registered_names, [])
        self._strict = strict
        self._pinned = list(dict.fromkeys(pinned))
        self._room = max_tools - 1 - len(self._pinned)
        if self._room < 1:
            raise LLMUsageError(
                f"max_tools={max_tools} leaves no room beside the search tool and "
                f"{len(self._pinned)} pinned tools."
            )
        self._listed: list[str] = []
        names = (SEARCH_NAME + (f"_{n}" if n > 1 else "") for n in count(1))
        name = next(name for name in names if name not in self.registered_names)
        self._search = Tool(name, SEARCH_DESCRIPTION, SearchRequest, self._find)
        self._finder = Toolbox([self._search])
        self._search_definition = define(self._search, name, strict)
        self.notice(messages)
        self._add(self._best_for(messages))

    def locate(self, asked: str) -> tuple[Toolbox, str]:
        toolbox, name = super().locate(asked)
        if asked == self._search.name or name not in toolbox:
            with suppress(UnknownToolError):
                return self._finder, self._finder.resolve(asked).name
        return toolbox, name

    def sent_name(self, asked: str) -> str | None:
        toolbox, name = self.locate(asked)
        return name if toolbox is self._finder else self._converted.sent_names.get(name)

    def notice(self, messages: Sequence[Json]) -> None:
        """The history says what was found and used, so a later run offers those tools again."""
        searches = set()
        for message in messages:
            calls = message.get("tool_calls") or ()
            sent = [call["function"]["name"] for call in calls]
            if calls:
                searches = {c["id"] for c in calls if c["function"]["name"] == self._search.name}
            elif message.get("tool_call_id") in searches:
                sent = [line.partition(":")[0] for line in text_of(message).split("\n")]
            self._add(filter(None, map(self.registered_names.get, sent)))

    def _best_for(self, messages: Sequence[Json]) -> Iterator[str]:
        turns = [message for message in messages if message.get("role") in ("user", "assistant")]
        last = max((i for i, turn in enumerate(turns) if turn["role"] == "user"), default=0)
        for group, limit in (
            (turns[last : last + 1], _FOR_LAST_REQUEST),
            (turns[:last][-_EARLIER_TURNS:], _FOR_EARLIER_TURNS),
        ):
            if query := _both_ends(" ".join(map(text_of, group)).strip()):
                yield from (tool.name for tool in self.toolbox.search(query, limit))

    def _find(self, query: str, limit: int = DEFAULT_FOUND) -> str:
        found = self.toolbox.search(query, min(limit, self._room))
        sent_names = self._converted.sent_names
        return describe_found(found, parameters=False, name_of=lambda tool: sent_names[tool.name])

    def _add(self, names: Iterable[str]) -> None:
        wanted = [name for name in dict.fromkeys(names) if name not in self._pinned][: self._room]
        listed = list(dict.fromkeys(self._listed + wanted))
        surplus = [name for name in listed if name not in wanted][
            : max(len(listed) - self._room, 0)
        ]
        self._listed = [name for name in listed if name not in surplus]
        tools = [self.toolbox[name] for name in self._pinned + self._listed]
        self.definitions = [self._search_definition]
        self.definitions += [self._converted.get(tool, self._strict) for tool in tools]


def _both_ends(text: str) -> str:
    """Beside a pasted document, the request stands first or last."""
    half = _MAX_QUERY_LENGTH // 2
    return text if len(text) <= _MAX_QUERY_LENGTH else f"{text[:half]} {text[-half:]}"
