"""Decides of each call in a turn whether it may run. Nothing runs here."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from toolmend._core.results import ToolResult
from toolmend._providers import Call, Turn, as_json, new_id, results_in, text_of
from toolmend._schema import BoundCall, Ending, Repairs, bind, copied, is_cut_off
from toolmend.errors import ArgumentsError, ParseError, ToolmendError, UnknownToolError, VetoError
from toolmend.parsing import read_arguments

if TYPE_CHECKING:
    from toolmend._core.toolbox import Toolbox
    from toolmend.parsing.replies import Action, Reading, TextCalls

DropUndeclared = bool | Literal["all"]

CUT_OFF = "The reply reached the token limit, so its last call may be unfinished and was not run."
RESULT_HEADING = "Result of "
"""Starts each result that is sent to a model without native tools."""

_IF_ANSWER = "If it was your answer, give it again."
_PARALLEL = ("multi_tool_use.parallel", "multi_tool_use_parallel")


class Policy(NamedTuple):
    """Every intended difference between the routes that a call can take."""

    drop_undeclared: DropUndeclared = False
    null_is_absent: bool | None = None
    text_calls: "TextCalls | None" = None
    """None leaves it to the toolbox."""
    first_call_only: bool = False
    can_pause: bool = False
    """Whether a call can wait for approval. If not, one that needs it is refused."""
    sent_strict: bool = False
    """Whether tools were sent in strict mode where they can be, which forces nulls."""
    stop_sequences: bool = False
    """Whether one may have ended the reply inside a call, which looks like a finished reply."""


@dataclass(slots=True, eq=False, repr=False)
class PlannedCall:
    """One call of a `Plan`: ready to run, refused with an `error`, or `held` for approval.

    Attributes:
        id: The provider's id of the call, or a made one.
        tool_name: The tool's registered name, or the name as written if it means no tool. It is
            empty where a reply's text could not be read as calls.
        error: Why the call is refused, in words for the model.
        held: Whether it waits for approval.
    """

    id: str
    tool_name: str
    call: Call
    bound: BoundCall | None = None
    error: ToolmendError | None = None
    held: bool = False
    result: ToolResult | None = None
    _copy: dict[str, Any] | None = None
    _may_be_edited: bool = False

    @property
    def arguments(self) -> dict[str, Any] | None:
        """The mended arguments, or None if the call is refused. An edit is checked again."""
        self._may_be_edited = True
        return self.snapshot() if self.error is None else None

    @arguments.setter
    def arguments(self, arguments: dict[str, Any] | None) -> None:
        self._copy, self._may_be_edited = arguments or {}, True

    def snapshot(self) -> dict[str, Any] | None:
        """A copy of the arguments that the tool can't change. It is made when first asked for."""
        if self._copy is None and self.bound:
            self._copy = copied(self.bound.arguments)
        return self._copy

    @property
    def repairs(self) -> Repairs:
        """What was mended. Each has a `name`."""
        return self.bound.repairs if self.bound else ()

    def refuse(self, error: ToolmendError) -> None:
        """Keeps the call from running. The model is told the error's message."""
        self.error, self.held = error, False

    def __repr__(self) -> str:
        state = f"error={self.error!r}" if self.error else f"arguments={self.arguments!r}"
        return f"PlannedCall({self.id!r}, {self.tool_name!r}, {state}, held={self.held})"


@dataclass(slots=True, eq=False)
class Plan:
    """What a response asks for, checked and not yet run. `Toolbox.handle` runs it, once.

    Attributes:
        calls: Each call in the reply's order, refused ones included.
        answer: The reply's text if the model answered, and else None.
    """

    calls: list[PlannedCall]
    answer: str | None
    turn: Turn = field(repr=False)
    toolbox: "Toolbox" = field(repr=False)
    policy: Policy = field(repr=False)
    content: Any = field(default=None, repr=False)
    """What stays of the reply's text in the history."""
    is_unreadable: bool = field(default=False, repr=False)
    """Whether the one refused call stands for a text, or a reply that broke off."""
    is_doubtful: bool = field(default=False, repr=False)
    """Whether the model is asked if it meant a call, so that it may still answer."""
    skipped: int = field(default=0, repr=False)
    """How many calls `first_call_only` left out."""
    action: "Action | None" = field(default=None, repr=False)
    """The first ReAct action of its text, as written."""
    handlers: dict[str, object] = field(default_factory=dict, repr=False)
    """Holds the one run that is handling it now."""
    is_recorded: bool = field(default=False, repr=False)
    """Whether the turn is in the history already, so that only results are to be added."""


