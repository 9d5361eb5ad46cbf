"""The parts of a reply that hold no calls: reasoning, and made-up results or turns."""

import re

from toolmend.parsing.replies import _prose as prose
from toolmend.parsing.replies._reply import Reply, Rule

_NAMES = (
    "(?i:think(?:ing)?|seed:think|thought|reasoning|reflection|analysis|plan|scratch_?pad"
    "|inner_monologue)"
)
_ODD_PAIRS = {
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel>": "<channel|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
}
_OPENERS = [f"<{_NAMES}>", *map(re.escape, _ODD_PAIRS)]
_CLOSERS = [f"</{_NAMES}>", *map(re.escape, _ODD_PAIRS.values())]
TAG = "|".join(_OPENERS + _CLOSERS)
_TAG = re.compile(f"{'|'.join(_OPENERS)}|(?P<closer>{'|'.join(_CLOSERS)})")
_NOTHING_MORE = re.compile(r"\s*\Z")
_IN_SENTENCE = re.compile(r"(?<=\w )\S{1,20} tags?\b")
_RESULTS = [
    r"<(?:tool|function)_(?:response|result|output)s?>",
    r"<\|(?:tool_response\|?|observation\||im_start\|>(?:user|tool)|im_system\|)>?",
    r"<\|(?:start_header_id|header_start)\|>(?:ipython|tool|user)",
    r"<[|｜](?:tool[▁_]outputs?[▁_]begin|User)[|｜]>",
    r"<start_function_response>",
    r"<\|START_TOOL_RESULT\|>",
    r"\[TOOL_RESULTS?\]",
]
_TURNS = [
    r"<(?:start_of_turn>user|\|turn>user|\|user\|>|\|im_user\|>|observation>)",
    r"\[INST\]",
    r"U(?<![^\n]U)(?:ser|SER):",
    r"H(?<![^\n]H)uman:",
]


def abandon(reply: Reply, position: int) -> int:
    """Gives up the rest of the reply, unless all so far turns out to have been reasoning."""
    text = reply.text
    tag = None if reply.has_reasoned else _TAG.search(text, position)
    if not tag or not tag["closer"]:
        return len(text)
    # Within a line, the tag may as well be part of an argument.
    stands_out = text[tag.start() - 1] == "\n" or text.startswith(("\n", "\r", "<"), tag.end())
    return tag.start() if stands_out else len(text)


def _block(reply: Reply, opener: re.Match[str]) -> int:
    if _IN_SENTENCE.match(reply.text, opener.start()):
        return opener.end()
    reply.has_reasoned = True
    closer = _ODD_PAIRS.get(opener[0]) or "</" + opener[0][1:]
    end = reply.text.find(closer, opener.end())
    return len(reply.text) if end < 0 else reply.resume(end + len(closer))


def _lone_closer(reply: Reply, closer: re.Match[str]) -> int:
    """Many chat templates open the block in the prompt, so the reply only closes it."""
    is_stray = reply.has_reasoned and _NOTHING_MORE.match(reply.text, closer.end())
    if is_stray or _IN_SENTENCE.match(reply.text, closer.start()):
        return closer.end()
    reply.passages.clear()
    reply.has_reasoned, reply.observed = True, False
    return reply.resume(closer.end())


def _result(reply: Reply, marker: re.Match[str]) -> int:
    is_invented = reply.passages or prose.lead(reply, marker.start()).apart
    return len(reply.text) if is_invented else marker.end()


def _next_turn(reply: Reply, label: re.Match[str]) -> int:
    """Before any call, these may only repeat the prompt."""
    is_invented = reply.passages and prose.lead(reply, label.start()).edge is not prose.Edge.WORDS
    return abandon(reply, label.end()) if is_invented else label.end()


RULES: list[Rule] = [
    *((opener, _block) for opener in _OPENERS),
    *((closer, _lone_closer) for closer in _CLOSERS),
    *((marker, _result) for marker in _RESULTS),
    *((label, _next_turn) for label in _TURNS),
]
