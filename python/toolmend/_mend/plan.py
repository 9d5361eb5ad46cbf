"""A reply as mended, with the verdict on it, and its messages for the next request."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from toolmend._bind import clip
from toolmend._mend.calls import Held, PlannedCall
from toolmend._mend.policy import Policy
from toolmend._tools import Catalogue
from toolmend._wire import (
    NOTE_HEADING,
    Call,
    History,
    Json,
    Opaque,
    Part,
    Result,
    Turn,
    load_object,
    make_messages_sendable,
    make_sendable,
)
from toolmend.errors import ToolmendError
from toolmend.names import MAX_NAME_LENGTH
from toolmend.parsing import parse_arguments, read_arguments

if TYPE_CHECKING:
    from toolmend.parsing.replies import Action

MAX_ERROR_TEXT = 2000
NO_OUTPUT = "(no output)"
"""Stands for an empty result, which some providers reject."""
GO_ON = "Go on: make the call that you need, or give your whole answer."
"""Ends the question about a reply that is no answer."""
REFUSAL_KEY = "toolmend_refused"
"""In a paused turn whose results must all come together, a refused call's only argument."""

_ILLEGAL_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")
_NUMBERED = {json.dumps(each)[1:-1]: f"\\u{ord(each):04x}" for each in "\b\f\n\r\t"}


class Answer(NamedTuple):
    """The model has answered. `text` is what a user should see."""

    text: str


class Retry(NamedTuple):
    """The reply has no call that can be read and is no answer, so the model speaks again."""

    refusal: PlannedCall | None
    """What the model is told, in the form of a refused call. None if the reply only paused."""
    is_question: bool = False
    """Whether the model is asked only once, so that its next reply stands."""
    action: "Action | None" = None
    """The first ReAct action of its text, as written."""

    @property
    def error(self) -> ToolmendError | None:
        return self.refusal.error if self.refusal else None

    @property
    def is_non_answer(self) -> bool:
        """Whether nothing in the reply looks like a call: it paused, is empty, or stops short."""
        return not self.refusal or str(self.error).endswith(GO_ON)


class Calls(NamedTuple):
    """The reply's calls, in order, one for each `Call` of its turn."""

    calls: list[PlannedCall]


