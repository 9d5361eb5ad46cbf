"""The parts of a reply that hold no calls: reasoning, made-up results or turns, and quotes."""

import re

from toolmend._markers import (
    CLOSER_PATTERNS,
    OPENER_PATTERNS,
    VENDOR_PREFIX,
    VENDOR_SUFFIX,
    closer_of,
)
from toolmend.parsing.replies._formats import NAME
from toolmend.parsing.replies._reply import (
    WORD_KINDS,
    Fence,
    Kind,
    Reply,
    Rules,
    Segment,
    at_line_start,
    identify,
    is_filler,
    report_unclear,
)

# Before a call these hold reasoning. They aren't in the shared table, as an answer may use them.
_NOTES = "(?i:plan|analysis|reflection)>"
_OPENERS = [*OPENER_PATTERNS, f"<{_NOTES}"]
_CLOSERS = [*CLOSER_PATTERNS, f"</{_NOTES}"]
TAG = "|".join(_OPENERS + _CLOSERS)
_TAG = "|".join([*_OPENERS, *(f"{closer}()" for closer in _CLOSERS)])
_MOST_UNCLOSED = 20
_BLANK_LINE = r"\n\n"  # Templates put it after reasoning, where it would cost a segment.
_NOTHING_MORE = r"\s*\Z"
_IN_SENTENCE = r"(?<=\w )\S{1,20} (?:tags?|tokens?|and|or|to)\b"
# Harmony's reasoning once a server has stripped its tokens: `analysisWe need...`.
STRIPPED_ANALYSIS = r"(?s)analysis[A-Z].*?(?=assistant(?:commentary|analysis)? to=|\Z)"
_MESSAGE_END = r"<\|(?:end|return|eom|eot)\|>|(?=<\|(?:start|channel)\|>)|\Z"
# What is left of the next turn's header once a server has stripped its tokens.
STRIPPED_HEADER = r"\s*(?:assistant\r?\n|user\r?\n(?!\{))"
_LABEL_PREFIX = r"[\s*#\[-]*"

_HEADER = r"<(?:\|(?:im_start\|>|start_header_id\|>|header_start\|>|turn>)|start_of_turn>)"
_RESULT_TAG = (
    f"<(?:{VENDOR_PREFIX}(?:tool|function)_(?:response|result|output)s?{VENDOR_SUFFIX}>"
    r"|observation>|start_function_response>"
    r"|\|(?:tool_response\|?|observation\||im_start\|>tool|im_system\|)>?"
    r"|\|(?:start_header_id|header_start)\|>(?:ipython|tool)"
    r"|\|start\|>(?!assistant)|\|START_TOOL_RESULT\|>"
    r"|[|｜]tool[▁_]outputs?[▁_]begin[|｜]>)"
)
_RESULT_TOKENS = (
    _RESULT_TAG,
    r"\[(?:TOOL_RESULTS?|INST)\]",
    r"```tool_(?:outputs?|result|response)",
    # Only others speak after these, so they are taken as a result is.
    rf"{_HEADER}(?:user|system)",
    r"<[|｜](?:[Uu]ser|im_user)[|｜]>",
)
_RESULT_LABELS = (
    r"U(?:ser|SER)\**:",
    r"Human\**:",
    r"Tool(?i:[ _](?:result|output|response))s?\**:",
    r"Function(?i:[ _](?:result|output|response))s?\**:",
)
_TURN_LABELS = (
    r"A(?:ssistant|SSISTANT)\**:",
    r"#(?<!##)#{1,3} ?(?:Instructions?|Question|User|Human|Assistant)(?::|\r?\n)",
    r"Question\**:",
)

_LANGUAGE = r"[ \t]*(python(?=[a-z]\w*\()|[\w+#-]{1,20}(?=[ \t]*[\r\n\[{]| \w+[(=]))"
_MAY_HOLD_CALLS = (
    rf"""\s*(?:(?:#|//)[^\n]*\n\s*){{0,20}}(?:\d+[.)] |- )?"""
    rf"""(?:[\[\]{{(<"'\\]|{NAME}(?: ?\(|\s*\{{)|\W{{0,4}}(?i:thought|action))"""
)
_INLINE = r"``(?:[^`\n]|`(?!`)){1,2000}``|`[^`\n]{1,2000}`"
_REST_OF_LINE = r"[^\n]*"
_NEAR_REST_OF_LINE = r"[^\n`]{0,200}"
_INDENT = re.compile(r"\s*(?:(?:[-*]|\d+[.)]) +)?")
_OBJECT = r"\s*\{"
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
_JSON_CALL_ALONE = r'<!--\s*\n\{(?=[^\n]*"arguments":)(?=[^\n]*"name":)[^\n]*\n\s*-->\Z'
_CLOSER_OF = {"<!--": "-->", "<blockquote": "</blockquote>"}


