"""The parts of a tool's definition, and their weights in BM25F. The backend does the sums."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from toolmend._backend import core
from toolmend._search.terms import FILLER_WORDS, terms

_SATURATION = 2.0  # BM25's k1
_LENGTH_PENALTY = 0.65  # BM25's b
# Stands in for the rarity of a filler word: enough to put turn_on before turn_off, no more.
_TIE_BREAK = 0.2

_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")
_KEYWORDS = frozenset((*_NAMED_SCHEMAS, *_SCHEMAS, "description", "enum", "const"))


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
    gathered = {"description": descriptions, "enum": values, "const": values}
    seen = set()
    while pending:
        node = pending.pop()
        if not isinstance(node, dict) or id(node) in seen:
            continue
        seen.add(id(node))
        for keyword, value in node.items():
            if keyword not in _KEYWORDS:
                continue
            if keyword not in _NAMED_SCHEMAS:
                gathered.get(keyword, pending).extend(value if isinstance(value, list) else [value])
            elif isinstance(value, dict):
                pending += value.values()
                names += value if keyword == "properties" else ()
    return Fields(name, description, _joined(names), _joined(descriptions), _joined(values))


def _joined(values: list[Any]) -> str:
    try:
        return " ".join(values)
    except TypeError:
        return " ".join(value for value in values if isinstance(value, str))


def postings(tools: Sequence[Fields]) -> "core.Postings":
    """The inverted index of the tools, which it knows by their positions."""
    columns = [
        ([*map(attrgetter(field), tools)], weight, () if field == "name" else FILLER_WORDS)
        for field, weight in _WEIGHTS.items()
    ]
    rarity_factors = dict.fromkeys(FILLER_WORDS, _TIE_BREAK)
    return core.Postings(columns, terms, rarity_factors, _SATURATION, _LENGTH_PENALTY)
