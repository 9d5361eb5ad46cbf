"""Pydantic's validator for a type, changed so that it neither guesses nor runs away.

In a union, Pydantic tries every member in lax mode: `int | Path` makes 7 of "007", and a recursive
union takes exponential time. Here a member is tried only if no other takes the value better as
it was written. Dicts and sets are checked for keys and items that became equal.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic_core import PydanticCustomError, SchemaValidator, core_schema

from toolmend._bind import collisions
from toolmend._bind.options import KINDS
from toolmend._bind.shapes import Shape
from toolmend._bind.unions import best_members

PASSED_OVER = "passed_over"
"""The type of the error of a union's member that wasn't tried."""

CoreSchema = Any
Describe = Callable[[CoreSchema], Shape]

_ONE_CHILD = (
    *("schema", "items_schema", "keys_schema", "values_schema", "extras_schema"),
    *("arguments_schema", "lax_schema", "strict_schema", "json_schema", "python_schema"),
)
_MANY_CHILDREN = ("choices", "definitions", "fields", "steps")
# Among these, Pydantic's own first pass finds the member of the value's very type.
_EXACT_TYPES = ("any", "bool", "dict", "float", "int", "list", "none", "nullable", "str")
_FAILING_FAST = ("dict", "frozenset", "list", "set", "tuple")
_OWN_VALIDATOR = "__pydantic_validator__"
_RESPELLING = ("strip_whitespace", "to_lower", "to_upper")


def exact_validator(
    schema: CoreSchema, describe: Describe, *, fail_fast: bool
) -> SchemaValidator | None:
    """None if Pydantic's own validator does as well. `describe` gives a core schema's shape.

    With `fail_fast`, a container is given up at its first bad item.
    """
    rewriter = _Rewriter(describe, fail_fast, _config(schema))
    rewritten = rewriter.rewritten(schema)
    if not rewriter.changes:
        return None
    if rewriter.described:
        parts = core_schema.tuple_schema([part for part, _ in rewriter.described])
        shapes = describe(core_schema.definitions_schema(parts, _definitions(schema))).items
        for (_, take), shape in zip(rewriter.described, shapes, strict=False):
            take(shape)
    return SchemaValidator(rewritten, _config(schema))


@dataclass
class _Gate:
    """Stands before one member of a union."""

    members: list[Shape]
    own: Shape = None  # type: ignore[assignment]

    def take(self, shape: Shape) -> None:
        self.own = shape
        self.members.append(shape)

    def passed(self, value: Any) -> Any:
        best = best_members(value, self.members) if type(value) in KINDS else None
        if best and self.own not in best:
            raise PydanticCustomError(PASSED_OVER, "Another member takes it as it is")
        return value


class _Rewriter:
    def __init__(self, describe: Describe, fail_fast: bool, config: Any) -> None:
        self._describe = describe
        self._config = config or {}
        self._fail_fast = fail_fast
        self._references = 0
        self.changes = 0
        self.described: list[tuple[CoreSchema, Callable[[Shape], None]]] = []
        """The schemas whose shapes are needed, each with what takes its shape."""

    def rewritten(self, node: Any, *, is_builtin: bool = False) -> Any:
        if isinstance(node, list | tuple):
            return type(node)(self.rewritten(each) for each in node)
        if not isinstance(node, dict):
            return node
        before = self.changes + self._references
        kind, copy = node.get("type"), dict(node)
        outer = self._config
        self._config = node.get("config", outer)
        for key in node.keys() & _ONE_CHILD:
            copy[key] = self.rewritten(node[key], is_builtin=key == "lax_schema")
        for key in node.keys() & _MANY_CHILDREN:
            if isinstance(children := node[key], dict):
                copy[key] = {name: self.rewritten(each) for name, each in children.items()}
            else:
                copy[key] = self.rewritten(children)
        self._config = outer
        if kind == "definition-ref":
            self._references += 1
        elif kind == "union" and not is_builtin and not _is_exact(node):
            members: list[Shape] = []
            pairs = zip(node["choices"], copy["choices"], strict=True)
            copy["choices"] = [self._gated(*pair, members) for pair in pairs]
        elif kind in _FAILING_FAST and self._fail_fast:
            copy["fail_fast"] = True
            self.changes += 1
        elif self.changes + self._references > before and _is_prebuilt(node):
            copy["cls"] = _stand_in(node["cls"], self._describe, self._fail_fast)
        if self._may_change(keys := node.get("keys_schema")):  # Any kind of mapping.
            check = collisions.Keys()
            self.described.append((keys, check.take))
            return self._checked(copy, check.validated)
        if kind in ("set", "frozenset"):
            items = node.get("items_schema", {})
            if items.get("type") != "int" and (
                items.get("type") != "str" or self._may_change(items)
            ):
                return self._checked(copy, collisions.validated_set)
        return copy

    def _may_change(self, schema: CoreSchema) -> bool:
        """Whether the schema may make something else of a string."""
        if schema is None or schema["type"] == "any":
            return False
        is_respelt = any(schema.get(k) or self._config.get(f"str_{k}") for k in _RESPELLING)
        return is_respelt or schema["type"] != "str"

    def _checked(self, schema: CoreSchema, check: Callable[[Any, Any], Any]) -> CoreSchema:
        self.changes += 1
        ref = schema.pop("ref", None)
        return core_schema.no_info_wrap_validator_function(check, schema, ref=ref)

    def _gated(self, original: Any, rewritten: Any, members: list[Shape]) -> CoreSchema:
        gate = _Gate(members)
        self.described.append((_unlabelled(original), gate.take))
        self.changes += 1
        gated = core_schema.no_info_before_validator_function(gate.passed, _unlabelled(rewritten))
        return gated, f"member {len(self.described)}"


def _unlabelled(choice: Any) -> CoreSchema:
    return choice[0] if isinstance(choice, tuple) else choice


def _is_exact(node: CoreSchema) -> bool:
    if node["type"] == "union":
        choices = map(_unlabelled, node["choices"])
        return node.get("mode", "smart") == "smart" and all(map(_is_exact, choices))
    if node["type"] == "literal":
        return all(type(each) is str for each in node["expected"])
    children = (node[key] for key in node.keys() & _ONE_CHILD)
    return node["type"] in _EXACT_TYPES and all(map(_is_exact, children))


def _is_prebuilt(node: CoreSchema) -> bool:
    """Whether it is a model with a validator of its own."""
    is_class = node.get("type") in ("model", "dataclass")
    return is_class and _OWN_VALIDATOR in vars(node["cls"])


def _stand_in(model: Any, describe: Describe, fail_fast: bool) -> type:
    """A class that makes and recognises the model's instances.

    Given the model itself, pydantic-core reuses its validator and ignores the schema.
    """

    @cache
    def validator() -> Any:
        exact = exact_validator(model.__pydantic_core_schema__, describe, fail_fast=fail_fast)
        return exact or getattr(model, _OWN_VALIDATOR)

    class Recognising(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, model)

        def __call__(cls, /, **fields: Any) -> Any:
            """Runs a model's own `__init__`, whose base asks the instance for the validator."""
            instance = model.__new__(model, **fields)
            vars(instance)[_OWN_VALIDATOR] = validator()
            instance.__init__(**fields)
            vars(instance).pop(_OWN_VALIDATOR, None)
            return instance

    return Recognising(model.__name__, (), {"__new__": lambda cls: object.__new__(model)})


def _definitions(schema: CoreSchema) -> list[CoreSchema]:
    return schema["definitions"] if schema["type"] == "definitions" else []


def _config(schema: CoreSchema) -> Any:
    """The outermost model's configuration, which also governs the type aliases in it."""
    definitions = _definitions(schema)
    while schema and "config" not in schema:
        if schema["type"] == "definition-ref":
            schema = next(each for each in definitions if each["ref"] == schema["schema_ref"])
            return schema.get("config")
        schema = schema.get("schema")
    return schema["config"] if schema else None
