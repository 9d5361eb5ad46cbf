"""Formats that put a name between special tokens, and JSON arguments after it."""

import re

from toolmend.parsing.replies import _marked as marked
from toolmend.parsing.replies._reply import (
    NAME,
    Calls,
    FoundCall,
    Handler,
    Reply,
    Rule,
    skip,
    unclear,
    unescaped,
)

_SECOND_OBJECT = re.compile(r"[\s,]*\{")

_SEPARATOR = r"\s*<[|｜]tool[▁_ ](?:sep|call_argument_begin)[|｜]>"
# DeepSeek V3 writes `function SEP name`, V3.1 `name SEP`, and Kimi `functions.name:0 SEP`.
_DEEPSEEK_OR_KIMI = re.compile(
    rf"\s*(?:function{_SEPARATOR}(?=\w)|functions\.)?"
    rf"({NAME}?)(?::\d+)?(?:{_SEPARATOR}|(?=[\s{{]))"
)
_NAME_ALONE = re.compile(f"({NAME})")
_GEMMA = re.compile(rf"\s*(?:(?:call)?:)?({NAME})")


def named_call(reply: Reply, name: str, start: int, position: int) -> Calls:
    """The call of `name` whose arguments follow `position`."""
    text, name = reply.text, unescaped(name).rstrip(":")
    if marked.CLOSERS.match(text, position):
        return [FoundCall(name, {}, (), start, position)], position
    position = skip(marked.PADDING, text, position)
    if text.startswith("(", position):
        arguments, end, repairs = reply.reader.call_arguments(position)
        return [FoundCall(name, arguments, repairs, start, end)], end
    if not text.startswith("{", position):
        raise reply.expected("the arguments as a JSON object", position)
    arguments, end, repairs, left_open = reply.value(position)
    if _SECOND_OBJECT.match(text, end):
        raise unclear("A call takes one object of arguments", end)
    return [FoundCall(name, arguments, repairs, start, end, left_open)], end


def _named_by(header: re.Pattern[str]) -> Handler:
    def read(reply: Reply, opener: re.Match[str]) -> Calls:
        name = header.match(reply.text, opener.end())
        if not name:
            raise reply.expected("the tool's name", opener.end())
        return named_call(reply, name[1], opener.start(), name.end())

    return marked.handler(read)


RULES: list[Rule] = [
    (r"<[|｜]tool[▁_ ]call[▁_ ]begin[|｜]>", _named_by(_DEEPSEEK_OR_KIMI)),
    (r"<(?<=function<)[|｜]tool▁sep[|｜]>", _named_by(_NAME_ALONE)),  # V3, its first token lost
    (r"<(?:\|tool_call|start_function_call)>", _named_by(_GEMMA)),
]
