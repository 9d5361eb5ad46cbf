"""Calls in Python's syntax: one, or several with or without brackets."""

import re

from toolmend.errors import ParseError
from toolmend.parsing.replies import brackets, prose
from toolmend.parsing.replies.prose import Edge
from toolmend.parsing.replies.reply import (
    Calls,
    FoundCall,
    Passage,
    Reply,
    Rule,
    cut_short,
    skip,
    unclear,
    unescaped,
)

_NAME = r"[^\W\d][\w.\\/-]{0,199}"
_COMMENT = r"(?:\#|//)[^\n]{0,200}\n"
_HEAD = rf"""(?:\\?\[\s*(?:{_COMMENT}\s*){{0,5}}){{0,2}}(?:["'`]\[?)?{_NAME}(?:\(| \((?=\w+=))"""
START = re.compile(_HEAD)

_CALL = re.compile(rf"(?P<print>print\(\s*)?(?P<api>default_api\.)?(?P<name>{_NAME}) ?(?=\()")
_KEYWORD = re.compile(r"\(\s*[^\W\d][\w\\]*\s*=(?!=)")
_PRINT_END = re.compile(r"\s*\)")
_QUOTED = re.compile(rf"(?=(?:{brackets.STRING})(?<=[)\]].)\s*(?:[,\]`]|$))", re.M)
_OPEN = re.compile(r"\\?\[")
_CLOSE = re.compile(rf"(?:[\s,]|{_COMMENT})*\\?\]")
_GAP = re.compile(rf"(?:[\s,;]|{_COMMENT})*")
_NEXT = re.compile(rf"(?:[\s,;`]|{_COMMENT}|(?<=\n)(?:[-*]|\d+\.) |(?<= )and )*(?={_HEAD})")
_CUT_AFTER_COMMA = re.compile(rf"""\s*,\s*(?:["']?{_NAME})?\Z""")
_NAME_BACKWARDS = re.compile(r"""[\w.\\/-]{0,199}[^\W\d](?![\w.\\/-])["']?""")
_LIKE_A_TOOL = re.compile(r"""[^(]*(?:[_.]|\((?:["'{)]|\Z))""")


class _Run:
    """Calls that follow one another. It reads on past a faulty one, to find where they end."""

    def __init__(self, reply: Reply, start: int, *, may_quote: bool = True) -> None:
        self.reply = reply
        self.may_quote = may_quote
        self.calls: list[FoundCall] = []
        self.error: ParseError | None = None
        self.bracketed = self.has_keywords = self.prints = False
        self.start = self.end = start
        self._read()

    def _read(self) -> None:
        text, position, depth = self.reply.text, self.start, 0
        while True:
            while bracket := _OPEN.match(text, position):
                position, depth = skip(_GAP, text, bracket.end()), depth + 1
                self.bracketed = True
            position = self._item(position)
            while bracket := _CLOSE.match(text, position):
                position, depth = bracket.end(), max(depth - 1, 0)
                self.bracketed = True
            following = _NEXT.match(text, position)
            if not following or "```" in following[0]:
                break
            position = following.end()
        self.end = position
        if depth:
            self._fail(self.reply.expected('another call or "]"', skip(_GAP, text, position)))
        elif not self.bracketed and _CUT_AFTER_COMMA.match(text, position):
            self._fail(cut_short(text))
            self.end = len(text)
        self.left_open = depth > 0

    def _item(self, start: int) -> int:
        text = self.reply.text
        quote = text[start : start + 1]
        if quote not in ("'", '"', "`"):
            return self._call(start)
        if self.may_quote and _QUOTED.match(text, start):
            return self._quoted(start)
        # The quotes inside were not escaped, so the call can be read where it stands.
        end = self._call(skip(_OPEN, text, start + 1))
        end = skip(_CLOSE, text, end) if text.startswith("[", start + 1) else end
        return end + text.startswith(quote, end)

    def _quoted(self, start: int) -> int:
        try:
            content, end, _ = self.reply.reader.value(start)
        except ParseError as error:
            self._fail(error)
            return max(error.offset, start + 1)
        inner = _Run(Reply(content), 0, may_quote=False)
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
        self.has_keywords |= bool(head["api"] or _KEYWORD.match(text, head.end()))
        try:
            arguments, end, repairs = self.reply.reader.call_arguments(head.end())
        except ParseError as error:
            self._fail(error)
            end, closed = brackets.closing(text, start)
            return len(text) if error.kind == "truncated" and not closed else end
        if "\\_" in head["name"] and "\\_" in repr(arguments):
            self._fail(unclear('Write "_" without a backslash, in names and in values', start))
        self.calls.append(FoundCall(unescaped(head["name"]), arguments, repairs, start, end))
        return skip(_PRINT_END, text, end) if head["print"] else end

    def _fail(self, error: ParseError) -> None:
        self.error = self.error or error

    def passage(self, error: ParseError | None = None) -> Passage:
        return Passage(self.start, self.end, self.calls, self.error or error)


