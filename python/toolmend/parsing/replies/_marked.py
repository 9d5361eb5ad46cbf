"""Reads the calls that something marks: a format's opener, a tool's tag, or ReAct's labels."""

import re
from collections.abc import Callable
from functools import partial

from toolmend._markers import END_TOKEN
from toolmend.errors import ParseError
from toolmend.parsing._arguments import ends_open, read_arguments
from toolmend.parsing.replies._asides import (
    TAG,
    add_rest,
    add_result,
    quote_comment,
    stop_at_closer,
)
from toolmend.parsing.replies._bodies import (
    JSON_START,
    MINIMAX_TAG,
    PYTHON_START,
    build_untyped_call,
    read_call_arguments,
    read_element_call,
    read_json_calls,
    read_nested_call,
    read_python_calls,
    read_tagged_call,
    sees_next_tag,
)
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
    Action,
    Calls,
    FoundCall,
    Match,
    Reply,
    Rules,
    at_line_start,
    read_input,
    report_unclear,
    unescape,
)

_PADDING = r"\s*(?:\\n\s*)?(?:```\w*\s*)?"
# They take the whitespace and end marker after them along, which saves the scan a segment.
_CLOSERS = (
    rf"(?:\s*(?:```\s*|\\n|>|</parameter>\s*|)(?:{CLOSER})| ?/>)+"
    rf"\s*(?:{END_TOKEN}|)"
)
_NO_ARGUMENTS = rf"\s*(?:{CLOSER}|<\|(?:end|eom|eot)\|>)"
_EMPTY = rf"\[\s*\]|(?={CLOSER})"
_EMPTY_BLOCK = r"```\w+\s+```\s*\Z"
# Mistral's and Hunyuan's tokens may stand between a name and its arguments.
_NAME = rf"(?:call:)?({NAME})(?:\[CALL_ID\]\w*)?(?:\[ARGS\]|\s*<tool_sep(?::\w+)?>)?"
_SECOND_OBJECT = r"[\s,]*\{"
_LEFT_OVER = rf"(?<!>)[ ,;]{{0,9}}\w[^<>{{\n]{{0,200}}\n?(?:{CLOSER})"
_BLOCK_END = r"\s*```"
_REST_OF_LINE = r"[^\r\n]{0,400}"
_ONE_WORD = r" [^\W\d_]{1,20} </"  # as in "<tool_call> and </tool_call>"
_ENDS_IN_WORDS = r"(?:[^\W\d]|[.:!?。])\Z"
# An entity or a backslash could be read in two ways, so such a tag is left to the audit.
_ATTRIBUTE = r"""\s+([^\W\d][\w-]*)="((?:(?!&#?\w+;)[^"\\])*)"(?=[\s/])"""
_TAG_NAME = r"[^\W\d][\w.-]{0,199}"
_TOOL_TAG = rf"<({_TAG_NAME})(?P<empty>(?:{_ATTRIBUTE})*\s*/)?>\s*"
_NAME_BEFORE = rf"(?m)^({NAME})\s*\Z"
# A plain word is taken for a name only where it ends a label such as "Calling" or "Tool:".
_NAME_IN_LABEL = r"(?a)[A-Za-z]\w*[_.-]\w[\w.-]*|(?:(?<=[:：] )|(?<=ing ))\w+(?=\])"
_MOST_NESTED = 8
_ADVICE = 'Write it as <tool_call>{"name": "tool", "arguments": {...}}</tool_call>'


def _read_format(reply: Reply, start: int, row: Format, position: int, depth: int = 0) -> Calls:
    """Reads the calls after a row's opener, which ends at `position`."""
    text, name = reply.text, None
    reply.form = row.families
    if row.padded is not None or not (row.header or depth):
        reply.padded = row.padded
    if row.header:
        header = reply.sees(row.header, position)
        if not header:
            raise reply.report_missing("Expected the tool's name", CLOSER, position)
        name, position = header["name"], header.end()
        if header[0].endswith("/>"):
            return [FoundCall(name, {}, (), start, position)], position
    elif text[position - 1] == "[":
        position -= 1  # The bracket that the opener was found by is the body's.
    if not name and text.startswith("\n{", position):  # The commonest body needs no search.
        return read_json_calls(reply, position + 1, marked=True)
    body = reply.skip(_PADDING, position)
    if depth < _MOST_NESTED and (inner := reply.sees(OPENER, body)):
        return _read_format(
            reply, start, FORMATS[(inner.lastindex or 0) - 1], inner.end(), depth + 1
        )
    if name:
        return read_named_call(reply, start, name, position, row)
    return _read_unnamed_calls(reply, start, body, row)


