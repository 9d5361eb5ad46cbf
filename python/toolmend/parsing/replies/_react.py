"""Reads ReAct: "Action:" and "Action Input:", up to an Observation or a Final Answer."""

import re

from toolmend.errors import ParseError
from toolmend.parsing._arguments import ends_open, read_arguments
from toolmend.parsing.replies import _asides as asides
from toolmend.parsing.replies import _json_calls as json_calls
from toolmend.parsing.replies import _marked as marked
from toolmend.parsing.replies import _python_calls as python_calls
from toolmend.parsing.replies._formats import NAME
from toolmend.parsing.replies._reply import (
    Action,
    FoundCall,
    Match,
    Reply,
    Rule,
    read_input,
    report_cut,
    report_unclear,
    skip,
    unescape,
)

_COLON = r"(?: ?\d{1,3})?[* ]{0,3}[:：](?:\*\*)?"
_AFTER_ACTION = rf"(?: ?\d{{1,3}})?[ _]?(?i:input){_COLON}"
_RESULT_LABEL = (
    rf"(?i:observation|(?:(?:tool|function)[ _])?(?:result|output|response))\]?(?:{_COLON}|\r?$)"
)
_PAIR = re.compile(
    r"\s{0,20}(?P<name>[^\n]{0,200}?)(?P<gap>\n[\s\d.*#`-]{0,40}|[ *]{0,3})"
    rf"(?i:action){_AFTER_ACTION}\s*"
)
_LINE_PREFIX = re.compile(r"[\s*#`\ufeff-]*(?:\d{1,3}[.)][\s*]*)?")
_SENTENCE_END = re.compile(r"(?:[.!?。}>]|\A)[ *]*\Z")
_NAME_ONLY = re.compile(rf" *[`*]*(?P<name>{NAME})[`*]*(?![\w(.\\/:-])")
_UNLABELLED_INPUT = re.compile(r"\s*(?:(?:Input|Arguments|Args|Parameters):\s*)?(?=\{|```)")
_NO_INPUT = re.compile(r"\[|\s*\**Observation|(?P<cut>\s*(?:\**A[\w *]{0,14})?\Z)")
_NO_TOOL = re.compile(r"(?:none|n/a|null|no action)(?![\w-])(?! \w+$)|$", re.I)
_JSON_START = re.compile(r"(`+)\w*\s*(?=[{\[])|(?=[{\[])")
_FENCE_END = re.compile(r"\s*`+")
_SURPLUS_CLOSERS = re.compile(r"(?:\s*[}\]])*")
_MORE_MEMBERS = re.compile(r"""[\s,]*["'][^"'\n]{1,100}["']\s*:""")
_NEXT_OBJECT = re.compile(r"""[\s,]*(?=\{\s*["'}])""")
_THOUGHT = re.compile(
    rf"(?:\s*\n(?![ \t]*\W))?(?:[^\n<\[A]+|<(?![/|｜\w])|\[(?!TOOL_)|A(?!ction{_COLON}))*"
)
_MORE_TEXT = re.compile(r"\s*\S")
# In lower case, the others may be keys of the input.
_LABEL = (
    rf"(?=[A-Z]|observation)(?:(?i:thought|action|final answer){_COLON}|{_RESULT_LABEL}"
    r"|Observation [-–—] |User:|Human:)"
)
_INPUT_TOKEN = re.compile(
    r"""[=:,(\[{]\s*(?:"[^"\\]*(?:\\.[^"\\]*)*"?|'[^'\\]*(?:\\.[^'\\]*)*'?)"""
    rf"|(?P<end>(?:^[ \t*#>\[-]{{0,8}}(?:\d+[.)] )?|(?<=[}}\])]) ?){_LABEL}|{asides.TAG}"
    r"|<tool_|<observation>|<\|(?!\"))"
    r"""|(?P<line>\n(?![ \t]*["']?[\w-]+["']?[ \t]*[:=]))""",
    re.M | re.S,
)


def _find_label_start(reply: Reply, label: Match, word: str) -> int:
    """Finds where a label begins. One in lower case is found by its colon, after its `word`."""
    if label[0].startswith(":"):
        return max(label.start() - len(word), reply.end)
    return label.start()


def _at_action(reply: Reply, label: Match) -> int:
    """Adds the action at an "Action:" label, in any of its forms."""
    text = reply.text
    position = _find_label_start(reply, label, "action")
    line_start = reply.find_line_start(position, _LINE_PREFIX)
    start = position if line_start is None else line_start
    if pair := _PAIR.match(text, label.end()):
        name, input_start = pair["name"].strip("*` \t\r"), pair.end()
    elif line_start is None or label[0] == ":":
        return label.end()
    else:
        body = skip(marked.PADDING, text, label.end())
        if json_calls.START.match(text, body) or python_calls.START.match(text, body):
            return _add_labelled_call(reply, start, label.end(), body)
        alone = _NAME_ONLY.match(text, label.end())
        if not alone or _NO_TOOL.match(alone["name"]):
            return label.end()
        unlabelled = _UNLABELLED_INPUT.match(text, alone.end())
        if not unlabelled:
            return _add_missing_input(reply, start, alone)
        name, input_start = alone["name"], unlabelled.end()

    if name.lower() == "final answer":
        return _add_answer(reply, start)
    end = _find_input_end(reply, input_start)
    if _NO_TOOL.match(name):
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
    text = reply.text
    if re.match(r"""\{\s*["']action["']:\s*["']Final Answer""", text[body : body + 80]):
        return _add_answer(reply, start)
    end = marked.add(reply, start, label_end, marked.read_unnamed_calls, reply, start, body)
    if "```" in text[label_end:body] and (fence := _FENCE_END.match(text, end)):
        return reply.add("filler", end, fence.end())
    return end


