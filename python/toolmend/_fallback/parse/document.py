"""Finds the values in a text, among fences, prose, reasoning and special tokens."""

import re
from collections.abc import Callable
from typing import Any

from toolmend._fallback.parse import lookahead as look
from toolmend._fallback.parse.containers import (
    members_go_on,
    read_call,
    read_members,
    read_outermost,
    read_value,
)
from toolmend._fallback.parse.cursor import Cursor, Exact, Refusal
from toolmend._fallback.parse.escapes import decode
from toolmend._fallback.parse.lookahead import Member, Within, is_among, mark
from toolmend._fallback.parse.markers import MARKERS

Found = tuple[Any, int, int]

MAX_ENCODINGS = 8

_OBSERVATION = re.compile(
    r"(?<![^\n])(?:\*\*)?Observation(?:\*\*)?:|<\|?(?:tool_response|observation)"
)
_FENCE = re.compile(r"```+(?:[0-9A-Za-z_]+(?![^ \t\r\n{\[]))?|`+")
_TOKEN = re.compile(r"""<[^<>{}"' \t\r\n]+>""")
_PROSE = re.compile(r"[^{}\[\]()｛｝［］<◁`\n]*")
_FLAT_ARRAY = re.compile(r"""\[[^\[\]{}｛｝［］()"'“”„＂‘’<\\/#\n]*\]""")
# What markup may follow the object: a fence, a special token, a closing tag, or a plain tag that
# holds no text. Any other may give an argument: `<force>true</force>`, `<force/>`.
_FRAME = re.compile(rf"`|</|<[|｜]|<[^=>]*(?<!/)>{look.BLANKS.pattern}(?:[<{{｛`]|\Z)")
# Prose that is more than words, since it may give an argument.
_NO_REMARK = re.compile(
    rf"""(?: [\s\S] {_PROSE.pattern}? )??
    (?: = | --[a-z] | ["']:
      | ,[ \t\r]* [a-z][\w.-]*:                 # a key in lower case after a comma
      | (?<![\w.-]) [A-Za-z_][\w.-]*: [ \t]*    # any key before a literal
        (?: [0-9\[［] | {look.OPENING_QUOTE.pattern} | {look.KEYWORD.pattern} ) )
    | (?<![\w.-]) [a-z][\w.-]*:                 # a key in lower case at the start
    """,
    re.VERBOSE | re.ASCII,
)
_IN_NAME = re.compile(r"[0-9A-Za-z_.-]")


