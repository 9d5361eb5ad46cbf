"""What a JSON Schema says about one place in a value."""

import re
from collections.abc import Iterable
from typing import Any

from toolmend._bind.options import (
    COMBINING_KEYWORDS,
    EXTRA_KEYWORDS,
    KINDS,
    Expander,
    Option,
    index_options,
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
from toolmend._schema import Schema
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

_FORMATS = ("date", "date-time", "duration", "time", "uuid")
_PATH_FORMATS = ("directory-path", "file-path", "path")
_NUMBER = re.compile(r"\s*[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?\s*")
_INNER_KEYWORDS = ("properties", "patternProperties", "items", "prefixItems", *EXTRA_KEYWORDS)
_PLAIN_KEYWORDS = {"anyOf", "default", "description", "title", "type"}


def get_name(path: Path) -> str:
    """Return the parameter or field that a place belongs to."""
    for step in reversed(path):
        if isinstance(step, str):
            return step
    return ""


def _list_deletions(name: str) -> set[str]:
    """List the name as it is folded, and without each of its letters in turn."""
    form = fold(name[:100])
    return {form[:at] + form[at + 1 :] for at in range(len(form) + 1)}


class Shapes:
    """The shapes of one schema. Equal ones are shared, so a recursive schema has finitely many.

    `closed` says that Pydantic gets the values: it converts them, and loses undeclared keys.
    """

    def __init__(self, document: Schema, *, closed: bool) -> None:
        self.document = document
        self.closed = closed
        self.expander = Expander(document)
        self._known: dict[tuple[tuple[int, ...], ...], Shape] = {}
        self.root = self.build([[document]])

    def build(self, alternatives: Iterable[Iterable[Any]]) -> "Shape":
        """Get the shape of values that meet every schema of any one alternative."""
        return self.share(
            option for each in alternatives for option in self.expander.expand_all(each)
        )

    def share(self, options: Iterable[Option]) -> "Shape":
        by_identity = index_options(options)
        key = tuple(by_identity)
        if key not in self._known:
            self._known[key] = Shape(list(by_identity.values()), self)
        return self._known[key]


class Shape:
    """The union of some options."""

    def __init__(self, options: list[Option], shapes: Shapes) -> None:
        self.options = options
        self.closed = shapes.closed
        self.screens: dict[bool, Any] = {}
        """Kept here by `find_screen`, so that they live as long as the shape."""
        self._shapes = shapes
        self._parts = [part for option in options for part in option]
        self._kinds_and_choices = [(read_kinds(each), read_choices(each)) for each in options]
        self.kinds = frozenset[str]().union(*(kinds for kinds, _ in self._kinds_and_choices))
        self.is_union = sum(bool(kinds - {"null"}) for kinds, _ in self._kinds_and_choices) > 1
        """Whether there are several options besides null."""
        self.is_loose = self.is_union or bool(self.keyword(LAZY))
        """Whether Pydantic may pass an invalid value: in a union, 1 may be forced into true."""
        self.is_formatted = self._has_only(_FORMATS)
        """Whether the only strings allowed are dates, times, durations or UUIDs."""
        self.is_path_object = self._has_only(_PATH_FORMATS)
        """Whether Pydantic makes a `Path` of every string: of "", the working directory."""
        self.notes = " ".join(map(str, self.keyword("format") + self.keyword("description")))
        self._objects = self._select("object")
        self.has_patterns = bool(self.keyword("patternProperties"))

    @cached_property
    def branches(self) -> list["Shape"]:
        """A shape for each option."""
        return [self._shapes.share([option]) for option in self.options]

    def _select(self, kind: str) -> list[Option]:
        """List the options that allow a type."""
        if kind not in self.kinds:
            return []
        return [option for option in self.options if kind in read_kinds(option)]

    def keyword(self, name: str) -> list[Any]:
        """List every value that the schemas here give this keyword."""
        return [part[name] for part in self._parts if name in part]

    def allows(self, value: Any) -> bool:
        """Whether the value's type, and the value itself where there is an enum, is allowed."""
        kind = KINDS.get(type(value))
        for kinds, choices in self._kinds_and_choices:
            if kind in kinds and (
                choices is None or (value in choices and type(value) is not RoundedFloat)
            ):
                return True
        return False

    def fits(self, value: Any) -> bool:
        """`allows`, but not digits for a format: Pydantic would make a date of "20240115"."""
        if type(value) is str and self.is_formatted and _NUMBER.fullmatch(value):
            return len(value) == 32 and "uuid" in self.keyword("format")
        return self.allows(value)

    def accepts(self, value: Any) -> bool:
        """The full check, which is slower. What it can't judge passes."""
        try:
            return any(branch._validator.is_valid(value) for branch in self.branches)
        except ValueError:  # A Python object, or a pattern in Python's dialect.
            return True

    def find_errors(self, value: Any) -> list[str]:
        """For each option of the value's type a complaint, or none if the shape accepts it."""
        if self.accepts(value):
            return []
        if isinstance(value, dict | list):
            return ["it fits none of the allowed forms"]
        of_its_kind = (branch for branch in self.branches if branch.allows(value))
        return [next(each._validator.iter_errors(value)).message for each in of_its_kind]

    @cached_property
    def _validator(self) -> Any:
        shared = {k: v for k, v in self._shapes.document.items() if k in ("$defs", "definitions")}
        own = [
            {k: v for k, v in part.items() if k not in COMBINING_KEYWORDS} for part in self._parts
        ]
        return validator_of({**shared, "allOf": [True, *own]})

    @cached_property
    def choices(self) -> list[Any] | None:
        """All the allowed values, if they are listed."""
        listed = [[None] if k == {"null"} else choices for k, choices in self._kinds_and_choices]
        return None if None in listed else [choice for each in listed for choice in each or ()]

    @cached_property
    def texts(self) -> frozenset[str]:
        """The strings that an enum lists."""
        listed = (choices or () for _, choices in self._kinds_and_choices)
        return frozenset(each for choices in listed for each in choices if type(each) is str)

    def respell_member(self, text: str) -> str | None:
        """Find the one string of an enum that a text differs from only in case or separators."""
        member = self._members.find(text)
        return None if member is None or is_case_telling(text, member) else member

    @cached_property
    def _members(self) -> Spellings:
        return Spellings(self.texts, fold_member)

    def _has_only(self, formats: tuple[str, ...]) -> bool:
        texts = self._select("string")
        return bool(texts) and all(
            any(part.get("format") in formats for part in option) for option in texts
        )

    @cached_property
    def is_number(self) -> bool:
        """Whether it takes any integer, and no text."""
        return int in self.settled and "string" not in self.kinds and not self.is_union

    @cached_property
    def anything(self) -> "Shape":
        """The shape that allows every value."""
        return self._shapes.build([[]])

    @cached_property
    def settled(self) -> frozenset[type]:
        """The types whose values binding need not look at."""
        kinds = set(self.kinds)
        if self.is_union:
            plain = (o for o in self.options if all(part.keys() <= _PLAIN_KEYWORDS for part in o))
            kinds = {kind for option in plain for kind in read_kinds(option)}
        elif self.choices is not None:
            kinds &= {"null"}
        if self.is_formatted or self.is_path_object:
            kinds.discard("string")
        if any(self.keyword(each) for each in _INNER_KEYWORDS):
            kinds -= {"array", "object"}
        return frozenset(each for each, kind in KINDS.items() if kind in kinds) - {RoundedFloat}

    def holds_path(self, name: str) -> bool:
        """Whether a parameter of this name and shape is a file system path."""
        return holds_path(name[-100:], self.notes)

    def at(self, path: Path) -> "Shape | None":
        shape: Shape | None = self
        for step in path:
            if shape is not None:
                shape = shape.item(step) if isinstance(step, int) else shape.field(step)
        return shape

    # Objects

    @cached_property
    def is_record(self) -> bool:
        """Whether it takes objects of just one form."""
        return len(self._objects) == 1 and not self.is_loose and self.choices is None

    @cached_property
    def aliases(self) -> dict[str, str]:
        """The further names under which Pydantic takes a field, each with the field's own."""
        return {alias: name for each in self.keyword(ALIASES) for alias, name in each.items()}

    @cached_property
    def fields(self) -> dict[str, "Shape"]:
        """The declared properties."""
        names = dict.fromkeys(name for option in self._objects for name in read_declared(option))
        return {name: self._build_property(name) for name in names}

    @cached_property
    def required(self) -> frozenset[str]:
        each = [
            frozenset(name for part in option for name in part.get("required", ()))
            for option in self._objects
        ]
        return frozenset.intersection(*each) if each else frozenset()

    @cached_property
    def is_open(self) -> bool:
        """Whether the schema asks for properties that it doesn't name."""
        return any(map(is_open, self._objects)) or self.has_patterns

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
        if not self.has_patterns:
            return self.unnamed
        asked = any(is_open(option) or match_patterns(option, name) for option in self._objects)
        return self._build_property(name) if asked else None

    def respell_key(self, key: str) -> str | None:
        """Find the one field that an undeclared key differs from only in case or separators."""
        if not self.fields or key in self.fields or key in self.aliases:
            return None
        if self.has_patterns and any(match_patterns(option, key) for option in self._objects):
            return None
        name = self._keys.find(key)
        return name and self.aliases.get(name, name)

    def find_neighbours(self, key: str) -> set[str]:
        """Find the fields within about one edit of a key, without comparing it with each."""
        return {name for form in _list_deletions(key) for name in self._deletions.get(form, ())}

    @cached_property
    def _deletions(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for name in self.fields:
            for form in _list_deletions(name):
                index.setdefault(form, []).append(name)
        return index

    @cached_property
    def _keys(self) -> Spellings:
        forms = set(map(fold, self.fields))
        aliases = [each for each in self.aliases if fold(each) not in forms]
        return Spellings([*self.fields, *aliases], fold)

    @cached_property
    def unnamed(self) -> "Shape | None":
        """The shape of the properties that an open object takes besides the declared ones."""
        if not self.is_open:
            return None
        taking = filter(is_open, self._objects)
        return self._shapes.build([part.get("additionalProperties") for part in o] for o in taking)

    def unset(self, value: Object) -> list[str]:
        """List the declared properties that the object doesn't give."""
        aliased = {name for alias, name in self.aliases.items() if alias in value}
        return [name for name in self.fields if name not in value and name not in aliased]

    def _build_property(self, name: str) -> "Shape":
        asking = [
            option
            for option in self._objects
            if any(name in part.get("properties", ()) for part in option)
            or is_open(option)
            or match_patterns(option, name)
            or name in read_declared(option)
        ]
        return self._shapes.build(
            [schema for part in option for schema in read_property(part, name)] for option in asking
        )

    def narrow(self, value: Object, *, closed: bool) -> "Shape":
        """Keep the options of a union that this object may be meant for.

        With `closed`, an option that would ignore some of the keys loses to one that wouldn't.
        """
        if len(self.options) < 2 or not self._objects:
            return self
        branches = [each for each in self.branches if "object" in each.kinds]
        tagged = [each for each in branches if each.has_tags(value)]
        tagged = tagged or [each for each in branches if each.has_tags(value, respelled=True)]
        whole = [each for each in tagged if each.required.isdisjoint(each.unset(value))]
        branches = whole or tagged or branches
        if closed:
            strays = {each: sum(each.field(name) is None for name in value) for each in branches}
            exact = [each for each in branches if not strays[each]]
            branches = exact or [min(branches, key=strays.__getitem__)]
        return self._shapes.share(each.options[0] for each in branches)

    def has_tags(self, value: Object, *, respelled: bool = False) -> bool:
        """Whether each enum among its fields lists the object's value."""
        return all(
            shape.choices is None
            or tag in shape.choices
            or (respelled and type(tag) is str and shape.respell_member(tag))
            for name, shape in self.fields.items()
            if (tag := value.get(name)) is not None
        )

    # Arrays

    @cached_property
    def only_item(self) -> "Shape | None":
        """The shape of every item, unless it is a tuple."""
        return self.items[0] if len(self.items) == 1 else None

    def item(self, index: int) -> "Shape":
        return self.items[min(index, len(self.items) - 1)]

    @cached_property
    def items(self) -> list["Shape"]:
        """A shape for each position of a tuple, and a last one for all the rest."""
        arrays = self._select("array")
        length = max((len(read_leading_items(part)) for part in self._parts), default=0)
        return [
            self._shapes.build([read_item(part, index) for part in option] for option in arrays)
            for index in range(length + 1)
        ]
