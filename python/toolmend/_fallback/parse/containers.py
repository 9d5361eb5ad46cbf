"""Objects, arrays and the argument lists of calls."""

import re
from collections.abc import Callable
from typing import Any

from toolmend._fallback.parse import lookahead as look
from toolmend._fallback.parse.cursor import Cursor, Refusal
from toolmend._fallback.parse.exactness import note_comma_in_number, note_placeholder
from toolmend._fallback.parse.lookahead import Member, Within, mark
from toolmend._fallback.parse.scalars import read_scalar
from toolmend._fallback.parse.strings import read_key, read_string, starts_string

_BETWEEN_DIGITS = re.compile("(?<=[0-9]),[0-9]")
_THOUSANDS = re.compile(r"(?<=[0-9] )[0-9]{3}(?![0-9])")


def reader_for(cursor: Cursor) -> Callable[[Cursor, Within], Any]:
    """Returned rather than called, so that a level of nesting costs one stack frame."""
    char = mark(cursor.text, cursor.at)
    if char == "{":
        return read_members
    if char in ("[", "("):
        return _read_sequence
    return read_string if starts_string(cursor.text, cursor.at) else read_scalar


def read_members(cursor: Cursor, parent: Within, within: Within = Within.OBJECT) -> dict[str, Any]:
    text = cursor.text
    cursor.descend()
    doubled = within is Within.OBJECT and text.startswith("{{", cursor.at)
    if doubled:
        cursor.repair("doubled_braces", cursor.at)
        cursor.at += 1
    if within is not Within.PAIRS:
        cursor.take_mark()
    members: dict[str, Any] = {}
    comma: int | None = None
    separated = True
    closer = ")" if within is Within.CALL else "}"
    while True:
        gap = cursor.at
        cursor.skip_blanks_and_comments()
        at, char = cursor.at, mark(text, cursor.at)
        # JSON5 lets an object hold only a comment, so `parse` does.
        if cursor.after_comment and cursor.exact:
            note_placeholder(cursor, gap, alone=char == closer and separated and comma is None)
        if char == ",":
            if separated:
                cursor.repair("extra_comma", at)
            comma, separated = at, True
            cursor.take_mark()
        elif char == closer:
            if separated and comma is not None:
                cursor.repair("trailing_comma", comma)
            cursor.take_mark()
            if doubled:
                _take_second_brace(cursor)
            if parent is not Within.NOTHING or within is Within.CALL or not members_go_on(cursor):
                break
            cursor.guess("stray_bracket", at)
            separated = False
        elif char == "]" and not separated and within is Within.OBJECT:
            if parent is Within.ARRAY:
                cursor.guess("missing_closing_brace", at)
                break
            cursor.guess("stray_bracket", at)
            cursor.take_mark()
        elif look.is_terminator(text, at):
            _close_at_terminator(cursor, within, separated)
            break
        else:
            if not separated:
                if look.member_at(text, at) is Member.NO:
                    raise Refusal("expected_comma", at)
                cursor.repair("missing_comma", at)
            key = read_key(cursor, within)
            # JSON lets the last of two equal keys win, but no language allows that in a call.
            if within is not Within.OBJECT and key in members:
                raise Refusal("repeated_argument", at)
            cursor.skip_blanks_and_comments()
            value = reader_for(cursor)(cursor, within)
            if cursor.exact and key in members and not cursor.exact[1](members[key], value):
                cursor.repair("repeated_key", at)
            members[key] = value
            separated = False
    cursor.depth -= 1
    return members


def _take_second_brace(cursor: Cursor) -> None:
    if not cursor.text.startswith("}", cursor.at):
        raise cursor.refusal("unbalanced", cursor.at)
    cursor.at += 1


def members_go_on(cursor: Cursor) -> bool:
    """`{"a": 1}, "b": 2}`: the brace just read did not end the object."""
    text = cursor.text
    at = look.after_blanks(text, cursor.at)
    comma = mark(text, at) == ","
    if comma:
        at = look.after_blanks(text, at + 1)
    if look.opening_quote(text, at) == "":
        return comma and (at == len(text) or look.member_at(text, at) is Member.YES)
    member = look.member_at(text, at)
    return member is Member.YES or (comma and member is Member.CUT)


def _close_at_terminator(cursor: Cursor, within: Within, separated: bool) -> None:
    provider_cut = cursor.cut_off and cursor.at == len(cursor.text)
    # A comment may have swallowed the rest of the object.
    if separated or provider_cut or cursor.after_comment or within is Within.CALL:
        raise Refusal("cut_off", cursor.at)
    if within is Within.OBJECT:
        cursor.guess("missing_closing_brace", cursor.at)


