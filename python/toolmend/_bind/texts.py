"""What the wording of a string shows: another spelling, a mangled path, or a server's markup."""

import re
from collections.abc import Callable, Iterable, Iterator

from toolmend.names import fold, split_words

# Spellings

_MAX_LENGTH = 200
# Only between words: "A-" is not "A", nor "-1" "1".
_WORD_SEPARATOR = re.compile(r"(?<=[^\W_])[ _-](?=[^\W\d_])|(?<=[^\W\d_])[ _](?=\d)")
# These only look like title case: a megabit is no MB, nor a megagram a mg.
_UNIT = re.compile(r"[\d. ]*(?:[KMGTP]b(?:ps|/s)?|M[gjlmsvw])")
# Only a word means the same in any case: not a lone letter as in 1m or %y, nor a flag as in -rf.
_WORD = re.compile(r"(?s)(?!-).*?[^\W\d_]{2}")


class Spellings:
    """Some names, to be found by a text that differs only in case or separators."""

    def __init__(self, names: Iterable[str], fold: Callable[[str], str]) -> None:
        self._fold = fold
        self._by_form: dict[str, str | None] = {"": None}
        for name in names:
            if self._by_form.setdefault(fold(name), name) != name:
                self._by_form[fold(name)] = None

    def find(self, written: str) -> str | None:
        """Return the name that it spells, unless it spells several."""
        return self._by_form.get(self._fold(written)) if len(written) <= _MAX_LENGTH else None


def fold_member(text: str) -> str:
    """Drop what doesn't tell the members of an enum apart."""
    return _WORD_SEPARATOR.sub("", text).casefold()


def is_case_telling(written: str, member: str) -> bool:
    """Whether a text differs from an enum's member in a case that may change its meaning."""
    if _WORD_SEPARATOR.sub("", written) == _WORD_SEPARATOR.sub("", member):
        return False
    # Any other mix of cases was chosen, and in a symbol so short it tells mW from MW.
    is_symbol = len(member) <= 3 and not _has_plain_case(member)
    if is_symbol or _UNIT.fullmatch(written) or _UNIT.fullmatch(member):
        return True
    return not (_WORD.match(member) and _has_plain_case(written))


def _has_plain_case(text: str) -> bool:
    return text in (text.lower(), text.upper(), text.title(), text.capitalize())


# Windows paths whose backslashes were read as escapes: "C:\temp" is valid JSON, with a tab.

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
_CODE_WORD = re.compile(
    r"(argv?|bash|cmd|cmdline|code|command|diff|expr|expression|javascript|js|patch|pattern|program"
    r"|python|regexp?|script|shell|snippet|source|sql|statement)s?"
)
_TEXT_WORDS = frozenset({"body", "code", "content", "contents", "data", "message", "str", "text"})


def is_mangled_path(text: str, name: str, notes: str) -> bool:
    """Whether the parameter is a path, and its value has lost a backslash to an escape."""
    if not holds_path(name, notes):
        return False
    if _MANGLED.match(text):
        return True
    if not (_NAMES.fullmatch(text) and _BEFORE_NAME.search(text)):
        return False
    # Without a drive, the value is weak evidence: the notes must open by calling it a path.
    if not holds_path(name, " ".join(notes.split(maxsplit=3)[:3])):
        return False
    extensions = _EXTENSION.findall(text)
    if any(each.endswith("\n") for each in extensions) and not re.search(r"[\t\f\b]", text):
        return False  # A file on each line.
    return " " not in text or bool(extensions)


def holds_path(name: str, notes: str) -> bool:
    """Whether a parameter's name, or its format and description, say that it is a path."""
    words = [word for word in split_words(name[-100:]) if word != "name" and not word.isdigit()]
    if words and words[-1] in _TEXT_WORDS:
        return False
    return any(map(_PATH_WORD.fullmatch, words)) or _PATH_NOTE.search(notes) is not None


def holds_code(name: str) -> bool:
    """Whether a parameter's name says that it is a command or code, where `\\'` is not `'`."""
    return any(map(_CODE_WORD.fullmatch, split_words(name[-100:])))


# Strings that hold part of their call, because a server misread the tags around them.

_KEYWORD = r"(?<![A-Za-z])(?:param(?:eter)?|arg(?:ument)?)"
_NAME = r"([\w.$-]{1,100})"
_NAMING_TAG = (
    # <parameter name="a">, <parameter=a>
    rf"""<[^<\n]{{0,40}}?{_KEYWORD}(?:\s{{1,4}}(?:name|key))? ?= ?["']?{_NAME}"""
    # <arg_key>a</arg_key>
    rf"|<[^<>\s]{{0,40}}?{_KEYWORD}[_:-]?(?:key|name)[^<>\s]{{0,20}}>\s{{0,20}}{_NAME}"
    # The tokens that Gemma has for quotes, and the next key.
    rf"""|<(?:\|"\||escape)> ?, ?{_NAME}:"""
)
_CLOSER_AND_OPENER = rf"</{_NAME}>(?:\s|\]<\S{{1,20}}>\[){{0,40}}<{_NAME}>"
_QUOTE_TOKENS = ('<|"|>', "<escape>")
_LAST_CLOSER = re.compile(r"<(?:/([^<>\s]{1,100})|tool_call\|)>\s*\Z")
_CALL_TAG = re.compile(
    r"(?:.*\W)?(?:param(?:eter)?s?|arg_?value|arguments?|invoke|function|(?:function|tool)_(?:calls?|use))"
)
_TRACE = r"<(?:[/|]|escape>|tool_call\||[^<\n]{0,40}?(?:param|arg))"


def may_hold_markup(text: str) -> bool:
    """A quick test, which is true of every text in which the functions below find something."""
    return "<" in text and re.search(_TRACE, text) is not None


def find_stray_markup(text: str, own_names: tuple[str, ...]) -> str | None:
    """Find a token for quotes at either end, or a last tag that closes the call or the parameter.

    A closer whose opener is in the text too belongs to a document.
    """
    for token in _QUOTE_TOKENS:
        if text.startswith(token) or text.rstrip().endswith(token):
            return token
    if closer := _LAST_CLOSER.search(text):
        name = closer[1] or "tool_call"
        is_of_call = name in own_names or _CALL_TAG.fullmatch(name)
        if is_of_call and not re.search(rf"<\|?{re.escape(name)}[\s>=]", text):
            return closer[0].rstrip()
    return None


def find_tagged_names(text: str, own: str) -> Iterator[str]:
    """Yield the names that the value of the parameter `own` holds, tagged as in a call."""
    for tag in re.finditer(_NAMING_TAG, text):
        yield tag[tag.lastindex or 0]
    for tags in re.finditer(_CLOSER_AND_OPENER, text):
        if fold(tags[1]) in (fold(own), "parameter", "param"):
            # With its opener before it, the closer belongs to a document in the string.
            if not re.search(rf"<{re.escape(tags[1])}[\s>]", text[: tags.start()]):
                yield tags[2]
            return
