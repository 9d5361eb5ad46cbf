"""What a JSON Schema says about one place in a value, with references and unions worked out.

A shape may allow more than its schema does, never less. So a value that a shape doesn't allow
is certainly invalid, and converting it can't spoil a valid call.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]
Option = tuple[Schema, ...]
"""One way to be valid: schemas that must all hold."""

KINDS: dict[type, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    type(None): "null",
}
TIME_FORMATS = frozenset({"date", "date-time", "time"})
_ALL_KINDS = frozenset(KINDS.values())
_MAX_OPTIONS = 1024
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PATH_NAME = re.compile(
    r"(path|file|dir|directory|directorie|folder)(name)?s?$"
    r"|^(cwd|root|src|source|dst|dest|destination|target|location)s?$"
)
_PATH_DESCRIPTION = re.compile(r"\b(path|directory|folder|file ?(name|path))s?\b", re.IGNORECASE)
_TEXT_NAMES = frozenset({"body", "code", "content", "contents", "data", "message", "str", "text"})


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


class Shapes:
    """The shapes of one schema. Equal ones are shared, so a recursive schema has finitely many."""

    def __init__(self, document: Schema) -> None:
        self._document = document
        self._known: dict[tuple[tuple[int, ...], ...], Shape] = {}
        self.root = self.of([[document]])

    def of(self, alternatives: Iterable[Iterable[Any]]) -> "Shape":
        """The shape of values that meet every schema of any one alternative."""
        return self.shared(option for each in alternatives for option in self._all_of(each, ()))

    def shared(self, options: Iterable[Option]) -> "Shape":
        distinct = {tuple(map(id, option)): option for option in options}
        key = tuple(distinct)
        if key not in self._known:
            self._known[key] = Shape(list(distinct.values()), self)
        return self._known[key]

    def _all_of(self, schemas: Iterable[Any], within: tuple[int, ...]) -> list[Option]:
        options: list[Option] = [()]
        for schema in schemas:
            options = _combine(options, self._options(schema, within))
        return options

    def _options(self, schema: Any, within: tuple[int, ...]) -> list[Option]:
        if not isinstance(schema, dict) or id(schema) in within:
            return [] if schema is False else [()]
        within += (id(schema),)
        included = [self._target(schema.get("$ref")), *schema.get("allOf", ())]
        options = _combine([(schema,)], self._all_of(included, within))
        for branches in filter(None, (schema.get("anyOf"), schema.get("oneOf"))):
            either = [option for each in branches for option in self._options(each, within)]
            options = _combine(options, either)
        return options

    def _target(self, reference: str | None) -> Any:
        if reference is None:
            return True
        base, _, pointer = unquote(reference).partition("#")
        target: Any = self._named.get(base, True) if base else self._document
        if pointer and not pointer.startswith("/"):
            return self._named.get(f"#{pointer}", True)
        for step in pointer.split("/")[1:]:
            if isinstance(target, list):
                target = target[int(step)]
            elif isinstance(target, dict):
                target = target.get(step.replace("~1", "/").replace("~0", "~"), True)
        return target

    @cached_property
    def _named(self) -> dict[str, Schema]:
        named = {}
        for schema in _dicts_in(self._document):
            for keyword, prefix in (("$id", ""), ("id", ""), ("$anchor", "#")):
                if isinstance(name := schema.get(keyword), str):
                    named[prefix + name] = schema
        return named


def _dicts_in(value: Any) -> Iterator[Schema]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _dicts_in(item)


def _combine(left: list[Option], right: list[Option]) -> list[Option]:
    if len(left) > 1 and len(left) * len(right) > _MAX_OPTIONS:
        return left
    return [first + second for first in left for second in right]


class Shape:
    """The union of some options."""

    def __init__(self, options: list[Option], shapes: Shapes) -> None:
        self.options = options
        self._shapes = shapes
        self._parts = [part for option in options for part in option]
        self._kinds_and_choices = [(_kinds(option), _choices(option)) for option in options]
        self.kinds = frozenset[str]().union(*(kinds for kinds, _ in self._kinds_and_choices))

    def keyword(self, name: str) -> list[Any]:
        """Every value that the schemas here give this keyword."""
        return [part[name] for part in self._parts if name in part]

    def allows(self, value: Any) -> bool:
        """Whether the value's type, and the value itself where there is an enum, is allowed."""
        kind = KINDS.get(type(value))
        return any(
            kind in kinds and (choices is None or value in choices)
            for kinds, choices in self._kinds_and_choices
        )

    @cached_property
    def choices(self) -> list[Any] | None:
        """All the allowed values, if they are listed."""
        listed = [[None] if k == {"null"} else choices for k, choices in self._kinds_and_choices]
        return None if None in listed else [choice for each in listed for choice in each or ()]

    @cached_property
    def is_time(self) -> bool:
        return not TIME_FORMATS.isdisjoint(self.keyword("format"))

    @cached_property
    def settled(self) -> frozenset[type]:
        """The types whose values binding need not look at."""
        kinds = {k for kinds, choices in self._kinds_and_choices if choices is None for k in kinds}
        if self.kinds - {"null"} == {"string"}:
            kinds.add("string")
        if self.is_time:
            kinds.discard("string")
        if any(self.keyword(each) for each in _INNER_KEYWORDS):
            kinds -= {"array", "object"}
        return frozenset(type_ for type_, kind in KINDS.items() if kind in kinds)

    def holds_path(self, name: str) -> bool:
        """Whether a parameter of this name and shape is a file system path."""
        last = "".join(words_of(name)[-1:])
        if _PATH_NAME.search(last) or any("path" in str(each) for each in self.keyword("format")):
            return True
        description = " ".join(map(str, self.keyword("description")))
        return last not in _TEXT_NAMES and bool(_PATH_DESCRIPTION.search(description))

    # Objects

    @cached_property
    def _objects(self) -> list[Option]:
        return [option for option in self.options if "object" in _kinds(option)]

    @cached_property
    def aliases(self) -> dict[str, str]:
        """The further names under which Pydantic takes a field, each with the field's own."""
        return {alias: name for each in self.keyword(ALIASES) for alias, name in each.items()}

    @cached_property
    def fields(self) -> dict[str, "Shape"]:
        """The declared properties."""
        names = dict.fromkeys(name for option in self._objects for name in _declared(option))
        return {name: self._property(name) for name in names}

    @cached_property
    def settled_fields(self) -> dict[str, frozenset[type]]:
        return {
            name: shape.settled - {str, list} if shape.holds_path(name) else shape.settled
            for name, shape in self.fields.items()
        }

    def is_settled(self, value: dict[str, Any]) -> bool:
        """Whether the object needs no fitting: the usual case, and so a quick one."""
        settled = self.settled_fields
        for name, item in value.items():
            if type(item) not in settled.get(name, ()):
                return False
        return len(self.options) == 1

    @cached_property
    def required(self) -> frozenset[str]:
        each = [_required(option) for option in self._objects]
        return frozenset.intersection(*each) if each else frozenset()

    @cached_property
    def is_open(self) -> bool:
        """Whether the schema asks for properties that it doesn't name."""
        return any(map(_is_open, self._objects)) or bool(self.keyword("patternProperties"))

    def field(self, name: str) -> "Shape | None":
        """The shape of a property, or None if the schema doesn't ask for it."""
        if declared := self.fields.get(self.aliases.get(name, name)):
            return declared
        asked = any(_is_open(option) or _by_pattern(option, name) for option in self._objects)
        return self._property(name) if asked else None

    def _property(self, name: str) -> "Shape":
        asking = [option for option in self._objects if _asks_for(option, name)]
        return self._shapes.of(
            [schema for part in option for schema in _property_schemas(part, name)]
            for option in asking
        )

    def narrowed(self, value: dict[str, Any], *, closed: bool) -> "Shape":
        """The options of a union that this object may be meant for.

        With `closed`, an option that would ignore some of the keys loses to one that wouldn't.
        """
        if len(self._objects) < 2:
            return self
        branches = [self._shapes.shared([option]) for option in self._objects]
        branches = [each for each in branches if each._may_be(value)] or branches
        if closed:
            strays = {each: sum(each.field(name) is None for name in value) for each in branches}
            exact = [each for each in branches if not strays[each]]
            branches = exact or [min(branches, key=strays.__getitem__)]
        return self._shapes.shared(each.options[0] for each in branches)

    def _may_be(self, value: dict[str, Any]) -> bool:
        return self.required <= {self.aliases.get(name, name) for name in value} and all(
            shape.choices is None or value[name] in shape.choices
            for name, shape in self.fields.items()
            if value.get(name) is not None
        )

    # Arrays

    def item(self, index: int) -> "Shape":
        return self._items[min(index, len(self._items) - 1)]

    @cached_property
    def _items(self) -> list["Shape"]:
        """A shape for each position of a tuple, and a last one for all the rest."""
        arrays = [option for option in self.options if "array" in _kinds(option)]
        length = max((len(_leading(part)) for part in self._parts), default=0)
        return [
            self._shapes.of([_item_schema(part, index) for part in option] for option in arrays)
            for index in range(length + 1)
        ]


