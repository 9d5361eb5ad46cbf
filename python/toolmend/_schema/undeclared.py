"""What becomes of a key that the schema doesn't ask for."""

from collections.abc import Callable
from typing import Any, Literal

from toolmend._schema.envelopes import is_wrapper
from toolmend._schema.shapes import Shape
from toolmend.names import fold, is_misspelling, split_words

Verdict = Literal["keep", "drop", "refuse"]
Rule = Callable[[str, dict[str, Any], Shape], Verdict]
"""Judges a key, given the object that holds it and that object's shape."""

_NARROWING_WORDS = frozenset(
    {
        *("after", "before", "condition", "conditions", "confirm", "dry", "dryrun", "env"),
        *("environment", "except", "exclude", "filter", "filters", "if", "limit", "max"),
        *("namespace", "only", "preview", "region", "sandbox", "scope", "simulate", "since"),
        *("skip", "unless", "until", "where"),
    }
)


def refuse_all(name: str, given: dict[str, Any], shape: Shape) -> Verdict:
    return "refuse"


def drop_harmless(name: str, given: dict[str, Any], shape: Shape) -> Verdict:
    """Drops an argument if the call still does what was meant without it."""
    value = given[name]
    if isinstance(value, dict) and value and (len(given) == 1 or value.keys() & shape.fields):
        return "refuse"  # A wrapper that we don't know, or another tool's name.
    if _changes_act(name, value) or (value and is_wrapper(name)):
        return "refuse"
    return "refuse" if any(_stands_for(name, field) for field in shape.unset(given)) else "drop"


def keep_unrelated(name: str, given: dict[str, Any], shape: Shape) -> Verdict:
    """Leaves a key to Pydantic's own rule, unless ignoring it would lose a field's value."""
    value = given[name]
    # With a default for every field, a model would take any object at all, even {"error": ...}.
    if not shape.required and len(shape.unset(given)) == len(shape.fields) > 0:
        return "refuse"
    if is_wrapper(name) and isinstance(value, dict) and value.keys() & shape.fields:
        return "refuse"
    return "refuse" if any(is_misspelling(name, field) for field in shape.unset(given)) else "keep"


def _changes_act(name: str, value: Any) -> bool:
    if not _NARROWING_WORDS.isdisjoint(split_words(name)):
        return True
    if isinstance(value, dict):
        return any(_changes_act(str(key), item) for key, item in value.items())
    return isinstance(value, bool) or (isinstance(value, str) and fold(value) in ("true", "false"))


def _stands_for(written: str, field: str) -> bool:
    """Whether it is a misspelt, shortened or lengthened form: `dir`, `file_path`, `recipeint`."""
    fewer, more = sorted(({*split_words(written)}, {*split_words(field)}), key=len)
    shorter, longer = sorted((fold(written), fold(field)), key=len)
    return (
        (bool(fewer) and fewer <= more)
        or (len(shorter) > 2 and longer.startswith(shorter))
        or is_misspelling(written, field)
    )
