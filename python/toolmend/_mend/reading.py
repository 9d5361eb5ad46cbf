"""Decides what a turn is: an answer, calls, or something to put back to the model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING

from toolmend._mend.calls import PlannedCall, Refused, plan_call, spell
from toolmend._mend.plan import GO_ON, Answer, Retry
from toolmend._mend.policy import Policy
from toolmend._mend.wrappers import BUNDLE_NAMES, find_held_call
from toolmend._tools import Catalogue
from toolmend._wire import (
    NOTE_HEADING,
    WHOLE,
    Call,
    Ending,
    History,
    Opaque,
    Reasoning,
    Step,
    Turn,
    join_texts,
    make_unfinished_error,
)
from toolmend.errors import ParseError, ParseErrorKind
from toolmend.parsing import read_arguments

if TYPE_CHECKING:
    from toolmend.parsing.replies import Action, FoundCall

UNREADABLE = "unreadable_call"
"""The name in the messages of a call that had none that could be read."""

# Like `GO_ON`, it ends one kind of question, and so shows in a history that it has been asked.
_IF_ANSWER = "If it was your answer, give it again."

_BESIDE = (
    "This call stood in your text, beside other calls, so it was not run. "
    "If you meant it, make it as you made the others."
)

Verdict = Answer | Retry | None
"""None stands for a turn with calls, which are yet to be checked."""


def read_turn(
    catalogue: Catalogue, turn: Turn, policy: Policy, history: History
) -> tuple[Turn, Verdict]:
    """Returns the turn with each call as a part, those in its text included, and the verdict."""
    calls, ending = turn.calls, turn.ending
    if ending is Ending.FILTERED and not calls:
        return turn, Answer(turn.refusal or turn.text)
    if ending is Ending.FAILED or ending is Ending.FILTERED:
        return _refuse_broken(turn, calls)
    if not calls:
        return _TextReader(catalogue, turn, policy, history).read()
    if ending not in WHOLE and (fault := _doubt_last_call(turn, last := calls[-1])):
        turn = turn.replace_parts([replace(p, fault=fault) if p is last else p for p in turn.parts])
    if len(calls) < len(turn.parts):
        doubtful = _TextReader(catalogue, turn, policy, history).find_calls_beside(calls)
        turn = turn.replace_parts([*turn.parts, *doubtful])
    return turn, None


def make_retry(
    turn: Turn,
    message: str,
    kind: ParseErrorKind = "no_object",
    offset: int = 0,
    *,
    is_question: bool = False,
    action: "Action | None" = None,
) -> Retry:
    """Returns the verdict that refuses a whole reply, with a message for the model."""
    error = ParseError(NOTE_HEADING + message, kind, offset)
    return Retry(PlannedCall(Call("", turn.text), "", Refused(error)), is_question, action)


def spell_call(call: Call) -> str:
    """Returns a text that is equal for calls with one name and the same arguments."""
    arguments = getattr(call.arguments, "arguments", call.arguments)
    try:
        if isinstance(arguments, str):
            arguments = read_arguments(arguments).value if arguments.strip() else {}
    except (ValueError, RecursionError):
        pass
    return spell(call.name, arguments, getattr(call.arguments, "positional", ()))


def spell_meaning(planned: PlannedCall) -> str:
    """Returns a text that is equal for calls that do the same, however they were written."""
    if (bound := planned.bound) is None:
        return spell_call(planned.call)
    fields = bound.tool.contract.shape.fields
    given = {
        key: value
        for key, value in bound.arguments.items()
        if key not in fields or value not in fields[key].keyword("default")
    }
    return spell(planned.tool_name, given)


@cache
def load_reader() -> ModuleType:
    """Returns the reader of texts. It is slow to load, and native calls do without it."""
    from toolmend.parsing import replies

    return replies


def _refuse_broken(turn: Turn, calls: list[Call]) -> tuple[Turn, Verdict]:
    message = f"The reply broke off ({turn.finish_reason!s:.50}). Send it again."
    parts = [part for part in turn.parts if type(part) is not Opaque]
    if not calls:
        verdict = make_retry(turn, message, "truncated")
        return turn.replace_parts(parts).replace_text(""), verdict
    fault = ParseError(NOTE_HEADING + message, "truncated", 0)
    parts = [replace(part, fault=fault) if type(part) is Call else part for part in parts]
    return turn.replace_parts(parts), None


def _doubt_last_call(turn: Turn, last: Call) -> ParseError | None:
    """Returns the fault of a native call that the reply's ending may have cut short."""
    ending = turn.ending
    if ending is Ending.CUT_OFF:
        return make_unfinished_error()
    is_stopped = ending is Ending.STOPPED and last is turn.parts[-1]
    is_bare = ending is Ending.UNSTATED and not last.arguments and (turn.response or {}).get("id")
    if ending is Ending.UNKNOWN or is_stopped or is_bare:
        reason = f"The reply ended for an unknown reason ({turn.finish_reason!s:.50})"
        if is_stopped:
            reason = "The reply ended at a stop sequence"
        return make_unfinished_error(
            f"{reason}, so its last call may be unfinished and was not run."
        )
    return None


