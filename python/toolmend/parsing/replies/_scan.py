"""One pass over a reply. Each rule consumes its text, so a marker in a string is never seen."""

import re
from collections.abc import Iterable
from itertools import chain

from toolmend.parsing.replies import _asides as asides
from toolmend.parsing.replies import _bare as bare
from toolmend.parsing.replies import _marked as marked
from toolmend.parsing.replies._reply import IsTool, Reply, Rules, compile_pattern

# The first rule that matches at a place wins. Only those for calls can add a call or a fault.
_LATER_CALL_RULES: Rules = {"<!--": asides.at_html_quote, **bare.RULES, **marked.LAST_RULES}
_RULES: Rules = {
    "<think>": asides.at_reasoning,  # The commonest, ahead of its turn.
    **marked.FORMAT_RULES,
    **asides.RULES,
    **marked.LABEL_RULES,
    **_LATER_CALL_RULES,
}


class Scanner:
    """Searches a text for many patterns, each of which begins with a literal character, its sign.

    Grouped under their signs, they let `re` skip prose and try few of them at any place.
    """

    def __init__(self, patterns: Iterable[str]) -> None:
        self._groups: dict[str, list[str]] = {}
        for pattern in patterns:
            self._groups.setdefault(pattern.removeprefix("\\")[0], []).append(pattern)
        self._searches = {sign: "|".join(group) for sign, group in self._groups.items()}

    def compile(self) -> tuple[re.Pattern[str], list[str]]:
        """Gives one expression for all the patterns, and the pattern of each `lastindex`."""
        groups = self._groups.values()
        # `re` takes the sign out of each group's alternatives. An empty group numbers each.
        source = "|".join(f"(?:{'()|'.join(group)}())" for group in groups)
        return re.compile(source), ["", *chain(*groups)]

    def occurs_in(self, text: str) -> bool:
        """Whether any pattern matches. One sign is found several times faster than any of a set."""
        for sign, search in self._searches.items():
            if sign in text and compile_pattern(search).search(text):
                return True
        return False


_TRIGGER, _PATTERNS = Scanner(_RULES).compile()
CALL_OPENERS = Scanner(marked.FORMAT_RULES | _LATER_CALL_RULES)


def scan(text: str, *, cut_off: bool = False, is_tool: IsTool | None = None) -> Reply:
    """Splits a reply into its segments."""
    length = len(text)
    reply = Reply(text, cut_off, is_tool)
    position = 0
    if text.startswith("analysis") and (position := reply.skip(asides.STRIPPED_ANALYSIS, 0)):
        reply.add("reasoning", 0, position)
    while position < length and (match := _TRIGGER.search(text, position)):
        start, end = match.span()
        position = _RULES[_PATTERNS[match.lastindex or 0]](reply, start, end)
        if position <= start:
            position = start + 1
        elif (
            position == reply.end < length
            and reply.segments[-1].calls
            and reply.sees(asides.STRIPPED_HEADER, position)
        ):
            position = asides.add_rest(reply, "next_turn", position)
    reply.advance(length)
    if reply.open_reasoning is not None:
        asides.close_reasoning(reply, reply.open_reasoning)
    if reply.loose_header is not None:
        asides.close_turn(reply, reply.loose_header)
    return reply
