"""The one module that reaches into pydantic-core, so that Pydantic neither guesses nor runs away.

Pydantic describes a type by a core schema, a tree of dicts, and compiles its validator from that.
We copy the tree, change four things, and compile the copy. The user's types are never touched.

1. A union tries every member in lax mode: `int | Path` makes 7 of "007", and a recursive union
   takes exponential time. A gate before each member passes it over if another takes the value
   better as it was written.
2. A dict or set keeps only one of the keys or items that become equal. A check around it notices.
3. A long array collects an error for each bad item. For large values it stops at the first.
4. Given a model's class, pydantic-core reuses the model's own validator and ignores our copy. So a
   changed model gets a stand-in class, which makes and recognises the real one's instances.

Most types need none of this, and keep Pydantic's own validator.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic import AliasChoices, AliasPath
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticCustomError, SchemaValidator, core_schema

from toolmend._bind.conversions import holds, read_text
from toolmend._bind.keywords import KINDS
from toolmend._bind.problems import describe_need, show_value
from toolmend._bind.shapes import ALIASES, DECIMAL, LAZY, READS, Shape, Shapes
from toolmend._bind.unions import find_best_members

PASSED_OVER = "passed_over"
"""The type of the error of a union's member that wasn't tried."""
CoreSchema = Any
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


class BindingSchemas(GenerateJsonSchema):
    """Writes JSON Schemas that also say what a type takes but doesn't advertise."""

    ignored_warning_kinds = {"non-serializable-default", "skipped-choice"}  # noqa: RUF012

    def handle_invalid_for_json_schema(self, schema: CoreSchema, error_info: str) -> Any:
        return {}

    def generator_schema(self, schema: CoreSchema) -> Any:
        return {**super().generator_schema(schema), LAZY: True}

    def decimal_schema(self, schema: CoreSchema) -> Any:
        number, text = super().decimal_schema(schema)["anyOf"]
        return {**number, **text, "type": ["number", "string"], DECIMAL: True}

    def fraction_schema(self, schema: CoreSchema) -> Any:
        """Take only text: newer Pydantic makes 3602879701896397/2**55 of the float 0.1."""
        return {"type": "string", "format": "fraction"}

    def function_before_schema(self, schema: CoreSchema) -> Any:
        return {**super().function_before_schema(schema), READS: True}

    def function_wrap_schema(self, schema: CoreSchema) -> Any:
        return {**super().function_wrap_schema(schema), READS: True}

    def function_plain_schema(self, schema: CoreSchema) -> Any:
        return {**super().function_plain_schema(schema), READS: True}

    def model_schema(self, schema: CoreSchema) -> Any:
        """Add the other names under which the model takes its fields."""
        described = super().model_schema(schema)
        model = schema["cls"]
        properties = described.get("properties", {})
        by_name = any(map(model.model_config.get, ("validate_by_name", "populate_by_name")))
        for field, info in model.model_fields.items():
            alias = info.validation_alias or field
            choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
            names = [each for each in choices if isinstance(each, str)] + [field] * by_name
            own = next((name for name in names if name in properties), None)
            if others := {name: own for name in names if own not in (name, None)}:
                described.setdefault(ALIASES, {}).update(others)
            if not names:
                properties.pop(field, None)
            for path in choices:
                if isinstance(path, AliasPath):
                    properties.setdefault(path.path[0], {})
        return described


def build_validator(schema: CoreSchema, *, fail_fast: bool) -> SchemaValidator | None:
    """Compile the changed schema. Returns None if Pydantic's own validator does as well."""
    config = _find_config(schema)
    rewriter = _Rewriter(fail_fast, config or {})
    rewritten = rewriter.rewrite(schema)
    if not rewriter.changes:
        return None
    if rewriter.parts:
        # All in one tuple, so that the definitions which they share are described once.
        whole = core_schema.tuple_schema(rewriter.parts)
        described = BindingSchemas().generate(
            core_schema.definitions_schema(whole, schema.get("definitions", []))
        )
        rewriter.shapes += Shapes(described, closed=True).root.positions
    return SchemaValidator(rewritten, config)


