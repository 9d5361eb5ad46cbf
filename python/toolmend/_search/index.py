"""`SearchIndex`: ranks tools by their words and, given an embedding function, by meaning."""

from collections.abc import Collection, Iterable
from heapq import heappushpop
from typing import Any, Generic, Protocol, TypeVar

from toolmend._schema import plain_description
from toolmend._search.bm25 import BM25, fields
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


class SearchIndex(Generic[T]):
    """Immutable, so threads may share one."""

    def __init__(self, tools: Iterable[T], *, embed: Embed | None = None) -> None:
        self._tools = tuple(tools)
        self._positions = {tool.name: position for position, tool in enumerate(self._tools)}
        texts = [fields(t.name, plain_description(t.description), t.schema) for t in self._tools]
        self._words = BM25(texts)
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
        scores = self._words.scores(query)
        if self._meanings is not None:
            scores = self._meanings.blend(query, scores)
        if query in self._positions:
            scores[self._positions[query]] = float("inf")
        if among is not None:
            scores = {p: score for p, score in scores.items() if self._tools[p].name in among}
        return [self._tools[position] for position in _best(scores, limit)]


def _best(scores: dict[int, float], limit: int) -> list[int]:
    # Quicker than heapq.nlargest, since most scores fall to one comparison and no key is called.
    bar = -1.0
    leaders = [(bar, 0)] * min(limit, len(scores))
    for position, score in scores.items():
        if score >= bar:
            heappushpop(leaders, (score, -position))
            bar = leaders[0][0]
    return [-negated for _, negated in sorted(leaders, reverse=True)]
