"""Finds the calls that nothing marks: Python's syntax, JSON, and a name before an object."""

import re

from toolmend.errors import ParseError
from toolmend.parsing.replies._asides import is_in_program
from toolmend.parsing.replies._bodies import (
    ENDS_AFTER_NAME,
    KEYWORD,
    LIST_PADDING,
    OPENS_AS_CALL,
    PYTHON_START,
    WRITTEN_NAME,
    Expression,
    may_be_json_call,
    read_json_calls,
)
from toolmend.parsing.replies._formats import FILLER, NAME
from toolmend.parsing.replies._marked import add_calls, read_named_call
from toolmend.parsing.replies._reply import (
    FoundCall,
    Kind,
    Reply,
    Rules,
    find_closing,
    find_tool_at_end,
    is_filler,
    report_unclear,
)

_NAME_BACKWARDS = re.compile(
    r"""(["'])[\w.\\/:-]{0,199}[^\W\d]\1|[\w.\\/:-]{0,199}[^\W\d](?![\w.\\/:-])["']?"""
)
# Unlike `O(n)` and `sqrt(2)`: a compound name, or a keyword, string, object or nothing as argument.
_LIKE_A_CALL = rf"""print\(|[^(]*(?:[_.]|\((?:["'{{)]|\Z)|{KEYWORD})"""
# A formula, a class, or an object that programs commonly use.
_OF_A_PROGRAM = (
    r"\[?\s*(?:\w+\([a-z][,)]|[A-Z](?:[a-z]*|[A-Z]*)\(|(?:df|pd|np|plt|ax|sns|os|self|app)\.)"
)
_NO_LIST_OF_CALLS = r"\s+for \w|(?<=\])\("
_LINE_END = r"""[ \t`*;,.。"'\\\])]*(?:[\r\n<#]|\Z)"""
_PYTHON_OR_DATA = ("", "python", "py", "json", "text")

# What is left of a format once a server has stripped its tokens: Gemma's, harmony's or Kimi's
# prefix; the name; Kimi's, harmony's or Mistral's suffix. GLM-4 puts a line break after the name.
_HEADER = (
    r"[\s,;]*(?P<prefix>call:|functions\."
    r"|(?:assistant)?(?:commentary|analysis)? ?to=(?:functions\.)?)?"
    rf"(?P<name>{NAME}?)(?(prefix)(?::\d+| json| code)?|(?P<args>\[ARGS\])?)(?P<gap> *\r?\n *)?"
    r"\Z"
)
_GLUED_BACKWARDS = re.compile(r"\n([\w-]*\.[\w.-]*)")
_FIRST_KEY = r'\{\s*"[^"\n]{1,100}"\s*:'


def _add_python(reply: Reply, start: int) -> int:
    """Adds the calls in Python's syntax at `start`, unless they belong to a program."""
    expression = Expression(reply, start)
    end = max(expression.end, start + 1)
    if expression.is_list and reply.sees(_NO_LIST_OF_CALLS, end):
        return end
    if is_in_program(reply, start):
        return reply.add("quote", start, end)
    kind: Kind = "list" if expression.is_list else "bare"
    if not _seems_meant(reply, expression, start):
        is_formula = not expression.has_keywords and reply.sees(_OF_A_PROGRAM, start)
        is_code = not expression.has_keywords and reply.fence and reply.fence.language
        if is_formula or is_code or expression.names[:1] == ["print"]:
            return end
        kind = "unknown"
    return reply.add(kind, start, end, expression.calls, expression.error)


def _seems_meant(reply: Reply, expression: Expression, start: int) -> bool:
    """Whether calls name a tool or, without a toolbox, look more like a tool's than a program's."""
    if reply.is_tool:
        return any(map(reply.knows, expression.names))
    is_llamas = expression.is_list and reply.get_text_before(start).rstrip().endswith(".")
    if (
        reply.sees(_OF_A_PROGRAM, start) and not (is_llamas and expression.has_keywords)
    ) or expression.names[:1] == ["print"]:
        return False
    if reply.fence and reply.fence.language not in _PYTHON_OR_DATA:
        return False
    if expression.is_list:
        return True
    starts_line = is_filler(reply.get_line_before(start))
    ends_line = reply.sees(_LINE_END, expression.end)
    if expression.has_keywords:
        return bool(ends_line or (starts_line and expression.error))
    return bool(starts_line and ends_line and (expression.calls or reply.first_call is not None))


def _at_bracket(reply: Reply, start: int, end: int) -> int:
    if reply.get_text_before(start).endswith(("\\", '"', "'")):
        start -= 1
    return _add_python(reply, start)


def _at_parenthesis(reply: Reply, position: int, end: int) -> int:
    """Looks back from "(" for a name, which is much faster than trying every word as one."""
    name = _NAME_BACKWARDS.match(reply.get_text_before(position)[::-1])
    if not name:
        return end
    start = position - name.end()
    if reply.sees(_LIKE_A_CALL, start) or reply.knows(reply.text[start:position].strip("\"'")):
        return _add_python(reply, start)
    return end


