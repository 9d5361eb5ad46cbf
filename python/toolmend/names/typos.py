"""Telling a slip of spelling from another word."""

import re
from collections.abc import Iterable

from toolmend._backend import core
from toolmend.names.keys import MAX_LENGTH, fold
from toolmend.names.words import is_compound_part, is_english, is_word, split_compound

_SHORTEST_WORD = 4
# Below this length, acronyms and tagged words (`lpush`, `shopb`) lie a letter apart.
_LONG_WORD = 6
_LONGEST_WORD = 32

_BRITISH = re.compile(r"(?<=...[iy])s(?=e[drs]?$|ing$|ations?$)|(?<=...o)u(?=r)|(?<=..t)re(?=s?$)")
_AMERICAN = {"s": "z", "u": "", "re": "er"}
_PREFIXED = re.compile(r"(?:un|de|re|in|en|up|non|dis|mis|pre|sub)(.{3,})")
_VOWELS = frozenset("aeiou")


class Vocabulary:
    """The words of a catalogue's names, indexed to find those one edit from another."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = frozenset(words)
        self._by_deletion: dict[str, list[str]] = {}
        for word in self.words:
            if len(word) >= _SHORTEST_WORD:
                for shorter in _deletions(word):
                    self._by_deletion.setdefault(shorter, []).append(word)

    def near(self, written: str) -> set[str]:
        """All words of four or more letters one edit from `written`, and a few that are not."""
        return set().union(*filter(None, map(self._by_deletion.get, _deletions(written))))


def one_edit_apart(a: str, b: str) -> bool:
    """Whether a letter was added, dropped or changed, or two neighbours were swapped."""
    at = 0
    for in_a, in_b in zip(a, b, strict=False):
        if in_a != in_b:
            break
        at += 1
    a, b = a[at:], b[at:]
    return a != b and (a[1:] in (b, b[1:]) or a == b[1:] or a == b[1::-1] + b[2:])


def is_typo(written: str, intended: str, *, is_label: bool) -> bool:
    """Whether `written`, one edit from `intended`, can only be a misspelling of it.

    A label, such as a server's name, may have siblings a letter away: `cluster` and `clusterb`.
    """
    if is_label and not (is_english(intended) and written[-1] == intended[-1]):
        return False
    if is_word(written):
        return _americanise(written) == _americanise(intended)
    if _has_other_prefix(written, intended):
        return False
    if is_english(intended):
        return len(intended) >= _LONG_WORD or not _added_at_edge(written, intended)
    # Of jargon, brands and other languages, the lists can't say what else is a word.
    if _has_other_part(written, intended):
        return False
    swapped = sorted(written) == sorted(intended)
    return swapped or (len(intended) >= _LONG_WORD and not _differ_in_affix(written, intended))


def is_misspelling(written: str, intended: str) -> bool:
    """Whether `written` may well be an attempt at `intended`: a reason to stop, never to run."""
    if len(written) > len(intended) + MAX_LENGTH:
        return False
    written, intended = fold(written), fold(intended)
    if len(intended) > 2 and one_edit_apart(written, intended):
        return True
    return core.similarity(intended, written) >= 0.8


def _deletions(word: str) -> list[str]:
    """The word, and the word without each letter: words one edit apart have one in common."""
    if len(word) > _LONGEST_WORD or not (word.isascii() and word.isalpha()):
        return []
    return [word[:at] + word[at + 1 :] for at in range(len(word) + 1)]


def _americanise(word: str) -> str:
    return _BRITISH.sub(lambda british: _AMERICAN[british[0]], word)


def _added_at_edge(written: str, intended: str) -> bool:
    doubled = written in (intended[0] + intended, intended + intended[-1])
    return intended in (written[1:], written[:-1]) and not doubled


def _has_other_prefix(written: str, intended: str) -> bool:
    """Whether `written` is a coinage (`unqueue` for `enqueue`) or part of one (`usubscribe`)."""
    if written[1:] == intended:
        return written[0] in "adeinru" and written[0] != intended[0]
    coined = _PREFIXED.match(written)
    return coined is not None and intended.endswith(coined[1]) and is_word(coined[1])


def _has_other_part(written: str, intended: str) -> bool:
    """Whether the edit makes another word within a compound: `listrules` for `listroles`."""
    start, growth = 0, len(written) - len(intended)
    for part in split_compound(intended):
        end = start + len(part)
        inside = written.startswith(intended[:start]) and written.endswith(intended[end:])
        if inside and is_compound_part(written[start : end + growth]):
            return True
        start = end
    return False


def _differ_in_affix(a: str, b: str) -> bool:
    """Whether the edit may be grammar (`cuenta`, `cuento`) or a tag (`zcount`, `xcount`)."""
    a, b = sorted((a, b), key=len)
    if b[:-1] in (a, a[:-1]):
        ending = {*a[len(b) - 1 :], b[-1]}
        return ending <= _VOWELS or "s" in ending or is_word(b[:-1])
    return b[1:] in (a, a[1:]) and (b[0] == "a" or is_word(b[1:]))
