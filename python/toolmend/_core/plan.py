"""Decides of each call whether it may run. Nothing runs here."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from toolmend._bind import BoundCall, Ending, Repairs, bind, copied, is_cut_off
from toolmend._core.results import ToolResult
from toolmend._providers import Call, Turn, new_id
from toolmend.errors import ArgumentsError, ParseError, ToolmendError, UnknownToolError, VetoError

if TYPE_CHECKING:
    from toolmend._core.toolbox import Toolbox
    from toolmend.parsing.replies import Action, TextCalls

DropUndeclared = bool | Literal["all"]

CUT_OFF = "The reply reached the token limit, so its last call may be unfinished and was not run."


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
    if tool.hidden and (given := tool.hidden & {*bound.arguments, *bound.dropped}):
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
    planned = PlannedCall(
        call.id or new_id(), tool.name, call, bound, None, tool.needs_approval(bound.arguments)
    )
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