def _read_unnamed_calls(reply: Reply, start: int, body: int, row: Format | None = None) -> Calls:
    """Reads the calls in a body that names them itself."""
    if reply.sees(JSON_START, body):
        return read_json_calls(reply, body, marked=True)
    if reply.sees(PYTHON_START, body):
        calls, end = read_python_calls(reply, body)
        if reply.text.startswith(
            "<|python_tag|>", start
        ):  # Llama's built-in tools: `name.call(...)`
            calls = [call._replace(name=call.name.removesuffix(".call")) for call in calls]
        return calls, end
    if empty := reply.sees(_EMPTY, body):
        return [], empty.end()
    if reply.sees(_EMPTY_BLOCK, start, body):
        return [], body
    if name := reply.sees(_NAME, body):
        return read_named_call(reply, start, name[1], name.end(), row)
    if (tag := reply.sees(_TOOL_TAG, body)) and reply.knows(tag[1]):
        return _read_tool_tag(reply, body, tag)
    raise reply.report_expected('a call such as {"name": "tool", "arguments": {}}', body)


def read_named_call(
    reply: Reply, start: int, name: str, position: int, row: Format | None = None
) -> Calls:
    """Reads the call of `name` whose arguments follow `position`."""
    text, name = reply.text, unescape(name).rstrip(":")
    body = reply.skip(_PADDING, position)
    if text.startswith("{", body):
        arguments, end, repairs, left_open = reply.read_value(body)
        if reply.sees(_SECOND_OBJECT, end):
            raise report_unclear("A call takes one object of arguments", end)
        return [FoundCall(name, arguments, repairs, start, end, left_open)], end
    if text.startswith("(", body):
        call = read_call_arguments(reply, name, start, body)
        return [call], call.end
    if reply.sees(MINIMAX_TAG, body):
        return read_nested_call(reply, name, start, position)
    candidates = row.parameters if row else ()
    for tags in candidates:
        if sees_next_tag(reply, tags, position):
            return read_tagged_call(reply, start, name, position, tags)
    if reply.sees(_NO_ARGUMENTS, position):
        return [FoundCall(name, {}, (), start, position)], position
    if candidates and text.startswith("<", body):
        return read_tagged_call(reply, start, name, position, candidates[0])
    raise reply.report_expected("the arguments as a JSON object", body)


def _read_tool_tag(reply: Reply, start: int, tag: Match) -> Calls:
    """Reads the call in a tag that is named after its tool."""
    text, name, position = reply.text, tag[1], tag.end()
    reply.form = "a tool's tag"
    if tag["empty"]:
        return build_untyped_call(name, re.findall(_ATTRIBUTE, tag["empty"]), start, position)
    if text.startswith(("<parameter=", "<parameter "), position):
        return read_tagged_call(reply, start, name, position, IN_TOOL_TAG)
    if not text.startswith("{", position):
        return read_element_call(reply, name, start, position)
    calls, end = read_named_call(reply, start, name, position)
    closer = reply.skip(_PADDING, end)
    return calls, closer + len(name) + 3 if text.startswith(f"</{name}>", closer) else end


def add_calls(
    reply: Reply, start: int, marker_end: int, read: Callable[..., Calls], *arguments: object
) -> int:
    """Adds the calls that `read(reply, start, *arguments)` gives for a marker, or its fault."""
    text = reply.text
    if text[start - 1] in " #/" and (end := quote_comment(reply, start)):
        return end
    try:
        calls, end = read(reply, start, *arguments)
    except ParseError as error:
        return _add_fault(reply, start, marker_end, error)
    closers = reply.sees(_CLOSERS, end)
    closed = closers.end() if closers else end
    if text[start] == "`":
        closed = reply.skip(_BLOCK_END, closed)
    if not calls:
        return reply.add("filler", start, closed)
    is_word = not calls[0].arguments and reply.sees(_ONE_WORD, marker_end)
    if is_word and _is_mention(reply, start, marker_end):
        return marker_end
    if not closers and (rest := reply.sees(_LEFT_OVER, end)):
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
    closer = reply.find_later(CLOSER, position)
    end = stop_at_closer(reply, position, closer.end() if closer else len(reply.text))
    return reply.add("marked", start, reply.skip(_CLOSERS, end), [], error)


