"""Calls that a server left in a reply's text, told apart from answers that only look like calls."""

import json
import re
from collections.abc import Callable
from itertools import pairwise

from toolmend.llm._exchange import Reply, function_call
from toolmend.parsing.replies import FoundCall
from toolmend.parsing.replies._choice import meant_calls
from toolmend.parsing.replies._reply import Passage
from toolmend.parsing.replies._scan import scan
from toolmend.parsing.replies._wording import INTENT

_MARKUP = re.compile(r"<[^<>\s]{1,40}>|```(?:json|xml|tool\w*|(?!\w))")
_OPEN_FENCE = re.compile(r"```\w*\Z")
_FIRST_NAME = re.compile(r"""([\w.-]+)\(|["'](?:name|tool\w*)["']\s*:\s*["']([\w.-]+)""")
_ANNOUNCEMENT = re.compile(rf"{INTENT.pattern}|^\W*calling\b", re.I)
_REACH = 200


def recover_calls(
    reply: Reply, is_tool: Callable[[str], object], is_answer: Callable[[str], bool]
) -> list[FoundCall]:
    """Moves the calls in the reply's text to its `tool_calls`. Raises ParseError for a broken one.

    A tag or label outside a code block settles that there is a call. Otherwise the text must name
    a real tool, and either say nothing else or say that a call is being made.
    """
    text = reply.text
    passages = scan(text, cut_off=reply.is_cut_off)
    if not any(passage.marked for passage in passages) or _in_code_block(text, passages[0]):
        names = (name for passage in passages for name in _names(text, passage))
        if not any(map(is_tool, names)) or not _is_made(text, passages) or is_answer(text):
            return []
    before = _OPEN_FENCE.sub("", text[: passages[0].start].rstrip()).rstrip()
    if reply.is_cut_off:
        reply.message["content"] = before or "…"
    found = meant_calls(text, passages)
    reply.message["content"] = before or None if found else text
    reply.set_calls([function_call(call.name, json.dumps(call.arguments)) for call in found])
    return found


def _in_code_block(text: str, passage: Passage) -> bool:
    fences = text[: passage.start].rpartition("</think>")[2].split("```")[1:]
    return len(fences) % 2 == 1 and not fences[-1].startswith("tool")


def _names(text: str, passage: Passage) -> list[str]:
    if passage.calls:
        return [call.name for call in passage.calls]
    first = _FIRST_NAME.search(text, passage.start, passage.start + _REACH)
    return [first[1] or first[2]] if first else []


def _is_made(text: str, passages: list[Passage]) -> bool:
    """Whether the calls stand alone or follow an announcement, and aren't fenced as source code."""
    before = _MARKUP.sub("", text[: passages[0].start].rpartition("</think>")[2]).rstrip()
    if _OPEN_FENCE.search(before):
        return False
    between = [text[one.end : other.start] for one, other in pairwise(passages)]
    rest = _MARKUP.sub("", "".join([*between, text[passages[-1].end :]]))
    is_announced = _ANNOUNCEMENT.search(before.rpartition("\n")[2])
    return bool(is_announced) or not re.search(r"\w", before + rest)
