"""Makes the plan of a turn, or of the paused turn that a history ends with."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from toolmend._mend.calls import KEY_MARK, PlannedCall, digest, plan_call
from toolmend._mend.guards import refuse_equal_calls, refuse_loop
from toolmend._mend.plan import REFUSAL_KEY, Calls, Plan
from toolmend._mend.policy import Policy
from toolmend._mend.reading import read_turn, spell_call
from toolmend._mend.wrappers import BUNDLE_NAMES, unbundle_calls
from toolmend._tools import Catalogue
from toolmend._wire import WHOLE, Call, History, Part, Turn, join_texts, make_id
from toolmend.errors import VetoError

Approvals = Mapping[str, bool | str]


def plan_turn(catalogue: Catalogue, turn: Turn, policy: Policy, history: History) -> Plan:
    """Checks every call of a turn, before the first one runs. `history` gives the shape."""
    turn, verdict = read_turn(catalogue, turn, policy, history)
    if verdict is not None:
        plan = Plan(verdict, turn, history, catalogue, policy)
    else:
        turn = list_distinct_calls(catalogue, turn)
        is_whole = turn.ending in WHOLE and not policy.stop_sequences
        calls = []
        for part in turn.parts:
            if type(part) is Call:
                calls.append(plan_call(catalogue, part, "complete" if is_whole else None, policy))
        plan = Plan(Calls(calls), turn, history, catalogue, policy)
        if len(calls) > 1:
            refuse_equal_calls(calls)
        _give_ids(plan)
    if plan.calls and history:
        refuse_loop(plan)
    return plan


def plan_resumed(
    catalogue: Catalogue, history: History, policy: Policy, approvals: Approvals | None = None
) -> Plan | None:
    """Returns the plan of the calls that a paused history ends with, if it is one."""
    steps = history.read_steps()
    step = next(steps, None)
    if step is None or step.has_user or not (waiting := step.list_open_calls()):
        return None
    policy = policy._replace(exact_names=True)
    calls = [plan_call(catalogue, call, None, policy) for call in waiting]
    named = {read_sent_id(key) for key in approvals or ()}
    if not any(c.call.id in named or (c.tool and c.tool.approval) for c in calls):
        return None
    earlier = [call for each in steps for call in each.calls]
    for planned in calls:
        match planned.call.arguments:
            case {**arguments} if arguments.keys() == {REFUSAL_KEY}:
                planned.refuse(VetoError(str(arguments[REFUSAL_KEY])))
        _name_resumed(planned, [call for call in earlier if call.id == planned.call.id], approvals)
    refuse_equal_calls(calls)
    return Plan(Calls(calls), Turn([*waiting]), history, catalogue, policy, is_recorded=True)


def list_distinct_calls(catalogue: Catalogue, turn: Turn) -> Turn:
    """Returns the turn with bundles unpacked and doubles gone.

    Entries with one id, name and arguments are one call.
    """
    parts: list[Part] = []
    first_by_id: dict[str | None, Call] = {}
    spellings: set[tuple[str, str]] = set()
    for part in turn.parts:
        if type(part) is not Call:
            parts.append(part)
        elif part.name in BUNDLE_NAMES and not (part.fault or catalogue.get(part.name)):
            inner = unbundle_calls(part)
            parts += [replace(inner[0], original=part.original), *inner[1:]]
        elif not part.id or (first := first_by_id.setdefault(part.id, part)) is part:
            parts.append(part)
        else:
            spellings.add((part.id, spell_call(first)))
            if (spelling := (part.id, spell_call(part))) not in spellings:
                parts.append(part)
                spellings.add(spelling)
    return turn.replace_parts(parts)


def read_sent_id(approval_id: str) -> str:
    """Returns the id that a held call has in the messages."""
    return str(approval_id).rpartition(KEY_MARK)[0] or approval_id


def _give_ids(plan: Plan) -> None:
    """Gives each call an id that no other call of the conversation has."""
    history, is_paused = plan.history, plan.is_paused
    taken: set[Any] = set(history.shape.list_ids(history.messages)) if history else set()
    for place, planned in enumerate(plan.calls):
        while not planned.sent_id or planned.sent_id in taken:
            planned.sent_id = _make_lasting_id(plan, place, planned) if is_paused else make_id()
        taken.add(planned.sent_id)
        if is_paused:
            planned.call.id = planned.sent_id  # Resuming goes by it, even where ids are optional.
            planned.name_approval()


def _make_lasting_id(plan: Plan, place: int, planned: PlannedCall) -> str:
    """Returns an id that is the same if this reply is planned again, and no later reply's."""
    said = [join_texts(step.parts) for step in plan.history.read_steps() if step.parts]
    reply = (plan.turn.response or {}).get("id"), said
    return digest(reply, place, planned.sent_id, spell_call(planned.call))[:9]


def _name_resumed(planned: PlannedCall, namesakes: list[Call], approvals: Approvals | None) -> None:
    """Gives a recorded call its approval id. `namesakes` are earlier calls with its own id."""
    if not planned.held:
        return
    if not namesakes and planned.sent_id in (approvals or ()):
        # Version 1 of a paused run had no other id, and here this one can mean no other call.
        planned.approval_id = planned.sent_id
        return
    planned.name_approval()
    # An equal call that had this id before has used up its approval.
    spelling = spell_call(planned.call)
    planned.approval_id = planned.id + "+" * sum(spell_call(c) == spelling for c in namesakes)