def _is_mention(reply: Reply, start: int, marker_end: int) -> bool:
    """Whether a marker with no call after it is one word of a sentence about it."""
    text = reply.text
    after = text[marker_end : reply.skip(_REST_OF_LINE, marker_end)].rstrip()
    if after.startswith((". ", ", ")) or after == ".":
        return True
    before = reply.get_line_before(start)
    if not (before.endswith((" ", '"', "'", "(")) and before.rstrip(" \"'(")[-1:].isalpha()):
        return after.startswith(" ") and after.endswith(".") and not re.search(CLOSER, after)
    if after.startswith((" ", ")", before[-1])) and not re.match(JSON_START, after.lstrip()):
        return True
    if not after:
        return marker_end == len(text)
    return bool(re.search(_ENDS_IN_WORDS, after) and " " in after and re.search(CLOSER, after))


def _at_opener(row: Format, reply: Reply, start: int, end: int) -> int:
    if row.behind:
        start = max(start - len(row.behind), reply.end)
    return add_calls(reply, start, end, _read_format, row, end)


def _at_tool_tag(reply: Reply, start: int, end: int) -> int:
    tag = reply.sees(_TOOL_TAG, start)
    # In a code block, a tag with attributes is ordinary XML.
    if not tag or (reply.fence and "=" in tag[0]) or not reply.knows(tag[1]):
        return end
    return add_calls(reply, start, end, _read_tool_tag, tag)


def _at_stray_marker(reply: Reply, start: int, end: int) -> int:
    """Reports a part of a call whose opener is missing, or is of a format that isn't known."""
    text = reply.text
    name = "arg_key" in text[start:end] and re.search(_NAME_BEFORE, reply.get_text_before(start))
    if name and reply.knows(name[1]):  # A server took GLM's opener away.
        return add_calls(reply, start - len(name[0]), start, read_tagged_call, name[1], start, GLM)
    error = report_unclear(_ADVICE, start)
    if reply.sees(CLOSER, start):
        reply.advance(start)
        if reply.first_call is not None or not reply.has_words or text[start - 1] in " \"'":
            return end
        return reply.add("marked", start, end, [], error)
    return quote_comment(reply, start) or _add_fault(reply, start, end, error)


def _at_label(reply: Reply, start: int, end: int) -> int:
    """Reports a line such as `[Calling get_tides]`, in any language, which is meant as a marker."""
    if any(map(reply.knows, re.findall(_NAME_IN_LABEL, reply.text[start:end]))):
        return reply.add("marked", start, end, [], report_unclear(_ADVICE, start))
    return start + 1


# ReAct: "Action:" and "Action Input:", up to an Observation or a Final Answer.

_COLON = r"(?: ?\d{1,3})?[* ]{0,3}[:：](?:\*\*)?"
_AFTER_ACTION = rf"(?: ?\d{{1,3}})?[ _]?(?i:input){_COLON}"
_RESULT_LABEL = (
    rf"(?i:observation|(?:(?:tool|function)[ _])?(?:result|output|response))\]?(?:{_COLON}|\r?$)"
)
_PAIR = (
    r"\s{0,20}(?P<name>[^\n]{0,200}?)(?P<gap>\n[\s\d.*#`-]{0,40}|[ *]{0,3})"
    rf"(?i:action){_AFTER_ACTION}\s*"
)
_LINE_PREFIX = r"[\s*#`\ufeff-]*(?:\d{1,3}[.)][\s*]*)?"
_SENTENCE_END = r"(?:[.!?。}>]|\A)[ *]*\Z"
_NAME_ONLY = rf" *[`*]*(?P<name>{NAME})[`*]*(?![\w(.\\/:-])"
_UNLABELLED_INPUT = r"\s*(?:(?:Input|Arguments|Args|Parameters):\s*)?(?=\{|```)"
_NO_INPUT = r"\[|\s*\**Observation|(?P<cut>\s*(?:\**A[\w *]{0,14})?\Z)"
_NO_TOOL = r"(?i)(?:none|n/a|null|no action)(?![\w-])(?! \w+$)|$"
_INPUT_START = r"(`+)\w*\s*(?=[{\[])|(?=[{\[])"
_FENCE_END = r"\s*`+"
_SURPLUS_CLOSERS = r"(?:\s*[}\]])*"
_MORE_MEMBERS = r"""[\s,]*["'][^"'\n]{1,100}["']\s*:"""
_NEXT_OBJECT = r"""[\s,]*(?=\{\s*["'}])"""
_THOUGHT = rf"(?:\s*\n(?![ \t]*\W))?(?:[^\n<\[A]+|<(?![/|｜\w])|\[(?!TOOL_)|A(?!ction{_COLON}))*"
_MORE_TEXT = r"\s*\S"
# In lower case, the others may be keys of the input.
_NEXT_LABEL = (
    rf"(?=[A-Z]|observation)(?:(?i:thought|action|final answer){_COLON}|{_RESULT_LABEL}"
    r"|Observation [-–—] |User:|Human:)"
)
_INPUT_TOKEN = (
    r"""(?ms)[=:,(\[{]\s*(?:"[^"\\]*(?:\\.[^"\\]*)*"?|'[^'\\]*(?:\\.[^'\\]*)*'?)"""
    rf"|(?P<end>(?:^[ \t*#>\[-]{{0,8}}(?:\d+[.)] )?|(?<=[}}\])]) ?){_NEXT_LABEL}|{TAG}"
    r"|<tool_|<observation>|<\|(?!\"))"
    r"""|(?P<line>\n(?![ \t]*["']?[\w-]+["']?[ \t]*[:=]))"""
)


