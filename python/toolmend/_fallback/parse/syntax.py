"""The grammar's tokens as patterns, and the functions that look for a pattern at an offset.

Each pattern here is one unit, which others embed. None can match a text in two ways, so a pattern
that is built of them takes linear time.
"""

import re
from functools import cache
from typing import Literal

from toolmend._markers import END_TOKEN

Match = re.Match[str]
Within = Literal["nothing", "object", "call", "pairs", "array", "tuple"]
"""What encloses a value. Pairs are members with no opening brace."""
SEQUENCES = ("array", "tuple")


@cache
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compiles a pattern when it is first used, since most texts need few of them."""
    return re.compile(pattern, re.DOTALL)


def sees(pattern: str, text: str, at: int = 0) -> Match | None:
    """Matches a pattern at an offset."""
    return compile_pattern(pattern).match(text, at)


def skip(pattern: str, text: str, at: int) -> int:
    """Gives the end of the match at an offset, or else that offset."""
    match = compile_pattern(pattern).match(text, at)
    return match.end() if match else at


def skip_back(character: str, text: str, end: int) -> int:
    """Gives the start of the run of a pattern for one character that ends at an offset."""
    while end > 0 and sees(character, text, end - 1):
        end -= 1
    return end


# Blanks and punctuation.

WHITESPACE = r"[ \t\r\n]"
_ODD_BLANKS = "\v\f\u00a0\u1680\u2000-\u200d\u2028\u2029\u202f\u205f\u2060\u3000\ufeff"
_BLANK = rf"[ \t\r\n{_ODD_BLANKS}]"
GAP = rf"{_BLANK}*(?:\\[nrt]{_BLANK}*)*"
"""Any blanks, or none."""
BLANK = rf"(?:{_BLANK}|\\[nrt])"
SPACE = f"{BLANK}{GAP}"
"""At least one blank."""
LINE_BREAK = rf"{GAP}\n"
"""Blanks up to a line break among them."""
COMMENT = r"(?://|/\*|#(?![^ \t\r\n]))"
COMMA = f"[,，]{GAP}"
CLOSE_BRACE = f"[}}｝]{GAP}"
COMMA_OR_CLOSER = r"[,，}｝\]］]"
SEPARATOR = "(?:[:：]|=(?!=))"
_COLON = "(?!://)[:：]"
TERMINATOR = (
    r"(?:\Z|```(?![^ \t\r\n<`])|<\|(?!\")|<｜|<tool_call|<end_|</(?:tool|function|invoke)"
    rf"|\[TOOL_CALLS\]|(?<=\n)Observation:|{END_TOKEN})"
)
"""The end of the text, or a fence or token with which a model leaves its arguments."""

# Strings.

CURLY_DOUBLE, CURLY_SINGLE = "“”„＂", "‘’"
CLOSERS = {'"': '"', "'": "'", CURLY_DOUBLE: f'"{CURLY_DOUBLE}', CURLY_SINGLE: f"'{CURLY_SINGLE}"}
"""Each kind of one-character quote, and the quotes that may close it."""
QUOTE = rf"""(?:["'{CURLY_DOUBLE}{CURLY_SINGLE}]|\\"|<\|"\|>|<escape>)"""
_IN_QUOTES = "|".join(
    rf"[{opener}]([^{ends}\\]*(?:\\.[^{ends}\\]*)*)[{ends}]" for opener, ends in CLOSERS.items()
)
STRING = (
    f"(?:{_IN_QUOTES}"
    r'|\\"([^"\\]*(?:(?:\\\\(?:\\.|[^\\])|\\[^"\\])[^"\\]*)*)\\?"'  # escaped quotes
    r'|<\|"\|>([^<]*(?:<(?!\|"\|>)[^<]*)*)<\|"\|>'  # Gemma's tokens
    r"|<escape>([^<]*(?:<(?!escape>)[^<]*)*)<escape>)"
)
"""A string up to the first quote that could close it. The group that matches is its content."""

# Values and keys.

KEYWORD = (
    r"(?:true|True|TRUE|false|False|FALSE|null|None|Null|NULL|[+-]?(?:NaN|Infinity))"
    r"(?![0-9A-Za-z_])"
)
LITERAL = rf"(?:[0-9{{｛\[［]|{QUOTE}|{KEYWORD})"
"""The start of a value that needs no guessing."""

# Beyond ASCII, all is content but blanks, quotes and the marks that may be meant as syntax.
_SYNTAX = f"{_ODD_BLANKS}{CURLY_DOUBLE}{CURLY_SINGLE}，：｛｝［］«»「」『』‚＇（）；＝"
FOREIGN = rf"[^\0-\x7f{_SYNTAX}]"
_IN_KEY = rf"[^\0-#%-,/:-@\[-^`{{-\x7f{_SYNTAX}]"  # that, or a letter, a digit or one of `_$.-`
_KEY_ESCAPE = r"\\(?:_|u[0-9a-fA-F]{4})"
KEY_OR_NOTHING = f"{_IN_KEY}*(?:{_KEY_ESCAPE}{_IN_KEY}*)*"
KEY = f"(?:{_IN_KEY}|{_KEY_ESCAPE}){KEY_OR_NOTHING}"
"""A key without quotes."""
SPACED_KEY = (
    f"(?![0-9]){KEY}(?:(?:[ ()&%@]|/(?!/))+(?![ ()&%@/]){KEY_OR_NOTHING}){{1,5}}(?<! )(?={_COLON})"
)
"""Such a key of several words, before its colon: `Cost Centre:`."""
KEY_AND_COLON = f"(?:{STRING}|{KEY}){GAP}{_COLON}"
"""The start of a member that needs no repair but for the kind of quotes."""
_QUOTED_KEY = "|".join(f"[{opener}]{KEY}[{ends}]" for opener, ends in CLOSERS.items())
KEY_WITHOUT_COLON = f"(?:{_QUOTED_KEY}){SPACE}{LITERAL}"
"""As in `"wings" 4`."""
UNCLOSED_KEY = f'"{KEY}(?=: )'
"""As in `"wings: 4`."""

_NAME = f'(?:{STRING}|{KEY}"?)'
_AFTER_NAME = rf"{GAP}{SEPARATOR}|{SPACE}{COMMENT}|/\*"
MEMBER = rf"{_NAME}(?:{_AFTER_NAME})|{KEY_WITHOUT_COLON}|(?={UNCLOSED_KEY}){STRING}(?!{GAP}\Z)"
"""The start of a member, with any repair."""
MEMBER_OR_CUT = (
    rf"{_NAME}(?:{_AFTER_NAME}|{GAP}\Z)|{KEY_WITHOUT_COLON}|{UNCLOSED_KEY}"
    rf"|(?={QUOTE})(?!{STRING})|\\?\Z"
)
"""That, or what may have been one if the text didn't end."""
