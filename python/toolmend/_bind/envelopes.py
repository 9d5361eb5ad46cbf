"""The arguments as a whole: what models put around them, and how they name them."""

import re
from collections.abc import Callable
from typing import Any

from toolmend._bind.conversions import is_item, is_whole, read_text
from toolmend._bind.keywords import KINDS
from toolmend._bind.problems import listing, name_field, refuse, show_value
from toolmend._bind.shapes import Object, Path, Shape
from toolmend._markers import ARGUMENT_KEYS, NAME_KEYS
from toolmend.errors import ParseError
from toolmend.names import arguments_in_name, split_words
from toolmend.parsing import MAX_DEPTH, Reader

WRAPPERS = ARGUMENT_KEYS | {"function", "function_call", "properties", "tool_call"}
ANSWER_WRAPPERS = WRAPPERS | {"answer", "data", "items", "output", "response", "result", "results"}
# These may also be a model's own name for an argument.
_CARRIERS = frozenset({"data", "payload", "request"})
_ENVELOPE_TYPES = ("function", "function_call", "object", "tool_call", "tool_use")
_SCHEMA_KEYS = frozenset({"$schema", "additionalProperties", "description", "required", "title"})
_FLATTENED = re.compile(r"[\w-]{1,99}(?:\.[\w-]{1,99}|\[\w{1,99}\]){1,32}")

NameTest = Callable[[str], bool]
"""Says whether a name is that of the tool, or of the answer's type."""


# Wrappers, such as {"name": ..., "arguments": {...}}


def is_wrapper(name: str, wrappers: frozenset[str] = WRAPPERS) -> bool:
    return "_".join(split_words(name)) in wrappers


def unwrap(
    value: Any, shape: Shape, is_own_name: NameTest, wrappers: frozenset[str]
) -> tuple[Any, bool]:
    """Take the value out of every needless wrapper, and say whether it was in a string.

    Raises Unfit if a wrapper names something else.
    """
    is_decoded = False
    for _ in range(MAX_DEPTH):
        # An object with a wrapper has a few keys at most.
        if type(value) is not dict or len(value) > 7:
            break
        # Some models write an empty key, above all for a tool without parameters.
        is_empty = value.get("", 0) in (None, "", {}, [])
        if is_empty and not ("" in shape.fields or any(shape.keyword("additionalProperties"))):
            value = {key: item for key, item in value.items() if key != ""}
        inner = _find_inside(value, shape, is_own_name, wrappers)
        if inner is None:
            break
        is_decoded = is_decoded or not any(inner is each for each in value.values())
        value = inner
    return value, is_decoded


def find_parameter(value: Any, shape: Shape) -> str | None:
    """Return the only parameter, if it is an object and these arguments are all its fields."""
    if type(value) is not dict or len(shape.fields) != 1 or not shape.is_record or shape.is_open:
        return None
    [(name, inner)] = shape.fields.items()
    for key, item in value.items():
        if not isinstance(key, str):
            return None
        if shape.find_field(key):
            # The parameter has a field of its own name.
            is_object = type(item) is dict or (isinstance(item, str) and item.lstrip()[:1] == "{")
            if is_object or inner.allows(item):
                return None
    return name if inner.fields and is_item(value, inner) else None


def check_name(written: str, is_own_name: NameTest) -> None:
    if not is_own_name(written):
        raise refuse(f"it names something else, {show_value(written)}: name one tool, once")


def _find_inside(
    value: Object, shape: Shape, is_own_name: NameTest, wrappers: frozenset[str]
) -> Any:
    for key, inner in value.items():
        if isinstance(inner, str):
            inner = read_text(inner, "") if inner.lstrip()[:1] in ("{", "[") else None
        is_container = type(inner) in (dict, list) and KINDS[type(inner)] in shape.kinds
        if not (is_container and isinstance(key, str)):
            continue
        if (key == "properties" and echoes_schema(inner)) or _may_be_meant(
            key, inner, value, shape
        ):
            continue
        # With every required argument in it, it can't be the value of just one.
        is_whole_call = type(inner) is dict and shape.required and shape.required <= inner.keys()
        is_packaging = is_wrapper(key, wrappers | _CARRIERS if is_whole_call else wrappers)
        if not (is_packaging or key in shape.keyword("title") or is_own_name(key)):
            continue
        others = {other: item for other, item in value.items() if other != key}
        names = [n for other, n in others.items() if other in NAME_KEYS and isinstance(n, str)]
        if all(_is_envelope(*other, key, bool(names), shape) for other in others.items()):
            for name in names:
                check_name(name, is_own_name)
            return inner
    return None


def _may_be_meant(key: str, inner: Any, value: Object, shape: Shape) -> bool:
    """Whether the schema takes the key as an argument.

    Refuses a wrapper that a tool which takes any key would get as one, beside its defaults.
    """
    if name := shape.find_field(key):
        return "object" in shape.fields[name].kinds or shape.fields[name].allows(value[key])
    if not (shape.field(key) and shape.required <= value.keys()):
        return False
    if type(inner) is dict and is_wrapper(key) and inner.keys() & shape.unset(value):
        raise refuse("is not declared: give what it holds at the top level", key)
    return True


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


def echoes_schema(properties: Any) -> bool:
    """Whether these are the `properties` of a schema, which a model repeated."""
    return isinstance(properties, dict) and any(
        isinstance(each, dict) and (each.get("type") in KINDS.values() or "anyOf" in each)
        for each in properties.values()
    )


# Arguments without their declared names


