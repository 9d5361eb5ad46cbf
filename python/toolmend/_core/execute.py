"""Runs a bound call, once, and tells the event bus."""

from collections.abc import Awaitable, Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from pydantic_core import to_json

from toolmend._loops import in_thread, run_coroutine
from toolmend._schema import BoundCall, Repairs, clip, copied, listing
from toolmend.errors import ToolmendError
from toolmend.events import (
    ToolUsageErrorEvent,
    ToolUsageEvent,
    ToolUsageFinishedEvent,
    ToolUsageStartedEvent,
    event_bus,
)

_MAX_ERROR_TEXT = 2000
_PENDING = (Awaitable, AsyncGeneratorType)
_PLAIN_OUTPUTS = frozenset({str, int, float, bool, dict, list, type(None)})


@dataclass(slots=True)
class ToolResult:
    """What came of one call. `arguments` is None if the call was refused, and nothing ran."""

    tool_name: str
    arguments: dict[str, Any] | None = None
    output: Any = None
    error: Exception | None = None
    repairs: Repairs = ()
    dropped: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return self.error is None

    @property
    def text(self) -> str:
        """The output, or what went wrong, as text for the model."""
        if self.error is None:
            text = _as_text(self.output)
        elif isinstance(self.error, ToolmendError):
            text = clip(str(self.error), _MAX_ERROR_TEXT)
        else:
            failure = f"`{self.tool_name}` failed with {type(self.error).__name__}: {self.error}"
            text = clip(failure, _MAX_ERROR_TEXT)
        if self.dropped:
            text += f"\n(Undeclared arguments were ignored: {listing(self.dropped, 200)}.)"
        return text


def _as_text(output: Any) -> str:
    if isinstance(output, str):
        return output
    try:
        if not isinstance(output, Iterator):
            text = to_json(output, fallback=str).decode()
            if not text.startswith('"'):
                return text
    except ValueError:
        pass
    return str(output)


def execute(bound: BoundCall, *, source: object, **context: Any) -> ToolResult:
    """Run the call. `context` holds further fields of its events, such as `call_id`."""
    if not event_bus.has_handlers:
        return run_once(bound)
    events = _Events(bound, context)
    try:
        if event := events.started():
            event_bus.emit(source, event)
        result = run_once(bound)
    except BaseException as interruption:
        events.interrupted(source, interruption)
        raise
    if event := events.ended(result.output, result.error):
        event_bus.emit(source, event)
    return result


async def aexecute(bound: BoundCall, *, source: object, **context: Any) -> ToolResult:
    """`execute` without blocking the event loop: a sync tool runs in a thread."""
    if not event_bus.has_handlers:
        return await arun_once(bound)
    events = _Events(bound, context)
    try:
        if event := events.started():
            await event_bus.aemit(source, event)
        result = await arun_once(bound)
    except BaseException as interruption:
        events.interrupted(source, interruption)
        raise
    if event := events.ended(result.output, result.error):
        await event_bus.aemit(source, event)
    return result


def run_once(bound: BoundCall) -> ToolResult:
    """`execute` without events."""
    result = _start(bound, bound.tool.function)
    if type(result.output) not in _PLAIN_OUTPUTS and isinstance(result.output, _PENDING):
        run_coroutine(_finish(result))
    return result


async def arun_once(bound: BoundCall) -> ToolResult:
    if function := bound.tool.async_function:
        result = _start(bound, function)
    else:
        result = await in_thread(lambda: _start(bound, bound.tool.function))
    await _finish(result)
    return result


def _start(bound: BoundCall, function: Any) -> ToolResult:
    try:
        output, error = function(**bound.keywords), None
        # A generator's body has not run until it is read.
        if type(output) is GeneratorType:
            output = list(output)
    except Exception as raised:
        output, error = None, raised
    return ToolResult(bound.tool.name, bound.arguments, output, error, bound.repairs, bound.dropped)


async def _finish(result: ToolResult) -> None:
    try:
        while isinstance(result.output, Awaitable):
            result.output = await result.output
        if isinstance(result.output, AsyncGeneratorType):
            result.output = [item async for item in result.output]
    except Exception as error:
        result.output, result.error = None, error


class _Events:
    """The events of one run. Each is None unless a handler wants it."""

    def __init__(self, bound: BoundCall, context: dict[str, Any]) -> None:
        self._started_at = datetime.now(timezone.utc)
        self._bound = bound
        self._arguments = copied(bound.arguments)  # The tool may change its own.
        self._context = context

    def started(self) -> ToolUsageEvent | None:
        return self._build(ToolUsageStartedEvent)

    def ended(self, output: Any, error: BaseException | None) -> ToolUsageEvent | None:
        if error is not None:
            return self._build(ToolUsageErrorEvent, error=error)
        times = {"started_at": self._started_at, "finished_at": datetime.now(timezone.utc)}
        return self._build(ToolUsageFinishedEvent, output=output, **times)

    def interrupted(self, source: object, interruption: BaseException) -> None:
        """A cancelled run still closes what its started event opened."""
        if event := self.ended(None, interruption):
            event_bus.emit(source, event)

    def _build(self, event_class: type[ToolUsageEvent], **fields: Any) -> ToolUsageEvent | None:
        if not event_bus.listens(event_class):
            return None
        bound = self._bound
        original = bound.tool.original
        return event_class(
            tool_name=bound.tool.name,
            # A copy, so that a handler that redacts an argument changes no other event.
            tool_args=copied(self._arguments),
            tool_class="Tool" if original is None else type(original).__name__,
            asked=bound.asked,
            repairs=bound.repairs,
            **self._context,
            **fields,
        )
