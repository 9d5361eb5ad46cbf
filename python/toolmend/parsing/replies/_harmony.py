"""OpenAI's harmony: messages with a header each, of which those with a recipient are calls."""

import re

from toolmend.parsing.replies import _marked as marked
from toolmend.parsing.replies import _tokens as tokens
from toolmend.parsing.replies._reply import NAME, Calls, Reply, Rule, cut_short, word_rule

_HEADER = re.compile(r"[^{\n]{0,400}?(?:\n?<\|message\|>|(?=\{)|(?P<cut>\Z))")
_RECIPIENT = re.compile(rf"\bto=(?:functions\.)?({NAME})")
_OTHER_SPEAKER = re.compile(r"<\|start\|>(?!assistant)|.*\bto=assistant\b")
_MESSAGE_END = re.compile(r"<\|(?:end|return)\|>|(?=<\|(?:start|channel)\|>)|\Z")


def _message(reply: Reply, opener: re.Match[str]) -> Calls:
    text, start = reply.text, opener.start()
    header = _HEADER.match(text, start)
    if not header:
        if _RECIPIENT.search(text, start, start + 100):
            raise reply.expected("<|message|> and the arguments", opener.end())
        return [], opener.end()
    if _OTHER_SPEAKER.match(header[0]):
        return [], len(text)
    if recipient := _RECIPIENT.search(header[0]):
        if header["cut"] is not None:
            raise cut_short(text)
        return tokens.named_call(reply, recipient[1], start, header.end())
    end = next(_MESSAGE_END.finditer(text, header.end())).end()
    return [], reply.resume(end)


_read = marked.handler(_message)
RULES: list[Rule] = [
    (r"<\|(?:start|channel)\|>", _read),
    # The prompt ends with "<|start|>assistant", so a reply may begin inside the header.
    word_rule("to", "=", _read, then=rf"{NAME}(?: json| code)? ?<\|"),
]
