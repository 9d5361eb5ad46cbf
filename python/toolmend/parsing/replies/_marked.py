"""Reads the calls that a row of the table of formats opens, or a tag named after a tool."""

import re
from collections.abc import Callable
from functools import partial

from toolmend.errors import ParseError
from toolmend.parsing.markers import END_MARKERS
from toolmend.parsing.replies import _asides as asides
from toolmend.parsing.replies import _json_calls as json_calls
from toolmend.parsing.replies import _parameters as parameters
from toolmend.parsing.replies import _python_calls as python_calls
from toolmend.parsing.replies._formats import (
    CALL_TAG,
    CLOSER,
    FORMATS,
    GLM,
    IN_TOOL_TAG,
    INNER_MARKERS,
    NAME,
    OPENER,
    Format,
)
from toolmend.parsing.replies._reply import (
    Calls,
    FoundCall,
    Match,
    Reply,
    Rule,
    report_cut,
    report_expected,
    report_unclear,
    skip,
    unescape,
)

PADDING = re.compile(r"\s*(?:\\n\s*)?(?:```\w*\s*)?")
_CLOSER = re.compile(CLOSER)
# They take the whitespace and end marker after them along, which saves the scan a segment.
_CLOSERS = re.compile(
    rf"(?:\s*(?:```\s*|\\n|>|</parameter>\s*|)(?:{CLOSER})| ?/>)+"
    rf"\s*(?:{'|'.join(map(re.escape, END_MARKERS))}|)"
)
_NO_ARGUMENTS = re.compile(rf"\s*(?:{CLOSER}|<\|(?:end|eom|eot)\|>)")
_EMPTY = re.compile(rf"\[\s*\]|(?={CLOSER})")
_EMPTY_BLOCK = re.compile(r"```\w+\s+```\s*")
_OPENER = re.compile(OPENER)
_HEADERS = {row.header: re.compile(row.header) for row in FORMATS if row.header}
# Mistral's and Hunyuan's tokens may stand between a name and its arguments.
_NAME = re.compile(rf"(?:call:)?({NAME})(?:\[CALL_ID\]\w*)?(?:\[ARGS\]|\s*<tool_sep(?::\w+)?>)?")
_SECOND_OBJECT = re.compile(r"[\s,]*\{")
_LEFT_OVER = re.compile(rf"(?<!>)[ ,;]{{0,9}}\w[^<>{{\n]{{0,200}}\n?(?:{CLOSER})")
_BLOCK_END = re.compile(r"\s*```")
_REST_OF_LINE = re.compile(r"[^\r\n]{0,400}")
_ONE_WORD = re.compile(r" [^\W\d_]{1,20} </")  # as in "<tool_call> and </tool_call>"
_ENDS_IN_WORDS = re.compile(r"(?:[^\W\d]|[.:!?。])\Z")
# An entity or a backslash could be read in two ways, so such a tag is left to the audit.
_ATTRIBUTE = r"""\s+([^\W\d][\w-]*)="((?:(?!&#?\w+;)[^"\\])*)"(?=[\s/])"""
_TAG_NAME = r"[^\W\d][\w.-]{0,199}"
_TOOL_TAG = re.compile(rf"<({_TAG_NAME})(?P<empty>(?:{_ATTRIBUTE})*\s*/)?>\s*")
_NAME_BEFORE = re.compile(rf"(?m)^({NAME})\s*\Z")
# A plain word is taken for a name only where it ends a label such as "Calling" or "Tool:".
_NAME_IN_LABEL = re.compile(r"[A-Za-z]\w*[_.-]\w[\w.-]*|(?:(?<=[:：] )|(?<=ing ))\w+(?=\])", re.A)
_MOST_NESTED = 8
_ADVICE = 'Write it as <tool_call>{"name": "tool", "arguments": {...}}</tool_call>'


def _read_format(reply: Reply, row: Format, start: int, position: int, depth: int = 0) -> Calls:
    """Reads the calls after a row's opener, which ends at `position`."""
    text, name = reply.text, None
    reply.form = row.families
    if row.padded is not None or not (row.header or depth):
        reply.padded = row.padded
    if row.header:
        header = _HEADERS[row.header].match(text, position)
        if not header:
            is_cut = len(text) - position < 300 and not _CLOSER.search(text, position)
            raise (
                report_cut(text) if is_cut else report_unclear("Expected the tool's name", position)
            )
        name, position = header["name"], header.end()
        if header[0].endswith("/>"):
            return [FoundCall(name, {}, (), start, position)], position
    elif text[position - 1] == "[":
        position -= 1  # The bracket that the opener was found by is the body's.
    if not name and text.startswith("\n{", position):  # The commonest body needs no search.
        return json_calls.read(reply, position + 1, marked=True)
    body = skip(PADDING, text, position)
    if depth < _MOST_NESTED and (inner := _OPENER.match(text, body)):
        return _read_format(
            reply, FORMATS[(inner.lastindex or 0) - 1], start, inner.end(), depth + 1
        )
    if name:
        return read_named_call(reply, name, start, position, row)
    return read_unnamed_calls(reply, start, body, row)


