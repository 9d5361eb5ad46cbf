"""Telling a slip of spelling from another word."""

from toolmend.names.keys import fold


def is_misspelling(written: str, intended: str) -> bool:
    """Whether `written` may well be an attempt at `intended`: a reason to stop, never to run."""
    from toolmend.names import similarity

    return similarity(fold(intended), fold(written[:200])) >= 0.75
