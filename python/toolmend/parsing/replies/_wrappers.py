"""Markers that only announce calls, as Hermes's, Mistral's and Llama's do; the body varies."""

import re

from toolmend.parsing.replies import _marked as marked
from toolmend.parsing.replies import _markup as markup
from toolmend.parsing.replies import _plain_json as plain_json
from toolmend.parsing.replies import _python_syntax as python_syntax
from toolmend.parsing.replies import _tokens as tokens
from toolmend.parsing.replies._reply import NAME, Calls, Reply, Rule, skip, word_rule

_MARKERS = [
    r"<(?i:(?:\w{1,10}:)?(?:tool|function)_?calls?|tool_use|tool_code)>",
    rf"<function>(?={NAME} ?\{{)",
    r"<\|(?:tool_calls?|tool_call_start|tool_calls_section_begin|START_ACTION)\|>",
    r"<\|python_(?:tag|start)\|>",
    r"<[|｜]tool[▁_ ]calls[▁_ ]begin[|｜]>",
    r"<[|｜]{1,2}DSML[|｜]{1,2} ?\w{0,9}calls>",
    r"\[TOOL_(?:CALLS?|REQUEST)\]",
]
# A tag with a rule of its own, or an empty body.
_NOTHING_OF_ITS_OWN = re.compile(
    r"<function[= ]|function<[|｜]|<[^<>]{0,12}invoke name=|<[^<>]{0,20}(?:call|use)[^<>]{0,20}>"
    r"|\[\s*\]|\[TOOL_CALLS\]|call:"
)
_NAME = re.compile(rf"({NAME})(?:\[CALL_ID\]\w*)?(?:\[ARGS\])?\s*")


def _body(reply: Reply, marker: re.Match[str]) -> Calls:
    text = reply.text
    start = skip(marked.PADDING, text, marker.end())
    if _NOTHING_OF_ITS_OWN.match(text, start):
        return [], start
    if plain_json.START.match(text, start):
        return plain_json.announced_calls(reply, start)
    if python_syntax.START.match(text, start):
        calls, end = python_syntax.announced_calls(reply, start)
        if marker[0] == "<|python_tag|>":  # Llama's built-in tools are written `name.call(...)`.
            calls = [call._replace(name=call.name.removesuffix(".call")) for call in calls]
        return calls, end
    name = _NAME.match(text, start)
    if not name:
        raise reply.expected('a call such as {"name": "tool", "arguments": {}}', start)
    if text.startswith("<", name.end()):
        return markup.tagged_call(reply, markup.GLM, name[1], marker.start(), name.end())
    return tokens.named_call(reply, name[1], marker.start(), name.end())


_read = marked.handler(_body)
RULES: list[Rule] = [
    *((marker, _read) for marker in _MARKERS),
    word_rule("functools", "[", _read, then=r"\s*\{"),
]