class Document:
    def __init__(self, text: str, cut_off: bool, exact: Exact | None, encodings: int = 0) -> None:
        self.cursor = Cursor(text, cut_off, exact)
        self.text = text
        self.encodings = encodings
        self.start = 0  # of the piece being read
        self._begin()

    def _begin(self) -> None:
        self.found: list[Found] = []
        self.first: int | None = None  # where the first value or prose stands
        self.in_prose = False
        self.open_brackets = 0  # of prose; a value inside them is part of something unread
        self.open_call = False
        self.after_call = self.after_object = False
        self.starts_with_key = False

    def scan(self) -> list[Found]:
        try:
            self._scan()
        except Refusal:
            # Templates that open the reasoning block themselves leave only its closing tag.
            # Beside a raw line break it is not part of a well-formed string.
            text = self.text
            close = self.in_prose and MARKERS.lone_closer.search(text, self.start)
            if not close or "\n" not in text[max(close.start() - 1, 0) : close.end() + 1]:
                raise
            if MARKERS.opener.search(text):
                raise
            self._forget_reasoning(close.end())
            self._scan()
        return self.found

    def _scan(self) -> None:
        cursor, text = self.cursor, self.text
        while True:
            if self.in_prose:
                cursor.at = look.after_blanks(text, cursor.at)
            else:
                cursor.skip_blanks_and_comments()
            self.start = cursor.at
            if cursor.at == len(text):
                return
            if _OBSERVATION.match(text, cursor.at):
                cursor.repair("invented_observation", cursor.at)
                return
            if not (self._skip_markup() or self._read_value() or self._skip_stray_closers()):
                self._skip_prose()

    def _skip_markup(self) -> bool:
        cursor, text, at = self.cursor, self.text, self.cursor.at
        if text[at] == "{":
            return False
        if text.startswith(("</parameter>", "</arg_value>"), at) and not self.after_object:
            cursor.repair("stray_argument", at)
        if opening := MARKERS.opener.match(text, at):
            closing = MARKERS.closer_of(opening[0])
            close = text.find(closing, opening.end())
            if close < 0 and not self.found:
                raise Refusal("cut_off", len(text))
            cursor.repair("reasoning_block", at)
            cursor.at = len(text) if close < 0 else close + len(closing)
        elif closer := MARKERS.lone_closer.match(text, at):
            self._forget_reasoning(closer.end())
        elif marker := MARKERS.end_marker(text, at):
            cursor.repair("special_token", at)
            cursor.at += len(marker)
        elif markup := _FENCE.match(text, at) or _TOKEN.match(text, at):
            cursor.repair("code_fence" if text[at] == "`" else "special_token", at)
            cursor.at = markup.end()
            if self.after_object and not _FRAME.match(text, at):
                cursor.repair("stray_argument", at)
        else:
            return False
        return True

    def _forget_reasoning(self, end: int) -> None:
        self._begin()
        self.cursor.repairs[:] = [("reasoning_block", 0)]
        self.cursor.at = end

    def _read_value(self) -> bool:
        text, at = self.text, self.cursor.at
        if self.first is None:
            self.first = at
            if self._read_encoded() or self._read_leading_call() or self._read_pairs():
                return True
        char = mark(text, at)
        if char == "{" and _looks_like_object(text, at):
            self._read(read_value)
        elif char == "[" and _looks_like_array(text, at):
            return self._read_array()
        elif char == "(" and self.after_call and self._follows_name():
            raise Refusal("several_values", at)
        elif char == "(" and self._follows_name() and text.startswith("{", at + 1):
            self.cursor.repair("call_syntax", _name_start(text, at))
            self._read(read_call)
        else:
            return False
        return True

    def _read(self, read: Callable[[Cursor], Any]) -> None:
        start = self.cursor.at
        value = read_outermost(self.cursor, read)
        # Footnotes like [1] hold nothing that could be taken for the arguments.
        if isinstance(value, dict) or self.text.find("{", start, self.cursor.at) >= 0:
            # In `a: {"b": 1}, "c": 2}` the brace is not stray: the opening one is missing.
            doubtful = self.starts_with_key and self.cursor.guessed_at is not None
            if doubtful or self.open_brackets or self.open_call or self._follows_key(start):
                raise Refusal("fragment", start)
            if self.text.endswith("'", 0, start) and "\\\\" in self.text[start : self.cursor.at]:
                raise Refusal("ambiguous_backslash", start)
            self.after_object = True
        elif self.open_brackets:
            return
        self.after_call |= read is read_call
        self.found.append((value, start, self.cursor.at))
        self.in_prose = False

    def _read_array(self) -> bool:
        cursor, at, repairs = self.cursor, self.cursor.at, len(self.cursor.repairs)
        try:
            self._read(read_value)
        except Refusal:
            if at == self.first or not _FLAT_ARRAY.match(self.text, at):
                raise
            cursor.at = at
            del cursor.repairs[repairs:]
            return False
        return True

    def _read_encoded(self) -> bool:
        """A JSON string that holds the JSON."""
        cursor, text, at = self.cursor, self.text, self.cursor.at
        inner = look.after_blanks(text, at + 1)
        if text[at] != '"' or not text.startswith(("{", "[", "`", '\\"'), inner):
            return False
        close = look.closing_quote(text, at + 1, '"')
        if close is None:
            raise Refusal("cut_off_string", at)
        if not look.is_terminator(text, look.after_blanks(text, close[1])):
            return False
        if self.encodings == MAX_ENCODINGS:
            raise Refusal("too_deep", at)
        cursor.repair("double_encoded", at)
        content = decode(cursor, text[at + 1 : close[0]], at)
        document = Document(content, cursor.cut_off, cursor.exact, self.encodings + 1)
        try:
            self.found += [(value, at, close[1]) for value, _, _ in document.scan()]
        except Refusal as refusal:
            raise Refusal(refusal.args[0], at) from None
        cursor.repairs += [(name, at) for name, _ in document.cursor.repairs]
        self.after_object = document.after_object
        cursor.at = close[1]
        return True

    def _read_leading_call(self) -> bool:
        cursor, text, at = self.cursor, self.text, self.cursor.at
        parenthesis = look.bare_key_end(text, at)
        if not text.startswith("(", parenthesis):
            return False
        first = look.after_blanks(text, parenthesis + 1)
        named = parenthesis > at and text.startswith((")", "{", "**{", '"', "'"), first)
        keyword = look.after_blanks(text, look.bare_key_end(text, first))
        if not (named or text[keyword : keyword + 1] in ("=", ":", "")):
            return False
        cursor.repair("call_syntax", at)
        cursor.at = parenthesis
        self._read(read_call)
        return True

    def _read_pairs(self) -> bool:
        """`"a": 1, "b": 2` or `a=1, b=2`"""
        cursor, text, at = self.cursor, self.text, self.cursor.at
        quote = look.opening_quote(text, at)
        close = look.closing_quote(text, at + len(quote), quote) if quote else None
        key_end = close[1] if close else look.bare_key_end(text, at)
        separator = look.after_blanks(text, key_end)
        if key_end == at or not look.is_separator(text, separator):
            return False
        if not quote and text[separator] != "=":
            self.starts_with_key = not "A" <= text[at] <= "Z"
            return False
        if not quote and separator > key_end and text.startswith("= {", separator):
            raise Refusal("fragment", separator + 2)
        cursor.repair("missing_opening_brace" if quote else "key_value_pairs", at)
        self._read(lambda cursor: read_members(cursor, Within.NOTHING, Within.PAIRS))
        if (
            quote
            and cursor.at == len(text)
            and mark(text, look.before_blanks(text, cursor.at) - 1) != "}"
        ):
            cursor.guess("missing_closing_brace", cursor.at)
        return True

    def _skip_stray_closers(self) -> bool:
        cursor, text, at = self.cursor, self.text, self.cursor.at
        if not self.found or self.open_brackets or not is_among(mark(text, at), "}]"):
            return False
        if self.in_prose:
            # The value before it may have ended too early, at a bracket inside a string.
            if mark(text, at) == "}" or isinstance(self.found[-1][0], list):
                raise Refusal("unbalanced", at)
            return False
        cursor.guess("stray_bracket", at)
        while is_among(mark(text, cursor.at), "}]"):
            cursor.at = look.after_blanks(text, cursor.at + 1)
        if self.starts_with_key or members_go_on(cursor):
            raise Refusal("unbalanced", at)
        return True

    def _skip_prose(self) -> None:
        cursor, at = self.cursor, self.cursor.at
        if not self.in_prose:
            cursor.repair("prose", at)
        self.in_prose = True
        char = mark(self.text, at)
        if char in "{[":
            self.open_brackets += 1
        elif char in "}]":
            self.open_brackets = max(self.open_brackets - 1, 0)
        elif char in "()":
            self.open_call = char == "(" and self._follows_name()
        cursor.at = look.run_end(_PROSE, self.text, at + 1)
        if self.after_object and _NO_REMARK.match(self.text, at):
            cursor.repair("stray_argument", at)

    def _follows_name(self) -> bool:
        return _name_start(self.text, self.cursor.at) < self.cursor.at

    def _follows_key(self, at: int) -> bool:
        """Whether a value is only one member of something that lacks its braces."""
        text = self.text
        separator = look.before_blanks(text, at) - 1
        if self.first is None or separator < self.first or text[separator] not in ":=":
            return False
        key_end = look.before_blanks(text, separator)
        key = _name_start(text, key_end)
        if key == key_end:
            return text.endswith(('"', "'"), 0, key_end)
        if text[separator] == "=":
            return text.endswith(",", 0, look.before_blanks(text, key))
        return key > self.first and self.starts_with_key


def _name_start(text: str, end: int) -> int:
    while end > 0 and _IN_NAME.match(text, end - 1):
        end -= 1
    return end


def _looks_like_object(text: str, at: int) -> bool:
    at = look.after_blanks(text, at + 1 + text.startswith("{{", at))
    return (
        mark(text, at) in ("}", ",")
        or look.opening_quote(text, at) != ""
        or look.is_comment(text, at)
        or look.member_at(text, at) is not Member.NO
        or (
            (colon := look.spaced_key_end(text, at)) is not None
            and look.starts_literal(text, look.after_blanks(text, colon + 1))
        )
    )


def _looks_like_array(text: str, at: int) -> bool:
    at = look.after_blanks(text, at + 1)
    return (
        mark(text, at) in "]-+.("
        or look.starts_literal(text, at)
        or look.is_leading_comma(text, at)
        or look.is_comment(text, at)
    )