def announced_calls(reply: Reply, start: int) -> Calls:
    """The calls at `start`, where a marker says that there are some."""
    run = _Run(reply, start)
    if run.error:
        raise run.error
    return run.calls, run.end


def fenced(reply: Reply, start: int, before: prose.Lead, end_of_block: re.Pattern[str]) -> int:
    """Takes the calls in a block of source code if it holds nothing else; returns their end."""
    run = _Run(reply, start)
    ending = end_of_block.match(reply.text, run.end)
    alone = not before.sentence and not reply.text[run.end : run.end + 20].strip("`\r\n ")
    if (ending or run.left_open) and _is_meant(run, before, alone=alone):
        reply.add(run.passage())
    return run.end


def _is_meant(run: _Run, before: prose.Lead, *, alone: bool) -> bool:
    """Whether calls that stand apart from the prose are for tools, and not code or a formula."""
    if run.prints or before.shows or prose.introduces_code(before):
        return False
    if run.bracketed or run.has_keywords:
        return True
    return (alone or before.announces) and bool(_LIKE_A_TOOL.match(run.reply.text, run.start))


def _unmarked(reply: Reply, start: int, before: prose.Lead) -> int:
    text = reply.text
    run = _Run(reply, start)
    alone = not before.sentence and not text[run.end : run.end + 20].strip("`\r\n ")
    if not _is_meant(run, before, alone=alone):
        return reply.resume(run.end, after_example=True) if before.shows else run.end
    if not alone and before.edge is Edge.CODE:
        return run.end
    if not alone and not run.bracketed and prose.in_program(reply, start, run.end):
        return run.end

    after = prose.trail(text, run.end)
    if before.apart and (after in (Edge.LINE, Edge.SENTENCE) or (run.left_open and run.calls)):
        return reply.add(run.passage())
    if not before.apart and prose.is_hypothetical(before) and not before.announces:
        return run.end
    if before.announces and after is Edge.LINE:
        return reply.add(run.passage())
    whole_lines = before.apart and "\n" in text[start : run.end]
    if run.has_keywords and (whole_lines or (run.bracketed and after is not Edge.CODE)):
        return reply.add(run.passage(prose.in_doubt(start)))
    return run.end


def _at_bracket(reply: Reply, bracket: re.Match[str]) -> int:
    text, start = reply.text, bracket.start()
    if start > reply.prose_start and text[start - 1] in "\\\"'":
        start -= 1
    return max(_unmarked(reply, start, prose.lead(reply, start)), bracket.end())


def _at_parenthesis(reply: Reply, parenthesis: re.Match[str]) -> int:
    """Searching for "(" and looking back is much faster than trying every word as a name."""
    text, position = reply.text, parenthesis.start()
    name = _NAME_BACKWARDS.match(text[max(reply.prose_start, position - 202) : position][::-1])
    if not name:
        return parenthesis.end()
    start = position - name.end()
    return max(_unmarked(reply, start, prose.lead(reply, start)), parenthesis.end())


RULES: list[Rule] = [
    (rf"\[(?=\s*(?:{_COMMENT}\s*){{0,5}}{_HEAD})", _at_bracket),
    (r"\((?<=\w\()", _at_parenthesis),
]
