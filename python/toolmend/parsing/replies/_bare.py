"""Finds the calls that nothing marks: Python's syntax, JSON, and a name before an object."""

import re
from functools import partial

from toolmend.errors import ParseError
from toolmend.parsing.replies import _asides as asides
from toolmend.parsing.replies import _json_calls as json_calls
from toolmend.parsing.replies import _marked as marked
from toolmend.parsing.replies import _python_calls as python_calls
from toolmend.parsing.replies._formats import NAME
from toolmend.parsing.replies._python_calls import LIST_PADDING, START, Expression
from toolmend.parsing.replies._reply import (
    FoundCall,
    Kind,
    Match,
    Reply,
    Rule,
    find_closing,
    find_tool_at_end,
    is_filler,
    report_cut,
    report_unclear,
    skip_filler,
)

_NAME_BACKWARDS = re.compile(
    r"""(["'])[\w.\\/:-]{0,199}[^\W\d]\1|[\w.\\/:-]{0,199}[^\W\d](?![\w.\\/:-])["']?"""
)
# Unlike `O(n)` and `sqrt(2)`: a compound name, or a keyword, string, object or nothing as argument.
_LIKE_A_CALL = re.compile(
    rf"""print\(|[^(]*(?:[_.]|\((?:["'{{)]|\Z)|{python_calls.KEYWORD.pattern})"""
)
# A formula, a class, or an object that programs commonly use.
_OF_A_PROGRAM = re.compile(
    r"\[?\s*(?:\w+\([a-z][,)]|[A-Z](?:[a-z]*|[A-Z]*)\(|(?:df|pd|np|plt|ax|sns|os|self|app)\.)"
)
_NO_LIST_OF_CALLS = re.compile(r"\s+for \w|(?<=\])\(")
_LINE_END = re.compile(r"""[ \t`*;,.。"'\\\])]*(?:[\r\n<#]|\Z)""")
_PYTHON_OR_DATA = ("", "python", "py", "json", "text")

# What is left of a format once a server has stripped its tokens: Gemma's, harmony's or Kimi's
# prefix; the name; Kimi's, harmony's or Mistral's suffix. GLM-4 puts a line break after the name.
_HEADER = re.compile(
    r"[\s,;]*(?P<prefix>call:|functions\."
    r"|(?:assistant)?(?:commentary|analysis)? ?to=(?:functions\.)?)?"
    rf"(?P<name>{NAME}?)(?(prefix)(?::\d+| json| code)?|(?P<args>\[ARGS\])?)(?P<gap> *\r?\n *)?"
)
_GLUED_BACKWARDS = re.compile(r"[\w.-]+")
_FIRST_KEY = re.compile(r'\{\s*"[^"\n]{1,100}"\s*:')


def _add_python(reply: Reply, start: int) -> int:
    """Adds the calls in Python's syntax at `start`, unless they belong to a program."""
    text = reply.text
    expression = Expression(reply, start)
    end = max(expression.end, start + 1)
    if expression.is_list and _NO_LIST_OF_CALLS.match(text, end):
        return end
    if asides.is_in_program(reply, start):
        return reply.add("quote", start, end)
    kind: Kind = "list" if expression.is_list else "bare"
    if not (
        any(map(reply.knows, expression.names))
        if reply.is_tool
        else _seems_meant(reply, expression, start)
    ):
        is_formula = not expression.has_keywords and _OF_A_PROGRAM.match(text, start)
        is_code = not expression.has_keywords and reply.fence and reply.fence.language
        if is_formula or is_code or expression.names[:1] == ["print"]:
            return end
        kind = "unknown"
    return reply.add(kind, start, end, expression.calls, expression.error)


def _seems_meant(reply: Reply, expression: Expression, start: int) -> bool:
    """Without a toolbox to ask, whether calls look more like a tool's than like a program's."""
    text = reply.text
    is_llamas = expression.is_list and reply.get_text_before(start).rstrip().endswith(".")
    if (
        _OF_A_PROGRAM.match(text, start) and not (is_llamas and expression.has_keywords)
    ) or expression.names[:1] == ["print"]:
        return False
    if reply.fence and reply.fence.language not in _PYTHON_OR_DATA:
        return False
    if expression.is_list:
        return True
    starts_line = is_filler(reply.get_line_before(start))
    ends_line = _LINE_END.match(text, expression.end)
    if expression.has_keywords:
        return bool(ends_line or (starts_line and expression.error))
    return bool(starts_line and ends_line and (expression.calls or reply.first_call is not None))


def _at_bracket(reply: Reply, bracket: Match) -> int:
    start = bracket.start()
    if reply.get_text_before(start).endswith(("\\", '"', "'")):
        start -= 1
    return _add_python(reply, start)


