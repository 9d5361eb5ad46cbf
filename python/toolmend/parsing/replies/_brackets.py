"""Steps over bracketed text that is no call, or no readable one, without parsing it."""

import re

# Only on one line: an unmatched quote in prose must not hide the calls that follow it.
STRING = r""""[^"\\\n]*(?:\\.[^"\\\n]*)*"|'(?<!\w')[^'\\\n]*(?:\\.[^'\\\n]*)*'"""

_TOKEN = re.compile(
    rf"""\"\"\"[\s\S]*?\"\"\"|'''[\s\S]*?'''|{STRING}|\\["'\\]"""
    r"|(?P<open>[(\[{])(?!TOOL_CALLS|/THINK)|(?P<close>[)\]}])"
    r"|(?P<stop>\n[ \t\r]*\n(?![ \t])|```|<[/|｜]|<(?:tool|func|think)|\[(?=[T/])|\n\W{0,4}Action)"
)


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
