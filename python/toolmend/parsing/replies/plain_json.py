"""Calls as JSON objects that hold a name and arguments, inside a marker or on their own."""

import re
from typing import Any

from toolmend.errors import ParseError
from toolmend.parsing.arguments import Repair
from toolmend.parsing.replies import brackets, marked, prose
from toolmend.parsing.replies.reply import (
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

_NAME_KEYS = {"name", "tool", "tool_name", "function", "function_name", "action", "recipient_name"}
# Ordinary data has "parameters", "args" and "input" too, but rarely these.
_TELLING_KEYS = {"arguments", "action_input", "tool_input", "tool_arguments", "tool_args"}
_ARGUMENT_KEYS = _TELLING_KEYS | {"parameters", "params", "args", "input"}
_HOLDER_KEYS = {"tool_calls", "tool_call", "tool_uses", "function_call", "functionCall", "function"}
_IDLE_KEYS = {"id", "call_id", "tool_call_id", "thought", "reasoning"}
_MESSAGE_KEYS = _IDLE_KEYS | {"type", "index", "role", "content", "refusal"}
_CALL_TYPES = ("function", "function_call", "tool", "tool_call", "tool_use")


def _key(keys: set[str]) -> str:
    return rf"""\b(?:{"|".join(sorted(keys))})\\?["'”]?\s*:""".replace("_", r"\\?_")


START = re.compile(r"(?:\[\s*)?\{")
_NEXT = re.compile(r"\s*(?:[,;]\s*)?(?=(?:\[\s*)?\{)")
_NAME = re.compile(NAME)
_HAS_NAME = re.compile(_key(_NAME_KEYS))
_HAS_ARGUMENTS = re.compile(_key(_ARGUMENT_KEYS))
_OPENS_AS_CALL = re.compile(rf"""[\[{{\s"']+{_key(_TELLING_KEYS | _HOLDER_KEYS - {"function"})}""")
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
        found = [_call(entry, start, end, announced=announced) for entry in entries]
        if not all(found):
            if announced or any(found):
                raise cut_short(reply.text) if left_open else unclear(_SHAPE, start)
            return calls, end
        calls += (call._replace(repairs=repairs + call.repairs) for call in found if call)
        if left_open and found:
            if _ARGUMENT_KEYS.isdisjoint(entries[-1]):
                raise cut_short(reply.text)
            calls[-1] = calls[-1]._replace(ends_open=True)
        following = _NEXT.match(reply.text, end)
        if not following or not (announced or _may_be_call(reply.text, following.end())[0]):
            return calls, end
        start = following.end()


def _entries(value: Any) -> list[Any]:
    """The would-be calls in a value, out of the lists and API objects that hold them."""
    if isinstance(value, list):
        return [entry for item in value for entry in _entries(item)]
    if isinstance(value, dict) and len(keys := value.keys() - _MESSAGE_KEYS) == 1:
        (key,) = keys
        if key in _HOLDER_KEYS and isinstance(value[key], list | dict):
            return _entries(value[key])
    return [value]


def _call(entry: Any, start: int, end: int, *, announced: bool) -> FoundCall | None:
    """The call that an entry is; None if it is other data."""
    if not isinstance(entry, dict):
        return None
    fields = {unescaped(key): value for key, value in entry.items() if key not in _IDLE_KEYS}
    if fields.get("type") in _CALL_TYPES:
        del fields["type"]
    names = [fields.pop(key) for key in fields.keys() & _NAME_KEYS]
    if len(names) != 1 or not isinstance(name := names[0], str) or name == "Final Answer":
        return None
    if announced and not fields and "id" not in entry:
        return FoundCall(unescaped(name), {}, (), start, end)
    keys = fields.keys() & _ARGUMENT_KEYS
    is_call = announced or not keys.isdisjoint(_TELLING_KEYS)
    if len(keys) != 1 or not (announced or _NAME.fullmatch(name) or "action_input" in keys):
        return None
    arguments = fields.pop(keys.pop())
    if not announced and ("description" in fields or _is_schema(arguments)):
        return None
    name = unescaped(name)
    repairs: tuple[Repair, ...] = ()
    if isinstance(arguments, str) and (is_call or arguments.startswith("{")):
        # Encoded arguments that lack their closing brace were cut off before they were encoded.
        arguments, repairs = read_input(name, arguments, start, cut_off="{" in arguments)
    elif is_call and arguments in (None, []):
        arguments = {}
    if isinstance(arguments, dict) and not fields:
        return FoundCall(name, arguments, repairs, start, end)
    if is_call:
        raise unclear(_SHAPE, start)
    return None


def _is_schema(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") == "object" and "properties" in value


def _may_be_call(text: str, start: int) -> tuple[bool, int]:
    """A look at the keys, so that other JSON is not parsed and its faults raise nothing."""
    end, _ = brackets.closing(text, start)
    has_both = _HAS_NAME.search(text, start, end) and _HAS_ARGUMENTS.search(text, start, end)
    return bool(has_both or _OPENS_AS_CALL.match(text, start)), end


def _unmarked(reply: Reply, opener: re.Match[str]) -> int:
    text, start = reply.text, opener.start()
    may_be_call, end = _may_be_call(text, start)
    if not may_be_call and end < len(text):
        return end
    before = prose.lead(reply, start)
    if before.shows:
        return reply.resume(end, after_example=True)
    if not before.apart and (before.is_hypothetical or not before.announces):
        return end
    if not may_be_call:
        if _ENDS_AFTER_NAME.match(text, start):
            reply.add(Passage(start, end, error=cut_short(text)))
        return end
    try:
        calls, end = _calls(reply, start, announced=False)
    except ParseError as error:
        end = len(text) if error.kind == "truncated" else max(end, error.offset)
        return reply.add(Passage(start, end, error=error))
    after = prose.trail(text, end)
    stands = after is prose.Edge.LINE or (before.apart and after is prose.Edge.SENTENCE)
    if not calls or (not stands and not before.apart):
        return end
    closed = skip(marked.CLOSERS, text, end)
    doubt = None if stands else prose.in_doubt(start)
    return reply.add(Passage(start, closed, calls, doubt, marked=closed > end))


_FIRST_KEY = r"""(?=\s*(?:\\?["'“]|\w{1,40}:))"""
RULES: list[Rule] = [(rf"\{{{_FIRST_KEY}", _unmarked), (rf"\[\s*\{{{_FIRST_KEY}", _unmarked)]
