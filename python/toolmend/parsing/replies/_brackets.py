"""Steps over bracketed text that is no call, or no readable one, without parsing it."""

import re

# Only on one line: an unmatched quote in prose must not hide the calls that follow it.
STRING = r""""[^"\\\n]*(?:\\.[^"\\\n]*)*"|'(?<!\w')[^'\\\n]*(?:\\.[^'\\\n]*)*'"""

STRINGS = rf"""\"\"\"[\s\S]*?\"\"\"|'''[\s\S]*?'''|{STRING}|\\["'\\]"""
_TOKEN = re.compile(
    rf"{STRINGS}|(?P<stop>\n[ \t\r]*\n(?![ \t])|```|<(?=[/|｜]|\w[\w:|]*[=> ])|\]<\]|◁"
    r"|\[(?=TOOL_|/?THINK|BEGIN )|\n\W{0,4}Action)|(?P<open>[(\[{])|(?P<close>[)\]}])"
)
_ITEM_TOKEN = re.compile(rf"{STRINGS}|(?P<open>[(\[{{])|(?P<close>[)\]}}])|(?P<comma>,)")


def closing(text: str, start: int) -> tuple[int, bool]:
    """Where the first bracket from `start` closes, or else its paragraph ends; and which."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if token.lastgroup == "stop":
            return max(token.start(), start + 1), False
        if token.lastgroup:
            depth += 1 if token.lastgroup == "open" else -1
            if depth <= 0:
                return token.end(), True
    return len(text), False


def items(text: str) -> list[str]:
    """A text split at the commas that are outside its strings and brackets."""
    found, start, depth = [], 0, 0
    for token in _ITEM_TOKEN.finditer(text):
        if token.lastgroup == "comma" and not depth:
            found.append(text[start : token.start()])
            start = token.end()
        depth += (token.lastgroup == "open") - (token.lastgroup == "close")
    return [*found, text[start:]]
