"""Tells at once that a value needs no fitting, which is the usual case."""

from collections.abc import Callable, Iterator, Set
from functools import cached_property
from typing import Any

from toolmend._bind.options import KINDS, Schema
from toolmend._bind.shapes import FORMATTED_TEXT, LAZY, FieldRule, Shape

STRETCH = 512
"""How many items of a long array are judged at once."""

_MAX_SHAPES = 2000
_NOTHING: Schema = {"not": {}}
_NO_CONTROL = r"^[^\x00-\x1f]*$"


def suspect_items(
    items: list[Any], passes: Callable[[list[Any]], bool]
) -> Iterator[tuple[int, Any]]:
    """The items with their indexes, but for those in a stretch that passes as a whole."""
    for start in range(0, len(items), STRETCH):
        stretch = items[start : start + STRETCH]
        if len(stretch) < STRETCH or not passes(stretch):
            yield from enumerate(stretch, start)


class Screen:
    """`passes` is true only of values that fitting would leave as they are, with no complaint.

    Flat objects are looked up field by field. Others go to jsonschema-rs, with a schema that has
    the types and keys of the shape and none of its leeway. `closed` says that undeclared keys of
    nested objects would be lost rather than passed on.
    """

    def __init__(self, shape: Shape, *, closed: bool) -> None:
        self._shape = shape
        self.closed = closed
        self._parts: dict[Shape, Screen] = {}

    def of_part(self, shape: Shape) -> "Screen":
        if shape not in self._parts:
            self._parts[shape] = Screen(shape, closed=self.closed)
        return self._parts[shape]

    def passes(self, value: Any) -> bool:
        rules = self._rules
        if rules is not None and type(value) is dict and (rules or not value):
            for name, item in value.items():
                if name not in rules:
                    return False
                settled, _, kind_tested, test = rules[name]
                if type(item) not in settled:
                    if type(item) is not str:
                        break
                    if not (kind_tested is str and test(item)):
                        return False
            else:
                return True
        try:
            return self._is_valid(value)
        except ValueError:  # A lone surrogate, a Python object, or deep nesting.
            return False

    @cached_property
    def _rules(self) -> dict[str, FieldRule] | None:
        """None unless a valid object can be flat."""
        shape = self._shape
        if not shape.is_record:
            return None
        required = (shape.fields[name] for name in shape.required)
        is_nested = any(not each.settled and each.kinds <= {"array", "object"} for each in required)
        return None if is_nested else shape.field_rules

    @cached_property
    def _is_valid(self) -> Callable[[Any], bool]:
        from jsonschema_rs import Draft4Validator  # The one draft in which 3.0 is no integer.

        root = self._shape
        try:
            schema = _Builder(self.closed).document(root)
            if not root.fields:
                schema["not"] = {"type": "object", "required": [""]}
            return Draft4Validator(schema).is_valid
        except ValueError:
            return lambda value: False


class _Builder:
    def __init__(self, closed: bool) -> None:
        self._closed = closed
        self._names: dict[tuple[Shape, bool], str] = {}
        self._pending: list[tuple[Shape, bool]] = []

    def document(self, root: Shape) -> Schema:
        schema = self._schema(root, False, is_root=True)
        definitions = {}
        for place in self._pending:
            definitions[self._names[place]] = self._schema(*place)
        return {**schema, "definitions": definitions}

    def _inner(self, shape: Shape, is_path: bool) -> Schema:
        if shape.kinds.isdisjoint(("array", "object")) or (
            not is_path and shape.kinds == {KINDS[each] for each in shape.settled}
        ):
            return self._schema(shape, is_path)
        place = shape, is_path
        if place not in self._names:
            if len(self._names) == _MAX_SHAPES:
                return _NOTHING
            self._names[place] = str(len(self._names))
            self._pending.append(place)
        return {"$ref": f"#/definitions/{self._names[place]}"}

    def _schema(self, shape: Shape, is_path: bool, *, is_root: bool = False) -> Schema:
        settled = shape.settled - {str, list} if is_path else shape.settled
        if is_root:
            settled -= {dict}
        kinds = {KINDS[each] for each in settled}
        forms: list[Schema] = [{"type": _types(kinds)}] if kinds else []
        if not shape.keyword(LAZY):
            left = shape.kinds - kinds
            # Pydantic forces what fails one member's constraints into another that may take it.
            if self._closed and shape.is_union and not shape.keyword("discriminator"):
                left = frozenset(kind for kind in left if _has_one_member(shape, kind))
            for branch in shape.branches:
                if branch.kinds & left:
                    forms += self._forms(branch, branch.kinds & left, is_path)
        return forms[0] if len(forms) == 1 else {"anyOf": forms} if forms else dict(_NOTHING)

    def _forms(self, shape: Shape, kinds: frozenset[str], is_path: bool) -> list[Schema]:
        """For a shape of one option, a schema for each of these kinds."""
        if shape.choices is not None:
            scalars = kinds - {"array", "object"}
            if not any(type(each) is float for each in shape.choices):
                scalars -= {"number"}
            choices = list({repr(each): each for each in shape.choices}.values())
            return [{"type": _types(scalars), "enum": choices}] if scalars else []
        forms: list[Schema] = []
        for kind in sorted(kinds):
            form: Schema = {"type": kind}
            if kind == "string" and (shape.is_formatted or is_path):
                form["pattern"] = FORMATTED_TEXT.pattern if shape.is_formatted else _NO_CONTROL
            if kind == "string" and shape.is_path_object:
                form["minLength"] = 1
            elif kind == "array":
                *leading, rest = (self._inner(each, is_path) for each in shape.items)
                form |= {"items": leading, "additionalItems": rest} if leading else {"items": rest}
            elif kind == "object":
                form |= self._members(shape)
            forms.append(form)
        return forms

    def _members(self, shape: Shape) -> Schema:
        if shape.fields or shape.keyword("patternProperties") or not shape.unnamed:
            fields = shape.fields.items()
            members: Schema = {
                "properties": {name: self._inner(s, s.holds_path(name)) for name, s in fields},
                "additionalProperties": False,
            }
            return {**members, "required": sorted(shape.required)} if shape.required else members
        return {"additionalProperties": self._inner(shape.unnamed, shape.unnamed.holds_path(""))}


def _types(kinds: Set[str]) -> str | list[str]:
    """A single type is checked faster than a list."""
    types = sorted(kinds - {"integer"} if "number" in kinds else kinds)
    return types[0] if len(types) == 1 else types


def _has_one_member(union: Shape, kind: str) -> bool:
    """Whether any value of this kind belongs to just one member, by the kind itself or by a tag."""
    first, *others = members = [each for each in union.branches if kind in each.kinds]
    if not others:
        return kind in ("array", "object")
    if kind != "object":
        return False
    for name in first.required:
        tags = [each.fields[name].choices if name in each.required else None for each in members]
        listed = [repr(tag) for choices in tags for tag in choices or ()]
        if all(tags) and len(set(listed)) == len(listed):
            return True
    return False
