"""Finds the values in a text, among fences, prose, reasoning and special tokens."""

from collections.abc import Callable
from functools import partial
from typing import Any

from toolmend._fallback.parse.containers import (
    read_call,
    read_members,
    read_outermost,
    read_value,
    sees_more_members,
)
from toolmend._fallback.parse.cursor import Cursor, Refusal
from toolmend._fallback.parse.escapes import decode
from toolmend._fallback.parse.syntax import (
    COMMA,
    COMMENT,
    GAP,
    KEY,
    KEY_OR_NOTHING,
    KEYWORD,
    LITERAL,
    MEMBER_OR_CUT,
    QUOTE,
    SEPARATOR,
    SPACE,
    SPACED_KEY,
    STRING,
    TERMINATOR,
    WHITESPACE,
    compile_pattern,
    sees,
    skip_back,
)
from toolmend._markers import (
    CLOSER_PATTERNS,
    END_TOKEN,
    OPENER_PATTERNS,
    REASONING_TAGS,
    VENDOR_SUFFIX,
    closer_of,
)

Found = tuple[Any, int, int]

MAX_ENCODINGS = 8

# The Rust core knows fewer prefixes of a tag than the table's first patterns, and ASCII alone.
_TAG = f"(?:[A-Za-z][A-Za-z0-9]{{0,15}}[:|_])?(?ai:{'|'.join(REASONING_TAGS)}){VENDOR_SUFFIX}>"
_OPENER = "|".join([f"<{_TAG}", *OPENER_PATTERNS[1:]])
_LONE_CLOSER = "|".join([f"</{_TAG}", *CLOSER_PATTERNS[1:]])
_OBSERVATION = r"(?<![^\n])(?:\*\*)?Observation(?:\*\*)?:|<\|?(?:tool_response|observation)"
_FENCE_OR_TOKEN = (
    r"```+(?:[0-9A-Za-z_]+(?![^ \t\r\n{\[]))?|`+" rf"""|{END_TOKEN}|<[^<>{{}}"' \t\r\n]+>"""
)
# What markup may follow the object: a fence, a special token, a closing tag, or a plain tag that
# holds no text. Any other may give an argument: `<force>true</force>`, `<force/>`.
_FRAME = rf"`|</|<[|｜]|{END_TOKEN}|<[^=>]*(?<!/)>{GAP}(?:[<{{｛`]|\Z)"
_IN_PROSE = r"[^{}\[\]()｛｝［］<◁`\n]"
# Prose that is more than words, since it may give an argument.
_NO_REMARK = (
    rf"""(?a)(?:.{_IN_PROSE}*?)??(?:=|--[a-z]|["']:"""
    r"|,[ \t\r]*[a-z][\w.-]*:"  # a key in lower case after a comma
    rf"|(?<![\w.-])[A-Za-z_][\w.-]*:[ \t]*(?:[0-9\[［]|{QUOTE}|{KEYWORD}))"  # one before a literal
    r"|(?<![\w.-])[a-z][\w.-]*:"  # one in lower case at the start
)
_IN_NAME = "[0-9A-Za-z_.-]"
_CALL_OPENING = rf"(?<={_IN_NAME})\("
_FLAT_ARRAY = r"""\[[^\[\]{}｛｝［］()"'“”„＂‘’<\\/#\n]*\]"""

# How each kind of value begins.
_BRACE = rf"(?:\{{\{{|[{{｛]){GAP}"
_OBJECT = f"{_BRACE}(?:[}}｝,，]|{QUOTE}|{COMMENT}|{SPACED_KEY}.{GAP}{LITERAL})"
_ARRAY = rf"[\[［]{GAP}(?:[\]］+.(-]|\Z|(?:{COMMA})?{LITERAL}|{COMMENT})"
_ENCODED = rf'"{GAP}(?:[{{\[`]|\\")'
_CALLEE = (
    rf"""{KEY}(?=\({GAP}(?:[){{"']|\*\*\{{))"""
    rf"|{KEY_OR_NOTHING}(?=\({GAP}(?:{KEY}{GAP})?(?:[=:]|\Z))"
)


