"""`NameIndex`: ranks a catalogue's names, and resolves what a model wrote to one of them."""

from collections.abc import Iterable
from typing import NamedTuple

from toolmend._backend import core
from toolmend.errors import UnknownToolError
from toolmend.names.decoration import peel
from toolmend.names.keys import fold, name_key, sanitize_tool_name, short_names


class Match(NamedTuple):
    name: str
    score: float
    index: int  # type: ignore[assignment]


class NameIndex:
    def __init__(self, names: Iterable[str]) -> None:
        self.names = tuple(names)
        self._ranker = core.Ranker(self.names, name_key, Match)
        self._exact = {name: name for name in self.names}
        self._folded: dict[str, set[str]] = {}
        self._short: dict[str, set[str]] = {}
        for name in self.names:
            for spelling in (name, sanitize_tool_name(name)):
                self._folded.setdefault(fold(spelling), set()).add(name)
            for short in short_names(name):
                self._short.setdefault(fold(short), set()).add(name)

    def __reduce__(self) -> tuple[type, tuple[tuple[str, ...]]]:
        return type(self), (self.names,)

    def rank(self, asked: str, limit: int = 5, cutoff: float = 0.0) -> list[Match]:
        return self._ranker.rank(asked, limit, cutoff)

    def rank_many(
        self, asked: Iterable[str], limit: int = 5, cutoff: float = 0.0
    ) -> list[list[Match]]:
        return self._ranker.rank_many(list(asked), limit, cutoff)

    def resolve(self, asked: str) -> str:
        for name in (asked, *peel(asked, ())):
            if name in self._exact:
                return self._exact[name]
            if found := self._folded.get(fold(name)) or self._short.get(fold(name)):
                if len(found) == 1:
                    return next(iter(found))
                break
        nearest = [match.name for match in self.rank(asked)]
        message = f"There is no tool named {asked[:100]!r}. The nearest are: {', '.join(nearest)}."
        raise UnknownToolError(message, asked, nearest)

    def confusable(self) -> list[tuple[str, str]]:
        """Pairs of names that a model could easily mix up."""
        return [
            (name, match.name)
            for index, name in enumerate(self.names)
            for match in self.rank(name, cutoff=0.95)
            if match.index > index
        ]
