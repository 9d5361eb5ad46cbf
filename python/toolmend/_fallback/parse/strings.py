"""Quoted strings and keys, in every style of quote."""

from toolmend._fallback.parse.cursor import Cursor, Refusal
from toolmend._fallback.parse.escapes import decode, escapes_inner_quote
from toolmend._fallback.parse.paths import ends_in_path
from toolmend._fallback.parse.syntax import (
    CLOSERS,
    COMMA,
    COMMA_OR_CLOSER,
    COMMENT,
    CURLY_DOUBLE,
    CURLY_SINGLE,
    GAP,
    KEY,
    KEY_OR_NOTHING,
    KEY_WITHOUT_COLON,
    LINE_BREAK,
    LITERAL,
    MEMBER,
    MEMBER_OR_CUT,
    QUOTE,
    SEPARATOR,
    SEQUENCES,
    SPACE,
    SPACED_KEY,
    STRING,
    TERMINATOR,
    UNCLOSED_KEY,
    WHITESPACE,
    Within,
    compile_pattern,
    sees,
    skip_back,
)

STRING_START = f"""{QUOTE}|[rRu]["']"""

# By a quote's first character. All others are curly.
_STYLES = {"'": "single_quotes", "\\": "escaped_quotes", "<": "token_quotes"}
_TRIPLE_QUOTED = "|".join(
    rf"{q * 3}[^{q}\\]*(?:(?:\\.|{q}(?!{q}{q}(?!{q})))[^{q}\\]*)*{q * 3}(?!{q})" for q in "\"'"
)
_LACKS_CLOSING_QUOTE = f"(?!{STRING}{GAP}{SEPARATOR}){UNCLOSED_KEY}"

Span = tuple[int, int]
"""The end of a string's content, and the offset at which reading goes on."""

# The patterns below match from a quote that may close a string.
_COULD_OPEN = r"(?<=[ (\[{=])"
_ENDS_ANY = rf".{GAP}(?:[}}｝]|(?=.){TERMINATOR})"
_ENDS_ITEM = f".{GAP}{COMMA_OR_CLOSER}|{_ENDS_ANY}|(?!{_COULD_OPEN}).{SPACE}{LITERAL}"
_COMMAS = f".{GAP}(?:{COMMA})+"
_ENDS_MEMBER = (
    rf"{_ENDS_ANY}|{_COMMAS}(?:{COMMENT}|{TERMINATOR})"
    rf"|.{GAP}[\]］]{GAP}(?:{COMMA_OR_CLOSER}|\Z)"
)
# What carries on the enclosing value, other than a member.
_GOES_ON = {
    "nothing": ".",
    "array": _ENDS_ITEM,
    "tuple": rf"{_ENDS_ITEM}|.{GAP}\)",
    "object": f"{_ENDS_MEMBER}|{_COMMAS}[}}｝]",
    "pairs": rf"{_ENDS_MEMBER}|{_COMMAS}[}}｝]|.{GAP}\Z",
    "call": rf"{_ENDS_MEMBER}|.{GAP}(?:{COMMA})*\)",
}
_ENDS_TEXT = rf".{GAP}\Z"
_BEFORE_LAST_COMMENT = rf""".{GAP}(?={COMMENT})(?![^\n]*?["'{CURLY_DOUBLE}{CURLY_SINGLE}])"""
_APOSTROPHE = "(?<=[0-9A-Za-z]).[A-Za-z]"
# `"a" + b + "c"` and `"a" or "b"` are expressions, not strings with quotes inside.
_BEFORE_OPERATOR = rf".(?:{GAP}\+|[、；])"
_BEFORE_BREAK = r"(?<!=).[ \t\r\n,，:：;]"

# The second quote of a pair then reads as well as the edge of another string.
_BEFORE_CLOSER = rf".{GAP}[)\]］}}｝]"
_BEFORE_STRING = f".{GAP}{COMMA}{QUOTE}"

# From its first digit, a number that a quote follows: `27"` or `8x10"`, but not `room1"`.
_INCHES = r"(?a)(?<![^\\]\w)\d[\d.,/x-]*(?<=\d)(?![\d.,/x-])"
# From the last character before a key.
_BEFORE_MEMBER = rf"[,，]|.{WHITESPACE}*\n"
# Content that can't have swallowed any structure, though it lacks its closing quote.
_PLAIN = rf"(?![^,]*,.*[:=])[^{{}}\[\]\\\r\n{CURLY_DOUBLE}]+(?<![ \t,;])\Z"


def read_string(cursor: Cursor, within: Within) -> str:
    """Reads a string, with any prefix."""
    prefix, start = cursor.take("[rRu]"), cursor.at
    if prefix:
        cursor.repair("python_literal", start - 1)
    is_raw = prefix.lower() == "r"
    if not cursor.sees("\"\"\"|'''"):
        quote = cursor.take(QUOTE)
        close = _find_end(cursor, quote, within) if len(quote) == 1 else _find_close(cursor, start)
        return _read_content(cursor, start, quote, close, is_raw)
    cursor.repair("python_literal")
    if not (written := cursor.take(_TRIPLE_QUOTED)):
        raise cursor.refuse("cut_off_string")
    return written[3:-3] if is_raw else _decode(cursor, written[3:-3], written[0], start)


