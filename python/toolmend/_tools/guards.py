"""What holds a tool's calls back: its limits, its name's verb, and its approval."""

import re
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from inspect import iscoroutinefunction
from itertools import pairwise
from typing import Any

from toolmend._wire import Json
from toolmend.errors import ToolDefinitionError
from toolmend.names import split_words

Approval = bool | Callable[[Json], bool]

# These are nouns as often as verbs: `create_refund` acts, and `refund_status` doesn't.
_DEALS = frozenset("pay refund transfer charge purchase".split())  # noqa: SIM905
_DESTRUCTIVE_VERBS = _DEALS.union(
    "delete del remove rm drop purge erase wipe clear destroy truncate prune discard kill "  # noqa: SIM905
    "terminate uninstall revoke cancel withdraw buy sell send".split()
)
_OTHER_VERBS = frozenset(
    "get list search find read fetch query check show view describe lookup retrieve count "  # noqa: SIM905
    "calculate compute estimate validate verify preview track set is can has".split()
)
_NOUNS_TOO = ("list", "search", "query", "view", "set")
_DEAL_MADE = re.compile(
    r"\b(make|create|process|issue|execute|submit|initiate|place) (\w+ )?(payment|payout|order)"
    r"($| (to|for|from|with|by) )"
)
_REPORTS = _OTHER_VERBS.union(("status", "history", "details", "info"))


def has_destructive_verb(name: str) -> bool:
    """Whether the name's verb is an act that can't be taken back.

    A dot, a slash or two underscores end a prefix, as does a hyphen among other separators. A later
    part's verb overrules a prefix's, and one word before two underscores is a server's name.
    """
    own = re.sub(r"^[^\W_]+__", "", name)
    for part in reversed(re.split(r"[./:]|__|-(?=[^-]*[a-z][_A-Z])", own)):
        if (verdict := _judge_words(split_words(part))) is not None:
            return verdict
    return False


def _judge_words(words: Sequence[str]) -> bool | None:
    """Whether these words name such an act, or None if they have no known verb.

    An object may come first, so the verb is the first word that is known as one and isn't a noun
    here. What follows "and" has a verb of its own.
    """
    pairs = list(pairwise([*words, ""]))
    if any(word in ("and", "or", "then") and after in _DESTRUCTIVE_VERBS for word, after in pairs):
        return True
    for word, after in pairs:
        if word in _OTHER_VERBS:
            return word in _NOUNS_TOO and after in ("delete", "remove", "cancel")
        if word in _DESTRUCTIVE_VERBS:
            return not (word in _DEALS and after in _REPORTS)
    return True if _DEAL_MADE.search(" ".join(words)) else None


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


def is_held(approval: Approval, arguments: Json) -> bool:
    """Whether a call needs approval. Only a function that returns False lets it pass."""
    if isinstance(approval, bool):
        return approval
    try:
        return approval(deepcopy(arguments)) is not False
    except Exception:
        return True


def is_held_by_either(outer: Approval, inner: Approval, fixed: Json, arguments: Json) -> bool:
    """Asks a tool and the one that it wraps, which also sees what a partial has `fixed`."""
    return is_held(outer, arguments) or is_held(inner, {**fixed, **arguments})