def name_positional(positional: tuple[Any, ...], keywords: Object, shape: Shape) -> Object:
    """Name all the arguments, if the declared order is the only one that fits their types."""
    given = dict(zip(shape.fields, positional, strict=False))
    if (
        len(given) == len(positional)
        and given.keys().isdisjoint(keywords)
        and all(_takes(shape, name, value) for name, value in given.items())
        and not _has_other_order(given, shape.unset(keywords), shape)
    ):
        return {**given, **keywords}
    declared = listing(shape.fields, 180) or "none"
    raise refuse(f"an argument has no name: write each one as name=value (it takes {declared})")


def find_renaming(value: Object, shape: Shape, tool_name: str) -> dict[str, str]:
    """Pair the one unknown key with the one missing required key, if it is a form of that.

    It is the key's last words (`path` for `file_path`), or the key after a word of the tool's name.
    """
    strays = [key for key in value if shape.field(key) is None]
    missing = shape.required.intersection(shape.unset(value))
    if not tool_name or len(strays) != 1 or len(missing) != 1:
        return {}
    [key], [name] = strays, missing
    words, own = split_words(key), split_words(name)
    ending_so = [each for each in shape.fields if split_words(each)[-len(words) :] == words]
    if words and (ending_so == [name] or (words[1:] == own and words[0] in split_words(tool_name))):
        return {key: name}
    return {}


def nest_keys(value: Object, shape: Shape) -> Object:
    """Turn keys such as `stops[0].city` into the nested values that they name."""
    places = {_read_place(key, shape): item for key, item in value.items()}
    if len(places) < len(value) or all(len(path) == 1 for path in places):
        return value
    return _nest(places)  # type: ignore[no-any-return]


def _read_place(key: str, shape: Shape) -> Path:
    """Read a key as the path of a place that the schema declares, or else as itself."""
    if shape.field(key) or not _FLATTENED.fullmatch(key):
        return (key,)
    path: Path = ()
    inner: Shape | None = shape
    for step in re.findall(r"[^.\[\]]+", key):
        # Where the schema no longer says, a dot may be part of a key.
        if not inner or inner.kinds >= {"array", "string", "object"}:
            return (key,)
        is_index = "array" in inner.kinds and step.isdecimal()
        path += (int(step) if is_index else step,)
        inner = inner.at(path[-1:])
    return path if inner else (key,)


def _nest(places: dict[Path, Any]) -> Any:
    if places.keys() == {()}:
        return places[()]
    groups: dict[Any, dict[Path, Any]] = {}
    for path, item in places.items():
        groups.setdefault(path[:1], {})[path[1:]] = item
    if all(step and type(step[0]) is str for step in groups):
        return {name: _nest(group) for (name,), group in groups.items()}
    indexes = [(index,) for index in range(len(groups))]
    if groups.keys() != set(indexes):
        raise refuse("its flattened keys overlap or skip an item: nest the values instead")
    return [_nest(groups[index]) for index in indexes]


def _takes(shape: Shape, name: str, value: Any) -> bool:
    inner = shape.fields[name]
    return inner.allows(value) or (type(value) is float and is_whole(value, inner))


def _has_other_order(given: Object, free: list[str], shape: Shape) -> bool:
    """Whether values can trade places, or move on so that only an optional parameter is left."""
    moves = {
        name: [
            other
            for other in free
            if _takes(shape, other, value)
            and not (other in given and repr(given[other]) == repr(value))
        ]
        for name, value in given.items()
    }
    for start in given:
        reached: set[str] = set()
        pending = [start]
        while pending:
            further = set(moves.get(pending.pop(), ())) - reached
            reached |= further
            pending += further
        if start in reached or (start not in shape.required and not reached <= given.keys()):
            return True
    return False


# Calls that would validate, and yet may have lost an argument


def check_nothing_lost(value: Any, shape: Shape, text: str, *, added: bool) -> None:
    """Refuse a value whose text stopped without its closing braces, if more could have followed.

    `added` says that the outermost object is ours, and had no braces in the text.
    """
    unclosed: list[tuple[Path, Object, Shape]] = []
    path: Path = ()
    inner: Shape | None = shape
    while type(value) is dict and inner is not None:
        inner = inner.narrow(value)
        unclosed.append((path, value, inner))
        last = next(reversed(value), "")
        field = inner.field(inner.find_field(last) or last)
        path, value, inner = (*path, last), value.get(last), field
    closed = re.split(r"[^\s}]", text[::-1], maxsplit=1)[0].count("}")
    for path, value, inner in unclosed[: max(len(unclosed) - closed, 1 + added)]:
        given = {inner.find_field(key) or key: item for key, item in value.items()}
        unset = [f"`{name_field((*path, name))}`" for name in inner.unset(given)]
        if unset or inner.is_open:
            raise ParseError(
                f"The text ends before its closing brace, so {listing(unset, 200) or 'more'} "
                "may have been cut off. Send it again, complete.",
                "truncated",
                len(text),
            )


def check_name_holds_no_arguments(asked: str, name: str, arguments: Object) -> None:
    """Refuse a name like `delete(force=True)`, unless the arguments say the same."""
    written = arguments_in_name(asked, name)
    if written is None:
        return
    try:
        held = Reader(f"({written})").call_arguments(0)[0]
        if all(key in arguments and arguments[key] == item for key, item in held.items()):
            return
    except ParseError:
        pass
    raise refuse(
        f"the name {show_value(asked)} holds arguments: give the name alone, and them as input"
    )
