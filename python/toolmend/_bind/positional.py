"""Names for arguments that were written without them."""

from typing import Any

from toolmend._bind.messages import Problem, Unfit, listing
from toolmend._bind.shapes import Shape


def named(positional: tuple[Any, ...], keywords: dict[str, Any], shape: Shape) -> dict[str, Any]:
    """All the arguments by name, if the declared order is the only one that fits their types."""
    given = dict(zip(shape.fields, positional, strict=False))
    if (
        len(given) == len(positional)
        and given.keys().isdisjoint(keywords)
        and all(_takes(shape, name, value) for name, value in given.items())
        and not _has_other_order(given, shape.unset(keywords), shape)
    ):
        return {**given, **keywords}
    declared = listing(shape.fields, 180) or "none"
    complaint = f"an argument has no name: write each one as name=value (it takes {declared})"
    raise Unfit([Problem((), complaint)])


def _takes(shape: Shape, name: str, value: Any) -> bool:
    inner = shape.fields[name]
    is_whole = type(value) is float and value.is_integer()
    return inner.allows(value) or (is_whole and inner.allows(int(value)))


def _has_other_order(given: dict[str, Any], free: list[str], shape: Shape) -> bool:
    """Whether values can trade places, or move on so that only an optional parameter is left."""
    moves = {
        name: [
            other
            for other in free
            if _takes(shape, other, value)
            and not (other in given and repr(given[other]) == repr(value))
        ]
        for name, value in given.items()
    }
    for start in given:
        reached: set[str] = set()
        pending = [start]
        while pending:
            further = set(moves.get(pending.pop(), ())) - reached
            reached |= further
            pending += further
        if start in reached or (start not in shape.required and not reached <= given.keys()):
            return True
    return False
