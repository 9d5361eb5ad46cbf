"""Tells a call that is made from one that is only talked about, by the text around it."""

import re
from enum import Enum
from typing import NamedTuple

from toolmend.errors import ParseError
from toolmend.parsing.replies.reply import Reply

# Looking only this far keeps the scan linear.
_REACH = 240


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
    shows: bool = False
    """It introduces an example."""

    @property
    def apart(self) -> bool:
        return self.edge in (Edge.LINE, Edge.SENTENCE)

    @property
    def announces(self) -> bool:
        """It says that a call is being made."""
        return bool(_INTENT.search(self.sentence) or _NAMES_A_CALL.search(self.sentence))


_OPENING_MARKUP = re.compile(
    r"(?:<(?=[^<>]*(?:[|｜]|tool|function|call))[^<>\n]{1,40}>|```\w*|[`*])\Z", re.I
)
_LINE_START = re.compile(r"[\s\ufeff\u200b,;#*_•-]*(?:\d+[.)])?")
_SENTENCE_BREAK = re.compile(r"(?<!e\.g)[.!?]\s+(?=\S)|[\n。]\s*(?=\S)")
_INTENT = re.compile(
    r"\b(?:I['’]ll|I will|I(?:['’]m| am) going to|I need to|let me|let['’]s)\b"
    r"(?! not| never| show| explain| illustrate| demonstrate| give)",
    re.I,
)
_NAMES_A_CALL = re.compile(r"^\W*(?:action|calling)\b|\b(?:function|tool|the) calls?\b", re.I)
_EXAMPLE = re.compile(
    r"""^\W*(?:for\ example|for\ instance|e\.g\.|examples?\b|usage\b|syntax\b)
    | (?:for\ example|for\ instance|e\.g\.|such\ as|(?:format|syntax|signature)\ is
        |\b(?:prints|returns|outputs)|例如|比如|示例)\W*$
    | \ban\ example(?:\W*$|\ of\b|\ \w+\W*$) | \blooks?\ (?:\w+\ )?like\ (?:this|so|the\ following)
    | \b(?:not|never|\w+n['’]t)\ (?:\w+\ )?(?:call|run|execute|send)\b""",
    re.I | re.X,
)
_CONDITION = re.compile(r"\b(?:if|once|when|after) you (?:confirm|approve|provide|give|tell)", re.I)
_HYPOTHESIS = re.compile(
    r"\b(?:you|could|would|might|like|example|writes?|wrote|emits?|returned|called|ran)\b", re.I
)
_ABOUT_CODE = re.compile(
    r"\bin python\b|\b(?:snippet|script|program|(?:this|the|following) code)\b", re.I
)
_CODE_LINE = re.compile(
    r"""[ \t]*(?:(?:import|from)\ [\w.]+(?:\ import\ |\ as\ |,|\s*$)
    | (?:async\ )?(?:def|class|function)\ \w+[(:] | (?:return|const|let|var)\ \w+\s*(?:[=(;]|$)
    | (?:if|elif|else|for|while|with|try|except)\b(?:.{0,200}[=(<>_].{0,200}|\ \w+\ in\ \w+)?:\s*$
    | [\w.\[\]]+\ ?[-+*]?=\ ?[^\s=] | >>> | .{0,200}\)\ ?\{\s*$ | (?:print|return)\b[(\ ])""",
    re.X | re.M,
)
_LINE_END = re.compile(r"[ \t`*;]*(?:[.。][ \t]*)?(?:[\r\n<]|\#|//|\Z)")
_NEW_SENTENCE = re.compile(r"[`*]*(?:[.!]\s|。| +(?:[-–—] |\(?[A-Z][a-z' ])|\s*[\u3400-\u9fff])")
_MORE_WORDS = re.compile(r"[`*]*[,:]? +\w")


def lead(reply: Reply, start: int) -> Lead:
    before = reply.text[max(reply.prose_start, start - _REACH) : start]
    prose = before.rstrip()
    while prose.endswith((">", "`", "*")) or "```" in prose[-20:]:
        markup = _OPENING_MARKUP.search(prose, max(0, len(prose) - 42))
        if not markup:
            break
        prose = prose[: markup.start()].rstrip()
    if not prose:
        return Lead(Edge.LINE, shows=reply.after_example)

    if "\n" in before[len(prose) :] or _LINE_START.fullmatch(prose.rpartition("\n")[2]):
        edge = Edge.LINE
    elif prose[-1] in ".!?:。！？：…":
        edge = Edge.SENTENCE
    else:
        edge = Edge.CODE if prose[-1] in "=([{\"'“>+" else Edge.WORDS
    sentence = _SENTENCE_BREAK.split(prose)[-1]
    leads_on = sentence[-1] not in ".!?。！？" or sentence.endswith("e.g.")
    shows = leads_on and bool(
        _CONDITION.search(sentence) or (_EXAMPLE.search(sentence) and not _INTENT.search(sentence))
    )
    return Lead(edge, sentence, shows)


def trail(text: str, end: int) -> Edge:
    """What comes after a call."""
    if _LINE_END.match(text, end):
        return Edge.LINE
    if _NEW_SENTENCE.match(text, end):
        return Edge.SENTENCE
    return Edge.WORDS if _MORE_WORDS.match(text, end) else Edge.CODE


def is_hypothetical(before: Lead) -> bool:
    return bool(_HYPOTHESIS.search(before.sentence))


def introduces_code(before: Lead) -> bool:
    return bool(_ABOUT_CODE.search(before.sentence)) and not before.announces


def in_program(reply: Reply, start: int, end: int) -> bool:
    """Whether the nearest text before or after is a line of source code."""
    text = reply.text
    before = text[max(reply.prose_start, start - _REACH) : start].rstrip().rpartition("\n")[2]
    after = text[end : end + _REACH].partition("\n")[2].lstrip()
    return bool(_CODE_LINE.match(before) or _CODE_LINE.match(after))


def in_doubt(start: int) -> ParseError:
    message = (
        f"It is unclear whether the tool call at character {start} is meant to run. "
        "Write only the calls to run, on lines of their own."
    )
    return ParseError(message, "ambiguous", start)
