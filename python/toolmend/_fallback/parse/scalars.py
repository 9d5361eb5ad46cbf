"""Numbers, keywords and text without quotes."""

import re

from toolmend._fallback.parse import lookahead as look
from toolmend._fallback.parse.cursor import Cursor, Refusal
from toolmend._fallback.parse.exactness import EXACT_INTEGERS, is_rounded
from toolmend._fallback.parse.lookahead import SEQUENCES, Member, Within, is_among, mark

MAX_DIGITS = 4300

_DIGITS = "[0-9]+(?:_[0-9]{3}(?![0-9]))*"
_NUMBER = re.compile(
    r"[+-]?(?:(?P<based>0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+)"
    rf"|(?:(?P<whole>{_DIGITS})(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
)
_JSON_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")
_GROUPED = re.compile(r"-?[1-9][0-9]{0,2}(?:,[0-9]{3})(?:(?:,[0-9]{3})+(?:\.[0-9]+)?|\.[0-9]+)")
_AFTER_GROUP = re.compile("(?<=[0-9],)")
_JSON_KEYWORDS = ("true", "false", "null", "NaN", "Infinity", "-Infinity")
_KEYWORDS = {"true": True, "false": False, "null": None, "none": None}
_NEAR_KEYWORDS = ("true", "false", "null", "none", "nil", "undefined", "nan", "inf", "infinity")
_BARE_WORD = re.compile(rf"(?:[0-9A-Za-z_./:@%!?#&~=+-]+|{look.FOREIGN}+)*")
_SPACES = re.compile(" *")
_EXPRESSION = re.compile(r"[=+&…]|\.\.\.|(?<![0-9]):|:(?![0-9])| (?:or|if|[/%?-]+) ")
_LETTER = re.compile("[A-Za-z\x80-\U0010ffff]")


def read_scalar(cursor: Cursor, within: Within) -> object:
    text, start = cursor.text, cursor.at
    if (number := _NUMBER.match(text, start)) and _stands_alone(text, number.end(), within):
        return _read_number(cursor, number, within)
    if (keyword := look.KEYWORD.match(text, start)) and _stands_alone(text, keyword.end(), within):
        word, cursor.at = keyword[0], keyword.end()
        if word not in _JSON_KEYWORDS:
            cursor.repair("non_json_keyword", start)
        if word.lower() in _KEYWORDS:
            return _KEYWORDS[word.lower()]
        if cursor.exact:
            cursor.repair("inexact_number", start)
        return float(word)
    return _read_bare_text(cursor, within)


def _ends_value(text: str, end: int) -> bool:
    at = look.after_blanks(text, end)
    return (
        is_among(mark(text, at), ",}])")
        or "\n" in text[end:at]
        or look.is_terminator(text, at)
        or look.is_comment(text, at)
    )


def _stands_alone(text: str, end: int, within: Within) -> bool:
    """Whether a number or keyword is the whole value, rather than the start of text."""
    if _ends_value(text, end):
        return True
    at = look.after_blanks(text, end)
    if at == end:
        return False
    if within in SEQUENCES:
        return look.starts_literal(text, at)
    return look.member_at(text, at) is Member.YES


def _require_complete(cursor: Cursor, start: int, within: Within) -> None:
    if cursor.at == len(cursor.text) and within is not Within.PAIRS:
        raise Refusal("cut_off", start)


def _read_number(cursor: Cursor, number: re.Match[str], within: Within) -> object:
    text, start, cursor.at = cursor.text, cursor.at, number.end()
    _require_complete(cursor, start, within)
    if within not in SEQUENCES and _comma_inside_number(text, cursor.at):
        return _read_grouped_number(cursor, start, within)
    literal, whole = number[0], number["whole"] or ""
    if len(whole) > 1 and whole[0] == "0":
        if len(whole) == 3 and _AFTER_GROUP.match(text, start):
            raise Refusal("ambiguous_number", start)
        cursor.repair("leading_zeros", start)
        return literal
    if not (is_json := _JSON_NUMBER.fullmatch(literal)):
        cursor.repair("non_json_number", start)
    digits = number["based"] or whole
    if literal.lstrip("+-") != digits:
        if cursor.exact and is_rounded(literal, float(literal)):
            cursor.repair("inexact_number", start)
            return cursor.exact[0](literal)
        return float(literal)
    if len(digits) > MAX_DIGITS:
        raise Refusal("too_many_digits", start)
    value = int(literal, 0)
    # The length of other spellings is a bound that needs no arithmetic in the Rust core.
    is_large = abs(value) > EXACT_INTEGERS if is_json else len(literal) > 14
    if cursor.exact and is_large:
        cursor.repair("inexact_number", start)
    return value


def _comma_inside_number(text: str, end: int) -> bool:
    continues = text.startswith(",", end) and look.is_digit(text[end + 1 : end + 2])
    return continues and look.member_at(text, end + 1) is Member.NO


def _read_grouped_number(cursor: Cursor, start: int, within: Within) -> str:
    """`1,204,000.75` stays text until binding. `1,204` and `12,5` may have a decimal comma."""
    cursor.at = look.run_end(_GROUPED, cursor.text, start)
    if cursor.at == start or not _ends_value(cursor.text, cursor.at):
        raise Refusal("ambiguous_number", start)
    _require_complete(cursor, start, within)
    cursor.repair("grouped_digits", start)
    return cursor.text[start : cursor.at]


def _read_bare_text(cursor: Cursor, within: Within) -> str:
    text, start = cursor.text, cursor.at
    end = look.run_end(_BARE_WORD, text, start)
    while within is not Within.PAIRS and end > start:
        word = look.run_end(_SPACES, text, end)
        word_end = look.run_end(_BARE_WORD, text, word)
        if word_end == word or look.is_comment(text, word):
            break
        end = word_end
    value, cursor.at = text[start:end], end
    rest = look.after_blanks(text, end)
    if within is not Within.PAIRS and text[rest : rest + 2] in ("", "\\"):
        raise Refusal("cut_off", start)
    if text.startswith('"', end) and value[:1].isascii() and value[:1].isalpha():
        cursor.guess("missing_quote", start)
        cursor.at += 1
    elif cursor.in_call and not look.is_digit(value[:1]):
        raise Refusal("not_a_value", start)
    separated = within is Within.PAIRS and rest > end
    if not (separated or _ends_value(text, cursor.at)) or not _is_text(value):
        raise cursor.refusal("not_a_value", start)
    cursor.repair("unquoted_value", start)
    cursor.has_bare_text = True
    return value


def _is_text(value: str) -> bool:
    """Whether unquoted words can only be text: no expression, placeholder or foreign keyword."""
    if "://" in value and " " not in value:
        return True
    if _EXPRESSION.search(value) or (
        value.isascii() and value.lstrip("-").lower() in _NEAR_KEYWORDS
    ):
        return False
    if _LETTER.search(value):
        return True
    # Dates, times, versions and percentages; `10-5` and `1/2` could be sums.
    if not look.is_digit(value[:1]):
        return False
    repeats = any(value.count(separator) >= 2 for separator in "-./_")
    return ":" in value or (" " not in value and (repeats or value.endswith("%")))