class Document(Cursor):
    """A cursor that goes through a whole text."""

    encodings = 0
    """How many strings the text is encoded in."""

    def _begin(self) -> None:
        self.found: list[Found] = []
        self.first: int | None = None  # where the first value or prose stands
        self.open_brackets = 0  # of prose; a value inside them is part of something unread
        self.in_prose = self.open_call = self.starts_with_key = False
        self.after_call = self.after_object = False

    def scan(self) -> list[Found]:
        """Gives each value with its start and end."""
        self._begin()
        try:
            self._scan()
        except Refusal:
            # Templates that open the reasoning block themselves leave only its closing tag.
            # Beside a raw line break it is not part of a well-formed string.
            text = self.text
            close = self.in_prose and compile_pattern(_LONE_CLOSER).search(text, self.start)
            if not close or "\n" not in text[max(close.start() - 1, 0) : close.end() + 1]:
                raise
            if compile_pattern(_OPENER).search(text):
                raise
            self.at = close.end()
            self._forget_reasoning()
            self._scan()
        return self.found

    def _scan(self) -> None:
        while True:
            if self.in_prose:
                self.take(GAP)
            else:
                self.skip_padding()
            self.start = self.at  # of the piece that is being read
            if not self.peek():
                return
            if self.sees(_OBSERVATION):
                self.repair("invented_observation")
                return
            if not (self._skip_markup() or self._read_value() or self._skip_stray_closers()):
                self._skip_prose()

    def _skip_markup(self) -> bool:
        text, at = self.text, self.at
        if self.sees("</parameter>|</arg_value>") and not self.after_object:
            self.repair("stray_argument")
        if opener := self.take(_OPENER):
            closer = closer_of(opener)
            close = text.find(closer, self.at)
            if close < 0 and not self.found:
                raise Refusal("cut_off", len(text))
            self.repair("reasoning_block", at)
            self.at = len(text) if close < 0 else close + len(closer)
        elif self.take(_LONE_CLOSER):
            self._forget_reasoning()
        elif self.take(_FENCE_OR_TOKEN):
            self.repair("code_fence" if text[at] == "`" else "special_token", at)
            if self.after_object and not sees(_FRAME, text, at):
                self.repair("stray_argument", at)
        return self.at > at

    def _forget_reasoning(self) -> None:
        self._begin()
        self.repairs = [("reasoning_block", 0)]

    def _read_value(self) -> bool:
        if self.first is None:
            self.first = self.at
            if callee := self.sees(_CALLEE):
                self.repair("call_syntax")
                self.at = callee.end()
                self._read(read_call)
            if callee or self._read_encoded() or self._read_pairs():
                return True
        if self.sees(_OBJECT) or self.sees_after(_BRACE, MEMBER_OR_CUT):
            self._read(read_value)
        elif self.sees(_ARRAY):
            return self._read_array()
        elif self.after_call and self.sees(_CALL_OPENING):
            raise self.refuse("several_values")
        elif self.sees(rf"{_CALL_OPENING}\{{"):
            self.repair("call_syntax", skip_back(_IN_NAME, self.text, self.at))
            self._read(read_call)
        else:
            return False
        return True

    def _read(self, read: Callable[[Cursor], Any]) -> None:
        start = self.at
        value = read_outermost(self, read)
        written = self.text[start : self.at]
        # Footnotes like [1] hold nothing that could be taken for the arguments.
        if isinstance(value, dict) or "{" in written:
            # In `a: {"b": 1}, "c": 2}` the brace is not stray: the opening one is missing.
            doubtful = self.starts_with_key and self.guessed_at is not None
            if doubtful or self.open_brackets or self.open_call or self._follows_key(start):
                raise Refusal("fragment", start)
            if self.text.endswith("'", 0, start) and "\\\\" in written:
                raise Refusal("ambiguous_backslash", start)
            self.after_object = True
        elif self.open_brackets:
            return
        self.after_call |= read is read_call
        self.found.append((value, start, self.at))
        self.in_prose = False

    def _read_array(self) -> bool:
        """Reads an array, unless it turns out to be words in brackets."""
        repairs = len(self.repairs)
        try:
            self._read(read_value)
        except Refusal:
            self.at = self.start
            if self.at == self.first or not self.sees(_FLAT_ARRAY):
                raise
            del self.repairs[repairs:]
            return False
        return True

    def _read_encoded(self) -> bool:
        """Reads a JSON string that holds the JSON."""
        at = self.at
        if not self.sees(_ENCODED):
            return False
        if not self.sees(STRING):
            raise self.refuse("cut_off_string")
        if not (string := self.take(f"{STRING}(?={GAP}{TERMINATOR})")):
            return False
        if self.encodings == MAX_ENCODINGS:
            raise Refusal("too_deep", at)
        self.repair("double_encoded", at)
        inner = Document(decode(self, string[1:-1], at), self.cut_off, self.exact)
        inner.encodings = self.encodings + 1
        try:
            self.found += [(value, at, self.at) for value, _, _ in inner.scan()]
        except Refusal as refusal:
            raise Refusal(refusal.args[0], at) from None
        self.repairs += [(name, at) for name, _ in inner.repairs]
        self.after_object = inner.after_object
        return True

    def _read_pairs(self) -> bool:
        """Reads `"a": 1, "b": 2` or `a=1, b=2`."""
        is_quoted = self.sees(f"{STRING}{GAP}{SEPARATOR}")
        if not (is_quoted or self.sees(f"{KEY}{GAP}=(?!=)")):
            self.starts_with_key = bool(self.sees(f"(?![A-Z]){KEY}{GAP}[:：]"))
            return False
        if self.take(rf"{KEY}{SPACE}= (?=\{{)"):
            raise self.refuse("fragment")
        self.repair("missing_opening_brace" if is_quoted else "key_value_pairs")
        self._read(partial(read_members, within="pairs"))
        if is_quoted and not self.peek() and not sees(rf".*[}}｝]{WHITESPACE}*\Z", self.text):
            self.guess("missing_closing_brace", self.at)
        return True

    def _skip_stray_closers(self) -> bool:
        at, char = self.at, self.peek()
        if not self.found or self.open_brackets or char not in "}]":
            return False
        if self.in_prose:
            # The value before it may have ended too early, at a bracket inside a string.
            if char == "}" or isinstance(self.found[-1][0], list):
                raise self.refuse("unbalanced")
            return False
        self.guess("stray_bracket", at)
        self.take(rf"(?:[}}｝\]］]{GAP})+")
        if self.starts_with_key or sees_more_members(self):
            raise Refusal("unbalanced", at)
        return True

    def _skip_prose(self) -> None:
        if not self.in_prose:
            self.repair("prose")
        self.in_prose = True
        char = self.peek()
        if char in "{[":
            self.open_brackets += 1
        elif char in "}]":
            self.open_brackets = max(self.open_brackets - 1, 0)
        elif char in "()":
            self.open_call = bool(self.sees(_CALL_OPENING))
        if self.after_object and self.sees(_NO_REMARK):
            self.repair("stray_argument")
        self.take(f".{_IN_PROSE}*")

    def _follows_key(self, at: int) -> bool:
        """Whether a value is only one member of something that lacks its braces."""
        text = self.text
        separator = skip_back(WHITESPACE, text, at) - 1
        if self.first is None or separator < self.first or text[separator] not in ":=":
            return False
        key_end = skip_back(WHITESPACE, text, separator)
        key = skip_back(_IN_NAME, text, key_end)
        if key == key_end:
            return text.endswith(('"', "'"), 0, key_end)
        if text[separator] == "=":
            return text.endswith(",", 0, skip_back(WHITESPACE, text, key))
        return key > self.first and self.starts_with_key
