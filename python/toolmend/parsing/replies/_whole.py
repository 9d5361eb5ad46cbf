"""A short cut for most replies, which are one flawless call or list of calls and nothing else."""

import re

from toolmend.errors import ParseError
from toolmend.parsing._arguments import Reader
from toolmend.parsing.replies._reply import FoundCall, Passage

_NAME = r"(?!print\b|default_api\.|none\b)(?P<name>[a-z][\w.]{0,199})"
_FIRST_IN_LIST = re.compile(rf"\s*(?P<start>\[){_NAME}(?=\([a-z]\w*=[^=])")
_NEXT_IN_LIST = re.compile(rf", ?{_NAME}(?=\()|\](?=\s*\Z)")
_TAG_HEAD = re.compile(
    rf'\s*(?P<start><tool_call>)\s*(?P<json>\{{)"name": "{_NAME}", "arguments": (?=\{{)'
)
_TAG_TAIL = re.compile(r"\}\s*</tool_call>(?=\s*\Z)")


def passage(text: str) -> Passage | None:
    """What the scan would find in such a reply; None for any other."""
    try:
        if head := _FIRST_IN_LIST.match(text):
            return _list(text, head)
        if head := _TAG_HEAD.match(text):
            return _tagged(text, head)
    except ParseError:
        pass
    return None


def _list(text: str, first: re.Match[str]) -> Passage | None:
    reader, calls = Reader(text), []
    item: re.Match[str] | None = first
    while item and item["name"]:
        arguments, end, repairs = reader.call_arguments(item.end())
        calls.append(FoundCall(item["name"], arguments, repairs, item.start("name"), end))
        item = _NEXT_IN_LIST.match(text, end)
    return Passage(first.start("start"), item.end(), calls) if item else None


def _tagged(text: str, head: re.Match[str]) -> Passage | None:
    arguments, end, repairs = Reader(text).value(head.end())
    tail = _TAG_TAIL.match(text, end)
    if repairs or not tail:
        return None
    call = FoundCall(head["name"], arguments, (), head.start("json"), end + 1)
    return Passage(head.start("start"), tail.end(), [call], marked=True)
