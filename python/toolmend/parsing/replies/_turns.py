"""The parts of a reply that hold no calls: reasoning, answers, and made-up results or turns."""

import re

from toolmend.parsing import markers
from toolmend.parsing.replies._reply import Reply, Rule, skip
from toolmend.parsing.replies._segments import Kind, identity

# Before a call these hold reasoning. They aren't in the shared table, as an answer may use them.
_NOTES = "(?i:plan|analysis|reflection)>"
_OPENERS = [*markers.OPENER_PATTERNS, f"<{_NOTES}"]
_CLOSERS = [*markers.CLOSER_PATTERNS, f"</{_NOTES}"]
TAG = "|".join(_OPENERS + _CLOSERS)
_TAG = re.compile("|".join([*_OPENERS, *(f"{closer}()" for closer in _CLOSERS)]))
_MOST_UNCLOSED = 20
_NOTHING_MORE = re.compile(r"\s*\Z")
_IN_SENTENCE = re.compile(r"(?<=\w )\S{1,20} (?:tags?|tokens?|and|or|to)\b")
_STRIPPED_ANALYSIS = re.compile(
    r"analysis[A-Z].*?(?=assistant(?:commentary|analysis)? to=|\Z)", re.S
)
_MESSAGE_END = re.compile(r"<\|(?:end|return|eom|eot)\|>|(?=<\|(?:start|channel)\|>)|\Z")
# What is left of the next turn's header once a server has stripped its tokens.
_STRIPPED_HEADER = re.compile(r"\s*(?:assistant\r?\n|user\r?\n(?!\{))")
_LABEL_PREFIX = re.compile(r"[\s*#\[-]*")

_RESULTS = [
    r"<(?:\w{1,16}[:_])?(?:tool|function)_(?:response|result|output)s?(?::\w{1,16})?>",
    r"<observation>",
    r"<\|(?:tool_response\|?|observation\||im_start\|>tool|im_system\|)>?",
    r"<\|(?:start_header_id|header_start)\|>(?:ipython|tool)",
    r"<\|start\|>(?!assistant)",
    r"<[|｜]tool[▁_]outputs?[▁_]begin[|｜]>",
    r"<start_function_response>",
    r"<\|START_TOOL_RESULT\|>",
    r"\[TOOL_RESULTS?\]",
    r"```tool_(?:outputs?|result|response)",
]
_HEADER = r"<(?:\|(?:im_start\|>|start_header_id\|>|header_start\|>|turn>)|start_of_turn>)"
# Only others speak after these, so they are taken as a result is.
_RESULTS += [rf"{_HEADER}(?:user|system)", r"<[|｜](?:[Uu]ser|im_user)[|｜]>", r"\[INST\]"]
_TURN_TOKENS = [
    rf"{_HEADER}(?:assistant|model)",
    r"<[|｜](?:[Aa]ssistant|START_OF_TURN_TOKEN)[|｜]>",
]
# These may start a turn, but models write them between the calls of one turn too.
_LOOSE_HEADERS = [r"<\|im_start\|>assistant<\|end_header_id\|>", r"#(?<!##)## Response:"]
_TURN_LABELS = [
    r"A(?:ssistant|SSISTANT)\**:",
    r"#(?<!##)#{1,3} ?(?:Instructions?|Question|User|Human|Assistant)(?::|\r?\n)",
    r"Question\**:",
]
_RESULT_LABELS = [r"U(?:ser|SER)\**:", r"Human\**:"]
_RESULT_LABELS += [
    rf"{word}(?i:[ _](?:result|output|response))s?\**:" for word in ("Tool", "Function")
]


def stripped_analysis(reply: Reply) -> int:
    """Passes harmony's reasoning where a server stripped its tokens: `analysisWe need...`."""
    end = skip(_STRIPPED_ANALYSIS, reply.text, 0)
    return reply.add("reasoning", 0, end) if end else 0


def rest_end(reply: Reply, position: int, end: int) -> int:
    """`end`, unless a lone closer before it shows that all so far was reasoning."""
    text = reply.text
    tag = None if reply.has_reasoned else _TAG.search(text, position, end)
    if not tag or not tag.lastindex:
        return end
    # Within a line, the tag may as well be part of an argument.
    stands_out = text[tag.start() - 1] == "\n" or text.startswith(("\n", "\r", "<"), tag.end())
    return tag.start() if stands_out else end


def add_rest(reply: Reply, kind: Kind, start: int) -> int:
    """Gives the rest of the reply to one segment."""
    return reply.add(kind, start, rest_end(reply, start + 1, len(reply.text)))


def label_start(reply: Reply, position: int) -> int | None:
    """Where the Markdown before a label begins; None unless the label starts a line."""
    line = reply.line_before(position)
    return position - len(line) if _LABEL_PREFIX.fullmatch(line) else None


