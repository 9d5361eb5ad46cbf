r"""Windows paths and LaTeX, whose backslashes look like escapes: `src\new.txt`, `\frac`."""

import re
from typing import NamedTuple

from toolmend._fallback.parse.syntax import sees, skip, skip_back

# Names of files and folders that are no words without their first letter.
_KNOWN_NAME = (
    "(?:name|network|new|nginx|node|node_modules|nodejs|notebooks?|notes|npm|table|target|tasks?"
    r"|temp|templates?|tests?|testing|tmp|todo|tools?|train|trash)(?:\.|\Z)"
)
LATEX = """
    nabla ne neg neq newcommand newline newpage nexists ngeq ni nleq nmid noindent nonumber not
    notin nu rangle rbrace rceil ref rfloor rho right rightarrow rightleftharpoons rm rvert tag
    tan tanh tau text textbf textit textrm texttt tfrac therefore theta tilde times title to top
    triangle
""".split()  # noqa: SIM905

IN_WORD = r"[^\0-/:-@\[-`{-\x7f]"
"""A letter or digit of ASCII, or any character beyond it."""
_IN_NAME = r"[^\0-$&-,/:-@\[-^`{-}\x7f]"  # that, or one of `_.~%-`
_ANCHOR = r"(?:\.\.?|~|%.*%)\Z"  # a first name that only a path has
_EXTENSION = r".*[^\\.]\.[A-Za-z]{1,4}"

# The patterns below match from a backslash.
_AFTER_DRIVE = (
    r"(?:(?<![0-9A-Za-z].:)|(?<=\\n.:))"  # The letter is no part of a word.
    # In `for x in y:\n` and `Q:\nWhy`, the colon ends a line.
    r"(?:(?<=[A-Z]:)|(?<=\A[a-z]:)|(?<=[a-z]:)(?!\\[nrt]))(?!\\n(?![a-z]))"
)
_SHARE = rf"""(?<![^ "'=(])(?=\\\\(?:[0-9A-Za-z_.$-]{{2,}}|[?.])\\{IN_WORD})"""
_ABSOLUTE_PATH = rf"""(?:{_AFTER_DRIVE}|{_SHARE})(?:\\\\\?)?[^"'`<>|*?/;&={{\r\n]*"""
_FOLDER = rf"\\(?![bfnrt]|u[0-9a-fA-F]{{4}}){IN_WORD}"
_COMMAND = (
    r"\\(?!nexists(?![A-Za-z]))[A-Za-z]{5}|\\[A-Za-z]+[{^]"
    # What follows the first letter of a short command may be a word: `\nmid = 3`.
    r"|(?<= )\\(?:to|[A-Za-z]{3,}) "
)
_STARTS_NAME = r"\\(?:n[aeioupg]|t[aeiouyhrwmsx])"
_NEXT_NAME = rf"\\(?=n[aeioupg]|t[a-z])({_IN_NAME}*)"

_SUSPECT = re.compile(
    r"\\(?:\\|(?P<sure>b|r[a-z]|x[2-7]|f(?:[0-9A-Za-z]|[^\0-\x7f]))"
    r"|(?P<word>[nt][a-z][A-Za-z]*)|(?P<code>[xvU]))"
)
# A tab within a line, before what starts no name of a file.
_COLUMN = re.compile(r"(?<=[^\\])(?<!\\[nt])\\t[0-9A-Z]")
# How far the dollar signs of a formula are looked for.
_REACH = 40


class Path(NamedTuple):
    """A path that is written with single backslashes, inside a string's content."""

    start: int  # of its first backslash
    end: int
    anchored: bool  # it plainly begins there, so `\n` in it is not a line before it


def find_paths(content: str) -> list[Path]:
    """Finds the paths in a string whose backslashes are taken as written."""
    paths = []
    word_end = 0
    at = content.find("\\")
    while at >= 0:
        path = None
        if absolute := sees(_ABSOLUTE_PATH, content, at):
            path = Path(at, absolute.end(), True)
        elif at >= word_end:
            word_end = skip(rf"(?:\\{_IN_NAME}*)*", content, at)
            path = _find_relative_path(content, at, word_end)
        if path:
            paths.append(path)
        at = content.find("\\", path.end if path else skip(r"\\\\?", content, at))
    return paths


