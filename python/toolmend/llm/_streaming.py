"""A run as an iterator. It advances only while its reader waits for the next event."""

from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import suppress
from typing import Any

from toolmend._core import Toolbox
from toolmend._providers import Json
from toolmend._steps import Step, Steps, adrive, drive
from toolmend.errors import ParseError
from toolmend.llm._events import PartialAnswerEvent, PartialCallEvent, StreamEvent, TextEvent


class StreamClosed(BaseException):
    """Ends a run whose reader has left. Like a cancellation, it passes every `except Exception`."""


class _Handover(Step):
    """A step at which the run stands still while its reader has the event."""

    event: StreamEvent


def hand_over(event: StreamEvent) -> Step:
    step = _Handover(_unread, _unread)
    step.event = event
    return step


def _unread() -> Any:
    raise AssertionError("Only a stream takes events.")


def iterate(run: Steps[Any]) -> Generator[StreamEvent, None, None]:
    try:
        while event := drive(_until_event(run, run.send, None)):
            yield event
    finally:
        drive(_close(run))


async def aiterate(run: Steps[Any]) -> AsyncGenerator[StreamEvent, None]:
    try:
        while event := await adrive(_until_event(run, run.send, None)):
            yield event
    finally:
        await adrive(_close(run))


def _until_event(
    run: Steps[Any], resume: Callable[[Any], Step], outcome: Any
) -> Steps[StreamEvent | None]:
    while True:
        try:
            step = resume(outcome)
        except StopIteration:
            return None
        if isinstance(step, _Handover):
            return step.event
        try:
            outcome, resume = (yield step), run.send
        except GeneratorExit:
            raise
        except BaseException as error:
            outcome, resume = error, run.throw


def _close(run: Steps[Any]) -> Steps[None]:
    with suppress(StreamClosed):
        yield from _until_event(run, run.throw, StreamClosed("The stream was closed."))


class _Preview:
    def __init__(self) -> None:
        from toolmend.parsing.stream import StreamParser

        self._parser: StreamParser | None = StreamParser()
        self.value: Any = None
        self.written_name = self.tool_name = ""

    def grows_with(self, piece: str) -> bool:
        if self._parser is None:
            return False
        try:
            self._parser.feed(piece)
        except ParseError:  # Past a limit. The verdict comes when the reply is read.
            self._parser = None
            return False
        earlier, self.value = self.value, self._parser.value
        return self.value is not earlier


class ReplyPreviews:
    """Turns the chunks of one reply into events."""

    def __init__(self, toolbox: Toolbox, is_typed: bool, labels: Json) -> None:
        self._toolbox, self._labels = toolbox, labels
        self._answer = _Preview() if is_typed else None
        self._calls: dict[int, _Preview] = {}

    def show(self, piece: str, call: Json | None) -> Steps[None]:
        if call is not None:
            yield from self._show_call(piece, call)
            return
        yield hand_over(TextEvent(text=piece, **self._labels))
        if self._answer and self._answer.grows_with(piece):
            yield hand_over(PartialAnswerEvent(value=self._answer.value, **self._labels))

    def _show_call(self, piece: str, call: Json) -> Steps[None]:
        index, name = call["index"], call["function"]["name"]
        if (preview := self._calls.get(index)) is None:
            preview = self._calls[index] = _Preview()
        if is_renamed := name != preview.written_name:
            tool = self._toolbox.find(name)
            preview.written_name, preview.tool_name = name, tool.name if tool else name
        if preview.grows_with(piece) or is_renamed:
            yield hand_over(
                PartialCallEvent(
                    index=index,
                    tool_call_id=call["id"],
                    tool_name=preview.tool_name,
                    arguments=preview.value if isinstance(preview.value, dict) else {},
                    **self._labels,
                )
            )
