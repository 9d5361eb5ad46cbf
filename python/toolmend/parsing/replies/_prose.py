"""Tells a call that is made from one that is only talked about, by the text around it."""

import re
import unicodedata
from enum import Enum
from typing import NamedTuple

from toolmend.parsing.replies import _wording as wording
from toolmend.parsing.replies._reply import Reply, skip

# Looking only this far keeps the scan linear.
_REACH = 240

_MARKUP = re.compile(r"<(?=[^<>]{0,40}(?:[|｜]|(?i:tool|function)))[^<>\n]{1,40}>|```\w*|`|\*")
_LINE_START = re.compile(
    r"[\s\ufeff\u200b,;#_•→-]*(?:\d+[.)]|<(?:response|answer|json|code)>|json)?"
)
_BULLET = re.compile(r"\s*(?:[•-]|1[.)])")
_EARLIER_SENTENCES = re.compile(r".*(?:[.!?](?<!e\.g.)\s|。(?=.))\s*|\s*")
_CODE_LINE = re.compile(
    r"""[ \t]*(?:(?:import|from)\ [\w.]+(?:\ import\ |\ as\ |,|\s*$)
    | (?:async\ )?(?:def|class|function)\ \w+[(:] | (?:return|const|let|var)\ \w+\s*(?:[=(;]|$)
    | (?:if|elif|else|for|while|with|try|except)\b(?:.{0,200}[=(<>_].{0,200}|\ \w+\ in\ \w+)?:\s*$
    | [\w.\[\]]+\ ?[-+*]?=\ ?[^\s=] | >>> | File\ .+,\ line\ \d
    | .{0,200}\)\ ?\{\s*$ | (?:print|return)\b[(\ ])""",
    re.X | re.M,
)
_LINE_END = re.compile(r"[ \t`*;]*(?:[.。…]+[ \t]*)?(?:[\r\n<#]|//|\[[A-Z_]{4,}\]|\Z)")
_NEW_SENTENCE = re.compile(
    r"[`*]*(?:[.!]\s|。| +(?:[-–—] |\([A-Za-z][a-z]|[A-Z][a-z' ])|\s*[\u3400-\u9fff])"
)
_MORE_WORDS = re.compile(r"[`*]*[,:]? +\w")


class Edge(Enum):
    """What lies on one side of a call."""

    LINE = "the start or end of a line"
    SENTENCE = "the start or end of a sentence"
    WORDS = "more of the same sentence"
    CODE = "an operator, quote or bracket"


class Lead(NamedTuple):
    """What comes before a call."""

    edge: Edge
    sentence: str = ""
    after_example: bool = False

    @property
    def apart(self) -> bool:
        return self.edge in (Edge.LINE, Edge.SENTENCE)

    @property
    def announces(self) -> bool:
        """It says that a call is being made."""
        return self._says(wording.INTENT) or self._says(wording.THE_CALL)

    @property
    def shows(self) -> bool:
        """It introduces an example, or a call that awaits the user's word."""
        if not self.sentence:
            return self.after_example
        if self.sentence.startswith("Thought"):  # An agent's thought is not said to the user.
            return False
        if not self.sentence.endswith(".") and self._says(wording.AWAITS_USER):
            return True
        if not self._leads_on:
            return self._says(wording.EXAMPLE_FOLLOWS)
        if self._says(wording.LOOKS_LIKE) and not self.announces:
            return True
        if self._says(wording.INTENT):
            return False
        return self._says(wording.EXAMPLE) or self._says(wording.EXAMPLE_FOLLOWS)

    @property
    def disowns(self) -> bool:
        """It shows a call or reports one, which is reason enough where no marker says otherwise."""
        if self._says(wording.REPORT) and self._leads_on and not self._says(wording.INTENT):
            return True
        return self.shows

    @property
    def hedges(self) -> bool:
        return self._says(wording.HEDGE)

    @property
    def takes_call(self) -> bool:
        """The call is the object of its verb: "I'll call ..."."""
        return self._says(wording.CALL_AS_OBJECT)

    @property
    def is_hypothetical(self) -> bool:
        """It runs on into the call, and says what could be or has been called."""
        return not self.apart and self._says(wording.HYPOTHESIS)

    @property
    def introduces_code(self) -> bool:
        return self._says(wording.ABOUT_CODE) and not self.announces

    @property
    def _leads_on(self) -> bool:
        """It is unfinished without the call: it runs into it, ends in a colon or is a heading."""
        last = self.sentence[-1]
        if last in ".!?。！？":
            return False
        return self.edge is not Edge.LINE or last in ":：," or self.sentence.count(" ") <= 2

    def _says(self, phrases: re.Pattern[str]) -> bool:
        return bool(self.sentence and phrases.search(self.sentence))


_NOTHING = Lead(Edge.LINE)
_MORE_OF_EXAMPLE = Lead(Edge.LINE, after_example=True)


def lead(reply: Reply, start: int) -> Lead:
    before = reply.prose_before(start, _REACH)
    before = before and _MARKUP.sub("", before)
    prose = before.rstrip()
    if not prose:
        return _MORE_OF_EXAMPLE if reply.after_example else _NOTHING

    line = prose.rpartition("\n")[2]
    if "\n" in before[len(prose) :] or _LINE_START.fullmatch(line):
        edge = Edge.LINE
    elif line[-1] in ".!?:。！？：…" or unicodedata.category(line[-1]) == "So":  # So: an emoji
        edge = Edge.SENTENCE
    else:
        edge = Edge.CODE if line[-1] in "=([{\"'“>+" else Edge.WORDS
    if _BULLET.fullmatch(line):  # What introduces a list introduces its first item.
        line = prose[: -len(line)].rstrip().rpartition("\n")[2]
    return Lead(edge, line[skip(_EARLIER_SENTENCES, line, 0) :])


def trail(text: str, end: int) -> Edge:
    """What comes after a call."""
    if _LINE_END.match(text, end):
        return Edge.LINE
    if _NEW_SENTENCE.match(text, end):
        return Edge.SENTENCE
    return Edge.WORDS if _MORE_WORDS.match(text, end) else Edge.CODE


def in_program(reply: Reply, start: int, end: int) -> bool:
    """Whether the nearest text before or after is a line of source code."""
    before = reply.prose_before(start, _REACH).rstrip().rpartition("\n")[2]
    after = reply.text[end : end + _REACH].partition("\n")[2].lstrip()
    return bool(_CODE_LINE.match(before) or _CODE_LINE.match(after))


def mentions(reply: Reply, start: int, phrases: re.Pattern[str]) -> bool:
    """Whether one of the phrases is in the last few paragraphs before `start`."""
    return bool(phrases.search(reply.text, max(0, start - 4 * _REACH), start))
