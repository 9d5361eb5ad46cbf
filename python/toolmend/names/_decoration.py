"""What models put around a tool's name: quotes, Markdown, special tokens, calls and repeats."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from toolmend._markers import END_TOKEN, REASONING_CLOSER, REASONING_OPENER
from toolmend.names._keys import fold
from toolmend.names._words import is_word

# Longer text is no name, however decorated.
MAX_ASKED = 2048
_MAX_LAYERS = 8

_QUOTES = " \t\r\n\"'`\\“”‘’„«»「」『』《》＂,;。"
# What may enclose a name, which is all that their groups match.
_WRAPPINGS = (
    r"(?i)(?:\**(?:action(?: name| \d+)?|(?:tool |function )?name)\**:\**"  # a label
    r"|call:|(?:to|name|function)=|@)(.+)",
    # Markdown. A lone asterisk is a wildcard, not emphasis.
    r"\*([^*]+)\*|\*\*+([^*]+)\**|([^*]+)\*\*+|[#*>]+ (.+)",
    r"\[(.+)\]|<(.+)>|\((.+)\)|\{(.+)\}|【(.+)】|(.+)（）",  # brackets
    r"([^(\[{<]*[^(\[{<>}\])])[>}\])]+|\[([^\]]+)",  # stray brackets
)
_REPEATED = re.compile(r"(\D.+?)(?:(?:,?\s?|([._]))\1)+")
# Special tokens by their shape, the tags of calls, and the markers of the table.
_TOKEN = rf"""(?x:
      <\|(?:channel|constrain|start)\|?>\ ?[A-Za-z]*(?:[\ _=]json)?\b  # with the word it announces
    | (?:\bfunction)?<｜tool▁sep｜>
    | <[|｜][^<>]*(?:>(?:commentary\b)?|$) | <\w+\|> | </[\w:]+(?:>|$)
    | <(?:tool|function)(?:_calls?|_name|_sep)?>
    | <(?:name|arg_key|code|s|pad|unk|start_of_turn|\w+_function_call)>
    | \[(?:/|END_)?(?:TOOL_CALLS|ARGS|INST)\] | \[CALL_ID\]\w*
)|{REASONING_OPENER}|{REASONING_CLOSER}|{END_TOKEN}"""
# After a space, a bracket opens a remark such as "Search (news)" unless arguments follow.
_CALL_OPENING = re.compile(r"""(?<=\S)\(|(?<=\s)\((?=\s*(?:[){"']|\w+\s*=))|(?<=.)\{""")
_STRING_OR_BRACKET = re.compile(r""""(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?|[(){}]""", re.DOTALL)


class Peeled(NamedTuple):
    name: str
    arguments: str = ""


def peel(asked: str) -> Iterator[Peeled]:
    """What is left as each layer of decoration comes off, outermost first."""
    for _ in range(_MAX_LAYERS):
        peeled = _peel_once(asked)
        if peeled is None:
            return
        yield peeled
        asked = peeled.name


def arguments_in_name(asked: str, name: str = "") -> str | None:
    """The arguments in a name written as a call: `path="x"` for `read_file(path="x")`.

    Brackets that belong to `name`, the tool that `asked` resolved to, hold no arguments.
    """
    if not ("(" in asked or "{" in asked) or len(asked) > MAX_ASKED:
        return None
    for layer in (Peeled(asked), *peel(asked)):
        if layer.arguments:
            return layer.arguments
        if not set(name).isdisjoint("({") and fold(layer.name).endswith(fold(name)):
            break
    return None


def unrepeated(text: str) -> str:
    """One copy of a name that was written several times over; any other text unchanged."""
    found = text[:2] in text[2:] and _REPEATED.fullmatch(text)
    if not found or is_word(text.lower()):
        return text
    # One word twice, as in `search.search` or `list_list`, may be a name in its own right.
    return text if found[2] and found[1].isalpha() else found[1]


def _peel_once(text: str) -> Peeled | None:
    if not text.isidentifier():
        if (bare := text.strip(_QUOTES).replace("\\_", "_")) != text:
            return Peeled(bare)
        if call := _split_call(text):
            return call
        pieces = {piece.strip() for piece in re.split(_TOKEN, text)} - {""}
        if pieces != {text}:
            # Tokens between different texts may stand between two calls.
            return Peeled(pieces.pop()) if len(pieces) == 1 else None
        for wrapping in _WRAPPINGS:
            if found := re.fullmatch(wrapping, text):
                return Peeled("".join(found.groups("")))
    return Peeled(once) if (once := unrepeated(text)) != text else None


def _split_call(text: str) -> Peeled | None:
    """Splits `name(arguments)` or `name{arguments}`, if the text is that one call and no more."""
    opening = _CALL_OPENING.search(text)
    if opening is None:
        return None
    depth = 0
    for mark in _STRING_OR_BRACKET.finditer(text, opening.start()):
        depth += (mark[0] in "({") - (mark[0] in ")}")
        if depth == 0:
            break
    if depth or text[mark.end() :] not in ("", "."):
        return None
    arguments = text[opening.start() : mark.end()]
    if opening[0] == "(":
        arguments = arguments[1:-1].strip()
    return Peeled(text[: opening.start()], arguments if arguments.strip("{ }") else "")
