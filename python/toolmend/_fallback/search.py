"""`Postings` in Python: BM25F, with every score worked out ahead of the query."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from heapq import heappushpop


class Postings:
    def __init__(
        self,
        fields: Sequence[tuple[Sequence[str], float, Collection[str]]],
        terms: Callable[[str], list[str]],
        term_weights: dict[str, float],
        saturation: float,
        length_penalty: float,
    ) -> None:
        self._count = min((len(texts) for texts, _, _ in fields), default=0)
        positions = list(range(self._count))  # one int object each, shared by the postings
        self._postings: dict[str, dict[int, float]] = defaultdict(dict)
        for texts, weight, ignored in fields:
            column = [[term for term in terms(text) if term not in ignored] for text in texts]
            lengths = [len(found) for found in column if found]
            usual_length = sum(lengths) / len(lengths) if lengths else 1
            for position, found in zip(positions, column, strict=False):
                share = weight / (1 + length_penalty * (len(found) / usual_length - 1))
                for term in found:
                    posting = self._postings[term]
                    posting[position] = posting.get(position, 0.0) + share
        for term, posting in self._postings.items():
            rarity = math.log((self._count + 1) / (len(posting) + 0.5)) * term_weights.get(term, 1)
            for position, frequency in posting.items():
                posting[position] = rarity * frequency / (frequency + saturation)

    def scores(self, terms: list[str]) -> list[float]:
        scores = [0.0] * self._count
        for position, score in self._sums(terms).items():
            scores[position] = score
        return scores

    def best(self, terms: list[str], limit: int, among: Sequence[int] | None = None) -> list[int]:
        scores = self._sums(terms)
        if among is not None:
            scores = {position: scores[position] for position in among if position in scores}
        # Quicker than heapq.nlargest: most scores fall to one comparison, and no key is called.
        bar = -1.0
        leaders = [(bar, 0)] * min(limit, len(scores))
        for position, score in scores.items() if leaders else ():
            if score >= bar:
                heappushpop(leaders, (score, -position))
                bar = leaders[0][0]
        return [-negated for _, negated in sorted(leaders, reverse=True)]

    def _sums(self, terms: list[str]) -> dict[int, float]:
        postings = sorted(filter(None, map(self._postings.get, dict.fromkeys(terms))), key=len)
        # The longest posting is copied, which is far quicker than adding it.
        scores = postings.pop().copy() if postings else {}
        for posting in postings:
            for position, score in posting.items():
                if position in scores:
                    scores[position] += score
                else:
                    scores[position] = score
        return scores
