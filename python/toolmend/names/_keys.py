"""The normal forms of a name: sanitised for providers, keyed for ranking, folded for look-up."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

from toolmend._backend import core

MAX_NAME_LENGTH = 64
_DIGEST_LENGTH = 8
_PIECE_LENGTH = 512

_NON_ASCII = re.compile(r"[^\x00-\x7f]+")
_SEPARATORS = re.compile(
    r"[\s_./:\-\u00ad\u200b-\u200f\u2010-\u2015\u2060\u2212\u2581\u30fb\ufeff]+"
)
_ASCII_SEPARATORS = bytes(byte for byte in range(128) if _SEPARATORS.match(chr(byte)))
_SPLIT_NUMBER = re.compile(rf"(?<=\d){_SEPARATORS.pattern}(?=\d)")
_WORD = re.compile(r"[0-9]+|[a-z]+|[^\x00-\x7f]+")


def sanitize_tool_name(name: str, max_length: int = MAX_NAME_LENGTH) -> str:
    """A name that every provider accepts: lower-case ASCII letters, digits and underscores.

    The result is CrewAI's, except that a name with letters of another script ends in a digest of
    its spelling, where CrewAI would drop those letters and confuse it with its neighbours.
    """
    if max_length <= _DIGEST_LENGTH + 1:
        raise ValueError(f"max_length must be above {_DIGEST_LENGTH + 1}, not {max_length}")
    snake = _snake_case(name)
    if snake.isascii():
        return _shorten(snake, max_length)
    head = core.snake_case(_NON_ASCII.sub("_", snake)) or "tool"
    return _with_digest(head, snake + fold(name), max_length)


def name_key(name: str) -> str:
    """What ranking compares: the sanitised name, with other scripts kept and case-folded."""
    return _shorten(_snake_case(name), MAX_NAME_LENGTH)


def split_words(name: str) -> list[str]:
    """The lower-case words and numbers of a name: `getHTTPPort2` is get, http, port and 2."""
    return _WORD.findall(_snake_case(name))


def fold(name: str) -> str:
    """The name without case, width or separators. Accents and symbols (`c++`) still count."""
    if name.isascii():
        folded = name.encode().translate(None, _ASCII_SEPARATORS).decode().lower()
        if folded.isalpha() or not _SPLIT_NUMBER.search(name):
            return folded
    name = _normalize("NFKC", _normalize("NFKC", name).casefold())
    # 1.2 is not 12.
    return "_".join([_SEPARATORS.sub("", part) for part in _SPLIT_NUMBER.split(name)])


def _snake_case(name: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a tool name must be a string, not {type(name).__name__}")
    if not name.isascii():
        name = _NON_ASCII.sub(_other_scripts, _normalize("NFKD", name))
    return core.snake_case(name)


def _other_scripts(run: re.Match[str]) -> str:
    """The letters of other scripts in a run of non-ASCII text, with their marks."""
    kept = []
    in_word = False
    for char in run[0]:
        in_word = _is_other_script(char) or (in_word and unicodedata.category(char) in ("Mn", "Mc"))
        if in_word:
            kept.append(char)
    return _normalize("NFC", "".join(kept).casefold())


@lru_cache(maxsize=4096)
def _is_other_script(char: str) -> bool:
    return char.isalpha() and not unicodedata.name(char, "").startswith(("LATIN", "MODIFIER"))


def _normalize(form: Literal["NFC", "NFKC", "NFKD"], text: str) -> str:
    # In pieces, because sorting a long run of combining marks takes quadratic time.
    pieces = (text[at : at + _PIECE_LENGTH] for at in range(0, len(text), _PIECE_LENGTH))
    return "".join(unicodedata.normalize(form, piece) for piece in pieces)


def _shorten(snake: str, max_length: int) -> str:
    return snake if len(snake) <= max_length else _with_digest(snake, snake, max_length)


def _with_digest(head: str, whole: str, max_length: int) -> str:
    from hashlib import sha256

    digest = sha256(whole.encode(errors="surrogatepass")).hexdigest()[:_DIGEST_LENGTH]
    return f"{head[: max_length - _DIGEST_LENGTH - 1].rstrip('_')}_{digest}"
