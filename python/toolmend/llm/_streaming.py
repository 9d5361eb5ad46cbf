"""A run as an iterator of events. It advances only while its reader waits for the next one."""

from collections.abc import AsyncGenerator, Generator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from toolmend._bind import copied
from toolmend._mend import Approvals, Plan, Preview, Screen, Shown
from toolmend._run import ToolResult
from toolmend._steps import Handover, Steps, adrive, drive
from toolmend._wire import Json, Piece, omit
from toolmend.events import Event
from toolmend.llm._conversation import Conversation
from toolmend.llm._results import RunResult

_CLOSED = "The stream was closed."


class StreamEvent(Event, Handover):
    """Base of what `LLM.stream` yields. These go to the stream's reader alone, not to the bus."""


@dataclass
class TextEvent(StreamEvent):
    """The next piece of a reply's `text`, without the markup of calls or reasoning."""

    type = "text"
    text: str


@dataclass
class PartialCallEvent(StreamEvent):
    """A call that is still being written. `arguments` is an unchecked preview: only show it.

    `index` counts the calls of one reply. `tool_call_id` is None if the server has sent none.
    """

    type = "partial_call"
    index: int
    tool_call_id: str | None
    tool_name: str
    arguments: Json


@dataclass
class CheckedCallEvent(StreamEvent):
    """A whole call with its mended `arguments`. No call of its reply has run yet."""

    type = "checked_call"
    tool_call_id: str
    tool_name: str
    arguments: Json


@dataclass
class ToolResultEvent(StreamEvent):
    """The `result` of a call or its refusal. `messages` is the history with its reply's results."""

    type = "tool_result"
    result: ToolResult
    messages: list[Json] = field(repr=False)

    def to_json(self) -> Json:
        """Returns the event as a dict, without the history or the raw exception."""
        result = _pick(self.result, "id tool_name arguments ok text")
        return omit(Event.to_json(replace(self, result=result, messages=[])), "messages")


@dataclass
class PartialAnswerEvent(StreamEvent):
    """An unchecked preview of a typed answer, as dicts and lists."""

    type = "partial_answer"
    value: Any


@dataclass
class RunFinishedEvent(StreamEvent):
    """The last event. `result` is what `run` would have returned."""

    type = "run_finished"
    result: RunResult[Any]

    def to_json(self) -> Json:
        """Returns the event as a dict, without the history or the results of calls."""
        result = _pick(self.result, "answer usage steps finish_reason")
        result["pending"] = [_pick(call, "id tool_name arguments") for call in self.result.pending]
        return Event.to_json(replace(self, result=result))


def _pick(owner: object, names: str) -> Any:
    """Returns some attributes. JSON may go to a browser, so it holds no exception or prompt."""
    return {name: getattr(owner, name) for name in names.split()}


class StreamClosed(BaseException):
    """Ends a run whose reader has left. Like a cancellation, it passes every `except Exception`."""


def iterate(run: Steps[Any]) -> Generator[StreamEvent, None, None]:
    """Yields the events of a run. Closing the iterator ends the run."""
    try:
        while event := drive(run):
            yield event
    finally:
        with suppress(StreamClosed):
            drive(run, StreamClosed(_CLOSED))


async def aiterate(run: Steps[Any]) -> AsyncGenerator[StreamEvent, None]:
    """`iterate` for async code."""
    try:
        while event := await adrive(run):
            yield event
    finally:
        with suppress(StreamClosed):
            await adrive(run, StreamClosed(_CLOSED))


class StreamedConversation(Conversation):
    """A run that hands its reader an event between steps."""

    is_streamed = True

    def stream(self, *given: Any, **options: Any) -> Steps[None]:
        """Is `run`, but hands over the result as its last event."""
        result = yield from self.run(*given, **options)
        yield RunFinishedEvent(result=result, **self.labels)

    def _ask(self) -> Steps[Plan]:
        """Starts the previews afresh, and at last shows the text that has proved to be no call."""
        self._screen, self._answer = Screen(self.catalogue), Preview()
        self._last_call: Shown | None = None
        self._first_character = ""
        plan = yield from super()._ask()
        for shown in self._screen.close(plan.turn, plan.verdict):
            if shown.kind == "text":
                yield TextEvent(text=shown.text, **self.labels)
        return plan

    def _take_piece(self, piece: Piece) -> Steps[None]:
        """Shows what a piece adds, but for what may be a call or reasoning."""
        yield from super()._take_piece(piece)
        text = ""
        for shown in self._screen.feed(piece):
            if shown.kind == "text":
                text += shown.text
                yield TextEvent(text=shown.text, **self.labels)
            elif shown.kind == "call" and (call := shown._replace(text="")) != self._last_call:
                self._last_call = call
                yield PartialCallEvent(
                    index=call.position,
                    tool_call_id=call.id,
                    tool_name=call.tool_name,
                    arguments=call.arguments or {},
                    **self.labels,
                )
        if piece.kind == "text" and self.answer_type:
            # The screen holds back JSON that may be a call, but such JSON may be the typed answer.
            self._first_character = self._first_character or piece.text.lstrip()[:1]
            if self._answer.feed(piece.text if self._first_character in ("{", "`") else text):
                yield PartialAnswerEvent(value=self._answer.value, **self.labels)

    def _execute(self, plan: Plan, approvals: Approvals | None = None) -> Steps[list[ToolResult]]:
        """Shows each valid call before any runs, and each result after all have."""
        for planned in plan.calls:
            if planned.bound:
                yield CheckedCallEvent(
                    tool_call_id=planned.id,
                    tool_name=planned.tool_name,
                    arguments=copied(planned.bound.arguments),
                    **self.labels,
                )
        results = yield from super()._execute(plan, approvals)
        messages = list(self.messages)
        for result in results:
            yield ToolResultEvent(result=result, messages=messages, **self.labels)
        return results
