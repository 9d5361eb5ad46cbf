"""Refusals of calls that would validate, and yet may not be what the model meant."""

import re
from collections.abc import Iterable
from typing import Any

from toolmend.errors import ParseError
from toolmend.names import similarity
from toolmend.parsing.arguments import Reader
from toolmend.tools.binding.messages import Path, Problem, Unfit, field_name, listing, shown
from toolmend.tools.binding.shapes import Shape, words_of
from toolmend.tools.binding.wrappers import WRAPPERS, snake_case

_NARROWING_WORDS = frozenset(
    {
        *("after", "before", "condition", "conditions", "confirm", "dry", "dryrun", "env"),
        *("environment", "except", "exclude", "filter", "filters", "if", "limit", "max"),
        *("namespace", "only", "preview", "region", "sandbox", "scope", "simulate", "since"),
        *("skip", "unless", "until", "where"),
    }
)
_BOOLEAN_WORDS = frozenset({"true", "false"})
_TRAILING_BRACES = re.compile(r"[\s}]*")


def is_harmless(name: str, value: Any, shape: Shape, given: dict[str, Any]) -> bool:
    """Whether the call still does what was meant without this undeclared argument."""
    if isinstance(value, dict):
        # It may be a wrapper, or a group of options, around arguments that matter.
        return (
            len(given) > 1
            and all(
                key not in shape.fields and not _changes_act(str(key), item)
                for key, item in [(name, None), *value.items()]
            )
            and is_unrelated(name, value, shape, given)
        )
    return not _changes_act(name, value) and is_unrelated(name, value, shape, given)


def is_unrelated(name: str, value: Any, shape: Shape, given: dict[str, Any]) -> bool:
    """Whether an undeclared key is no misspelling of a field that is left unset."""
    return not any(_resembles(name, field) for field in _unset(shape, given))


def _changes_act(name: str, value: Any) -> bool:
    return (
        isinstance(value, bool)
        or (isinstance(value, str) and value.lower() in _BOOLEAN_WORDS)
        or not _NARROWING_WORDS.isdisjoint(words_of(name))
        or (bool(value) and snake_case(name) in WRAPPERS)
    )


def _resembles(written: str, field: str) -> bool:
    """Generous on purpose, unlike the test for tool names: a match here only ever refuses."""
    if len(written) > 4 * len(field) + 20:
        return False
    words, field_words = set(words_of(written)), set(words_of(field))
    if words and field_words and (words <= field_words or field_words <= words):
        return True
    first, second = (re.sub(r"[\W_]", "", each.casefold()) for each in (written, field))
    shorter, longer = sorted((first, second), key=len)
    return (
        (len(shorter) > 2 and longer.startswith(shorter))
        or sorted(first) == sorted(second)
        or similarity(first, second) >= 0.75
    )


def _unset(shape: Shape, given: Iterable[str]) -> list[str]:
    names = {shape.aliases.get(name, name) for name in given}
    return [name for name in shape.fields if name not in names]


def check_nothing_lost(value: Any, shape: Shape, text: str) -> None:
    """Refuse a value whose text stopped without its closing braces, if more could have followed."""
    unclosed: list[tuple[Path, dict[str, Any], Shape]] = []
    path: Path = ()
    inner: Shape | None = shape
    while type(value) is dict and inner is not None:
        inner = inner.narrowed(value, closed=False)
        unclosed.append((path, value, inner))
        last = next(reversed(value), "")
        path, value, inner = (*path, last), value.get(last), inner.field(last)
    closed = _TRAILING_BRACES.match(text[::-1])[0].count("}")  # type: ignore[index]
    for path, value, inner in unclosed[: max(len(unclosed) - closed, 1)]:
        unset = [f"`{field_name((*path, name))}`" for name in _unset(inner, value)]
        if unset or inner.is_open:
            raise ParseError(
                f"The text ends before its closing brace, so {listing(unset, 200) or 'more'} "
                "may have been cut off. Send it again, complete.",
                "truncated",
                len(text),
            )


def check_name_holds_no_arguments(asked: str, name: str, arguments: dict[str, Any]) -> None:
    """Refuse a name like `delete(force=True)`, unless the arguments say the same."""
    if asked.count("(") <= name.count("("):
        return
    start = -1
    for _ in range(name.count("(") + 1):
        start = asked.index("(", start + 1)
    try:
        held = Reader(asked).call_arguments(start)[0]
        if all(key in arguments and arguments[key] == item for key, item in held.items()):
            return
    except ParseError:
        pass
    complaint = f"the name {shown(asked)} holds arguments: give the name alone, and them as input"
    raise Unfit([Problem((), complaint)])
