"""What a JSON Schema says about one place in a value."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from toolmend._backend import core
from toolmend._bind.keywords import (
    EXTRA_KEYWORDS,
    KINDS,
    is_open,
    match_patterns,
    read_choices,
    read_declared,
    read_item,
    read_kinds,
    read_leading_items,
    read_property,
    validator_of,
)
from toolmend._bind.texts import Spellings, fold_member, holds_path, is_case_telling
from toolmend._lazy import cached_property
from toolmend._schema import COMBINING_KEYWORDS, Expander, Option, Schema
from toolmend._schema import KINDS as JSON_KINDS
from toolmend.names import fold
from toolmend.parsing import RoundedFloat

Object = dict[str, Any]
"""A JSON object."""
Path = tuple[str | int, ...]

ALIASES = "x-toolmend-aliases"
LAZY = "x-toolmend-lazy"
"""Marks an `Iterable`, whose items Pydantic checks only as the function reads them."""
DECIMAL = "x-toolmend-decimal"
READS = "x-toolmend-reads"
"""Marks where a user's validator gets the value first, and may take more than the schema says."""

_NUMBER = re.compile(r"\s*[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?\s*")
# How the usual date, time, duration or UUID starts.
_FORMATTED = re.compile(r"[0-9]{4}-[0-9]|[0-9]{2}:|P(?![^T]*[YMym])|[0-9a-fA-F]{8}-[0-9a-fA-F]{4}-")
_INNER_KEYWORDS = {"properties", "patternProperties", "items", "prefixItems", *EXTRA_KEYWORDS}
_PLAIN_KEYWORDS = {"anyOf", "default", "description", "title", "type"}


def get_name(path: Path) -> str:
    """Return the parameter or field that a place belongs to."""
    for step in reversed(path):
        if isinstance(step, str):
            return step
    return ""


class Shapes:
    """The shapes of one schema. Equal ones are shared, so a recursive schema has finitely many.

    `closed` says that Pydantic gets the values: it converts them, and loses undeclared keys.
    """

    def __init__(self, document: Schema, *, closed: bool) -> None:
        self.document = document
        self.closed = closed
        self.expander = Expander(document)
        self._known: dict[object, Shape] = {}
        self.root = self.build([[document]])
        self.anything = self.build([[]])

    def build(self, alternatives: Iterable[Iterable[Any]], name: str = "") -> "Shape":
        """Get the shape of values that meet every schema of any one alternative."""
        options = (option for each in alternatives for option in self.expander.expand_all(each))
        return self.share(options, name)

    def share(self, options: Iterable[Option], name: str) -> "Shape":
        distinct = {tuple(map(id, option)): option for option in options}
        key = name, *distinct
        if key not in self._known:
            self._known[key] = Shape(list(distinct.values()), self, name)
        return self._known[key]


