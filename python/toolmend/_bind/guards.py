"""Refusals of calls that would validate, and yet may not be what the model meant."""

import re
from typing import Any

from toolmend._bind.messages import Problem, Unfit, field_name, listing, shown
from toolmend._bind.shapes import Path, Shape
from toolmend.errors import ParseError
from toolmend.names import arguments_in_name
from toolmend.parsing import Reader

_TRAILING_BRACES = re.compile(r"[\s}]*")


def check_nothing_lost(value: Any, shape: Shape, text: str, *, added: bool) -> None:
    """Refuse a value whose text stopped without its closing braces, if more could have followed.

    `added` says that the outermost object is ours, and had no braces in the text.
    """
    unclosed: list[tuple[Path, dict[str, Any], Shape]] = []
    path: Path = ()
    inner: Shape | None = shape
    while type(value) is dict and inner is not None:
        inner = inner.narrowed(value, closed=False)
        unclosed.append((path, value, inner))
        last = next(reversed(value), "")
        field = inner.field(inner.respelled(last) or last)
        path, value, inner = (*path, last), value.get(last), field
    closed = _TRAILING_BRACES.match(text[::-1])[0].count("}")  # type: ignore[index]
    for path, value, inner in unclosed[: max(len(unclosed) - closed, 1 + added)]:
        given = {inner.respelled(key) or key: item for key, item in value.items()}
        unset = [f"`{field_name((*path, name))}`" for name in inner.unset(given)]
        if unset or inner.is_open:
            raise ParseError(
                f"The text ends before its closing brace, so {listing(unset, 200) or 'more'} "
                "may have been cut off. Send it again, complete.",
                "truncated",
                len(text),
            )


def check_name_holds_no_arguments(asked: str, name: str, arguments: dict[str, Any]) -> None:
    """Refuse a name like `delete(force=True)`, unless the arguments say the same."""
    written = arguments_in_name(asked, name)
    if written is None:
        return
    try:
        held = Reader(f"({written})").call_arguments(0)[0]
        if all(key in arguments and arguments[key] == item for key, item in held.items()):
            return
    except ParseError:
        pass
    complaint = f"the name {shown(asked)} holds arguments: give the name alone, and them as input"
    raise Unfit([Problem((), complaint)])