def _find_label_start(reply: Reply, start: int, word: str) -> int:
    """Finds where a label begins. One in lower case is found by its colon, after its `word`."""
    return max(start - len(word), reply.end) if reply.text[start] == ":" else start


def _at_action(reply: Reply, sign: int, label_end: int) -> int:
    """Adds the action at an "Action:" label, in any of its forms."""
    text = reply.text
    position = _find_label_start(reply, sign, "action")
    line_start = reply.find_line_start(position, _LINE_PREFIX)
    start = position if line_start is None else line_start
    if pair := reply.sees(_PAIR, label_end):
        name, input_start = pair["name"].strip("*` \t\r"), pair.end()
    elif line_start is None or text[sign] == ":":
        return label_end
    else:
        body = reply.skip(_PADDING, label_end)
        if reply.sees(JSON_START, body) or reply.sees(PYTHON_START, body):
            return _add_labelled_call(reply, start, label_end, body)
        alone = reply.sees(_NAME_ONLY, label_end)
        if not alone or re.match(_NO_TOOL, alone["name"]):
            return label_end
        unlabelled = reply.sees(_UNLABELLED_INPUT, alone.end())
        if not unlabelled:
            return _add_missing_input(reply, start, alone)
        name, input_start = alone["name"], unlabelled.end()

    if name.lower() == "final answer":
        return _add_answer(reply, start)
    end = _find_input_end(reply, input_start)
    if re.match(_NO_TOOL, name):
        return reply.add("words", start, end)
    reply.form = "ReAct"
    action = Action(name, text[input_start:end].rstrip(), position, end)
    try:
        call = _read_action(reply, action, input_start)
    except ParseError as error:
        return reply.add("marked", start, end, [], error, action)
    return reply.add("marked", start, end, [call], None, action)


def _add_labelled_call(reply: Reply, start: int, label_end: int, body: int) -> int:
    """Adds a whole call in JSON or Python after "Action:"."""
    if reply.sees(r"""\{\s*["']action["']:\s*["']Final Answer""", body):
        return _add_answer(reply, start)
    end = add_calls(reply, start, label_end, _read_unnamed_calls, body)
    if "```" in reply.text[label_end:body] and (fence := reply.sees(_FENCE_END, end)):
        return reply.add("filler", end, fence.end())
    return end


def _add_missing_input(reply: Reply, start: int, name: Match) -> int:
    """Reports an action without input, if it is an agent's: minutes have "Action:" lines too."""
    rest = reply.sees(_NO_INPUT, name.end())
    reply.advance(start)
    by_agent = not reply.has_words or "_" in name["name"]
    if not (reply.knows(name["name"]) or (by_agent and rest)):
        return name.end()
    missing = report_unclear('Expected "Action Input:" and a JSON object', name.end())
    error = reply.report_cut() if rest and rest["cut"] is not None else missing
    return reply.add("marked", start, _find_next_label(reply, name.end()), [], error)


