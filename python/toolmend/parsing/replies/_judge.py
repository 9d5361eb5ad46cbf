"""The one decision on a reply's text: calls to run, a fault to report, or an answer."""

import re
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from toolmend.errors import ParseError
from toolmend.parsing._arguments import MAX_LENGTH
from toolmend.parsing.replies._audit import (
    find_opening_call,
    find_translated_action,
    find_unread_call,
    may_hold_unread_call,
)
from toolmend.parsing.replies._doubts import Earlier, find_doubt, is_copied
from toolmend.parsing.replies._reply import (
    CALL_KINDS,
    WORD_KINDS,
    Action,
    FoundCall,
    IsTool,
    Reply,
    Segment,
    identify,
)
from toolmend.parsing.replies._scan import CALL_OPENERS, scan
from toolmend.parsing.replies._showing import split_reasoning

TextCalls = Literal["strict", "any", "off"]

# The languages of code blocks that hold no program. None stands for no block.
_DATA_LANGUAGES = {None, "", "json", "json5", "jsonc", "jsonl", "xml", "text", "txt", "plaintext"}
_BLOCK_OF_DATA = r"\s*```(?:json\w?|xml|ya?ml|te?xt|\w+_\w+|)\s*\n"
_ENDS_IN_WORDS = re.compile(r"(?:[^\W\d] [^\W\d]+|[.!?。！？])\Z")
_START_OF_ANOTHER = r"""[\s,;]*(?:<[\w|｜▁=:]*|[\[{]+["']?[\w.\\]*)\Z"""
_JOINT = r"[,;+&，、]"
# A line's label such as `[Tool call]` or `[Tool call:`, in any language, meant as a marker.
_LABEL = r"(?m)^\W{0,4}(?:[\[<【]|&lt;)(?:[^\n]{1,40}(?:[\]>】]|&gt;)[:：]?|[\w ]{1,40}[:：])\s*\Z"
# A reply of harmony's whose last message is commentary, which only announces a call.
_PREAMBLE = re.compile(
    r"(?s)(?=\s*(?:<\|(?:start|channel)\||to=|analysis[A-Z<]))"
    r".*(?:commentary<\|message\|>|assistantcommentary)"
    r"(?:(?!<\|message\|>|assistant(?:final|commentary)).)*\Z"
)
_LONG = 400


class Reading(NamedTuple):
    """What a reply holds. With neither calls nor an error, it is an answer."""

    calls: Sequence[FoundCall] = ()
    error: ParseError | None = None
    """Why nothing may run. `calls` is then empty."""
    lead_in: str = ""
    """Where native tools were on offer, the text before the first call, for the history."""
    action: Action | None = None
    """The first ReAct action as written, if it is meant, whether or not its input is readable."""
    doubtful: bool = False
    """Whether `error` only doubts that the calls were meant."""
    thought_calls: Sequence[FoundCall] = ()
    """Where native tools were on offer, the marked calls that end a reply of reasoning alone."""


_ANSWER = Reading()


