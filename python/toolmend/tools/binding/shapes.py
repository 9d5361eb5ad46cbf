"""What a JSON Schema says about one place in a value, with references and unions worked out.

A shape may allow more than its schema does, never less. So a value that a shape doesn't allow
is certainly invalid, and converting it can't spoil a valid call.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import unquote

from toolmend.tools.binding.paths import holds_path

Schema = dict[str, Any]
Path = tuple[str | int, ...]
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
ALIASES = "x-toolmend-aliases"

_TIME_FORMATS = ("date", "date-time", "duration", "time")
_EXTRA_KEYWORDS = ("additionalProperties", "unevaluatedProperties")
_INNER_KEYWORDS = ("properties", "patternProperties", "items", "prefixItems", *_EXTRA_KEYWORDS)
_ALL_KINDS = frozenset(KINDS.values())
_MAX_OPTIONS = 1024


class Shapes:
    """The shapes of one schema. Equal ones are shared, so a recursive schema has finitely many."""

    def __init__(self, document: Schema) -> None:
        self._document = document
        self._known: dict[tuple[tuple[int, ...], ...], Shape] = {}
        self._expanded: dict[int, list[Option]] = {}
        self.root = self.of([[document]])

    def of(self, alternatives: Iterable[Iterable[Any]]) -> "Shape":
        """The shape of values that meet every schema of any one alternative."""
        return self.shared(option for each in alternatives for option in self._all_of(each, ()))

    def shared(self, options: Iterable[Option]) -> "Shape":
        distinct = _distinct(options)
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
        if id(schema) in self._expanded:
            return self._expanded[id(schema)]
        within += (id(schema),)
        included = [self._target(schema.get("$ref")), *schema.get("allOf", ())]
        options = _combine([(schema,)], self._all_of(included, within))
        for branches in filter(None, (schema.get("anyOf"), schema.get("oneOf"))):
            either = [option for each in branches for option in self._options(each, within)]
            options = _combine(options, either)
        self._expanded[id(schema)] = options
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
    return list(_distinct(first + second for first in left for second in right).values())


def _distinct(options: Iterable[Option]) -> dict[tuple[int, ...], Option]:
    by_identity = ({id(part): part for part in option} for option in options)
    return {tuple(parts): tuple(parts.values()) for parts in by_identity}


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
        """Whether the only strings allowed are dates, times or durations."""
        texts = [option for option in self.options if "string" in _kinds(option)]
        return bool(texts) and all(
            any(part.get("format") in _TIME_FORMATS for part in option) for option in texts
        )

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
        return holds_path(name, self._notes)

    @cached_property
    def _notes(self) -> str:
        return " ".join(map(str, self.keyword("format") + self.keyword("description")))

    def at(self, path: Path) -> "Shape | None":
        shape: Shape | None = self
        for step in path:
            if shape is not None:
                shape = shape.item(step) if isinstance(step, int) else shape.field(step)
        return shape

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

    def unset(self, value: dict[str, Any]) -> list[str]:
        """The declared properties that the object doesn't give."""
        aliased = {name for alias, name in self.aliases.items() if alias in value}
        return [name for name in self.fields if name not in value and name not in aliased]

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
        return self.required.isdisjoint(self.unset(value)) and all(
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
