"""A run as an iterator of events. It advances only while its reader waits for the next one."""

from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from toolmend._mend import Plan, Preview, Screen, Shown
from toolmend._run import ToolResult
from toolmend._steps import Steps, adrive, drive
from toolmend._tools import Catalogue
from toolmend._wire import Piece
from toolmend.events import Event
from toolmend.llm._results import RunResult


@dataclass(kw_only=True)
class StreamEvent(Event):
    """Base of what `LLM.stream` yields. These go to the stream's reader alone, not to the bus."""


@dataclass(kw_only=True)
class TextEvent(StreamEvent):
    """The next piece of a reply's `text`, without the markup of calls or reasoning."""

    type = "text"
    text: str


@dataclass(kw_only=True)
class PartialCallEvent(StreamEvent):
    """A call that is still being written. `arguments` is an unchecked preview: only show it.

    `index` counts the calls of one reply. `tool_call_id` is None if the server has sent none.
    """

    type = "partial_call"
    index: int
    tool_call_id: str | None
    tool_name: str
    arguments: dict[str, Any]


@dataclass(kw_only=True)
class CheckedCallEvent(StreamEvent):
    """A whole call with its mended `arguments`. No call of its reply has run yet."""

    type = "checked_call"
    tool_call_id: str
    tool_name: str
    arguments: dict[str, Any]


@dataclass(kw_only=True)
class ToolResultEvent(StreamEvent):
    """The `result` of a call or its refusal. `messages` is the history with its reply's results."""

    type = "tool_result"
    result: ToolResult
    messages: list[dict[str, Any]] = field(repr=False)

    def _shown(self) -> dict[str, Any]:
        shown = super()._shown()
        del shown["messages"]
        return shown | {"result": _pick(self.result, "id tool_name arguments ok text")}


@dataclass(kw_only=True)
class PartialAnswerEvent(StreamEvent):
    """An unchecked preview of a typed answer, as dicts and lists."""

    type = "partial_answer"
    value: Any


@dataclass(kw_only=True)
class RunFinishedEvent(StreamEvent):
    """The last event. `result` is what `run` would have returned."""

    type = "run_finished"
    result: RunResult[Any]

    def _shown(self) -> dict[str, Any]:
        pending = [_pick(call, "id tool_name arguments") for call in self.result.pending]
        result = _pick(self.result, "answer usage steps finish_reason")
        return super()._shown() | {"result": result | {"pending": pending}}


def _pick(owner: object, names: str) -> dict[str, Any]:
    """Returns some attributes. JSON may go to a browser, so it holds no exception or prompt."""
    return {name: getattr(owner, name) for name in names.split()}


class StreamClosed(BaseException):
    """Ends a run whose reader has left. Like a cancellation, it passes every `except Exception`."""


def iterate(run: Steps[Any]) -> Generator[StreamEvent, None, None]:
    """Yields the events of a run. Closing the iterator ends the run."""
    try:
        while event := drive(_run_to_event(run, run.send, None)):
            yield event
    finally:
        drive(_close(run))


async def aiterate(run: Steps[Any]) -> AsyncGenerator[StreamEvent, None]:
    """`iterate` for async code."""
    try:
        while event := await adrive(_run_to_event(run, run.send, None)):
            yield event
    finally:
        await adrive(_close(run))


def _run_to_event(
    run: Steps[Any], resume: Callable[[Any], Any], outcome: Any
) -> Steps[StreamEvent | None]:
    """Passes a run's steps on, up to the next event that it yields in place of a step."""
    while True:
        try:
            step = resume(outcome)
        except StopIteration:
            return None
        if isinstance(step, StreamEvent):
            return step
        try:
            outcome, resume = (yield step), run.send
        except GeneratorExit:
            raise
        except BaseException as error:
            outcome, resume = error, run.throw


def _close(run: Steps[Any]) -> Steps[None]:
    with suppress(StreamClosed):
        yield from _run_to_event(run, run.throw, StreamClosed("The stream was closed."))


class ReplyScreen:
    """Turns the pieces of one reply into events, which `show` makes and hands over."""

    def __init__(
        self, catalogue: Catalogue, is_typed: bool, show: Callable[..., Steps[None]]
    ) -> None:
        self._screen, self._show = Screen(catalogue), show
        self._answer = Preview() if is_typed else None
        self._last_call: Shown | None = None
        self._first_character = ""

    def feed(self, piece: Piece) -> Steps[None]:
        """Shows what a piece adds, but for what may be a call or reasoning."""
        text = ""
        for shown in self._screen.feed(piece):
            if shown.kind == "text":
                text += shown.text
                yield from self._show(TextEvent, text=shown.text)
            elif shown.kind == "call" and (call := shown._replace(text="")) != self._last_call:
                self._last_call = call
                yield from self._show(
                    PartialCallEvent,
                    index=call.position,
                    tool_call_id=call.id,
                    tool_name=call.tool_name,
                    arguments=call.arguments,
                )
        if piece.kind != "text" or not self._answer:
            return
        # The screen holds back JSON that may be a call, but such JSON may be the typed answer.
        self._first_character = self._first_character or piece.text.lstrip()[:1]
        if self._answer.feed(piece.text if self._first_character in ("{", "`") else text):
            yield from self._show(PartialAnswerEvent, value=self._answer.value)

    def close(self, plan: Plan) -> Steps[None]:
        """Shows the text that was held back and has proved to be no call."""
        for shown in self._screen.close(plan.turn, plan.verdict):
            if shown.kind == "text":
                yield from self._show(TextEvent, text=shown.text)
