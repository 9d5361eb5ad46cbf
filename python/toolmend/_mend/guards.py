"""Refusals that take more than one call to see: equal calls in a reply, and replies in a loop."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby, islice

from toolmend._mend.calls import PlannedCall, spell
from toolmend._mend.plan import NO_OUTPUT, Plan
from toolmend._mend.reading import load_reader, spell_call
from toolmend._wire import Call, History, Part, Step, join_texts
from toolmend.errors import ParseError, StuckError, VetoError

REPEAT_NOTE = "You have made this call before, with this result. Try something else, or answer."

_MOST_IN_A_ROW = 3
_FIRST_NOTED = 3
_REFUSALS_BEFORE_RAISING = 2
_WINDOW = 64
"""How many replies a repeat is looked for in, beyond those that the limit needs."""
_STUCK = (
    "You keep making the same calls and getting the same results, so this one was not run. "
    "Do something else, or tell the user what is in the way."
)


def refuse_equal_calls(calls: Sequence[PlannedCall]) -> None:
    """Leaves one of a destructive tool's equal calls, and of any tool's long row of them."""
    seen: set[str] = set()
    for _, equal in groupby(calls, lambda c: (b.tool, b.arguments) if (b := c.bound) else id(c)):
        first, *later = equal
        if (bound := first.bound) is None:
            continue
        if bound.tool.destructive:
            if (spelling := spell(first.tool_name, bound.arguments)) in seen:
                later.append(first)
            seen.add(spelling)
        elif len(later) < _MOST_IN_A_ROW:
            continue
        for planned in later:
            message = "This call equals an earlier one of your reply, so it was not run again."
            planned.refuse(VetoError(f"{message} To do it once more, send it alone."))


def refuse_loop(plan: Plan) -> None:
    """Refuses a reply that would be one repeat too many."""
    limits = [planned.tool.max_repeats if planned.tool else ... for planned in plan.calls]
    given = [plan.policy.max_repeats if limit is ... else limit for limit in limits]
    if None in given:
        return
    limit = max(filter(None, given))
    steps = _list_steps(plan.history, limit + _REFUSALS_BEFORE_RAISING + _WINDOW)
    row = _count_repeats(steps)
    if row + 1 >= limit and _spell_calls(plan.mend_turn().parts) in map(_spell_step, steps):
        is_final = row + 1 >= limit + _REFUSALS_BEFORE_RAISING
        for planned in plan.calls:
            planned.refuse(StuckError(_STUCK, is_final))


def needs_repeat_note(plan: Plan, messages: list[object]) -> bool:
    """Whether the reply that these new messages hold is at least the third repeat in a row."""
    if not plan.history or all(p.tool and p.tool.max_repeats is None for p in plan.calls):
        return False
    steps = _list_steps(plan.history, _WINDOW)
    if plan.policy.max_repeats is None or _count_repeats(steps) + 1 < _FIRST_NOTED:
        return False
    newest = next(History(messages, plan.history.shape).read_steps())
    return _is_repeat(newest, steps)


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
    return 0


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
