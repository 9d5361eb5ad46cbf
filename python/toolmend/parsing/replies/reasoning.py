"""The parts of a reply that hold no calls: reasoning, and tool results that the model made up."""

import re

from toolmend.parsing.replies import prose
from toolmend.parsing.replies.reply import Reply, Rule

_TAGS = ["think", "thinking", "thought", "reasoning", "reflection", "scratchpad", "scratch_pad"]
_CLOSERS = {
    **{f"<{tag}>": f"</{tag}>" for tag in [*_TAGS, "seed:think", "THINK", "Thought"]},
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel>": "<channel|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
}
TAG = "|".join(map(re.escape, [*_CLOSERS, *_CLOSERS.values()]))
_TAG = re.compile(TAG)
_RESULTS = [
    r"<(?:tool|function)_(?:response|result|output)s?>",
    r"<\|(?:tool_response\|?|observation\||im_start\|>(?:user|tool)|im_system\|)>?",
    r"<\|(?:start_header_id|header_start)\|>(?:ipython|tool|user)",
    r"<[|｜](?:tool[▁_]outputs?[▁_]begin|User)[|｜]>",
    r"<start_function_response>",
    r"\[TOOL_RESULTS\]",
]


def abandon(reply: Reply, position: int) -> int:
    """Gives up the rest of the reply, unless all so far turns out to have been reasoning."""
    text = reply.text
    tag = None if reply.has_reasoned else _TAG.search(text, position)
    if not tag or tag[0] in _CLOSERS:
        return len(text)
    # Within a line, the tag may as well be part of an argument.
    stands_out = text[tag.start() - 1] == "\n" or text.startswith(("\n", "\r", "<"), tag.end())
    return tag.start() if stands_out else len(text)


def _block(reply: Reply, opener: re.Match[str]) -> int:
    reply.has_reasoned = True
    closer = _CLOSERS[opener[0]]
    end = reply.text.find(closer, opener.end())
    return len(reply.text) if end < 0 else reply.resume(end + len(closer))


def _lone_closer(reply: Reply, closer: re.Match[str]) -> int:
    """Many chat templates open the block in the prompt, so the reply only closes it."""
    reply.passages.clear()
    reply.has_reasoned, reply.observed = True, False
    return reply.resume(closer.end())


def _result(reply: Reply, marker: re.Match[str]) -> int:
    return len(reply.text) if prose.lead(reply, marker.start()).apart else marker.end()


RULES: list[Rule] = [
    *((re.escape(opener), _block) for opener in _CLOSERS),
    *((re.escape(closer), _lone_closer) for closer in _CLOSERS.values()),
    *((marker, _result) for marker in _RESULTS),
]
