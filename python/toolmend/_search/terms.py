"""Text as search terms: stems where words are written apart, pairs of characters where not."""

import re
import threading
import unicodedata
from functools import lru_cache
from itertools import chain, pairwise

from snowballstemmer import stemmer  # type: ignore[import-untyped]

_HAN = "\u3005\u3400-\u9fff\U00020000-\U0003134f"
_KANA = "\u3041-\u3096\u30a1-\u30fa\u30fc"
_THAI = "\u0e01-\u0e4e"
_HANGUL = "\uac00-\ud7a3"  # has spaces, but joins particles to their words
_UNSPACED = _HAN + _KANA + _THAI + _HANGUL
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # \w leaves out the vowel signs

_ACCENTS = re.compile("[\u0300-\u036f]")
_UNSPACED_RUN = re.compile(f"([{_UNSPACED}]+)")
_HAN_CHARACTER = re.compile(f"[{_HAN}]")
# Bounded, so that the cache of words never holds a large text.
_LONGEST_WORD = 64
_WORD = re.compile(rf"[\w{_INDIC}]{{1,{_LONGEST_WORD}}}")
_PART = re.compile(r"[A-Z]+s?(?![^\W\dA-Z_])|[A-Z]?[^\dA-Z_]+|[A-Z]+|\d+")


class _Local(threading.local):
    def __init__(self) -> None:
        self.stemmer = stemmer("english")  # threads can't share one
        self.stemmer.maxCacheSize = 0  # PyStemmer's cache costs more than it saves behind ours


_LOCAL = _Local()


def _stems(words: list[str]) -> list[str]:
    stems: list[str] = _LOCAL.stemmer.stemWords([*map(str.casefold, words)])
    return stems


# Catalogues and requests pick among these at will, so the verbs of a line share one more term.
_ACTIONS = {
    stem: verbs
    for verbs in (
        "get retrieve fetch list show view read obtain display lookup",
        "create add new make insert",
        "update modify change edit",
        "delete remove erase",
        "search find look query",
    )
    for stem in _stems(verbs.split())
}


@lru_cache(maxsize=1 << 15)
def _word_terms(word: str) -> tuple[str, ...]:
    if word.isalpha() and word[1:].islower():  # most words, which have one part
        stem = _LOCAL.stemmer.stemWord(word.casefold())
        return (stem, _ACTIONS[stem]) if stem in _ACTIONS else (stem,)
    parts = _PART.findall(word)
    if len(parts) > 1:
        parts.append(word)  # "github" must find GitHub
    stems = _stems(parts)
    return (*stems, *filter(None, map(_ACTIONS.get, stems)))


def terms(text: str) -> list[str]:
    """The terms of the text, whatever its case, width and accents.

    ASCII punctuation and spaces must always part terms: the Rust core splits a catalogue's texts
    there, and asks for the terms of each distinct piece once.
    """
    if text.isalnum() and text.isascii() and len(text) <= _LONGEST_WORD:
        return [*_word_terms(text)]
    found: list[str] = []
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
        pieces = _UNSPACED_RUN.split(text)
        for run in pieces[1::2]:
            # A Han character is often a word by itself.
            found += _HAN_CHARACTER.findall(run) if len(run) > 1 else [run]
            found += map("".join, pairwise(run))
        text = " ".join(pieces[::2])
    found += chain.from_iterable(map(_word_terms, _WORD.findall(text.replace("_", " "))))
    return found


def spelled_out(name: str) -> str:
    """A name as words: `files.getURL` is "files get URL"."""
    return " ".join(part for word in _WORD.findall(name) for part in _PART.findall(word))


# Grammar, and the words that descriptions of any tool use.
FILLER_WORDS = frozenset(
    terms(
        """
        a about all also am an and any are as at be been but by can could d did do does for from
        had has have he her his how i if in into is it its just let like ll m me my need of on or
        our please re s she should so some such t than that the their them then there these they
        this those to us ve want was we were what when where which who will with would you your
        given specific specified tool use
        """
    )
)
