"""Looks through a reply's words for a call that no reader took, so that none is lost."""

import re
from collections.abc import Sequence

from toolmend.errors import ParseError
from toolmend.parsing.replies._reply import (
    FoundCall,
    IsTool,
    Match,
    Segment,
    find_tool_at_end,
    report_unclear,
    unescape,
)

_REACH = 120
# Each alternative begins with a literal, so that `re` skips prose, and ends in its name.
_ARGUMENTS = re.compile(
    r"""\{\s*(?:\\?["']|\}|[\w-]{1,60}\s*[:=])(?P<object>)
    | =(?<=\w=)(?![=>])(?P<keyword>)
    | =(?<=\w\ =)\ ?["'\d\[{](?P<equation>)
    | -(?<=\ -)-(?=[a-z])(?P<flag>)
    | <[\w:-]{1,60}>[^<]{1,200}</(?P<tag>)
    | <(?<=\w<)[|｜][\w▁]{1,30}[|｜]>(?=[^\s<])(?P<token>)
    | :(?<=\w["']:)\s*["'\d\[tfTF-](?P<member>)
    | \},\s*["'](?:name|tool|function)["']:\s*["'](?P<name>[^"'\n]{1,200})
    | \n[ \t-]{0,20}(?:[a-z_]{1,60}|Arg(?:ument)?s|Parameters|Input):\ (?P<line>)""",
    re.X,
)
_WORD = re.compile(
    r"(?P<tag><[^<>\s]{1,60}>)|[^\W\d](?:[\w\\-]|\.(?=\w))*|(?P<stop>[.!?]\s|。|\n\s*\n)"
)
_IN_PROSE = re.compile(r"""(?:[^\W\d_][,;]? [`'"*]*|\*\*|# )\Z""")
# The words that formats put between a tool's name and its arguments.
_LINK = re.compile(
    r"(?i:(?:tool_?|function_?|action_?)?(?:arg(?:ument)?s?|param(?:eter)?s?|inputs?)|kwargs|payload|json"
    r"|tool|function|call|name|key|(?P<prose>with|using|the|following|these))|[A-Z_]{2,20}"
)
_OPENING = re.compile(
    r"(?:\W|(?i:tool|call|function|use)\b){0,40}(?P<name>[^\W\d][\w.-]{0,199})"
    r"(?P<argument>\s:?\w+[: ] ?[\"']|[ \[]\[?[\"']|\|\w)?"
)
_COMPOUND = re.compile(r"[^\W_][_.-]+\w|[a-z][A-Z]")
_PROSE = re.compile(r"(?: [^\W\d_]{1,20}){3} |\| ?\n")  # or a table
_ANY_WORD = re.compile(r"\w")


def find_opening_call(text: str, words: Segment, is_tool: IsTool) -> ParseError | None:
    """Reports words that open with a tool's name and then more, and are no sentence.

    A name that is also a plain word needs something like an argument straight after it.
    """
    opening = _OPENING.match(text, words.start, words.end)
    if not opening or not (opening["argument"] or _COMPOUND.search(opening["name"])):
        return None
    goes_on = _ANY_WORD.search(text, opening.end("name"), words.end)
    if not (goes_on and is_tool(opening["name"])) or _PROSE.search(text, opening.end(), words.end):
        return None
    return _report_unknown(opening["name"], opening.start("name"))


def find_unread_call(
    text: str, segment: Segment, is_tool: IsTool, calls: Sequence[FoundCall]
) -> ParseError | None:
    """Reports the first tool's name with arguments after it in a segment of words.

    A sentence that tells of one of `calls`, such as "I call f with a=1", doesn't count.
    """
    for arguments in _ARGUMENTS.finditer(text, segment.start, segment.end):
        if text.endswith("description", 0, arguments.start() - 1):
            continue  # A tool's definition.
        if arguments["name"] and is_tool(arguments["name"]):
            return _report_unknown(arguments["name"], arguments.start())
        start = max(segment.start, arguments.start() - _REACH)
        words = [*_WORD.finditer(text, start, arguments.start())]
        if arguments.lastgroup in ("keyword", "equation", "member"):
            del words[-1:]  # the key
        in_prose = False
        for word in reversed(words):
            if word["stop"]:
                break
            if word["tag"]:
                continue
            link = _LINK.fullmatch(word[0])
            name = unescape(word[0]).lstrip("_") or word[0]
            if not (link and link["prose"]) and (name := find_tool_at_end(name, is_tool)):
                if not _is_told_of(text, word, arguments, in_prose, calls):
                    return _report_unknown(name, word.start())
                break
            if not link:
                break
            in_prose |= bool(link["prose"])
    return None


def _is_told_of(
    text: str,
    name: Match,
    arguments: Match,
    in_prose: bool,
    calls: Sequence[FoundCall],
) -> bool:
    # Prose has such lines, tags, dashes and equations too, so there the name must stand apart.
    is_weak = arguments.lastgroup in ("line", "tag", "flag", "equation")
    if is_weak and _IN_PROSE.search(text[max(name.start() - 8, 0) : name.start()]):
        return True
    return in_prose and any(call.name == unescape(name[0]) for call in calls)


def _report_unknown(name: str, offset: int) -> ParseError:
    example = f'<tool_call>{{"name": "{name}", "arguments": {{...}}}}</tool_call>'
    return report_unclear(
        f"Its format is unknown. If you meant to call the tool, send only {example}", offset
    )