def _read_content(
    cursor: Cursor, start: int, quote: str, close: Span | None, is_raw: bool = False
) -> str:
    """Reads from the opening quote at `start` to the closing one."""
    if close is None:
        raise Refusal("cut_off_string", start)
    content, cursor.at = cursor.text[start + len(quote) : close[0]], close[1]
    if quote != '"':
        cursor.repair(_STYLES.get(quote[0], "curly_quotes"), start)
    if is_raw or quote[0] == "<":
        return content
    if sees(r"[^\0-\x1f]*[\0-\x1f]", content):
        cursor.repair("raw_control", start)
    if "\\" not in content:
        return content
    if quote != '\\"':
        return _decode(cursor, content, quote, start)
    # Only escaped keys show that the content was escaped twice too.
    if cursor.key_quote != quote:
        raise Refusal("ambiguous_backslash", start)
    return decode(cursor, _decode(cursor, content, quote, start), start)


def _decode(cursor: Cursor, content: str, quote: str, start: int) -> str:
    """Decodes a string's content, unless a backslash before the other quote may be part of it."""
    inner = '"' if quote in "'‘’" else "'"
    if escapes_inner_quote(content, inner):
        raise Refusal("ambiguous_backslash", start)
    if cursor.exact and inner == "'" and "\\'" in content.replace("\\\\", ""):
        cursor.repair("escaped_apostrophe", start)
    return decode(cursor, content, start)


def read_key(cursor: Cursor, within: Within) -> str:
    """Reads a key and the colon after it."""
    start, unclosed = cursor.at, cursor.sees(_LACKS_CLOSING_QUOTE)
    quote = cursor.key_quote = cursor.take(QUOTE)
    if unclosed:
        end = unclosed.end()
        cursor.guess("missing_quote", end)
        key = _read_content(cursor, start, quote, (end, end))
    elif quote:
        key = _read_content(cursor, start, quote, _find_close(cursor, start))
    else:
        key = _read_bare_key(cursor, within)
    key_end = cursor.at
    cursor.skip_padding()
    if separator := cursor.sees(SEPARATOR):
        if separator[0] == "=" and not cursor.in_call:
            cursor.repair("equals_sign")
        cursor.take_mark()
    elif cursor.in_call:
        raise cursor.refuse("positional")
    elif sees(KEY_WITHOUT_COLON, cursor.text, start):
        cursor.repair("missing_colon", key_end)
    else:
        raise cursor.refuse("expected_colon")
    return key


def _read_bare_key(cursor: Cursor, within: Within) -> str:
    start = cursor.at
    # In `{note: yes, see this: x}` the words may go on with the text before them.
    may_be_spaced = within == "object" and (cursor.has_spaced_key or not cursor.has_bare_text)
    if may_be_spaced and (key := cursor.take(SPACED_KEY)):
        cursor.repair("key_with_spaces", start)
        cursor.has_spaced_key = True
    elif not (key := cursor.take(KEY)):
        raise cursor.refuse("cut_off" if cursor.sees(r"\\?\Z") else "expected_key")
    if cursor.take('"'):
        cursor.guess("missing_quote", start)
    elif not cursor.in_call:
        cursor.repair("unquoted_key", start)
    if "\\_" in key:
        cursor.repair("escaped_underscore", start)
    return decode(cursor, key.replace("\\_", "_"), start)


# Where a string ends, when quotes may be unescaped, missing or of the wrong kind.


def _find_close(cursor: Cursor, start: int) -> Span | None:
    """Finds the first unescaped quote that could close the one at `start`."""
    string = sees(STRING, cursor.text, start)
    return string and (string.end(string.lastindex or 0), string.end())


def _find_end(cursor: Cursor, quote: str, within: Within) -> Span | None:
    """Finds the end of the string whose content starts at the cursor; None if it is cut off.

    The cursor visits each quote that may be the closing one.
    """
    text, body = cursor.text, cursor.at
    first = _find_close(cursor, body - 1)
    cursor.at = first[0] if first else len(text)
    if first and _may_close(cursor, within, after_inner=False):
        return first
    if within == "object" and not cursor.key_quote and cursor.sees(f".{GAP}{COMMA}{SPACED_KEY}"):
        return first
    if quote == '"' and (first or not cursor.cut_off):
        content = text[body : cursor.at]
        # `"Canal Walk”`
        curly = sees(f"[^{CURLY_DOUBLE}]*(?=”)", content)
        if curly and _closes_before_more(cursor, body + curly.end(), within):
            cursor.repair("curly_quotes")
            return cursor.at, cursor.at + 1
        # `"C:\Games\"`
        path, escaped, _ = content.partition('"')
        if escaped and _closes_before_more(cursor, body + len(path), within) and ends_in_path(path):
            return cursor.at, cursor.at + 1
    if first:
        return _walk_inner_quotes(cursor, body, quote, within)
    if within == "object" and not cursor.cut_off:
        return _close_before_final_brace(cursor, body)
    return None