def _read_sequence(cursor: Cursor, parent: Within) -> list[Any]:
    text, start = cursor.text, cursor.at
    within = Within.TUPLE if text[start] == "(" else Within.ARRAY
    if within is Within.TUPLE:
        cursor.repair("python_literal", start)
    closer = ")" if within is Within.TUPLE else "]"
    cursor.descend()
    cursor.take_mark()
    items: list[Any] = []
    comma: int | None = None
    between_digits: int | None = None
    spaced = False
    may_end_early = parent is Within.OBJECT and within is Within.ARRAY
    while True:
        item_end = cursor.at
        cursor.skip_blanks_and_comments()
        at, char = cursor.at, mark(text, cursor.at)
        separated = comma is not None or not items
        if cursor.after_comment:
            last = char == closer and separated
            note_placeholder(cursor, item_end, alone=last and not items, last_item=last)
        if char == "," and not separated:
            comma = at
            cursor.take_mark()
        elif (
            char == ","
            and comma is None
            and not (within is Within.TUPLE or cursor.after_comment)
            and look.is_leading_comma(text, at)
        ):
            cursor.repair("leading_comma", at)
            comma = at
            cursor.take_mark()
        elif char == closer:
            if within is Within.TUPLE and len(items) == 1 and comma is None:
                raise Refusal("not_a_value", start)
            if comma is not None:
                cursor.repair("trailing_comma", comma)
            cursor.take_mark()
            break
        elif (
            char == "}"
            and not separated
            and parent is Within.OBJECT
            and cursor.depth == 2
            and look.next_mark(text, at + 1) == closer
        ):
            # No outer array could own that bracket.
            cursor.guess("stray_bracket", at)
            cursor.take_mark()
        elif (
            char == "}"
            and not separated
            and parent is not Within.NOTHING
            and _only_closers(text, at)
        ):
            cursor.guess("missing_closing_bracket", at)
            break
        elif char == "}" and not separated and may_end_early and _member_follows(text, at):
            cursor.guess("wrong_bracket", at)
            cursor.closed_array = True
            cursor.take_mark()
            break
        elif look.is_terminator(text, at):
            raise Refusal("cut_off", at)
        else:
            if cursor.exact and comma is not None:
                spaced |= at > comma + 1 or text[comma] != ","
                if between_digits is None and _BETWEEN_DIGITS.match(text, comma):
                    between_digits = comma
            try:
                if not separated:
                    _supply_comma(cursor, within, spaced=at > item_end)
                item = reader_for(cursor)(cursor, within)
                if not separated and isinstance(item, str) and not starts_string(text, at):
                    raise Refusal("expected_comma", at)
            except Refusal:
                if not (may_end_early and items and look.starts_member(text, at)):
                    raise
                _close_before_member(cursor, item_end if comma is None else comma)
                break
            items.append(item)
            comma = None
    if spaced and between_digits is not None:
        note_comma_in_number(cursor, between_digits)
    cursor.depth -= 1
    return items


def _close_before_member(cursor: Cursor, end: int) -> None:
    """`{"tags": ["a", "b", "text": "x"}`: goes back to the end of the last item."""
    while cursor.repairs and cursor.repairs[-1][1] >= end:
        cursor.repairs.pop()
    cursor.at, cursor.closed_array = end, True
    cursor.guess("missing_closing_bracket", end)


def _member_follows(text: str, brace: int) -> bool:
    """`["a"}, "b": 2}`. If the brace closes an object after all, one is missing at the end."""
    comma = look.after_blanks(text, brace + 1)
    return mark(text, comma) == "," and look.starts_member(text, look.after_blanks(text, comma + 1))


def _only_closers(text: str, at: int) -> bool:
    """After `[1, 2}`, more members could belong to either of two objects."""
    while mark(text, at) == "}":
        at = look.after_blanks(text, at + 1)
    return mark(text, at) not in (",", '"')


def _supply_comma(cursor: Cursor, within: Within, *, spaced: bool) -> None:
    """Not in `("a" "b")`, which Python joins, nor in `[1 500]` or `[[1][0]]`."""
    text, at = cursor.text, cursor.at
    if within is Within.TUPLE or not (spaced or text[at] == "{") or _THOUSANDS.match(text, at):
        raise Refusal("expected_comma", at)
    cursor.repair("missing_comma", at)


def read_call(cursor: Cursor) -> dict[str, Any]:
    """`(a=1, b=2)`, or one object in parentheses."""
    text = cursor.text
    if not text.startswith("(", cursor.at):
        raise cursor.refusal("not_a_value", cursor.at)
    first = look.after_blanks(text, cursor.at + 1)
    first += 2 * text.startswith("**{", first)
    if not text.startswith("{", first):
        cursor.in_call = True
        return read_members(cursor, Within.NOTHING, Within.CALL)
    cursor.at = first
    arguments = read_members(cursor, Within.CALL)
    cursor.skip_blanks_and_comments()
    if not text.startswith(")", cursor.at):
        raise cursor.refusal("positional", cursor.at)
    cursor.at += 1
    return arguments


def read_outermost(cursor: Cursor, read: Callable[[Cursor], Any]) -> Any:
    """Reads a value that nothing encloses, with a fresh allowance of guesses."""
    text, start = cursor.text, cursor.at
    cursor.depth, cursor.guessed_at = 0, None
    cursor.in_call = cursor.closed_array = cursor.has_bare_text = cursor.has_spaced_key = False
    cursor.key_quote = ""
    value = read(cursor)
    # In `{"code": "s = "}"; go()"}` the brace belongs to the string.
    end = cursor.at
    if text[max(end - 2, 0) : end + 1] in ('"}"', '")"') and not text.endswith('"', 0, start):
        raise Refusal("ambiguous_quote", end - 2)
    # In `{"a": [{"b": 1}, "b": 2}]}` the array went on, and an opening brace is missing.
    if cursor.closed_array and look.is_among(look.next_mark(text, end), ",]}"):
        raise Refusal("unbalanced", end)
    return value


def read_value(cursor: Cursor) -> Any:
    return reader_for(cursor)(cursor, Within.NOTHING)
