"""Decides what in a turn is a call, and which calls are whole, and so makes its plan."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from toolmend._bind import Ending, is_cut_off
from toolmend._core.plan import Plan, PlannedCall, Policy, plan_call, refused
from toolmend._providers import Call, Turn, as_json, new_id, results_in, text_of
from toolmend.errors import ParseError
from toolmend.parsing import read_arguments

if TYPE_CHECKING:
    from toolmend._core.toolbox import Toolbox
    from toolmend.parsing.replies import Reading

RESULT_HEADING = "Result of "
"""Starts each result that is sent to a model without native tools."""

_IF_ANSWER = "If it was your answer, give it again."
_PARALLEL = ("multi_tool_use.parallel", "multi_tool_use_parallel")


def plan_turn(toolbox: "Toolbox", turn: Turn, policy: Policy, history: Sequence[Any] = ()) -> Plan:
    """Every call is checked before the first one runs."""
    plan, calls = read_turn(toolbox, turn, policy, history)
    is_complete = turn.ending == "complete" and not policy.stop_sequences
    ending: Ending | None = "complete" if is_complete else None
    plan.calls += (plan_call(toolbox, call, ending, policy) for call in calls)
    if calls and not calls[-1].whole and turn.ending != "cut_off":
        reason = f"The reply ended for an unknown reason ({turn.finish_reason!s:.50})"
        message = f"{reason}, so its last call may be unfinished and was not run. Send it again."
        plan.calls[-1].refuse(ParseError(message, "truncated", 0))
    if any(planned.held for planned in plan.calls):
        _give_lasting_ids(plan)
    return plan


def read_turn(
    toolbox: "Toolbox", turn: Turn, policy: Policy, history: Sequence[Any] = ()
) -> tuple[Plan, list[Call]]:
    """Decides what is a call: a plan with the turn's answer or fault, and the unbound calls."""
    plan = Plan([], None, turn, toolbox, policy, turn.message.get("content"))
    how, written = turn.ending, turn.calls
    if how in ("failed", "filtered"):
        return _broken_off(plan), []
    if not written:
        written = _calls_in_text(plan, history, cut_off=how in ("cut_off", "unknown"))
    elif how in ("cut_off", "unknown") or (
        turn.response_id and not how and not written[-1].arguments
    ):
        written = [*written[:-1], replace(written[-1], whole=False)]
    calls = _distinct([each for call in written for each in _unbundled(toolbox, call)])
    if policy.first_call_only and calls:
        calls, plan.skipped = calls[:1], len(calls) - 1
    if calls or plan.calls or how == "paused":
        return plan, calls
    if turn.finish_reason in ("tool_calls", "tool_use") and not turn.text.strip():
        _refuse_whole(plan, ParseError("The reply holds no call. Send it again.", "no_object", 0))
    else:
        plan.answer = turn.text
    return plan, calls


def text_turn(text: str, ending: Ending | None) -> Turn:
    """The reply of a model that had no native tools."""
    return Turn(
        {"role": "assistant", "content": text}, (), "length" if is_cut_off(ending) else ending
    )


@cache
def _reader() -> "Callable[..., Reading]":
    from toolmend.parsing.replies import read_reply  # Slow to load, and native calls do without it.

    return read_reply


def _calls_in_text(plan: Plan, history: Sequence[Any], *, cut_off: bool) -> list[Call]:
    turn, text = plan.turn, plan.turn.text
    is_native = turn.provider is not None
    if not text or (is_native and not len(plan.toolbox)):
        return []
    reading = _reader()(
        text,
        is_tool=lambda name: name in _PARALLEL or plan.toolbox.find(name) is not None,
        text_calls=plan.policy.text_calls or plan.toolbox.text_calls,
        native=is_native,
        cut_off=cut_off,
        earlier=_Earlier(history) if history else None,
    )
    plan.action = reading.action
    if (error := reading.error) is None:
        if reading.calls and is_native:
            plan.content = reading.lead_in or None
        # A call that was cut off where it could have ended shows no sign of it.
        limit = len(text.rstrip()) if cut_off else len(text) + 1
        calls = [Call(found.name, found, reply=text) for found in reading.calls]
        if calls and reading.calls[-1].end >= limit:
            calls[-1].whole = False
        return calls
    if not (cut_off or reading.doubtful) and (call := _action_without_input(plan)):
        return [call]
    message = f"No tool was run. {error}"
    if is_native and reading.doubtful:
        if history and text_of(as_json(history[-1])).endswith(_IF_ANSWER):
            return []  # The model was asked once, and a repeat is its answer.
        message, plan.is_doubtful = f"{message} {_IF_ANSWER}", True
    if is_native and cut_off:
        plan.content = reading.lead_in  # Some servers fail on half a call in the history.
    _refuse_whole(plan, ParseError(message, error.kind, error.offset))
    return []