def _add_missing_input(reply: Reply, start: int, name: Match) -> int:
    """Reports an action without input, if it is an agent's: minutes have "Action:" lines too."""
    text = reply.text
    rest = _NO_INPUT.match(text, name.end())
    reply.advance(start)
    by_agent = not reply.has_words or "_" in name["name"]
    if not (reply.knows(name["name"]) or (by_agent and rest)):
        return name.end()
    missing = report_unclear('Expected "Action Input:" and a JSON object', name.end())
    error = report_cut(text) if rest and rest["cut"] is not None else missing
    return reply.add("marked", start, _find_next_label(text, name.end()), [], error)


def _find_input_end(reply: Reply, start: int) -> int:
    """Finds the end of a readable input's value, or else the next label outside strings."""
    text = reply.text
    opening = _JSON_START.match(text, start)
    if not opening:
        end = _find_next_label(text, start, or_line=True)
        return end if _is_readable(text[start:end]) else _find_next_label(text, start)
    # The parser knows where strings with stray quotes end; failing that, quotes are paired.
    try:
        end = skip(_SURPLUS_CLOSERS, text, reply.reader.value(opening.end())[1])
        while following := _NEXT_OBJECT.match(text, end):  # It may be a repeat, or a conflict.
            end = reply.reader.value(following.end())[1]
    except ParseError as error:
        return reply.skip_fault(error, _find_next_label(text, start))
    if _MORE_MEMBERS.match(text, end):
        return _find_next_label(text, end)
    return skip(_FENCE_END, text, end) if opening[1] else end


def _is_readable(written: str) -> bool:
    try:
        read_arguments(written, cut_off=True)
    except ParseError:
        return written.strip() in ("None", "null")
    return True


def _find_next_label(text: str, start: int, *, or_line: bool = False) -> int:
    for token in _INPUT_TOKEN.finditer(text, start):
        if token.lastgroup == "end" or (or_line and token.lastgroup == "line"):
            return token.start()
    return len(text)


def _read_action(reply: Reply, action: Action, input_start: int) -> FoundCall:
    is_last = not _MORE_TEXT.match(reply.text, action.end)
    if is_last and not action.input.strip("`"):
        raise report_cut(reply.text)
    name = unescape(action.name).strip("\"'[].,").removesuffix("()")
    cut_off = reply.cut_off and is_last
    arguments, repairs = read_input(name, action.input, input_start, cut_off=cut_off)
    left_open = is_last and ends_open(reply.text.rstrip(), repairs)
    return FoundCall(name, arguments, repairs, action.start, action.end, left_open)


def _at_stray_input(reply: Reply, label: Match) -> int:
    start = reply.find_line_start(label.start(), _LINE_PREFIX)
    if start is None:
        return label.end()
    error = report_unclear('Write "Action:" and the tool\'s name on the line before', label.start())
    return reply.add("marked", start, _find_input_end(reply, label.end() + 1), [], error)


def _at_thought(reply: Reply, label: Match) -> int:
    """Adds a line of reasoning, up to any marker in it. A reply's last line is its answer."""
    start = reply.find_line_start(label.start(), _LINE_PREFIX)
    if start is None:
        return label.end()
    end = skip(_THOUGHT, reply.text, label.end())
    if reply.first_call is None and not _MORE_TEXT.match(reply.text, end):
        return label.end()
    return reply.add("reasoning", start, end)


def _at_observation(reply: Reply, label: Match) -> int:
    position = _find_label_start(reply, label, "observation")
    start = reply.find_line_start(position, _LINE_PREFIX)
    return label.end() if start is None else asides.add_result(reply, start, label.end())


def _add_answer(reply: Reply, start: int) -> int:
    """Quotes an answer. One that follows a call rests on a result that no tool gave."""
    return asides.add_rest(reply, "quote" if reply.first_call is None else "invented", start)


def _at_final_answer(reply: Reply, label: Match) -> int:
    start = reply.find_line_start(label.start(), _LINE_PREFIX)
    if start is None and _SENTENCE_END.search(reply.get_line_before(label.start())):
        start = label.start()
    return label.end() if start is None else _add_answer(reply, start)


CALL_RULES: list[Rule] = [
    *((rf"{word}(?<!\w{word}){_COLON}", _at_action) for word in ("Action", "ACTION")),
    (r":(?<=\baction:)", _at_action),
    *((f"{word}{_AFTER_ACTION}", _at_stray_input) for word in ("Action", "ACTION")),
]
RULES: list[Rule] = [
    (rf"T(?:hought|HOUGHT){_COLON}", _at_thought),
    (rf"O(?i:bservation)(?:{_COLON}|\**(?: [-–—] |\r?\n))", _at_observation),
    (r":(?<=\bobservation:)", _at_observation),
    (rf"F(?i:inal answer){_COLON}", _at_final_answer),
]
