"""Which part of a reply is the typed answer."""

import json
import re
from typing import Any

from toolmend import parsing
from toolmend._backend import core
from toolmend._bind import written
from toolmend._bind.binding import Ending, is_cut_off
from toolmend._bind.contracts import TypeContract
from toolmend._bind.conversions import read_bare_text
from toolmend._bind.envelopes import ANSWER_WRAPPERS, echoes_schema
from toolmend._bind.fitting import Fitter, Policy
from toolmend._bind.problems import Unfit, refuse
from toolmend._bind.shapes import Shape
from toolmend._markers import answer_text
from toolmend.errors import ParseError
from toolmend.names import fold

_CONTAINERS = frozenset({"object", "array"})
_FENCE = re.compile(r"```\w*\r?\n(.*)\n```", re.DOTALL)
_MARKED = re.compile(r"(`|'|\*\*)([^`'*]+)\1")

_REACH = 80
_INDEXED = re.compile(r"[A-Za-z0-9_\])]\Z")
_INTRODUCED = re.compile(r"(?:[:=：是为は]|\b(?:is|are|was|were))[\s*`]*\Z")
_STARTS_LINE = re.compile(r"(?:\A|[\n>\]▷]|```\w*)[\ufeff \t*`]*\Z")
_ENDS_LINE = re.compile(r"[ \t*`.]*(?:[\r\n<\[]|\Z)")
_LINKED = re.compile(r"[(:]|\[\d")
# These words only add refusals.
_CITING = re.compile(r"(?i)\b(?:cf|citations?|footnotes?|ref(?:erence)?s?|see|sources?)\W*\Z")
_EXAMPLE = re.compile(r"(?i)\b(?:e\.g|example|format|sample|template)\b[^\w\n]*\s*(?:```\w*\s*)?\Z")
_LABEL = re.compile(r"(?m)^[ *#]*[^\W\d][\w ]{0,30}\**:")

_Found = tuple[Any, tuple[parsing.Repair, ...], int, int]


def read_answer(text: str, contract: TypeContract, ending: Ending | None) -> Any:
    """Build the instance that a reply stands for. Raises Unfit or ParseError."""
    if not isinstance(text, str):
        raise refuse(f"it must be text, not {type(text).__name__}")
    shape = contract.shape
    cut_off = ending is not None and is_cut_off(ending)
    if shape.kinds <= _CONTAINERS:
        found = parsing.read_values(text, cut_off=cut_off)
        # The usual answer is clean JSON and nothing else.
        if len(found) == 1:
            value, repairs, start, _ = found[0]
            is_plain = not (repairs or start or contract.has_decimals)
            if is_plain and core.is_clean(value, shape, written.choose_test(text)):
                return contract.validate(value, (), len(text) > written.LARGE_TEXT)
        return _pick_answer(text, found, contract, ending)
    if shape.kinds & _CONTAINERS and ("{" in text or "[" in text):
        found = parsing.read_values(text, cut_off=cut_off)
        if not all(_is_citation(text, each) for each in found):
            return _pick_answer(text, found, contract, ending)
    if cut_off:
        raise _report_cut_off(text)
    return _bind_answer(_read_scalar(text, shape), contract, ending)


def _pick_answer(
    text: str, found: list[_Found], contract: TypeContract, ending: Ending | None
) -> Any:
    """Bind the one value that fits, if no other may have been meant as the answer."""
    shape = contract.shape
    fitting: list[tuple[Any, Any]] = []
    failures: list[tuple[tuple[bool, bool], Unfit]] = []
    is_offered = False
    for each in found:
        value, repairs, start, end = each
        is_citation = _is_citation(text, each)
        if is_citation and not (shape.allows(value) and all(map(shape.item(0).allows, value))):
            continue
        is_answer = not (is_citation or _is_example(text, start, end))
        source = written.record_text(value, repairs, text, start, end)
        if type(value) is list and len(value) == 1 and "array" not in shape.kinds:
            source.value = value[0] if type(value[0]) is dict else value
        try:
            instance = _bind_answer(source, contract, ending)
        except Unfit as failure:
            is_rival = _is_attempt(value, shape) or (bool(fitting) and type(value) is dict)
            failures.append(((is_rival, shape.allows(value)), failure))
            continue
        # The same JSON again may give an unequal instance, through a default such as a new id.
        if fitting and instance != fitting[0][1] and (source.has_doubts or value != fitting[0][0]):
            raise refuse("it holds two different values that fit: give only one")
        fitting.append((value, instance))
        is_offered = is_offered or is_answer
    (has_rival, _), refusal = max(failures, key=lambda f: f[0], default=((False, False), None))
    if refusal and not fitting:
        raise refusal
    if refusal and has_rival:
        complaint = f"it holds a second value, which doesn't fit ({str(refusal).rstrip('.')})"
        raise refuse(f"{complaint}; give only the answer")
    if not fitting:
        raise refuse("it holds no JSON value")
    if not is_offered:
        raise refuse("its JSON reads as an example or a citation: give it alone")
    return fitting[0][1]


