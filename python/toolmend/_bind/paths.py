"""Windows paths whose backslashes were read as escapes: "C:\\temp" is valid JSON, with a tab."""

import re
from functools import lru_cache

from toolmend.names import split_words

# A line break and then indentation is YAML or code, whatever the parameter is called.
_MANGLED = re.compile(
    r"""[ "']*(?:file:/+|\\+[?.]\\)?[A-Za-z]:(?:\\[^\x00-\x1f]*)?[\x00-\x1f](?![\x00-\x1f]* )"""
)
# A relative path that lost a backslash: one line of names, and a control character before one.
_NAMES = re.compile(r"[\w .~%$:()@+*\\\t\n\r\f\b-]{2,400}")
_BEFORE_NAME = re.compile(r"[\t\n\r\f\b][a-z0-9_.\\-]")
_EXTENSION = re.compile(r"\w\.[A-Za-z]\w{0,4}(?:\r?\n|\Z)")
_PATH_WORD = re.compile(
    r".*(path|file|dir|directory|directorie|folder)(name)?s?"
    r"|(cwd|dest|destination|dst|location|root|source|src|target)s?"
)
_PATH_NOTE = re.compile(r"\b(path|director(y|ie)|folder|file ?(name|path))s?\b", re.IGNORECASE)
_TEXT_WORDS = frozenset({"body", "code", "content", "contents", "data", "message", "str", "text"})


def is_mangled_path(text: str, name: str, notes: str) -> bool:
    """Whether the parameter is a path, and its value has lost a backslash to an escape."""
    if not holds_path(name[-100:], notes):
        return False
    if _MANGLED.match(text):
        return True
    if not (_NAMES.fullmatch(text) and _BEFORE_NAME.search(text)):
        return False
    # Without a drive, the value is weak evidence: the notes must open by calling it a path.
    if not holds_path(name[-100:], " ".join(notes.split(maxsplit=3)[:3])):
        return False
    extensions = _EXTENSION.findall(text)
    if any(each.endswith("\n") for each in extensions) and not re.search(r"[\t\f\b]", text):
        return False  # A file on each line.
    return " " not in text or bool(extensions)


@lru_cache(maxsize=1024)
def holds_path(name: str, notes: str) -> bool:
    """Whether a parameter's name, or its format and description, say that it is a path."""
    words = [word for word in split_words(name) if word != "name" and not word.isdigit()]
    if words and words[-1] in _TEXT_WORDS:
        return False
    return any(map(_PATH_WORD.fullmatch, words)) or _PATH_NOTE.search(notes) is not None
