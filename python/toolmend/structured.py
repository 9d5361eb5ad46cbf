"""A typed value out of a model's reply, by the same parser and binding as a tool's arguments."""

import json
import re
from functools import lru_cache
from typing import Any, TypeVar, get_args, overload

from toolmend._reasoning import CLOSER_OF
from toolmend._schema import (
    Ending,
    Fitter,
    Problem,
    Shape,
    TypeContract,
    Unfit,
    clip,
    envelopes,
    guards,
    is_cut_off,
    read_bare_text,
    undeclared,
)
from toolmend.errors import ParseError, StructuredOutputError
from toolmend.names import fold
from toolmend.parsing import ends_open, parse_all

T = TypeVar("T")

_WRAPPERS = envelopes.WRAPPERS | {
    "answer",
    "data",
    "items",
    "output",
    "response",
    "result",
    "results",
}
_CONTAINERS = {"object", "array"}
_OPENER = re.compile(rf"\s*({'|'.join(map(re.escape, CLOSER_OF))})")
_CLOSER = "</(?:think|thinking|reasoning)>"
# After a space or a quote, and within a line, the tag is only spoken of.
_LONE_CLOSER = re.compile(rf"""(?<![ `'"]){_CLOSER}|{_CLOSER}(?=\r?\n)""")
_QUOTED = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')
_FENCE = re.compile(r"```\w*\r?\n(.*)\n```", re.DOTALL)
_MARKED = re.compile(r"(`|'|\*\*)([^`'*]+)\1")


@overload
def validate_structured_output(text: str, model: None, *, ending: Ending | None = None) -> str: ...
@overload
def validate_structured_output(text: str, model: type[T], *, ending: Ending | None = None) -> T: ...
@overload
def validate_structured_output(text: str, model: Any, *, ending: Ending | None = None) -> Any: ...
def validate_structured_output(text: str, model: Any, *, ending: Ending | None = None) -> Any:
    """The one value in `text` that fits `model`, which is any type that `TypeAdapter` takes.

    `ending` is what the provider said of the reply. Raises StructuredOutputError.
    """
    if model is None:
        return text
    contract = _contract(model)
    try:
        if not isinstance(text, str):
            raise Unfit([Problem((), f"it must be text, not {type(text).__name__}")])
        return _only_fit(text, contract, ending)
    except (ParseError, Unfit, RecursionError) as error:
        reason = "it is nested too deeply." if isinstance(error, RecursionError) else error
        cause = error.__cause__ if isinstance(error, Unfit) else error
        raise StructuredOutputError(f"The reply is no valid {_name(model)}: {reason}") from cause


def _contract(model: Any) -> TypeContract:
    try:
        hash(model)
    except TypeError:
        return TypeContract(_name(model), model)
    return _cached_contract(model, repr(model))


@lru_cache(maxsize=256)
def _cached_contract(model: Any, spelling: str) -> TypeContract:
    """`spelling` keeps apart `A | B` and `B | A`, which are equal but may validate differently."""
    return TypeContract(_name(model), model)


def _name(model: Any) -> str:
    return clip(repr(model), 100) if get_args(model) else getattr(model, "__name__", repr(model))


def _only_fit(text: str, contract: TypeContract, ending: Ending | None) -> Any:
    shape = contract.shape
    fitter = Fitter(closed=True, rule=undeclared.keep_unrelated, null_is_absent=True, text=text)

    def validated(value: Any) -> Any:
        return contract.validate(fitter.fit(value, shape), fitter.misfits)

    cut_off = is_cut_off(ending)
    takes_scalar = bool(shape.kinds - _CONTAINERS)
    may_hold_container = shape.kinds & _CONTAINERS and ("{" in text or "[" in text)
    found = parse_all(text, cut_off=cut_off) if may_hold_container or not takes_scalar else []
    if not found and takes_scalar:
        return validated(_scalar(text, shape, cut_off))

    first = None
    failures: list[tuple[tuple[bool, int], Unfit]] = []
    for value, repairs in found:
        if type(value) is list and len(value) == 1 and "array" not in shape.kinds:
            value = value[0] if type(value[0]) is dict else value
        try:
            value = envelopes.unwrap(value, shape, lambda name: _is_title(name, shape), _WRAPPERS)
            if ending != "complete" and ends_open(text, repairs):
                guards.check_nothing_lost(value, shape, text)
            instance = validated(value)
        except Unfit as failure:
            failures.append((_promise(value, shape), failure))
            continue
        first = first or (value, instance)
        # The same JSON may give unequal instances, through a default such as a new id.
        if value != first[0] and instance != first[1]:
            raise Unfit([Problem((), "it holds two different values that fit: give only one")])
    if first:
        return first[1]
    if failures:
        raise max(failures, key=lambda each: each[0])[1]
    raise Unfit([Problem((), "it holds no JSON value")])


def _promise(value: Any, shape: Shape) -> tuple[bool, int]:
    """How likely a value that doesn't fit is to have been the answer, whose errors then matter."""
    return shape.allows(value), len(value.keys() & shape.fields) if type(value) is dict else 0


def _is_title(name: str, shape: Shape) -> bool:
    return any(fold(name) == fold(title) for title in shape.keyword("title"))


def _scalar(text: str, shape: Shape, cut_off: bool) -> Any:
    """The whole reply as one string, number, boolean or null."""
    if cut_off:
        raise _cut_off(text)
    text = _after_reasoning(text.removeprefix("\ufeff").strip())
    if fenced := _FENCE.fullmatch(text):
        text = fenced[1].strip()
    if text.startswith('"'):
        try:
            return json.loads(text)
        except ValueError:
            if text.count('"') == 1:
                raise _cut_off(text) from None
    if (marked := _MARKED.fullmatch(text)) and not shape.allows(text):
        text = marked[2]
    return read_bare_text(text, shape, "")


def _after_reasoning(text: str) -> str:
    """Only reasoning that comes first is removed: later tags are part of the answer."""
    if _QUOTED.fullmatch(text) or _FENCE.fullmatch(text):
        return text
    start = 0
    # Many chat templates open the block in the prompt, so the reply only closes it.
    lone = None if _OPENER.match(text) else _LONE_CLOSER.search(text)
    if lone and lone[0].replace("/", "") not in text[: lone.start()]:
        start = lone.end()
    while opener := _OPENER.match(text, start):
        closer = CLOSER_OF[opener[1]]
        end = text.find(closer, opener.end())
        if end < 0:
            raise _cut_off(text)
        start = end + len(closer)
    if text and start == len(text):
        raise Unfit([Problem((), "it holds reasoning but no answer")])
    return text[start:].lstrip()


def _cut_off(text: str) -> ParseError:
    return ParseError("it was cut off.", "truncated", len(text))
