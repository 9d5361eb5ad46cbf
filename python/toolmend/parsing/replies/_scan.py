"""One pass over a reply. Each rule consumes its text, so a marker in a string is never seen."""

import re
from collections.abc import Callable

from toolmend.errors import ParseError
from toolmend.parsing._arguments import MAX_LENGTH
from toolmend.parsing.replies import _bare as bare
from toolmend.parsing.replies import _marked as marked
from toolmend.parsing.replies import _quotes as quotes
from toolmend.parsing.replies import _react as react
from toolmend.parsing.replies import _turns as turns
from toolmend.parsing.replies._reply import Reply
from toolmend.parsing.replies._segments import Segment

_RULES = [*marked.RULES, *turns.RULES, *react.RULES, *quotes.RULES, *bare.RULES, *marked.LAST_RULES]
# An empty group ends each pattern and numbers it. As all begin with a literal, `re` skips prose.
_TRIGGER = re.compile("|".join(f"{pattern}()" for pattern, _ in _RULES))


def scan(
    text: str, *, cut_off: bool = False, is_tool: Callable[[str], bool] | None = None
) -> list[Segment]:
    """The segments of a reply, in order."""
    if len(text) > MAX_LENGTH:
        raise ParseError("The reply is longer than 16 MiB.", "limit", MAX_LENGTH)
    reply = Reply(text, cut_off=cut_off, is_tool=is_tool)
    position = turns.start_of_reply(reply)
    while match := _TRIGGER.search(text, position):
        _, handle = _RULES[(match.lastindex or 0) - 1]
        position = max(handle(reply, match), match.start() + 1)
    reply.advance(len(text))
    if reply.open_reasoning is not None:
        turns.close_reasoning(reply, reply.open_reasoning)
    return reply.segments
