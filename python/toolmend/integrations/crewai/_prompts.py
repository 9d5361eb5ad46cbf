"""The names and descriptions that CrewAI shows a model, each worked out once."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from toolmend.names import sanitize_tool_name

_descriptions: WeakKeyDictionary[type, dict[tuple[str, str], str]] = WeakKeyDictionary()


@lru_cache(maxsize=2**15)
def sanitize(original: Callable[..., str], name: str, *args: Any, **kwargs: Any) -> str:
    """CrewAI deletes the letters of other scripts, which leaves such tools without a name."""
    return (original if name.isascii() else sanitize_tool_name)(name, *args, **kwargs)


def describe(
    original: Callable[..., str], name: str, args_schema: type | None, description: str
) -> str:
    """CrewAI derives every tool's JSON Schema again for each task."""
    known = {} if args_schema is None else _descriptions.setdefault(args_schema, {})
    if (name, description) not in known:
        known[name, description] = original(name, args_schema, description)
    return known[name, description]
