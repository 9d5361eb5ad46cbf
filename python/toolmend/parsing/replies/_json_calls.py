"""Reads calls that are JSON values holding a name and arguments, inside a marker or alone."""

import re
from collections.abc import Iterable
from typing import Any

from toolmend.parsing.markers import ARGUMENT_KEYS, NAME_KEYS, TELLING_ARGUMENT_KEYS
from toolmend.parsing.replies._formats import NAME
from toolmend.parsing.replies._reply import (
    Calls,
    FoundCall,
    Reply,
    find_closing,
    read_input,
    report_cut,
    report_unclear,
    unescape,
    unescape_call,
)

_HOLDER_KEYS = {"tool_call", "tool_use", "function_call", "functionCall"}
_HOLDER_KEYS |= {f"{key}s" for key in _HOLDER_KEYS} | {"function", "tool", "action"}
_IDLE_KEYS = {"id", "call_id", "tool_call_id", "thought", "reasoning"}
_NO_TOOL = {"", "none", "None", "Final Answer"}
_MESSAGE_KEYS = _IDLE_KEYS | {"type", "index", "role", "content", "refusal"}
_NO_ARGUMENTS = ARGUMENT_KEYS | _MESSAGE_KEYS | {"description", "result", "output", "error"}
_CALL_TYPES = ("function", "function_call", "tool", "tool_call", "tool_use")


def _write_key_pattern(keys: Iterable[str]) -> str:
    """Writes a pattern for any of `keys` and its colon, however it is quoted or escaped."""
    return rf"""\b(?:{"|".join(sorted(keys))})\\?["'”]?\s*:""".replace("_", r"\\?_")


FIRST_KEY = _write_key_pattern(NAME_KEYS | ARGUMENT_KEYS | _HOLDER_KEYS | _MESSAGE_KEYS)
"""A pattern for the keys, other than tools' names, with which a call can begin."""
START = re.compile(r"(?:\[\s*)?\{")
_NEXT = re.compile(r"\s*(?:[,;]\s*)?(?=(?:\[\s*)?\{)")
_NAME = re.compile(NAME)
_HAS_NAME = re.compile(_write_key_pattern(NAME_KEYS))
_HAS_ARGUMENTS = re.compile(_write_key_pattern(ARGUMENT_KEYS))
OPENS_AS_CALL = re.compile(
    rf"""[\[{{\s"']+(?:name": ?"{NAME}",\s*"(?:arguments|parameters)":"""
    rf"|{_write_key_pattern(TELLING_ARGUMENT_KEYS | _HOLDER_KEYS - NAME_KEYS)})"
)
_HOLDS_TEXT = re.compile(
    rf"""\{{\s*"{_write_key_pattern(_HOLDER_KEYS - NAME_KEYS)}[\s\[]*"{NAME}\("""
)
ENDS_AFTER_NAME = re.compile(
    rf"""[\[{{\s]+(?:"type":\s*"function",\s*)?["']{_write_key_pattern(NAME_KEYS)}\s*["']{NAME}"""
    r"""(?:["'][,\s]*(?:["'](?:(?:arg|par|act|too|inp)\w*["']?|\w{0,2}))?)?\Z"""
)
_FIRST_STRING = re.compile(
    rf"""[\[({{\s]+(?:["']?{_write_key_pattern(NAME_KEYS)}\s*)?["'](?P<name>{NAME})["']\s*[:,}}]"""
)
WRITTEN_NAME = re.compile(
    rf"""(?:{_write_key_pattern(NAME_KEYS)}|[\[({{])(?=\s*["'](?P<name>{NAME})["'(])"""
)
_SHAPE = 'Write each call as {"name": "tool", "arguments": {...}}, with no other keys'


def may_be_call(reply: Reply, start: int) -> bool:
    """Looks at the keys, so that other JSON is not parsed and its faults raise nothing."""
    text = reply.text
    if OPENS_AS_CALL.match(text, start):
        return True
    if reply.is_tool and (first := _FIRST_STRING.match(text, start)) and reply.knows(first["name"]):
        return True
    end, _ = find_closing(text, start)
    return bool(_HAS_NAME.search(text, start, end) and _HAS_ARGUMENTS.search(text, start, end))


def read(reply: Reply, start: int, *, marked: bool) -> Calls:
    """Reads the calls at `start`. Unless marked, the value may be other data and give none."""
    text = reply.text
    calls: list[FoundCall] = []
    while True:
        value, end, repairs, left_open = reply.read_value(start)
        # The shape of most calls needs no search among the keys.
        if (
            type(value) is dict
            and not repairs
            and len(value) == 2
            and type(arguments := value.get("arguments")) is dict
            and type(name := value.get("name")) is str
            and name.isidentifier()
            and name not in _NO_TOOL
        ):
            calls.append(FoundCall(name, arguments, (), start, end))
        else:
            written = FoundCall("", {}, repairs, start, end, left_open)
            calls += _read_entries(reply, value, written, marked=marked)
        following = marked and "<" not in text[end : end + 2] and _NEXT.match(text, end)
        if not following:
            return calls, end
        start = following.end()


