"""Questions about what stands at an offset. None of them moves the cursor or repairs anything."""

import re
from enum import Enum, auto

from toolmend._fallback.parse.markers import MARKERS

ODD_BLANKS = "\v\f\u00a0\u1680\u2000-\u200d\u2028\u2029\u202f\u205f\u2060\u3000\ufeff"
FULL_WIDTH = dict(zip("，：｛｝［］", ",:{}[]", strict=True))
CURLY_DOUBLE, CURLY_SINGLE = "“”„＂", "‘’"
# Each one-character quote, and those that may close it.
CLOSERS = (
    {'"': '"', "'": "'"}
    | dict.fromkeys(CURLY_DOUBLE, f'"{CURLY_DOUBLE}')
    | dict.fromkeys(CURLY_SINGLE, f"'{CURLY_SINGLE}")
)
# In unquoted text these may be meant as syntax, so they are not taken for content.
_UNREAD_MARKS = "«»「」『』‚＇（）；＝"
# Any character beyond ASCII that is not a blank, a quote or a punctuation mark of the grammar.
FOREIGN = (
    f"[^\x00-\x7f{ODD_BLANKS}{CURLY_DOUBLE}{CURLY_SINGLE}{''.join(FULL_WIDTH)}{_UNREAD_MARKS}]"
)
TOKEN_QUOTES = ('<|"|>', "<escape>")
KEYWORD = re.compile(
    r"(?:true|True|TRUE|false|False|FALSE|null|None|Null|NULL|[+-]?(?:NaN|Infinity))(?![0-9A-Za-z_])"
)

_BLANK = f"[ \t\n\r{ODD_BLANKS}]*"
BLANKS = re.compile(rf"{_BLANK}(?:\\[nrt]{_BLANK})*")
_COMMENT = re.compile(r"//|/\*|#(?![^ \t\r\n])")
_BARE_KEY = re.compile(rf"(?:[0-9A-Za-z_$.-]+|{FOREIGN}+|\\_|\\u[0-9a-fA-F]{{4}})*")
_KEY_GAP = re.compile("[ ()&%@/]*")
_MAX_KEY_WORDS = 6
OPENING_QUOTE = re.compile(rf"""[{"".join(CLOSERS)}]|\\"|<\|"\|>|<escape>""")
_TERMINATOR = re.compile(
    r"```(?![^ \t\r\n<`])|<\|(?!\")|<｜|<tool_call|<end_|</(?:tool|function|invoke)"
    r"|\[TOOL_CALLS\]|(?<=\n)Observation:"
)
_BODIES = {
    quote: re.compile(rf"[^{ends}\\]*(?:\\.[^{ends}\\]*)*", re.S) for quote, ends in CLOSERS.items()
} | {'\\"': re.compile(r'(?:[^"\\]+|\\\\(?:\\.|[^\\])|\\[^"\\])*', re.S)}


class Within(Enum):
    """What encloses a value."""

    NOTHING = auto()
    OBJECT = auto()
    CALL = auto()
    PAIRS = auto()  # members with no opening brace
    ARRAY = auto()
    TUPLE = auto()


SEQUENCES = (Within.ARRAY, Within.TUPLE)


class Member(Enum):
    """Whether a key and its colon stand at an offset."""

    NO = auto()
    YES = auto()
    CUT = auto()  # the text ends before that is known


