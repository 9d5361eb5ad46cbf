"""ReAct: "Action:" and "Action Input:", up to an Observation or a Final Answer."""

import re

from toolmend.errors import ParseError
from toolmend.parsing._arguments import ends_open
from toolmend.parsing.replies import _prose as prose
from toolmend.parsing.replies import _reasoning as reasoning
from toolmend.parsing.replies._reply import (
    NAME,
    Action,
    FoundCall,
    Passage,
    Reply,
    Rule,
    cut_short,
    read_input,
    unclear,
    unescaped,
    word_rule,
)

_COLON = r"(?: ?\d{1,3})?[* ]{0,3}[:：](?:\*\*)?"
_INPUT_LABEL = rf"A(?i:ction(?: ?\d{{1,3}})?[ _]?input){_COLON}"
RESULT_LABEL = (
    rf"(?i:observation|(?:(?:tool|function)[ _])?(?:result|output|response))\]?(?:{_COLON}|\r?$)"
)
_PAIR = re.compile(
    r"\s{0,20}(?P<name>[^\n]{0,200}?)(?P<gap>\n[\s\d.*#>`-]{0,40}|[ *]{0,3})"
    rf"(?i:{_INPUT_LABEL})\s*"
)
_LOWER_CASE_LABEL = re.compile(rf"\baction{_COLON}")
_NAME_ONLY = re.compile(rf" *[`*]*(?P<name>{NAME})[`*]*(?![\w(.\\/:-])")
_UNLABELLED_INPUT = re.compile(r"\s*(?:(?:Input|Arguments|Args|Parameters):\s*)?(?=\{|```)")
_NO_INPUT = re.compile(r"\[|\s*\**Observation|(?P<cut>\s*(?:\**A[\w *]{0,14})?\Z)")
_NO_TOOL = re.compile(r"(?:none|n/a|null|no action)(?![\w-])(?! \w+$)|$", re.I)
_JSON_START = re.compile(r"(?:`+\w*\s*)?(?=[{\[])")
# In lower case, the others may be keys of the input.
_LABEL = (
    rf"(?=[A-Z]|observation)(?:(?i:thought|action|final answer){_COLON}|{RESULT_LABEL}"
    r"|Observation [-–—] |User:|Human:)"
)
_INPUT_END = re.compile(
    r"""[=:,(\[{]\s*(?:"[^"\\]*(?:\\.[^"\\]*)*"?|'[^'\\]*(?:\\.[^'\\]*)*'?)"""
    rf"|(?P<end>(?:^[ \t*#>\[-]{{0,8}}|(?<=[}}\])]) ?){_LABEL}|{reasoning.TAG}"
    r"|<tool_response>|<observation>)",
    re.M | re.S,
)


def _action(reply: Reply, label: re.Match[str]) -> int:
    text, start = reply.text, label.start()
    before = prose.lead(reply, start)
    if pair := _PAIR.match(text, label.end()):
        if not before.apart and "\n" not in pair["gap"]:
            return pair.end()
        name, input_start = pair["name"].strip("*` \t\r"), pair.end()
    elif before.edge is not prose.Edge.LINE or label[0].islower():
        return label.end()
    else:
        alone = _NAME_ONLY.match(text, label.end())
        if not alone or _NO_TOOL.match(alone["name"]):
            # A call in JSON or Python may follow.
            return reply.resume(label.end(), after_example=before.shows)
        unlabelled = _UNLABELLED_INPUT.match(text, alone.end())
        if not unlabelled:
            return _without_input(reply, start, alone, before)
        name, input_start = alone["name"], unlabelled.end()

    if name.lower() == "final answer":
        return reasoning.abandon(reply, input_start)
    end = _input_end(reply, input_start)
    is_shown = before.shows or _thought_is_shown(reply, start)
    if is_shown or _NO_TOOL.match(name):
        return reply.resume(end, after_example=is_shown)
    action = Action(name, text[input_start:end].rstrip(), start, end)
    try:
        call = _call(reply, action, input_start)
    except ParseError as error:
        return reply.add(Passage(start, end, error=error, marked=True, action=action))
    return reply.add(Passage(start, end, [call], marked=True, action=action))


