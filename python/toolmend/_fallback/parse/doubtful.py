r"""Valid escapes that were probably meant as a backslash and a letter: `\frac`, `src\new.txt`."""

import re

from toolmend._fallback.parse import paths

# How far the dollar signs of a formula are looked for.
_REACH = 40
# Names of files and folders that are no words without their first letter.
_NAMES = """
    name network new nginx node node_modules nodejs notebook notebooks notes npm table target task
    tasks temp template templates test testing tests tmp todo tool tools train trash
""".split()  # noqa: SIM905
LATEX = """
    nabla ne neg neq newcommand newline newpage nexists ngeq ni nleq nmid noindent nonumber not
    notin nu rangle rbrace rceil ref rfloor rho right rightarrow rightleftharpoons rm rvert tag
    tan tanh tau text textbf textit textrm texttt tfrac therefore theta tilde times title to top
    triangle
""".split()  # noqa: SIM905

_SUSPECT = re.compile(
    r"\\(?:\\|(b|r[a-z]|x[2-7]|f(?:[0-9A-Za-z]|[^\0-\x7f]))|([nt][a-z][A-Za-z]*)|([xvU]))"
)
_STARTS_NAME = re.compile(r"\\(?:n[aeioupg]|t[aeiouyhrwmsx])")
_CONTINUES = re.compile(r"\\(?:n[aeioupg]|t[a-z])")
# A tab within a line, before what starts no name of a file.
_COLUMN = re.compile(r"(?<=[^\\])(?<!\\[nt])\\t[0-9A-Z]")
_QUOTE = re.compile("[\"']")
_CONTROLS = ("\\n", "\\r", "\\t")


def has_doubtful_escape(content: str) -> bool:
    path_end = 0
    quoted: range | None = None
    has_columns = _COLUMN.search(content) is not None
    for escape in _SUSPECT.finditer(content):
        if escape[1] or (escape[2] in LATEX and _is_command(content, *escape.span())):
            return True
        if escape[3]:
            # In `printf '\x1b'` the escape is the inner string's own.
            quoted = _quotes(content) if quoted is None else quoted
            if escape.start() in quoted:
                return True
        elif escape.start() >= path_end and _STARTS_NAME.match(escape[0]):
            is_path, path_end = _path(content, escape.start(), has_columns)
            if is_path:
                return True
    return False


def _quotes(content: str) -> range:
    """From the first quote to the last."""
    first = _QUOTE.search(content)
    return range(first.start(), max(map(content.rfind, "\"'"))) if first else range(0)


def _is_command(content: str, at: int, end: int) -> bool:
    word = content[at + 1 : end]
    # What follows the first letter of a short command may be a word: `\nmid = 3`.
    spaced = content.endswith(" ", 0, at) and content.startswith(" ", end)
    return (
        (len(word) > 4 and word != "nexists")
        or content.startswith(("{", "^"), end)
        or (spaced and (len(word) > 2 or word == "to"))
        or _in_formula(content, at, end)
    )


def _in_formula(content: str, at: int, end: int) -> bool:
    opening = content.rfind("$", max(at - _REACH, 0), at)
    close = content.find("$", end, end + _REACH)
    opens = opening == 0 or (opening > 0 and content[opening - 1] in " (")
    return opens and close >= 0 and content[close + 1 : close + 2] in " .,;:)"


def _path(content: str, at: int, has_columns: bool) -> tuple[bool, int]:
    """Whether the names joined by escapes from `at` on show two signs of a path, and their end."""
    # `A:`, `B:` and `Q:` label the lines of a dialogue.
    drive = paths.follows_drive(content, at) and content[at - 2] not in "ABQ"
    start = at - 2 if drive else paths.name_start(content, at)
    backslashes = 0
    while content.endswith("\\", 0, start - backslashes):
        backslashes += 1
    doubled = backslashes > 0 and backslashes % 2 == 0
    # After an odd number, the first letter belongs to an escape.
    start += backslashes % 2
    name, end = content[start:at], at
    if not name:
        return False, end
    # In `(2024).` the dot ends a sentence.
    ends_sentence = name == "." and content.endswith(tuple(")]}>*"), 0, start)
    anchored = drive or doubled or (paths.is_anchor(name) and not ends_sentence)
    has_tab = known = False
    while _CONTINUES.match(content, end) and not paths.has_extension(name):
        name = content[end + 1 : paths.name_end(content, end + 1)]
        known |= name.partition(".")[0] in _NAMES
        has_tab |= name[0] == "t"
        end += 1 + len(name)
    in_table = has_columns or content.endswith(_CONTROLS, 0, start)
    in_table |= content.startswith((*_CONTROLS, "://"), end)
    is_file = paths.has_extension(name.removesuffix(".")) and not content.startswith("(", end)
    weak = (has_tab and not in_table) or (start == 0 and end == len(content))
    return end > at and anchored + is_file + known + weak >= 2, end
