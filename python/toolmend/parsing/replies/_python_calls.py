"""Reads calls in Python's syntax: one, or a list of them."""

import re

from toolmend.errors import ParseError
from toolmend.parsing._arguments import Reader, Repair
from toolmend.parsing.replies._formats import NAME
from toolmend.parsing.replies._reply import (
    STRING,
    STRINGS,
    Calls,
    FoundCall,
    Match,
    Reply,
    find_closing,
    report_cut,
    report_expected,
    report_unclear,
    skip,
    unescape,
    unescape_call,
)

_COMMENT = r"(?:\#|//)[^\n]{0,200}\n"
LIST_PADDING = rf"\s*(?:{_COMMENT}\s*){{0,5}}"
_CALL_START = rf"""(?:["'`]\[?)?{NAME}(?:["']?\(| \((?=\w+ ?=))"""
START = re.compile(rf"(?:\\?\[{LIST_PADDING}){{0,2}}{_CALL_START}")
KEYWORD = re.compile(r"\(\s*[^\W\d][\w\\]*\s*=(?!=)")
HEAD = re.compile(
    rf"""(?P<print>print\(\s*(?={NAME}\())?(?P<api>default_api\.)?"""
    rf"""(?P<quote>["']?)(?P<name>{NAME})(?P=quote) ?(?=\()"""
)

_PRINT_END = re.compile(r"\s*\)")
_LITERAL_FIRST = re.compile(rf"""{KEYWORD.pattern}|\(\s*["'{{]""")
_LITERAL = re.compile(
    r"""\s*(?:[rRuU]?["']|[-+]?\.?\d|[\[({]|(?:[Tt]rue|[Ff]alse|None|null)\s*\Z)"""
)
_BARE_WORD = re.compile(
    rf"{STRINGS}|(?P<sign>[=\[,])\s*(?!(?:[Tt]rue|[Ff]alse|None|null|NaN|Infinity)\b)"
    r"(?P<word>[^\W\d]\w*)(?=\s*(?:[,\]]|\Z))"
)
_RAW_AND_ESCAPED = re.compile(r"""(["'])(?:(?!\1)[^\\]|\\["'])*\\[^"']""")
_QUOTED = re.compile(rf"(?:{STRING})(?<=[)\]].)\s*(?:[,\]`]|$)", re.M)

_ITEM_TOKEN = re.compile(rf"{STRINGS}|(?P<open>[(\[{{])|(?P<close>[)\]}}])|(?P<comma>,)")

_OPEN = re.compile(r"\\?\[")
_GAP = re.compile(rf"[\s,;`]*(?:(?:\\\r?\n|{_COMMENT})[\s,;`]*){{0,20}}")
_CLOSE = re.compile(rf"{_GAP.pattern}\\?\]")
_NEXT = re.compile(rf"{_GAP.pattern}(?={START.pattern})")
_RUNS_ON = re.compile(r",\s*\w+ ?=")
_CUT_AFTER_COMMA = re.compile(rf"""\s*,\s*(?:["']?{NAME})?\Z""")


