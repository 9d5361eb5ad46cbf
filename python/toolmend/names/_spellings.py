"""Which registered names a spelling may mean, when it is not itself one of them."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from toolmend._backend import core
from toolmend._lazy import cached_property
from toolmend.names._decoration import MAX_ASKED, peel, unrepeated
from toolmend.names._keys import fold, name_key, sanitize_tool_name, split_words
from toolmend.names._typos import PREFIXES, is_slip, is_typo
from toolmend.names._words import is_word

_TYPO_RATIO = 0.85
_SHORTEST_WORD = 4
_MAX_WRAPPERS = 3

_NAMESPACE_END = re.compile(r"(?:__|[./:])(?=[^\W\d_])")
_WRAPPER = re.compile(
    r"(functions?|default(?:_api)?|tools?|tool_call|mcp|self)(?:__|::|[./:]) ?(.+?)(:\d+)?",
    re.IGNORECASE,
)
# Providers put these before every tool. Any other wrapper may be meant as a namespace.
_PROVIDER_WRAPPERS = ("functions", "default_api")
# Sanitising would turn C++, C# or A* into another name.
_TELLING_SYMBOL = re.compile(r"\w[+#*]")
# A server's name, a hyphen, and a name in snake case. In `un-lock_account` there is no server.
_SERVER_AND_NAME = re.compile(rf"(?!(?:{'|'.join(PREFIXES)})-)\S+-([a-z][a-z0-9]*(?:_[a-z0-9]+)+)")
# What follows the name in gpt-oss's header, once a server has dropped the token between them.
# After `_`, or with a capital, the word is part of another name: `export_json`, `exportJson`.
_HARMONY_WORDS = re.compile(r"(\S*?[^\W_])(?:\s?json|\s?commentary|analysis){1,2}")

_Table = dict[str, list[str]]


class Spellings:
    """Look-up tables over distinct names. Each is built when a spelling first needs it."""

    def __init__(self, names: dict[str, str]) -> None:
        self._names = names

    def candidates(self, asked: str) -> tuple[Sequence[str], str]:
        """The names found by the first step that finds any, and `asked` without decoration."""
        if not isinstance(asked, str):
            raise TypeError(f"a tool name must be a string, not {type(asked).__name__}")
        if len(asked) > MAX_ASKED and asked not in self._names:
            return (), asked[:MAX_ASKED]
        if found := self._equal_to(asked):
            return found, asked
        bare = asked
        for bare, _ in peel(asked):
            if found := self._equal_to(bare):
                return found, bare
        whole, may_lack_namespace = bare, True
        for _ in range(_MAX_WRAPPERS):
            if (unwrapped := self._unwrap(bare)) is None:
                break
            wrapper, bare = unwrapped
            if found := self._equal_to(bare):
                return found, bare
            if wrapper in _PROVIDER_WRAPPERS:
                whole = bare
            else:
                may_lack_namespace = False
        folded = fold(bare)
        if may_lack_namespace and (found := self._without_namespace.get(folded, ())):
            return found, bare
        # What looked like a wrapper may be the start of the name: `mcp__wiki__serach`.
        if found := self._misspelt(whole, may_lack_namespace):
            return found, whole
        if whole != bare and (found := self._misspelt(bare, False)):
            return found, bare
        if (glued := _HARMONY_WORDS.fullmatch(bare)) and not is_word(bare):
            return self._equal_to(glued[1]), glued[1]
        # Any name that ends so after a hyphen is a rival, but only one in snake case is found.
        if may_lack_namespace:
            for name in self._after_hyphen.get(folded, ()):
                if (joined := _SERVER_AND_NAME.fullmatch(name)) and fold(joined[1]) == folded:
                    return self._after_hyphen[folded], bare
        return (), bare

    def confusable(self) -> Iterator[tuple[str, str]]:
        sanitized = self._table(lambda name: [sanitize_tool_name(name)])
        for first, *others in (*self._folded.values(), *sanitized.values()):
            yield from ((first, other) for other in others)
        for folded, (name, *_) in self._folded.items():
            for word in split_words(name):
                yield from ((name, other) for _, other in self._one_edit_from(folded, word))

    def _equal_to(self, text: str) -> Sequence[str]:
        if text in self._names:
            return [self._names[text]]
        folded = fold(text)
        found = self._folded.get(folded) or self._advertised.get(folded, [])
        return found if len(found) < 2 else _told_apart_by_words(text, found)

    def _unwrap(self, text: str) -> tuple[str, str] | None:
        """Splits `functions.read_file:0` into the wrapper and the name, without the call number."""
        found = _WRAPPER.fullmatch(text)
        if found is None:
            return None
        wrapper, name, number = found[1].lower(), found[2], found[3] or ""
        if wrapper in self._namespaces and not _NAMESPACE_END.search(name):
            return None
        if wrapper != "functions" or name + number in self._names:
            name += number
        return wrapper, name if self._equal_to(name) else unrepeated(name)

    def _misspelt(self, text: str, may_lack_namespace: bool) -> Sequence[str]:
        if len(text) < _SHORTEST_WORD:
            return ()
        unknown = set(split_words(text)) - self._words
        if len(unknown) != 1:
            return ()
        [written] = unknown
        folded = fold(text)
        near = self._one_edit_from(folded, written, may_lack_namespace)
        if len(near) != 1:
            return ()
        [(intended, name)] = near
        corrected = folded.replace(written, intended, 1)
        meant = next(part for part in (name, *_tails(name)) if fold(part) == corrected)
        if core.similarity(name_key(meant), name_key(text)) <= _TYPO_RATIO:
            return ()
        is_label = any(intended in fold(meant[: end.start()]) for end in _namespace_ends(meant))
        return [name] if is_typo(written, intended, is_label=is_label) else ()

    def _one_edit_from(
        self, folded: str, word: str, may_lack_namespace: bool = False
    ) -> list[tuple[str, str]]:
        """Each catalogue word that makes a name in place of `word`, with that name."""
        before, present, after = folded.partition(word)
        if not (present and _is_latin_word(word)):
            return []
        tails = self._without_namespace if may_lack_namespace else {}
        return [
            (other, name)
            for other in self._vocabulary.near(word)
            for name in self._folded.get(before + other + after)
            or tails.get(before + other + after, [])
        ]

    def _table(self, spellings: Callable[[str], Iterable[str]]) -> _Table:
        table: _Table = {}
        for name in self._names:
            for folded in filter(None, map(fold, spellings(name))):
                table.setdefault(folded, []).append(name)
        return table

    @cached_property
    def _folded(self) -> _Table:
        return self._table(lambda name: [name])

    @cached_property
    def _advertised(self) -> _Table:
        """Models are often shown the sanitised name in place of the registered one."""
        return self._table(_advertised_spelling)

    @cached_property
    def _without_namespace(self) -> _Table:
        return self._table(_tails)

    @cached_property
    def _after_hyphen(self) -> _Table:
        return self._table(lambda name: [name[at.end() :] for at in re.finditer("-+", name)])

    @cached_property
    def _namespaces(self) -> frozenset[str]:
        heads = (name[: end.start()] for name in self._names for end in _namespace_ends(name))
        return frozenset(head.lower() for head in heads)

    @cached_property
    def _words(self) -> frozenset[str]:
        return frozenset(split_words(" ".join(self._names)))

    @cached_property
    def _vocabulary(self) -> core.Vocabulary:
        return core.Vocabulary(
            [word for word in self._words if len(word) >= _SHORTEST_WORD and _is_latin_word(word)]
        )


def is_plain_spelling(asked: str, name: str) -> bool:
    """Whether `asked`, which resolved to `name`, spells it safely enough for a destructive tool.

    Case, separators, decoration, the sanitised name, one swap and one doubled letter pass.
    A missing namespace and any other typo don't.
    """
    _, bare = Spellings({name: name}).candidates(asked)
    written, intended = fold(bare), fold(name)
    return written in (intended, fold(sanitize_tool_name(name))) or is_slip(written, intended)


def _is_latin_word(word: str) -> bool:
    return word.isascii() and word.isalpha()


def _told_apart_by_words(text: str, names: Sequence[str]) -> Sequence[str]:
    """Names that are different words, like `step1` and `step_1`, stay apart in capitals too."""
    same = [name for name in names if name.upper() == text]
    return same if len(same) == 1 and len(set(map(name_key, names))) == len(names) else names


def _advertised_spelling(name: str) -> list[str]:
    sanitized = sanitize_tool_name(name)
    return [] if sanitized == name or _TELLING_SYMBOL.search(name) else [sanitized]


def _tails(name: str) -> list[str]:
    """The name without each of its namespaces in turn."""
    return [name[end.end() :] for end in _namespace_ends(name)]


def _namespace_ends(name: str) -> Iterable[re.Match[str]]:
    plain = name.isidentifier() and "__" not in name
    # In a name written as prose, such as "Node.js runner", a dot or slash ends no namespace.
    return () if plain or " " in name.strip() else _NAMESPACE_END.finditer(name)