def check(
    toolbox: "Toolbox",
    name: str,
    arguments: Any,
    ending: Ending | None,
    policy: Policy,
    reply: str = "",
) -> BoundCall:
    """Resolve, parse and bind one call. A refusal is raised."""
    tool = toolbox.resolve(name)
    if ending is not None and is_cut_off(ending):
        # Some providers close the brackets of a cut-off call, so valid JSON proves nothing.
        message = f"{CUT_OFF} Send it again, shorter or in parts."
        raise ParseError(message, "truncated", len(arguments) if type(arguments) is str else 0)
    if tool.approval and not policy.can_pause:
        raise VetoError(
            f"`{tool.name}` needs approval, which can't be asked for here. It was not run."
        )
    null_is_absent = policy.null_is_absent
    if policy.sent_strict and toolbox.definition(tool, strict=True).get("strict"):
        null_is_absent = True
    is_as_shown = name == tool.name or name == toolbox.sent_name(tool)
    bound = bind(
        tool,
        arguments,
        asked=None if is_as_shown else name,
        ending=ending,
        drop_undeclared=policy.drop_undeclared,
        null_is_absent=null_is_absent,
        reply=reply,
        resolve=toolbox.name_meant,
    )
    bound.asked = name
    if tool.injected and (given := tool.injected.keys() & {*bound.arguments, *bound.dropped}):
        complaint = f"`{min(given)}` is not declared, and is not for you to set."
        raise ArgumentsError(f"The call of `{tool.name}` was refused: {complaint}")
    return bound


def plan_call(toolbox: "Toolbox", call: Call, ending: Ending | None, policy: Policy) -> PlannedCall:
    ending = "cut_off" if not call.whole else "complete" if ending == "complete" else None
    try:
        bound = check(toolbox, call.name, call.arguments, ending, policy, call.reply)
    except ToolmendError as error:
        return refused(toolbox, call, error)
    tool = bound.tool
    planned = PlannedCall(call.id or new_id(), tool.name, call, bound, None, tool.approval)
    if bound.repairs or call.reply:
        planned.snapshot()  # The history gets these, and not the text.
    return planned


def refused(toolbox: "Toolbox", call: Call, error: ToolmendError) -> PlannedCall:
    tool = None if isinstance(error, UnknownToolError) else toolbox.find(call.name)
    return PlannedCall(call.id or new_id(), tool.name if tool else call.name, call, error=error)


def recheck(toolbox: "Toolbox", planned: PlannedCall, policy: Policy) -> None:
    """Binds a call again if its name or arguments were edited. Else no validator runs twice."""
    first = planned.bound
    if first is None or planned.error is not None:
        return
    is_same_tool = planned.tool_name == first.tool.name
    # Not ==, to which 1, 1.0 and True are the same.
    if is_same_tool and not (
        planned._may_be_edited and repr(planned._copy) != repr(first.arguments)
    ):
        return
    try:
        # An approval covers an edit, but not another tool.
        policy = policy._replace(can_pause=is_same_tool)
        bound = check(toolbox, planned.tool_name, planned.arguments, None, policy)
    except ToolmendError as error:
        planned.refuse(error)
        return
    bound.asked = first.asked
    bound.repairs = tuple(dict.fromkeys(first.repairs + bound.repairs))
    bound.dropped = tuple(dict.fromkeys(first.dropped + bound.dropped))
    planned.tool_name, planned.bound, planned._copy = (
        bound.tool.name,
        bound,
        copied(bound.arguments),
    )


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
        tool_results=_tool_results(history),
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
