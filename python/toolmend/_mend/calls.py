"""Decides of one call which tool it means, and whether it may run. Nothing runs here."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from toolmend._bind import BoundCall, Ending, Repairs, bind, copied
from toolmend._mend.policy import Policy
from toolmend._mend.wrappers import unwrap_call
from toolmend._tools import Catalogue, Tool
from toolmend._wire import Call, Json, make_id
from toolmend.errors import ArgumentsError, ToolmendError, VetoError

KEY_MARK = "~"
"""In a held call's id, stands between the provider's id and a digest of the call."""

Ready = BoundCall


class Held(NamedTuple):
    """A checked call that waits for approval."""

    bound: BoundCall


class Refused(NamedTuple):
    """A call that doesn't run. The model is told the error."""

    error: ToolmendError


@dataclass(slots=True, eq=False, repr=False)
class PlannedCall:
    """One call of a `Plan`: ready to run, refused with an `error`, or `held` for approval.

    Attributes:
        tool_name: The tool's registered name, or the name as written if it means no tool. It is
            empty where the refusal is of the whole reply.
    """

    call: Call
    tool_name: str
    state: Ready | Held | Refused
    tool: Tool | None = None
    wrapper: Tool | None = None
    """The `call_tool` through which the model made it, if any."""
    sent_id: str | None = None
    """Its id in the messages."""
    approval_id: str | None = None
    is_edited: bool = False
    _shown: Json | None = None

    @property
    def id(self) -> str:
        """The provider's id of the call, or a made one.

        If the call needs approval, a digest of its tool and arguments follows, so that an approval
        fits no other call.
        """
        self.sent_id = self.sent_id or make_id()
        return self.approval_id or self.sent_id

    @property
    def bound(self) -> BoundCall | None:
        """The checked call, unless it is refused."""
        if isinstance(state := self.state, Ready):
            return state
        return state.bound if isinstance(state, Held) else None

    @property
    def error(self) -> ToolmendError | None:
        """Why the call is refused, in words for the model."""
        return self.state.error if isinstance(self.state, Refused) else None

    @property
    def held(self) -> bool:
        """Whether it waits for approval."""
        return isinstance(self.state, Held)

    @property
    def repairs(self) -> Repairs:
        """What was mended. Each has a `name`."""
        return bound.repairs if (bound := self.bound) else ()

    @property
    def arguments(self) -> Json | None:
        """The mended arguments, or None if the call is refused.

        An edit is checked again. Once `handle` has paused at the call, they can't be edited.
        """
        if (bound := self.bound) is None:
            return None
        if self._shown is None:
            self._shown = copied(bound.arguments)
        return self._shown

    @arguments.setter
    def arguments(self, arguments: Json | None) -> None:
        if isinstance(self._shown, _FrozenDict):
            _refuse_edit()
        self._shown = arguments or {}

    def refuse(self, error: ToolmendError | str) -> None:
        """Keeps the call from running. The model is told the error, or the reason."""
        if isinstance(self._shown, _FrozenDict):
            _refuse_edit()
        self.state = Refused(error if isinstance(error, ToolmendError) else make_veto(error))

    def freeze(self) -> None:
        """Bars edits, since resuming goes by the messages that have been written."""
        self._shown = _freeze(self.arguments)

    def name_approval(self) -> None:
        """Gives a held call the id under which it, and no other call, can be approved."""
        if isinstance(self.state, Held):
            mark = KEY_MARK + digest(self.tool_name, self.state.bound.arguments)
            self.approval_id = f"{self.sent_id}{mark}"

    def check_edit(self, catalogue: Catalogue, policy: Policy) -> None:
        """Checks the call again if its name or arguments were edited.

        An approval covers the program's own edit of the arguments, but not another tool.
        """
        is_same_tool = self.tool is not None and self.tool_name == self.tool.name
        if (is_same_tool and self._shown is None) or (first := self.bound) is None:
            return
        # Not ==, to which 1, 1.0 and True are the same.
        if is_same_tool and repr(self._shown) == repr(first.arguments):
            return
        is_approved = is_same_tool and self.approval_id and not self.held
        if is_approved:
            policy = policy._replace(can_pause=True)
        new = plan_call(catalogue, Call(self.tool_name, self.arguments), None, policy)
        self.tool_name, self.tool, self.state = new.tool_name, new.tool, new.state
        self.is_edited, self._shown = True, None
        if bound := new.bound:
            bound.repairs = tuple(dict.fromkeys(first.repairs + bound.repairs))
            bound.dropped = tuple(dict.fromkeys(first.dropped + bound.dropped))
            self.state = bound if is_approved else new.state
        self.name_approval()

    def __repr__(self) -> str:
        state = f"error={self.error!r}" if self.error else f"arguments={self.arguments!r}"
        return f"PlannedCall({self.id!r}, {self.tool_name!r}, {state}, held={self.held})"