def _bind_answer(source: written.Written, contract: TypeContract, ending: Ending | None) -> Any:
    """Build the instance that one value of a reply stands for."""
    if source.is_clean(contract.shape, contract.has_decimals):
        return contract.validate(source.value, (), source.is_large)
    titles = set(map(fold, contract.shape.keyword("title")))
    policy = Policy("keep", True, ANSWER_WRAPPERS, lambda name: fold(name) in titles)
    fitter = Fitter(source, contract.shape, policy)
    return contract.validate(fitter.fit(ending == "complete"), fitter.misfits, source.is_large)


def _is_attempt(value: Any, shape: Shape) -> bool:
    """Whether a value that doesn't fit may be meant to: it is of the kind, or has a field."""
    if type(value) is dict and echoes_schema(value.get("properties")):
        return False
    record = shape.item(0) if "array" in shape.kinds and not shape.fields else shape
    if shape.allows(value) and not (type(value) is dict and shape.fields):
        return True
    parts = [value]
    for part in parts:
        if type(part) is dict and any(map(record.find_field, part)):
            return True
        if type(part) is list and "array" in shape.kinds:
            return True
        if type(part) in (dict, list):
            parts += part.values() if type(part) is dict else part
    return False


def _is_citation(text: str, found: _Found) -> bool:
    """Whether brackets may be part of the prose: `see [1]`, `[sic]`, `- [ ]`, `rows[0]`, `{}`."""
    value, repairs, start, end = found
    if value and (type(value) is not list or any(type(item) in (dict, list) for item in value)):
        return False
    before = text[max(start - _REACH, 0) : start]
    stands_alone = _STARTS_LINE.search(before) and _ENDS_LINE.match(text, end)
    if _INDEXED.search(before) and (not stands_alone or re.search(r"\d\]\Z", before)):
        return True
    has_words = any(repair.name == "unquoted_value" for repair in repairs)
    is_numbers = bool(value) and all(type(item) in (int, float) for item in value)
    if not (has_words or is_numbers or value == {} or text[start:end] == "[ ]"):
        return False
    if _CITING.search(before) or _LINKED.match(text, end):
        return True
    return not (stands_alone or _INTRODUCED.search(before) or (is_numbers and len(value) > 2))


def _is_example(text: str, start: int, end: int) -> bool:
    """Whether it is called an example, and a label follows, as in `Answer: none`."""
    is_called_so = _EXAMPLE.search(text, max(start - _REACH, 0), start)
    return bool(is_called_so and _LABEL.search(text, end, end + 4 * _REACH))


def _read_scalar(reply: str, shape: Shape) -> written.Written:
    """Read the whole reply as one string, number, boolean or null."""
    text = answer_text(reply)
    if text is None:
        raise _report_cut_off(reply)
    if not text and reply.removeprefix("\ufeff").strip():
        raise refuse("it holds reasoning but no answer")
    if fenced := _FENCE.fullmatch(text):
        text = fenced[1].strip()
    if text.startswith('"'):
        try:
            return written.record_decoded(json.loads(text))
        except ValueError:
            if text.count('"') == 1:
                raise _report_cut_off(reply) from None
    if (marked := _MARKED.fullmatch(text)) and not shape.allows(text):
        text = marked[2]
    value = read_bare_text(text, shape, "")
    return written.Written(value) if value is text else written.record_decoded(value)


def _report_cut_off(text: str) -> ParseError:
    return ParseError("it was cut off.", "truncated", len(text))
