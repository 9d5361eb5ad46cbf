"""Reads what a call says: its name and arguments in JSON, in Python's syntax, or in tags."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from toolmend._markers import ARGUMENT_KEYS, NAME_KEYS, TELLING_ARGUMENT_KEYS
from toolmend.errors import ParseError
from toolmend.parsing._arguments import MAX_DEPTH, Reader, Repair, Repairs
from toolmend.parsing.replies._formats import KIMI_K3, MINICPM, MINIMAX, NAME, Parameters
from toolmend.parsing.replies._reply import (
    STRING,
    STRINGS,
    Calls,
    FoundCall,
    Match,
    Reply,
    find_closing,
    move_error,
    move_repairs,
    read_input,
    report_unclear,
    unescape,
    unescape_call,
)

# JSON values that hold a name and arguments, inside a marker or alone.

_HOLDER_KEYS = {"tool_call", "tool_use", "function_call", "functionCall"}
_HOLDER_KEYS |= {f"{key}s" for key in _HOLDER_KEYS} | {"function", "tool", "action"}
_IDLE_KEYS = {"id", "call_id", "tool_call_id", "thought", "reasoning"}
_NO_TOOL = {"", "none", "None", "Final Answer"}
_MESSAGE_KEYS = _IDLE_KEYS | {"type", "index", "role", "content", "refusal"}
_NO_ARGUMENTS = ARGUMENT_KEYS | _MESSAGE_KEYS | {"description", "result", "output", "error"}
_CALL_TYPES = ("function", "function_call", "tool", "tool_call", "tool_use")


def _write_key_pattern(keys: Iterable[str]) -> str:
    """Writes a pattern for any of `keys` and its colon, however it is quoted or escaped."""
    return rf"""\b(?:{"|".join(sorted(keys))})\\?["'”]?\s*:""".replace("_", r"\\?_")


FIRST_KEY = _write_key_pattern(NAME_KEYS | ARGUMENT_KEYS | _HOLDER_KEYS | _MESSAGE_KEYS)
"""A pattern for the keys, other than tools' names, with which a call can begin."""
JSON_START = r"(?:\[\s*)?\{"
_NEXT_VALUE = r"\s*(?:[,;]\s*)?(?=(?:\[\s*)?\{)"
_NAME = NAME
_HAS_NAME = _write_key_pattern(NAME_KEYS)
_HAS_ARGUMENTS = _write_key_pattern(ARGUMENT_KEYS)
OPENS_AS_CALL = (
    rf"""[\[{{\s"']+(?:name": ?"{NAME}",\s*"(?:arguments|parameters)":"""
    rf"|{_write_key_pattern(TELLING_ARGUMENT_KEYS | _HOLDER_KEYS - NAME_KEYS)})"
)
_HOLDS_TEXT = rf"""\{{\s*"{_write_key_pattern(_HOLDER_KEYS - NAME_KEYS)}[\s\[]*"{NAME}\("""
ENDS_AFTER_NAME = (
    rf"""[\[{{\s]+(?:"type":\s*"function",\s*)?["']{_write_key_pattern(NAME_KEYS)}\s*["']{NAME}"""
    r"""(?:["'][,\s]*(?:["'](?:(?:arg|par|act|too|inp)\w*["']?|\w{0,2}))?)?\Z"""
)
_FIRST_STRING = (
    rf"""[\[({{\s]+(?:["']?{_write_key_pattern(NAME_KEYS)}\s*)?["'](?P<name>{NAME})["']\s*[:,}}]"""
)
WRITTEN_NAME = rf"""(?:{_write_key_pattern(NAME_KEYS)}|[\[({{])(?=\s*["'](?P<name>{NAME})["'(])"""
_SHAPE = 'Write each call as {"name": "tool", "arguments": {...}}, with no other keys'


def may_be_json_call(reply: Reply, start: int) -> bool:
    """Looks at the keys, so that other JSON is not parsed and its faults raise nothing."""
    if reply.sees(OPENS_AS_CALL, start):
        return True
    if (first := reply.sees(_FIRST_STRING, start)) and reply.knows(first["name"]):
        return True
    end, _ = find_closing(reply.text, start)
    return bool(reply.find(_HAS_NAME, start, end) and reply.find(_HAS_ARGUMENTS, start, end))


def read_json_calls(reply: Reply, start: int, *, marked: bool) -> Calls:
    """Reads the calls at `start`. Unless marked, the value may be other data and give none."""
    calls: list[FoundCall] = []
    while True:
        value, end, repairs, left_open = reply.read_value(start)
        # The shape of most calls needs no search among the keys.
        if (
            type(value) is dict
            and not repairs
            and len(value) == 2
            and type(arguments := value.get("arguments")) is dict
            and type(name := value.get("name")) is str
            and name.isidentifier()
            and name not in _NO_TOOL
        ):
            calls.append(FoundCall(name, arguments, (), start, end))
        else:
            written = FoundCall("", {}, repairs, start, end, left_open)
            calls += _read_entries(reply, value, written, marked=marked)
        following = marked and "<" not in reply.text[end : end + 2] and reply.sees(_NEXT_VALUE, end)
        if not following:
            return calls, end
        start = following.end()


def _read_entries(reply: Reply, value: Any, written: FoundCall, *, marked: bool) -> list[FoundCall]:
    """Reads the calls in a JSON value. `written` says how and where the value was written."""
    text, start = reply.text, written.start
    entries = _list_entries(value)
    named = [_read_entry(reply, entry, start, marked=marked) for entry in entries]
    if not all(named):
        if marked or any(named) or reply.sees(_HOLDS_TEXT, start):
            raise reply.report_cut() if written.ends_open else report_unclear(_SHAPE, start)
        return []
    calls = []
    for name, arguments in filter(None, named):
        repairs = written.repairs
        if isinstance(arguments, str):
            # Encoded arguments that lack their closing brace were cut off before they were encoded.
            arguments, inner = read_input(
                unescape(name), arguments, start, cut_off="{" in arguments
            )
            repairs += inner
        call = FoundCall(unescape(name), arguments, repairs, start, written.end)
        if repairs and "\\_" in name + "".join(arguments):
            call = unescape_call(call, text[start : call.end])
        calls.append(call)
    if written.ends_open and calls:
        if not calls[-1].arguments and ARGUMENT_KEYS.isdisjoint(entries[-1]):
            raise reply.report_cut()
        calls[-1] = calls[-1]._replace(ends_open=True)
    return calls


def _list_entries(value: Any) -> list[Any]:
    """Takes the would-be calls in a value out of the lists and API objects that hold them."""
    if isinstance(value, list):
        entries: list[Any] = []
        for item in value:
            if entries and isinstance(entries[-1], str) and isinstance(item, dict):
                entries[-1] = {entries[-1]: item}  # A name, and then its arguments.
            else:
                entries += _list_entries(item)
        return entries
    if isinstance(value, dict) and len(keys := value.keys() - _MESSAGE_KEYS) == 1:
        (key,) = keys
        if key in _HOLDER_KEYS and isinstance(value[key], list | dict):
            return _list_entries(value[key])
    return [value]


def _read_entry(
    reply: Reply, entry: Any, start: int, *, marked: bool
) -> tuple[str, dict[str, Any] | str] | None:
    """Reads an entry's name and arguments; None if it is other data."""
    if not isinstance(entry, dict):
        return None
    if len(entry) == 1:
        ((name, arguments),) = entry.items()
        if isinstance(arguments, dict):
            is_name = reply.knows(name) or (marked and name not in ARGUMENT_KEYS)
            return (name, arguments) if is_name else None
    # `{"name": "f", "a": 1}`: a name first, and no key that holds or describes a call.
    if len(entry) > 1 and _NO_ARGUMENTS.isdisjoint(entry):
        (key, name), *members = entry.items()
        if key in NAME_KEYS and isinstance(name, str) and reply.knows(name):
            return name, dict(members)
    fields = {unescape(key): value for key, value in entry.items() if key not in _IDLE_KEYS}
    if fields.get("type") in _CALL_TYPES:
        del fields["type"]
    names = [fields.pop(key) for key in fields.keys() & NAME_KEYS]
    if len(names) != 1 or not isinstance(name := names[0], str) or name in _NO_TOOL:
        return None
    if not fields:
        return (name, {}) if "id" not in entry and (marked or reply.knows(name)) else None
    keys = fields.keys() & ARGUMENT_KEYS
    is_call = marked or not keys.isdisjoint(TELLING_ARGUMENT_KEYS)
    if len(keys) != 1 or not (marked or re.fullmatch(_NAME, name) or "action_input" in keys):
        return None
    arguments = fields.pop(keys.pop())
    is_schema = isinstance(arguments, dict) and arguments.get("type") in ("object", "dict")
    if not marked and ("description" in fields or (is_schema and "properties" in arguments)):
        return None
    if is_call and arguments in (None, []):
        arguments = {}
    is_encoded = isinstance(arguments, str) and (is_call or arguments.startswith("{"))
    if (is_encoded or isinstance(arguments, dict)) and not fields:
        return name, arguments
    if is_call:
        raise report_unclear(_SHAPE, start)
    return None


# Python's syntax: one call, or a list of them.

_COMMENT = r"(?:\#|//)[^\n]{0,200}\n"
LIST_PADDING = rf"\s*(?:{_COMMENT}\s*){{0,5}}"
_CALL_START = rf"""(?:["'`]\[?)?{NAME}(?:["']?\(| \((?=\w+ ?=))"""
PYTHON_START = rf"(?:\\?\[{LIST_PADDING}){{0,2}}{_CALL_START}"
KEYWORD = r"\(\s*[^\W\d][\w\\]*\s*=(?!=)"
_HEAD = (
    rf"""(?P<print>print\(\s*(?={NAME}\())?(?P<api>default_api\.)?"""
    rf"""(?P<quote>["']?)(?P<name>{NAME})(?P=quote) ?(?=\()"""
)

_PRINT_END = r"\s*\)"
_LITERAL_FIRST = rf"""{KEYWORD}|\(\s*["'{{]"""
_LITERAL = r"""\s*(?:[rRuU]?["']|[-+]?\.?\d|[\[({]|(?:[Tt]rue|[Ff]alse|None|null)\s*\Z)"""
_BARE_WORD = (
    rf"{STRINGS}|(?P<sign>[=\[,])\s*(?!(?:[Tt]rue|[Ff]alse|None|null|NaN|Infinity)\b)"
    r"(?P<word>[^\W\d]\w*)(?=\s*(?:[,\]]|\Z))"
)
_RAW_AND_ESCAPED = r"""(["'])(?:(?!\1)[^\\]|\\["'])*\\[^"']"""
_QUOTED = rf"(?m)(?:{STRING})(?<=[)\]].)\s*(?:[,\]`]|$)"

_ITEM_TOKEN = rf"{STRINGS}|(?P<open>[(\[{{])|(?P<close>[)\]}}])|(?P<comma>,)"

_OPEN = r"\\?\["
_GAP = rf"[\s,;`]*(?:(?:\\\r?\n|{_COMMENT})[\s,;`]*){{0,20}}"
_CLOSE = rf"{_GAP}\\?\]"
_NEXT_CALL = rf"{_GAP}(?={PYTHON_START})"
_RUNS_ON = r",\s*\w+ ?="
_CUT_AFTER_COMMA = rf"""\s*,\s*(?:["']?{NAME})?\Z"""


class Expression:
    """A call or a list of calls. It reads on past a faulty one, to find where the list ends."""

    error: ParseError | None = None
    is_list = has_keywords = False
    _depth, _quote, _escapes = 0, "", False

    def __init__(self, reply: Reply, start: int, *, may_quote: bool = True) -> None:
        self.reply, self.text = reply, reply.text
        self.may_quote = may_quote
        self.calls: list[FoundCall] = []
        self.names: list[str] = []
        """The names of the faulty calls too."""
        self.end = self._read(start)

    def _read(self, position: int) -> int:
        """Reads the whole expression, and returns its end."""
        reply = self.reply
        while True:
            start, position = position, self._skip_openers(position)
            if head := reply.sees(_HEAD, position):
                position = self._read_call(head)
            elif self._is_string(position):
                position = self._read_quoted(position)
            else:
                self._fail(reply.report_expected("a call such as name(key=value)", position))
            position = self._skip_closers(position)
            following = self._depth and position > start and reply.sees(_NEXT_CALL, position)
            if not following or "```" in following[0]:
                break
            position = following.end()
        if self._depth:
            self._fail(reply.report_expected('another call or "]"', reply.skip(_GAP, position)))
        elif reply.sees(_RUNS_ON, position):
            self._fail(report_unclear("Its parentheses don't match", position))
        elif not self.is_list and reply.sees(_CUT_AFTER_COMMA, position):
            self._fail(reply.report_cut())
            return len(self.text)
        return position

    def _skip_openers(self, position: int) -> int:
        """Steps over the brackets and quotes that open before a call."""
        text = self.text
        while True:
            if bracket := self.reply.sees(_OPEN, position):
                position = self.reply.skip(_GAP, bracket.end())
                self.is_list, self._depth = True, self._depth + 1
            elif text.startswith(("'", '"', "`"), position) and not (
                self.reply.sees(_HEAD, position) or self._is_string(position)
            ):
                # The quotes inside were not escaped, so the calls can be read where they stand.
                self._quote, position = text[position], position + 1
            else:
                return position

    def _skip_closers(self, position: int) -> int:
        """Steps over those that close after it."""
        while self._depth or self._quote:
            if self._depth and (bracket := self.reply.sees(_CLOSE, position)):
                position, self._depth = bracket.end(), self._depth - 1
            elif self._quote and self.text.startswith(self._quote, position):
                self._quote, position = "", position + 1
            else:
                break
        return position

    def _is_string(self, start: int) -> bool:
        return self.may_quote and bool(self.reply.sees(_QUOTED, start))

    def _read_quoted(self, start: int) -> int:
        """Reads the calls in a string."""
        try:
            content, end, _ = self.reply.reader.value(start)
        except ParseError as error:
            self._fail(error)
            return self.reply.skip_fault(error, self.reply.skip(_QUOTED, start))
        listed = content if content.startswith("[") else f"[{content}]"
        inner = Expression(Reply(listed, is_tool=self.reply.is_tool), 0, may_quote=False)
        self.is_list |= listed is content
        self.has_keywords |= inner.has_keywords
        self.names += inner.names
        if inner.error:
            self._fail(ParseError(str(inner.error), inner.error.kind, start))
        elif inner.end < len(listed):
            self._fail(report_unclear("The string holds more than calls", start))
        for call in inner.calls:
            repairs = tuple(repair._replace(offset=start) for repair in call.repairs)
            self.calls.append(call._replace(repairs=repairs, start=start, end=end))
        return end

    def _read_call(self, head: Match) -> int:
        """Reads one call, or notes its fault, and returns its end."""
        text, start, opening = self.text, head.start(), head.end()
        self.names.append(unescape(head["name"]))
        self.has_keywords |= bool(head["api"] or self.reply.sees(KEYWORD, opening))
        try:
            call = read_call_arguments(self.reply, self.names[-1], start, opening)
            if text.find("\\_", start, call.end) >= 0:
                has_escaped_key = "escaped_underscore" in dict(call.repairs)
                self._escapes |= has_escaped_key or "\\_" in head["name"]
                if self._escapes:
                    call = unescape_call(call, text[start : call.end])
        except ParseError as error:
            self._fail(error)
            end, closed = find_closing(text, start)
            if (
                error.kind == "truncated"
                and not closed
                and self.reply.sees(_LITERAL_FIRST, opening)
            ):
                return len(text)
            return self.reply.skip_fault(error, end)
        self.calls.append(call)
        return self.reply.skip(_PRINT_END, call.end) if head["print"] else call.end

    def _fail(self, error: ParseError) -> None:
        self.error = self.error or error


def read_call_arguments(reply: Reply, name: str, start: int, opening: int) -> FoundCall:
    """Reads the call of `name` whose parenthesis is at `opening`."""
    try:
        arguments, end, repairs = reply.reader.call_arguments(opening)
    except ParseError:
        # Only a tool's schema can name a positional argument, or tell a word from a variable.
        call = reply.is_tool and _read_for_binding(reply.text, name, start, opening)
        if not call:
            raise
        return call
    for repair in repairs:
        # A writer that leaves line breaks raw may not have escaped its backslashes either.
        if repair.name == "raw_control" and reply.sees(_RAW_AND_ESCAPED, repair.offset, end):
            reason = "A string has both raw line breaks and escapes; write each line break as \\n"
            raise report_unclear(reason, repair.offset)
    return FoundCall(name, arguments, repairs, start, end)


def _read_for_binding(text: str, name: str, start: int, opening: int) -> FoundCall | None:
    """Gives leading literals names and bare words quotes, so that the same grammar reads them."""
    end, closed = find_closing(text, opening)
    if not closed or text[end - 1] != ")":
        return None
    items = _split_items(text[opening + 1 : end - 1])
    count = next((i for i, item in enumerate(items) if not re.match(_LITERAL, item)), len(items))
    keys = [f"_{index}_" for index in range(count)]
    named = [f"{key}={item}" for key, item in zip(keys, items, strict=False)]
    words: set[str] = set()

    def quote_word(token: Match) -> str:
        if not token["word"]:
            return token[0]
        words.add(token["word"])
        return f'{token["sign"]}"{token["word"]}"'

    named += (re.sub(_BARE_WORD, quote_word, item) for item in items[count:])
    if not (keys or words):
        return None
    written = f"({','.join(named)})"
    try:
        arguments, stop, repairs = Reader(written, cut_off=True).call_arguments(0)
    except ParseError:
        return None
    if stop != len(written) or [*arguments][:count] != keys:
        return None
    positional = tuple(map(arguments.pop, keys))
    repairs = tuple(Repair(repair.name, opening) for repair in repairs)
    return FoundCall(
        name, arguments, repairs, start, end, positional=positional, bare_words=frozenset(words)
    )


def _split_items(text: str) -> list[str]:
    """Splits a text at the commas that are outside its strings and brackets."""
    items, start, depth = [], 0, 0
    for token in re.finditer(_ITEM_TOKEN, text):
        if token["open"]:
            depth += 1
        elif token["close"]:
            depth -= 1
        elif token["comma"] and not depth:
            items.append(text[start : token.start()])
            start = token.end()
    return [*items, text[start:]]


def read_python_calls(reply: Reply, start: int) -> Calls:
    """Reads the calls at `start`, where a marker says that there are some."""
    calls: list[FoundCall] = []
    while True:
        expression = Expression(reply, start)
        if expression.error:
            raise expression.error
        calls += expression.calls
        following = reply.sees(_NEXT_CALL, expression.end)
        if not following or "```" in following[0] or expression.is_list:
            return calls, expression.end
        start = following.end()


# Bodies that give each argument a tag of its own.

Pairs = list[tuple[str, Any]]

_VALUE_PADDING = re.compile(r"\A\r?\n|\r?\n\Z")
_CDATA = r"(?s)<!\[CDATA\[(?:(.*?)\]\]></param>)?"
MINIMAX_TAG = rf"{MINIMAX}<(?P<slash>/?)(?P<key>[^<>\n]{{1,200}})>"
_ELEMENT = r"\s*<(?P<slash>/?)(?P<key>[^\W\d][\w.-]{0,199})>"
_TAG_EXPECTED = "Expected an argument's tag or the call's closing tag"


def sees_next_tag(reply: Reply, row: Parameters, position: int) -> Match | None:
    """Matches the tag before an argument's value, or the one that ends the call."""
    return reply.sees(rf"\s*(?:{row.key}|(?P<end>{row.call_end}))", position)


@cache
def _write_any_tag(row: Parameters) -> str:
    """Writes a pattern for a format's tags. Values aren't escaped, so only its place makes one."""
    key = re.sub(r"\?P<\w+>", "?:", row.key)
    return (
        rf"(?P<nested>{row.call}(?=\s*{key}))|(?P<key>{key})|(?P<call_end>{row.call_end})"
        rf"|(?P<value_end>{row.value_end}(?=\s*(?:{key}|{row.call_end})))"
    )


def read_tagged_call(reply: Reply, start: int, name: str, position: int, row: Parameters) -> Calls:
    """Reads the call of `name` whose argument tags follow `position`."""
    text = reply.text
    reply.form = row.key
    padded = row.padded if reply.padded is None else reply.padded
    arguments: dict[str, Any] = {}
    untyped = set()
    repairs: list[Repair] = []
    while (tag := sees_next_tag(reply, row, position)) and not tag["end"]:
        key, groups, value_start = tag["key"].strip(), tag.groupdict(), tag.end()
        if row is KIMI_K3:
            key = key.replace("&quot;", '"').replace("&amp;", "&")
        _check_new(key, arguments, tag.start())
        if row is MINICPM and (cdata := reply.sees(_CDATA, value_start)):
            if cdata[1] is None:
                raise reply.report_cut()
            arguments[key], position = cdata[1].replace("]]]]><![CDATA[>", "]]>"), cdata.end()
            untyped.add(key)
            continue
        on_own_lines = padded and text.startswith(("\n", "\r\n"), value_start)
        value_end, position = _find_value_end(reply, row, value_start, on_own_lines)
        value = text[value_start:value_end]
        if groups.get("json"):
            arguments[key], mended = _read_json_value(value, value_start)
            repairs += mended
        else:
            arguments[key] = _strip_padding(value, value_start) if on_own_lines else value
            if not groups.get("string"):
                untyped.add(key)
    if not tag:
        raise reply.report_missing(_TAG_EXPECTED, row.call_end, position)
    tags = reply.find_all(_write_any_tag(row), tag.end())
    later = (each.lastgroup for each in tags if not each["call_end"])
    if arguments and next(later, None) == "value_end":
        raise report_unclear("An argument holds the tags that end a call", tag.start())
    call = FoundCall(name, arguments, tuple(repairs), start, tag.end(), False, frozenset(untyped))
    return [call], tag.end()


def _check_new(key: str, arguments: dict[str, Any], position: int) -> None:
    if key in arguments:
        raise report_unclear(f"The argument {key!r} is given twice", position)


def _find_value_end(
    reply: Reply, row: Parameters, start: int, on_own_lines: bool
) -> tuple[int, int]:
    """Finds where the value at `start` ends, and where to look for the next tag."""
    quoted_calls = 0
    for tag in reply.find_all(_write_any_tag(row), start):
        kind, position = tag.lastgroup, tag.start()
        if kind == "nested":
            quoted_calls += 1
        elif quoted_calls:
            if kind == "call_end":
                quoted_calls -= 1
        elif kind == "value_end":
            return tag.span()
        elif not on_own_lines:
            if kind == "key":
                raise report_unclear("The argument before this one has no closing tag", position)
        elif reply.text[position - 1] == "\n" and (kind == "key" or tag[0].count("</") == 2):
            # The closing tag was left out, unless the value holds one.
            if reply.find(row.value_end, start, position):
                raise report_unclear("There is text between an argument and the next tag", position)
            return position, position
    raise reply.report_cut()


def _strip_padding(value: str, start: int) -> str:
    """Removes the line breaks, and any indentation, that set a value off from its tags."""
    lines, line_break, indent = value.rpartition("\n")
    if not (line_break and indent.isspace()):
        return _VALUE_PADDING.sub("", value)
    if "\n" in lines.strip():
        raise report_unclear("Don't indent the tags around a value of several lines", start)
    return lines.strip()


def _read_json_value(value: str, start: int) -> tuple[Any, Repairs]:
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
    stack: list[tuple[str, Pairs]] = [("invoke", [])]
    for tag in reply.find_all(MINIMAX_TAG, position):
        between, position = reply.text[position : tag.start()], tag.end()
        key, children = stack[-1]
        is_leaf = tag["slash"] and not children and len(stack) > 1
        if (between.strip() and not is_leaf) or (tag["slash"] and tag["key"] != key):
            raise report_unclear(_TAG_EXPECTED, tag.start())
        if not tag["slash"]:
            if len(stack) >= MAX_DEPTH:
                raise ParseError("Nesting is too deep. Flatten it.", "limit", tag.start())
            stack.append((tag["key"], []))
        elif len(stack) == 1:
            return build_untyped_call(name, children, start, position)
        else:
            value: Any = between
            if any(child != "item" for child, _ in children):
                value = _build_object(children, start)
            elif children:
                value = [item for _, item in children]
            stack.pop()
            stack[-1][1].append((key, value))
    raise reply.report_cut()


def build_untyped_call(name: str, pairs: Pairs, start: int, end: int) -> Calls:
    """Builds a call whose arguments are all written as bare text."""
    arguments = _build_object(pairs, start)
    return [FoundCall(name, arguments, (), start, end, untyped=frozenset(arguments))], end


def _build_object(children: Pairs, position: int) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in children:
        _check_new(key, members, position)
        members[key] = value
    return members


def read_element_call(reply: Reply, name: str, start: int, position: int) -> Calls:
    """Reads `<f><a>1</a></f>`, in which the tags are the tool's and its parameters' names."""
    pairs = []
    while (tag := reply.sees(_ELEMENT, position)) and not tag["slash"]:
        value_end, position = _find_element_end(reply, tag["key"], name, tag.end())
        value = reply.text[tag.end() : value_end]
        if value.startswith(("\n", "\r\n")):
            value = _strip_padding(value, tag.end())
        pairs.append((tag["key"], value))
    if not tag or tag["key"] != name:
        raise reply.report_missing(_TAG_EXPECTED, re.escape(f"</{name}>"), position)
    return build_untyped_call(name, pairs, start, tag.end())


def _find_element_end(reply: Reply, key: str, name: str, start: int) -> tuple[int, int]:
    """Finds a value's closing tag. A value may hold whole elements of the same name."""
    text, opener, closer = reply.text, f"<{key}>", f"</{key}>"
    depth, position = 0, start
    while (found := text.find(closer, position)) >= 0:
        depth += text.count(opener, position, found)
        position = found + len(closer)
        following = reply.sees(_ELEMENT, position)
        if following and (following["key"] == name if following["slash"] else not depth):
            return found, position
        depth = max(depth - 1, 0)
    raise reply.report_cut()
