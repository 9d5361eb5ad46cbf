"""Name ranking in Python: rapidfuzz bounds each score, and difflib computes those that matter."""

import re
from bisect import insort
from collections.abc import Callable, Container, Sequence
from difflib import SequenceMatcher
from typing import Generic, TypeVar

Match = TypeVar("Match")

_CASE_BOUNDARY = re.compile(r"(?<=[A-Z])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])")
_WORD = re.compile(r"[^\x00-/:-@\[-`{-\x7f]+")
# rapidfuzz rounds its scores and cutoffs in its own way.
_SLACK = 1e-6


def similarity(a: str, b: str) -> float:
    if not (isinstance(a, str) and isinstance(b, str)):
        raise TypeError("similarity compares two strings")
    return SequenceMatcher(None, a, b).ratio()


def snake_case(text: str) -> str:
    unquoted = _CASE_BOUNDARY.sub("_", text).replace("'", "").replace('"', "")
    # bytes.lower leaves everything but ASCII alone.
    snake = "_".join(_WORD.findall(unquoted)).encode().lower().decode()
    return f"_{snake}" if "0" <= snake[:1] <= "9" else snake


class Ranker(Generic[Match]):
    def __init__(
        self, names: Sequence[str], key: Callable[[str], str], match_type: Callable[..., Match]
    ) -> None:
        self._names = names
        self._keys = [key(name) for name in names]
        self._key = key
        self._match = match_type

    def rank(
        self, asked: str, limit: int, cutoff: float, among: Container[str] | None = None
    ) -> list[Match]:
        from rapidfuzz import fuzz, process

        key = self._key(asked)
        if limit == 0 or not cutoff < 1:
            return []
        # fuzz.ratio counts the longest common subsequence, which difflib's matches never exceed.
        bounds = process.extract(
            key, self._keys, scorer=fuzz.ratio, limit=None, score_cutoff=max(cutoff - 0.01, 0) * 100
        )
        matcher = SequenceMatcher(None, b=key)
        best: list[tuple[float, int]] = []
        for candidate, bound, index in bounds:
            if bound / 100 + _SLACK < (-best[-1][0] if len(best) == limit else cutoff):
                break
            if among is not None and self._names[index] not in among:
                continue
            matcher.set_seq1(candidate)
            if (score := matcher.ratio()) > cutoff:
                insort(best, (-score, index))
                del best[limit:]
        return [self._match(self._names[index], -negated, index) for negated, index in best]

    def rank_many(self, asked: Sequence[str], limit: int, cutoff: float) -> list[list[Match]]:
        return [self.rank(name, limit, cutoff) for name in asked]


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self._words = words

    def near(self, written: str) -> list[str]:
        from rapidfuzz import distance, process

        scorer = distance.OSA.distance
        found = process.extract(written, self._words, scorer=scorer, limit=None, score_cutoff=1)
        return sorted(word for word, edits, _ in found if edits == 1)
