"""Numbers, keywords and text without quotes."""

import math

from toolmend._fallback.parse.cursor import Cursor, Refusal
from toolmend._fallback.parse.syntax import (
    COMMA_OR_CLOSER,
    COMMENT,
    FOREIGN,
    GAP,
    KEYWORD,
    LINE_BREAK,
    LITERAL,
    MEMBER,
    MEMBER_OR_CUT,
    SEQUENCES,
    SPACE,
    TERMINATOR,
    Match,
    Within,
    sees,
)

MAX_DIGITS = 4300
# Every integer up to this is a float too.
EXACT_INTEGERS = 2**53

_NUMBER_OR_KEYWORD = (
    f"(?P<keyword>{KEYWORD})|[+-]?(?:(?P<based>0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+)"
    r"|(?:(?P<whole>[0-9]+(?:_[0-9]{3}(?![0-9]))*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
)
_JSON_NUMBER = r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?\Z"
_JSON_KEYWORD = "true|false|null|NaN|-?Infinity"
_KEYWORDS = {"true": True, "false": False, "null": None, "none": None}
_VALUE_END = rf"{GAP}(?:{COMMA_OR_CLOSER}|\)|{TERMINATOR}|{COMMENT})|{LINE_BREAK}"
_GROUPED = r"-?[1-9][0-9]{0,2}(?:,[0-9]{3})(?:(?:,[0-9]{3})+(?:\.[0-9]+)?|\.[0-9]+)"
_NO_DIGITS = str.maketrans("", "", "+-._")

_WORD = f"(?:[0-9A-Za-z_./:@%!?#&~=+-]+|{FOREIGN}+)+"
_WORDS = f"{_WORD}(?: +(?!{COMMENT}){_WORD})*"
_EXPRESSION = r".*(?:[=+&…]|\.\.\.|(?<![0-9]):|:(?![0-9])| (?:or|if|[/%?-]+) )"
_NEAR_KEYWORD = r"-*(?ai:true|false|null|none|nil|undefined|nan|inf|infinity)\Z"
# What can only be text: no expression, placeholder or foreign keyword.
_TEXT = (
    r"(?!.* ).*://"  # an address
    rf"|(?!{_EXPRESSION}|{_NEAR_KEYWORD})(?:.*(?:[A-Za-z]|[^\0-\x7f])"  # words
    # Times, dates, versions and percentages; `10-5` and `1/2` could be sums.
    r"|[0-9](?:.*:|(?!.* )(?:.*([-./_]).*\1|.*%\Z)))"
)


def read_scalar(cursor: Cursor, within: Within) -> object:
    """Reads a value that is neither a container nor in quotes."""
    start, literal = cursor.at, cursor.sees(_NUMBER_OR_KEYWORD)
    cursor.at = literal.end() if literal else start
    # Unless one of these follows, it is only the start of a text.
    following = LITERAL if within in SEQUENCES else MEMBER
    if not (literal and (cursor.sees(_VALUE_END) or cursor.sees_after(SPACE, following))):
        cursor.at = start
        return _read_bare_text(cursor, within)
    if not literal["keyword"]:
        return _read_number(cursor, literal, within)
    if not sees(_JSON_KEYWORD, literal[0]):
        cursor.repair("non_json_keyword", start)
    if (word := literal[0].lower()) in _KEYWORDS:
        return _KEYWORDS[word]
    if cursor.exact:
        cursor.repair("inexact_number", start)
    return float(word)


def _read_number(cursor: Cursor, number: Match, within: Within) -> object:
    start, literal, whole = number.start(), number[0], number["whole"] or ""
    # `1,204,000.75` stays text until binding. `1,204` and `12,5` may have a decimal comma.
    has_comma = within not in SEQUENCES and cursor.sees(",[0-9]")
    if is_grouped := has_comma and not cursor.sees_after(",", MEMBER_OR_CUT):
        cursor.at = start
        literal = cursor.take(_GROUPED)
        if not (literal and cursor.sees(_VALUE_END)):
            raise Refusal("ambiguous_number", start)
    if not cursor.peek() and within != "pairs":
        raise Refusal("cut_off", start)
    if is_grouped:
        cursor.repair("grouped_digits", start)
        return literal
    if sees("0.", whole):
        if len(whole) == 3 and sees("(?<=[0-9],)", cursor.text, start):
            raise Refusal("ambiguous_number", start)
        cursor.repair("leading_zeros", start)
        return literal
    if not (is_json := sees(_JSON_NUMBER, literal)):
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


def is_rounded(literal: str, value: float) -> bool:
    """Whether `value` is no longer the number that `literal` spells, once written out again."""
    written = repr(value)
    return math.isinf(value) or (written != literal and _digits(written) != _digits(literal))


def _digits(literal: str) -> str:
    """The significant digits."""
    return literal.lower().partition("e")[0].translate(_NO_DIGITS).strip("0")


def _read_bare_text(cursor: Cursor, within: Within) -> str:
    start, is_pair = cursor.at, within == "pairs"
    value = cursor.take(_WORD if is_pair else _WORDS)
    if not is_pair and cursor.sees(rf"{GAP}\\?\Z"):
        raise Refusal("cut_off", start)
    is_separated = is_pair and cursor.sees(SPACE)
    if sees("[A-Za-z]", value) and cursor.take('"'):
        cursor.guess("missing_quote", start)
    elif cursor.in_call and not sees("[0-9]", value):
        raise Refusal("not_a_value", start)
    if not ((is_separated or cursor.sees(_VALUE_END)) and sees(_TEXT, value)):
        cursor.at = start
        raise cursor.refuse("not_a_value")
    cursor.repair("unquoted_value", start)
    cursor.has_bare_text = True
    return value
