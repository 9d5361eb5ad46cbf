r"""What each backslash in a string means.

Where every escape is one of JSON, JSON5 or Python, each means what it does there. One unknown
escape shows that the writer did not double backslashes, so `\t` may be part of `\theta` or
`C:\temp`: the shape of the string decides, or it is refused.
"""

import re

from toolmend._fallback.parse.cursor import Cursor, Refusal
from toolmend._fallback.parse.doubtful import LATEX, has_doubtful_escape
from toolmend._fallback.parse.lookahead import is_alphanumeric, run_end
from toolmend._fallback.parse.paths import Path, could_end_before, find_paths

_HEX = "[0-9a-fA-F]"
_ESCAPE = re.compile(
    rf"""\\(?:(?P<known>["'\\/bfnrt]|u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}|u{_HEX}{{4}}
    |x{_HEX}{{2}}|U00(?:0{_HEX}|10){_HEX}{{4}}|0(?![0-9])|v(?![0-9]|[A-Za-z]{{2}})
    |\r\n|[\r\n\u2028\u2029])|.?)""",
    re.S | re.X,
)
_SIMPLE = dict(zip("\"'\\/bfnrtv0", "\"'\\/\b\f\n\r\t\v\0", strict=True))
_LINE_BREAKS = "\r\n\u2028\u2029"
# Escapes that no serialiser writes, and so may be folders: `D:\x64\v`.
_UNLIKELY = re.compile(r"\\(?:x[2-6]|x7[^fF]|[0v])")
_OCTAL_OR_NAMED = re.compile(r"\\(?:[0-3][0-7]{2}(?![0-9])|N\{)")
_COMMAND = re.compile(r"\\[ac-mo-qsu-z][a-z]")
_CHARACTER_CLASS = re.compile(r"\\(?:[dwsDWS](?![A-Za-z])|\.)")
_LETTERS = re.compile("[A-Za-z]*")
_DOLLARS = re.compile(r"\$+")
_INNER_QUOTES = {quote: re.compile(rf"\\.|{quote}", re.S) for quote in "\"'"}
# `caf\'e` in LaTeX, but not `l\'eau` or `qu\'il`.
_ACCENT = re.compile(r"(?<=[A-Za-z]{3})(?<!qu)\\.[aeiou]")


def decode(cursor: Cursor, content: str, offset: int) -> str:
    """The value of a string's content. Repairs and refusals are reported at `offset`."""
    if "\\" not in content:
        return content
    escapes = list(_ESCAPE.finditer(content))
    paths = None
    if all(escape["known"] for escape in escapes):
        unlikely = any(_UNLIKELY.match(escape[0]) for escape in escapes)
        paths = find_paths(content) if unlikely else []
        if not any(path.anchored for path in paths):
            # Neither JSON nor `repr` writes `\0`; shell commands and patterns do.
            if any(escape[0] == "\\0" for escape in escapes):
                raise Refusal("ambiguous_backslash", offset)
            if any(escape[0][1] not in '"\\/bfnrtu' for escape in escapes):
                cursor.repair("non_json_escape", offset)
            if cursor.exact and has_doubtful_escape(content):
                cursor.repair("doubtful_escape", offset)
            return _ESCAPE.sub(lambda escape: _meaning(escape[0]), content)
    paths = paths or find_paths(content)
    value = _Undoubled(content, escapes).decode(paths)
    if value is None:
        raise Refusal("ambiguous_backslash", offset)
    cursor.repair("windows_path" if paths else "unknown_escape", offset)
    return value


def escapes_inner_quote(content: str, quote: str) -> bool:
    r"""Whether a `quote` that needs no backslash has one that belongs to the content.

    So it is in `print('it\'s')` and `tr -d \'`. A writer who escapes needlessly does so to both
    quotes of a pair.
    """
    if f"\\{quote}" not in content:
        return False
    escaped = bare = is_open = False
    for match in _INNER_QUOTES[quote].finditer(content):
        if match[0][-1] != quote:
            continue
        start, end = match.span()
        has_backslash = len(match[0]) == 2
        after_word = _is_word(content[start - 1 : start])
        if _ACCENT.match(content, start):
            return True
        escaped |= has_backslash
        if not (quote == "'" and after_word and _is_word(content[end : end + 1])):
            bare |= not has_backslash
            is_open = not (is_open or after_word)
    return escaped and (bare or is_open)


