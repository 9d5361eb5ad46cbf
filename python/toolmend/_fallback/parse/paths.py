"""Windows paths written with single backslashes, inside a string's content."""

import re
from typing import NamedTuple

from toolmend._fallback.parse.lookahead import is_alphanumeric, run_end

_NAME = "0-9A-Za-z_.~%\x80-\U0010ffff-"
_IN_NAME = re.compile(f"[{_NAME}]+")
_WORD = re.compile(rf"[\\{_NAME}]*")
_PATH = re.compile(r"""[^"'`<>|*?/;&={\r\n]*""")
_SERVER = re.compile(r"\\\\(?:[0-9A-Za-z_.$-]{2,}|[?.])\\[0-9A-Za-z\x80-\U0010ffff]")
_FOLDER = re.compile(r"\\(?![bfnrt]|u[0-9a-fA-F]{4})[0-9A-Za-z\x80-\U0010ffff]")
_EXTENSION = re.compile(r"[^\\.]\.[A-Za-z]{1,4}\Z")


class Path(NamedTuple):
    start: int  # of its first backslash
    end: int
    anchored: bool  # it plainly begins there, so `\n` in it is not a line before it


def find_paths(content: str) -> list[Path]:
    paths = []
    word_end = 0
    at = content.find("\\")
    while at >= 0:
        path = None
        if follows_drive(content, at) or _starts_share(content, at):
            # The second backslash of a share may be followed by "?".
            path = Path(at, run_end(_PATH, content, at + 3 * content.startswith("\\\\?", at)), True)
        elif at >= word_end:
            word_end = run_end(_WORD, content, at)
            path = _relative_path(content, at, word_end)
        if path:
            paths.append(path)
        at = content.find("\\", path.end if path else at + 1 + content.startswith("\\\\", at))
    return paths


def ends_in_path(content: str) -> bool:
    paths = find_paths(content)
    return bool(paths) and paths[-1].end == len(content) and "\\\\" not in content[2:]


def follows_drive(content: str, at: int) -> bool:
    drive = content[at - 2] if at >= 2 and content[at - 1] == ":" else ""
    if not (drive.isascii() and drive.isalpha()):
        return False
    if at > 2 and is_alphanumeric(content[at - 3]) and not content.endswith("\\n", 0, at - 2):
        return False
    # In `for x in y:\n` and `Q:\nWhy`, the colon ends a line.
    escape, following = content[at + 1 : at + 2], content[at + 2 : at + 3]
    if escape == "n" and not "a" <= following <= "z":
        return False
    return at == 2 or drive.isupper() or escape not in ("n", "r", "t")


def _starts_share(content: str, at: int) -> bool:
    return (at == 0 or content[at - 1] in " \"'=(") and _SERVER.match(content, at) is not None


def name_start(content: str, end: int) -> int:
    while end > 0 and _IN_NAME.match(content[end - 1]):
        end -= 1
    return end


def name_end(content: str, start: int) -> int:
    return run_end(_IN_NAME, content, start)


def is_anchor(name: str) -> bool:
    """A first name that only a path has."""
    return name in (".", "..", "~") or (len(name) > 1 and name[0] == name[-1] == "%")


def has_extension(name: str) -> bool:
    return _EXTENSION.search(name[-6:]) is not None


def _relative_path(content: str, at: int, end: int) -> Path | None:
    start = name_start(content, at)
    head, rest = content[start:at], content[at:end]
    if not head or "\\\\" in rest or content.endswith("\\", 0, start):
        return None
    folders = len(_FOLDER.findall(rest))
    if is_anchor(head):
        return Path(at, end, True) if folders else None
    named = has_extension(rest) or rest.endswith("\\")
    return Path(at, end, start == 0) if folders + named >= 2 else None


def could_end_before(content: str, at: int) -> bool:
    r"""Whether the `\n` at an offset in a path reads as well as a line break after the path."""
    folder = content[content.rfind("\\", 0, at) + 1 : at]
    return (
        not "a" <= content[at + 2 : at + 3] <= "z"
        or folder.count(" ") >= 3
        or has_extension(folder)
        or (folder.endswith((" ", ",", ".")) and not folder.endswith("..") and folder != ".")
    )
