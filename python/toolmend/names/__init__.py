"""Tool names: their keys, their ranking, and which registered name a model meant."""

from toolmend._backend import core
from toolmend.names._decoration import arguments_in_name
from toolmend.names._index import Match, NameIndex
from toolmend.names._keys import MAX_NAME_LENGTH, fold, name_key, sanitize_tool_name, split_words
from toolmend.names._spellings import is_plain_spelling
from toolmend.names._typos import is_misspelling

__all__ = [
    "MAX_NAME_LENGTH",
    "Match",
    "NameIndex",
    "arguments_in_name",
    "fold",
    "is_misspelling",
    "is_plain_spelling",
    "name_key",
    "sanitize_tool_name",
    "similarity",
    "split_words",
]


def similarity(a: str, b: str) -> float:
    """Exactly `difflib.SequenceMatcher(None, a, b).ratio()`."""
    return core.similarity(a, b)
