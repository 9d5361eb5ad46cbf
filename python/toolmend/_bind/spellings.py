"""The one key or enum member that a text differs from only in case or separators."""

import re
from collections.abc import Iterable

from toolmend.names import fold

_MAX_LENGTH = 200
# Only between words: "A-" is not "A", nor "-1" "1".
_WORD_SEPARATOR = re.compile(r"(?<=[^\W_])[ _-](?=[^\W\d_])|(?<=[^\W\d_])[ _](?=\d)")
# These only look like title case: a megabit is no MB, nor a megagram a mg.
_UNIT = re.compile(r"[KMGTP]b(?:ps|/s)?|M[gjlmsvw]")


class Keys:
    """The declared names of an object."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_form = _unique((fold(name), name) for name in names)

    def meant(self, written: str) -> str | None:
        return self._by_form.get(fold(written)) if len(written) <= _MAX_LENGTH else None


class Members:
    """The strings of an enum."""

    def __init__(self, members: Iterable[str]) -> None:
        self._by_form = _unique((_form(member), member) for member in members)

    def meant(self, written: str) -> str | None:
        member = self._by_form.get(_form(written)) if len(written) <= _MAX_LENGTH else None
        if member is None or _WORD_SEPARATOR.sub("", written) == _WORD_SEPARATOR.sub("", member):
            return member
        # Any other mix of cases was chosen, and in a symbol so short it tells mW from MW.
        is_symbol = (len(member) <= 3 and not _has_plain_case(member)) or _UNIT.fullmatch(written)
        return member if _has_plain_case(written) and not is_symbol else None


def _form(text: str) -> str:
    return _WORD_SEPARATOR.sub("", text).casefold()


def _has_plain_case(text: str) -> bool:
    return text in (text.lower(), text.upper(), text.title(), text.capitalize())


def _unique(pairs: Iterable[tuple[str, str]]) -> dict[str, str | None]:
    """Each form with its name, or with None if several names share it."""
    by_form: dict[str, str | None] = {"": None}
    for form, name in pairs:
        if by_form.setdefault(form, name) != name:
            by_form[form] = None
    return by_form
