"""Turns plans into what a client gets, asking the model again where a plan refuses."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import replace

from toolmend._mend import Plan, PlannedCall, make_retry
from toolmend._wire import Call, Json, Turn, load_object, make_id
from toolmend.errors import ToolDefinitionError, VetoError
from toolmend.proxy._journal import Journal
from toolmend.proxy._request import Request
from toolmend.proxy._writer import Verdict

MAX_RETRIES = 2

_NOT_RUN = "This call was not run, since another was refused. Send it again with that one."
_MUST_CALL = "This request needs a call of a tool. Make it now."


async def judge_reply(
    request: Request, first: Turn, ask: Callable[[list[Json]], Awaitable[Turn]], journal: Journal
) -> Verdict:
    """Returns the calls or the answer that the model meant, or else its first reply's calls."""
    verdict = None
    try:
        verdict = await _settle(request, first, ask, journal)
    except Exception as error:
        journal.note_fault(error)
    verdict = verdict or Verdict(first.calls)
    calls: dict[str, Call] = {}
    for call in map(request.restore_namespace, verdict.calls):
        call_id = call.id if call.id and call.id not in calls else make_id()
        calls[call_id] = replace(call, id=call_id)
    return verdict._replace(calls=list(calls.values()))


async def _settle(
    request: Request, turn: Turn, ask: Callable[[list[Json]], Awaitable[Turn]], journal: Journal
) -> Verdict | None:
    messages, retries = request.messages, 0
    while plan := request.plan(turn, messages):
        if plan.answer is not None and request.needs_call and not plan.unanswered:
            plan.verdict = make_retry(turn, _MUST_CALL)
        if retries and plan.answer:
            return Verdict([], True, plan.answer)
        if not plan.calls:
            break
        refused = [each for each in plan.calls if each.error and not _is_foreign(each, request)]
        if not refused:
            return Verdict([_mend_call(each, journal) for each in plan.calls], True)
        if retries == MAX_RETRIES or plan.unanswered:
            break
        for each in refused:
            subject = each.tool.name if each.tool else "the reply"
            journal.note("asked again", f"{subject} ({type(each.error).__name__})", each.error)
        messages, retries = messages + _write_refusal(plan), retries + 1
        turn = await ask(messages)
    if retries:
        journal.note("sent as written", "asking again did not help")
    return None


def _is_foreign(planned: PlannedCall, request: Request) -> bool:
    """Whether a native call is of a tool whose schema the request doesn't give in a usable form."""
    call = planned.call
    is_unknown = call.namespace or call.name in request.reserved
    return bool(call.original and (is_unknown or isinstance(planned.error, ToolDefinitionError)))


def _write_refusal(plan: Plan) -> list[Json]:
    """Returns the refused turn and a result for each of its calls, none of which has run."""
    for planned in plan.calls:
        if not planned.error:
            planned.refuse(VetoError(_NOT_RUN))
    return plan.messages


def _mend_call(planned: PlannedCall, journal: Journal) -> Call:
    """Returns the call as it was bound. Arguments that needed nothing keep their text."""
    call = replace(planned.call, id=planned.id)
    if planned.error:
        return call
    mends = [repair.name for repair in planned.repairs]
    if call.reply:
        mends.insert(0, "call_in_text")
    text = call.dump_arguments()
    # Not ==, to which 1, 1.0 and True are the same.
    if call.reply or repr(load_object(text)) != repr(planned.arguments):
        call.arguments = json.dumps(planned.arguments, ensure_ascii=False)
    call.name = planned.tool_name
    if mends:
        journal.note("mended", f"{call.name} ({', '.join(dict.fromkeys(mends))})", text)
    return call