def read_unnamed_calls(reply: Reply, start: int, body: int, row: Format | None = None) -> Calls:
    """Reads the calls in a body that names them itself."""
    text = reply.text
    if json_calls.START.match(text, body):
        return json_calls.read(reply, body, marked=True)
    if python_calls.START.match(text, body):
        calls, end = python_calls.read(reply, body)
        if text.startswith("<|python_tag|>", start):  # Llama's built-in tools: `name.call(...)`
            calls = [call._replace(name=call.name.removesuffix(".call")) for call in calls]
        return calls, end
    if empty := _EMPTY.match(text, body):
        return [], empty.end()
    if _EMPTY_BLOCK.fullmatch(text, start, body):
        return [], body
    if name := _NAME.match(text, body):
        return read_named_call(reply, name[1], start, name.end(), row)
    if (tag := _TOOL_TAG.match(text, body)) and reply.knows(tag[1]):
        return _read_tool_tag(reply, tag)
    raise report_expected('a call such as {"name": "tool", "arguments": {}}', text, body)


def read_named_call(
    reply: Reply, name: str, start: int, position: int, row: Format | None = None
) -> Calls:
    """Reads the call of `name` whose arguments follow `position`."""
    text, name = reply.text, unescape(name).rstrip(":")
    body = skip(PADDING, text, position)
    if text.startswith("{", body):
        arguments, end, repairs, left_open = reply.read_value(body)
        if _SECOND_OBJECT.match(text, end):
            raise report_unclear("A call takes one object of arguments", end)
        return [FoundCall(name, arguments, repairs, start, end, left_open)], end
    if text.startswith("(", body):
        call = python_calls.read_call_arguments(reply, name, start, body)
        return [call], call.end
    if parameters.MINIMAX_TAG.match(text, body):
        return parameters.read_nested_call(reply, name, start, position)
    candidates = row.parameters if row else ()
    for tags in candidates:
        if parameters.compile_tags(tags).next.match(text, position):
            return parameters.read_tagged_call(reply, tags, name, start, position)
    if _NO_ARGUMENTS.match(text, position):
        return [FoundCall(name, {}, (), start, position)], position
    if candidates and text.startswith("<", body):
        return parameters.read_tagged_call(reply, candidates[0], name, start, position)
    raise report_expected("the arguments as a JSON object", text, body)


def _read_tool_tag(reply: Reply, tag: Match) -> Calls:
    """Reads the call in a tag that is named after its tool."""
    text, name, start = reply.text, tag[1], tag.start()
    reply.form = "a tool's tag"
    if tag["empty"]:
        pairs = re.findall(_ATTRIBUTE, tag["empty"])
        arguments = parameters.build_object(pairs, start)
        return [
            FoundCall(name, arguments, (), start, tag.end(), False, frozenset(arguments))
        ], tag.end()
    if text.startswith(("<parameter=", "<parameter "), tag.end()):
        return parameters.read_tagged_call(reply, IN_TOOL_TAG, name, start, tag.end())
    if not text.startswith("{", tag.end()):
        return parameters.read_element_call(reply, name, start, tag.end())
    calls, end = read_named_call(reply, name, start, tag.end())
    closer = skip(PADDING, text, end)
    return calls, closer + len(name) + 3 if text.startswith(f"</{name}>", closer) else end


def add(
    reply: Reply, start: int, marker_end: int, read: Callable[..., Calls], *arguments: object
) -> int:
    """Adds the calls that `read(*arguments)` gives for the marker at `start`, or its fault."""
    text = reply.text
    if text[start - 1] in " #/" and (end := asides.quote_comment(reply, start)):
        return end
    try:
        calls, end = read(*arguments)
    except ParseError as error:
        return _add_fault(reply, start, marker_end, error)
    closers = _CLOSERS.match(text, end)
    closed = closers.end() if closers else end
    if text[start] == "`":
        closed = skip(_BLOCK_END, text, closed)
    if not calls:
        return reply.add("filler", start, closed)
    is_word = not calls[0].arguments and _ONE_WORD.match(text, marker_end)
    if is_word and _is_mention(reply, start, marker_end):
        return marker_end
    if not closers and (rest := _LEFT_OVER.match(text, end)):
        fault = report_unclear("Text follows its arguments", end)
        return reply.add("marked", start, rest.end(), calls, fault)
    return reply.add("marked", start, closed, calls)


