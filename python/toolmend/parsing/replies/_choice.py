"""The calls to run, each once, although a reply may draft, restate, revise or take them back."""

import re

from toolmend.errors import ParseError
from toolmend.parsing._arguments import spelling
from toolmend.parsing.replies import _react as react
from toolmend.parsing.replies import _wording as wording
from toolmend.parsing.replies._reply import FoundCall, Passage, cut_short, skip, unclear

_SEPARATORS = re.compile(r"[\s,;]{0,20}")
_OWN_RESULT = re.compile(rf"^[ *#>\[-]{{0,8}}{react.RESULT_LABEL}", re.M)
_START_OF_ANOTHER = re.compile(r"""[\s,;]*(?:<[\w|｜▁=]*|[\[{]+["']?[\w.\\]*)\Z""")


def meant_calls(text: str, passages: list[Passage]) -> list[FoundCall]:
    """The calls in the passages of a reply. Raises ParseError if one is faulty or in doubt."""
    if not passages:
        return []
    if len(passages) > 1:
        passages = _without_repeats(_without_narration(text, passages))
    calls: list[FoundCall] = []
    end = 0
    for passage in passages:
        if passage.error:
            raise passage.error
        if passage.doubtful:
            raise _in_doubt(passage)
        if calls and passage.calls:
            _check_link(text[end : passage.start], passage)
        calls += passage.calls
        end = passage.end
    if end < len(text):
        if _START_OF_ANOTHER.match(text, end):
            raise cut_short(text)
        if not passages[-1].marked and wording.WITHDRAWAL.search(text, end):
            raise _in_doubt(passages[-1])
    return calls


def _without_narration(text: str, passages: list[Passage]) -> list[Passage]:
    """A model that marks its calls means no others, unless it left out one marker in a row."""
    if not any(passage.marked for passage in passages):
        return passages
    kept: list[Passage] = []
    for passage in passages:
        in_row = kept and skip(_SEPARATORS, text, kept[-1].end) == passage.start
        is_cut = kept and passage.error and passage.error.kind == "truncated"
        if passage.marked or in_row or is_cut:
            kept.append(passage)
    return kept


def _without_repeats(passages: list[Passage]) -> list[Passage]:
    """A call that is said again counts once, and where it is surest. Marked calls all count."""
    if passages[0].marked:
        return passages
    seen: set[str] = set()
    kept = []
    for passage in sorted(passages, key=lambda passage: passage.doubtful):
        new = [call for call in passage.calls if spelling(call[:2]) not in seen]
        seen.update(spelling(call[:2]) for call in new)
        if new or passage.error:
            kept.append(passage._replace(calls=new))
    return sorted(kept, key=lambda passage: passage.start)


def _check_link(between: str, passage: Passage) -> None:
    """Refuses calls that rest on a made-up result, or that may replace the ones before."""
    if _OWN_RESULT.search(between):
        raise unclear("It follows a result that no tool gave; wait for it", passage.start)
    is_alternative = not passage.marked and wording.ALTERNATIVE.search(between)
    if is_alternative or wording.CORRECTION.search(between):
        raise _in_doubt(passage)


def _in_doubt(passage: Passage) -> ParseError:
    message = (
        f"It is unclear whether the tool call at character {passage.start} is meant to run. "
        "Write only the calls to run, on lines of their own."
    )
    return ParseError(message, "ambiguous", passage.start)
