"""Which strings of lower-case letters are words. The lists load on first use."""

from functools import cache, lru_cache
from pathlib import Path

_DATA = Path(__file__).with_name("data")
# Each line is a prefix, a colon, then the rest of each word that has it, between spaces.
ENGLISH_FILE = _DATA / "english.txt.gz"
PREFIX_LENGTH = 4


def is_english(text: str) -> bool:
    return f" {text[PREFIX_LENGTH:]} " in _english().get(text[:PREFIX_LENGTH], "")


def is_word(text: str) -> bool:
    """Whether `text` is an English or computing word, or a form of one."""
    if is_english(text) or text in _computing():
        return True
    # A three-letter stem ending in e is more often a name or an abbreviation: "raed" is no word.
    stem = text[:-1]
    plural = text.endswith("s") and not text.endswith("ss")
    inflected = plural or (len(stem) > 3 and text.endswith(("ed", "er")))
    if text.endswith("ee"):  # A reviewer has a reviewee.
        return is_english(stem + "r")
    return inflected and (is_english(stem) or stem in _computing())


def is_compound_part(text: str) -> bool:
    # English has so many short words and abbreviations that they would spell anything.
    return text in _computing() or (len(text) > 3 and is_english(text))


@lru_cache(maxsize=4096)
def split_compound(text: str) -> tuple[str, ...]:
    """The two or more words run together in `text`, such as get, user and id; or nothing."""
    for cut in range(len(text) - 2, 1, -1):
        head, rest = text[:cut], text[cut:]
        if is_compound_part(head):
            if is_compound_part(rest):
                return head, rest
            if parts := split_compound(rest):
                return head, *parts
    return ()


@cache
def _english() -> dict[str, str]:
    # A tenth of the memory and loading time of a set of the words.
    import gzip

    lines = gzip.decompress(ENGLISH_FILE.read_bytes()).decode().splitlines()
    return dict(line.split(":") for line in lines)


@cache
def _computing() -> frozenset[str]:
    return frozenset((_DATA / "computing.txt").read_text(encoding="utf-8").split())