@dataclass(eq=False, repr=False)
class Plan:
    """What a response asks for, checked and not yet run. `Toolbox.handle` runs it, once.

    Attributes:
        calls: Each call in the reply's order, refused ones included.
        answer: The reply's text, without reasoning, if the model answered, and else None.
    """

    verdict: Answer | Retry | Calls
    turn: Turn
    """The reply, in which calls that stood in the text are parts of their own."""
    history: History
    catalogue: Catalogue
    policy: Policy
    is_recorded: bool = False
    """Whether the turn is in the history already, so that only results are to be added."""
    repeats: int = 0
    """How many replies in a row before this one were repeats."""

    calls: list[PlannedCall] = field(init=False)
    answer: str | None = field(init=False)

    def __post_init__(self) -> None:
        verdict, self.calls, self.answer = self.verdict, [], None
        if isinstance(verdict, Calls):
            self.calls = verdict.calls
        elif isinstance(verdict, Answer):
            self.answer = verdict.text
        elif verdict.refusal:
            self.calls = [verdict.refusal]

    @property
    def unanswered(self) -> list[Any]:
        """The reply's requests that are the program's to answer, such as custom calls."""
        return [part.original for part in self.turn.parts if type(part) is Opaque and part.is_open]

    @property
    def messages(self) -> list[Any]:
        """The mended reply in the provider's shape, and a failed result for each refused call."""
        self.check_edits()
        turn = self.mend_turn()
        results = [
            Result(call.id, describe_refusal(planned.error), False, (), call)
            for planned, call in self.pair_calls(turn)
            if planned.error
        ]
        said = [] if self.is_recorded else self.write_turn(turn)
        return said + self.write_results(results)

    @property
    def is_paused(self) -> bool:
        """Whether a call waits for approval, and with it the whole reply."""
        for planned in self.calls:  # noqa: SIM110, as `any` takes three times as long
            if type(planned.state) is Held:
                return True
        return False

    def is_for(self, catalogue: Catalogue) -> bool:
        """Whether a catalogue has each tool of this plan, and so may run it."""
        tools = [planned.tool for planned in self.calls if planned.tool]
        return catalogue is self.catalogue or all(catalogue.get(t.name) is t for t in tools)

    def check_edits(self) -> None:
        """Checks again each call that the program has edited."""
        for planned in self.calls:
            planned.check_edit(self.catalogue, self.policy)

    def mend_turn(self) -> Turn:
        """Returns the turn as servers take it: not empty, and with well-formed calls."""
        turn = self.turn
        if isinstance(self.verdict, Calls):
            is_paused, calls = self.is_paused, iter(self.calls)
            parts: list[Part] = []
            for part in turn.parts:
                parts.append(
                    self._mend_call(next(calls), is_paused) if type(part) is Call else part
                )
            return turn.replace_parts(parts)
        goes_on = not self.calls and self.answer is None and Opaque in map(type, turn.parts)
        return turn if goes_on or turn.refusal or turn.text.strip() else turn.replace_text("…")

    def pair_calls(self, mended: Turn) -> list[tuple[PlannedCall, Call]]:
        """Returns each of `calls` with the call that stands for it in the mended turn."""
        written = mended.calls or [planned.call for planned in self.calls]  # A retry's has none.
        return list(zip(self.calls, written, strict=True))

    def write_turn(self, mended: Turn) -> list[Any]:
        """Returns the messages of the mended turn."""
        shape = self.history.shape
        if not shape.writes_calls and self.is_paused:
            return []  # Text can't say which of its calls are still open.
        return make_messages_sendable(shape.write_turn(mended))

    def write_results(self, results: Sequence[Result]) -> list[Any]:
        """Returns the messages that tell the model of some results."""
        shape = self.history.shape
        if not results or (not shape.splits_results and self.is_paused):
            return []
        for result in results:
            if not result.text or result.text.isspace():
                result.text = NO_OUTPUT
            elif not result.text.isascii():
                result.text = make_sendable(result.text)
        if isinstance(self.verdict, Calls):
            return shape.write_results(results)
        return [shape.write_user(NOTE_HEADING + results[0].text.removeprefix(NOTE_HEADING))]

    def _mend_call(self, planned: PlannedCall, is_paused: bool) -> Call:
        """Returns the call with an id, a legal name and well-formed arguments."""
        call, tool = planned.call, planned.wrapper or planned.tool
        if not self.history.shape.writes_calls:
            return call
        if tool is None or call.namespace:
            name = _ILLEGAL_IN_NAME.sub("_", call.name)[:MAX_NAME_LENGTH] or "_"
        else:
            name = self.catalogue.get_sent_name(tool)
        if is_paused and planned.error and not self.history.shape.splits_results:
            arguments: Any = {REFUSAL_KEY: describe_refusal(planned.error)}
        else:
            arguments = _mend_arguments(planned, is_paused)
        call_id = planned.sent_id if call.id or self.history.shape.needs_ids else None
        if arguments is call.arguments and name == call.name and call_id == call.id:
            return call
        return Call(name, arguments, call_id, call.original, call.namespace)

    def __repr__(self) -> str:
        return f"Plan(calls={self.calls!r}, answer={self.answer!r})"


def describe_refusal(error: ToolmendError) -> str:
    """Returns what the model is told of a refusal."""
    return clip(str(error), MAX_ERROR_TEXT)


def _mend_arguments(planned: PlannedCall, is_paused: bool) -> str | Json:
    """Returns the text itself if it is a JSON object, since signatures may cover it.

    Other arguments become what they mean. So do those of a paused turn: resuming checks them
    again, perhaps with other options, and must arrive at what the approver was shown.
    """
    call, bound = planned.call, planned.bound
    written, must_match = call.arguments, bound and (is_paused or planned.is_edited)
    if call.fault and call.fault.kind == "truncated":
        return "{}"
    is_object = type(written) is dict or (type(written) is str and written[:1] == "{")
    if is_object and bound and not (bound.repairs or must_match):
        return written  # type: ignore[no-any-return]
    try:
        meant = getattr(written, "arguments", written)
        if bound and (must_match or type(written) is not dict):
            meant = bound.arguments
            if planned.wrapper:
                meant = {"name": planned.tool_name, "arguments": meant}
        if isinstance(written, str):
            loaded = load_object(written)
            if loaded is not None and (not must_match or repr(loaded) == repr(meant)):
                return written
            meant = meant if bound else parse_arguments(written)
        return _dump_exactly(meant) if isinstance(meant, dict) else "{}"
    except (TypeError, ValueError, RecursionError):
        return "{}"


def _dump_exactly(arguments: Json) -> str:
    """JSON that reads back the same: `\\b` may be taken for a lost backslash, `\\u0008` never."""
    text = json.dumps(arguments, allow_nan=False, ensure_ascii=False)
    if "\\" in text and any(r.name == "doubtful_escape" for r in read_arguments(text).repairs):
        return re.sub(r"\\.", lambda escape: _NUMBERED.get(escape[0], escape[0]), text)
    return text
