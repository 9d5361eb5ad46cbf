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
    r"(?<=</s>)<s>",
    r"<\?xml[^<>\n]{0,80}>",
)
TOKEN = re.compile("|".join(_TOKENS))
_SIGNS = (
    r"\d{1,3}(?:[.)](?=\s|\Z)|、)",  # numbering
    r"\\n|(?<!-)->|=>",
    r"""[-,;.+&*_\\()\[\]{}"'`，；、。•→\ufeff\u200b]""",  # separators, brackets and emphasis
    r"and\b|then\b|json\b",
    r"(?:(?<![^\n])|>>>)all\n",  # Functionary's recipient of text
    r"Obs(?:erv?(?:at?(?:io?n?)?)?)?\s*\Z",  # what a stop sequence left of "Observation:"
)
_FILLER = re.compile(rf"\s*(?:(?:(?=[<\[\]t])(?:{TOKEN.pattern})|{'|'.join(_SIGNS)})\s*)*")


def filler_end(text: str, start: int, end: int) -> int:
    """Where the first word between `start` and `end` begins; `end` if there is none."""
    match = _FILLER.match(text, start, end)
    return match.end() if match else start