ALIASES = "x-toolmend-aliases"
_EXTRA_KEYWORDS = ("additionalProperties", "unevaluatedProperties")
_INNER_KEYWORDS = ("properties", "patternProperties", "items", "prefixItems", *_EXTRA_KEYWORDS)


def _kinds(option: Option) -> frozenset[str]:
    kinds = _ALL_KINDS
    for part in option:
        stated = part.get("type", _ALL_KINDS)
        named = {stated} if isinstance(stated, str) else set(stated)
        kinds &= named | {"integer"} if "number" in named else named
    if (choices := _choices(option)) is not None:
        listed = {KINDS.get(type(choice)) for choice in choices}
        kinds &= listed | {"integer", "number"} if listed & {"integer", "number"} else listed
    return kinds


def _choices(option: Option) -> list[Any] | None:
    listed = ([part["const"]] if "const" in part else part.get("enum") for part in option)
    return next((each for each in listed if each is not None), None)


def _required(option: Option) -> frozenset[str]:
    return frozenset(name for part in option for name in part.get("required", ()))


def _declared(option: Iterable[Any]) -> Iterator[str]:
    for part in option:
        if isinstance(part, dict):
            yield from part.get("properties", ())
            yield from part.get("required", ())
            conditional = [part.get("then"), part.get("else")]
            for keyword in ("dependentSchemas", "dependencies"):
                conditional += part.get(keyword, {}).values()
            yield from _declared(conditional)