def _may_close(cursor: Cursor, within: Within, after_inner: bool = True) -> bool:
    """Whether what follows shows that the quote at the cursor may close a string."""
    in_members = within not in SEQUENCES
    if (
        (in_members and cursor.sees_after(_COMMAS, MEMBER_OR_CUT))
        or cursor.sees(_GOES_ON[within])
        or cursor.sees(_BEFORE_LAST_COMMENT)
        or (in_members and cursor.sees_after(f'.(?:{SPACE}|(?="))', MEMBER))
    ):
        return True
    if after_inner:
        return False
    if not cursor.sees(_ENDS_TEXT):
        return bool(cursor.sees(f".{SPACE}{COMMENT}"))
    # If the quote before this one is escaped, an inner one would have been too.
    escapes_quotes = cursor.text[: cursor.at].rpartition('"')[0].endswith("\\")
    return not cursor.sees(_COULD_OPEN) or (escapes_quotes and cursor.peek() == '"')


def _closes_before_more(cursor: Cursor, at: int, within: Within) -> bool:
    cursor.at = at
    return within != "nothing" and not cursor.sees(_ENDS_TEXT) and _may_close(cursor, within)


def _close_before_final_brace(cursor: Cursor, body: int) -> Span | None:
    """Closes the string of `{"city": "Porto}`."""
    text = cursor.text
    braces = sees(rf"[^}}]*((?:\}}{GAP})+){TERMINATOR}", text, body)
    if not braces or braces[1].count("}") != cursor.depth or "\\" in braces[1]:
        return None
    end = skip_back(WHITESPACE, text, braces.start(1))
    if text[end] not in "\r\n":
        end = braces.start(1)
    if not sees(_PLAIN, text[body:end]):
        return None
    cursor.guess("missing_quote", end)
    return end, end


def _walk_inner_quotes(cursor: Cursor, body: int, quote: str, within: Within) -> Span | None:
    """Finds the end of a string whose inner quotes pair up, apostrophes and inch marks aside."""
    text, is_item = cursor.text, within in SEQUENCES
    quotes = next(ends for openers, ends in CLOSERS.items() if quote in openers)
    is_single = "'" in quotes
    key = f".{KEY}(?: {KEY_OR_NOTHING})*[{quotes}]{GAP}[:：]"
    first = None
    in_pair = is_german = False
    brackets = braces = 0
    for landmark in compile_pattern(rf"\\.|[{quotes}„“”(){{}}\[\]]").finditer(text, body):
        at = cursor.at = landmark.start()
        char = landmark[0]
        if char in "([{":
            brackets, braces = brackets + 1, braces + (char == "{")
        elif char in ")]}":
            brackets, braces = max(brackets - 1, 0), max(braces - (char == "}"), 0)
        elif char[0] == "\\":
            # In `print("a\n")` and `print("\"a\"")` the escape may be the inner string's own.
            if in_pair and char[1] in f"n{quotes}":
                raise Refusal("ambiguous_backslash", at)
        elif char not in quotes:
            # `„ja"` is a pair too.
            if char == "„" and quote == '"' and not in_pair:
                in_pair = is_german = True
            elif char != "„" and is_german:
                in_pair = is_german = False
        else:
            comma = skip_back(WHITESPACE, text, at) - 1
            if is_single and cursor.sees(_APOSTROPHE):
                pass
            elif in_pair:
                could_end = cursor.sees(_BEFORE_CLOSER) or (is_item and cursor.sees(_BEFORE_STRING))
                if cursor.sees(f"{key}|.[0-9A-Za-z]") or (could_end and not brackets):
                    raise Refusal("ambiguous_quote", at)
                in_pair = is_german = False
            elif first and not (brackets and is_item) and _may_close(cursor, within):
                cursor.repair("inner_quotes", first)
                return at, at + 1
            elif not braces and cursor.sees(key) and sees(_BEFORE_MEMBER, text, comma):
                # `{"city": "Porto, "nights": 2}`
                if first or is_item or text[comma] != "," or not sees(_PLAIN, text[body:comma]):
                    raise Refusal("ambiguous_quote", at)
                cursor.guess("missing_quote", comma)
                return comma, comma
            # In a list, an inch mark could as well end an item before one without its opener.
            elif is_single or is_item or not sees(_INCHES, text, skip_back("[0-9.,/x-]", text, at)):
                is_break = not brackets and cursor.sees(_BEFORE_BREAK)
                # In a list, a line break may stand for the comma after an item such as `"f("`.
                ends_item = is_item and cursor.sees(f".{LINE_BREAK}")
                if not first and (is_break or ends_item or cursor.sees(_BEFORE_OPERATOR)):
                    raise Refusal("ambiguous_quote", at)
                in_pair = True
            first = first or at
    if first and text[skip_back(WHITESPACE, text, len(text)) - 1] == "}":
        raise Refusal("ambiguous_quote", first)
    return None
