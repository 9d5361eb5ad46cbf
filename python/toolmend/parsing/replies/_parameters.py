"""Reads the bodies that give each argument a tag of its own."""

import re
from functools import cache
from typing import Any

from toolmend.errors import ParseError
from toolmend.parsing._arguments import MAX_DEPTH, Reader, Repair
from toolmend.parsing.replies._formats import KIMI_K3, MINIMAX, Parameters
from toolmend.parsing.replies._reply import (
    Calls,
    FoundCall,
    Reply,
    move_error,
    move_repairs,
    report_cut,
    report_unclear,
)

_LONGEST_TAG = 300
_PADDING = re.compile(r"\A\r?\n|\r?\n\Z")
_CDATA = re.compile(r"<!\[CDATA\[")
MINIMAX_TAG = re.compile(rf"{MINIMAX}<(?P<slash>/?)(?P<key>[^<>\n]{{1,200}})>")
_ELEMENT = re.compile(r"\s*<(?P<slash>/?)(?P<key>[^\W\d][\w.-]{0,199})>")
_TAG_EXPECTED = "Expected an argument's tag or the call's closing tag"


class Tags:
    """A format's tags, compiled. Values aren't escaped, so only its place makes a tag structure."""

    def __init__(self, row: Parameters) -> None:
        self.row = row
        self.next = re.compile(rf"\s*(?:{row.key}|(?P<end>{row.call_end}))")
        self.value_end = re.compile(row.value_end)
        self.call_end = re.compile(row.call_end)
        key = re.sub(r"\?P<\w+>", "?:", row.key)
        self.any = re.compile(
            rf"(?P<nested>{row.call}(?=\s*{key}))|(?P<key>{key})|(?P<call_end>{row.call_end})"
            rf"|(?P<value_end>{row.value_end}(?=\s*(?:{key}|{row.call_end})))"
        )


compile_tags = cache(Tags)


def read_tagged_call(reply: Reply, row: Parameters, name: str, start: int, position: int) -> Calls:
    """Reads the call of `name` whose argument tags follow `position`."""
    text, tags = reply.text, compile_tags(row)
    reply.form = row.key
    padded = row.padded if reply.padded is None else reply.padded
    arguments: dict[str, Any] = {}
    untyped = set()
    repairs: list[Repair] = []
    while (tag := tags.next.match(text, position)) and not tag["end"]:
        key, groups = tag["key"].strip(), tag.groupdict()
        if row is KIMI_K3:
            key = key.replace("&quot;", '"').replace("&amp;", "&")
        _check_new(key, arguments, tag.start())
        if row.cdata and _CDATA.match(text, tag.end()):
            arguments[key], position = _read_cdata(text, tags, tag.end())
            untyped.add(key)
            continue
        on_own_lines = padded and text.startswith(("\n", "\r\n"), tag.end())
        value_end, position = _find_value_end(text, tags, tag.end(), on_own_lines=on_own_lines)
        value = text[tag.end() : value_end]
        if groups.get("json"):
            arguments[key], mended = _read_json_value(value, tag.end())
            repairs += mended
        else:
            arguments[key] = _strip_padding(value, tag.end()) if on_own_lines else value
            if not groups.get("string"):
                untyped.add(key)
    if not tag:
        if len(text) - position < _LONGEST_TAG and not tags.call_end.search(text, position):
            raise report_cut(text)
        raise report_unclear(_TAG_EXPECTED, position)
    later = (t.lastgroup for t in tags.any.finditer(text, tag.end()) if not t["call_end"])
    if arguments and next(later, None) == "value_end":
        raise report_unclear("An argument holds the tags that end a call", tag.start())
    call = FoundCall(name, arguments, tuple(repairs), start, tag.end(), False, frozenset(untyped))
    return [call], tag.end()


def _check_new(key: str, arguments: dict[str, Any], position: int) -> None:
    if key in arguments:
        raise report_unclear(f"The argument {key!r} is given twice", position)


def _find_value_end(text: str, tags: Tags, start: int, *, on_own_lines: bool) -> tuple[int, int]:
    """Finds where the value at `start` ends, and where to look for the next tag."""
    quoted_calls = 0
    for tag in tags.any.finditer(text, start):
        kind = tag.lastgroup
        if kind == "nested":
            quoted_calls += 1
        elif quoted_calls:
            if kind == "call_end":
                quoted_calls -= 1
        elif kind == "value_end":
            return tag.span()
        elif not on_own_lines:
            if kind == "key":
                raise report_unclear("The argument before this one has no closing tag", tag.start())
        elif text[tag.start() - 1] == "\n" and (kind == "key" or tag[0].count("</") == 2):
            # The closing tag was left out, unless the value holds one.
            if tags.value_end.search(text, start, tag.start()):
                raise report_unclear(
                    "There is text between an argument and the next tag", tag.start()
                )
            return tag.start(), tag.start()
    raise report_cut(text)