class _TextReader:
    """Reads the text of one turn, against the tools on offer and the conversation so far."""

    def __init__(self, catalogue: Catalogue, turn: Turn, policy: Policy, history: History) -> None:
        self._catalogue, self._turn, self._policy, self._history = catalogue, turn, policy, history
        self._text = turn.text
        self._is_native = history.shape.is_native
        self._may_call = policy.text_calls != "off" and (
            bool(catalogue.tools) or not self._is_native
        )

    def read(self) -> tuple[Turn, Verdict]:
        """Judges a turn that has no native calls."""
        turn, text = self._turn, self._text
        is_open = any(type(part) is Opaque and part.is_open for part in turn.parts)
        if is_open and (doubtful := self.find_calls_beside([])):
            return turn.replace_parts([*turn.parts, *doubtful]), None
        if is_open or turn.ending is Ending.PAUSED:
            return turn, Retry(None)
        if not (text and self._may_call):
            return self._read_answer(())
        is_cut = turn.ending in (Ending.CUT_OFF, Ending.UNKNOWN)
        reading = load_reader().read_reply(
            text,
            is_tool=self._is_tool,
            text_calls=self._policy.text_calls,
            native=self._is_native,
            cut_off=is_cut,
            is_destructive=self._is_destructive,
            earlier=self._history or None,
            unwrap=self._unwrap if self._catalogue.call_tool else None,
        )
        if reading.calls:
            calls = [Call(found.name, found, reply=text) for found in reading.calls]
            calls[0].action = reading.action
            # A call that was cut off where it could have ended shows no sign of it.
            if is_cut and reading.calls[-1].end >= len(text.rstrip()):
                calls[-1].fault = _doubt_last_call(turn, calls[-1])
            return self._add_calls(reading.lead_in, calls)
        if (error := reading.error) is None or reading.thought_calls:
            return self._read_answer(reading.thought_calls)
        if not (is_cut or reading.doubtful) and self._lacks_only_input(reading.action):
            return self._add_calls("", [Call(reading.action.name, "", action=reading.action)])
        message, is_question = str(error), self._is_native and reading.doubtful
        if is_question and self._was_asked(_IF_ANSWER):
            return turn, Answer(load_reader().split_reasoning(text)[0])
        if is_question:
            message = f"{message} {_IF_ANSWER}"
        verdict = make_retry(
            turn, message, error.kind, error.offset, is_question=is_question, action=reading.action
        )
        if self._is_native and is_cut:  # Some servers fail on half a call in the history.
            return turn.replace_text(reading.lead_in), verdict
        return turn, verdict

    def find_calls_beside(self, native: list[Call]) -> list[Call]:
        """Returns, each with its fault, the marked calls in the text that restate no native one."""
        if not (self._text and self._may_call):
            return []
        found = load_reader().find_marked_calls(self._text, self._is_tool)
        fault = ParseError(_BESIDE, "ambiguous", 0)
        if found is None:
            return [Call(UNREADABLE, {}, fault=fault)]
        made = set(map(self._spell_meaning, native)) if found else ()
        written = (Call(each.name, each, fault=fault, reply=self._text) for each in found)
        return [call for call in written if self._spell_meaning(call) not in made]

    def _read_answer(self, thought_calls: "Sequence[FoundCall]") -> tuple[Turn, Verdict]:
        """Judges a turn with no call in its visible text."""
        turn, policy = self._turn, self._policy
        if not policy.asks_again:
            return turn, Answer(self._text)
        visible = load_reader().split_reasoning(self._text)[0] if self._text else ""
        if not visible.strip():
            thought, is_cut = self._text, turn.ending in (Ending.CUT_OFF, Ending.UNKNOWN)
            if (
                self._may_call
                and not thought_calls
                and (thought := join_texts(turn.parts, Reasoning))
            ):
                thought_calls = load_reader().read_closing_calls(thought, self._is_tool)
            if not is_cut and self._takes_as_made(thought_calls):
                return self._add_calls("", [Call(c.name, c, reply=thought) for c in thought_calls])
            complaint = "Your reply is empty."
            if thought_calls:
                complaint = "Your call stood in your reasoning: make it after the reasoning."
            elif is_cut:
                complaint = "Your reply reached the token limit before it began: think briefly."
        elif turn.ending is Ending.CALLS:
            complaint = "Your reply was said to hold a call, but none arrived."
        elif (
            self._may_call
            and self._catalogue.tools
            and visible.rstrip(" \t\r\n*_")[-1:] in (":", "：")
        ):
            complaint = "Your reply ends in a colon, with nothing after it."
        else:
            return turn, Answer(visible)
        if self._was_asked(GO_ON):
            return turn, Answer(visible)
        return turn, make_retry(turn, f"{complaint} {GO_ON}", is_question=True)

    def _takes_as_made(self, calls: "Sequence[FoundCall]") -> bool:
        is_lone = self._policy.takes_thought_calls and len(calls) == 1
        return is_lone and not self._is_destructive(calls[0].name)

    def _add_calls(self, lead_in: str, calls: list[Call]) -> tuple[Turn, Verdict]:
        parts = self._turn.replace_text(lead_in).parts
        return self._turn.replace_parts([*parts, *calls]), None

    def _lacks_only_input(self, action: "Action | None") -> bool:
        """A reply that ends at "Action Input:" may be cut off, unless the tool takes nothing."""
        if action is None or action.input or self._text[action.end :].strip():
            return False
        tool = self._catalogue.find(action.name)
        return tool is not None and not (tool.contract.shape.fields or tool.contract.shape.is_open)

    def _was_asked(self, question: str) -> bool:
        """Whether this reply follows that question, whatever else was added after it."""
        last = next(self._history.read_steps(), Step())
        # Where a framework needs a call to go on, the question is that call's result.
        asked = [each.text for each in last.results if NOTE_HEADING in each.text]
        return any(question in text for text in last.notes + asked)

    def _is_tool(self, name: str) -> bool:
        return name in BUNDLE_NAMES or self._catalogue.find(name) is not None

    def _is_destructive(self, name: str) -> bool:
        """A wrapper that is not unwrapped may hold any call, so it counts as destructive."""
        tool = self._catalogue.find(name)
        if tool is None:
            return name in BUNDLE_NAMES
        return tool.destructive or tool is self._catalogue.call_tool

    def _unwrap(self, call: "FoundCall") -> "FoundCall":
        is_wrapper = self._catalogue.find(call.name) is self._catalogue.call_tool
        return find_held_call(call, self._text) if is_wrapper else call

    def _spell_meaning(self, call: Call) -> str:
        policy = self._policy._replace(can_pause=True)
        return spell_meaning(plan_call(self._catalogue, replace(call, fault=None), None, policy))
