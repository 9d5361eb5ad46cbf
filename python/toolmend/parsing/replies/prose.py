"""Tells a call that is made from one that is only talked about, by the text around it."""

import re
from enum import Enum
from typing import NamedTuple

from toolmend.errors import ParseError
from toolmend.parsing.replies.reply import Reply

# Looking only this far keeps the scan linear.
_REACH = 240

_MARKUP = re.compile(r"<(?=[^<>]{0,40}(?:[|｜]|(?i:tool|function)))[^<>\n]{1,40}>|```\w*|[`*]")
_LINE_START = re.compile(r"[\s\ufeff\u200b,;#_•-]*(?:\d+[.)]|<(?:response|answer|json)>)?")
_SENTENCE_BREAK = re.compile(r"(?<!e\.g)[.!?]\s+(?=\S)|[\n。]\s*(?=\S)")
_INTENT = re.compile(
    r"\b(?:I['’]ll|I will|I(?:['’]m| am) going to|I need to|let me|let['’]s)\b"
    r"(?! not| never| know| show| explain| illustrate| demonstrate| give)",
    re.I,
)
_NAMES_A_CALL = re.compile(
    r"^\W*(?:action|calling|(?:function|tool) calls?\W*$)|\b(?:the|my) (?:\w+ ){0,2}calls?\b", re.I
)
_DIRECTLY = re.compile(r"\b(?:call(?:ing)?|use|run|invoke|execute|is|are)$", re.I)
_EXAMPLE = re.compile(
    r"""^\W*(?:for\ example|for\ instance|e\.g\.) | \b(?:is|\w+['’]s)\ an\ example\b
    | (?: ^\W*(?:example|usage|syntax)s?(?:\ \w+){0,2}
        | for\ example | for\ instance | e\.g\. | such\ as | 例如 | 比如 | 示例
        | (?:format|syntax|signature)\ is | looks?\ (?:\w+\ )?like\ (?:this|so|the\ following)
        | (?:\bnot|never|n['’]t)\ (?:call|run|execute|send)(?:\ th\w+(?:\ \w+)?|\ it)?
    )\W*$""",
    re.I | re.X,
)
_AWAITS_USER = re.compile(
    r"\b(?:if|once|when|after) you (?:confirm|approve|provide|give|tell)"
    r"|\byou(?:['’]d)? (?:want|like) me to (?:run|call|execute)",
    re.I,
)
_HYPOTHESIS = re.compile(
    r"\b(?:can|could|would|might|if|unless|avoid|skip|without|like|example"
    r"|writes?|wrote|emits?|returned|called|ran|made|was)\b",
    re.I,
)
_ABOUT_CODE = re.compile(
    r"\b(?:in python|snippet|script|program|(?:this|the|following) code)\b"
    r"|\b(?:prints|returns|outputs)\W*$",
    re.I,
)
_CODE_LINE = re.compile(
    r"""[ \t]*(?:(?:import|from)\ [\w.]+(?:\ import\ |\ as\ |,|\s*$)
    | (?:async\ )?(?:def|class|function)\ \w+[(:] | (?:return|const|let|var)\ \w+\s*(?:[=(;]|$)
    | (?:if|elif|else|for|while|with|try|except)\b(?:.{0,200}[=(<>_].{0,200}|\ \w+\ in\ \w+)?:\s*$
    | [\w.\[\]]+\ ?[-+*]?=\ ?[^\s=] | >>> | \ \#\
    | .{0,200}\)\ ?\{\s*$ | (?:print|return)\b[(\ ])""",
    re.X | re.M,
)
_LINE_END = re.compile(r"[ \t`*;]*(?:[.。][ \t]*)?(?:[\r\n<]|\#|//|\Z)")
_NEW_SENTENCE = re.compile(r"[`*]*(?:[.!]\s|。| +(?:[-–—] |\(?[A-Z][a-z' ])|\s*[\u3400-\u9fff])")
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
        return bool(_INTENT.search(self.sentence) or _NAMES_A_CALL.search(self.sentence))

    @property
    def shows(self) -> bool:
        """It introduces an example, or a call that awaits the user's word."""
        sentence = self.sentence
        if not sentence:
            return self.after_example
        if _AWAITS_USER.search(sentence) and not sentence.endswith("."):
            return True
        if sentence[-1] in ".!?。！？":
            return sentence.endswith("e.g.")
        # The line before a call leads on to it with a colon, or as a heading.
        if self.edge is Edge.LINE and sentence[-1] not in ":：," and sentence.count(" ") > 2:
            return False
        return bool(_EXAMPLE.search(sentence)) and not _INTENT.search(sentence)

    @property
    def announces_directly(self) -> bool:
        """The call is the object of its verb: "I'll call ..."."""
        return self.announces and bool(_DIRECTLY.search(self.sentence))

    @property
    def is_hypothetical(self) -> bool:
        """It runs on into the call, and says what could be or has been called."""
        return not self.apart and bool(_HYPOTHESIS.search(self.sentence))

    @property
    def introduces_code(self) -> bool:
        return bool(_ABOUT_CODE.search(self.sentence)) and not self.announces


def lead(reply: Reply, start: int) -> Lead:
    before = _MARKUP.sub("", reply.text[max(reply.prose_start, start - _REACH) : start])
    prose = before.rstrip()
    if not prose:
        return Lead(Edge.LINE, after_example=reply.after_example)

    if "\n" in before[len(prose) :] or _LINE_START.fullmatch(prose.rpartition("\n")[2]):
        edge = Edge.LINE
    elif prose[-1] in ".!?:。！？：…":
        edge = Edge.SENTENCE
    else:
        edge = Edge.CODE if prose[-1] in "=([{\"'“>+" else Edge.WORDS
    return Lead(edge, _SENTENCE_BREAK.split(prose)[-1])


def trail(text: str, end: int) -> Edge:
    """What comes after a call."""
    if _LINE_END.match(text, end):
        return Edge.LINE
    if _NEW_SENTENCE.match(text, end):
        return Edge.SENTENCE
    return Edge.WORDS if _MORE_WORDS.match(text, end) else Edge.CODE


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
