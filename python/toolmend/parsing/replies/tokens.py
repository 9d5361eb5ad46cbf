"""Formats that put a name between special tokens, and JSON arguments after it."""

import re

from toolmend.parsing.replies import marked, prose
from toolmend.parsing.replies.reply import (
    NAME,
    Calls,
    FoundCall,
    Reply,
    Rule,
    skip,
    unclear,
    unescaped,
)

_BEFORE_ARGUMENTS = re.compile(r"\s*(?:```\w*\s*)?")
_SECOND_OBJECT = re.compile(r"[\s,]*\{")

_DEEPSEEK_SEPARATOR = r"\s*<[|｜]tool[▁_]sep[|｜]>"
# V3 writes the call's type where V3.1 writes its name.
_DEEPSEEK = re.compile(
    rf"\s*(?:function{_DEEPSEEK_SEPARATOR}(?=[^\W\d]))?({NAME})(?:{_DEEPSEEK_SEPARATOR})?"
)
_KIMI = re.compile(rf"\s*(?:functions\.)?({NAME}?)(?::\d+)?\s*<\|tool_call_argument_begin\|>")
_GEMMA = re.compile(rf"\s*(?:call:)?({NAME})")


def named_call(reply: Reply, name: str, start: int, position: int) -> Calls:
    """The call of `name` whose arguments follow `position`."""
    text, name = reply.text, unescaped(name)
    if marked.CLOSERS.match(text, position):
        return [FoundCall(name, {}, (), start, position)], position
    position = skip(_BEFORE_ARGUMENTS, text, position)
    if text.startswith("(", position):
        arguments, end, repairs = reply.reader.call_arguments(position)
        return [FoundCall(name, arguments, repairs, start, end)], end
    if not text.startswith("{", position):
        raise reply.expected("the arguments as a JSON object", position)
    arguments, end, repairs, left_open = reply.value(position)
    if _SECOND_OBJECT.match(text, end):
        raise unclear("A call takes one object of arguments", end)
    return [FoundCall(name, arguments, repairs, start, end, left_open)], end


def _rule(marker: str, header: re.Pattern[str]) -> Rule:
    def read(reply: Reply, opener: re.Match[str]) -> Calls:
        name = header.match(reply.text, opener.end())
        if not name:
            raise reply.expected("the tool's name", opener.end())
        return named_call(reply, name[1], opener.start(), name.end())

    return marked.rule(marker, read)


_, _gemma_call = _GEMMA_RULE = _rule(r"<\|tool_call>", _GEMMA)


def _gemma_without_tokens(reply: Reply, label: re.Match[str]) -> int:
    """Servers that strip special tokens leave only `call:name{...}`."""
    starts_line = prose.lead(reply, label.start()).edge is prose.Edge.LINE
    return _gemma_call(reply, label) if starts_line else label.end()


RULES: list[Rule] = [
    _rule(r"<[|｜]tool▁call▁begin[|｜]>", _DEEPSEEK),
    _rule(r"<｜tool_call_begin｜>", _DEEPSEEK),
    _rule(r"<\|tool_call_begin\|>", _KIMI),
    _rule(r"<start_function_call>", _GEMMA),
    _GEMMA_RULE,
    (rf"call:(?={NAME}\{{)", _gemma_without_tokens),
]
