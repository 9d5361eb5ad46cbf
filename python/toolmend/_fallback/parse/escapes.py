r"""What each backslash in a string means.

Where every escape is one of JSON, JSON5 or Python, each means what it does there. One unknown
escape shows that the writer did not double backslashes, so `\t` may be part of `\theta` or
`C:\temp`: the shape of the string decides, or it is refused.
"""

import json
import re
from functools import lru_cache

from toolmend._fallback.parse.cursor import Cursor, Refusal
from toolmend._fallback.parse.paths import (
    IN_WORD,
    LATEX,
    Path,
    could_end_before,
    find_paths,
    has_doubtful_escape,
)
from toolmend._fallback.parse.syntax import Match, compile_pattern, sees, skip

_HEX = "[0-9a-fA-F]"
_LINE_BREAKS = "\r\n\u2028\u2029"
# The group that matches tells the kind of an escape. None does if it is unknown.
_ESCAPE = re.compile(
    rf"""\\(?:
      (?P<json>["\\/bfnrt]|u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}|u{_HEX}{{4}})
    # No serialiser writes these, so they may be folders: `D:\x64\v`.
    | (?P<unlikely>x(?!7[fF])[2-7]{_HEX}|0(?![0-9])|v(?![0-9]|[A-Za-z]{{2}}))
    | (?P<other>'|x{_HEX}{{2}}|U00(?:0{_HEX}|10){_HEX}{{4}}|\r\n|[{_LINE_BREAKS}])
    | .?)""",
    re.DOTALL | re.VERBOSE,
)
_OCTAL_OR_NAMED = r"\\(?:[0-3][0-7]{2}(?![0-9])|N\{)"
# What an unknown escape may show the string to hold.
_COMMAND = r"\\[ac-mo-qsu-z][a-z]"
_CHARACTER_CLASS = r"\\(?:[dwsDWS](?![A-Za-z])|\.)"
_FOLDER = rf"(?<={IN_WORD})\\{IN_WORD}"
# `caf\'e` in LaTeX, but not `l\'eau` or `qu\'il`.
_ACCENT = r"(?<=[A-Za-z]{3})(?<!qu)\\.[aeiou]"
_AFTER_WORD = f"(?<={IN_WORD})"


def decode(cursor: Cursor, content: str, offset: int) -> str:
    """Gives the value of a string's content. Repairs and refusals are reported at `offset`."""
    if "\\" not in content:
        return content
    escapes = list(_ESCAPE.finditer(content))
    kinds = {escape.lastgroup for escape in escapes}
    paths = find_paths(content) if kinds & {None, "unlikely"} else []
    if None in kinds or any(path.anchored for path in paths):
        value = _Undoubled(content).decode(escapes, paths, offset)
        cursor.repair("windows_path" if paths else "unknown_escape", offset)
        return value
    # Neither JSON nor `repr` writes `\0`; shell commands and patterns do.
    if any(escape[0] == "\\0" for escape in escapes):
        raise Refusal("ambiguous_backslash", offset)
    if kinds != {"json"}:
        cursor.repair("non_json_escape", offset)
    if cursor.exact and has_doubtful_escape(content):
        cursor.repair("doubtful_escape", offset)
    return _ESCAPE.sub(lambda escape: unescape(escape[0]), content)


def escapes_inner_quote(content: str, quote: str) -> bool:
    r"""Whether a `quote` that needs no backslash has one that belongs to the content.

    So it is in `print('it\'s')` and `tr -d \'`. A writer who escapes needlessly does so to both
    quotes of a pair.
    """
    if f"\\{quote}" not in content:
        return False
    escaped = bare = is_open = False
    for token in compile_pattern(rf"\\?{quote}|\\.").finditer(content):
        at = token.start()
        if token[0][-1] != quote:
            continue
        if sees(_ACCENT, content, at):
            return True
        escaped |= token[0] != quote
        if not sees(rf"{_AFTER_WORD}\\?'{IN_WORD}", content, at):  # an apostrophe
            bare |= token[0] == quote
            is_open = not (is_open or sees(_AFTER_WORD, content, at))
    return escaped and (bare or is_open)


