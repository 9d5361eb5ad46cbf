"""`SearchIndex`: ranks tools by their words and, given an embedding function, by meaning."""

from collections.abc import Collection, Iterable
from typing import Any, Generic, Protocol, TypeVar

from toolmend._schema import plain_description
from toolmend._search.bm25 import fields, postings
from toolmend._search.terms import terms
from toolmend.embeddings import Embed


class Described(Protocol):
    """A `Tool`, or a tool's definition from a file."""

    @property
    def name(self) -> str: ...
    @property
    def description(self) -> str: ...
    @property
    def schema(self) -> Any: ...


T = TypeVar("T", bound=Described)

_SPARES = 4


class SearchIndex(Generic[T]):
    """Immutable, so threads may share one."""

    def __init__(self, tools: Iterable[T], *, embed: Embed | None = None) -> None:
        self._tools = tuple(tools)
        self._positions = {tool.name: position for position, tool in enumerate(self._tools)}
        texts = [fields(t.name, plain_description(t.description), t.schema) for t in self._tools]
        self._words = postings(texts)
        self._meanings = None
        if embed is not None and texts:
            from toolmend._search.vectors import Vectors

            self._meanings = Vectors(texts, embed)

    def search(self, query: str, limit: int = 10, among: Collection[str] | None = None) -> list[T]:
        """The best tools first, ties in catalogue order. A tool's exact name puts it first.

        `among` names the tools that may be returned. They rank as in the whole catalogue.
        """
        if not isinstance(query, str):
            raise TypeError(f"the query must be a string, not {type(query).__name__}")
        if limit < 0:
            raise ValueError(f"limit must not be negative, but is {limit}")
        query = query.strip()
        if not query or not limit:
            return []
        positions = self._best(query, min(limit, len(self._tools)), among)
        if query in self._positions and (among is None or query in among):
            positions = [*dict.fromkeys([self._positions[query], *positions])][:limit]
        return [self._tools[position] for position in positions]

    def _best(self, query: str, limit: int, among: Collection[str] | None) -> list[int]:
        words = terms(query)
        if among is not None and self._meanings is None and len(among) * 2 > len(self._tools):
            # Most tools may be returned, so the leaders likely hold enough of them.
            leaders = self._words.best(words, limit * _SPARES)
            kept = [position for position in leaders if self._tools[position].name in among]
            if len(kept) >= limit or len(leaders) < limit * _SPARES:
                return kept[:limit]
        positions = None
        if among is not None:
            positions = [self._positions[name] for name in among if name in self._positions]
        if self._meanings is not None:
            return self._meanings.best(query, self._words.scores(words), limit, positions)
        return self._words.best(words, limit, positions)