def _at_misshapen_list(reply: Reply, start: int, end: int) -> int:
    """Reports `[func_name=f, a=1]`, `[f, a=1]` and `[Get Tides(a=1)]`: calls gone wrong."""
    end = max(find_closing(reply.text, start)[0], end)
    if is_in_program(reply, start) or reply.find(_NO_LIST_OF_CALLS, start, end + 1):
        return end
    error = report_unclear("Write each call as tool_name(key=value)", start)
    return reply.add("list", start, end, [], error)


def _at_json(reply: Reply, start: int, end: int) -> int:
    """Adds the calls in a JSON value, or steps over other data."""
    text = reply.text
    calls: list[FoundCall] = []
    fault = None
    if not may_be_json_call(reply, start):
        if reply.sees(ENDS_AFTER_NAME, start):
            return reply.add("bare", start, len(text), [], reply.report_cut())
        return find_closing(text, start)[0]
    try:
        calls, end = read_json_calls(reply, start, marked=False)
    except ParseError as error:
        end, closed = find_closing(text, start)
        is_cut = error.kind == "truncated" and not closed
        fault, end = error, len(text) if is_cut else reply.skip_fault(error, end)
    if not (calls or fault):
        return end
    if is_in_program(reply, start):
        return reply.add("quote", start, end)
    kind: Kind = "list" if text[start] == "[" else "bare"
    if reply.is_tool and not any(reply.knows(call.name) for call in calls):
        written = reply.find_all(WRITTEN_NAME, start, end)
        if not any(reply.knows(each["name"]) for each in written):
            kind = "unknown"
    return reply.add(kind, start, end, calls, fault)


def _find_tool_ending_line(reply: Reply, before: str) -> str:
    word = _GLUED_BACKWARDS.match(before[::-1])
    return find_tool_at_end(word[1][::-1], reply.knows) if word else ""


def _at_brace(reply: Reply, position: int, end: int) -> int:
    """Reads an object after a name that starts a line or follows a call, or else one alone."""
    text = reply.text
    before = reply.get_text_before(position)
    start = position - len(before) + before.rstrip().rfind("\n") + 1
    start = reply.skip(FILLER, start, position)
    header = reply.sees(_HEADER, start, position) if start < position else None
    name = header["name"] if header else ""
    if not (header and reply.knows(name)) and (last := _find_tool_ending_line(reply, before)):
        # GLM-4 goes on to the name straight after its last sentence.
        start, name = position - len(before) + before.rindex(last), last
        header = reply.sees(_HEADER, start, position)
    if not header:
        return _at_json(reply, position, end)
    if header["prefix"] or header["args"]:
        return add_calls(reply, start, position, read_named_call, name, position)
    in_row = reply.first_call is not None and start - reply.end < 3 and not header["gap"]
    is_known = in_row or reply.knows(name)
    is_like_a_call = "_" in name and "." not in name and reply.sees(_FIRST_KEY, position)
    if not (is_known or is_like_a_call) or reply.sees(OPENS_AS_CALL, position):
        return _at_json(reply, position, end)
    try:
        calls, end = read_named_call(reply, start, name, position)
    except ParseError as error:
        end = len(text) if error.kind == "truncated" else find_closing(text, position)[0]
        kind: Kind = "bare" if is_known else "unknown"
        return reply.add(kind, start, reply.skip_fault(error, end), [], error)
    if in_row or text.startswith(">>>", end):
        return reply.add("marked", start, end, calls)
    if header["gap"] and not reply.is_tool:
        fault = report_unclear(
            "A name on the line before an object may or may not be a tool's", start
        )
        return reply.add("unknown", start, end, calls, fault)
    return reply.add("bare" if is_known else "unknown", start, end, calls)


_OBJECT = r"""\{(?=\s*(?:\\?["'“}]|\w{1,40}:))"""
_PAIR = rf"""\s*(?:[\[(]\s*)?["']{NAME}["']\s*,\s*\{{"""
RULES: Rules = {
    _OBJECT: _at_brace,
    r"\{(?<=[\w\]]\{)": _at_brace,
    rf"\[(?=\W)(?=\s*{_OBJECT}|{_PAIR})": _at_json,
    rf"\((?=\W)(?<!\w\()(?={_PAIR})": _at_json,
    rf"\[(?![\w ]*\])(?={LIST_PADDING}{PYTHON_START})": _at_bracket,
    r"""\((?<=\S\()(?:(?<=\w\()|(?<=\w["']\())""": _at_parenthesis,
    r"\[(?<=\A\[)[^\W_]+[_.][\w.]+(?:=|, ?\w+=)[^\n]*\]\s*\Z": _at_misshapen_list,
    r"""\[(?![\w ]*\])(?=\s*["']?\w+(?: \w+){1,9}\((?:\w+ ?=|\)))""": _at_misshapen_list,
}
