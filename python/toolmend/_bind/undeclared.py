"""What becomes of a key that the schema doesn't ask for."""

from typing import Any, Literal

from toolmend._bind.envelopes import is_wrapper
from toolmend._bind.problems import Problem, listing, name_field
from toolmend._bind.shapes import Object, Path, Shape
from toolmend.names import fold, is_misspelling, split_words

DropUndeclared = bool | Literal["all"]
Rule = DropUndeclared | Literal["keep", "pass_on"]
"""Tools take the user's choice. A typed answer keeps a key for Pydantic's own rule, and a JSON
Schema passes a nested one on to the tool. Both refuse a key that would lose a field's value."""

_COMMENTARY = (
    "explanation",
    "justification",
    "rationale",
    "reason",
    "reasoning",
    "thinking",
    "thought",
    "thoughts",
)
# CrewAI has put these among the arguments, and models copy them from their history.
_BOOKKEEPING = frozenset({"agentfingerprint", "securitycontext", "taskfingerprint"})


def judge_keys(given: Object, shape: Shape, rule: Rule) -> tuple[list[str], list[str]]:
    """List the undeclared keys of an object that are dropped, and those that are refused."""
    strays = [name for name in given if shape.field(name) is None]
    if rule == "all":
        return strays, []
    if not (rule and strays) or (rule == "pass_on" and shape.forbids_others):
        return [], strays
    unset = {name: fold(name) for name in shape.unset(given)}
    if rule not in ("keep", "pass_on"):
        harmless = {name for name in strays if _is_harmless(name, given[name], unset)}
        return [n for n in strays if n in harmless], [n for n in strays if n not in harmless]
    # With a default for every field, a model would take any object at all, even {"error": ...}.
    if rule == "keep" and not shape.required and len(unset) == len(shape.fields) > 0:
        return [], strays
    return [], [name for name in strays if _hides_field(name, given, shape, unset, rule)]


def _is_harmless(name: str, value: Any, unset: Object) -> bool:
    """Whether it can't change the act: a null, commentary or CrewAI's bookkeeping."""
    if value is None:
        return True
    folded = fold(name)
    is_commentary = folded in _COMMENTARY and isinstance(value, str)
    is_idle = is_commentary or folded in _BOOKKEEPING or (folded, value) == ("metadata", {})
    return is_idle and not any(_stands_for(name, field) for field in unset)


def _hides_field(name: str, given: Object, shape: Shape, unset: Object, rule: Rule) -> bool:
    """Whether the key is a field's typo, gives one a second value, or wraps some.

    `unset` has the fields that the object doesn't give, each with its folded name.
    """
    value = given[name]
    if (field := shape.find_field(name)) and given.get(field, given) != value:
        return True
    is_around_fields = isinstance(value, dict) and value.keys() & shape.fields.keys()
    if rule == "keep" and is_around_fields and is_wrapper(name):
        return True
    from rapidfuzz import fuzz, process

    # No misspelling is less alike than this, and the search is far quicker than the full test.
    form = fold(name)
    near = process.extract(form, unset, scorer=fuzz.ratio, score_cutoff=66)
    return any(
        is_misspelling(name, field)
        for folded, _, field in near
        if rule == "keep" or abs(len(folded) - len(form)) < 2
    )


def _stands_for(written: str, field: str) -> bool:
    """Whether it is a misspelt, shortened or lengthened form: `dir`, `file_path`, `recipeint`."""
    fewer, more = sorted(({*split_words(written)}, {*split_words(field)}), key=len)
    shorter, longer = sorted((fold(written), fold(field)), key=len)
    return (
        (bool(fewer) and fewer <= more)
        or (len(shorter) > 2 and longer.startswith(shorter))
        or is_misspelling(written, field)
    )


def report_keys(refused: list[str], given: Object, shape: Shape, path: Path) -> list[Problem]:
    """Complain of an object's refused keys, and of a field that it gives under two names."""
    first: dict[str, str] = {}
    found = [
        Problem((*path, name), f"is another name for `{earlier}`: give only one")
        for name in (given if shape.aliases else ())
        if (earlier := first.setdefault(shape.aliases.get(name, name), name)) != name
    ]
    if not refused:
        return found
    strays = listing((f"`{name_field((*path, name))}`" for name in refused), 100)
    declared = [*shape.fields, *(f"/{p}/" for e in shape.keyword("patternProperties") for p in e)]
    taken = f"only {listing(declared, 180)}" if declared else "none"
    return [
        Problem((), f"{strays} {'is' if len(refused) == 1 else 'are'} not declared"),
        Problem(path, ("" if path else "it ") + f"takes {taken}"),
        *found,
    ]
