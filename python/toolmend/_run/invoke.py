"""Calls a tool's function once, within its limits, from sync or async code."""

import os
import sys
from collections.abc import Awaitable, Iterator
from contextlib import closing, nullcontext
from io import IOBase
from time import monotonic
from types import AsyncGeneratorType, GeneratorType
from typing import TYPE_CHECKING, Any, NamedTuple

from toolmend._bind import BoundCall
from toolmend._run.rendering import MAX_ITEMS, is_inert
from toolmend._run.results import MAX_OUTPUT, ToolResult
from toolmend._steps import run_coroutine, start_task
from toolmend._threads import start_thread
from toolmend._tools import Tool
from toolmend.errors import ToolInterruptedError, ToolTimeoutError

if TYPE_CHECKING:
    from concurrent.futures import Future

MAX_ABANDONED = 64
"""The most threads that one tool may leave hanging. Past it, its calls fail at once."""

_MAX_GENERATED_LENGTH = 64 * 1024 * 1024
_PENDING = (Awaitable, AsyncGeneratorType)
_SCALARS = frozenset({str, int, float, bool, type(None)})
_CAN_ASK_IF_CANCELLED = sys.version_info >= (3, 11)

_hanging: dict["Future[Any]", set[Any]] = {}


class Limits(NamedTuple):
    """A toolbox's limits. A tool's own come first."""

    timeout: float | None = None
    max_output: int | None = MAX_OUTPUT


def invoke(bound: BoundCall, limits: Limits) -> ToolResult:
    """Runs the call to its end, from sync code."""
    if seconds := bound.tool.timeout or limits.timeout:
        return _invoke_within(seconds, bound, limits)
    return _run_to_end(bound, limits, None)


async def ainvoke(bound: BoundCall, limits: Limits) -> ToolResult:
    """Runs the call from async code. A sync tool runs in a thread, so as not to block the loop."""
    seconds = bound.tool.timeout or limits.timeout
    if not seconds and _CAN_ASK_IF_CANCELLED:
        return await _await_tool(bound, limits, None)
    import asyncio

    task = start_task(_await_tool(bound, limits, seconds and monotonic() + seconds))
    try:
        await asyncio.wait([task], timeout=seconds)
    finally:
        is_late = task.cancel()
    if is_late:
        await asyncio.sleep(0)  # Lets it take note, but doesn't wait for one that resists.
        return _time_out(seconds, bound)
    if task.cancelled():
        return fail_call(bound, _make_cancelled_error(bound.tool.name))
    return task.result()  # type: ignore[no-any-return]


def fail_call(bound: BoundCall, error: Exception) -> ToolResult:
    """Returns the result of a call that was started, and didn't end."""
    return ToolResult(bound.tool.name, bound.arguments, None, error, bound.repairs, bound.dropped)


def _run_to_end(bound: BoundCall, limits: Limits, seconds: float | None) -> ToolResult:
    """Calls the function in this thread, and awaits what it returns on a loop of its own."""
    deadline = seconds and monotonic() + seconds
    result = _start(bound, limits, bound.tool.function, deadline)
    if type(result.output) not in _SCALARS and isinstance(result.output, _PENDING):
        import asyncio

        try:
            run_coroutine(asyncio.wait_for(_finish(result, deadline), seconds))
        except asyncio.CancelledError as error:  # Nobody else could cancel it.
            _take_error(result, error)
    return result


def _start(bound: BoundCall, limits: Limits, function: Any, deadline: float | None) -> ToolResult:
    """Calls the function, and reads its output unless that must be awaited."""
    tool = bound.tool
    limit = tool.max_output or limits.max_output
    result = ToolResult(tool.name, bound.arguments, None, None, bound.repairs, bound.dropped, limit)
    try:
        result.output = output = function(**bound.keywords)
        if type(output) not in _SCALARS and not isinstance(output, _PENDING):
            _read_output(result, deadline)
    except BaseException as error:
        _take_error(result, error)  # Nobody cancels sync code from outside.
    return result


def _read_output(result: ToolResult, deadline: float | None) -> None:
    """Reads iterators and renders, within the call's limits: a generator works while it is read."""
    if type(output := result.output) in _SCALARS or is_inert(output):
        return
    if isinstance(output, Iterator) and not isinstance(output, IOBase):
        items = _Items(result, deadline)
        with closing(output) if type(output) is GeneratorType else nullcontext():
            for item in output:
                if not items.add(item):
                    break
    result.render_output(deadline)


