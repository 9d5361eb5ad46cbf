"""One pass over a reply. Each rule consumes its text, so a marker in a string is never seen."""

import re

from toolmend.errors import ParseError
from toolmend.parsing.arguments import MAX_LENGTH
from toolmend.parsing.arguments import _spelling as spelling
from toolmend.parsing.replies import (
    harmony,
    markdown,
    markup,
    plain_json,
    prose,
    pythonic,
    react,
    reasoning,
    tokens,
    wrappers,
)
from toolmend.parsing.replies.reply import FoundCall, Passage, Reply, skip, unclear

_FORMATS = (reasoning, wrappers, tokens, markup, harmony, react, pythonic, plain_json, markdown)
_RULES = [rule for module in _FORMATS for rule in module.RULES]
# An empty group ends each pattern and numbers it. As all begin with a literal, `re` skips prose.
_TRIGGER = re.compile("|".join(f"{pattern}()" for pattern, _ in _RULES))
_SECOND_THOUGHTS = re.compile(
    r"(?:^|[.!?] )[ *]{0,4}(?:(?:or|actually|oops|sorry|otherwise)\b|(?:no|wait)[,.!])"
    r"|\b(?:alternatively|instead|correction|correct(?:ed)? (?:\w+ )?(?:call|version))\b",
    re.I | re.M,
)
_BLANKS = re.compile(r"\s{0,20}")
_OWN_RESULT = re.compile(rf"^[ *#>\[-]{{0,8}}{react.RESULT_LABEL}", re.M)


def scan(text: str, *, cut_off: bool = False) -> list[Passage]:
    """The passages of a reply that are meant as calls, readable or not."""
    if len(text) > MAX_LENGTH:
        raise ParseError("The reply is longer than 16 MiB.", "limit", MAX_LENGTH)
    reply, position = Reply(text, cut_off=cut_off), 0
    while match := _TRIGGER.search(text, position):
        _, handle = _RULES[(match.lastindex or 0) - 1]
        position = max(handle(reply, match), match.end())
    return reply.passages


def meant_calls(text: str, passages: list[Passage]) -> list[FoundCall]:
    """The calls to run, each once, although a reply may draft, restate or revise them."""
    if any(passage.marked for passage in passages):
        passages = _without_narration(text, passages)
    for passage in passages:
        if passage.error:
            raise passage.error
    if len(passages) < 2:
        return list(passages[0].calls) if passages else []

    calls: list[FoundCall] = []
    seen: set[str] = set()
    previous_end = 0
    for passage in passages:
        new = list(passage.calls)
        if not passages[0].marked:
            new = [call for call in new if spelling(call[:2]) not in seen]
            seen.update(spelling(call[:2]) for call in new)
        if calls and new:
            between = text[previous_end : passage.start]
            if _OWN_RESULT.search(between):
                raise unclear("It follows a result that no tool gave; wait for it", passage.start)
            if not passage.marked and _SECOND_THOUGHTS.search(between):
                raise prose.in_doubt(passage.start)
        calls += new
        previous_end = passage.end
    return calls


def _without_narration(text: str, passages: list[Passage]) -> list[Passage]:
    """A model that marks its calls means no others, unless it left out one marker in a row."""
    kept: list[Passage] = []
    for passage in passages:
        in_row = kept and skip(_BLANKS, text, kept[-1].end) == passage.start
        is_cut = kept and passage.error and passage.error.kind == "truncated"
        if passage.marked or in_row or is_cut:
            kept.append(passage)
    return kept
