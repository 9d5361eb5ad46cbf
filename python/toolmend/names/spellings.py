"""Which registered names a spelling may mean, when it is not itself one of them."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from toolmend._backend import core
from toolmend.names.decoration import peel, unrepeated
from toolmend.names.keys import fold, name_key, sanitize_tool_name, split_words
from toolmend.names.typos import Vocabulary, is_typo, one_edit_apart

_TYPO_RATIO = 0.85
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

_Table = dict[str, list[str]]


class Spellings:
    """Look-up tables over distinct names. Each is built when a spelling first needs it."""

    def __init__(self, names: dict[str, str]) -> None:
        self._names = names

    def candidates(self, asked: str) -> tuple[Sequence[str], str]:
        """The names found by the first step that finds any, and `asked` without decoration."""
        if found := self._equal_to(asked):
            return found, asked
        bare = asked
        for bare, _ in peel(asked):
            if found := self._equal_to(bare):
                return found, bare
        may_lack_namespace = True
        for _ in range(_MAX_WRAPPERS):
            if (unwrapped := self._unwrap(bare)) is None:
                break
            wrapper, bare = unwrapped
            may_lack_namespace &= wrapper in _PROVIDER_WRAPPERS
            if found := self._equal_to(bare):
                return found, bare
        folded = fold(bare)
        if may_lack_namespace and (found := self._without_namespace.get(folded, ())):
            return found, bare
        return self._misspelt(bare, folded), bare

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
        found = self._folded.get(folded) or self._advertised.get(folded, ())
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

    def _misspelt(self, text: str, folded: str) -> Sequence[str]:
        unknown = set(split_words(text)) - self._vocabulary.words
        if len(unknown) != 1:
            return ()
        [written] = unknown
        near = self._one_edit_from(folded, written)
        if len(near) != 1:
            return sorted(name for _, name in near)
        [(intended, name)] = near
        in_namespace = _has_in_namespace(name, intended)
        close = core.similarity(name_key(name), name_key(text)) > _TYPO_RATIO
        return [name] if close and is_typo(written, intended, is_label=in_namespace) else ()

    def _one_edit_from(self, folded: str, word: str) -> list[tuple[str, str]]:
        """Each catalogue word that makes a name in place of `word`, with that name."""
        before, present, after = folded.partition(word)
        return [
            (other, name)
            for other in self._vocabulary.near(present)
            for name in self._folded.get(before + other + after, ())
            if one_edit_apart(word, other)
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
        return self._table(lambda name: [name[end.end() :] for end in _namespace_ends(name)])

    @cached_property
    def _namespaces(self) -> frozenset[str]:
        heads = (name[: end.start()] for name in self._names for end in _namespace_ends(name))
        return frozenset(head.lower() for head in heads)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(word for name in self._names for word in split_words(name))


def _told_apart_by_words(text: str, names: Sequence[str]) -> Sequence[str]:
    """Names that are different words, like `step1` and `step_1`, stay apart in capitals too."""
    same = [name for name in names if name.upper() == text]
    return same if len(same) == 1 and len(set(map(name_key, names))) == len(names) else names


def _advertised_spelling(name: str) -> list[str]:
    sanitized = sanitize_tool_name(name)
    return [] if sanitized == name or _TELLING_SYMBOL.search(name) else [sanitized]


def _has_in_namespace(name: str, word: str) -> bool:
    qualified = "__" in name or not name.isidentifier()
    return qualified and any(word in fold(name[: end.start()]) for end in _namespace_ends(name))


def _namespace_ends(name: str) -> Iterator[re.Match[str]]:
    # In a name written as prose, such as "Node.js runner", a dot or slash ends no namespace.
    return _NAMESPACE_END.finditer("" if " " in name.strip() else name)