@lru_cache(4096)
def unescape(escape: str) -> str:
    """Gives the meaning of an escape of JSON, JSON5 or Python."""
    if escape[1] in _LINE_BREAKS:
        return ""
    if escape[1] in "u/":  # JSON joins a pair of surrogates.
        return str(json.loads(f'"{escape}"'))
    return escape.encode().decode("unicode_escape")


class _Undoubled(Cursor):
    """Visits the escapes of a string whose backslashes were not all doubled.

    Methods give the meaning of the escape at the cursor, or None where it is ambiguous.
    """

    in_math = path_is_doubled = kept_newline = made_newline = False

    def decode(self, escapes: list[Match], paths: list[Path], offset: int) -> str:
        loose = [each.start() for each in escapes if not each.lastgroup or each[0] == "\\f"]
        self.has_command, self.has_class, self.has_folder = (
            any(sees(sign, self.text, at) for at in loose)
            for sign in (_COMMAND, _CHARACTER_CLASS, _FOLDER)
        )
        self.is_one_word = " " not in self.text
        self.has_dollar = "$" in self.text
        self.has_raw_newline = "\n" in self.text
        pieces, paths = [], paths[::-1]
        for escape in escapes:
            between = self.take(r"[^\\]*")
            self.in_math ^= len(re.findall(r"\$+", between)) % 2 == 1
            while paths and paths[-1].end <= self.at:
                paths.pop()
                self.path_is_doubled = False
            if paths and paths[-1].start <= self.at:
                meaning = self._read_in_path(escape[0], paths[-1], bool(escape.lastgroup))
            else:
                meaning = self._read_known(escape[0]) if escape.lastgroup else self._keep(escape[0])
            # `\n` can't well be a line break in one place and a letter of a name in another.
            if meaning is None or (self.kept_newline and self.made_newline):
                raise Refusal("ambiguous_backslash", offset)
            pieces.append(between + meaning)
            self.at = escape.end()
        return "".join(pieces) + self.take(".*")

    def _read_in_path(self, escape: str, path: Path, is_known: bool) -> str | None:
        if escape == '\\"':
            return '"'
        if escape == "\\\\" and (self.at > path.start or self.sees("(?<=:)")):
            self.path_is_doubled = True
            return "\\"
        if escape in ("\\'", "\\/") or (self.path_is_doubled and is_known):
            return None
        if escape == "\\n":
            self.kept_newline = True
            if not path.anchored or could_end_before(self.text, self.at):
                return None
        return escape

    def _keep(self, escape: str) -> str | None:
        if self.sees(r".[()\[\]]"):
            self.in_math = escape[1] in "(["
        return None if self.sees(_OCTAL_OR_NAMED) else escape

    def _read_known(self, escape: str) -> str | None:
        letter = escape[1]
        if letter in "nrt":
            return self._read_control(escape)
        if letter in "bfv0" or (letter == "x" and self.has_class):
            return escape
        if letter in f"/{_LINE_BREAKS}" or (letter == "x" and self.has_folder):
            return None
        # A row break in LaTeX, or a literal backslash in a pattern, is two as written.
        if (self.has_command or self.has_class) and self.sees(r"\\\\(?![^ \n\\])"):
            return None
        return unescape(escape)

    def _read_control(self, escape: str) -> str | None:
        word = self.text[self.at + 1 : skip(".[A-Za-z]*", self.text, self.at)]
        in_formula = self.in_math or (self.has_command and not self.has_dollar)
        if word in LATEX:
            self.kept_newline |= word in ("ne", "ni", "nu")
            return escape if in_formula else None
        if self.is_one_word and self.has_class:
            return escape if len(word) <= 2 else None
        if self.is_one_word and self.sees(f"..{IN_WORD}"):
            return None
        # After `$$`, a line break opens a displayed formula.
        if self.has_command and in_formula and self.sees(r"(?!(?<=\$\$)\\n)..[a-z]"):
            return None
        if self.has_folder and self.sees(f"{_AFTER_WORD}..[a-z]"):
            return None
        if escape == "\\n":
            self.made_newline = True
            if self.has_raw_newline:
                return None
        return unescape(escape)
