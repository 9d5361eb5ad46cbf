"""What holds a tool's calls back: its limits, its name's verb, and its approval."""

import re
from collections.abc import Callable, Mapping
from copy import deepcopy
from inspect import iscoroutinefunction
from itertools import pairwise
from typing import Any

from toolmend.errors import ToolDefinitionError
from toolmend.names import split_words

Approval = bool | Callable[[dict[str, Any]], bool]

_DESTRUCTIVE_VERBS = frozenset(
    "delete del remove rm drop purge erase wipe destroy truncate kill terminate revoke "  # noqa: SIM905
    "cancel pay refund transfer withdraw send".split()
)
_OTHER_VERBS = frozenset(
    "get list search find read fetch query check show view describe lookup retrieve count "  # noqa: SIM905
    "calculate compute estimate validate verify preview track set is can has".split()
)


def has_destructive_verb(name: str) -> bool:
    """Whether the name's verb is an act that can't be taken back.

    An object may come before the verb, so the verb is the first word that is known as one. A dot
    or a slash ends a prefix, as does a hyphen among other separators, and a later part's verb
    overrules a prefix's. What follows "and" has a verb of its own.
    """
    own = name.rpartition("__")[2]
    parts = re.split(r"[./:]|-(?=[^-]*[a-z][_A-Z])", own)
    for words in map(split_words, reversed(parts)):
        verbs = [word for word in words if word in _DESTRUCTIVE_VERBS or word in _OTHER_VERBS]
        if verbs:
            later = [word for before, word in pairwise(words) if before in ("and", "or", "then")]
            is_of_list = verbs == ["list", "delete"]
            return is_of_list or not _DESTRUCTIVE_VERBS.isdisjoint([verbs[0], *later])
    return False


def check_options(options: Mapping[str, Any]) -> None:
    """Refuses a limit or a guard that is unknown, or has a wrong value."""
    for key, value in options.items():
        if key == "timeout":
            wanted = "a number of seconds above 0"
            is_valid = value is None or (type(value) in (int, float) and 0 < value < 1e9)
        elif key in ("max_output", "max_repeats"):
            wanted = "a number of characters above 0" if key == "max_output" else "a number above 0"
            is_unset = value is None or (key, value) == ("max_repeats", ...)
            is_valid = is_unset or (type(value) is int and value > 0)
        elif key == "approval" and callable(value):
            wanted = "True, False or a function that isn't async"
            is_valid = not (iscoroutinefunction(value) or iscoroutinefunction(value.__call__))
        elif key in ("approval", "read_only", "destructive"):
            wanted = "True or False"
            is_valid = type(value) is bool or (key, value) == ("destructive", None)
        else:
            raise TypeError(f"A tool has no option {key!r}.")
        if not is_valid:
            raise ToolDefinitionError(f"{key} is {wanted}, not {value!r}.")


def is_held(approval: Approval, arguments: dict[str, Any]) -> bool:
    """Whether a call needs approval. Only a function that returns False lets it pass."""
    if isinstance(approval, bool):
        return approval
    try:
        return approval(deepcopy(arguments)) is not False
    except Exception:
        return True


def is_held_by_either(
    outer: Approval, inner: Approval, fixed: dict[str, Any], arguments: dict[str, Any]
) -> bool:
    """Asks a tool and the one that it wraps, which also sees what a partial has `fixed`."""
    return is_held(outer, arguments) or is_held(inner, {**fixed, **arguments})
