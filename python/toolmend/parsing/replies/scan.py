"""One pass over a reply. Each rule consumes its text, so a marker in a string is never seen."""

import json
import re

from toolmend.errors import ParseError
from toolmend.parsing.arguments import MAX_LENGTH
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
from toolmend.parsing.replies.reply import FoundCall, Passage, Reply

_FORMATS = (reasoning, wrappers, tokens, markup, harmony, react, pythonic, plain_json, markdown)
_RULES = [rule for module in _FORMATS for rule in module.RULES]
# An empty group ends each pattern and numbers it. As all begin with a literal, `re` skips prose.
_TRIGGER = re.compile("|".join(f"{pattern}()" for pattern, _ in _RULES))
_SECOND_THOUGHTS = re.compile(
    r"^\W*(?:or|no|wait|actually|oops|sorry)\b|\b(?:alternative(?:ly)?|instead|correct(?:ed|ion))\b",
    re.I,
)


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
    """The calls to run, each once, although a reply may draft a call first or restate it."""
    first_marked = next((i for i, passage in enumerate(passages) if passage.marked), 0)
    passages = passages[first_marked:]
    for passage in passages:
        if passage.error:
            raise passage.error
    if len(passages) == 1 or all(passage.marked for passage in passages):
        return [call for passage in passages for call in passage.calls]

    calls: list[FoundCall] = []
    seen: set[str] = set()
    previous_end = 0
    for passage in passages:
        keys = [json.dumps(call[:2], sort_keys=True) for call in passage.calls]
        new = [
            c
            for c, key in zip(passage.calls, keys, strict=True)
            if passage.marked or key not in seen
        ]
        between = text[previous_end : passage.start]
        if new and calls and not passage.marked and _SECOND_THOUGHTS.search(between):
            raise prose.in_doubt(passage.start)
        calls += new
        seen.update(keys)
        previous_end = passage.end
    return calls