def _is_open(option: Option) -> bool:
    stated = [part[keyword] for part in option for keyword in _EXTRA_KEYWORDS if keyword in part]
    if stated:
        return False not in stated
    return not any("properties" in part or "patternProperties" in part for part in option)


def _asks_for(option: Option, name: str) -> bool:
    return (
        any(name in part.get("properties", ()) for part in option)
        or _is_open(option)
        or bool(_by_pattern(option, name))
        or name in _declared(option)
    )


def _by_pattern(option: Option, name: str) -> list[Any]:
    patterns = (each for part in option for each in part.get("patternProperties", {}).items())
    return [schema for pattern, schema in patterns if _matcher(pattern)(name)]


@lru_cache(maxsize=256)
def _matcher(pattern: str) -> Callable[[str], bool]:
    """The validator's own engine: its dialect differs from `re`'s, and it can't run away."""
    from jsonschema_rs import validator_for

    is_valid = validator_for({"pattern": pattern}).is_valid
    return lambda name: is_valid(name.encode(errors="replace").decode())


def _property_schemas(part: Schema, name: str) -> list[Any]:
    schemas = _by_pattern((part,), name)
    if name in part.get("properties", ()):
        schemas.append(part["properties"][name])
    return schemas or [part.get("additionalProperties", True)]


def _leading(part: Schema) -> list[Any]:
    items = part.get("items")
    return items if isinstance(items, list) else part.get("prefixItems", [])


def _item_schema(part: Schema, index: int) -> Any:
    leading = _leading(part)
    return leading[index] if index < len(leading) else part.get("items", True)
