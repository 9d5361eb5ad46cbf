"""Telling a slip of spelling from another word."""

import re

from toolmend._backend import core
from toolmend.names._keys import MAX_NAME_LENGTH, fold
from toolmend.names._words import is_compound_part, is_english, is_word, split_compound

# Below this length, acronyms and tagged words (`lpush`, `shopb`) lie a letter apart.
_LONG_WORD = 6

# One spelling for words that have two: analyse, colour, centre, licence, labelled, adaptor.
_VARIANT = re.compile(
    r"""
      (?<=...[iy])s(?=e[drs]?$|ing$|ations?$) | (?<=...o)u(?=r) | (?<=..t)re(?=s?$)
    | (?<=..en)c(?=es?$) | (?<=..[bcdv]el)l(?=ed$|ing$) | (?<=..[acp]t)o(?=rs?$)
    """,
    re.VERBOSE,
)
_STANDARD = {"s": "z", "u": "", "re": "er", "c": "s", "l": "", "o": "e"}
PREFIXES = ("un", "de", "re", "in", "en", "up", "non", "dis", "mis", "pre", "sub")
_PREFIXED = re.compile(rf"(?:{'|'.join(PREFIXES)})(.{{3,}})")
_VOWELS = frozenset("aeiou")
# Letters that make a term of a word: `eticket`, `gcalendar`, `xoffset`; `dockerd`, `serverb`.
_LEADING_TAGS = "acdegijknprsuvxyz"
_TRAILING_TAGS = "abdhxyz"


def is_typo(written: str, intended: str, *, is_label: bool) -> bool:
    """Whether `written`, one edit from `intended`, can only be a misspelling.

    A label, such as a server's name, may have siblings a letter away: `cluster` and `clusterk`.
    """
    if is_word(written):
        return _standardise(written) == _standardise(intended)
    if _has_other_prefix(written, intended) or _is_tagged(written, intended):
        return False
    swapped = sorted(written) == sorted(intended)
    if is_english(intended):
        return swapped or not is_label or written[-1] in intended[-2:]
    # Of jargon, brands and other languages, the lists can't say what else is a word.
    if _has_other_part(written, intended):
        return False
    if swapped or is_label or len(intended) < _LONG_WORD:
        return swapped
    if _is_known(intended):
        return not _has_other_edge(written, intended)
    return is_slip(written, intended)


def is_slip(written: str, intended: str) -> bool:
    """Whether `written` doubles one letter of `intended`, or swaps two neighbours."""
    for at, letter in enumerate(intended):
        doubled = intended[:at] + letter + intended[at:]
        swapped = intended[:at] + intended[at + 1 : at + 2] + letter + intended[at + 2 :]
        if written in (doubled, swapped):
            return True
    return False


def is_misspelling(written: str, intended: str) -> bool:
    """Whether `written` may well be an attempt at `intended`: a reason to stop, never to run."""
    from rapidfuzz.distance import OSA

    if len(written) > len(intended) + MAX_NAME_LENGTH:
        return False
    written, intended = fold(written), fold(intended)
    if len(intended) > 2 and OSA.distance(written, intended) == 1:
        return True
    return core.similarity(intended, written) >= 0.8


def _is_known(word: str) -> bool:
    """Whether it is a word of the lists, or several. Parts of two letters spell foreign words."""
    return is_word(word) or min(map(len, split_compound(word)), default=0) > 2


def _standardise(word: str) -> str:
    return _VARIANT.sub(lambda variant: _STANDARD[variant[0]], word)


def _is_tagged(written: str, intended: str) -> bool:
    """Whether a letter before or after the word may make another term of it."""
    short = len(intended) < _LONG_WORD
    if written[1:] == intended and written[0] != intended[0]:
        return short or written[0] in _LEADING_TAGS
    if written[:-1] == intended and written[-1] != intended[-1]:
        return short or written[-1] in _TRAILING_TAGS
    return False


def _has_other_prefix(written: str, intended: str) -> bool:
    """Whether `written` is a coinage: `unqueue` for `enqueue`, or `prerun` for `rerun`."""
    coined = _PREFIXED.match(written)
    if not (coined and intended.endswith(root := coined[1]) and is_word(root)):
        return False
    # A short root is chance (`upate` for `update`) unless both words are built on it.
    return len(root) > 3 or intended.removesuffix(root) in PREFIXES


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


def _has_other_edge(written: str, intended: str) -> bool:
    """Whether the edit may be grammar (`cuento`, `cuenta`) or a rhyme (`buchen`, `suchen`)."""
    short, long = sorted((written, intended), key=len)
    if long[:-1] in (short, short[:-1]) and long != short + short[-1]:
        ending = {*short[len(long) - 1 :], long[-1]}
        return ending <= _VOWELS or "s" in ending or is_word(long[:-1])
    return long[1:] in (short, short[1:]) and (is_word(long[1:]) or not split_compound(intended))
