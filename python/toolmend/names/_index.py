"""`NameIndex`: ranks a catalogue's names, and resolves what a model wrote to one of them."""

from collections.abc import Collection, Container, Iterable, Sequence
from typing import NamedTuple

from toolmend._backend import core
from toolmend.errors import UnknownToolError
from toolmend.names._decoration import MAX_ASKED, peel
from toolmend.names._keys import name_key
from toolmend.names._spellings import Spellings

_SUGGESTIONS = 5
# For fewer than one name in this many, a new ranker is quicker than passing over the others.
_SPARSE = 16
# With these, a refusal stays under 2,000 characters.
_SHOWN_LENGTH = 250


class Match(NamedTuple):
    """A registered name, its similarity to the one asked for, and its place in the catalogue."""

    name: str
    score: float
    index: int  # type: ignore[assignment]  # hides tuple.index


class NameIndex:
    """An immutable index of tool names, safe to share between threads and to pickle."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = _several(names)
        self._ranker = core.Ranker(self._names, name_key, Match)
        self._exact = {name: name for name in self._names}
        self._spellings = Spellings(self._exact)

    @property
    def names(self) -> tuple[str, ...]:
        return self._names

    def __len__(self) -> int:
        return len(self._names)

    def __reduce__(self) -> tuple[type, tuple[tuple[str, ...]]]:
        return type(self), (self._names,)

    def rank(self, asked: str, limit: int = 5, cutoff: float = 0.0) -> list[Match]:
        """The names that score above `cutoff`: best first, ties in catalogue order.

        A high score is no proof that the model meant that tool; `resolve` decides that.
        """
        if limit < 0:
            raise _negative_limit(limit)
        return self._ranker.rank(asked, limit, cutoff)

    def rank_many(
        self, asked: Iterable[str], limit: int = 5, cutoff: float = 0.0
    ) -> list[list[Match]]:
        """`rank` for each name. The Rust core releases the GIL and uses every core."""
        if limit < 0:
            raise _negative_limit(limit)
        return self._ranker.rank_many(_several(asked), limit, cutoff)

    def resolve(self, asked: str) -> str:
        """The one registered name that `asked` means, or `UnknownToolError`."""
        if (name := self._exact.get(asked)) is not None:
            return name
        candidates, bare = self._spellings.candidates(asked)
        if len(candidates) != 1:
            raise self._refusal(asked, candidates, bare)
        return candidates[0]

    def find(self, asked: str) -> str | None:
        """`resolve`, with None in place of the error, whose suggestions take time."""
        candidates, _ = self._spellings.candidates(asked)
        return candidates[0] if len(candidates) == 1 else None

    def suggest(self, asked: str, among: Container[str] | None = None) -> list[str]:
        """The five registered names in `among` (by default all) nearest to `asked`, best first."""
        ranker = self._ranker
        if isinstance(among, Collection) and len(among) * _SPARSE < len(self):
            ranker = core.Ranker(sorted(filter(self._exact.get, among)), name_key, Match)
        bare = asked[:MAX_ASKED]
        for layer in peel(bare):
            bare = layer.name
        return [match.name for match in ranker.rank(bare, _SUGGESTIONS, -1.0, among)]

    def confusable(self) -> list[tuple[str, str]]:
        """Pairs of names that differ only in case, separators, symbols or one letter of a word."""
        return sorted({(min(pair), max(pair)) for pair in self._spellings.confusable()})

    def _refusal(self, asked: str, candidates: Sequence[str], bare: str) -> UnknownToolError:
        nearest = candidates or self.suggest(bare)
        suggestions = list(dict.fromkeys(nearest[:_SUGGESTIONS]))
        listed = ", ".join(map(_shown, suggestions))
        if candidates:
            advice = f"It could mean {len(candidates)} tools. Give the exact name of one: {listed}."
        elif suggestions:
            advice = f"The nearest names are {listed}. Use one only if it does what you meant."
        else:
            advice = "No tools are available."
        message = f"There is no tool named {_shown(asked)}. {advice}"
        return UnknownToolError(message, asked, suggestions)


def _several(names: Iterable[str]) -> tuple[str, ...]:
    if isinstance(names, str):
        raise TypeError("expected a list of names, not one string")
    return tuple(names)


def _negative_limit(limit: int) -> ValueError:
    return ValueError(f"limit must be zero or more, not {limit}")


def _shown(name: str) -> str:
    quoted = repr(name[:_SHOWN_LENGTH])
    return quoted if len(quoted) <= _SHOWN_LENGTH else f"{quoted[:_SHOWN_LENGTH]}..."
