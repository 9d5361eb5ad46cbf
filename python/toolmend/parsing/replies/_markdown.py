"""Code blocks and inline code, which hold a call only if they hold nothing else."""

import re
from functools import lru_cache

from toolmend.errors import ParseError
from toolmend.parsing.replies import _prose as prose
from toolmend.parsing.replies import _python_syntax as python_syntax
from toolmend.parsing.replies import _pythonic as pythonic
from toolmend.parsing.replies import _reasoning as reasoning
from toolmend.parsing.replies import _wording as wording
from toolmend.parsing.replies._reply import Passage, Reply, Rule, skip

_PLAIN = {"", "json", "json5", "jsonc", "jsonl", "xml", "text", "txt", "plaintext", "plain"}
_FOR_CALLS = {"tool_code", "tool_call", "tool_calls", "tool_use", "tool", "function_call"}
_FOR_RESULTS = {"tool_output", "tool_outputs", "tool_result", "tool_response"}

_LANGUAGE = re.compile(r"[ \t]*(python(?=[a-z]\w*\()|[\w+#-]{1,20}(?=[ \t]*[\r\n\[{]| \w+[(=]))|")
_BEFORE_CODE = re.compile(rf"{pythonic.COMMENTS}(?:(?:1\.|-) )?")
_OTHER_FORMAT = re.compile(r"""(?:\[\s*)?\{\s*["']|<(?:tool|function|[|｜])|Thought:|Action:""")
_INLINE = re.compile(r"``(?:[^`\n]|`(?!`))+``|`[^`\n]+`")


@lru_cache(maxsize=8)
def _closing(fence: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!{fence[0]}){fence}{fence[0]}*[ \t\r]*$", re.M)


def _fence(reply: Reply, fence: re.Match[str]) -> int:
    """Closing fences come here too, and pass as the start of a block of plain text."""
    text = reply.text
    info = next(_LANGUAGE.finditer(text, fence.end()))
    language = (info[1] or "").lower()
    if language in _FOR_RESULTS or info.end() == len(text):
        return len(text)
    before = prose.lead(reply, fence.start())
    position = skip(_BEFORE_CODE, text, info.end()) if language else info.end()
    if not (before.shows and before.sentence):
        if language in _FOR_CALLS and python_syntax.START.match(text, position):
            return _announced(reply, position)
        if language in _PLAIN or language in _FOR_CALLS or _OTHER_FORMAT.match(text, position):
            return info.end()
        if python_syntax.START.match(text, position):
            position = pythonic.fenced(reply, position, before, language)
    closing = _closing(fence[0][:9]).search(text, position)
    return reply.resume(closing.end()) if closing else reasoning.abandon(reply, position)


def _announced(reply: Reply, start: int) -> int:
    try:
        calls, end = python_syntax.announced_calls(reply, start)
        if not pythonic.END_OF_BLOCK.match(reply.text, end):
            raise reply.expected("nothing but calls in this block", end)
    except ParseError as error:
        reply.add(Passage(start, len(reply.text), error=error, marked=True))
        return reasoning.abandon(reply, max(start, error.offset))
    return reply.add(Passage(start, end, calls, marked=True))


def _inline(reply: Reply, tick: re.Match[str]) -> int:
    span = _INLINE.match(reply.text, tick.start())
    if not span:
        return tick.end()
    if prose.trail(reply.text, span.end()) is prose.Edge.LINE:
        before = prose.lead(reply, tick.start())
        if before.edge is prose.Edge.LINE or before.announces:
            return tick.end()
        if before.apart and prose.mentions(reply, tick.start(), wording.ABOUT_TOOL_CALLS):
            return tick.end()
    return span.end()


RULES: list[Rule] = [
    ("```+", _fence),
    ("~(?<!~~)~~+(?=[a-z])", _fence),
    (r"`(?<![\w)\]}]`)`?", _inline),
]
