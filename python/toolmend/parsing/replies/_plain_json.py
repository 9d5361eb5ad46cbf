"""Calls as JSON objects that hold a name and arguments, inside a marker or on their own."""

import re
from typing import Any

from toolmend.errors import ParseError
from toolmend.parsing._arguments import Repair, spelling
from toolmend.parsing.replies import _brackets as brackets
from toolmend.parsing.replies import _marked as marked
from toolmend.parsing.replies import _prose as prose
from toolmend.parsing.replies._reply import (
    NAME,
    Calls,
    FoundCall,
    Passage,
    Reply,
    Rule,
    cut_short,
    read_input,
    skip,
    unclear,
    unescaped,
)

_NAME_KEYS = {"name", "tool", "function", "action"}
_NAME_KEYS |= {"tool_name", "toolName", "function_name", "recipient_name"}
# Ordinary data has "parameters", "args" and "input" too, but rarely these.
_TELLING_KEYS = {"arguments", "action_input", "tool_input", "tool_arguments", "tool_args"}
_TELLING_KEYS |= {"tool_parameters", "function_arguments", "function_args"}
_ARGUMENT_KEYS = _TELLING_KEYS | {"parameters", "params", "args", "kwargs", "input"}
_HOLDER_KEYS = {"tool_call", "tool_use", "function_call", "functionCall"}
_HOLDER_KEYS |= {f"{key}s" for key in _HOLDER_KEYS} | {"function", "tool", "action"}
_IDLE_KEYS = {"id", "call_id", "tool_call_id", "thought", "reasoning"}
_NO_TOOL = {"", "none", "None", "Final Answer"}
_MESSAGE_KEYS = _IDLE_KEYS | {"type", "index", "role", "content", "refusal"}
_CALL_TYPES = ("function", "function_call", "tool", "tool_call", "tool_use")


def _key(keys: set[str]) -> str:
    return rf"""\b(?:{"|".join(sorted(keys))})\\?["'”]?\s*:""".replace("_", r"\\?_")


START = re.compile(r"(?:\[\s*)?\{")
_NEXT = re.compile(r"\s*(?:(?:[,;]|and )\s*)?(?=(?:\[\s*)?\{)")
_NAME = re.compile(NAME)
_HAS_NAME = re.compile(_key(_NAME_KEYS))
_HAS_ARGUMENTS = re.compile(_key(_ARGUMENT_KEYS))
_OPENS_AS_CALL = re.compile(
    rf"""[\[{{\s"']+(?:name": ?"{NAME}",\s*"(?:arguments|parameters)":"""
    rf"|{_key(_TELLING_KEYS | _HOLDER_KEYS - _NAME_KEYS)})"
)
_HOLDS_TEXT = re.compile(rf"""\{{\s*"{_key(_HOLDER_KEYS - _NAME_KEYS)}[\s\[]*"{NAME}\(""")
_ENDS_AFTER_NAME = re.compile(
    rf"""[\[{{\s]+(?:"type":\s*"function",\s*)?["']{_key(_NAME_KEYS)}\s*["']{NAME}"""
    r"""(?:["'][,\s]*(?:["'](?:(?:arg|par|act|too|inp)\w*["']?|\w{0,2}))?)?\Z"""
)
_SHAPE = 'Write each call as {"name": "tool", "arguments": {...}}, with no other keys'


def announced_calls(reply: Reply, start: int) -> Calls:
    """The calls at `start`, where a marker says that there are some."""
    return _calls(reply, start, announced=True)


def _calls(reply: Reply, start: int, *, announced: bool) -> Calls:
    calls: list[FoundCall] = []
    while True:
        value, end, repairs, left_open = reply.value(start)
        entries = _entries(value)
        found = [_call(entry, start, end, repairs, announced=announced) for entry in entries]
        if not all(found):
            if announced or any(found) or _HOLDS_TEXT.match(reply.text, start):
                raise cut_short(reply.text) if left_open else unclear(_SHAPE, start)
            return calls, end
        if _lost_arguments(reply.text[start:end], value, len(found)):
            raise unclear("Write each call as an object of its own", start)
        calls += (call for call in found if call)
        if left_open and found:
            if _ARGUMENT_KEYS.isdisjoint(entries[-1]):
                raise cut_short(reply.text)
            calls[-1] = calls[-1]._replace(ends_open=True)
        following = _NEXT.match(reply.text, end)
        if not following or not (announced or _may_be_call(reply.text, following.end())):
            return calls, end
        start = following.end()