def _read_entries(reply: Reply, value: Any, written: FoundCall, *, marked: bool) -> list[FoundCall]:
    """Reads the calls in a JSON value. `written` says how and where the value was written."""
    text, start = reply.text, written.start
    entries = _list_entries(value)
    named = [_read_entry(reply, entry, start, marked=marked) for entry in entries]
    if not all(named):
        if marked or any(named) or _HOLDS_TEXT.match(text, start):
            raise report_cut(text) if written.ends_open else report_unclear(_SHAPE, start)
        return []
    calls = []
    for name, arguments in filter(None, named):
        repairs = written.repairs
        if isinstance(arguments, str):
            # Encoded arguments that lack their closing brace were cut off before they were encoded.
            arguments, inner = read_input(
                unescape(name), arguments, start, cut_off="{" in arguments
            )
            repairs += inner
        call = FoundCall(unescape(name), arguments, repairs, start, written.end)
        if repairs and "\\_" in name + "".join(arguments):
            call = unescape_call(call, text[start : call.end])
        calls.append(call)
    if written.ends_open and calls:
        if not calls[-1].arguments and ARGUMENT_KEYS.isdisjoint(entries[-1]):
            raise report_cut(text)
        calls[-1] = calls[-1]._replace(ends_open=True)
    return calls


def _list_entries(value: Any) -> list[Any]:
    """Takes the would-be calls in a value out of the lists and API objects that hold them."""
    if isinstance(value, list):
        entries: list[Any] = []
        for item in value:
            if entries and isinstance(entries[-1], str) and isinstance(item, dict):
                entries[-1] = {entries[-1]: item}  # A name, and then its arguments.
            else:
                entries += _list_entries(item)
        return entries
    if isinstance(value, dict) and len(keys := value.keys() - _MESSAGE_KEYS) == 1:
        (key,) = keys
        if key in _HOLDER_KEYS and isinstance(value[key], list | dict):
            return _list_entries(value[key])
    return [value]


def _read_entry(
    reply: Reply, entry: Any, start: int, *, marked: bool
) -> tuple[str, dict[str, Any] | str] | None:
    """Reads an entry's name and arguments; None if it is other data."""
    if not isinstance(entry, dict):
        return None
    if len(entry) == 1:
        ((name, arguments),) = entry.items()
        if isinstance(arguments, dict):
            is_name = reply.knows(name) or (marked and name not in ARGUMENT_KEYS)
            return (name, arguments) if is_name else None
    if flat := _read_flat_entry(reply, entry):
        return flat
    fields = {unescape(key): value for key, value in entry.items() if key not in _IDLE_KEYS}
    if fields.get("type") in _CALL_TYPES:
        del fields["type"]
    names = [fields.pop(key) for key in fields.keys() & NAME_KEYS]
    if len(names) != 1 or not isinstance(name := names[0], str) or name in _NO_TOOL:
        return None
    if not fields:
        return (name, {}) if "id" not in entry and (marked or reply.knows(name)) else None
    keys = fields.keys() & ARGUMENT_KEYS
    is_call = marked or not keys.isdisjoint(TELLING_ARGUMENT_KEYS)
    if len(keys) != 1 or not (marked or _NAME.fullmatch(name) or "action_input" in keys):
        return None
    arguments = fields.pop(keys.pop())
    if not marked and ("description" in fields or _is_schema(arguments)):
        return None
    if is_call and arguments in (None, []):
        arguments = {}
    is_encoded = isinstance(arguments, str) and (is_call or arguments.startswith("{"))
    if (is_encoded or isinstance(arguments, dict)) and not fields:
        return name, arguments
    if is_call:
        raise report_unclear(_SHAPE, start)
    return None


def _read_flat_entry(reply: Reply, entry: dict[str, Any]) -> tuple[str, dict[str, Any]] | None:
    """Reads `{"name": "f", "a": 1}`: a name first, and no key that holds or describes a call."""
    key, name = next(iter(entry.items()), ("", ""))
    is_flat = key in NAME_KEYS and len(entry) > 1 and _NO_ARGUMENTS.isdisjoint(entry)
    if not (is_flat and isinstance(name, str) and reply.knows(name)):
        return None
    return name, dict([*entry.items()][1:])


def _is_schema(value: Any) -> bool:
    is_object = isinstance(value, dict) and value.get("type") in ("object", "dict")
    return is_object and "properties" in value
