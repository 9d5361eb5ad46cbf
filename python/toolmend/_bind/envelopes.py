"""Removes what models put around their arguments, such as {"name": ..., "arguments": {...}}."""

from collections.abc import Callable
from typing import Any

from toolmend._bind.conversions import from_text, is_item
from toolmend._bind.messages import Problem, Unfit, shown
from toolmend._bind.options import KINDS
from toolmend._bind.shapes import Shape
from toolmend.names import split_words
from toolmend.parsing import MAX_DEPTH
from toolmend.parsing.markers import ARGUMENT_KEYS, NAME_KEYS

WRAPPERS = ARGUMENT_KEYS | {"function", "function_call", "properties", "tool_call"}
ANSWER_WRAPPERS = WRAPPERS | {"answer", "data", "items", "output", "response", "result", "results"}
# These may also be a model's own name for an argument.
_CARRIERS = frozenset({"data", "payload", "request"})
_ENVELOPE_TYPES = ("function", "function_call", "object", "tool_call", "tool_use")
_SCHEMA_KEYS = frozenset({"$schema", "additionalProperties", "description", "required", "title"})


def is_wrapper(name: str, wrappers: frozenset[str] = WRAPPERS) -> bool:
    return "_".join(split_words(name)) in wrappers


def unwrap(
    value: Any, shape: Shape, is_own_name: Callable[[str], bool], wrappers: frozenset[str]
) -> tuple[Any, bool]:
    """The value inside every needless wrapper, and whether it was taken out of a string.

    Raises Unfit if a wrapper names something else.
    """
    is_decoded = False
    for _ in range(MAX_DEPTH):
        # An object with a wrapper has a few keys at most.
        if type(value) is not dict or len(value) > 7:
            break
        # Some servers write this for a tool without parameters.
        if (
            not shape.fields
            and value == {"": {}}
            and not any(shape.keyword("additionalProperties"))
        ):
            return {}, is_decoded
        inner = _inside(value, shape, is_own_name, wrappers)
        if inner is None:
            break
        is_decoded = is_decoded or not any(inner is each for each in value.values())
        value = inner
    return value, is_decoded


def parameter_for(value: Any, shape: Shape) -> str | None:
    """The only parameter, if it is an object and these arguments are all its fields."""
    if type(value) is not dict or len(shape.fields) != 1 or not shape.is_record or shape.is_open:
        return None
    [(name, inner)] = shape.fields.items()
    for key, item in value.items():
        if not isinstance(key, str):
            return None
        if name in (key, shape.aliases.get(key), shape.respelled(key)):
            # The parameter has a field of its own name.
            is_object = type(item) is dict or (type(item) is str and item.lstrip()[:1] == "{")
            if is_object or inner.allows(item):
                return None
    return name if inner.fields and is_item(value, inner) else None


def is_schema(value: dict[str, Any]) -> bool:
    """Whether a model repeated the schema that it was given."""
    return _echoes_schema(value.get("properties"))


def check_name(written: str, is_own_name: Callable[[str], bool]) -> None:
    if not is_own_name(written):
        complaint = f"it names something else, {shown(written)}: name one tool, once"
        raise Unfit([Problem((), complaint)])


def _inside(
    value: dict[str, Any],
    shape: Shape,
    is_own_name: Callable[[str], bool],
    wrappers: frozenset[str],
) -> Any:
    for key, inner in value.items():
        if type(inner) is str:
            inner = from_text(inner, "") if inner.lstrip()[:1] in ("{", "[") else None
        is_container = type(inner) is dict or (type(inner) is list and "array" in shape.kinds)
        if not (is_container and isinstance(key, str) and shape.allows(inner)):
            continue
        if key == "properties" and _echoes_schema(inner):
            continue
        if _may_be_meant(key, value, shape):
            _check_hides_no_field(key, inner, value, shape)
            continue
        is_packaging = is_wrapper(key, wrappers) or _carries_call(key, inner, shape)
        if not (is_packaging or key in shape.keyword("title") or is_own_name(key)):
            continue
        others = {other: item for other, item in value.items() if other != key}
        names = [n for other, n in others.items() if other in NAME_KEYS and isinstance(n, str)]
        if all(_is_envelope(*other, key, bool(names), shape) for other in others.items()):
            for name in names:
                check_name(name, is_own_name)
            return inner
    return None


def _carries_call(key: str, inner: Any, shape: Shape) -> bool:
    """Whether it holds every required argument, and so can't be the value of just one."""
    if type(inner) is not dict or not shape.required:
        return False
    return is_wrapper(key, _CARRIERS) and shape.required <= inner.keys()


def _may_be_meant(key: str, value: dict[str, Any], shape: Shape) -> bool:
    """Whether the schema takes the key, with this value, as an argument."""
    name = shape.respelled(key) or key
    inner = shape.field(name)
    if inner is None:
        return False
    if name in shape.fields or name in shape.aliases:
        return "object" in inner.kinds or inner.allows(value[key])
    return shape.required <= value.keys()


def _check_hides_no_field(key: str, inner: Any, value: dict[str, Any], shape: Shape) -> None:
    """A tool that takes any key would run with its defaults, and the wrapper as one key more."""
    if key in shape.fields or key in shape.aliases or shape.respelled(key) or not is_wrapper(key):
        return
    if type(inner) is dict and inner and inner.keys() <= set(shape.unset(value)):
        raise Unfit([Problem((key,), "is not declared: give what it holds at the top level")])


def _is_envelope(key: str, value: Any, wrapper: str, is_named: bool, shape: Shape) -> bool:
    """Whether a key beside the wrapper is packaging, so that nothing is lost without it."""
    if key in NAME_KEYS:
        return isinstance(value, str)
    if key == "type":
        return value in _ENVELOPE_TYPES
    if key in shape.fields:
        return wrapper == "properties" and value in shape.keyword(key)
    if key in ("id", "call_id"):
        return is_named or wrapper == "function"
    return wrapper == "properties" and key in _SCHEMA_KEYS


def _echoes_schema(properties: Any) -> bool:
    return isinstance(properties, dict) and any(
        isinstance(each, dict) and (each.get("type") in KINDS.values() or "anyOf" in each)
        for each in properties.values()
    )