def read_reply(
    text: str,
    *,
    is_tool: IsTool | None = None,
    text_calls: TextCalls = "strict",
    native: bool = False,
    cut_off: bool = False,
    is_destructive: IsTool | None = None,
    earlier: Earlier | None = None,
    unwrap: Callable[[FoundCall], FoundCall] | None = None,
) -> Reading:
    """Decides what in a reply is a call. It raises nothing: faults are in the reading.

    `is_tool` and `is_destructive` are asked of names as they were written. `native` means that the
    model had native tools on offer. `earlier` is read only if needed. `unwrap` gives the call that
    a call holds, if it holds one: that is the one to be judged.
    """
    if text_calls == "off":
        return _ANSWER
    if len(text) > MAX_LENGTH:
        return Reading(error=ParseError("The reply is longer than 16 MiB.", "limit", MAX_LENGTH))
    # A short reply is scanned faster than it is ruled out.
    may_be_plain = len(text) > _LONG and text[0] != "<" and not CALL_OPENERS.occurs_in(text)
    if may_be_plain and not (is_tool and (may_hold_unread_call(text) or _PREAMBLE.match(text))):
        return _ANSWER
    reply = scan(text, cut_off=cut_off, is_tool=is_tool)
    found = _count_calls(reply, native=native)
    may_end_in_thought = native and (reply.unclosed_blocks or (reply.has_reasoned and not found))
    if may_end_in_thought and (thought_calls := _find_thought_calls(reply)):
        doubt = _report_doubt("it stands at the end of reasoning", thought_calls[0].start)
        return Reading(error=doubt, doubtful=True, thought_calls=thought_calls)
    words = reply.list_words()
    if not found:
        return _judge_answer(reply, words, native=native)

    first, last = found[0], found[-1]
    lead_in = _cut_lead_in(reply, first.start)
    if last.end < len(text) and reply.sees(_START_OF_ANOTHER, last.end):
        return Reading((), reply.report_cut(), lead_in)
    if native and not any(_is_act(reply, each, words) for each in found):
        words_follow = words and words[-1].start > last.start
        if words_follow or last.fence not in _DATA_LANGUAGES:
            return _ANSWER

    calls: list[FoundCall] = []
    error = action = reason = None
    for segment in found:
        calls += segment.calls
        error, action = error or segment.error, action or segment.action
    if action or not (error and error.kind == "truncated"):
        meant = list(map(unwrap, calls)) if unwrap else calls
        if text_calls == "strict" and len(reply.segments) > len(found):
            reason = find_doubt(reply, found, earlier)
        if text_calls == "strict" and earlier and not reason:
            if is_copied(text, meant, earlier.read_results()):
                reason = "it repeats a call that stands in a tool's result"
            elif words and is_copied(text, meant, earlier.read_user_texts()):
                reason = "it repeats a call that stands in a user's message"
        if is_destructive and words and any(is_destructive(each.name) for each in meant):
            reason = reason or "what it does can't be undone, and there are words with it"
    if reason:
        return Reading((), _report_doubt(reason, first.start), lead_in, doubtful=True)
    if error:
        return Reading((), error, lead_in, action)
    if is_tool and words and (error := find_unread_call(reply, calls)):
        return Reading((), error, lead_in, doubtful=True)
    return Reading(calls, None, lead_in, action)


def find_marked_calls(text: str, is_tool: IsTool) -> list[FoundCall] | None:
    """Finds the unquoted marked calls outside reasoning; None if one of them can't be read."""
    if not CALL_OPENERS.occurs_in(text):
        return []
    reply = scan(text, is_tool=is_tool)
    words = reply.list_words()
    calls: list[FoundCall] = []
    for segment in reply.segments:
        if segment.kind == "marked" and _is_act(reply, segment, words):
            if segment.error:
                return None
            calls += segment.calls
    return calls


def read_closing_calls(reasoning: str, is_tool: IsTool) -> list[FoundCall]:
    """Reads the marked calls with which a text of reasoning ends, if all of them are whole."""
    calls: list[FoundCall] = []
    for segment in scan(reasoning, cut_off=True, is_tool=is_tool).segments:
        if segment.kind == "marked" and not segment.error:
            calls += segment.calls
        elif segment.kind != "filler":
            calls.clear()
    return calls


def _find_thought_calls(reply: Reply) -> list[FoundCall]:
    """Finds the marked calls that end a reply which is nothing but reasoning."""
    visible, reasoning = split_reasoning(reply.text)
    if visible:
        return []
    # The padding makes the calls' offsets count from the start of the reply.
    return read_closing_calls(" " * reply.text.rfind(reasoning) + reasoning, reply.knows)


