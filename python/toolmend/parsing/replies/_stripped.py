"""What is left of a format once the server has stripped its special tokens."""

import re

from toolmend.parsing.replies import _marked as marked
from toolmend.parsing.replies import _plain_json as plain_json
from toolmend.parsing.replies import _tokens as tokens
from toolmend.parsing.replies._reply import NAME, Reply, Rule, skip

_ANALYSIS = re.compile(r"analysis[A-Z].*?(?=assistant(?:commentary|analysis)? to=|\Z)", re.S)
# Gemma's, harmony's or Kimi's prefix; the name; Kimi's, harmony's or Mistral's suffix.
_HEADER = re.compile(
    r"[\s,;]*(?P<prefix>call:|functions\."
    r"|(?:assistant)?(?:commentary|analysis)? ?to=(?:functions\.)?)?"
    rf"(?P<name>{NAME}?)(?(prefix)(?::\d+| json| code)?|(?P<args>\[ARGS\])?)"
)
_FIRST_KEY = re.compile(r'\{\s*"[^"\n]{1,100}"\s*:')
_LONGEST_HEADER = 260

_read = marked.handler(
    lambda reply, header: tokens.named_call(reply, header["name"], header.start(), header.end())
)


def after_analysis(text: str) -> int:
    """The end of harmony's reasoning in `analysisWe need...assistantcommentary to=...`."""
    return skip(_ANALYSIS, text, 0)


def _at_brace(reply: Reply, brace: re.Match[str]) -> int:
    """A name that starts a line or follows a call, and touches its arguments."""
    text, position = reply.text, brace.start()
    start = position - len(reply.prose_before(position, _LONGEST_HEADER).rpartition("\n")[2])
    if header := _HEADER.fullmatch(text, start, position):
        in_row = reply.passages and start - reply.passages[-1].end < 2
        is_like_a_call = "_" in header["name"] and _FIRST_KEY.match(text, position)
        if header["prefix"] or header["args"] or is_like_a_call or in_row:
            return _read(reply, header)
    return plain_json.unmarked(reply, brace)


RULES: list[Rule] = [(r"\{(?<=[\w\]]\{)", _at_brace)]