def result(reply: Reply, start: int, end: int) -> int:
    """Only the host gives results. What the model writes after its own call, it made up."""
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
        whole = segments[index]._replace(kind="open_reasoning", end=segments[first].start)
        segments[index:first] = [whole]
        reply.loose_header = None
    else:
        reply.retract(index, "reasoning", len(reply.text))


def _block(reply: Reply, opener: re.Match[str]) -> int:
    text, start = reply.text, opener.start()
    if reply.open_reasoning is not None or (start and _IN_SENTENCE.match(text, start)):
        return opener.end()
    closer = markers.closer_of(opener[0])
    # Past the limit the block is scanned instead, and ends at its closer all the same.
    end = text.find(closer[0], opener.end()) if reply.unclosed_blocks < _MOST_UNCLOSED else -1
    end = text.find(closer, end) if end >= 0 else end  # One character is found much faster.
    if end >= 0:
        reply.has_reasoned = True
        end += len(closer)
        # The blank line that templates put after it would cost a segment.
        return reply.add("reasoning", start, end + 2 if text[end : end + 2] == "\n\n" else end)
    reply.unclosed_blocks += 1
    reply.add("reasoning", start, opener.end())
    reply.open_reasoning = len(reply.segments) - 1
    return opener.end()


def _lone_closer(reply: Reply, closer: re.Match[str]) -> int:
    """Many chat templates open the block in the prompt, so the reply only closes it."""
    if _IN_SENTENCE.match(reply.text, closer.start()):
        return closer.end()
    if reply.has_reasoned and _NOTHING_MORE.match(reply.text, closer.end()):
        return reply.add("filler", *closer.span())
    reply.has_reasoned = True
    return reply.retract(reply.open_reasoning or 0, "reasoning", closer.end())


def _message(reply: Reply, header: re.Match[str]) -> int:
    """A message for the user or for the model itself, in which nothing is a call."""
    end = next(_MESSAGE_END.finditer(reply.text, header.end())).end()
    start = max(header.start() - 2 * header[0].startswith("="), reply.end)
    return reply.add("reasoning" if "=self" in header[0] else "quote", start, end)


def _result_token(reply: Reply, token: re.Match[str]) -> int:
    return (
        token.end()
        if _IN_SENTENCE.match(reply.text, token.start())
        else result(reply, *token.span())
    )


def _result_label(reply: Reply, label: re.Match[str]) -> int:
    start = label_start(reply, label.start())
    return label.end() if start is None else result(reply, start, label.end())


def _turn_token(reply: Reply, token: re.Match[str]) -> int:
    """Before any call, these may only repeat the prompt."""
    if reply.first_call is None:
        return token.end()
    return add_rest(reply, "next_turn", token.start())


def _loose_header(reply: Reply, header: re.Match[str]) -> int:
    if reply.first_call is None or reply.loose_header is not None:
        return header.end()
    reply.add("words", *header.span())
    reply.loose_header = len(reply.segments) - 1
    return header.end()


def close_turn(reply: Reply, index: int) -> None:
    """A loose header ends the reply, unless other calls follow, which may be meant as well."""
    earlier, later = reply.segments[:index], reply.segments[index:]
    made = {identity(call) for segment in earlier for call in segment.calls}
    later = [each for each in later if each.kind != "unknown" or each.calls]
    if not any(each.error or not made.issuperset(map(identity, each.calls)) for each in later):
        reply.retract(index, "next_turn", len(reply.text))


def after_calls(reply: Reply, end: int) -> int:
    """Where the scan goes on after calls that stop at `end`."""
    return add_rest(reply, "next_turn", end) if _STRIPPED_HEADER.match(reply.text, end) else end


def _turn_label(reply: Reply, label: re.Match[str]) -> int:
    start = None if reply.first_call is None else label_start(reply, label.start())
    return label.end() if start is None else add_rest(reply, "next_turn", start)


COMMONEST_RULE: Rule = ("<think>", _block)
"""`RULES` cover it too, but are tried after every format."""
RULES: list[Rule] = [
    # The opener that starts with a common letter is found by its sign instead.
    *((opener, _block) for opener in _OPENERS if not opener.startswith("to")),
    *((closer, _lone_closer) for closer in _CLOSERS),
    (r"=(?<=to=)(?:self|user|commentary|developer)<\|message\|>", _message),
    (r"<\|channel\|>final(?: ?<\|constrain\|>\w*)?<\|message\|>", _message),
    *((token, _result_token) for token in _RESULTS),
    *((label, _result_label) for label in _RESULT_LABELS),
    *((header, _loose_header) for header in _LOOSE_HEADERS),
    *((token, _turn_token) for token in _TURN_TOKENS),
    *((label, _turn_label) for label in _TURN_LABELS),
]
