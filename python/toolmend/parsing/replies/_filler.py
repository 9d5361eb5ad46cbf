"""The text that doesn't count as words. All that isn't listed here does."""

import re

from toolmend.parsing.markers import ANSWER_OPENERS, END_MARKERS
from toolmend.parsing.replies._formats import CLOSER

_TOKENS = (
    *map(re.escape, END_MARKERS + ANSWER_OPENERS),
    CLOSER,
    r"<\|(?:im_start|start_header_id|end_header_id|header_start|header_end|assistant|im_sep)\|>"
    r"(?:assistant\b)?",
    r"<\|(?:START_OF_TURN|CHATBOT)_TOKEN\|>",
    # The end tokens of families that aren't listed.
    r"<[|｜]?(?:\w{1,16}[:_])?(?i:eo[st]|end[_▁ ]?of[_▁ ]?(?:turn|text|sentence|message))"
    r"(?::\w{1,16})?[|｜]?>",
    r"<\|channel\|>(?:commentary|analysis)? ?(?:<\|message\|>)?",
    r"</?(?:response|json|tools?|function)>",
    r"(?<=</s>)<s>|<(?:bos|pad|bot_end|extra_id_\d{1,3})>|<start_of_turn>model\b",
    r"<\?xml[^<>\n]{0,80}>",
)
TOKEN = re.compile("|".join(_TOKENS))
_SIGNS = (
    r"\d{1,3}(?:[.)](?=\s|\Z)|、)",  # numbering
    r"\\n|(?<!-)->|=>",
    r"={3,}|#{3,}(?=[ \t\r]*\n)",  # rules
    # Separators, brackets and emphasis, but not SQL's comment sign or the box of a to-do list.
    r"""(?!(?<!-)-- |\[ \] )[-,;.+&*_\\()\[\]{}"'`，；、。•→\ufeff\u200b]""",
    r"and\b|then\b|json\b",
    r"(?:(?<![^\n])|>>>)all\n",  # Functionary's recipient of text
    r"Obs(?:erv?(?:at?(?:io?n?)?)?)?\s*\Z",  # what a stop sequence left of "Observation:"
)
# A reply may open with the header of its own turn.
_OWN_HEADER = r"\A\s*(?:[Aa]ssistant(?::|\r?\n)|### Response:)"
_FILLER = re.compile(
    rf"(?:{_OWN_HEADER}|)\s*(?:(?:(?=[<\[\]t])(?:{TOKEN.pattern})|{'|'.join(_SIGNS)})\s*)*"
)


def filler_end(text: str, start: int, end: int) -> int:
    """Where the first word between `start` and `end` begins; `end` if there is none."""
    match = _FILLER.match(text, start, end)
    return match.end() if match else start
