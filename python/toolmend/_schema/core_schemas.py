"""Pydantic's validator for a type, changed so that it neither guesses nor runs away.

In a union, Pydantic tries every member in lax mode: `int | Path` makes 7 of "007", and a recursive
union takes exponential time. Here a member is tried only if no other takes the value better as
it was written.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic_core import PydanticCustomError, SchemaValidator, core_schema

from toolmend._schema.options import KINDS
from toolmend._schema.shapes import Shape
from toolmend._schema.unions import best_members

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


def exact_validator(
    schema: CoreSchema, describe: Describe, *, fail_fast: bool
) -> SchemaValidator | None:
    """None if Pydantic's own validator does as well. `describe` gives a core schema's shape.

    With `fail_fast`, a container is given up at its first bad item.
    """
    rewriter = _Rewriter(fail_fast)
    rewritten = rewriter.rewritten(schema)
    if not rewriter.changes:
        return None
    definitions = schema["definitions"] if schema["type"] == "definitions" else []
    if members := [choice for choice, _ in rewriter.gated]:
        together = core_schema.definitions_schema(core_schema.tuple_schema(members), definitions)
        for (_, gate), shape in zip(rewriter.gated, describe(together).items, strict=False):
            gate.own = shape
            gate.members.append(shape)
    return SchemaValidator(rewritten, _config(schema, definitions))


@dataclass
class _Gate:
    """Stands before one member of a union."""

    members: list[Shape]
    own: Shape = None  # type: ignore[assignment]

    def passed(self, value: Any) -> Any:
        best = best_members(value, self.members) if type(value) in KINDS else None
        if best and self.own not in best:
            raise PydanticCustomError(PASSED_OVER, "Another member takes it as it is")
        return value


class _Rewriter:
    def __init__(self, fail_fast: bool) -> None:
        self._fail_fast = fail_fast
        self._references = 0
        self.changes = 0
        self.gated: list[tuple[CoreSchema, _Gate]] = []

    def rewritten(self, node: Any, *, is_builtin: bool = False) -> Any:
        if isinstance(node, list | tuple):
            return type(node)(self.rewritten(each) for each in node)
        if not isinstance(node, dict):
            return node
        before = self.changes + self._references
        kind, copy = node.get("type"), dict(node)
        for key in node.keys() & _ONE_CHILD:
            copy[key] = self.rewritten(node[key], is_builtin=key == "lax_schema")
        for key in node.keys() & _MANY_CHILDREN:
            if isinstance(children := node[key], dict):
                copy[key] = {name: self.rewritten(each) for name, each in children.items()}
            else:
                copy[key] = self.rewritten(children)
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
            copy["cls"] = _stand_in(node["cls"])
        return copy

    def _gated(self, original: Any, rewritten: Any, members: list[Shape]) -> CoreSchema:
        gate = _Gate(members)
        self.gated.append((_unlabelled(original), gate))
        self.changes += 1
        gated = core_schema.no_info_before_validator_function(gate.passed, _unlabelled(rewritten))
        return gated, f"member {len(self.gated)}"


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
    """Whether it is a model with a validator of its own, which no `__init__` of a user calls."""
    is_class = node.get("type") in ("model", "dataclass") and not node.get("custom_init")
    return is_class and "__pydantic_validator__" in vars(node["cls"])


def _stand_in(model: type) -> type:
    """A class that makes and recognises the model's instances.

    Given the model itself, pydantic-core reuses its validator and ignores the schema.
    """

    class Recognising(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, model)

    return Recognising(model.__name__, (), {"__new__": lambda cls: object.__new__(model)})


def _config(schema: CoreSchema, definitions: list[CoreSchema]) -> Any:
    """The outermost model's configuration, which also governs the type aliases in it."""
    while schema and "config" not in schema:
        if schema["type"] == "definition-ref":
            schema = next(each for each in definitions if each["ref"] == schema["schema_ref"])
            return schema.get("config")
        schema = schema.get("schema")
    return schema["config"] if schema else None
