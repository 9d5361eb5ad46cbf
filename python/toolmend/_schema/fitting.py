"""Walks a value beside its shape, converting what is of the wrong type where nothing is lost."""

import json
import re
from functools import cached_property
from typing import Any, NamedTuple

from toolmend._schema import conversions
from toolmend._schema.conversions import NOTHING
from toolmend._schema.messages import Misfit, Problem, Unfit, field_name, listing, shown
from toolmend._schema.options import KINDS
from toolmend._schema.paths import is_mangled_path
from toolmend._schema.shapes import Path, Shape
from toolmend._schema.undeclared import Rule
from toolmend.parsing import MAX_DEPTH

_RESPELT_INTEGER = re.compile(r"[:=,\[(]\s*(\+\d[\d_]*|-0|-?0[xXoObB]\w+|-?\d+_[\d_]+)(?![\w.])")


class Adjustment(NamedTuple):
    """A repair that took knowing the tool. `field` is empty where it concerns the whole call."""

    name: str
    field: str = ""


class Fitter:
    """Fits values to shapes. The input is never changed, and a valid one comes back equal.

    `rule` judges undeclared keys: those of nested objects only with `closed`. `text` is what the
    value was parsed from. For `null_is_absent` see `bind`, and for `untyped` see `FoundCall`.
    """

    def __init__(
        self,
        *,
        closed: bool,
        rule: Rule,
        null_is_absent: bool | None = None,
        untyped: frozenset[str] = frozenset(),
        text: str = "",
    ) -> None:
        self._closed = closed
        self._rule = rule
        self._null_is_absent = null_is_absent
        self._untyped = untyped
        self._text = text

    def fit(self, value: Any, shape: Shape) -> Any:
        """The fitted value. `adjustments`, `dropped` and `misfits` then tell how that went."""
        self._problems: list[Problem] = []
        self.adjustments: list[Adjustment] = []
        self.dropped: list[str] = []
        self.misfits: list[Misfit] = []
        value = self._value(value, shape, (), "")
        if self._problems:
            raise Unfit(self._problems)
        return value

    def _value(self, value: Any, shape: Shape, path: Path, name: str) -> Any:
        if len(path) > MAX_DEPTH:
            raise Unfit([Problem(path[:1], f"is nested more than {MAX_DEPTH} levels deep")])
        if type(value) in KINDS and not _fits(value, shape):
            converted = self._converted(value, shape, path, name)
            if converted is NOTHING:
                self.misfits.append(Misfit(path, shape, value))
                return value
            value = converted
        if type(value) is dict and (dict not in shape.settled or not path):
            shape = shape.narrowed(value, closed=self._closed)
            value = self._object(value, shape, path)
        elif type(value) is list:
            value = self._array(value, shape, path, name)
        elif type(value) is str and is_mangled_path(value) and shape.holds_path(name):
            complaint = f"is a path with a control character, {shown(value)}: double each backslash"
            self._problems.append(Problem(path, complaint))
        may_slip_by = self._closed and shape.is_loose and type(value) not in shape.settled
        if may_slip_by and (errors := shape.errors(value)):
            self.misfits.append(Misfit(path, shape, value, errors[0]))
        return value

    def _converted(self, value: Any, shape: Shape, path: Path, name: str) -> Any:
        if type(value) is float and conversions.is_whole(value, shape):
            return int(value)  # To JSON, 3.0 and 3 are one number: this is no repair.
        if type(value) is str:
            converted = conversions.from_text(conversions.unquoted(value), name)
        elif type(value) is int and value.bit_length() < 10_000 and value not in self._respelt:
            converted = str(value)
        else:
            return NOTHING
        if not _fits(converted, shape):
            return NOTHING
        kind = "number" if type(converted) is int else KINDS[type(converted)]
        step = "integer_to_text" if kind == "string" else f"text_to_{kind}"
        self.adjustments.append(Adjustment(step, field_name(path)))
        return converted

    @cached_property
    def _respelt(self) -> set[int]:
        """Integers that were not written in plain digits: as text, +4930123 would lose its sign."""
        found = set()
        for written in _RESPELT_INTEGER.findall(self._text):
            try:
                found.add(int(written, 0))
            except ValueError:
                continue
        return found

    def _array(self, value: list[Any], shape: Shape, path: Path, name: str) -> list[Any]:
        unsettled = {str, list} if shape.holds_path(name) else set()
        fitted = list(value)
        for index, item in enumerate(value):
            inner = shape.item(index)
            if type(item) not in inner.settled or type(item) in unsettled:
                fitted[index] = self._value(item, inner, (*path, index), name)
        return fitted

    def _object(self, value: dict[str, Any], shape: Shape, path: Path) -> dict[str, Any]:
        fitted = {}
        undeclared = []
        for name, item in value.items():
            if not isinstance(name, str):
                raise Unfit([Problem(path, f"has a key that is not a string, {shown(name)}")])
            inner = shape.field(name)
            if inner is None:
                is_judged = self._closed or not path
                verdict = self._rule(name, value, shape) if is_judged else "keep"
                if verdict == "keep":
                    fitted[name] = item
                elif verdict == "drop":
                    self.dropped.append(field_name((*path, name)))
                    self.adjustments.append(Adjustment("undeclared_dropped", self.dropped[-1]))
                else:
                    undeclared.append(name)
            elif item is None and self._is_absent(name, inner, shape, value):
                self.adjustments.append(Adjustment("null_left_out", field_name((*path, name))))
            elif not path and name in self._untyped:
                fitted[name] = self._value(_typed(item, inner, name), inner, (name,), name)
            elif type(item) in shape.settled_fields.get(name, ()):
                fitted[name] = item
            else:
                fitted[name] = self._value(item, inner, (*path, name), name)
        if undeclared:
            self._problems += _undeclared(undeclared, shape, path)
        if shape.aliases:
            self._problems += _given_twice(value, shape, path)
        return fitted

    def _is_absent(self, name: str, inner: Shape, shape: Shape, siblings: dict[str, Any]) -> bool:
        if inner.allows(None) or name in shape.required or name not in shape.fields:
            return False
        if None in inner.keyword("default"):
            return True
        if self._null_is_absent is None:
            return shape.fields.keys() <= siblings.keys()
        return self._null_is_absent


