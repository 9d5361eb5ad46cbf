"""What becomes of a key that the schema doesn't ask for."""

from collections.abc import Callable
from typing import Any, Literal

from toolmend._bind.envelopes import is_wrapper
from toolmend._bind.messages import Problem, field_name, listing
from toolmend._bind.shapes import Path, Shape
from toolmend.names import fold, is_misspelling, split_words

Verdict = Literal["keep", "drop", "refuse"]
Rule = Callable[[str, dict[str, Any], Shape], Verdict]
"""Judges a key, given the object that holds it and that object's shape."""
DropUndeclared = bool | Literal["all"]

_COMMENTARY = frozenset(
    {
        *("explanation", "justification", "rationale", "reason", "reasoning", "thinking"),
        *("thought", "thoughts"),
    }
)
# CrewAI has put these among the arguments, and models copy them from their history.
_BOOKKEEPING = frozenset({"agentfingerprint", "securitycontext", "taskfingerprint"})


def rule_for(drop_undeclared: DropUndeclared) -> Rule:
    if drop_undeclared == "all":
        return drop_all
    if isinstance(drop_undeclared, str):
        raise ValueError(f'drop_undeclared is False, True or "all", not {drop_undeclared!r}')
    return drop_harmless if drop_undeclared else refuse_all


def refuse_all(name: str, given: dict[str, Any], shape: Shape) -> Verdict:
    return "refuse"


def drop_all(name: str, given: dict[str, Any], shape: Shape) -> Verdict:
    return "drop"


def drop_harmless(name: str, given: dict[str, Any], shape: Shape) -> Verdict:
    """Drops only what can't change the act: nulls, commentary and CrewAI's bookkeeping."""
    value, folded = given[name], fold(name)
    if value is None:
        return "drop"
    is_commentary = folded in _COMMENTARY and isinstance(value, str)
    if is_commentary or folded in _BOOKKEEPING or (folded, value) == ("metadata", {}):
        is_meant = any(_stands_for(name, field) for field in shape.unset(given))
        return "refuse" if is_meant else "drop"
    return "refuse"


def keep_unrelated(name: str, given: dict[str, Any], shape: Shape) -> Verdict:
    """Leaves a key to Pydantic's own rule, unless ignoring it would lose a field's value."""
    value = given[name]
    # With a default for every field, a model would take any object at all, even {"error": ...}.
    if not shape.required and len(shape.unset(given)) == len(shape.fields) > 0:
        return "refuse"
    if is_wrapper(name) and isinstance(value, dict) and value.keys() & shape.fields:
        return "refuse"
    is_misspelt = any(is_misspelling(name, field) for field in shape.unset(given))
    return "refuse" if is_misspelt or _is_second_spelling(name, given, shape) else "keep"


def pass_on(name: str, given: dict[str, Any], shape: Shape) -> Verdict:
    """For a nested key that a JSON Schema allows: the tool gets it, unless it is a field's typo."""
    near = (field for field in shape.unset(given) if abs(len(fold(field)) - len(fold(name))) < 2)
    is_misspelt = any(is_misspelling(name, field) for field in near)
    return "refuse" if is_misspelt or _is_second_spelling(name, given, shape) else "keep"


def _is_second_spelling(name: str, given: dict[str, Any], shape: Shape) -> bool:
    field = shape.respelled(name)
    return field is not None and given.get(field, given) != given[name]


def problems(refused: list[str], given: dict[str, Any], shape: Shape, path: Path) -> list[Problem]:
    """What to say of an object's refused keys, and of a field that it gives under two names."""
    first: dict[str, str] = {}
    found = [
        Problem((*path, name), f"is another name for `{earlier}`: give only one")
        for name in (given if shape.aliases else ())
        if (earlier := first.setdefault(shape.aliases.get(name, name), name)) != name
    ]
    if not refused:
        return found
    strays = listing((f"`{field_name((*path, name))}`" for name in refused), 100)
    declared = [*shape.fields, *(f"/{p}/" for e in shape.keyword("patternProperties") for p in e)]
    taken = f"only {listing(declared, 180)}" if declared else "none"
    return [
        Problem((), f"{strays} {'is' if len(refused) == 1 else 'are'} not declared"),
        Problem(path, ("" if path else "it ") + f"takes {taken}"),
        *found,
    ]


def _stands_for(written: str, field: str) -> bool:
    """Whether it is a misspelt, shortened or lengthened form: `dir`, `file_path`, `recipeint`."""
    fewer, more = sorted(({*split_words(written)}, {*split_words(field)}), key=len)
    shorter, longer = sorted((fold(written), fold(field)), key=len)
    return (
        (bool(fewer) and fewer <= more)
        or (len(shorter) > 2 and longer.startswith(shorter))
        or is_misspelling(written, field)
    )
