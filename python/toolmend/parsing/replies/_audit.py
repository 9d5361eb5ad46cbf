"""Looks through a reply's words for a call that no reader took, so that none is lost."""

import re
from collections.abc import Iterator, Sequence

from toolmend.errors import ParseError
from toolmend.parsing.replies._reply import (
    FoundCall,
    Match,
    Reply,
    Segment,
    find_tool_at_end,
    report_unclear,
    unescape,
)
from toolmend.parsing.replies._scan import Scanner

_REACH = 120
# Each alternative begins with a literal, so that `re` skips prose, and ends in its name.
_ARGUMENT_PATTERNS = (
    r"""\{\s*(?:\\?["']|\}|[\w-]{1,60}\s*[:=])(?P<object>)""",
    r"=(?<=\w=)(?![=>])(?P<keyword>)",
    r"""=(?<=\w =) ?["'\d\[{](?P<equation>)""",
    r"--(?<= --)(?=[a-z])(?P<flag>)",
    r"<[\w:-]{1,60}>[^<]{1,200}</(?P<tag>)",
    r"<(?<=\w<)[|｜][\w▁]{1,30}[|｜]>(?=[^\s<])(?P<token>)",
    r""":(?<=\w["']:)\s*["'\d\[tfTF-](?P<member>)""",
    r"""\},\s*["'](?:name|tool|function)["']:\s*["'](?P<name>[^"'\n]{1,200})""",
    "\n(?=[ \ta-z_API-])[ \t-]{0,20}(?=[a-z_API])"
    "(?:[a-z_]{1,60}|Arg(?:ument)?s|Parameters|Input): (?P<line>)",
)
_ARGUMENTS = "|".join(_ARGUMENT_PATTERNS)
_ARGUMENT_SIGNS = Scanner(_ARGUMENT_PATTERNS)
_WORD = r"(?P<tag><[^<>\s]{1,60}>)|[^\W\d](?:[\w\\-]|\.(?=\w))*|(?P<stop>[.!?]\s|。|\n\s*\n)"
_IN_PROSE = r"""(?:[^\W\d_][,;]? [`'"*]*|\*\*|# )\Z"""
# The words that formats put between a tool's name and its arguments.
_LINK = (
    r"(?:(?i:(?:tool_?|function_?|action_?)?(?:arg(?:ument)?s?|param(?:eter)?s?|inputs?)|kwargs"
    r"|payload|json|tool|function|call|name|key|(?P<prose>with|using|the|following|these))"
    r"|[A-Z_]{2,20})(?![\w\\-]|\.\w)"
)
# A line's label such as "Action Input:", in any language.
_LABEL = r"\n\**(?:\w+ ){0,2}\w+[* ]{0,3}[:：][* ]{0,3}\Z"
# ReAct in any language: a label and a name on one line, and a label and arguments on the next.
_LABELLED_LINES = (
    r"[:：][*` ]{0,9}(?P<name>[^\W\d][\w.\\-]{0,199})[*` ]{0,9}\r?\n\s{0,9}"
    r"[^\n:：]{1,40}[:：][*`\s]{0,9}(?:\{|\w{1,60}=|```)"
)
_OPENING = (
    r"(?:\W|(?i:tool|call|function|use)\b){0,40}(?P<name>[^\W\d][\w.-]{0,199})"
    r"(?P<argument>\s:?\w+[: ] ?[\"']|[ \[]\[?[\"']|\|\w)?"
)
_COMPOUND = r"[^\W_][_.-]+\w|[a-z][A-Z]"
_PROSE = r"(?: [^\W\d_]{1,20}){3} |\| ?\n"  # or a table


def may_hold_unread_call(text: str) -> bool:
    """Whether the audit could find anything in a text. It is quick, and asks for no name."""
    return _ARGUMENT_SIGNS.occurs_in(text) or not re.search(_PROSE, text)


def find_opening_call(reply: Reply, words: Segment) -> ParseError | None:
    """Reports words that open with a tool's name and then more, and are no sentence.

    A name that is also a plain word needs something like an argument straight after it.
    """
    opening = reply.sees(_OPENING, words.start, words.end)
    if not opening or not (opening["argument"] or re.search(_COMPOUND, opening["name"])):
        return None
    goes_on = reply.find(r"\w", opening.end("name"), words.end)
    if not (goes_on and reply.knows(opening["name"])) or reply.find(
        _PROSE, opening.end(), words.end
    ):
        return None
    return _report_unknown(opening["name"], opening.start("name"))


def find_translated_action(reply: Reply) -> ParseError | None:
    """Reports a ReAct action whose labels are in another language. They mark it all the same."""
    # The input's fence belongs to the next segment.
    for action in _find_in_words(reply, _LABELLED_LINES, len("```")):
        if reply.knows(action["name"]):
            return _report_unknown(action["name"], action.start("name"))
    return None


def _find_in_words(reply: Reply, pattern: str, overlap: int = 0) -> Iterator[Match]:
    for each in reply.segments:
        if each.kind == "words":
            yield from reply.find_all(pattern, each.start, each.end + overlap)


def find_unread_call(reply: Reply, calls: Sequence[FoundCall] = ()) -> ParseError | None:
    """Reports the first tool's name with arguments after it among a reply's words.

    A sentence that tells of one of `calls`, such as "I call f with a=1", doesn't count.
    """
    for arguments in _find_in_words(reply, _ARGUMENTS):
        kind, position = arguments.lastgroup, arguments.start()
        if reply.text.endswith("description", 0, position - 1):
            continue  # A tool's definition.
        if arguments["name"] and reply.knows(arguments["name"]):
            return _report_unknown(arguments["name"], position)
        words = [*reply.find_all(_WORD, max(arguments.pos, position - _REACH), position)]
        if kind in ("keyword", "equation", "member"):
            del words[-1:]  # the key
        label = kind == "object" and reply.find(_LABEL, position - _REACH, position)
        in_prose = False
        for word in reversed(words):
            if word["stop"]:
                break
            if word["tag"]:
                continue
            link = reply.sees(_LINK, word.start())
            name = unescape(word[0]).lstrip("_") or word[0]
            if not (link and link["prose"]) and (name := find_tool_at_end(name, reply.knows)):
                # Prose has such lines, tags and equations too, so there the name must stand apart.
                is_weak = kind in ("line", "tag", "flag", "equation")
                if is_weak and reply.find(_IN_PROSE, word.start() - 8, word.start()):
                    break
                if in_prose and any(call.name == name for call in calls):
                    break
                return _report_unknown(name, word.start())
            if link:
                in_prose |= bool(link["prose"])
            elif not (label and label.start() < word.start()):
                break
    return None


def _report_unknown(name: str, offset: int) -> ParseError:
    example = f'<tool_call>{{"name": "{name}", "arguments": {{...}}}}</tool_call>'
    return report_unclear(
        f"Its format is unknown. If you meant to call the tool, send only {example}", offset
    )
