"""The reasons to doubt that a reply's calls are meant: its structure, and the conversation."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Protocol

from toolmend.parsing.replies._formats import OPENER, TOKEN
from toolmend.parsing.replies._phrases import disclaims, retracts, takes_back
from toolmend.parsing.replies._reply import WORD_KINDS, FoundCall, Reply, Segment, identify, skip
from toolmend.parsing.replies._scan import scan

_REACH = 400
_NUMBERING = r"\s*\n[ \t]*\d{1,3}[.)]\Z"
_ENCLOSING = r"""[\s*]*(?:["').。]|`(?!``))"""
_STOPS = (".", "。", "।")
_QUOTE_OPENERS = ("\n\n    ", "\n\n\t", "<!--", "<!-- ", "<!--\n", "/* ", "/*\n")
_EARLIER_PARAGRAPHS = r"(?s).*\n[ \t\r]*\n(?=\W{0,20}\w)"
# Inline code is matched to be passed over. In an address, a word follows the mark.
_QUESTION = r"`[^`\n]*`|(\?(?![\w=&.])|[？؟¿՞]|(?<=[ά-ώ])[;\u037e]|[吗嗎](?!\w))"
_GARBLED = r"<function=[\w.-]+[ {(]|\}/?>\s*(?:</|```)"
_MARKED_BLOCK = rf"[\w-]*\s*(?:Action:|{OPENER})"

_LAYOUT = r"\\+[nrt]?|\s+"
_PLAIN_WORD = r"[A-Za-z0-9]+"
_CALL_START = re.compile(r"[<\[{]|Action|to=")
_MOST_TRIED = 8


class Earlier(Protocol):
    """The conversation before a reply. Each method gives texts lazily, the newest first."""

    def read_results(self) -> Iterable[str]:
        """Gives the tools' results."""

    def read_user_texts(self) -> Iterable[str]:
        """Gives the user's messages."""

    def read_examples(self) -> Iterable[str]:
        """Gives the system messages, and the model's own replies whose calls then ran."""


def find_doubt(reply: Reply, found: list[Segment], earlier: Earlier | None) -> str | None:
    """Says why the calls of the segments `found` may be only talked about; None if they aren't."""
    text, first = reply.text, found[0].start
    lead = thought = None
    lead_start = 0
    for segment in reply.segments:
        kind, start, end = segment.kind, segment.start, segment.end
        if kind in WORD_KINDS:
            if start > first:
                return "there are words between or after the calls"
            lead, lead_start = segment, thought.end if thought else 0
        elif kind == "reasoning":
            if start < first:
                thought = segment
            elif takes_back(text[start:end], is_last=start > found[-1].start):
                return "the thought after it may take it back"
        elif kind == "open_reasoning":
            return "it stands in reasoning that is not closed"
        elif kind == "invented" and start < first:
            return "it follows a result or turn that was made up"
        elif kind == "next_turn" and retracts(text[start:end]):
            return "the text after it takes it back"
    if lead:
        words = text[lead_start : lead.end]
        is_adjacent = lead.kind == "quote" and first - lead.end < 2
        if is_adjacent and words.rpartition("\n")[2].lstrip().startswith(">"):
            return "it may be part of a quote"
        return _find_doubt_after_words(reply, found, words, earlier)
    # Nothing ends a thought, so a bare call after it may be a part of it.
    if thought and found[0].kind != "marked" and text.startswith("Thought", thought.start):
        return _find_disclaimer(text[thought.start : thought.end])
    return None


def _find_doubt_after_words(
    reply: Reply, found: list[Segment], words: str, earlier: Earlier | None
) -> str | None:
    if "<" in words:
        words = re.sub(TOKEN, "", words)
    if words.endswith(_QUOTE_OPENERS):
        return "it may be part of a quote"
    words = words.rstrip(" \t\r\n*_-•")
    if words[-2:-1].isdigit():
        words = words[:-_REACH] + re.sub(_NUMBERING, "", words[-_REACH:])
    for segment in found:
        if segment.fence is not None and not _is_vouched_for(reply, found, earlier):
            return "it stands in a code block after words"
        if segment.kind != "marked" and not (segment.kind == "list" and words.endswith(_STOPS)):
            return "it follows words"
    if reply.sees(_ENCLOSING, found[-1].end):
        return "it is part of a sentence"
    if words.endswith("```"):
        return None
    may_ask = "?" in words or not words.isascii()
    if may_ask and any(re.findall(_QUESTION, words[skip(_EARLIER_PARAGRAPHS, words) :])):
        return "it follows a question"
    return _find_disclaimer(words)


def _find_disclaimer(words: str) -> str | None:
    if disclaims(words[-_REACH:]):
        return "the words before it may only offer or show it"
    return None


def _is_vouched_for(reply: Reply, found: list[Segment], earlier: Earlier | None) -> bool:
    """Whether there is one marked call, and the conversation shows such a call in a code block."""
    segment = found[0]
    if not earlier or len(found) > 1 or len(segment.calls) > 1 or segment.kind != "marked":
        return False
    # What is vouched for is a form, so the call must keep to it.
    if any(call.repairs for call in segment.calls) or reply.find(_GARBLED, segment.start):
        return False
    # Every second piece between fences is a block's content.
    blocks = (block for example in earlier.read_examples() for block in example.split("```")[1::2])
    return any(re.match(_MARKED_BLOCK, block) for block in blocks)


def is_copied(reply: str, calls: Sequence[FoundCall], texts: Iterable[str]) -> bool:
    """Whether a text holds one of the calls. Nearly all texts fail a search for the name."""
    by_name: dict[str, list[FoundCall]] = {}
    for call in calls:
        by_name.setdefault(call.name, []).append(call)
    for text in texts:
        for name, namesakes in by_name.items():
            is_called = name in text and _compile_called_name(name).search(text)
            if is_called and _holds_call(text, namesakes, reply):
                return True
    return False


@lru_cache(maxsize=256)
def _compile_called_name(name: str) -> re.Pattern[str]:
    """Compiles a search for `name` where some format's arguments, or its end, follow it."""
    return re.compile(
        rf"""{re.escape(name)}(?=\s*(?:[({{<\["'>\\/]|```|json|\w+=|\W*Action)|:\d)"""
    )


def _holds_call(text: str, namesakes: list[FoundCall], reply: str) -> bool:
    """Whether a text holds a call word for word, however it is laid out, or equal once parsed."""
    calls = [call for call in namesakes if all(word in text for word in _list_words(call))]
    if not calls:
        return False
    written, squeezed = [reply[call.start : call.end] for call in calls], re.sub(_LAYOUT, "", text)
    if any(re.sub(_LAYOUT, "", each) in squeezed for each in written):
        return True
    identities, reach = set(map(identify, calls)), 2 * max(map(len, written)) + _REACH
    for segment in _scan_around(text, calls[0].name, reach):
        for call in segment.calls:
            # Prose names a function as `f()`.
            if (call.arguments or segment.kind == "marked") and identify(call) in identities:
                return True
    return False


def _list_words(call: FoundCall) -> list[str]:
    strings = (value for value in call.arguments.values() if isinstance(value, str))
    strings = (text for text in strings if text.lower() not in ("true", "false", "none", "null"))
    return re.findall(_PLAIN_WORD, " ".join([*call.arguments, *strings])[:_REACH])


def _scan_around(text: str, name: str, reach: int) -> Iterator[Segment]:
    """Reads from each place where a call of `name` may start, which leaves out what quotes it."""
    # A result may hold the call in a JSON string.
    for spelling in {text, text.replace('\\"', '"').replace("\\n", "\n")}:
        tried = 0
        for called in _compile_called_name(name).finditer(spelling):
            starts = _CALL_START.finditer(
                spelling, max(called.start() - reach, tried), called.start()
            )
            tried = called.end()
            for start in [*starts, called][-_MOST_TRIED:]:
                piece = spelling[start.start() : tried + reach]
                yield from scan(piece, is_tool=name.__eq__).segments
