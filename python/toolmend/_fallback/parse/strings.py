"""Quoted strings and keys, in every style of quote."""

import re

from toolmend._fallback.parse import lookahead as look
from toolmend._fallback.parse.cursor import Cursor, Refusal
from toolmend._fallback.parse.escapes import decode, escapes_inner_quote
from toolmend._fallback.parse.lookahead import TOKEN_QUOTES, Within
from toolmend._fallback.parse.string_end import find_end

_STYLES = {
    "'": "single_quotes",
    '\\"': "escaped_quotes",
    **dict.fromkeys(TOKEN_QUOTES, "token_quotes"),
    **dict.fromkeys(look.CURLY_DOUBLE + look.CURLY_SINGLE, "curly_quotes"),
}
_PREFIX = re.compile("[rRu][\"']")
_CONTROL = re.compile("[\x00-\x1f]")
_TRIPLE_BODIES = {
    quote: re.compile(rf"(?:[^{quote}\\]+|\\.|{quote}(?!{quote}{quote}(?!{quote})))*", re.S)
    for quote in "\"'"
}


def starts_string(text: str, at: int) -> bool:
    return look.opening_quote(text, at) != "" or _PREFIX.match(text, at) is not None


def read_string(cursor: Cursor, within: Within) -> str:
    text = cursor.text
    raw = False
    if _PREFIX.match(text, cursor.at):
        cursor.repair("python_literal", cursor.at)
        raw = text[cursor.at] != "u"
        cursor.at += 1
    start = cursor.at
    quote = look.opening_quote(text, start)
    if quote in _TRIPLE_BODIES and text.startswith(quote * 3, start):
        cursor.repair("python_literal", start)
        end = look.run_end(_TRIPLE_BODIES[quote], text, start + 3)
        if not text.startswith(quote * 3, end):
            raise Refusal("cut_off_string", start)
        cursor.at = end + 3
        if raw:
            return text[start + 3 : end]
        _check_inner_quotes(cursor, text[start + 3 : end], quote, start)
        return decode(cursor, text[start + 3 : end], start)
    if len(quote) > 1:
        close = look.closing_quote(text, start + len(quote), quote)
        if close is None:
            raise Refusal("cut_off_string", start)
    else:
        close = find_end(cursor, start + 1, quote, within)
    return _take(cursor, quote, close, raw=raw)


def _take(cursor: Cursor, quote: str, close: tuple[int, int], *, raw: bool = False) -> str:
    start = cursor.at
    content = cursor.text[start + len(quote) : close[0]]
    cursor.at = close[1]
    if quote != '"':
        cursor.repair(_STYLES[quote], start)
    if raw or quote in TOKEN_QUOTES:
        return content
    if _CONTROL.search(content):
        cursor.repair("raw_control", start)
    if "\\" not in content:
        return content
    # Only escaped keys show that the content was escaped twice too.
    if quote == '\\"' and cursor.key_quote != quote:
        raise Refusal("ambiguous_backslash", start)
    _check_inner_quotes(cursor, content, quote, start)
    once = decode(cursor, content, start)
    return decode(cursor, once, start) if quote == '\\"' else once


def _check_inner_quotes(cursor: Cursor, content: str, quote: str, start: int) -> None:
    inner = '"' if quote in f"'{look.CURLY_SINGLE}" else "'"
    if escapes_inner_quote(content, inner):
        raise Refusal("ambiguous_backslash", start)
    if cursor.exact and inner == "'" and "\\'" in content.replace("\\\\", ""):
        cursor.repair("escaped_apostrophe", start)


def read_key(cursor: Cursor, within: Within) -> str:
    """A key and the colon after it."""
    text, start = cursor.text, cursor.at
    quote = cursor.key_quote = look.opening_quote(text, start)
    if quote:
        close = look.closing_quote(text, start + len(quote), quote)
        has_colon = close and look.is_separator(text, look.after_blanks(text, close[1]))
        if not has_colon and (end := look.unclosed_key_end(text, start)) is not None:
            cursor.guess("missing_quote", end)
            close = end, end
        if close is None:
            raise Refusal("cut_off_string", start)
        key = _take(cursor, quote, close)
    else:
        key = _read_bare_key(cursor, within)
    after_key = cursor.at
    cursor.skip_blanks_and_comments()
    if look.is_separator(text, cursor.at):
        if text[cursor.at] == "=" and not cursor.in_call:
            cursor.repair("equals_sign", cursor.at)
        cursor.take_mark()
    elif quote and not cursor.in_call and look.lacks_colon(text, start, after_key):
        cursor.repair("missing_colon", after_key)
    else:
        raise cursor.refusal("positional" if cursor.in_call else "expected_colon", cursor.at)
    return key


def _read_bare_key(cursor: Cursor, within: Within) -> str:
    text, start = cursor.text, cursor.at
    cursor.at = look.bare_key_end(text, start)
    # In `{note: yes, see this: x}` the words may go on with the text before them.
    if (
        within is Within.OBJECT
        and (cursor.has_spaced_key or not cursor.has_bare_text)
        and (colon := look.spaced_key_end(text, start))
    ):
        cursor.repair("key_with_spaces", start)
        cursor.at, cursor.has_spaced_key = colon, True
    key = text[start : cursor.at]
    if not key:
        cut = look.member_at(text, start) is look.Member.CUT
        raise Refusal("cut_off" if cut else "expected_key", start)
    if text.startswith('"', cursor.at):
        cursor.guess("missing_quote", start)
        cursor.at += 1
    elif not cursor.in_call:
        cursor.repair("unquoted_key", start)
    if "\\_" in key:
        cursor.repair("escaped_underscore", start)
    return decode(cursor, key.replace("\\_", "_"), start)