class Expression:
    """A call or a list of calls. It reads on past a faulty one, to find where the list ends."""

    error: ParseError | None = None
    is_list = has_keywords = False
    _depth, _quote, _escapes = 0, "", False

    def __init__(self, reply: Reply, start: int, *, may_quote: bool = True) -> None:
        self.reply = reply
        self.may_quote = may_quote
        self.calls: list[FoundCall] = []
        self.names: list[str] = []
        """The names of the faulty calls too."""
        self.end = self._read(start)

    def _read(self, position: int) -> int:
        """Reads the whole expression, and returns its end."""
        text = self.reply.text
        while True:
            start = position
            position = self._skip_closers(self._read_item(self._skip_openers(start)))
            following = self._depth and position > start and _NEXT.match(text, position)
            if not following or "```" in following[0]:
                break
            position = following.end()
        if self._depth:
            self._fail(report_expected('another call or "]"', text, skip(_GAP, text, position)))
        elif _RUNS_ON.match(text, position):
            self._fail(report_unclear("Its parentheses don't match", position))
        elif not self.is_list and _CUT_AFTER_COMMA.match(text, position):
            self._fail(report_cut(text))
            return len(text)
        return position

    def _skip_openers(self, position: int) -> int:
        """Steps over the brackets and quotes that open before a call."""
        text = self.reply.text
        while True:
            if bracket := _OPEN.match(text, position):
                position = skip(_GAP, text, bracket.end())
                self.is_list, self._depth = True, self._depth + 1
            elif text.startswith(("'", '"', "`"), position) and not (
                HEAD.match(text, position) or self._is_string(position)
            ):
                # The quotes inside were not escaped, so the calls can be read where they stand.
                self._quote, position = text[position], position + 1
            else:
                return position

    def _skip_closers(self, position: int) -> int:
        """Steps over those that close after it."""
        text = self.reply.text
        while self._depth or self._quote:
            if self._depth and (bracket := _CLOSE.match(text, position)):
                position, self._depth = bracket.end(), self._depth - 1
            elif self._quote and text.startswith(self._quote, position):
                self._quote, position = "", position + 1
            else:
                break
        return position

    def _is_string(self, start: int) -> bool:
        return self.may_quote and bool(_QUOTED.match(self.reply.text, start))

    def _read_item(self, start: int) -> int:
        if head := HEAD.match(self.reply.text, start):
            return self._read_call(head)
        if self._is_string(start):
            return self._read_quoted(start)
        self._fail(report_expected("a call such as name(key=value)", self.reply.text, start))
        return start

    def _read_quoted(self, start: int) -> int:
        """Reads the calls in a string."""
        try:
            content, end, _ = self.reply.reader.value(start)
        except ParseError as error:
            self._fail(error)
            return self.reply.skip_fault(error, skip(_QUOTED, self.reply.text, start))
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
        text, start, opening = self.reply.text, head.start(), head.end()
        self.names.append(unescape(head["name"]))
        self.has_keywords |= bool(head["api"] or KEYWORD.match(text, opening))
        try:
            call = read_call_arguments(self.reply, self.names[-1], start, opening)
            if text.find("\\_", start, call.end) >= 0:
                has_escaped_key = any(name == "escaped_underscore" for name, _ in call.repairs)
                self._escapes |= has_escaped_key or "\\_" in head["name"]
                if self._escapes:
                    call = unescape_call(call, text[start : call.end])
        except ParseError as error:
            self._fail(error)
            end, closed = find_closing(text, start)
            if error.kind == "truncated" and not closed and _LITERAL_FIRST.match(text, opening):
                return len(text)
            return self.reply.skip_fault(error, end)
        self.calls.append(call)
        return skip(_PRINT_END, text, call.end) if head["print"] else call.end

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
        if repair.name == "raw_control" and _RAW_AND_ESCAPED.match(reply.text, repair.offset, end):
            reason = "A string has both raw line breaks and escapes; write each line break as \\n"
            raise report_unclear(reason, repair.offset)
    return FoundCall(name, arguments, repairs, start, end)


def _read_for_binding(text: str, name: str, start: int, opening: int) -> FoundCall | None:
    """Gives leading literals names and bare words quotes, so that the same grammar reads them."""
    end, closed = find_closing(text, opening)
    if not closed or text[end - 1] != ")":
        return None
    items = _split_items(text[opening + 1 : end - 1])
    count = next((i for i, item in enumerate(items) if not _LITERAL.match(item)), len(items))
    keys = [f"_{index}_" for index in range(count)]
    named = [f"{key}={item}" for key, item in zip(keys, items, strict=False)]
    words: set[str] = set()

    def quote_word(token: Match) -> str:
        if not token["word"]:
            return token[0]
        words.add(token["word"])
        return f'{token["sign"]}"{token["word"]}"'

    named += (_BARE_WORD.sub(quote_word, item) for item in items[count:])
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
    for token in _ITEM_TOKEN.finditer(text):
        if token["open"]:
            depth += 1
        elif token["close"]:
            depth -= 1
        elif token["comma"] and not depth:
            items.append(text[start : token.start()])
            start = token.end()
    return [*items, text[start:]]


def read(reply: Reply, start: int) -> Calls:
    """Reads the calls at `start`, where a marker says that there are some."""
    calls: list[FoundCall] = []
    while True:
        expression = Expression(reply, start)
        if expression.error:
            raise expression.error
        calls += expression.calls
        following = _NEXT.match(reply.text, expression.end)
        if not following or "```" in following[0] or expression.is_list:
            return calls, expression.end
        start = following.end()
