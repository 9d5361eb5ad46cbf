"""What holds a tool's calls back: its name's verb, and its approval."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from toolmend.names import split_words

Approval = bool | Callable[[dict[str, Any]], bool]

_DESTRUCTIVE_VERBS = frozenset(
    "delete del remove rm drop purge erase wipe destroy truncate kill terminate revoke "  # noqa: SIM905
    "cancel pay refund transfer withdraw send".split()
)
_OTHER_VERBS = frozenset(
    "get list search find read fetch query check show view describe lookup retrieve count "  # noqa: SIM905
    "calculate compute estimate validate verify preview track is can has".split()
)


def has_destructive_verb(name: str) -> bool:
    """Whether the name's verb is an act that can't be taken back.

    A prefix or an object may come before the verb, so the verb is the first word that is known as
    one. A server's prefix is passed over, and each part of `find_and_delete` has a verb of its own.
    """
    is_object = False
    for word in split_words(name.rpartition("__")[2]):
        if word in ("and", "or", "then"):
            is_object = False
        elif word in _OTHER_VERBS:
            is_object = True
        elif word in _DESTRUCTIVE_VERBS and not is_object:
            return True
    return False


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