def plan_call(
    catalogue: Catalogue, call: Call, ending: Ending | None, policy: Policy
) -> PlannedCall:
    """Resolves, parses and binds one call. `ending` is "complete" if the provider vouches so."""
    meant, tool, wrapper = call, None, None
    try:
        if type(call.name) is str and call.namespace is None:
            tool = catalogue.tools.get(call.name)
        while tool is None:
            tool = catalogue.resolve(
                meant.name, exactly=policy.exact_names, namespace=meant.namespace
            )
            if tool is catalogue.call_tool and call.fault is None:
                meant, wrapper, tool = unwrap_call(meant), tool, None
        if call.fault is not None:
            raise call.fault
        name, null_is_absent = meant.name, policy.null_is_absent
        if policy.sent_strict and catalogue.describe(tool, strict=True).get("strict"):
            null_is_absent = True
        is_as_shown = name == tool.name or name == catalogue.get_sent_name(tool)
        bound = bind(
            tool,
            meant.arguments,
            None if is_as_shown else name,
            ending,
            policy.drop_undeclared,
            null_is_absent,
            meant.reply,
            catalogue.resolve_name,
        )
        if tool.hidden and (given := tool.hidden.keys() & {*bound.arguments, *bound.dropped}):
            complaint = f"`{min(given)}` is not declared, and is not for you to set."
            raise ArgumentsError(f"The call of `{tool.name}` was refused: {complaint}")
        state: Ready | Held = bound
        if tool.approval and tool.needs_approval(bound.arguments):
            if not policy.can_pause:
                reason = "needs approval, which can't be asked for here. It was not run."
                raise VetoError(f"`{tool.name}` {reason}")
            state = Held(bound)
    except ToolmendError as error:
        name = tool.name if tool else meant.name
        return PlannedCall(call, name, Refused(error), tool, wrapper, call.id)
    return PlannedCall(call, tool.name, state, tool, wrapper, call.id)


def make_veto(reason: object) -> VetoError:
    """Returns the error of a call that the program declined, with its reason if that is text."""
    words = reason if isinstance(reason, str) else ""
    return VetoError(f"This call was not allowed, and did not run. {words}".rstrip())


def spell(*values: Any) -> str:
    """Returns a text that is equal for equal JSON values, whatever the order of their keys."""
    try:
        return json.dumps(values, sort_keys=True, default=repr)
    except (TypeError, ValueError, RecursionError):
        return make_id()


def digest(*values: Any) -> str:
    """Returns a digest of some JSON values."""
    return hashlib.sha256(spell(*values).encode()).hexdigest()[:24]


def _refuse_edit(*_: Any, **__: Any) -> NoReturn:
    raise TypeError("A paused call can't be changed: decline it, or edit the plan before `handle`.")


class _FrozenDict(dict[str, Any]):
    __setitem__ = __delitem__ = __ior__ = _refuse_edit
    clear = pop = popitem = setdefault = update = _refuse_edit

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # A copy is the caller's own.


class _FrozenList(list[Any]):
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse_edit
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse_edit

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def _freeze(value: Any) -> Any:
    if isinstance(value, dict):
        return _FrozenDict(zip(value, map(_freeze, value.values()), strict=True))
    return _FrozenList(map(_freeze, value)) if isinstance(value, list) else value