def _count_calls(reply: Reply, *, native: bool) -> list[Segment]:
    """Gives the segments that count as calls, and makes words or filler of the others."""
    found = [each for each in reply.segments if each.kind in CALL_KINDS]
    if len(found) == 1 and found[0].kind != "unknown":
        return found
    kinds = {each.kind for each in found}
    if "unknown" in kinds and (reply.list_words() or (native and len(kinds) == 1)):
        for segment in found:
            if segment.kind == "unknown":
                segment.kind, segment.calls = "words", ()
    elif not found or (
        kinds == {"marked"} and len({each.form for each in found}) == 1 and not reply.list_words()
    ):
        return found
    _demote_restatements(reply)
    return [each for each in found if each.kind in CALL_KINDS]


def _is_act(reply: Reply, segment: Segment, words: list[Segment]) -> bool:
    """Whether calls are marked or labelled as such, and not shown in a code block amid words."""
    start = segment.start
    if segment.fence is not None and words and words[0].start < start < words[-1].start:
        return False
    return segment.kind == "marked" or bool(reply.find(_LABEL, start - 60, start))


def _cut_lead_in(reply: Reply, position: int) -> str:
    """Gives the text before the call at `position`, without the filler that goes with the call."""
    for each in reversed(reply.segments):
        if each.start < position and each.kind != "filler":
            return reply.text[: each.end].rstrip()
    return ""


def _judge_answer(reply: Reply, words: list[Segment], *, native: bool) -> Reading:
    """Passes a reply without calls as an answer, unless it holds one in an unknown format."""
    text = reply.text
    if not reply.is_tool:
        return _ANSWER
    if reply.sees(_BLOCK_OF_DATA, 0) and sum(each.kind != "filler" for each in reply.segments) == 1:
        # No words present this block as a quote, so it may be a call in an unknown format.
        reply.segments = words = [Segment("words", 0, len(text))]
    if _PREAMBLE.match(text):
        message = "Your reply ends in commentary. Send the tool call, or your final answer."
        return Reading(error=ParseError(message, "ambiguous", len(text)), doubtful=True)
    if error := find_translated_action(reply):
        return Reading(error=error, doubtful=True)
    error = find_unread_call(reply)
    if not error or (native and not reply.find(_LABEL, error.offset - 60, error.offset)):
        if _ENDS_IN_WORDS.search(text.rstrip()[-40:]):
            return _ANSWER
        if not error and len(words) == 1 and words[0].kind == "words":
            error = find_opening_call(reply, words[0])
    return Reading(error=error, doubtful=True) if error else _ANSWER


def _demote_restatements(reply: Reply) -> None:
    """Makes filler of each call that says another one again.

    Equal calls all count if they are in one list, are joined by a comma or the like, or are marked
    in one format and follow one another.
    """
    calls = [(each, call) for each in reply.segments for call in each.calls]
    # The format in which each marked call is first written.
    forms = {identify(call): each.form for each, call in calls[::-1] if each.kind == "marked"}
    given_arguments = {call.name for _, call in calls if call.arguments}
    seen: set[str] = set()
    row: set[str] = set()  # since the last words
    previous = None
    for segment in reply.segments:
        if segment.kind in WORD_KINDS:
            seen |= row
            previous, row = None, set()
        if not segment.calls or segment.error:
            continue
        is_joined = previous and reply.find(_JOINT, previous.end, segment.start)
        # As in "I'll use f()." before f(a=1).
        may_be_name = segment.kind == "bare" and not previous
        new = []
        for call in segment.calls:
            identity = identify(call)
            if segment.kind == "marked":
                is_restated = forms.get(identity, segment.form) != segment.form
            else:
                is_restated = identity in forms or (identity in row and not is_joined)
            is_name = may_be_name and not (call.arguments or call.positional)
            if not (is_restated or identity in seen or (is_name and call.name in given_arguments)):
                new.append(call)
        row.update(map(identify, new))
        previous, segment.calls = segment, new
        if not new:
            segment.kind = "filler"


def _report_doubt(reason: str, offset: int) -> ParseError:
    message = (
        f"It is unclear whether the tool call at character {offset} is meant to run: {reason}. "
        "If you meant it, send the calls alone, with no other text. If not, answer without them."
    )
    return ParseError(message, "ambiguous", offset)