def _invoke_within(seconds: float, bound: BoundCall, limits: Limits) -> ToolResult:
    from concurrent.futures import wait

    if refusal := _refuse_if_overloaded(bound):
        return refusal
    future = start_thread(_run_to_end, bound, limits, seconds)
    if wait([future], seconds).done and type(future.exception()).__name__ != "TimeoutError":
        return future.result()
    _abandon(future, bound.tool)
    return _time_out(seconds, bound)


async def _await_tool(bound: BoundCall, limits: Limits, deadline: float | None) -> ToolResult:
    if function := bound.tool.async_function:
        result = _start(bound, limits, function, deadline)
    elif refusal := _refuse_if_overloaded(bound):
        return refusal
    else:
        import asyncio

        future = start_thread(_start, bound, limits, bound.tool.function, deadline)
        try:
            result = await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            _abandon(future, bound.tool)
            raise
    if isinstance(result.output, _PENDING):
        await _finish(result, deadline)
    return result


async def _finish(result: ToolResult, deadline: float | None) -> None:
    """Awaits an output, and then reads it."""
    try:
        while type(result.output) not in _SCALARS and isinstance(result.output, Awaitable):
            result.output = await result.output
        if isinstance(generator := result.output, AsyncGeneratorType):
            items = _Items(result, deadline)
            async for item in generator:
                if not items.add(item):
                    break
            await generator.aclose()
        _read_output(result, deadline)
    except BaseException as error:
        if _is_cancellation(error) and _is_cancelled_from_outside():
            raise
        _take_error(result, error)


def _take_error(result: ToolResult, error: BaseException) -> None:
    """Makes a tool's exception its result. One that ends the program is raised again."""
    if _is_cancellation(error):
        error = _make_cancelled_error(result.tool_name)
    if not isinstance(error, Exception):
        raise error
    result.output, result.error = None, error


class _Items:
    """Collects what a generator yields as a result's output, up to the limits."""

    def __init__(self, result: ToolResult, deadline: float | None) -> None:
        self.result, self.deadline, self.length = result, deadline, 0
        result.output = []

    def add(self, item: Any) -> bool:
        """Takes an item, and returns whether there is room for it."""
        items = self.result.output
        if len(items) == MAX_ITEMS or self.length > _MAX_GENERATED_LENGTH:
            self.result.notes += (f"The tool was stopped after {len(items):,} items.",)
            return False
        if self.deadline and monotonic() > self.deadline:
            raise ToolTimeoutError(f"`{self.result.tool_name}` timed out. The call may have run.")
        items.append(item)
        self.length += len(item) if isinstance(item, str | bytes) else 0
        return True


def _is_cancellation(error: BaseException) -> bool:
    return "asyncio" in sys.modules and isinstance(error, sys.modules["asyncio"].CancelledError)


def _is_cancelled_from_outside() -> bool:
    """Python 3.10 can't tell. There `ainvoke` runs the tool as a task, and sees it from outside."""
    return not _CAN_ASK_IF_CANCELLED or sys.modules["asyncio"].current_task().cancelling() > 0


def _make_cancelled_error(name: str) -> ToolInterruptedError:
    return ToolInterruptedError(f"`{name}` was cancelled from within. It may have run in part.")


def _time_out(seconds: float | None, bound: BoundCall) -> ToolResult:
    message = f"`{bound.tool.name}` timed out after {seconds:g} seconds. The call may have run."
    return fail_call(bound, ToolTimeoutError(message))


def _abandon(future: "Future[Any]", tool: Tool) -> None:
    tool.abandoned.add(future)
    _hanging[future] = tool.abandoned
    future.add_done_callback(_forget)


def _forget(future: "Future[Any]") -> None:
    _hanging.pop(future, set()).discard(future)


if hasattr(os, "register_at_fork"):  # A child has none of its parent's threads.
    os.register_at_fork(after_in_child=lambda: [*map(_forget, list(_hanging))])


def _refuse_if_overloaded(bound: BoundCall) -> ToolResult | None:
    if len(bound.tool.abandoned) < MAX_ABANDONED:
        return None
    message = f"`{bound.tool.name}` was not run: {MAX_ABANDONED} earlier calls of it still hang."
    return ToolResult(bound.tool.name, error=ToolInterruptedError(message))
