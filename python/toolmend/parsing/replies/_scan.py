"""One pass over a reply. Each rule consumes its text, so a marker in a string is never seen."""

import re

from toolmend.errors import ParseError
from toolmend.parsing._arguments import MAX_LENGTH
from toolmend.parsing.replies import _harmony as harmony
from toolmend.parsing.replies import _markdown as markdown
from toolmend.parsing.replies import _markup as markup
from toolmend.parsing.replies import _plain_json as plain_json
from toolmend.parsing.replies import _pythonic as pythonic
from toolmend.parsing.replies import _react as react
from toolmend.parsing.replies import _reasoning as reasoning
from toolmend.parsing.replies import _stripped as stripped
from toolmend.parsing.replies import _tokens as tokens
from toolmend.parsing.replies import _whole as whole
from toolmend.parsing.replies import _wrappers as wrappers
from toolmend.parsing.replies._reply import Passage, Reply

_MARKED = (reasoning, wrappers, tokens, markup, harmony, stripped, react)
_FORMATS = (*_MARKED, pythonic, plain_json, markdown)
_RULES = [rule for module in _FORMATS for rule in module.RULES]
# An empty group ends each pattern and numbers it. As all begin with a literal, `re` skips prose.
_TRIGGER = re.compile("|".join(f"{pattern}()" for pattern, _ in _RULES))


def scan(text: str, *, cut_off: bool = False) -> list[Passage]:
    """The passages of a reply that are meant as calls, readable or not."""
    if len(text) > MAX_LENGTH:
        raise ParseError("The reply is longer than 16 MiB.", "limit", MAX_LENGTH)
    if passage := whole.passage(text):
        return [passage]
    position = stripped.after_analysis(text)
    match = _TRIGGER.search(text, position)
    if not match:
        return []
    reply = Reply(text, cut_off=cut_off)
    reply.resume(position)
    while match:
        _, handle = _RULES[(match.lastindex or 0) - 1]
        match = _TRIGGER.search(text, max(handle(reply, match), match.end()))
    return reply.passages
