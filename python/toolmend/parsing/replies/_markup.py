"""Formats that give each argument a tag of its own: Qwen XML, GLM and DeepSeek's DSML."""

import re
from typing import Any

from toolmend.errors import ParseError
from toolmend.parsing._arguments import Reader, Repair
from toolmend.parsing.replies import _marked as marked
from toolmend.parsing.replies import _tokens as tokens
from toolmend.parsing.replies._reply import (
    NAME,
    Calls,
    FoundCall,
    Handler,
    Reply,
    Rule,
    cut_short,
    moved,
    moved_repairs,
    unclear,
)


class Dialect:
    """The tags of one format. Values are not escaped, so only its place makes a tag structure."""

    def __init__(self, call: str, key: str, value_end: str, call_end: str, *, padded: bool) -> None:
        self.padded = padded
        self.next_tag = re.compile(rf"\s*(?:{key}|(?P<end>{call_end}))")
        self.value_end = re.compile(value_end)
        self.call_end = re.compile(call_end)
        any_key = re.sub(r"\?P<\w+>", "?:", key)
        self.tags = re.compile(
            rf"(?P<nested>{call}(?=\s*{any_key}))|(?P<key>{any_key})|(?P<call_end>{call_end})"
            rf"|(?P<value_end>{value_end}(?=\s*(?:{any_key}|{call_end})))"
        )


_KEY = r"[^<>\"'\n]{1,200}"
_LONGEST_TAG = 300
_DSML = r"(?:[|｜]{1,2}DSML[|｜]{1,2} ?)?"
_QWEN = Dialect(
    rf"<function={NAME}>",
    rf"""<parameter(?:=| name=)["']?(?P<key>{_KEY})["']?>""",
    r"</parameter/?>",
    r"</function>(?:\s*</tool_call>)?|</tool_call>",
    padded=True,
)
GLM = Dialect(
    rf"<tool_call>{NAME}",
    rf"<arg_key>(?P<key>{_KEY})</arg_key>\s*<arg_value>",
    r"</arg_value>",
    r"</tool_call>",
    padded=False,
)
_INVOKE = Dialect(
    rf'<{_DSML}invoke name="{NAME}">',
    rf'<{_DSML}parameter name="(?P<key>{_KEY})"(?: string="(?P<string>true|false)")? ?>',
    rf"</{_DSML}parameter>",
    rf"</{_DSML}invoke>",
    padded=False,
)
# Llama's <function=name>{...}, whose ">" is often lost or mistyped, opens as Qwen's does.
_TAG_NAME = re.compile(rf"""["']?({NAME})["']? ?(?:[>=,:]|\[\]|(?=[{{(]))>?\s*""")
_PADDING = re.compile(r"\A\r?\n|\r?\n\Z")


def tagged_call(reply: Reply, dialect: Dialect, name: str, start: int, position: int) -> Calls:
    """The call of `name` whose argument tags follow `position`."""
    text = reply.text
    arguments: dict[str, Any] = {}
    untyped = set()
    repairs: list[Repair] = []
    while (tag := dialect.next_tag.match(text, position)) and not tag["end"]:
        key, is_string = tag["key"].strip(), tag.groupdict().get("string")
        if key in arguments:
            raise unclear(f"The argument {key!r} is given twice", tag.start())
        value_end, position = _value_end(text, dialect, tag.end())
        value = text[tag.end() : value_end]
        if is_string == "false":
            arguments[key], mended = _json_value(value, tag.end())
            repairs += mended
        else:
            arguments[key] = _unpadded(value, tag.end()) if dialect.padded else value
        if not is_string:
            untyped.add(key)
    if not tag:
        if len(text) - position < _LONGEST_TAG and not dialect.call_end.search(text, position):
            raise cut_short(text)
        raise unclear("Expected an argument's tag or the call's closing tag", position)
    later = (t.lastgroup for t in dialect.tags.finditer(text, tag.end()) if not t["call_end"])
    if arguments and next(later, None) == "value_end":
        raise unclear("An argument holds the tags that end a call", tag.start())
    call = FoundCall(name, arguments, tuple(repairs), start, tag.end(), False, frozenset(untyped))
    return [call], tag.end()


def _value_end(text: str, dialect: Dialect, start: int) -> tuple[int, int]:
    """Where the value at `start` ends, and where the next tag is to be looked for."""
    on_own_lines = dialect.padded and text.startswith(("\n", "\r\n"), start)
    quoted_calls = 0
    for tag in dialect.tags.finditer(text, start):
        kind = tag.lastgroup
        if kind == "nested":
            quoted_calls += 1
        elif quoted_calls:
            quoted_calls -= kind == "call_end"
        elif kind == "value_end":
            return tag.span()
        elif not on_own_lines:
            if kind == "key":
                raise unclear("The argument before this one has no closing tag", tag.start())
        elif text[tag.start() - 1] == "\n" and (kind == "key" or tag[0].count("</") == 2):
            # The closing tag was left out, unless the value holds one.
            if dialect.value_end.search(text, start, tag.start()):
                raise unclear("There is text between an argument and the next tag", tag.start())
            return tag.start(), tag.start()
    raise cut_short(text)


def _unpadded(value: str, start: int) -> str:
    """A value without the line breaks, and any indentation, that set it off from its tags."""
    lines, line_break, indent = value.rpartition("\n")
    if not (line_break and indent.isspace()):
        return _PADDING.sub("", value)
    if "\n" in lines.strip():
        raise unclear("Don't indent the tags around a value of several lines", start)
    return lines.strip()


def _json_value(value: str, start: int) -> tuple[Any, tuple[Repair, ...]]:
    listed = f"[{value}]"
    try:
        items, end, repairs = Reader(listed, cut_off=True).value(0)
    except ParseError as error:
        raise moved(error, start - 1) from None
    if len(items) != 1 or end != len(listed):
        raise unclear('An argument with string="false" must be one JSON value', start)
    return items[0], moved_repairs(repairs, start - 1)


def _named_in_tag(dialect: Dialect) -> Handler:
    def read(reply: Reply, opener: re.Match[str]) -> Calls:
        name = _TAG_NAME.match(reply.text, opener.end())
        if not name:
            raise reply.expected("the tool's name", opener.end())
        if reply.text.startswith("<", name.end()):
            return tagged_call(reply, dialect, name[1], opener.start(), name.end())
        return tokens.named_call(reply, name[1], opener.start(), name.end())

    return marked.handler(read)


RULES: list[Rule] = [
    ("<function=", _named_in_tag(_QWEN)),
    (rf"<function/(?={NAME}>\s*\{{)", _named_in_tag(_QWEN)),
    (rf'<(?:function|tool_call) name=(?="{NAME}">\s*(?:\{{|<parameter))', _named_in_tag(_QWEN)),
    (f"<{_DSML}invoke name=", _named_in_tag(_INVOKE)),
]
