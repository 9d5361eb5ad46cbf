"""Where a string ends, when quotes may be unescaped, missing or of the wrong kind."""

from toolmend._fallback.parse.cursor import Cursor, Refusal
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
    LITERAL,
    MEMBER,
    MEMBER_OR_CUT,
    QUOTE,
    SEQUENCES,
    SPACE,
    SPACED_KEY,
    STRING,
    TERMINATOR,
    WHITESPACE,
    Match,
    Within,
    compile_pattern,
    sees,
    sees_after,
    skip_back,
)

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

# From its first digit, a number that a quote follows: `27"` or `8x10"`, but not `room1"`.
_INCHES = r"(?a)(?<![^\\]\w)\d[\d.,/x-]*(?<=\d)(?![\d.,/x-])"
# Content that can't have swallowed any structure, though it lacks its closing quote.
_PLAIN = rf"(?![^,]*,.*[:=])[^{{}}\[\]\\\r\n{CURLY_DOUBLE}]+(?<![ \t,;])\Z"


def find_close(cursor: Cursor, start: int) -> Span | None:
    """Finds the first unescaped quote that could close the one at `start`."""
    string = sees(STRING, cursor.text, start)
    return string and (string.end(string.lastindex or 0), string.end())


def find_end(cursor: Cursor, quote: str, within: Within) -> Span | None:
    """Finds the end of the string whose content starts at the cursor; None if it is cut off."""
    text, body = cursor.text, cursor.at
    first = find_close(cursor, body - 1)
    limit = first[0] if first else len(text)
    if first and _may_close(text, limit, within, after_inner=False):
        return first
    among_bare_keys = within == "object" and not cursor.key_quote
    if among_bare_keys and sees(f".{GAP}{COMMA}{SPACED_KEY}", text, limit):
        return first
    if quote == '"' and (first or not cursor.cut_off):
        content = text[body:limit]
        # `"Canal Walk”`
        curly = sees(f"[^{CURLY_DOUBLE}]*(?=”)", content)
        if curly and _closes_before_more(text, end := body + curly.end(), within):
            cursor.repair("curly_quotes", end)
            return end, end + 1
        # `"C:\Games\"`
        path, escaped_quote, _ = content.partition('"')
        end = body + len(path)
        if escaped_quote and _closes_before_more(text, end, within) and ends_in_path(path):
            return end, end + 1
    if first:
        return _walk_inner_quotes(cursor, quote, within)
    return _close_before_final_brace(cursor) if within == "object" and not cursor.cut_off else None


def _may_close(text: str, at: int, within: Within, *, after_inner: bool) -> bool:
    """Whether what follows the quote at an offset lets it close a string."""
    if within not in SEQUENCES and sees_after(_COMMAS, MEMBER_OR_CUT, text, at):
        return True
    if sees(_GOES_ON[within], text, at) or sees(_BEFORE_LAST_COMMENT, text, at):
        return True
    if within not in SEQUENCES and sees_after(f'.(?:{SPACE}|(?="))', MEMBER, text, at):
        return True
    if after_inner:
        return False
    if not sees(_ENDS_TEXT, text, at):
        return bool(sees(f".{SPACE}{COMMENT}", text, at))
    # If the quote before this one is escaped, an inner one would have been too.
    previous = max(text.rfind('"', 0, at), 0)
    return not sees(_COULD_OPEN, text, at) or (text[at] == '"' and text.endswith("\\", 0, previous))


def _closes_before_more(text: str, at: int, within: Within) -> bool:
    has_more = within != "nothing" and not sees(_ENDS_TEXT, text, at)
    return has_more and _may_close(text, at, within, after_inner=True)


def _close_before_final_brace(cursor: Cursor) -> Span | None:
    """Closes the string of `{"city": "Porto}`."""
    text, body = cursor.text, cursor.at
    braces = cursor.sees(rf"[^}}]*((?:\}}{GAP})+){TERMINATOR}")
    if not braces or braces[1].count("}") != cursor.depth or "\\" in braces[1]:
        return None
    end = skip_back(WHITESPACE, text, braces.start(1))
    if text[end] not in "\r\n":
        end = braces.start(1)
    if not sees(_PLAIN, text[body:end]):
        return None
    cursor.guess("missing_quote", end)
    return end, end


def _walk_inner_quotes(cursor: Cursor, quote: str, within: Within) -> Span | None:
    """Finds the end of a string whose inner quotes pair up, apostrophes and inch marks aside."""
    text, body, is_item = cursor.text, cursor.at, within in SEQUENCES
    quotes = next(ends for openers, ends in CLOSERS.items() if quote in openers)
    is_single = "'" in quotes
    key = f".{KEY}(?: {KEY_OR_NOTHING})*[{quotes}]{GAP}[:：]"
    first = None
    in_pair = is_german = False
    brackets = braces = 0
    for landmark in compile_pattern(rf"\\.|[{quotes}„“”(){{}}\[\]]").finditer(text, body):
        at, char = landmark.start(), landmark[0]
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
            if is_single and sees(_APOSTROPHE, text, at):
                pass
            elif in_pair:
                if sees(key, text, at) or _could_end_instead(text, at, brackets, is_item):
                    raise Refusal("ambiguous_quote", at)
                in_pair = is_german = False
            elif (
                first
                and not (brackets and is_item)
                and _may_close(text, at, within, after_inner=True)
            ):
                cursor.repair("inner_quotes", first)
                return at, at + 1
            elif not braces and _starts_member(text, at) and sees(key, text, at):
                # `{"city": "Porto, "nights": 2}`
                comma = skip_back(WHITESPACE, text, at) - 1
                if first or is_item or text[comma] != "," or not sees(_PLAIN, text[body:comma]):
                    raise Refusal("ambiguous_quote", at)
                cursor.guess("missing_quote", comma)
                return comma, comma
            # In a list, an inch mark could as well end an item before one without its opener.
            elif is_single or is_item or not sees(_INCHES, text, skip_back("[0-9.,/x-]", text, at)):
                is_break = not brackets and sees(_BEFORE_BREAK, text, at)
                if not first and (is_break or sees(_BEFORE_OPERATOR, text, at)):
                    raise Refusal("ambiguous_quote", at)
                in_pair = True
            first = first or at
    if first and text[skip_back(WHITESPACE, text, len(text)) - 1] == "}":
        raise Refusal("ambiguous_quote", first)
    return None


def _could_end_instead(text: str, at: int, brackets: int, is_item: bool) -> Match | None:
    """Matches if the second quote of a pair reads as well as the edge of another string."""
    following = "[0-9A-Za-z]"
    if not brackets:
        following += rf"|{GAP}[)\]］}}｝]"
        if is_item:
            following += f"|{GAP}{COMMA}{QUOTE}"
    return sees(following, text, at + 1)


def _starts_member(text: str, at: int) -> Match | None:
    """Matches the comma or line break before an offset."""
    return sees(rf"(?<=[,，])|{WHITESPACE}*\n", text, skip_back(WHITESPACE, text, at))
