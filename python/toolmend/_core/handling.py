"""A provider's response, or a paused history, from its plan to its outcome."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from toolmend._bind import Ending
from toolmend._core.execute import Approvals, execute_plan
from toolmend._core.outcome import Outcome, outcome_of
from toolmend._core.plan import Plan, Policy
from toolmend._core.turns import plan_turn, text_turn
from toolmend._providers import Json, read_response, results_in, unanswered
from toolmend._steps import Steps
from toolmend.errors import ResponseError

if TYPE_CHECKING:
    from toolmend._core.toolbox import Toolbox


def plan_response(
    toolbox: "Toolbox",
    response: Any,
    history: list[Any],
    ending: Ending | None,
    policy: Policy,
    approvals: Approvals | None,
) -> Plan:
    if isinstance(response, str):
        return plan_turn(toolbox, text_turn(response, ending), policy, history)
    if ending is not None:
        raise ValueError("ending is for a reply's text: a response says itself how it ended.")
    turn = read_response(response)
    if isinstance(turn, list):
        if resumed := plan_resumed(toolbox, turn, policy, approvals):
            return resumed
        raise ResponseError("These messages end with no call that waits for approval.")
    plan = plan_turn(toolbox, turn, policy, history)
    if any(planned.held for planned in plan.calls):
        resumed = plan_resumed(toolbox, history, policy)
        if resumed and _identities(resumed) <= _identities(plan):
            return resumed
    return plan


def plan_resumed(
    toolbox: "Toolbox", history: Sequence[Any], policy: Policy, approvals: Approvals | None = None
) -> Plan | None:
    """The plan for the calls that a paused history ends with, if it is one."""
    turn = unanswered(history)
    if turn is None or not any(
        call.id in (approvals or ()) or getattr(toolbox.find(call.name), "approval", False)
        for call in turn.calls
    ):
        return None
    plan = plan_turn(toolbox, turn, policy)
    plan.is_recorded = True
    return plan


def handle_response(
    toolbox: "Toolbox",
    response: Any,
    history: Any,
    context: Mapping[str, Any] | None,
    approvals: Any,
    options: Json,
) -> Steps[Outcome]:
    if not (approvals is None or isinstance(approvals, Mapping)):
        raise TypeError("approvals is a dict: {id: True} approves the call with that id.")
    plan = response
    if not isinstance(plan, Plan):
        ending = options.pop("ending", None)
        policy = Policy(
            options.pop("drop_undeclared", False),
            options.pop("null_is_absent", None),
            can_pause=True,
        )
        plan = plan_response(
            toolbox, response, history := list(history or ()), ending, policy, approvals
        )
        if approvals and not plan.is_recorded:
            # Some servers use an id again, and an earlier call's approval is not this one's.
            answered = {result.id for result in results_in(history)}
            approvals = {key: approvals[key] for key in approvals.keys() - answered}
    if options:
        raise TypeError(f"handle can't take {min(options)!r} here.")
    if plan.toolbox is not toolbox:
        raise ValueError("This plan is another toolbox's, which may allow other tools.")
    run = toolbox.new_run(toolbox, context)
    if plan.handlers.setdefault("now", run) is not run:  # in one step, so without a lock
        raise RuntimeError("This plan is being handled already, by another thread or task.")
    try:
        yield from execute_plan(plan, run, approvals)
        outcome = outcome_of(plan, plan.turn.provider)
        if outcome.pending and plan.turn.provider:
            # Handling this plan again adds only what is new.
            plan.calls = [planned for planned in plan.calls if planned.result is None]
            plan.is_recorded = True
        return outcome
    except BaseException as error:
        error.result = outcome_of(plan, plan.turn.provider)  # type: ignore[attr-defined]
        raise
    finally:
        plan.handlers.clear()


def _identities(plan: Plan) -> set[tuple[str, str, str]]:
    return {(each.id, each.tool_name, repr(each.snapshot())) for each in plan.calls}
