"""Tool names: their keys, their ranking, and which registered name a model meant."""

from toolmend._backend import core
from toolmend.names.index import Match, NameIndex
from toolmend.names.keys import sanitize_tool_name

__all__ = ["Match", "NameIndex", "sanitize_tool_name", "similarity"]


def similarity(a: str, b: str) -> float:
    """Exactly `difflib.SequenceMatcher(None, a, b).ratio()`."""
    return core.similarity(a, b)
