"""Text that is only shown: code blocks and programs, inline code, block quotes and comments."""

import re
from functools import lru_cache

from toolmend.parsing.replies import _turns as turns
from toolmend.parsing.replies._faults import unclear
from toolmend.parsing.replies._filler import filler_end
from toolmend.parsing.replies._formats import NAME
from toolmend.parsing.replies._reply import Fence, Reply, Rule, skip

_LANGUAGE = re.compile(r"[ \t]*(python(?=[a-z]\w*\()|[\w+#-]{1,20}(?=[ \t]*[\r\n\[{]| \w+[(=]))|")
_NO_LANGUAGE = re.compile("()")
_MAY_HOLD_CALLS = re.compile(
    rf"""\s*(?:(?:#|//)[^\n]*\n\s*){{0,20}}(?:\d+[.)] |- )?"""
    rf"""(?:[\[\]{{(<"'\\]|{NAME}(?: ?\(|\s*\{{)|\W{{0,4}}(?i:thought|action))"""
)
_INLINE = re.compile(r"``(?:[^`\n]|`(?!`)){1,2000}``|`[^`\n]{1,2000}`")
_REST_OF_LINE = re.compile(r"[^\n]*")
_NEAR_REST_OF_LINE = re.compile(r"[^\n`]{0,200}")
_INDENT = re.compile(r"\s*(?:(?:[-*]|\d+[.)]) +)?")
_OBJECT = re.compile(r"\s*\{")
_COMMENT_SIGN = re.compile(r"\s*(?:#|//)\s*")
_CODE_LINE = re.compile(
    r"""[ \t]*(?:(?:import|from)\ [\w.]+(?:\ import\ |\ as\ |,|\s*$)
    | (?:async\ )?(?:def|class|function)\ \w+[(:] | (?:const|let|var)\ \w+\s*[=;]
    | (?:if|elif|for|while|with)\b(?:.{0,200}[=(<>_].{0,200}|\ \w+\ in\ \w+):\s*$
    | (?:else|try|except|finally):\s*$ | >>>\  | File\ .+,\ line\ \d | .{0,200}\)\ ?\{\s*$)""",
    re.X,
)
_STATEMENT = re.compile(
    r"\s*(?:(?:const|let|var) )?[\w.\[\]]+ [-+]?= (?:await )?|\s+return |\s*(?:async )?def "
)
_JSON_CALL_ALONE = re.compile(r'<!--\s*\n\{(?=[^\n]*"arguments":)(?=[^\n]*"name":)[^\n]*\n\s*-->')
_CLOSER_OF = {"<!--": "-->", "<blockquote": "</blockquote>"}


def comment(reply: Reply, start: int) -> int | None:
    """Quotes the line of a marker that directly follows a comment sign; returns the line's end."""
    line = reply.line_before(start)
    return _quote_line(reply, start - len(line)) if _COMMENT_SIGN.fullmatch(line) else None


def in_program(reply: Reply, start: int) -> bool:
    """Whether the bare call at `start` is in a comment or a statement, or follows code."""
    earlier, _, line = reply.before(start).rpartition("\n")
    if line.strip():
        return bool(_COMMENT_SIGN.match(line) or _STATEMENT.fullmatch(line))
    return bool(_CODE_LINE.match(earlier.rstrip().rpartition("\n")[2]))


def _quote_line(reply: Reply, start: int) -> int:
    end = skip(_REST_OF_LINE, reply.text, start)
    return reply.add("quote", start, turns.rest_end(reply, start, end))


@lru_cache(maxsize=16)
def _closing(marker: str) -> re.Pattern[str]:
    return re.compile(rf"{marker}(?<!{marker[0]}{marker}){marker[0]}*[ \t\r]*(?=$|<[|｜/])", re.M)


def _fence(reply: Reply, fence: re.Match[str]) -> int:
    text, start, marker = reply.text, fence.start(), fence[0][:9]
    info = next(_LANGUAGE.finditer(text, fence.end()))
    if info[1] and "_" in info[1] and reply.knows(info[1]):
        info = next(_NO_LANGUAGE.finditer(text, fence.end()))  # The name belongs to a call.
    if (block := reply.fence) and marker.startswith(block.marker):
        _close(reply, block, start)
        if not info[1]:
            return reply.add("filler", start, fence.end())
    elif block:
        return fence.end()
    if reply.is_tool and _OBJECT.match(text, info.end()):
        name = reply.before(start).rstrip().rpartition("\n")[2].strip("`*: ")
        if name and " " not in name and reply.knows(name):
            return info.end()  # The audit reports a tool's name above a block of arguments.
    is_other_content = info[1] in ("diff", "patch") or not _MAY_HOLD_CALLS.match(text, info.end())
    if is_other_content and (closing := reply.search(_closing(marker), info.end())):
        return reply.add("quote", start, turns.rest_end(reply, start, closing.end()))
    reply.add("filler", start, info.end())
    reply.fence = Fence(marker, (info[1] or "").lower(), len(reply.segments))
    return info.end()


def _close(reply: Reply, block: Fence, position: int) -> None:
    """A block that holds more than calls and comments is a quote."""
    text = reply.text
    reply.advance(position)
    reply.fence = None
    for kind, start, end, *_ in reply.segments[block.first :]:
        if kind in ("words", "quote"):
            code = re.sub(r"(?:#|//)[^\n]*", "", text[start:end])
            if filler_end(code, 0, len(code)) < len(code):
                reply.retract(block.first, "quote", position)
                return


def _inline(reply: Reply, tick: re.Match[str]) -> int:
    """Inline code is a quote within a sentence, but not alone on its line or after a colon."""
    text, start = reply.text, tick.start()
    span = _INLINE.match(text, start)
    line = reply.line_before(start)
    if not span or line.count("`") % 2:
        return tick.end()
    line_end = skip(_NEAR_REST_OF_LINE, text, span.end())
    ends_line = filler_end(text, span.end(), line_end) == line_end
    is_apart = line.rstrip(" *").endswith((":", "：")) or filler_end(line, 0, len(line)) == len(
        line
    )
    return tick.end() if ends_line and is_apart else reply.add("quote", start, span.end())


def _element(reply: Reply, opener: re.Match[str]) -> int:
    """An HTML comment or block quote. One that is never closed counts as words."""
    closer = reply.search(re.compile(_CLOSER_OF[opener[0]]), opener.end())
    if not closer:
        return opener.end()
    start, end = opener.start(), turns.rest_end(reply, opener.end(), closer.end())
    if _JSON_CALL_ALONE.fullmatch(reply.text, start, end):
        # Some models write a comment's signs in place of the tags around a call that they mean.
        return reply.add_calls("bare", start, end, [], unclear("It stands in a comment", start))
    return reply.add("quote", start, end)


def _block_quote(reply: Reply, sign: re.Match[str]) -> int:
    line = reply.text[max(sign.start() - 20, 0) : sign.start()].rpartition("\n")[2]
    return _quote_line(reply, sign.start()) if _INDENT.fullmatch(line) else sign.end()


CALL_RULES: list[Rule] = [("<!--", _element)]
RULES: list[Rule] = [
    ("```+", _fence),
    ("~~~+", _fence),
    (r"`(?<![\w)\]}]`)`?(?=[^`\n]{0,400}?[<(\[{:=])", _inline),
    (r">(?<![^\s]>)(?!>>\w)", _block_quote),
    (r"<blockquote\b", _element),
]