def _at_parenthesis(reply: Reply, parenthesis: Match) -> int:
    """Looks back from "(" for a name, which is much faster than trying every word as one."""
    text, position = reply.text, parenthesis.start()
    name = _NAME_BACKWARDS.match(reply.get_text_before(position)[::-1])
    if not name:
        return parenthesis.end()
    start = position - name.end()
    if _LIKE_A_CALL.match(text, start) or reply.knows(text[start:position].strip("\"'")):
        return _add_python(reply, start)
    return parenthesis.end()


def _at_misshapen_list(reply: Reply, opener: Match) -> int:
    """Reports `[func_name=f, a=1]`, `[f, a=1]` and `[Get Tides(a=1)]`: calls gone wrong."""
    start = opener.start()
    end, _ = find_closing(reply.text, start)
    if asides.is_in_program(reply, start) or _NO_LIST_OF_CALLS.search(reply.text, start, end + 1):
        return end
    error = report_unclear("Write each call as tool_name(key=value)", start)
    return reply.add("list", start, max(end, opener.end()), [], error)


def _at_json(reply: Reply, opener: Match) -> int:
    """Adds the calls in a JSON value, or steps over other data."""
    text, start = reply.text, opener.start()
    calls: list[FoundCall] = []
    fault = None
    if not json_calls.may_be_call(reply, start):
        if json_calls.ENDS_AFTER_NAME.match(text, start):
            return reply.add("bare", start, len(text), [], report_cut(text))
        return find_closing(text, start)[0]
    try:
        calls, end = json_calls.read(reply, start, marked=False)
    except ParseError as error:
        end, closed = find_closing(text, start)
        is_cut = error.kind == "truncated" and not closed
        fault, end = error, len(text) if is_cut else reply.skip_fault(error, end)
    if not (calls or fault):
        return end
    if asides.is_in_program(reply, start):
        return reply.add("quote", start, end)
    kind: Kind = "list" if text[start] == "[" else "bare"
    if reply.is_tool and not (
        any(reply.knows(call.name) for call in calls) or _names_tool(reply, start, end)
    ):
        kind = "unknown"
    return reply.add(kind, start, end, calls, fault)


def _names_tool(reply: Reply, start: int, end: int) -> bool:
    names = json_calls.WRITTEN_NAME.finditer(reply.text, start, end)
    return any(reply.knows(name["name"]) for name in names)


def _find_tool_ending_line(reply: Reply, before: str) -> str:
    if not (reply.is_tool and before.endswith("\n")):
        return ""
    word = _GLUED_BACKWARDS.match(before[-2::-1])
    return find_tool_at_end(word[0][::-1], reply.knows) if word and "." in word[0] else ""


def _at_brace(reply: Reply, brace: Match) -> int:
    """Reads an object after a name that starts a line or follows a call, or else one alone."""
    text, position = reply.text, brace.start()
    before = reply.get_text_before(position)
    start = position - len(before) + before.rstrip().rfind("\n") + 1
    start = skip_filler(text, start, position)
    header = _HEADER.fullmatch(text, start, position) if start < position else None
    name = header["name"] if header else ""
    if not (header and reply.knows(name)) and (last := _find_tool_ending_line(reply, before)):
        # GLM-4 goes on to the name straight after its last sentence.
        start, name = position - len(before) + before.rindex(last), last
        header = _HEADER.fullmatch(text, start, position)
    if not header:
        return _at_json(reply, brace)
    read = partial(marked.read_named_call, reply, name, start, position)
    if header["prefix"] or header["args"]:
        return marked.add(reply, start, position, read)
    in_row = reply.first_call is not None and start - reply.end < 3 and not header["gap"]
    is_known = in_row or reply.knows(name)
    is_like_a_call = "_" in name and "." not in name and _FIRST_KEY.match(text, position)
    if not (is_known or is_like_a_call) or json_calls.OPENS_AS_CALL.match(text, position):
        return _at_json(reply, brace)
    try:
        calls, end = read()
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
RULES: list[Rule] = [
    (_OBJECT, _at_brace),
    (r"\{(?<=[\w\]]\{)", _at_brace),
    (rf"\[(?=\s*{_OBJECT}|{_PAIR})", _at_json),
    (rf"\((?<!\w\()(?={_PAIR})", _at_json),
    (rf"\[(?![\w ]*\])(?={LIST_PADDING}{START.pattern})", _at_bracket),
    (r"""\((?:(?<=\w\()|(?<=\w["']\())""", _at_parenthesis),
    (r"\[(?<=\A\[)[^\W_]+[_.][\w.]+(?:=|, ?\w+=)[^\n]*\]\s*\Z", _at_misshapen_list),
    (r"""\[(?![\w ]*\])(?=\s*["']?\w+(?: \w+){1,9}\((?:\w+ ?=|\)))""", _at_misshapen_list),
]