def _action_without_input(plan: Plan) -> Call | None:
    """A reply that ends at "Action Input:" may be cut off, unless the tool takes nothing."""
    action = plan.action
    if action is None or action.input or plan.turn.text[action.end :].strip():
        return None
    tool = plan.toolbox.find(action.name)
    takes_nothing = tool and not (tool.contract.shape.fields or tool.contract.shape.is_open)
    return Call(action.name, "") if takes_nothing else None


def _broken_off(plan: Plan) -> Plan:
    turn = plan.turn
    if turn.ending == "filtered" and not turn.calls:
        plan.answer = turn.message.get("refusal") or turn.text
        return plan
    message = (
        f"The reply broke off ({turn.finish_reason!s:.50}), so no tool was run. Send it again."
    )
    calls = _distinct([replace(call, whole=False) for call in turn.calls])
    plan.calls += (refused(plan.toolbox, c, ParseError(message, "truncated", 0)) for c in calls)
    if not calls:
        _refuse_whole(plan, ParseError(message, "truncated", 0))
        plan.content = None
    return plan


def _refuse_whole(plan: Plan, error: ParseError) -> None:
    plan.calls.append(PlannedCall(new_id(), "", Call("", plan.turn.text), error=error))
    plan.is_unreadable = True


class _Earlier:
    def __init__(self, history: Sequence[Any]) -> None:
        self._history = history

    def read_results(self) -> Iterator[str]:
        return _tool_results(self._history)

    def read_user_texts(self) -> Iterator[str]:
        return self._read_texts("user")

    def read_examples(self) -> Iterator[str]:
        return self._read_texts("system")

    def _read_texts(self, role: str) -> Iterator[str]:
        messages = map(as_json, reversed(self._history))
        return (text_of(message) for message in messages if message.get("role") == role)


def _tool_results(history: Sequence[Any]) -> Iterator[str]:
    yield from (result.text for result in results_in(history))
    texts = (text_of(message) for message in map(as_json, history) if message.get("role") == "user")
    yield from (text for text in texts if text.startswith(RESULT_HEADING))


def _distinct(calls: list[Call]) -> list[Call]:
    """Entries with one id, name and arguments are one call. Others can't share an id."""
    seen: dict[str, set[tuple[str, str]]] = {}
    kept = []
    for call in calls:
        if call.id and len(calls) > 1:
            alike = seen.setdefault(call.id, set())
            if (written := (call.name, _canonical(call.arguments))) in alike:
                continue
            call = replace(call, id=None) if alike else call
            alike.add(written)
        kept.append(call)
    return kept


def _canonical(arguments: Any) -> str:
    try:
        return repr(read_arguments(arguments).value if isinstance(arguments, str) else arguments)
    except (ValueError, RecursionError):
        return arguments if isinstance(arguments, str) else new_id()


def _unbundled(toolbox: "Toolbox", call: Call) -> list[Call]:
    """OpenAI's models may bundle calls as the arguments of a tool that doesn't exist."""
    if call.name not in _PARALLEL or call.name in toolbox or not call.whole:
        return [call]
    from toolmend.parsing.replies import FoundCall

    found, reply = call.arguments, call.reply
    if isinstance(text := call.arguments, str):
        try:
            found, reply = FoundCall("", *read_arguments(text, cut_off=True), 0, len(text)), text
        except ParseError:
            return [call]
    bundle = found.arguments if reply else found
    match bundle:
        case {"tool_uses": [_, *_] as uses, **rest} if not rest and all(map(_is_use, uses)):
            if reply and found.ends_open:
                return [call]
            pairs = [(use["recipient_name"], use["parameters"]) for use in uses]
            return [
                Call(name, found._replace(name=name, arguments=a) if reply else a, reply=reply)
                for name, a in pairs
            ]
    return [call]


def _is_use(use: Any) -> bool:
    match use:
        case {"recipient_name": str(), "parameters": dict(), **rest}:
            return not rest
    return False


def _give_lasting_ids(plan: Plan) -> None:
    """An approval names an id, so planning the same response again must give the same ones."""
    for place, planned in enumerate(plan.calls):
        if not planned.call.id:
            identity = ascii((plan.turn.response_id, place, planned.tool_name, planned.snapshot()))
            planned.id = hashlib.sha256(identity.encode()).hexdigest()[:9]
