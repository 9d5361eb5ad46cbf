"""BM25F over the parts of a tool's definition. Every score is worked out ahead of the query."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

from toolmend._search.terms import FILLER_WORDS, terms

_SATURATION = 2.0  # BM25's k1
_LENGTH_PENALTY = 0.65  # BM25's b
# Stands in for the rarity of a filler word: enough to put turn_on before turn_off, no more.
_TIE_BREAK = 0.2

_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")


class Fields(NamedTuple):
    """The text of a tool, part by part."""

    name: str
    description: str
    parameter_names: str
    parameter_descriptions: str
    enum_values: str


_WEIGHTS = {
    "name": 3.0,
    "description": 1.5,
    "parameter_names": 1.0,
    "parameter_descriptions": 0.75,
    "enum_values": 2.0,
}


def fields(name: str, description: str, schema: object) -> Fields:
    """Gathers the text at every depth of a schema, which need not be valid."""
    names: list[object] = []
    descriptions: list[object] = []
    values: list[object] = []
    pending: list[object] = [schema]
    seen = set()
    while pending:
        node = pending.pop()
        if not isinstance(node, dict) or id(node) in seen:
            continue
        seen.add(id(node))
        for keyword, value in node.items():
            members = value if isinstance(value, list) else [value]
            if keyword in _NAMED_SCHEMAS and isinstance(value, dict):
                pending += value.values()
                names += value if keyword == "properties" else ()
            elif keyword in _SCHEMAS:
                pending += members
            elif keyword in ("enum", "const"):
                values += members
            elif keyword == "description":
                descriptions += members
    return Fields(name, description, *map(_joined, (names, descriptions, values)))


def _joined(values: Iterable[object]) -> str:
    return " ".join(value for value in values if isinstance(value, str))


class BM25:
    """An inverted index. Tools are known by their position."""

    def __init__(self, tools: Sequence[Fields]) -> None:
        self._postings: dict[str, dict[int, float]] = {}
        for term, frequencies in _frequencies(tools).items():
            rarity = math.log((len(tools) + 1) / (len(frequencies) + 0.5))
            if term in FILLER_WORDS:
                rarity *= _TIE_BREAK
            self._postings[term] = {
                position: rarity * frequency / (frequency + _SATURATION)
                for position, frequency in frequencies.items()
            }

    def scores(self, query: str) -> dict[int, float]:
        """The score of each tool that shares a term with the query."""
        postings = sorted(
            filter(None, map(self._postings.get, dict.fromkeys(terms(query)))), key=len
        )
        # The longest posting is copied, which is far quicker than adding it.
        scores = postings.pop().copy() if postings else {}
        for posting in postings:
            for position, score in posting.items():
                if position in scores:
                    scores[position] += score
                else:
                    scores[position] = score
        return scores


def _frequencies(tools: Sequence[Fields]) -> dict[str, dict[int, float]]:
    """How often each tool has each term, weighted by the field and its length."""
    frequencies: dict[str, dict[int, float]] = defaultdict(dict)
    positions = list(range(len(tools)))  # one int object for each tool, shared by its postings
    for field, weight in _WEIGHTS.items():
        texts = map(attrgetter(field), tools)
        ignored = () if field == "name" else FILLER_WORDS
        column = [[term for term in terms(text) if term not in ignored] for text in texts]
        lengths = [len(found) for found in column if found]
        usual_length = sum(lengths) / len(lengths) if lengths else 1
        for position, found in zip(positions, column, strict=True):
            share = weight / (1 + _LENGTH_PENALTY * (len(found) / usual_length - 1))
            for term in found:
                posting = frequencies[term]
                posting[position] = posting.get(position, 0.0) + share
    return frequencies
