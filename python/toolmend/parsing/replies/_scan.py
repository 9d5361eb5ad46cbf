"""One pass over a reply. Each rule consumes its text, so a marker in a string is never seen."""

import re
from collections.abc import Callable
from functools import cache

from toolmend._backend import core
from toolmend.errors import ParseError
from toolmend.parsing._arguments import MAX_LENGTH
from toolmend.parsing.replies import _bare as bare
from toolmend.parsing.replies import _marked as marked
from toolmend.parsing.replies import _quotes as quotes
from toolmend.parsing.replies import _react as react
from toolmend.parsing.replies import _turns as turns
from toolmend.parsing.replies._reply import Reply, Rule
from toolmend.parsing.replies._segments import Segment

# The first rule that matches at a place wins. Only those for calls can add a call or a fault.
_CALL_RULES = [
    *marked.RULES,
    *react.CALL_RULES,
    *bare.RULES,
    *marked.LAST_RULES,
    *quotes.CALL_RULES,
]
_RULES = [
    turns.COMMONEST_RULE,
    *marked.RULES,
    *turns.RULES,
    *react.CALL_RULES,
    *react.RULES,
    *quotes.CALL_RULES,
    *quotes.RULES,
    *bare.RULES,
    *marked.LAST_RULES,
]
_LONG = 400


def _by_sign(rules: list[Rule]) -> dict[str, list[Rule]]:
    """The rules under their first character, with the rest of their patterns."""
    groups: dict[str, list[Rule]] = {}
    for pattern, handle in rules:
        length = 1 + pattern.startswith("\\")
        groups.setdefault(pattern[:length], []).append((pattern[length:], handle))
    return groups


def _pattern(sign: str, rules: list[Rule], end: str = "") -> str:
    return f"{sign}(?:{'|'.join(rest + end for rest, _ in rules)})"


# As every alternative begins with a literal, `re` skips prose. An empty group numbers each rule.
_GROUPS = _by_sign(_RULES)
_TRIGGER = re.compile("|".join(_pattern(*group, "()") for group in _GROUPS.items()))
_HANDLERS = [handle for rules in _GROUPS.values() for _, handle in rules]
_PLAIN = r"(?:(?:[^\\()\[.|?*+{^$]|\\\W)(?![?*+{]))+"
_LITERAL = re.compile(rf"\\?.\(\?<=(?:\\b)?(?P<behind>{_PLAIN})\)|{_PLAIN}")
_compiled = cache(re.compile)


@cache
def _call_searches() -> tuple[core.Literals, list[str]]:
    """Strings without which no rule for calls can match, and the pattern to try for each."""
    searches = []
    for sign, rules in _by_sign(_CALL_RULES).items():
        needed = {_literal(sign + rest) for rest, _ in rules}
        for literal in needed:
            if not any(other in literal for other in needed - {literal}):
                searches.append((literal, _pattern(sign, rules)))
    return core.Literals([literal for literal, _ in searches]), [each for _, each in searches]


def _literal(pattern: str) -> str:
    """The text that a rule begins with, or that it looks back for after its first character."""
    match = _LITERAL.match(pattern)
    return re.sub(r"\\(.)", r"\1", match["behind"] or match[0]) if match else ""


def _may_hold_calls(text: str) -> bool:
    """Searching for one sign at a time is several times faster than for a set of them."""
    literals, patterns = _call_searches()
    return any(_compiled(patterns[index]).search(text) for index in literals.found_in(text))


def scan(
    text: str, *, cut_off: bool = False, is_tool: Callable[[str], bool] | None = None
) -> list[Segment]:
    """The segments of a reply, in order."""
    length = len(text)
    if length > _LONG:
        if length > MAX_LENGTH:
            raise ParseError("The reply is longer than 16 MiB.", "limit", MAX_LENGTH)
        # Without a toolbox there is no audit, so an answer's quotes needn't be told from its words.
        if not (is_tool or text[0] == "<" or _may_hold_calls(text)):
            return [Segment("words", 0, length)]
    reply = Reply(text, cut_off, is_tool)
    position = turns.stripped_analysis(reply) if text[:8] == "analysis" else 0
    while position < length and (match := _TRIGGER.search(text, position)):
        position = _HANDLERS[(match.lastindex or 0) - 1](reply, match)
        if position >= length:
            break
        if position <= match.start():
            position = match.start() + 1
        elif text[position] != "<" and position == reply.end and reply.segments[-1].calls:
            position = turns.after_calls(reply, position)
    if reply.end < length:
        reply.advance(length)
    if reply.open_reasoning is not None:
        turns.close_reasoning(reply, reply.open_reasoning)
    if reply.loose_header is not None:
        turns.close_turn(reply, reply.loose_header)
    return reply.segments
