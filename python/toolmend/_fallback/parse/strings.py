"""Quoted strings and keys, in every style of quote."""

from toolmend._fallback.parse.cursor import Cursor, Refusal
from toolmend._fallback.parse.escapes import decode, escapes_inner_quote
from toolmend._fallback.parse.string_end import Span, find_close, find_end
from toolmend._fallback.parse.syntax import (
    GAP,
    KEY,
    KEY_WITHOUT_COLON,
    QUOTE,
    SEPARATOR,
    SPACED_KEY,
    STRING,
    UNCLOSED_KEY,
    Within,
    sees,
)

STRING_START = f"""{QUOTE}|[rRu]["']"""

# By a quote's first character. All others are curly.
_STYLES = {"'": "single_quotes", "\\": "escaped_quotes", "<": "token_quotes"}
_TRIPLE_QUOTED = "|".join(
    rf"{q * 3}[^{q}\\]*(?:(?:\\.|{q}(?!{q}{q}(?!{q})))[^{q}\\]*)*{q * 3}(?!{q})" for q in "\"'"
)
_LACKS_CLOSING_QUOTE = f"(?!{STRING}{GAP}{SEPARATOR}){UNCLOSED_KEY}"


def read_string(cursor: Cursor, within: Within) -> str:
    """Reads a string, with any prefix."""
    prefix, start = cursor.take("[rRu]"), cursor.at
    if prefix:
        cursor.repair("python_literal", start - 1)
    is_raw = prefix.lower() == "r"
    if not cursor.sees("\"\"\"|'''"):
        quote = cursor.take(QUOTE)
        close = find_end(cursor, quote, within) if len(quote) == 1 else find_close(cursor, start)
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
        key = _read_content(cursor, start, quote, find_close(cursor, start))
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