def stop_at_closer(reply: Reply, position: int, end: int) -> int:
    """Gives `end`, unless a lone closer before it shows that all so far was reasoning."""
    text = reply.text
    tag = not reply.has_reasoned and reply.find(_TAG, position, end)
    if not tag or not tag.lastindex:
        return end
    # Within a line, the tag may as well be part of an argument.
    stands_out = text[tag.start() - 1] == "\n" or text.startswith(("\n", "\r", "<"), tag.end())
    return tag.start() if stands_out else end


def add_rest(reply: Reply, kind: Kind, start: int) -> int:
    """Gives the rest of the reply to one segment."""
    return reply.add(kind, start, stop_at_closer(reply, start + 1, len(reply.text)))


def add_result(reply: Reply, start: int, end: int) -> int:
    """Adds a result, which only the host can give. After a call, all that follows is made up."""
    if reply.first_call is None:
        return reply.add("invented", start, end)
    return add_rest(reply, "invented", start)


def close_reasoning(reply: Reply, index: int) -> None:
    """Settles reasoning that was never closed. Only marked calls at its very end stay calls."""
    segments = reply.segments
    first = len(segments)
    while first > index and segments[first - 1].kind in ("marked", "filler"):
        first -= 1
    if any(segment.kind == "marked" for segment in segments[first:]):
        whole = Segment("open_reasoning", segments[index].start, segments[first].start)
        segments[index:first] = [whole]
        reply.loose_header = None
    else:
        reply.retract(index, "reasoning", len(reply.text))


def at_reasoning(reply: Reply, start: int, end: int) -> int:
    """Adds a block of reasoning, or notes that it is never closed."""
    text = reply.text
    if reply.open_reasoning is not None or reply.sees(_IN_SENTENCE, start):
        return end
    closer = closer_of(text[start:end])
    # Past the limit the block is scanned instead, and ends at its closer all the same.
    if reply.unclosed_blocks < _MOST_UNCLOSED:
        # One character is found much faster than several.
        found = text.find(closer, text.find(closer[0], end))
        if found >= 0:
            reply.has_reasoned = True
            return reply.add("reasoning", start, reply.skip(_BLANK_LINE, found + len(closer)))
    reply.unclosed_blocks += 1
    reply.add("reasoning", start, end)
    reply.open_reasoning = len(reply.segments) - 1
    return end


def _at_lone_closer(reply: Reply, start: int, end: int) -> int:
    """Makes all so far reasoning: many chat templates open the block in the prompt."""
    if reply.sees(_IN_SENTENCE, start):
        return end
    if reply.has_reasoned and reply.sees(_NOTHING_MORE, end):
        return reply.add("filler", start, end)
    reply.has_reasoned = True
    return reply.retract(reply.open_reasoning or 0, "reasoning", end)


def _at_message(reply: Reply, start: int, end: int) -> int:
    """Adds a message for the user or for the model itself, in which nothing is a call."""
    header = reply.text[start:end]
    if header.startswith("="):
        start -= len("to")
    end = next(reply.find_all(_MESSAGE_END, end)).end()
    return reply.add("reasoning" if "=self" in header else "quote", start, end)


def _at_result_token(reply: Reply, start: int, end: int) -> int:
    return end if reply.sees(_IN_SENTENCE, start) else add_result(reply, start, end)


def _at_turn_token(reply: Reply, start: int, end: int) -> int:
    """Ends the reply at the header of a turn. Before any call, it may only repeat the prompt."""
    return end if reply.first_call is None else add_rest(reply, "next_turn", start)


def _at_loose_header(reply: Reply, start: int, end: int) -> int:
    if reply.first_call is not None and reply.loose_header is None:
        reply.add("words", start, end)
        reply.loose_header = len(reply.segments) - 1
    return end


def close_turn(reply: Reply, index: int) -> None:
    """Ends the reply at a loose header, unless other calls follow, which may be meant as well."""
    earlier, later = reply.segments[:index], reply.segments[index:]
    made = {identify(call) for segment in earlier for call in segment.calls}
    later = [each for each in later if each.kind != "unknown" or each.calls]
    if not any(each.error or not made.issuperset(map(identify, each.calls)) for each in later):
        reply.retract(index, "next_turn", len(reply.text))


def quote_comment(reply: Reply, start: int) -> int | None:
    """Quotes the line of a marker that directly follows a comment sign; returns the line's end."""
    line = reply.get_line_before(start)
    return _quote_line(reply, start - len(line)) if _COMMENT_SIGN.fullmatch(line) else None


def is_in_program(reply: Reply, start: int) -> bool:
    """Whether the bare call at `start` is in a comment or a statement, or follows code."""
    earlier, _, line = reply.get_text_before(start).rpartition("\n")
    if line.strip():
        return bool(_COMMENT_SIGN.match(line) or _STATEMENT.fullmatch(line))
    return bool(_CODE_LINE.match(earlier.rstrip().rpartition("\n")[2]))