def _thought_is_shown(reply: Reply, action_start: int) -> bool:
    """What introduces a step stands before its thought."""
    start = reply.text.rfind("Thought", reply.prose_start, action_start)
    return start >= 0 and prose.lead(reply, start).shows


def _without_input(reply: Reply, start: int, name: re.Match[str], before: prose.Lead) -> int:
    """Minutes and reports have "Action:" lines too, so only an agent's is refused."""
    by_agent = not before.sentence or "_" in name["name"]
    by_agent = by_agent or "Thought" in reply.text[max(0, start - 1000) : start]
    if by_agent and not before.shows and (rest := _NO_INPUT.match(reply.text, name.end())):
        missing = unclear('Expected "Action Input:" and a JSON object', name.end())
        error = missing if rest["cut"] is None else cut_short(reply.text)
        return reply.add(Passage(start, name.end(), error=error, marked=True))
    return name.end()


def _input_end(reply: Reply, start: int) -> int:
    """The next label that is outside the input's strings."""
    opening = _JSON_START.match(reply.text, start)
    if not opening:
        return _next_label(reply.text, start)
    # The parser knows where strings with stray quotes end; failing that, quotes are paired.
    try:
        _, end, _ = reply.reader.value(opening.end())
    except ParseError as error:
        return reply.past_fault(error, _next_label(reply.text, start))
    return _next_label(reply.text, end)


def _next_label(text: str, start: int) -> int:
    ends = (token.start() for token in _INPUT_END.finditer(text, start) if token["end"])
    return next(ends, len(text))


def _call(reply: Reply, action: Action, input_start: int) -> FoundCall:
    if reply.observed:
        raise unclear('It follows an "Observation:" that no tool gave; write none', action.start)
    is_last = action.end == len(reply.text)
    if is_last and not action.input.strip("`"):
        raise cut_short(reply.text)
    name = unescaped(action.name).strip("\"'[].,").removesuffix("()")
    cut_off = reply.cut_off and is_last
    arguments, repairs = read_input(name, action.input, input_start, cut_off=cut_off)
    left_open = is_last and ends_open(reply.text.rstrip(), repairs)
    return FoundCall(name, arguments, repairs, action.start, action.end, left_open)


def _lower_case_action(reply: Reply, word: re.Match[str]) -> int:
    label = _LOWER_CASE_LABEL.match(reply.text, word.start())
    return _action(reply, label) if label else word.end()


def _stray_input(reply: Reply, label: re.Match[str]) -> int:
    before = prose.lead(reply, label.start())
    if before.edge is not prose.Edge.LINE or before.shows:
        return label.end()
    error = unclear('Write "Action:" and the tool\'s name on the line before', label.start())
    return reply.add(Passage(label.start(), _input_end(reply, label.end()), (), error, marked=True))


def _observation(reply: Reply, label: re.Match[str]) -> int:
    """Only the framework observes. What the model writes after its own call, it made up."""
    before = prose.lead(reply, label.start())
    if before.apart and reply.passages:
        return reasoning.abandon(reply, label.end())
    # At the very start, it repeats the last real one.
    reply.observed |= before.edge is prose.Edge.LINE and bool(before.sentence)
    return label.end()


def _final_answer(reply: Reply, label: re.Match[str]) -> int:
    if prose.lead(reply, label.start()).apart:
        return reasoning.abandon(reply, label.end())
    return label.end()


RULES: list[Rule] = [
    (rf"A(?<!\wA)(?:ction|CTION){_COLON}", _action),
    word_rule("action", ":", _lower_case_action),
    (_INPUT_LABEL, _stray_input),
    (rf"O(?i:bservation)(?:{_COLON}|\**(?: [-–—] |\r?\n))", _observation),
    word_rule("observation", ":", _observation),
    (rf"F(?i:inal answer){_COLON}", _final_answer),
]