def is_settled(value: dict[str, Any], shape: Shape) -> bool:
    """Whether an object surely needs no fitting: the usual case, and so a quick one."""
    settled = shape.settled_fields
    for name, item in value.items():
        if type(item) not in settled.get(name, ()):
            inner = shape.fields.get(name)
            if inner is None or not _stands(item, inner, name):
                return False
    return not shape.is_union


def _stands(value: Any, shape: Shape, name: str) -> bool:
    if shape.is_loose:
        return False
    if type(value) is dict:
        return "object" in shape.kinds and is_settled(value, shape)
    if type(value) is str:
        return (str in shape.settled or _fits(value, shape)) and not is_mangled_path(value)
    if type(value) is not list:
        return shape.allows(value)
    inner = shape.items[0]
    settled = () if shape.holds_path(name) else inner.settled
    for item in value:
        if type(item) not in settled and not _stands(item, inner, name):
            return False
    return "array" in shape.kinds and len(shape.items) == 1


def _fits(value: Any, shape: Shape) -> bool:
    # Pydantic would read "20240115" as seconds since 1970.
    if shape.is_time and type(value) is str and conversions.is_number(value):
        return False
    return shape.allows(value)


def _typed(value: Any, shape: Shape, name: str) -> Any:
    """A value whose leaves are all bare text, with each read by its schema."""
    if type(value) is list:
        return [_typed(item, shape.item(index), name) for index, item in enumerate(value)]
    if type(value) is dict:
        shape = shape.narrowed(value, closed=False)
        return {
            key: _typed(item, inner, key) if (inner := shape.field(key)) else item
            for key, item in value.items()
        }
    if type(value) is not str:
        return value
    if not value.strip() and not shape.allows(value):
        empties: list[Any] = [each for each in ([], {}) if shape.allows(each)]
        return empties[0] if len(empties) == 1 else value
    return read_bare_text(value, shape, name)


def read_bare_text(text: str, shape: Shape, name: str) -> Any:
    """Bare text read by its schema. Where it may be a string, only an exact spelling is not one."""
    value = conversions.from_text(text, name)
    if not shape.allows(value):
        return text
    if not shape.allows(text) or text in (json.dumps(value), repr(value)):
        return value
    try:
        return json.loads(text) if isinstance(value, list | dict) else text
    except ValueError:
        return text


def _undeclared(names: list[str], shape: Shape, path: Path) -> list[Problem]:
    strays = listing((f"`{field_name((*path, name))}`" for name in names), 100)
    declared = [*shape.fields, *(f"/{p}/" for e in shape.keyword("patternProperties") for p in e)]
    taken = f"only {listing(declared, 180)}" if declared else "none"
    return [
        Problem((), f"{strays} {'is' if len(names) == 1 else 'are'} not declared"),
        Problem(path, ("" if path else "it ") + f"takes {taken}"),
    ]


def _given_twice(value: dict[str, Any], shape: Shape, path: Path) -> list[Problem]:
    first: dict[str, str] = {}
    return [
        Problem((*path, name), f"is another name for `{earlier}`: give only one")
        for name in value
        if (earlier := first.setdefault(shape.aliases.get(name, name), name)) != name
    ]