def _meaning(escape: str) -> str:
    letter = escape[1]
    if letter in _SIMPLE:
        return _SIMPLE[letter]
    if letter in _LINE_BREAKS:
        return ""
    if len(escape) == 12:
        high, low = int(escape[2:6], 16), int(escape[8:], 16)
        return chr(0x10000 + ((high - 0xD800) << 10) + low - 0xDC00)
    return chr(int(escape[2:], 16))


def _is_word(char: str) -> bool:
    return char >= "\x80" or is_alphanumeric(char)


class _Undoubled:
    """A string whose backslashes were not all doubled. Methods give None where it is ambiguous."""

    def __init__(self, content: str, escapes: list[re.Match[str]]) -> None:
        self.content = content
        self.escapes = escapes
        loose = [e.start() for e in escapes if not e["known"] or e[0] == "\\f"]
        self.has_command = any(_COMMAND.match(content, at) for at in loose)
        self.has_class = any(_CHARACTER_CLASS.match(content, at) for at in loose)
        self.has_folder = any(
            at > 0 and _is_word(content[at - 1]) and _is_word(content[at + 1 : at + 2])
            for at in loose
        )
        self.one_word = " " not in content
        self.has_dollar = "$" in content
        self.has_raw_newline = "\n" in content
        self.in_math = False
        self.path_is_doubled = False
        self.kept_newline = self.made_newline = False

    def decode(self, paths: list[Path]) -> str | None:
        content, done = self.content, 0
        pieces: list[str] = []
        paths = paths[::-1]
        for escape in self.escapes:
            at = escape.start()
            self.in_math ^= len(_DOLLARS.findall(content, done, at)) % 2 == 1
            while paths and paths[-1].end <= at:
                paths.pop()
                self.path_is_doubled = False
            in_path = bool(paths) and paths[-1].start <= at
            piece = self._in_path(escape, paths[-1]) if in_path else self._in_text(escape)
            if piece is None:
                return None
            pieces += content[done:at], piece
            done = escape.end()
        # `\n` can't well be a line break in one place and a letter of a name in another.
        return None if self.kept_newline and self.made_newline else "".join(pieces) + content[done:]

    def _in_path(self, match: re.Match[str], path: Path) -> str | None:
        escape, at = match[0], match.start()
        if escape == '\\"':
            return '"'
        if escape == "\\\\" and (at > path.start or self.content.endswith(":", 0, at)):
            self.path_is_doubled = True
            return "\\"
        if escape in ("\\'", "\\/") or (self.path_is_doubled and match["known"]):
            return None
        if escape == "\\n":
            self.kept_newline = True
            if not path.anchored or could_end_before(self.content, at):
                return None
        return escape

    def _in_text(self, match: re.Match[str]) -> str | None:
        escape, at = match[0], match.start()
        if not match["known"]:
            if escape in ("\\(", "\\[", "\\)", "\\]"):
                self.in_math = escape[1] in "(["
            return None if _OCTAL_OR_NAMED.match(self.content, at) else escape
        letter = escape[1]
        if letter in "nrt":
            return self._control(escape, at)
        if letter in "bfv0" or (letter == "x" and self.has_class):
            return escape
        if letter == "/" or letter in _LINE_BREAKS or (letter == "x" and self.has_folder):
            return None
        # A row break in LaTeX, or a literal backslash in a pattern, is two as written.
        stands_alone = letter == "\\" and self.content[at + 2 : at + 3] in " \n\\"
        return None if stands_alone and (self.has_command or self.has_class) else _meaning(escape)

    def _control(self, escape: str, at: int) -> str | None:
        content = self.content
        word = content[at + 1 : run_end(_LETTERS, content, at + 1)]
        before, after = content[at - 1 : at], content[at + 2 : at + 3]
        formula = self.in_math or (self.has_command and not self.has_dollar)
        if word in LATEX:
            self.kept_newline |= word in ("ne", "ni", "nu")
            return escape if formula else None
        if self.one_word and self.has_class:
            return escape if len(word) <= 2 else None
        if self.one_word and _is_word(after):
            return None
        if "a" <= after <= "z":
            opens_display = escape == "\\n" and content.endswith("$$", 0, at)
            if self.has_command and formula and not opens_display:
                return None
            if self.has_folder and _is_word(before):
                return None
        if escape == "\\n":
            self.made_newline = True
            if self.has_raw_newline:
                return None
        return _meaning(escape)
