"""What a function's signature and docstring declare, worked out once for equal functions.

Programs often make their tools anew for each request, of the same functions or of new closures.
Those share one `Declaration`, and so one schema and one contract. It never holds the function.
"""

import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache, partial
from inspect import Parameter
from types import FunctionType
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import pydantic  # Its `Field` and validators are slow to load, and do so on first use.
from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from toolmend._bind import ModelContract, schema_of
from toolmend._lazy import cached_property
from toolmend._steps import Function
from toolmend._tools import signatures
from toolmend._wire import Json
from toolmend.errors import ToolDefinitionError

MAX_CACHED = 1024
"""The most declarations, types and docstrings that are kept, of each."""

_EXACT = (str, int, type(None), type)
_PLAIN_DEFAULTS = (str, int, float, type(None), Enum, list, tuple, dict)

_MEMO = "__toolmend_memo__"
"""The attribute in which a function keeps its declaration, so that the two are freed together."""


@dataclass
class Declaration:
    """A tool's parameters as a function declares them.

    Attributes:
        parameters: Those that the model may set, with their annotations resolved.
        fixed: The keywords that it may not: the hidden ones, and what a partial has fixed.
        sent: The pickled parameters that providers have been sent, by `strict` and `bounds`.
    """

    name: str
    docstring: str
    parameters: list[Parameter]
    fixed: frozenset[str]
    sent: dict[tuple[bool, bool], bytes]

    @cached_property
    def schema(self) -> Json:
        """The JSON Schema that Pydantic gives for `model`."""
        with suppress(Exception):  # The model says what is wrong, if anything is.
            if schema := self._compose_schema():
                return schema
        return schema_of(self.name, self.model)

    @cached_property
    def contract(self) -> ModelContract:
        return ModelContract(self.name, self.model, signatures.find_needed(self.parameters))

    @cached_property
    def model(self) -> type[BaseModel]:
        """A model with a field for each parameter. `__keywords__` maps renamed fields back."""
        fields: Json = {}
        keywords = {}
        config = ConfigDict(protected_namespaces=())
        for parameter in self.parameters:
            if parameter.kind is parameter.VAR_KEYWORD:
                config["extra"] = "allow"
                if parameter.annotation is not Any:
                    fields["__pydantic_extra__"] = dict[str, parameter.annotation]  # type: ignore[name-defined]
                continue
            base, notes, settings = self._split_annotation(parameter)
            key = parameter.name
            if key.startswith("_") or hasattr(BaseModel, key):
                key, settings["alias"] = f"parameter {key}", key
                keywords[key] = parameter.name
            hint = Annotated[(base, pydantic.Field(**settings), *notes)]  # type: ignore[valid-type]
            has_default = parameter.default is not parameter.empty
            fields[key] = (hint, parameter.default) if has_default else hint
        validators: Json = {}
        if self.fixed:
            validators["refuse_fixed"] = pydantic.model_validator(mode="before")(
                partial(_refuse_fixed, self.fixed)
            )
        with _reading(self.name):
            model = create_model(self.name, __config__=config, __validators__=validators, **fields)
        model.__keywords__ = keywords  # type: ignore[attr-defined]
        return model

    def _compose_schema(self) -> Json | None:
        """Joins the schemas of the parameters' types, which is many times quicker than a model.

        Returns None unless each parameter is no more than a type, a description and a default.
        """
        properties, required = {}, []
        shared: Json = {}
        for parameter in self.parameters:
            name, default = parameter.name, parameter.default
            base, notes, own = self._split_annotation(parameter)
            has_only_text = all(isinstance(note, str) for note in notes)
            if parameter.kind is parameter.VAR_KEYWORD or not has_only_text:
                return None
            if default is parameter.empty:
                required.append(name)
            elif isinstance(default, _PLAIN_DEFAULTS):
                own["default"] = to_jsonable_python(default)
            else:
                return None
            of_type, definitions, has_title = _describe_type(base, _freeze(base))
            for key, definition in definitions.items():
                if shared.setdefault(key, definition) != definition:
                    return None  # Two types have one name.
            if has_title:
                own["title"] = name.title().replace("_", " ").strip()
            properties[name] = dict(sorted((of_type | own).items()))
        schema = {"$defs": dict(sorted(shared.items())), "properties": properties}
        schema |= {"required": required, "title": self.name, "type": "object"}  # type: ignore[dict-item]
        return {key: value for key, value in schema.items() if value or key == "properties"}

    def _split_annotation(self, parameter: Parameter) -> tuple[Any, list[Any], Json]:
        """Returns a parameter's type, what `Annotated` adds, and its description as a keyword."""
        hint = parameter.annotation
        base, *notes = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        described = read_docstring(self.docstring)[1].get(parameter.name)
        text = next((note for note in notes if isinstance(note, str)), described)
        return base, notes, {"description": text} if text else {}


class _Memo(NamedTuple):
    """A function's declaration, which holds as long as `_take_stamp` gives the same stamp."""

    declaration: Declaration
    target: Any
    paths: list[list[str]]
    stamp: Any

    def __reduce__(self) -> Any:
        """Leaves nothing of itself in a function that is pickled by value."""
        return tuple, ()