def _find_input_end(reply: Reply, start: int) -> int:
    """Finds the end of a readable input's value, or else the next label outside strings."""
    opening = reply.sees(_INPUT_START, start)
    if not opening:
        end = _find_next_label(reply, start, or_line=True)
        return end if _is_readable(reply.text[start:end]) else _find_next_label(reply, start)
    # The parser knows where strings with stray quotes end; failing that, quotes are paired.
    try:
        end = reply.skip(_SURPLUS_CLOSERS, reply.reader.value(opening.end())[1])
        while following := reply.sees(_NEXT_OBJECT, end):  # It may be a repeat, or a conflict.
            end = reply.reader.value(following.end())[1]
    except ParseError as error:
        return reply.skip_fault(error, _find_next_label(reply, start))
    if reply.sees(_MORE_MEMBERS, end):
        return _find_next_label(reply, end)
    return reply.skip(_FENCE_END, end) if opening[1] else end


def _is_readable(written: str) -> bool:
    try:
        read_arguments(written, cut_off=True)
    except ParseError:
        return written.strip() in ("None", "null")
    return True


def _find_next_label(reply: Reply, start: int, *, or_line: bool = False) -> int:
    for token in reply.find_all(_INPUT_TOKEN, start):
        if token.lastgroup == "end" or (or_line and token.lastgroup == "line"):
            return token.start()
    return len(reply.text)


def _read_action(reply: Reply, action: Action, input_start: int) -> FoundCall:
    is_last = not reply.sees(_MORE_TEXT, action.end)
    if is_last and not action.input.strip("`"):
        raise reply.report_cut()
    name = unescape(action.name).strip("\"'[].,").removesuffix("()")
    cut_off = reply.cut_off and is_last
    arguments, repairs = read_input(name, action.input, input_start, cut_off=cut_off)
    left_open = is_last and ends_open(reply.text.rstrip(), repairs)
    return FoundCall(name, arguments, repairs, action.start, action.end, left_open)


def _at_stray_input(reply: Reply, start: int, end: int) -> int:
    error = report_unclear('Write "Action:" and the tool\'s name on the line before', start)
    return reply.add("marked", start, _find_input_end(reply, end + 1), [], error)


def _at_thought(reply: Reply, start: int, end: int) -> int:
    """Adds a line of reasoning, up to any marker in it. A reply's last line is its answer."""
    line_end = reply.skip(_THOUGHT, end)
    if reply.first_call is None and not reply.sees(_MORE_TEXT, line_end):
        return end
    return reply.add("reasoning", start, line_end)


def _at_observation(reply: Reply, start: int, end: int) -> int:
    handle = at_line_start(add_result, _LINE_PREFIX)
    return handle(reply, _find_label_start(reply, start, "observation"), end)


def _add_answer(reply: Reply, start: int) -> int:
    """Quotes an answer. One that follows a call rests on a result that no tool gave."""
    return add_rest(reply, "quote" if reply.first_call is None else "invented", start)


def _at_final_answer(reply: Reply, start: int, end: int) -> int:
    line_start = reply.find_line_start(start, _LINE_PREFIX)
    if line_start is not None:
        return _add_answer(reply, line_start)
    return (
        _add_answer(reply, start) if re.search(_SENTENCE_END, reply.get_line_before(start)) else end
    )


FORMAT_RULES: Rules = {row.opener: partial(_at_opener, row) for row in FORMATS}
LABEL_RULES: Rules = {
    rf"T(?:hought|HOUGHT){_COLON}": at_line_start(_at_thought, _LINE_PREFIX),
    rf"O(?i:bservation)(?:{_COLON}|\**(?: [-–—] |\r?\n))": _at_observation,
    r":(?<=\bobservation:)": _at_observation,
    rf"F(?i:inal answer){_COLON}": _at_final_answer,
}
"""ReAct's labels that open no call."""
LAST_RULES: Rules = {
    rf"A(?<!\wA)(?:ction|CTION){_COLON}": _at_action,
    r":(?<=\baction:)": _at_action,
    f"A(?:ction|CTION){_AFTER_ACTION}": at_line_start(_at_stray_input, _LINE_PREFIX),
    **dict.fromkeys(INNER_MARKERS, _at_stray_marker),
    f"</{CALL_TAG}>": _at_stray_marker,
    rf'<{_TAG_NAME}(?:(?: ?/)?>|(?=\s+[\w-]+="))': _at_tool_tag,
    r"\[(?<![^\n]\[)[^\[\]\n(){}=]{1,80}\](?=[ \t]*(?:[\r\n{]|\Z))": _at_label,
}
