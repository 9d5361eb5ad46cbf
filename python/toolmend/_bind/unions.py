"""Which members of a Pydantic union a value may go to.

Left to itself, Pydantic converts a value for a member of another type, and takes a member that
ignores some of the keys if the one that declares them finds a fault.
"""

from typing import Any

from toolmend._bind.shapes import Object, Shape

MIXED = "mixes the fields of several forms"


def find_best_members(value: Any, members: list[Shape]) -> list[Shape]:
    """List those that take the value best as written: none, if it is of no member's kind."""
    fitting = [each for each in members if _is_of_kind(value, each)]
    if len(fitting) < 2:
        return fitting
    ranks = [_rank(value, each) for each in fitting]
    best = max(ranks)
    return [each for each, rank in zip(fitting, ranks, strict=True) if rank == best]


def find_complaint(value: Any, union: Shape) -> str | None:
    """Say why no one member takes the whole value, if none does."""
    best = find_best_members(value, union.branches)
    member = best[0] if best else union
    if not member.accepts(value):
        return member.explain(value)
    rivals = sum(_is_of_kind(value, each) for each in union.branches)
    if rivals > 1 and _count_strays(value, member) > _count_strays(value, union):
        return f"it {MIXED}"
    return None


def is_mixed(value: Object, member: Shape, union: Shape) -> bool:
    """Whether the member would ignore a value that another form of the union has a field for."""
    return any(
        item is not None and not member.field(key) and form.find_field(key)
        for form in (union, union.item(0))
        for key, item in value.items()
    )


def _is_of_kind(value: Any, shape: Shape) -> bool:
    if type(value) is dict:
        return shape.allows(value) and shape.has_tags(value)
    return shape.fits(value)


def _rank(value: Any, shape: Shape) -> tuple[int, bool, bool]:
    # A date and a date with a time would each pass for the other.
    other_format = type(value) is str and ("date" if ":" in value else "date-time")
    return (
        -_count_strays(value, shape),
        shape.accepts(value),
        shape.keyword("format") != [other_format],
    )


def _count_strays(value: Any, shape: Shape) -> int:
    """Count the keys, at any depth, that the shape would ignore."""
    parts = shape.list_parts(value)
    return sum(_count_strays(item, inner) if inner else 1 for item, inner in parts)