def _quote_line(reply: Reply, start: int) -> int:
    end = reply.skip(_REST_OF_LINE, start)
    return reply.add("quote", start, stop_at_closer(reply, start, end))


def _at_fence(reply: Reply, start: int, end: int) -> int:
    """Opens or closes a code block. One that can hold no calls is quoted at once."""
    text = reply.text
    marker = text[start:end][:9]
    body = reply.skip(_LANGUAGE, end)
    language = text[end:body].strip()
    if "_" in language and reply.knows(language):
        body, language = end, ""  # The name belongs to a call.
    if (block := reply.fence) and marker.startswith(block.marker):
        _close_fence(reply, block, start)
        if not language:
            return reply.add("filler", start, end)
    elif block:
        return end
    if reply.sees(_OBJECT, body):
        name = reply.get_text_before(start).rstrip().rpartition("\n")[2].strip("`*: ")
        if name and " " not in name and reply.knows(name):
            return body  # The audit reports a tool's name above a block of arguments.
    is_other_content = language in ("diff", "patch") or not reply.sees(_MAY_HOLD_CALLS, body)
    closer = rf"(?m){marker}(?<!{marker[0]}{marker}){marker[0]}*[ \t\r]*(?=$|<[|｜/])"
    if is_other_content and (closing := reply.find_later(closer, body)):
        return reply.add("quote", start, stop_at_closer(reply, start, closing.end()))
    reply.add("filler", start, body)
    reply.fence = Fence(marker, language.lower(), len(reply.segments))
    return body


def _close_fence(reply: Reply, block: Fence, position: int) -> None:
    """Closes a code block, which is a quote if it holds more than calls and comments."""
    reply.advance(position)
    reply.fence = None
    for segment in reply.segments[block.first :]:
        code = reply.text[segment.start : segment.end]
        if segment.kind in WORD_KINDS and not is_filler(re.sub(r"(?:#|//)[^\n]*", "", code)):
            reply.retract(block.first, "quote", position)
            return


def _at_inline_code(reply: Reply, start: int, end: int) -> int:
    """Quotes inline code within a sentence, but not alone on its line or after a colon."""
    span = reply.sees(_INLINE, start)
    line = reply.get_line_before(start)
    if not span or line.count("`") % 2:
        return end
    is_apart = line.rstrip(" *").endswith((":", "：")) or is_filler(line)
    if is_apart and is_filler(reply.text[span.end() : reply.skip(_NEAR_REST_OF_LINE, span.end())]):
        return end
    return reply.add("quote", start, span.end())


def at_html_quote(reply: Reply, start: int, end: int) -> int:
    """Quotes an HTML comment or block quote. One that is never closed counts as words."""
    closer = reply.find_later(_CLOSER_OF[reply.text[start:end]], end)
    if not closer:
        return end
    end = stop_at_closer(reply, end, closer.end())
    if reply.sees(_JSON_CALL_ALONE, start, end):
        # Some models write a comment's signs in place of the tags around a call that they mean.
        return reply.add("bare", start, end, [], report_unclear("It stands in a comment", start))
    return reply.add("quote", start, end)


def _at_block_quote(reply: Reply, start: int, end: int) -> int:
    line = reply.text[max(start - 20, 0) : start].rpartition("\n")[2]
    return _quote_line(reply, start) if _INDENT.fullmatch(line) else end


RULES: Rules = {
    # The opener that starts with a common letter is found by its sign instead.
    **{opener: at_reasoning for opener in _OPENERS if not opener.startswith("to")},
    **dict.fromkeys(_CLOSERS, _at_lone_closer),
    r"=(?<=to=)(?:self|user|commentary|developer)<\|message\|>": _at_message,
    r"<\|channel\|>final(?: ?<\|constrain\|>\w*)?<\|message\|>": _at_message,
    **dict.fromkeys(_RESULT_TOKENS, _at_result_token),
    **dict.fromkeys(_RESULT_LABELS, at_line_start(add_result, _LABEL_PREFIX)),
    # These may start a turn, but models write them between the calls of one turn too.
    r"<\|im_start\|>assistant<\|end_header_id\|>": _at_loose_header,
    r"#(?<!##)## Response:": _at_loose_header,
    rf"{_HEADER}(?:assistant|model)": _at_turn_token,
    r"<[|｜](?:[Aa]ssistant|START_OF_TURN_TOKEN)[|｜]>": _at_turn_token,
    **dict.fromkeys(_TURN_LABELS, at_line_start(_at_turn_token, _LABEL_PREFIX)),
    "```+": _at_fence,
    "~~~+": _at_fence,
    r"`(?<![\w)\]}]`)`?(?=[^`\n]{0,400}?[<(\[{:=])": _at_inline_code,
    r">(?<![^\s]>)(?!>>\w)": _at_block_quote,
    r"<blockquote\b": at_html_quote,
}