def find_declaration(name: str, function: Function) -> Declaration:
    """Returns what a function declares, without reading it again if nothing in it has changed."""
    memo = getattr(function, _MEMO, None)
    if type(memo) is _Memo and memo.stamp == _take_stamp(name, function, memo.target, memo.paths):
        return memo.declaration
    declaration = _read_declaration(name, function)
    layers = list(signatures.walk_layers(getattr(function, "__func__", function)))
    if set(map(type, layers)) == {FunctionType}:
        target = layers[-1]
        words = set(re.findall(r"[\w.]+", str(target.__annotations__)))
        paths = [path for word in words if (path := word.split("."))[0] in target.__globals__]
        stamp = _take_stamp(name, function, target, paths)
        setattr(layers[0], _MEMO, _Memo(declaration, target, paths, stamp))
    return declaration


def _take_stamp(name: str, function: Any, target: Any, paths: list[list[str]]) -> list[Any]:
    """Lists all that a program can change of a function, and of the `target` that it decorates.

    An annotation in text means what its names do, so the globals at `paths` are part of it.
    """
    stamp = [name, type(function), getattr(function, "__func__", function), function.__doc__]
    stamp += getattr(function, "__signature__", None), target.__defaults__, target.__kwdefaults__
    stamp += target.__code__, *target.__annotations__.values()
    for head, *rest in paths:
        stamp.append(look_up(target.__globals__.get(head), rest))
    return stamp


def look_up(holder: Any, path: list[str]) -> Any:
    """Follows a path of attributes. Returns None where one is missing."""
    for name in path:
        holder = getattr(holder, name, None)
    return holder


def find_docstring(function: Function) -> str:
    """Returns the function's docstring, or the one that a method inherits."""
    named = signatures.find_named(function)
    return named.__doc__ or inspect.getdoc(named) or ""


@lru_cache(MAX_CACHED)
def read_docstring(docstring: str) -> tuple[str, dict[str, str | None]]:
    """Returns a docstring without its sections, and what they say of each parameter."""
    from docstring_parser import parse

    parsed = parse(docstring)
    described = {each.arg_name: each.description for each in parsed.params}
    return (parsed.description or "").strip(), described


def _read_declaration(name: str, function: Function) -> Declaration:
    with _reading(name):
        taken = inspect.signature(function).parameters
        if signatures.is_method(function) and next(iter(taken), None) == "self":
            raise TypeError("it is a method, so take it from an instance")
        scope = signatures.find_scope(function)
        fixed = frozenset(signatures.find_hidden(function, taken.values()))
        for layer in signatures.walk_layers(function):
            if isinstance(layer, partial):
                fixed = fixed.union(layer.keywords)
        shown = [
            each.replace(annotation=signatures.resolve_hint(each, scope))
            for each in taken.values()
            if each.name not in fixed and each.kind is not each.VAR_POSITIONAL
        ]
    declaration = Declaration(name, find_docstring(function), shown, fixed, {})
    try:
        return _find_equals(_freeze(vars(declaration))).setdefault(name, declaration)
    except TypeError:
        return declaration


@lru_cache(MAX_CACHED)
def _find_equals(key: Any) -> dict[str, Declaration]:
    """Returns the place where the first declaration with this key is kept."""
    return {}


@lru_cache(MAX_CACHED)
def _describe_type(hint: Any, key: Any) -> tuple[Json, Json, bool]:
    """Returns a type's schema, its `$defs`, and whether a field of that type gets a title."""
    # In a list, a model or an enum is a reference, as it is in a field.
    adapter = TypeAdapter(list[hint])
    schema = adapter.json_schema()
    core: Any = adapter.core_schema
    items = core.get("schema", core)["items_schema"]
    has_title = GenerateJsonSchema().field_title_should_be_set(items)
    return schema["items"], schema.get("$defs", {}), has_title and "title" not in schema["items"]


def _freeze(value: Any) -> Any:
    """Makes a key that tells apart what `==` doesn't, such as 1 and True, or a union's order.

    Raises TypeError for a closure or a bare object, which would keep one request's data alive.
    """
    kind = type(value)
    parts = value
    if isinstance(value, _EXACT):
        return kind, value
    if kind in (Parameter, FieldInfo):
        parts = [getattr(value, slot, None) for slot in kind.__slots__]
    elif kind is dict:
        parts = value.items()
    elif get_args(value):
        parts = get_origin(value), *get_args(value)
    elif kind.__name__ == "_PydanticGeneralMetadata":  # A pattern, which has no `==`.
        parts = vars(value).items()
    elif kind not in (list, tuple, set):
        if re.search("<locals>| object at ", text := repr(value)):
            raise TypeError("it is no key")
        return value, text
    return kind, *map(_freeze, parts)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """Reports a fault in a signature as the tool's."""
    try:
        yield
    except (AttributeError, NameError, PydanticUserError, TypeError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise ToolDefinitionError(f"Can't read the signature of tool {name!r}: {reason}") from error


def _refuse_fixed(fixed: frozenset[str], arguments: Json) -> Json:
    """Keeps `**kwargs` from letting in a keyword that a partial has fixed, or a hidden one."""
    if overridden := fixed.intersection(arguments):
        raise ValueError(f"`{min(overridden)}` is not declared")
    return arguments
