"""Tells in one walk that a value needs no fitting. See `_bind/shapes.py`.

False is always a safe answer, so this need not match the Rust core: it leaves tuples to the fitter.
"""

from collections.abc import Callable
from typing import Any

_EXACT_FLOATS = 2**53


class ScreenBase:
    """In the Rust core, this keeps a screen's attributes at hand."""


def is_clean(value: Any, screen: Any, is_doubtful: Callable[[str], object] | None, /) -> bool:
    return _passes(value, screen) and (not is_doubtful or _is_trusted(value, is_doubtful))


def _passes(value: Any, screen: Any) -> Any:
    kind = type(value)
    if kind in screen.settled:
        return True
    if kind is dict:
        forms = screen.forms
        for form in forms:
            if len(forms) > 1 and not _suggests(value, form):
                continue
            fields = form.fields
            for name, item in value.items():
                if name in fields:
                    inner = fields[name]
                elif type(name) is not str or not (inner := form.unnamed):
                    return False
                if type(item) in inner.settled:
                    continue
                if not (inner.takes_text(item) if type(item) is str else _passes(item, inner)):
                    return False
            return True
        return False
    if kind is list:
        if len(screen.items) != 1:
            return False
        [inner] = screen.items
        for item in value:
            if type(item) not in inner.settled and not _passes(item, inner):
                return False
        return True
    return screen.takes_text(value) if kind is str else screen.takes_scalar(value)


def _suggests(value: dict[str, Any], form: Any) -> bool:
    """Whether the object has the form's required keys, and its keys and scalars fit."""
    if not form.required <= value.keys() <= form.fields.keys():
        return False
    for name, item in value.items():
        if type(item) not in (dict, list) and not _passes(item, form.fields[name]):
            return False
    return True


def _is_trusted(value: Any, is_doubtful: Callable[[str], object]) -> bool:
    """Whether no string or number in the value may have changed on its way here."""
    containers = [value.values() if type(value) is dict else (value,)]
    for container in containers:
        for part in container:
            kind = type(part)
            if kind is str:
                if ("<" in part or not part.isprintable()) and is_doubtful(part):
                    return False
            elif kind is int or kind is float:
                if not -_EXACT_FLOATS < part < _EXACT_FLOATS:
                    return False
            elif kind is dict or kind is list:
                containers.append(part.values() if kind is dict else part)
            elif kind is not bool and part is not None:
                return False
    return True
