"""Refusals that take more than one call to see: equal calls in a reply, and replies in a loop."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby, islice

from toolmend._mend.calls import PlannedCall
from toolmend._mend.plan import NO_OUTPUT, Plan
from toolmend._mend.reading import load_reader, spell_call, spell_meaning
from toolmend._wire import Call, History, Part, Step, join_texts
from toolmend.errors import ParseError, StuckError, VetoError

REPEAT_NOTE = "You have made this call before, with this result. Try something else, or answer."

_MOST_IN_A_ROW = 3
_FIRST_NOTED = 3
_REFUSALS_BEFORE_RAISING = 2
_WINDOW = 32
"""How many replies a repeat is looked for in, beyond those that the limit needs."""
_EQUAL = (
    "This call equals an earlier one of your reply, so it was not run again. "
    "To do it once more, send it alone."
)
_STUCK = (
    "You keep making the same calls and getting the same results, so this one was not run. "
    "Do something else, or tell the user what is in the way."
)


def refuse_equal_calls(calls: Sequence[PlannedCall]) -> None:
    """Leaves one of the calls that restate one another, and of any long row of equal calls."""
    firsts: dict[str, Call] = {}
    for _, equal in groupby(calls, _identify):
        row = list(equal)
        for place, planned in enumerate(row):
            if _restates(planned, firsts) or (place and len(row) > _MOST_IN_A_ROW):
                planned.refuse(VetoError(_EQUAL))


def refuse_loop(plan: Plan) -> None:
    """Counts the repeats before a reply, and refuses it if it would be one too many."""
    limit, history = _find_limit(plan), plan.history
    if limit is None or (limit > 1 and _ends_in_news(history)):
        return
    steps = _list_steps(history, limit + _REFUSALS_BEFORE_RAISING + _WINDOW)
    plan.repeats = _count_repeats(steps)
    row = plan.repeats + 1
    if row >= limit and _spell_calls(plan.mend_turn().parts) in map(_spell_step, steps):
        for planned in plan.calls:
            planned.refuse(StuckError(_STUCK, row >= limit + _REFUSALS_BEFORE_RAISING))


def needs_repeat_note(plan: Plan, messages: list[object]) -> bool:
    """Whether the reply that these new messages hold is at least the third repeat in a row."""
    if plan.repeats + 1 < _FIRST_NOTED:
        return False
    newest = next(History(messages, plan.history.shape).read_steps())
    return _is_repeat(newest, _list_steps(plan.history, _WINDOW))


def _identify(planned: PlannedCall) -> object:
    """Returns what is equal for equal calls. A refused one equals no other."""
    return (planned.tool, bound.arguments) if (bound := planned.bound) else planned


def _restates(planned: PlannedCall, firsts: dict[str, Call]) -> bool:
    """Whether a call means what an earlier one does, and is destructive or is text in other words.

    A model that wants a thing done twice writes it twice alike. `firsts` collects the meanings.
    """
    call, bound = planned.call, planned.bound
    if bound is None or not (bound.tool.destructive or call.reply):
        return False
    first = firsts.setdefault(spell_meaning(planned), call)
    return first is not call and (bound.tool.destructive or spell_call(first) != spell_call(call))


def _find_limit(plan: Plan) -> int | None:
    """Returns the highest `max_repeats` of the reply's tools."""
    highest = 0
    for planned in plan.calls:
        own = planned.tool.max_repeats if planned.tool else ...
        if (limit := plan.policy.max_repeats if own is ... else own) is None:
            return None
        highest = max(highest, limit)
    return highest


def _ends_in_news(history: History) -> bool:
    """Whether the newest step is plainly no repeat. Results alone are quick to read."""
    step = next(history.read_steps())
    newest = next(_read_results(step), None)
    if step.has_user or newest is None:
        return True
    if _STUCK in newest or not step.results:
        return False
    recent = islice(history.read_results(), _WINDOW * len(step.results) * 2)
    return sum(newest in text for text in recent) < 2


def _list_steps(history: History, most: int) -> list[Step]:
    """Returns the steps since the user last spoke, newest first."""
    steps = []
    for step in islice(history.read_steps(), most):
        if step.has_user or not (step.results or step.notes):
            break
        steps.append(step)
    return steps


def _count_repeats(steps: list[Step]) -> int:
    """Returns how many of the newest steps are repeats."""
    for place, step in enumerate(steps):
        if not _is_repeat(step, islice(steps, place + 1, None)):
            return place
    return len(steps)


def _is_repeat(step: Step, earlier: Iterable[Step]) -> bool:
    """Whether the same calls got the same results before. One refused as a loop's is one too."""
    results = list(_read_results(step))
    if results and all(_STUCK in text for text in results):
        return True
    calls = None
    for other in earlier:
        if list(_read_results(other)) == results:
            calls = calls or _spell_step(step)
            if _spell_step(other) == calls:
                return True
    return False


def _read_results(step: Step) -> Iterator[str]:
    for text in [result.text for result in step.results] or step.notes:
        yield text.replace(f"\n({REPEAT_NOTE})", "").replace(NO_OUTPUT, "").strip()


def _spell_step(step: Step) -> list[str]:
    return _spell_calls(step.parts)


def _spell_calls(parts: Sequence[Part]) -> list[str]:
    """Spells a reply's calls, native or in its text. Without any, the text stands for them."""
    calls = [part for part in parts if type(part) is Call]
    text = join_texts(parts)
    with suppress(ParseError):
        calls = calls or [Call(found.name, found) for found in load_reader().find_calls(text)]
    return list(map(spell_call, calls)) or [text]
