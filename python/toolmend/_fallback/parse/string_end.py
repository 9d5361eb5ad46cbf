"""Where a string ends, when quotes may be unescaped, missing or of the wrong kind."""

import re

from toolmend._fallback.parse import lookahead as look
from toolmend._fallback.parse.cursor import Cursor, Refusal
from toolmend._fallback.parse.lookahead import SEQUENCES, Member, Within, is_among, mark
from toolmend._fallback.parse.paths import ends_in_path

_LANDMARKS = {
    quote: re.compile(rf"\\.|[{quotes}„“”(){{}}\[\]]", re.S)
    for quote, quotes in look.CLOSERS.items()
}
_QUOTE_IN_LINE = re.compile(f".*?[{''.join(look.CLOSERS)}]")
_CURLY = re.compile(f"[{look.CURLY_DOUBLE}]")
_NOT_PLAIN = re.compile(rf"[{{}}\[\]\\\r\n{look.CURLY_DOUBLE}]")


def find_end(cursor: Cursor, body: int, quote: str, within: Within) -> tuple[int, int]:
    """The end of the string's content, and the offset at which reading goes on."""
    text = cursor.text
    first = look.closing_quote(text, body, quote)
    if first and _may_close(text, first[0], within, after_inner=False):
        return first
    among_bare_keys = within is Within.OBJECT and not cursor.key_quote
    if first and among_bare_keys and _spaced_key_follows(text, first[1]):
        return first
    if quote == '"' and (first or not cursor.cut_off):
        limit = first[0] if first else len(text)
        end = _curly_close(cursor, body, limit, within) or _path_close(text, body, limit, within)
        if end:
            return end
    if first:
        return _walk_inner_quotes(cursor, body, quote, within)
    return _close_before_final_brace(cursor, body, within)


def _may_close(text: str, quote: int, within: Within, *, after_inner: bool) -> bool:
    """Whether what follows a quote carries on the enclosing value."""
    at = look.after_blanks(text, quote + 1)
    spaced = at > quote + 1
    char = mark(text, at)
    if within is Within.NOTHING or char == "}":
        return True
    if char == ",":
        return within in SEQUENCES or _member_follows_comma(text, at, within)
    if char == "]":
        return within in SEQUENCES or look.next_mark(text, at + 1) in ",}]"
    if char == ")":
        return within in (Within.CALL, Within.TUPLE)
    could_open = text[quote - 1] in " ([{="
    if at == len(text):
        doubtful = after_inner or (could_open and not _escapes_quotes(text, quote))
        return within is Within.PAIRS or not doubtful
    if look.is_comment(text, at):
        return (spaced and not after_inner) or not _QUOTE_IN_LINE.match(text, at)
    if look.is_terminator(text, at):
        return True
    if within in SEQUENCES:
        return spaced and not could_open and look.starts_literal(text, at)
    return (spaced or char == '"') and look.member_at(text, at) is Member.YES


def _escapes_quotes(text: str, quote: int) -> bool:
    """Whether the quote before this one is escaped, as an inner one would then have been too."""
    return text[quote] == '"' and text.endswith("\\", 0, max(text.rfind('"', 0, quote), 0))


def _member_follows_comma(text: str, at: int, within: Within) -> bool:
    while mark(text, at) == ",":
        at = look.after_blanks(text, at + 1)
    return (
        look.member_at(text, at) is not Member.NO
        or mark(text, at) == (")" if within is Within.CALL else "}")
        or look.is_comment(text, at)
        or look.is_terminator(text, at)
    )


def _closes_before_more(text: str, quote: int, within: Within) -> bool:
    more = look.after_blanks(text, quote + 1) < len(text)
    return (
        more and within is not Within.NOTHING and _may_close(text, quote, within, after_inner=True)
    )


def _curly_close(cursor: Cursor, body: int, limit: int, within: Within) -> tuple[int, int] | None:
    """`"Canal Walk”`"""
    curly = _CURLY.search(cursor.text, body, limit)
    if not curly or curly[0] != "”" or not _closes_before_more(cursor.text, curly.start(), within):
        return None
    cursor.repair("curly_quotes", curly.start())
    return curly.span()


def _path_close(text: str, body: int, limit: int, within: Within) -> tuple[int, int] | None:
    r"""`"C:\Games\"`"""
    quote = text.find('"', body, limit)
    if quote >= 0 and _closes_before_more(text, quote, within) and ends_in_path(text[body:quote]):
        return quote, quote + 1
    return None


def _is_plain(content: str) -> bool:
    """Whether content that lacks its closing quote can't have swallowed any structure."""
    after_comma = content.partition(",")[2]
    return (
        content[-1:] not in " \t,;"
        and not _NOT_PLAIN.search(content)
        and ":" not in after_comma
        and "=" not in after_comma
    )


def _close_before_final_brace(cursor: Cursor, body: int, within: Within) -> tuple[int, int]:
    """`{"city": "Porto}`"""
    text = cursor.text
    brace = at = text.find("}", body)
    if brace >= 0 and within is Within.OBJECT and not cursor.cut_off:
        braces = 0
        while text.startswith("}", at):
            braces += 1
            at = look.after_blanks(text, at + 1)
        end = look.before_blanks(text, brace)
        if text[end] not in "\r\n":
            end = brace
        final = braces == cursor.depth and look.is_terminator(text, at)
        if final and _is_plain(text[body:end]) and "\\" not in text[brace:at]:
            cursor.guess("missing_quote", end)
            return end, end
    raise Refusal("cut_off_string", body - 1)