def _add_fault(reply: Reply, start: int, marker_end: int, error: ParseError) -> int:
    """Adds a call that can't be read, unless its marker is only mentioned."""
    if _is_mention(reply, start, marker_end):
        return reply.skip_fault(error, marker_end)
    if error.kind == "truncated":
        return reply.add("marked", start, len(reply.text), [], error)
    # The end of a faulty call is unknown, and whatever follows it won't run either.
    position = max(error.offset, marker_end)
    closer = reply.search(_CLOSER, position)
    end = asides.stop_at_closer(reply, position, closer.end() if closer else len(reply.text))
    return reply.add("marked", start, skip(_CLOSERS, reply.text, end), [], error)


def _is_mention(reply: Reply, start: int, marker_end: int) -> bool:
    """Whether a marker with no call after it is one word of a sentence about it."""
    text = reply.text
    after = text[marker_end : skip(_REST_OF_LINE, text, marker_end)].rstrip()
    if after.startswith((". ", ", ")) or after == ".":
        return True
    before = reply.get_line_before(start)
    if not (before.endswith((" ", '"', "'", "(")) and before.rstrip(" \"'(")[-1:].isalpha()):
        return after.startswith(" ") and after.endswith(".") and not _CLOSER.search(after)
    if after.startswith((" ", ")", before[-1])) and not json_calls.START.match(after.lstrip()):
        return True
    if not after:
        return marker_end == len(text)
    return bool(_ENDS_IN_WORDS.search(after) and " " in after and _CLOSER.search(after))


def _at_opener(row: Format, reply: Reply, opener: Match) -> int:
    start, end = max(opener.start() - len(row.behind), reply.end), opener.end()
    return add(reply, start, end, _read_format, reply, row, start, end)


def _at_tool_tag(reply: Reply, opener: Match) -> int:
    tag = reply.is_tool and _TOOL_TAG.match(reply.text, opener.start())
    # In a code block, a tag with attributes is ordinary XML.
    if not tag or (reply.fence and "=" in tag[0]) or not reply.knows(tag[1]):
        return opener.end()
    return add(reply, opener.start(), opener.end(), _read_tool_tag, reply, tag)


def _at_stray_marker(reply: Reply, marker: Match) -> int:
    """Reports a part of a call whose opener is missing, or is of a format that isn't known."""
    text, start = reply.text, marker.start()
    before = reply.get_text_before(start)
    if "arg_key" in marker[0] and (name := _NAME_BEFORE.search(before)) and reply.knows(name[1]):
        first = start - len(name[0])  # A server took GLM's opener away.
        return add(
            reply, first, start, parameters.read_tagged_call, reply, GLM, name[1], first, start
        )
    error = report_unclear(_ADVICE, start)
    if _CLOSER.match(text, start):
        reply.advance(start)
        if reply.first_call is not None or not reply.has_words or text[start - 1] in " \"'":
            return marker.end()
        return reply.add("marked", start, marker.end(), [], error)
    return asides.quote_comment(reply, start) or _add_fault(reply, start, marker.end(), error)


def _at_label(reply: Reply, label: Match) -> int:
    """Reports a line such as `[Calling get_tides]`, in any language, which is meant as a marker."""
    if any(map(reply.knows, _NAME_IN_LABEL.findall(label[0]))):
        return reply.add("marked", *label.span(), [], report_unclear(_ADVICE, label.start()))
    return label.start() + 1


RULES: list[Rule] = [(row.opener, partial(_at_opener, row)) for row in FORMATS]
LAST_RULES: list[Rule] = [
    *((marker, _at_stray_marker) for marker in INNER_MARKERS),
    (f"</{CALL_TAG}>", _at_stray_marker),
    (rf'<{_TAG_NAME}(?:(?: ?/)?>|(?=\s+[\w-]+="))', _at_tool_tag),
    (r"\[(?<![^\n]\[)[^\[\]\n(){}=]{1,80}\](?=[ \t]*(?:[\r\n{]|\Z))", _at_label),
]