def run_end(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at


def mark(text: str, at: int) -> str:
    """The character at an offset, full-width punctuation as ASCII; empty at the end."""
    char = text[at : at + 1]
    return FULL_WIDTH.get(char, char)


def is_among(char: str, chars: str) -> bool:
    return char != "" and char in chars


def is_digit(char: str) -> bool:
    return "0" <= char <= "9"


def is_alphanumeric(char: str) -> bool:
    return char.isascii() and char.isalnum()


def after_blanks(text: str, at: int) -> int:
    return run_end(BLANKS, text, at)


def next_mark(text: str, at: int) -> str:
    """The mark that stands after the blanks at an offset."""
    return mark(text, after_blanks(text, at))


def before_blanks(text: str, at: int) -> int:
    while at > 0 and text[at - 1] in " \t\r\n":
        at -= 1
    return at


def is_comment(text: str, at: int) -> bool:
    return _COMMENT.match(text, at) is not None


def is_terminator(text: str, at: int) -> bool:
    """The end of the text, or a fence or token with which a model leaves its arguments."""
    return at == len(text) or (
        text[at] in "`<[O"
        and (_TERMINATOR.match(text, at) is not None or text.startswith(MARKERS.ends, at))
    )


def opening_quote(text: str, at: int) -> str:
    return text[at : run_end(OPENING_QUOTE, text, at)]


def closing_quote(text: str, body: int, quote: str) -> tuple[int, int] | None:
    """The span of the first unescaped quote that could close `quote`."""
    if quote in TOKEN_QUOTES:
        close = text.find(quote, body)
        return None if close < 0 else (close, close + len(quote))
    close = run_end(_BODIES[quote], text, body)
    if text.startswith('\\"', close):
        return close, close + 2
    return None if text[close : close + 1] in ("", "\\") else (close, close + 1)


def bare_key_end(text: str, at: int) -> int:
    return run_end(_BARE_KEY, text, at)


def spaced_key_end(text: str, at: int) -> int | None:
    """Where the colon stands after an unquoted key of several words: `Cost Centre:`."""
    end = bare_key_end(text, at)
    if end == at or is_digit(text[at]):
        return None
    for _ in range(1, _MAX_KEY_WORDS):
        word = run_end(_KEY_GAP, text, end)
        if word == end or "//" in text[end:word]:
            break
        end = bare_key_end(text, word)
        if _is_colon(text, end):
            return None if text[end - 1] == " " else end
    return None


def _is_colon(text: str, at: int) -> bool:
    """A colon, but not that of a URL."""
    return mark(text, at) == ":" and not text.startswith("://", at)


def starts_member(text: str, at: int) -> bool:
    """A key and its colon, with no repair but for the kind of quotes."""
    if quote := opening_quote(text, at):
        _, end = closing_quote(text, at + len(quote), quote) or (at, at)
    else:
        end = bare_key_end(text, at)
    return end > at and _is_colon(text, after_blanks(text, end))


def is_leading_comma(text: str, at: int) -> bool:
    return mark(text, at) == "," and starts_literal(text, after_blanks(text, at + 1))


def is_separator(text: str, at: int) -> bool:
    return mark(text, at) == ":" or (text.startswith("=", at) and not text.startswith("==", at))


def starts_literal(text: str, at: int) -> bool:
    """Whether a value that needs no guessing starts here."""
    char = mark(text, at)
    return (
        is_digit(char)
        or char in ("{", "[")
        or opening_quote(text, at) != ""
        or KEYWORD.match(text, at) is not None
    )


def lacks_colon(text: str, key: int, after_key: int) -> bool:
    """`"wings" 4`"""
    value = after_blanks(text, after_key)
    plain = key + 1 < bare_key_end(text, key + 1) == after_key - 1
    return plain and value > after_key and starts_literal(text, value)


def unclosed_key_end(text: str, key: int) -> int | None:
    """`"wings: 4`"""
    end = bare_key_end(text, key + 1)
    return end if text[key] == '"' and end > key + 1 and text.startswith(": ", end) else None


def member_at(text: str, at: int) -> Member:
    if quote := opening_quote(text, at):
        close = closing_quote(text, at + len(quote), quote)
        if close is None:
            return Member.CUT
        end = close[1]
    else:
        end = bare_key_end(text, at)
        if end == at:
            return Member.CUT if text[at : at + 2] in ("", "\\") else Member.NO
        end += text.startswith('"', end)
    separator = after_blanks(text, end)
    if is_separator(text, separator):
        return Member.YES
    if separator == len(text):
        return Member.CUT
    if is_comment(text, separator) and (separator > end or text.startswith("/*", end)):
        return Member.YES
    if quote and (lacks_colon(text, at, end) or unclosed_key_end(text, at) is not None):
        return Member.YES
    return Member.NO
