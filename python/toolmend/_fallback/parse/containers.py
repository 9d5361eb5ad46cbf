"""Objects, arrays and the argument lists of calls."""

from collections.abc import Callable
from typing import Any

from toolmend._fallback.parse.cursor import Cursor, Refusal
from toolmend._fallback.parse.scalars import read_scalar
from toolmend._fallback.parse.strings import STRING_START, read_key, read_string
from toolmend._fallback.parse.syntax import (
    BLANK,
    CLOSE_BRACE,
    COMMA,
    COMMA_OR_CLOSER,
    GAP,
    KEY_AND_COLON,
    LINE_BREAK,
    LITERAL,
    MEMBER,
    MEMBER_OR_CUT,
    QUOTE,
    TERMINATOR,
    Match,
    Within,
    sees,
    skip,
    skip_back,
)

_LEADING_COMMA = f"{COMMA}{LITERAL}"
# After `[1, 2}`, more members could belong to either of two objects.
_ONLY_BRACES = f'(?:{CLOSE_BRACE})+(?!{BLANK}|[}}｝,，"])'
# `["a"}, "b": 2}`. If the brace closes an object after all, one is missing at the end.
_BRACE_AND_MEMBER = f"{CLOSE_BRACE}{COMMA}{KEY_AND_COLON}"
# No comma is supplied in `[1 500]` or `[[1][0]]`.
_THOUSANDS = "(?<=[0-9] )[0-9]{3}(?![0-9])"
_BETWEEN_DIGITS = "(?<=[0-9]),[0-9]"
# From the first comma of `12,5` or `1,500.25`.
_REST_OF_NUMBER = r"(?:,[0-9]+|(?<![0-9.]{4}),(?:[0-9.]{2,3},)*[0-9]{3}(?:\.[0-9.]*)?),?(?![0-9.,])"
_ELLIPSIS = rf"{GAP}[/*# ]*(?:\.\.\.|…)"
_NO_REMARK_ON_ITEM = rf"{LINE_BREAK}|{GAP}/\*"


def read_outermost(cursor: Cursor, read: Callable[[Cursor], Any]) -> Any:
    """Reads a value that nothing encloses."""
    follows_quote = cursor.sees('(?<=")')
    cursor.begin_value()
    value = read(cursor)
    # In `{"code": "s = "}"; go()"}` the brace belongs to the string.
    if cursor.sees('(?<="[})])"') and not follows_quote:
        raise Refusal("ambiguous_quote", cursor.at - 2)
    # In `{"a": [{"b": 1}, "b": 2}]}` the array went on, and an opening brace is missing.
    if cursor.closed_array and cursor.sees(f"{GAP}{COMMA_OR_CLOSER}"):
        raise cursor.refuse("unbalanced")
    return value


def read_value(cursor: Cursor) -> Any:
    """Reads a value of any kind."""
    return _choose_reader(cursor)(cursor, "nothing")


def read_call(cursor: Cursor) -> dict[str, Any]:
    """Reads `(a=1, b=2)`, or one object in parentheses."""
    if cursor.peek() != "(":
        raise cursor.refuse("not_a_value")
    if not cursor.take(rf"\({GAP}(?:\*\*)?(?=\{{)"):
        cursor.in_call = True
        return read_members(cursor, within="call")
    arguments = read_members(cursor, "call")
    cursor.skip_padding()
    if not cursor.take(r"\)"):
        raise cursor.refuse("positional")
    return arguments


def _choose_reader(cursor: Cursor) -> Callable[[Cursor, Within], Any]:
    """Gives the reader and doesn't call it, so that a level of nesting costs one stack frame."""
    char = cursor.peek()
    if char == "{":
        return read_members
    if char in ("[", "("):
        return _read_sequence
    return read_string if cursor.sees(STRING_START) else read_scalar


def read_members(
    cursor: Cursor, parent: Within = "nothing", within: Within = "object"
) -> dict[str, Any]:
    """Reads an object, the keywords of a call, or pairs."""
    cursor.descend()
    is_doubled = within == "object" and cursor.take(r"\{(?=\{)")
    if is_doubled:
        cursor.repair("doubled_braces", cursor.at - 1)
    if within != "pairs":
        cursor.take_mark()
    members: dict[str, Any] = {}
    comma = None
    separated = True
    closer = ")" if within == "call" else "}"
    while True:
        gap, at, char = cursor.at, cursor.skip_padding(), cursor.peek()
        # JSON5 lets an object hold only a comment, so `parse` does.
        if cursor.after_comment and cursor.exact:
            _judge_comments(cursor, gap, char == closer and separated and comma is None)
        if char == ",":
            if separated:
                cursor.repair("extra_comma")
            comma, separated = at, True
            cursor.take_mark()
        elif char == closer:
            if separated and comma is not None:
                cursor.repair("trailing_comma", comma)
            cursor.take_mark()
            if is_doubled and not cursor.take("}"):
                raise cursor.refuse("unbalanced")
            if parent != "nothing" or within == "call" or not sees_more_members(cursor):
                break
            cursor.guess("stray_bracket", at)
            separated = False
        elif char == "]" and not separated and within == "object":
            if parent == "array":
                cursor.guess("missing_closing_brace", at)
                break
            cursor.guess("stray_bracket", at)
            cursor.take_mark()
        elif cursor.sees(TERMINATOR):
            # A comment may have swallowed the rest of the object.
            is_cut = cursor.after_comment or (cursor.cut_off and not char)
            if is_cut or separated or within == "call":
                raise cursor.refuse("cut_off")
            if within == "object":
                cursor.guess("missing_closing_brace", at)
            break
        else:
            if not separated:
                if not cursor.sees(MEMBER_OR_CUT):
                    raise cursor.refuse("expected_comma")
                cursor.repair("missing_comma")
            key = read_key(cursor, within)
            # JSON lets the last of two equal keys win, but no language allows that in a call.
            if within != "object" and key in members:
                raise Refusal("repeated_argument", at)
            cursor.skip_padding()
            value = _choose_reader(cursor)(cursor, within)
            if cursor.exact and key in members and not cursor.exact[1](members[key], value):
                cursor.repair("repeated_key", at)
            members[key] = value
            separated = False
    cursor.depth -= 1
    return members