class Shape(core.ScreenBase):
    """The union of some options. `name` is the declared field that it belongs to, if any."""

    def __init__(self, options: list[Option], shapes: Shapes, name: str) -> None:
        self.options = options
        self.shapes = shapes
        self.closed = shapes.closed
        self._name = name
        self._parts = [part for option in options for part in option]
        self._readings = [(each, read_kinds(each), read_choices(each)) for each in options]
        self._objects = self._select("object")
        self._has_patterns = bool(self.keyword("patternProperties"))
        self.kinds = {kind for _, kinds, _ in self._readings for kind in kinds}
        self.notes = " ".join(map(str, self.keyword("format") + self.keyword("description")))
        self.nestings = [part for part in self._parts if part.keys() & _INNER_KEYWORDS]
        """The schemas here that say something of a container's parts."""

        listed = [[None] if kinds == {"null"} else each for _, kinds, each in self._readings]
        members = [choice for each in listed for choice in each or ()]
        self.choices = None if None in listed else members
        """All the allowed values, if they are listed."""
        self.texts = {each for each in members if type(each) is str}
        """The strings that an enum lists."""

        self.is_union = sum(bool(kinds - {"null"}) for _, kinds, _ in self._readings) > 1
        """Whether there are several options besides null."""
        self.is_loose = self.is_union or bool(self.keyword(LAZY))
        """Whether Pydantic may pass an invalid value: in a union, 1 may be forced into true."""
        self.is_record = len(self._objects) == 1 and not self.is_loose and self.choices is None
        """Whether it takes objects of just one form."""
        self.is_open = self._has_patterns or any(map(is_open, self._objects))
        """Whether it asks for properties that it doesn't name."""
        self.is_formatted = self._has_only("date", "date-time", "duration", "time", "uuid")
        """Whether the only strings allowed are dates, times, durations or UUIDs."""
        self.is_path_object = self._has_only("directory-path", "file-path", "path")
        """Whether Pydantic makes a `Path` of every string: of "", the working directory."""
        self.free_types = self._find_free_types()
        """The types of which every value fits as it is."""
        self.is_number = int in self.free_types and not (self.is_union or "string" in self.kinds)
        """Whether it takes any integer, and no text."""

    @cached_property
    def branches(self) -> list["Shape"]:
        """A shape for each option."""
        return [self.shapes.share([option], self._name) for option in self.options]

    def _select(self, kind: str) -> list[Option]:
        """List the options that allow a type."""
        return [option for option, kinds, _ in self._readings if kind in kinds]

    def _has_only(self, *formats: str) -> bool:
        texts = self._select("string")
        return bool(texts) and all(
            any(part.get("format") in formats for part in option) for option in texts
        )

    def keyword(self, name: str) -> list[Any]:
        """List every value that the schemas here give this keyword."""
        return [part[name] for part in self._parts if name in part]

    def allows(self, value: Any) -> bool:
        """Whether the value's type, and the value itself where there is an enum, is allowed."""
        kind = KINDS.get(type(value))
        for _, kinds, choices in self._readings:
            if kind in kinds and (
                choices is None or (value in choices and type(value) is not RoundedFloat)
            ):
                return True
        return False

    def fits(self, value: Any) -> bool:
        """`allows`, but not digits for a format: Pydantic would make a date of "20240115"."""
        if self.is_formatted and type(value) is str and _NUMBER.fullmatch(value):
            return len(value) == 32 and "uuid" in self.keyword("format")
        return self.allows(value)

    def accepts(self, value: Any) -> bool:
        """The full check, which is slower. What it can't judge passes."""
        try:
            return any(branch._validator.is_valid(value) for branch in self.branches)
        except ValueError:  # A Python object, or a pattern in Python's dialect.
            return True

    def explain(self, value: Any) -> str:
        """Say why it doesn't accept a value of a type that it allows."""
        for branch in self.branches:
            if branch.allows(value) and type(value) not in (dict, list):
                return str(next(branch._validator.iter_errors(value)).message)
        return "it fits none of the allowed forms"

    @cached_property
    def _validator(self) -> Any:
        shared = {k: v for k, v in self.shapes.document.items() if k in ("$defs", "definitions")}
        own = [
            {k: v for k, v in part.items() if k not in COMBINING_KEYWORDS} for part in self._parts
        ]
        return validator_of({**shared, "allOf": [True, *own]})

    def respell_member(self, text: str) -> str | None:
        """Find the one string of an enum that a text differs from only in case or separators."""
        member = self._members.find(text)
        return None if member is None or is_case_telling(text, member) else member

    @cached_property
    def _members(self) -> Spellings:
        return Spellings(self.texts, fold_member)

    def _find_free_types(self) -> set[type]:
        kinds = self.kinds.copy()
        if self.is_union:
            plain = (o for o in self.options if all(part.keys() <= _PLAIN_KEYWORDS for part in o))
            kinds = {kind for option in plain for kind in read_kinds(option)}
        elif self.choices is not None:
            kinds &= {"null"}
        if self.is_formatted or self.is_path_object:
            kinds.discard("string")
        if self.nestings:
            kinds -= {"array", "object"}
        return {each for each, kind in JSON_KINDS.items() if kind in kinds}

    def at(self, path: Path) -> "Shape | None":
        shape: Shape | None = self
        for step in path:
            if shape is not None:
                shape = shape.item(step) if isinstance(step, int) else shape.field(step)
        return shape

    def list_parts(self, value: Any) -> Iterator[tuple[Any, "Shape | None"]]:
        """Yield a container's items with their shapes, unless any item will do."""
        if type(value) in self.free_types:
            return
        if type(value) is list:
            yield from zip(value, map(self.item, range(len(value))), strict=True)
        elif type(value) is dict:
            yield from zip(value.values(), map(self.narrow(value).field, value), strict=True)

    # Objects

    @cached_property
    def aliases(self) -> dict[str, str]:
        """The further names under which Pydantic takes a field, each with the field's own."""
        return {alias: name for each in self.keyword(ALIASES) for alias, name in each.items()}

    @cached_property
    def fields(self) -> dict[str, "Shape"]:
        """The declared properties."""
        names = dict.fromkeys(name for option in self._objects for name in read_declared(option))
        return {name: self._build_property(name, name) for name in names}

    @cached_property
    def required(self) -> set[str]:
        each = [{name for part in o for name in part.get("required", ())} for o in self._objects]
        return set.intersection(*each) if each else set()

    @cached_property
    def forbids_others(self) -> bool:
        """Whether the schema itself refuses every property that it doesn't name."""
        # What an `if` names is not among the fields, and yet counts as evaluated.
        keywords = EXTRA_KEYWORDS[:1] if self.keyword("if") else EXTRA_KEYWORDS
        return all(
            any(part.get(keyword) is False for part in option for keyword in keywords)
            for option in self._objects
        )

    def field(self, name: str) -> "Shape | None":
        """The shape of a property, or None if the schema doesn't ask for it."""
        if declared := self.fields.get(self.aliases.get(name, name)):
            return declared
        return self._build_property(name) if self._matches_pattern(name) else self._other_fields

    def find_field(self, key: str) -> str | None:
        """Find the one field that a key names, also by an alias or in another case or separator."""
        if key in self.fields or key in self.aliases:
            return self.aliases.get(key, key)
        if not self.fields or self._matches_pattern(key):
            return None
        name = self._keys.find(key)
        return name and self.aliases.get(name, name)

    def _matches_pattern(self, key: str) -> bool:
        return self._has_patterns and any(match_patterns(option, key) for option in self._objects)

    @cached_property
    def _keys(self) -> Spellings:
        forms = set(map(fold, self.fields))
        aliases = [each for each in self.aliases if fold(each) not in forms]
        return Spellings([*self.fields, *aliases], fold)

    @cached_property
    def _other_fields(self) -> "Shape | None":
        """The shape of the properties that an open object takes without naming or matching them."""
        taking = filter(is_open, self._objects)
        others = [[part.get("additionalProperties") for part in option] for option in taking]
        return self.shapes.build(others) if others else None

    def unset(self, value: Object) -> list[str]:
        """List the declared properties that the object doesn't give."""
        aliased = {name for alias, name in self.aliases.items() if alias in value}
        return [name for name in self.fields if name not in value and name not in aliased]

    def _build_property(self, key: str, name: str = "") -> "Shape":
        alternatives = [
            [schema for part in option for schema in read_property(part, key)]
            for option in self._objects
            if any(key in part.get("properties", ()) for part in option)
            or is_open(option)
            or match_patterns(option, key)
            or key in read_declared(option)
        ]
        return self.shapes.build(alternatives, name)

    def narrow(self, value: Object) -> "Shape":
        """Keep the options of a union that this object may be meant for.

        For Pydantic, an option that would ignore some of the keys loses to one that wouldn't.
        """
        if len(self.options) < 2 or not self._objects:
            return self
        branches = [each for each in self.branches if each._objects]
        tagged = [each for each in branches if each.has_tags(value)]
        tagged = tagged or [each for each in branches if each.has_tags(value, respelled=True)]
        whole = [each for each in tagged if each.required.isdisjoint(each.unset(value))]
        branches = whole or tagged or branches
        if self.closed:
            strays = {each: sum(each.field(name) is None for name in value) for each in branches}
            exact = [each for each in branches if not strays[each]]
            branches = exact or [min(branches, key=strays.__getitem__)]
        return self.shapes.share((each.options[0] for each in branches), self._name)

    def has_tags(self, value: Object, *, respelled: bool = False) -> bool:
        """Whether each enum among its fields lists the object's value."""
        return all(
            shape.choices is None
            or tag in shape.choices
            or (respelled and isinstance(tag, str) and shape.respell_member(tag))
            for name, shape in self.fields.items()
            if (tag := value.get(name)) is not None
        )

    # Arrays

    def item(self, index: int) -> "Shape":
        return self.positions[min(index, len(self.positions) - 1)]

    @cached_property
    def positions(self) -> list["Shape"]:
        """A shape for each position of a tuple, and a last one for all the other items."""
        arrays = self._select("array")
        length = max((len(read_leading_items(part)) for part in self._parts), default=0)
        return [
            self.shapes.build(([read_item(part, n) for part in o] for o in arrays), self._name)
            for n in range(length + 1)
        ]

    # The screen: what may pass unfitted, which is the usual case.
    #
    # `core.is_clean(value, shape, is_doubtful)` walks a value beside these attributes, `fields` and
    # `required`. It is true only of values that fitting would leave as they are, with no complaint,
    # and false is always safe. `is_doubtful` judges the strings that have a `<` or a control
    # character; with it, numbers that a float may have rounded fail too. It is None where the
    # parser has vouched for the scalars.

    @cached_property
    def settled(self) -> set[type]:
        """The types whose values pass without a test."""
        is_path = holds_path(self._name, self.notes)
        return self.free_types - {str, list} if is_path else self.free_types

    def takes_scalar(self, value: Any) -> bool:
        if type(value) is str and not (value and value.isprintable()):
            return False
        return not (self.closed and self.is_loose) and self.fits(value)

    @cached_property
    def takes_text(self) -> Callable[[str], object]:
        """`takes_scalar` for a string, as a built-in function where one will do."""
        if str in self.free_types:
            return str.isprintable
        if self.is_loose or self.is_path_object:
            return self.takes_scalar
        return _FORMATTED.match if self.is_formatted and not self.texts else self.texts.__contains__

    @cached_property
    def items(self) -> list["Shape"]:
        """The `positions`, or none if no array passes."""
        return self._list_screened("array") and self.positions

    @cached_property
    def forms(self) -> list["Shape"]:
        """Each form of object that may pass."""
        return self._list_screened("object")

    @cached_property
    def unnamed(self) -> "Shape | None":
        """The shape of any key. Beside fields there is none: the key may be one, misspelt."""
        return None if self.fields or self._has_patterns else self._other_fields

    def _list_screened(self, kind: str) -> list["Shape"]:
        members = [each for each in self.branches if kind in each.kinds]
        if self.keyword(LAZY) or any(each.choices is not None for each in members):
            return []
        # Pydantic forces what fails one member's constraints into another that may take it.
        if self.closed and len(members) > 1 and not _has_tag(members):
            return []
        return members


def _has_tag(members: list[Shape]) -> bool:
    """Whether an enum among the fields of these objects tells them all apart."""
    for name in members[0].fields:
        if all(name in each.required or each.keyword("discriminator") for each in members):
            tags = [name in each.fields and each.fields[name].choices for each in members]
            listed = [repr(tag) for choices in tags for tag in choices or ()]
            if all(tags) and len(set(listed)) == len(listed):
                return True
    return False
