"""The parts of a tool's definition, and their weights in BM25F. The backend does the sums."""

from collections.abc import Sequence
from typing import NamedTuple

from toolmend._backend import core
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


_WEIGHTS = (3.0, 1.5, 1.0, 0.75, 2.0)  # in the order of the fields


def fields(name: str, description: str, schema: object) -> Fields:
    """Gathers the text at every depth of a schema, which need not be valid."""
    names: list[object] = []
    descriptions: list[object] = []
    values: list[object] = []
    pending: list[object] = [schema]
    gathered = {"description": descriptions, "enum": values, "const": values}
    gathered |= dict.fromkeys(_SCHEMAS, pending)
    seen = set()
    while pending:
        node = pending.pop()
        if not isinstance(node, dict) or id(node) in seen:
            continue
        seen.add(id(node))
        for keyword, value in node.items():
            if keyword in gathered:
                gathered[keyword] += value if isinstance(value, list) else [value]
            elif keyword in _NAMED_SCHEMAS and isinstance(value, dict):
                pending += value.values()
                names += value if keyword == "properties" else ()
    return Fields(name, description, _joined(names), _joined(descriptions), _joined(values))


def _joined(values: list[object]) -> str:
    return " ".join([value for value in values if isinstance(value, str)])


def postings(tools: Sequence[Fields]) -> "core.Postings":
    """The inverted index of the tools, which it knows by their positions."""
    columns = [
        ([tool[field] for tool in tools], weight, FILLER_WORDS if field else ())  # not in names
        for field, weight in enumerate(_WEIGHTS)
    ]
    rarity_factors = dict.fromkeys(FILLER_WORDS, _TIE_BREAK)
    return core.Postings(columns, terms, rarity_factors, _SATURATION, _LENGTH_PENALTY)