def _find_relative_path(content: str, at: int, end: int) -> Path | None:
    start = skip_back(_IN_NAME, content, at)
    head, rest = content[start:at], content[at:end]
    if not head or "\\\\" in rest or content.endswith("\\", 0, start):
        return None
    signs = len(re.findall(_FOLDER, rest))
    if sees(_ANCHOR, head):
        return Path(at, end, True) if signs else None
    if sees(rf"(?:{_EXTENSION}|.*\\)\Z", rest):
        signs += 1
    return Path(at, end, start == 0) if signs >= 2 else None


def ends_in_path(content: str) -> bool:
    """Whether the last backslash of a string's content ends a path."""
    return "\\\\" not in content[2:] and any(
        end == len(content) for _, end, _ in find_paths(content)
    )


def could_end_before(content: str, at: int) -> bool:
    r"""Whether the `\n` at an offset in a path reads as well as a line break after the path."""
    folder = content[content.rfind("\\", 0, at) + 1 : at]
    ends_phrase = sees(rf"(?:{_EXTENSION}|.*[ ,]|.*[^.]\.)\Z", folder)
    return bool(ends_phrase or folder.count(" ") >= 3 or not sees("..[a-z]", content, at))


def has_doubtful_escape(content: str) -> bool:
    """Whether a valid escape was probably meant as a backslash and a letter."""
    path_end = 0
    quoted = sees(r"""[^"']*(["'].*["'])""", content)
    has_columns = bool(_COLUMN.search(content))
    for escape in _SUSPECT.finditer(content):
        at, end = escape.span()
        if escape["sure"] or (escape["word"] in LATEX and _is_command(content, at, end)):
            return True
        # In `printf '\x1b'` the escape is the inner string's own.
        if escape["code"] and quoted and at in range(*quoted.span(1)):
            return True
        if at >= path_end and sees(_STARTS_NAME, content, at):
            is_path, path_end = _follow_names(content, at, has_columns)
            if is_path:
                return True
    return False


def _is_command(content: str, at: int, end: int) -> bool:
    """Whether the name of a command of LaTeX is used as one, or stands in a formula."""
    opening = content.rfind("$", max(at - _REACH, 0), at)
    follows_opener = opening >= 0 and sees("(?<![^ (])", content, opening)
    in_formula = follows_opener and sees(rf"[^$]{{0,{_REACH - 1}}}\$(?![^ .,;:)])", content, end)
    return bool(in_formula or sees(_COMMAND, content, at))


def _follow_names(content: str, at: int, has_columns: bool) -> tuple[bool, int]:
    """Whether the names joined by escapes from `at` on show two signs of a path, and their end."""
    # `A:`, `B:` and `Q:` label the lines of a dialogue.
    drive = sees(f"{_AFTER_DRIVE}(?<![ABQ]:)", content, at)
    start = at - 2 if drive else skip_back(_IN_NAME, content, at)
    backslashes = start - skip_back(r"\\", content, start)
    is_doubled = backslashes and backslashes % 2 == 0
    # After an odd number, the first letter belongs to an escape.
    start += backslashes % 2
    name, end = content[start:at], at
    if not name:
        return False, end
    # In `(2024).` the dot ends a sentence.
    is_anchor = sees(_ANCHOR, name) and not sees(r"(?<=[)\]}>*])\.\\", content, start)
    has_tab = is_known = False
    while not sees(rf"{_EXTENSION}\Z", name) and (following := sees(_NEXT_NAME, content, end)):
        name, end = following[1], following.end()
        is_known |= bool(sees(_KNOWN_NAME, name))
        has_tab |= name[0] == "t"
    in_table = (
        has_columns or sees(r"(?<=\\[nrt])", content, start) or sees(r"\\[nrt]|://", content, end)
    )
    signs = (
        drive or is_doubled or is_anchor,
        sees(rf"{_EXTENSION}\.?\Z", name) and not content.startswith("(", end),
        is_known,
        (has_tab and not in_table) or end - start == len(content),
    )
    return end > at and sum(map(bool, signs)) >= 2, end