def _lost_arguments(written: str, value: Any, calls: int) -> bool:
    """Whether two calls share an object, so that the keys of one overwrote the other's."""
    count = written.count("arguments") + written.count("parameters")
    if count <= calls:
        return False
    kept = spelling(value)
    return kept.count("arguments") + kept.count("parameters") < count


def _entries(value: Any) -> list[Any]:
    """The would-be calls in a value, out of the lists and API objects that hold them."""
    if isinstance(value, list):
        return [entry for item in value for entry in _entries(item)]
    if isinstance(value, dict) and len(keys := value.keys() - _MESSAGE_KEYS) == 1:
        (key,) = keys
        if key in _HOLDER_KEYS and isinstance(value[key], list | dict):
            return _entries(value[key])
    return [value]


def _call(
    entry: Any, start: int, end: int, repairs: tuple[Repair, ...], *, announced: bool
) -> FoundCall | None:
    """The call that an entry is; None if it is other data."""
    if not isinstance(entry, dict):
        return None
    fields = {unescaped(key): value for key, value in entry.items() if key not in _IDLE_KEYS}
    if fields.get("type") in _CALL_TYPES:
        del fields["type"]
    names = [fields.pop(key) for key in fields.keys() & _NAME_KEYS]
    if len(names) != 1 or not isinstance(name := names[0], str) or name in _NO_TOOL:
        return None
    if announced and not fields and "id" not in entry:
        return FoundCall(unescaped(name), {}, repairs, start, end)
    keys = fields.keys() & _ARGUMENT_KEYS
    is_call = announced or not keys.isdisjoint(_TELLING_KEYS)
    if len(keys) != 1 or not (announced or _NAME.fullmatch(name) or "action_input" in keys):
        return None
    arguments = fields.pop(keys.pop())
    if not announced and ("description" in fields or _is_schema(arguments)):
        return None
    name = unescaped(name)
    if isinstance(arguments, str) and (is_call or arguments.startswith("{")):
        # Encoded arguments that lack their closing brace were cut off before they were encoded.
        arguments, inner = read_input(name, arguments, start, cut_off="{" in arguments)
        repairs += inner
    elif is_call and arguments in (None, []):
        arguments = {}
    if isinstance(arguments, dict) and not fields:
        return FoundCall(name, arguments, repairs, start, end)
    if is_call:
        raise unclear(_SHAPE, start)
    return None


def _is_schema(value: Any) -> bool:
    is_object = isinstance(value, dict) and value.get("type") in ("object", "dict")
    return is_object and "properties" in value


def _may_be_call(text: str, start: int) -> bool:
    """A look at the keys, so that other JSON is not parsed and its faults raise nothing."""
    if _OPENS_AS_CALL.match(text, start):
        return True
    end, _ = brackets.closing(text, start)
    return bool(_HAS_NAME.search(text, start, end) and _HAS_ARGUMENTS.search(text, start, end))


def unmarked(reply: Reply, opener: re.Match[str]) -> int:
    text, start = reply.text, opener.start()
    if not _may_be_call(text, start):
        if _ENDS_AFTER_NAME.match(text, start) and _is_offered(prose.lead(reply, start)):
            reply.add(Passage(start, len(text), error=cut_short(text)))
        return brackets.closing(text, start)[0]
    before = prose.lead(reply, start)
    if not _is_offered(before):
        end, _ = brackets.closing(text, start)
        return reply.resume(end, after_example=True) if before.disowns else end
    try:
        calls, end = _calls(reply, start, announced=False)
    except ParseError as error:
        end = len(text) if error.kind == "truncated" else error.offset
        return reply.add(Passage(start, max(end, brackets.closing(text, start)[0]), error=error))
    after = prose.trail(text, end)
    stands = after is prose.Edge.LINE or (before.apart and after is prose.Edge.SENTENCE)
    if not calls or (not stands and not before.apart):
        return end
    closed = skip(marked.CLOSERS, text, end)
    doubtful = before.hedges or not stands
    return reply.add(Passage(start, closed, calls, marked=closed > end, doubtful=doubtful))


def _is_offered(before: prose.Lead) -> bool:
    if before.disowns or before.introduces_code:
        return False
    return before.apart or (before.announces and not before.is_hypothetical)


_FIRST_KEY = r"""(?=\s*(?:\\?["'“]|\w{1,40}:))"""
RULES: list[Rule] = [(rf"\{{{_FIRST_KEY}", unmarked), (rf"\[\s*\{{{_FIRST_KEY}", unmarked)]
