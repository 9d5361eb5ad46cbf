"""Reads calls in Python's syntax: one, or several with or without brackets."""

import re

from toolmend.errors import ParseError
from toolmend.parsing.replies import _brackets as brackets
from toolmend.parsing.replies._reply import (
    NAME,
    Calls,
    FoundCall,
    Passage,
    Reply,
    cut_short,
    skip,
    unclear,
    unescaped,
)

_COMMENT = r"(?:\#|//)[^\n]{0,200}\n"
LIST_PADDING = rf"\s*(?:{_COMMENT}\s*){{0,5}}"
START = re.compile(rf"""(?:\\?\[{LIST_PADDING}){{0,2}}(?:["'`]\[?)?{NAME}(?:\(| \((?=\w+ ?=))""")
KEYWORD = re.compile(r"\(\s*[^\W\d][\w\\]*\s*=(?!=)")

_CALL = re.compile(rf"(?P<print>print\(\s*)?(?P<api>default_api\.)?(?P<name>{NAME}) ?(?=\()")
_PRINT_END = re.compile(r"\s*\)")
_LITERAL_FIRST = re.compile(rf"""{KEYWORD.pattern}|\(\s*["'{{]""")
_VARIABLE = re.compile(r"\(\s*[^\W\d]\w*[,.:)\[]")
_ESCAPE_IN_VALUE = re.compile(r"\\_(?![\w\\]{0,99} ?=)")
_QUOTED = re.compile(rf"(?:{brackets.STRING})(?<=[)\]].)\s*(?:[,\]`]|$)", re.M)

_OPEN = re.compile(r"\\?\[")
_GAP = re.compile(rf"[\s,;`]*(?:{_COMMENT}[\s,;`]*){{0,20}}")
_CLOSE = re.compile(rf"{_GAP.pattern}\\?\]")
_JOINT = r"(?:(?<=\n)(?:[-*]|\d+\.)|(?<= )(?:and|then)) `?"
_NEXT = re.compile(rf"{_GAP.pattern}(?:{_JOINT})?(?={START.pattern})")
_RUNS_ON = re.compile(r"\)|,\s*\w+=")
_CUT_AFTER_COMMA = re.compile(rf"""\s*,\s*(?:["']?{NAME})?\Z""")


class Run:
    """Calls that follow one another. It reads on past a faulty one, to find where they end."""

    def __init__(self, reply: Reply, start: int, *, may_quote: bool = True) -> None:
        self.reply = reply
        self.may_quote = may_quote
        self.calls: list[FoundCall] = []
        self.error: ParseError | None = None
        self.bracketed = self.has_keywords = self.prints = False
        self.has_variables = self.is_unbalanced = False
        self.start = self.end = start
        self._depth, self._quote = 0, ""
        self._read()

    def _read(self) -> None:
        text, position = self.reply.text, self.start
        while True:
            position = self._close(self._item(self._open(position)))
            following = position < len(text) and _NEXT.match(text, position)
            if not following or "```" in following[0]:
                break
            list_has_ended = self.bracketed and not self._depth and "," not in following[0]
            if list_has_ended and not _OPEN.match(text, following.end()):
                break
            position = following.end()
        self.end = position
        runs_on = not text.endswith("(", 0, self.start) and _RUNS_ON.match(text, position)
        if runs_on:
            self._fail(unclear("Its parentheses don't match", position))
        elif self._depth:
            self._fail(self.reply.expected('another call or "]"', skip(_GAP, text, position)))
        elif not self.bracketed and _CUT_AFTER_COMMA.match(text, position):
            self._fail(cut_short(text))
            self.end = len(text)
        self.is_unbalanced = bool(self.calls and (self._depth or runs_on))

    def _open(self, position: int) -> int:
        text = self.reply.text
        while True:
            if bracket := _OPEN.match(text, position):
                position = skip(_GAP, text, bracket.end())
                self.bracketed, self._depth = True, self._depth + 1
            elif text.startswith(("'", '"', "`"), position) and not self._is_string(position):
                # The quotes inside were not escaped, so the calls can be read where they stand.
                self._quote, position = text[position], position + 1
            else:
                return position

    def _close(self, position: int) -> int:
        text = self.reply.text
        while position < len(text):
            if bracket := _CLOSE.match(text, position):
                position = bracket.end()
                self.bracketed, self._depth = True, max(self._depth - 1, 0)
            elif text[position] == self._quote:
                self._quote, position = "", position + 1
            else:
                break
        return position

    def _is_string(self, start: int) -> bool:
        return self.may_quote and bool(_QUOTED.match(self.reply.text, start))

    def _item(self, start: int) -> int:
        return self._quoted(start) if self._is_string(start) else self._call(start)

    def _quoted(self, start: int) -> int:
        try:
            content, end, _ = self.reply.reader.value(start)
        except ParseError as error:
            self._fail(error)
            return max(error.offset, start + 1)
        inner = Run(Reply(content), 0, may_quote=False)
        self.bracketed |= inner.bracketed
        self.has_keywords |= inner.has_keywords
        self.prints |= inner.prints
        if inner.error:
            self._fail(ParseError(str(inner.error), inner.error.kind, start))
        elif inner.end < len(content):
            self._fail(unclear("The string holds more than calls", start))
        for call in inner.calls:
            repairs = tuple(repair._replace(offset=start) for repair in call.repairs)
            self.calls.append(call._replace(repairs=repairs, start=start, end=end))
        return end

    def _call(self, start: int) -> int:
        text = self.reply.text
        head = _CALL.match(text, start)
        if not head:
            self._fail(self.reply.expected("a call such as name(key=value)", start))
            return start
        self.prints |= head["name"] == "print" or bool(head["print"] and not head["api"])
        if head["api"] or KEYWORD.match(text, head.end()):
            self.has_keywords = True
        elif _VARIABLE.match(text, head.end()):
            self.has_variables = True
        try:
            arguments, end, repairs = self.reply.reader.call_arguments(head.end())
        except ParseError as error:
            self._fail(error)
            end, closed = brackets.closing(text, start)
            runs_out = error.kind == "truncated" and not closed
            if runs_out and _LITERAL_FIRST.match(text, head.end()):
                return len(text)
            return self.reply.past_fault(error, end)
        if "\\_" in head["name"] and _ESCAPE_IN_VALUE.search(text, head.end(), end):
            self._fail(unclear('Write "_" without a backslash, in names and in values', start))
        self.calls.append(FoundCall(unescaped(head["name"]), arguments, repairs, start, end))
        return skip(_PRINT_END, text, end) if head["print"] else end

    def _fail(self, error: ParseError) -> None:
        self.error = self.error or error

    def passage(self, *, doubtful: bool = False) -> Passage:
        return Passage(self.start, self.end, self.calls, self.error, doubtful=doubtful)


def announced_calls(reply: Reply, start: int) -> Calls:
    """The calls at `start`, where a marker says that there are some."""
    run = Run(reply, start)
    if run.error:
        raise run.error
    return run.calls, run.end