def sees_more_members(cursor: Cursor) -> Match | None:
    """Matches what shows that a brace didn't end the object, as in `{"a": 1}, "b": 2}`."""
    member = cursor.sees_after(f"{GAP}(?:{COMMA}|(?={QUOTE}))", MEMBER)
    return member or cursor.sees_after(rf"{GAP}{COMMA}(?={QUOTE}|\Z)", MEMBER_OR_CUT)


def _read_sequence(cursor: Cursor, parent: Within) -> list[Any]:
    text, start = cursor.text, cursor.at
    within: Within = "array"
    closer = "]"
    if is_tuple := cursor.peek() == "(":
        within, closer = "tuple", ")"
        cursor.repair("python_literal")
    cursor.descend()
    cursor.take_mark()
    items: list[Any] = []
    comma = between_digits = None
    is_spaced = False
    may_end_early = parent == "object" and not is_tuple
    while True:
        gap, at, char = cursor.at, cursor.skip_padding(), cursor.peek()
        separated = comma is not None or not items
        is_brace = char == "}" and not separated
        if cursor.after_comment:
            is_last = char == closer and separated
            _judge_comments(cursor, gap, is_last and not items, is_last)
        if char == "," and comma is None and (items or not (is_tuple or cursor.after_comment)):
            if not items:
                if not cursor.sees(_LEADING_COMMA):
                    raise cursor.refuse("not_a_value")
                cursor.repair("leading_comma")
            comma = at
            cursor.take_mark()
        elif char == closer:
            if is_tuple and len(items) == 1 and comma is None:
                raise Refusal("not_a_value", start)
            if comma is not None:
                cursor.repair("trailing_comma", comma)
            cursor.take_mark()
            break
        elif (
            is_brace
            and parent == "object"
            and cursor.depth == 2
            and cursor.sees(CLOSE_BRACE + (r"\)" if is_tuple else r"[\]］]"))
        ):
            # No outer array could own that bracket.
            cursor.guess("stray_bracket", at)
            cursor.take_mark()
        elif is_brace and parent != "nothing" and cursor.sees(_ONLY_BRACES):
            cursor.guess("missing_closing_bracket", at)
            break
        elif is_brace and may_end_early and cursor.sees(_BRACE_AND_MEMBER):
            cursor.guess("wrong_bracket", at)
            cursor.closed_array = True
            cursor.take_mark()
            break
        elif cursor.sees(TERMINATOR):
            raise cursor.refuse("cut_off")
        else:
            if cursor.exact and comma is not None:
                is_spaced |= text[comma:at] != ","
                between_digits = between_digits or sees(_BETWEEN_DIGITS, text, comma)
            try:
                if not separated:
                    # Python joins the strings of `("a" "b")`.
                    if is_tuple or (at == gap and text[at] != "{") or cursor.sees(_THOUSANDS):
                        raise cursor.refuse("expected_comma")
                    cursor.repair("missing_comma")
                item = _choose_reader(cursor)(cursor, within)
                if not separated and isinstance(item, str) and not sees(STRING_START, text, at):
                    raise Refusal("expected_comma", at)
            except Refusal:
                if not (may_end_early and items and sees(KEY_AND_COLON, text, at)):
                    raise
                _close_before_member(cursor, comma or gap)
                break
            items.append(item)
            comma = None
    # Where blanks follow other commas, `1,500` and `12,5` may be one number each.
    if is_spaced and between_digits and sees(_REST_OF_NUMBER, text, between_digits.start()):
        cursor.repair("comma_in_number", skip_back("[0-9.]", text, between_digits.start()))
    cursor.depth -= 1
    return items


def _close_before_member(cursor: Cursor, end: int) -> None:
    """Goes back to the end of the last item of `{"tags": ["a", "b", "text": "x"}`."""
    while cursor.repairs and cursor.repairs[-1][1] >= end:
        cursor.repairs.pop()
    cursor.at, cursor.closed_array = end, True
    cursor.guess("missing_closing_bracket", end)


def _judge_comments(cursor: Cursor, start: int, is_alone: bool, is_last: bool = False) -> None:
    """Notes if the comments from `start` to the cursor stand in place of items or members."""
    padding = cursor.text[start : cursor.at]
    if is_alone or (is_last and sees(_NO_REMARK_ON_ITEM, padding)) or sees(_ELLIPSIS, padding):
        cursor.repair("comment_for_values", skip(GAP, cursor.text, start))