class _Rewriter:
    """Copies a core schema. Its gates and checks find the shape of `parts[n]` in `shapes[n]`."""

    def __init__(self, fail_fast: bool, config: Any) -> None:
        self._fail_fast = fail_fast
        self._config = config
        self._references = 0
        self.changes = 0
        self.parts: list[CoreSchema] = []
        self.shapes: list[Shape] = []

    def rewrite(self, node: Any, *, is_builtin: bool = False) -> Any:
        """Copy a node. `is_builtin` marks Pydantic's own unions, such as the one inside `Path`."""
        if isinstance(node, list | tuple):
            return type(node)(self.rewrite(each) for each in node)
        if not isinstance(node, dict):
            return node
        before = self.changes + self._references
        kind, copy = node.get("type"), dict(node)
        outer = self._config
        self._config = node.get("config", outer)
        for key in node.keys() & _ONE_CHILD:
            copy[key] = self.rewrite(node[key], is_builtin=key == "lax_schema")
        for key in node.keys() & _MANY_CHILDREN:
            if isinstance(children := node[key], dict):
                copy[key] = {name: self.rewrite(each) for name, each in children.items()}
            else:
                copy[key] = self.rewrite(children)
        self._config = outer
        if kind == "definition-ref":
            self._references += 1
        elif kind == "union" and not is_builtin and not _is_exact(node):
            first = len(self.parts)
            self.parts += map(_strip_label, node["choices"])
            members = slice(first, len(self.parts))
            choices = enumerate(copy["choices"], first)
            copy["choices"] = [self._add_gate(each, index, members) for index, each in choices]
        elif kind in _FAILING_FAST and self._fail_fast:
            copy["fail_fast"] = True
            self.changes += 1
        elif self.changes + self._references > before and _is_prebuilt(node):
            # Something in the model has changed, or may in a definition that it refers to.
            copy["cls"] = _build_stand_in(node["cls"], self._fail_fast)
        if self._may_change(keys := node.get("keys_schema")):  # Any kind of mapping.
            place = len(self.parts)
            self.parts.append(keys)
            return self._add_check(copy, lambda *given: _validate_keys(self.shapes[place], *given))
        if kind in ("set", "frozenset"):
            items = node.get("items_schema", {})
            if items.get("type") != "int" and (
                items.get("type") != "str" or self._may_change(items)
            ):
                return self._add_check(copy, _validate_set)
        return copy

    def _may_change(self, schema: CoreSchema) -> bool:
        """Whether the schema may make something else of a string."""
        if schema is None or schema["type"] == "any":
            return False
        is_respelt = any(schema.get(k) or self._config.get(f"str_{k}") for k in _RESPELLING)
        return is_respelt or schema["type"] != "str"

    def _add_check(self, schema: CoreSchema, check: Callable[[Any, Any], Any]) -> CoreSchema:
        self.changes += 1
        ref = schema.pop("ref", None)
        return core_schema.no_info_wrap_validator_function(check, schema, ref=ref)

    def _add_gate(self, choice: Any, index: int, members: slice) -> CoreSchema:
        def admit(value: Any) -> Any:
            best = find_best_members(value, self.shapes[members]) if type(value) in KINDS else None
            if best and self.shapes[index] not in best:
                raise PydanticCustomError(PASSED_OVER, "Another member takes it as it is")
            return value

        self.changes += 1
        gated = core_schema.no_info_before_validator_function(admit, _strip_label(choice))
        return gated, f"member {index}"


def _validate_keys(shape: Shape, value: Any, validate: Callable[[Any], Any]) -> Any:
    """Validate a dict whose keys are converted. Pydantic reports a ValueError at its place."""
    result = validate(value)
    if type(value) is not dict:
        return result
    if len(result) < len(value):
        raise ValueError("two of its keys mean the same: give each key once")
    if shape.choices is None and not shape.keyword(READS):
        for key in value:
            if type(key) is str and not shape.fits(key):
                read = read_text(key, "")
                if not (shape.fits(read) and holds(shape, read)):
                    raise ValueError(f"a key needs {describe_need(shape)}, not {show_value(key)}")
    return result


def _validate_set(value: Any, validate: Callable[[Any], Any]) -> Any:
    """Validate a set. An item may be repeated, but true is 1, and a validator may merge two."""
    result = validate(value)
    is_shorter = type(value) is list and len(result) < len(value)
    if is_shorter and len(result) < len(set(map(repr, value))):
        raise ValueError("two different items of it would become one: give each item once")
    return result


def _strip_label(choice: Any) -> CoreSchema:
    return choice[0] if isinstance(choice, tuple) else choice


def _is_exact(node: CoreSchema) -> bool:
    """Whether Pydantic by itself gives each value to the member of its own type."""
    if node["type"] == "union":
        choices = map(_strip_label, node["choices"])
        return node.get("mode", "smart") == "smart" and all(map(_is_exact, choices))
    if node["type"] == "literal":
        return all(type(each) is str for each in node["expected"])
    children = (node[key] for key in node.keys() & _ONE_CHILD)
    return node["type"] in _EXACT_TYPES and all(map(_is_exact, children))


def _is_prebuilt(node: CoreSchema) -> bool:
    """Whether it is a model with a validator of its own."""
    is_class = node.get("type") in ("model", "dataclass")
    return is_class and _OWN_VALIDATOR in vars(node["cls"])


def _build_stand_in(model: Any, fail_fast: bool) -> type:
    """Build a class that makes and recognises the model's instances, but has no validator."""

    @cache
    def validator() -> Any:
        exact = build_validator(model.__pydantic_core_schema__, fail_fast=fail_fast)
        return exact or getattr(model, _OWN_VALIDATOR)

    class Recognising(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, model)

        def __call__(cls, /, **fields: Any) -> Any:
            """Run a model's own `__init__`, whose base asks the instance for the validator."""
            instance = model.__new__(model, **fields)
            vars(instance)[_OWN_VALIDATOR] = validator()
            instance.__init__(**fields)
            vars(instance).pop(_OWN_VALIDATOR, None)
            return instance

    return Recognising(model.__name__, (), {"__new__": lambda cls: object.__new__(model)})


def _find_config(schema: CoreSchema) -> Any:
    """Find the outermost model's configuration, which also governs the type aliases in it."""
    definitions = {each["ref"]: each for each in schema.get("definitions", ())}
    while schema and "config" not in schema:
        schema = schema.get("schema") or definitions.pop(schema.get("schema_ref"), None)
    return schema and schema["config"]