def _read_cdata(text: str, tags: Tags, start: int) -> tuple[str, int]:
    """Reads a value in CDATA, and gives the end of its closing tag."""
    closer = f"]]>{tags.row.value_end}"
    end = text.find(closer, start)
    if end < 0:
        raise report_cut(text)
    return text[start + len("<![CDATA[") : end].replace("]]]]><![CDATA[>", "]]>"), end + len(closer)


def _strip_padding(value: str, start: int) -> str:
    """Removes the line breaks, and any indentation, that set a value off from its tags."""
    lines, line_break, indent = value.rpartition("\n")
    if not (line_break and indent.isspace()):
        return _PADDING.sub("", value)
    if "\n" in lines.strip():
        raise report_unclear("Don't indent the tags around a value of several lines", start)
    return lines.strip()


def _read_json_value(value: str, start: int) -> tuple[Any, tuple[Repair, ...]]:
    """Reads a value that its tag declares to be JSON."""
    listed = f"[{value}]"
    try:
        items, end, repairs = Reader(listed, cut_off=True).value(0)
    except ParseError as error:
        raise move_error(error, start - 1) from None
    if len(items) != 1 or end != len(listed):
        raise report_unclear("An argument that is not a string must be one JSON value", start)
    return items[0], move_repairs(repairs, start - 1)


def read_nested_call(reply: Reply, name: str, start: int, position: int) -> Calls:
    """Reads MiniMax M3's call, where objects and lists are tags too and every leaf is bare text."""
    text = reply.text
    stack: list[tuple[str, list[tuple[str, Any]]]] = [("invoke", [])]
    for tag in MINIMAX_TAG.finditer(text, position):
        between, position = text[position : tag.start()], tag.end()
        key, children = stack[-1]
        is_leaf = tag["slash"] and not children and len(stack) > 1
        if (between.strip() and not is_leaf) or (tag["slash"] and tag["key"] != key):
            raise report_unclear(_TAG_EXPECTED, tag.start())
        if not tag["slash"]:
            if len(stack) >= MAX_DEPTH:
                raise ParseError("Nesting is too deep. Flatten it.", "limit", tag.start())
            stack.append((tag["key"], []))
        elif len(stack) == 1:
            arguments = build_object(children, start)
            call = FoundCall(name, arguments, (), start, position, False, frozenset(arguments))
            return [call], position
        else:
            stack.pop()
            stack[-1][1].append((key, between if is_leaf else _build_container(children, start)))
    raise report_cut(text)


def _build_container(children: list[tuple[str, Any]], position: int) -> Any:
    if all(key == "item" for key, _ in children):
        return [value for _, value in children]
    return build_object(children, position)


def build_object(children: list[tuple[str, Any]], position: int) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in children:
        _check_new(key, members, position)
        members[key] = value
    return members


def read_element_call(reply: Reply, name: str, start: int, position: int) -> Calls:
    """Reads `<f><a>1</a></f>`, in which the tags are the tool's and its parameters' names."""
    text = reply.text
    arguments: dict[str, Any] = {}
    while (tag := _ELEMENT.match(text, position)) and not tag["slash"]:
        _check_new(tag["key"], arguments, tag.start())
        value_end, position = _find_element_end(text, tag["key"], name, tag.end())
        value = text[tag.end() : value_end]
        on_own_lines = value.startswith(("\n", "\r\n"))
        arguments[tag["key"]] = _strip_padding(value, tag.end()) if on_own_lines else value
    if not tag or tag["key"] != name:
        is_cut = len(text) - position < _LONGEST_TAG and f"</{name}>" not in text[position:]
        raise report_cut(text) if is_cut else report_unclear(_TAG_EXPECTED, position)
    call = FoundCall(name, arguments, (), start, tag.end(), False, frozenset(arguments))
    return [call], tag.end()


def _find_element_end(text: str, key: str, name: str, start: int) -> tuple[int, int]:
    """Finds a value's closing tag. A value may hold whole elements of the same name."""
    opener, closer = f"<{key}>", f"</{key}>"
    depth, position = 0, start
    while (found := text.find(closer, position)) >= 0:
        depth += text.count(opener, position, found)
        position = found + len(closer)
        following = _ELEMENT.match(text, position)
        if following and (following["key"] == name if following["slash"] else not depth):
            return found, position
        depth = max(depth - 1, 0)
    raise report_cut(text)