def _opens_key(text: str, at: int, quotes: str) -> bool:
    end = look.bare_key_end(text, at + 1)
    while end > at + 1 and text.startswith(" ", end):
        end = look.bare_key_end(text, end + 1)
    closed = end > at + 1 and is_among(text[end : end + 1], quotes)
    return closed and look.next_mark(text, end + 1) == ":"


def _looks_like_a_close(text: str, at: int, brackets: int) -> bool:
    """`"a" or "b"` and `"a" + b + "c"` are expressions, not strings with quotes inside."""
    if look.next_mark(text, at + 1) == "+" or text.startswith(("、", "；"), at + 1):
        return True
    return brackets == 0 and text[at - 1] != "=" and is_among(mark(text, at + 1), " \t\r\n,:;")


def _could_end_instead(text: str, at: int, brackets: int, within: Within) -> bool:
    """Whether the second quote of a pair reads as well as the edge of another string."""
    if look.is_alphanumeric(text[at + 1 : at + 2]):
        return True
    following = look.after_blanks(text, at + 1)
    if brackets > 0:
        return False
    if within in SEQUENCES and mark(text, following) == ",":
        return look.opening_quote(text, look.after_blanks(text, following + 1)) != ""
    return is_among(mark(text, following), ")]}")


def _walk_inner_quotes(cursor: Cursor, body: int, quote: str, within: Within) -> tuple[int, int]:
    """Quotes inside a string must pair up, apostrophes and inch marks aside."""
    text, quotes = cursor.text, look.CLOSERS[quote]
    single = "'" in quotes
    first: int | None = None
    in_pair = german = False
    brackets = braces = 0
    for landmark in _LANDMARKS[quote].finditer(text, body):
        at, char = landmark.start(), landmark[0]
        if char in "([{":
            brackets, braces = brackets + 1, braces + (char == "{")
            continue
        if char in ")]}":
            brackets, braces = max(brackets - 1, 0), max(braces - (char == "}"), 0)
            continue
        if char[0] == "\\":
            # In `print("a\n")` and `print("\"a\"")` the escape may be the inner string's own.
            if in_pair and char[1] in f"n{quotes}":
                raise Refusal("ambiguous_backslash", at)
            continue
        if char not in quotes:
            # `„ja"` is a pair too.
            if char == "„" and quote == '"' and not in_pair:
                in_pair = german = True
            elif char != "„" and german:
                in_pair = german = False
            continue
        before, after = text[at - 1], text[at + 1 : at + 2]
        if single and look.is_alphanumeric(before) and after.isascii() and after.isalpha():
            pass
        elif in_pair:
            if _opens_key(text, at, quotes) or _could_end_instead(text, at, brackets, within):
                raise Refusal("ambiguous_quote", at)
            in_pair = german = False
        elif (
            first is not None
            and (brackets == 0 or within not in SEQUENCES)
            and _may_close(text, at, within, after_inner=True)
        ):
            cursor.repair("inner_quotes", first)
            return at, at + 1
        elif braces == 0 and _starts_member(text, at) and _opens_key(text, at, quotes):
            return _close_before_comma(cursor, body, at, within, plain=first is None)
        elif single or within in SEQUENCES or not _is_inch_mark(text, at):
            if first is None and _looks_like_a_close(text, at, brackets):
                raise Refusal("ambiguous_quote", at)
            in_pair = True
        first = at if first is None else first
    if first is not None and text[look.before_blanks(text, len(text)) - 1] == "}":
        raise Refusal("ambiguous_quote", first)
    raise Refusal("cut_off_string", body - 1)


def _is_inch_mark(text: str, at: int) -> bool:
    """A quote after a number: `27"` or `8x10"`, but not `room1"`.

    In a list it could as well end one item before another that lacks its opening quote.
    """
    start = at
    while text[start - 1] in "0123456789.,/-x":
        start -= 1
    before = text[start - 1]
    ends_word = (look.is_alphanumeric(before) or before == "_") and text[start - 2] != "\\"
    return look.is_digit(text[at - 1]) and look.is_digit(text[start]) and not ends_word


def _spaced_key_follows(text: str, end: int) -> bool:
    comma = look.after_blanks(text, end)
    key = look.after_blanks(text, comma + 1)
    return mark(text, comma) == "," and look.spaced_key_end(text, key) is not None


def _starts_member(text: str, at: int) -> bool:
    previous = look.before_blanks(text, at)
    return mark(text, previous - 1) == "," or "\n" in text[previous:at]


def _close_before_comma(
    cursor: Cursor, body: int, key: int, within: Within, *, plain: bool
) -> tuple[int, int]:
    """`{"city": "Porto, "nights": 2}`"""
    comma = look.before_blanks(cursor.text, key) - 1
    plain = plain and cursor.text[comma] == "," and _is_plain(cursor.text[body:comma])
    if not plain or within in SEQUENCES:
        raise Refusal("ambiguous_quote", key)
    cursor.guess("missing_quote", comma)
    return comma, comma
