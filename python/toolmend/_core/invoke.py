"""Calls a tool's function once, within its limits, from sync or async code."""

import os
import sys
from collections.abc import Awaitable, Iterator, Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from io import IOBase
from time import monotonic
from types import AsyncGeneratorType, GeneratorType
from typing import TYPE_CHECKING, Any

from toolmend._bind import BoundCall
from toolmend._core.results import MAX_OUTPUT, ToolResult
from toolmend._run.rendering import MAX_ITEMS
from toolmend._steps import Steps, either, run_coroutine, start_task
from toolmend._threads import start_thread
from toolmend._tools.tool import Tool
from toolmend.errors import MissingContextError, ToolInterruptedError, ToolTimeoutError

if TYPE_CHECKING:
    from concurrent.futures import Future

MAX_ABANDONED = 64
"""The most threads that one tool may leave hanging. Past it, its calls fail at once."""

_MAX_GENERATED_LENGTH = 64 * 1024 * 1024
_PENDING = (Awaitable, AsyncGeneratorType)
_PLAIN_OUTPUTS = frozenset({str, int, float, bool, dict, list, type(None)})
_CAN_ASK_IF_CANCELLED = sys.version_info >= (3, 11)

_hanging: dict["Future[Any]", set[Any]] = {}


@dataclass(slots=True)
class Run:
    """What the calls of one run share. `labels` are further fields of their events."""

    source: object
    timeout: float | None = None
    max_output: int | None = MAX_OUTPUT
    context: Mapping[str, Any] | None = None
    labels: dict[str, Any] = field(default_factory=dict)


def injected_values(tool: Tool, run: Run) -> dict[str, Any]:
    """The tool's share of the context. Raises MissingContextError."""
    context = run.context or {}
    for name, is_required in tool.injected.items():
        if is_required and name not in context:
            raise MissingContextError(f"Tool {tool.name!r} needs context={{{name!r}: ...}}.")
    return {name: context[name] for name in tool.injected if name in context}


def invoking(call_id: str, bound: BoundCall, run: Run) -> Steps[ToolResult]:
    """`invoke` or `ainvoke`, as the caller is sync or async."""
    if ids := dict.fromkeys(bound.tool.id_parameters, call_id):
        bound = replace(bound, keywords={**bound.keywords, **ids})
    return (yield either(invoke, ainvoke, bound, run))  # type: ignore[no-any-return]


def invoke(bound: BoundCall, run: Run, function: Any = None) -> ToolResult:
    """Runs the call to its end. Given a `function`, only calls that, and awaits nothing."""
    tool, keywords = bound.tool, bound.keywords
    if function is None and (seconds := tool.timeout or run.timeout):
        return _invoke_within(seconds, bound, run)
    if tool.injected:
        keywords = {**keywords, **injected_values(tool, run)}
    limit = tool.max_output or run.max_output
    result = ToolResult(tool.name, bound.arguments, None, None, bound.repairs, bound.dropped, limit)
    try:
        result.output = output = (tool.function if function is None else function)(**keywords)
        if type(output) in _PLAIN_OUTPUTS:
            return result
        if isinstance(output, Iterator) and not isinstance(output, IOBase):
            # Its work is not done until it is read.
            with closing(output) if type(output) is GeneratorType else nullcontext():
                all(map(_Items(result, tool.timeout or run.timeout).add, output))
    except Exception as error:
        result.output, result.error = None, error
    except BaseException as error:
        if not _is_cancellation(error):  # Nobody cancels sync code from outside.
            raise
        result.output, result.error = None, _cancelled_itself(tool.name)
    if function is None and isinstance(result.output, _PENDING):
        _finish_now(result)
    return result


async def ainvoke(bound: BoundCall, run: Run) -> ToolResult:
    """A sync tool runs in a thread, so that it doesn't block the event loop."""
    seconds = bound.tool.timeout or run.timeout
    if not seconds and _CAN_ASK_IF_CANCELLED:
        return await _await_tool(bound, run)
    import asyncio

    task = start_task(_await_tool(bound, run))
    try:
        await asyncio.wait([task], timeout=seconds)
    finally:
        is_late = task.cancel()
    if is_late:
        await asyncio.sleep(0)  # Lets it take note, but doesn't wait for one that resists.
        return _timed_out(seconds, bound)
    if task.cancelled():
        return interrupted(bound, _cancelled_itself(bound.tool.name))
    return task.result()  # type: ignore[no-any-return]


def interrupted(bound: BoundCall, error: Exception) -> ToolResult:
    return ToolResult(bound.tool.name, bound.arguments, None, error, bound.repairs, bound.dropped)


def _invoke_within(seconds: float, bound: BoundCall, run: Run) -> ToolResult:
    from concurrent.futures import wait

    def work() -> ToolResult:
        if bound.tool.async_function is bound.tool.function:
            return run_coroutine(ainvoke(bound, run))
        result = invoke(bound, run, bound.tool.function)
        if isinstance(result.output, _PENDING):
            _finish_now(result, seconds)
        return result

    if overloaded := _overloaded(bound):
        return overloaded
    future = start_thread(work)
    if wait([future], seconds).done and type(future.exception()).__name__ != "TimeoutError":
        return future.result()
    _abandon(future, bound.tool)
    return _timed_out(seconds, bound)


async def _await_tool(bound: BoundCall, run: Run) -> ToolResult:
    if function := bound.tool.async_function:
        result = invoke(bound, run, function)
    elif not (overloaded := _overloaded(bound)):
        import asyncio

        future = start_thread(invoke, bound, run, bound.tool.function)
        try:
            result = await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            _abandon(future, bound.tool)
            raise
    else:
        return overloaded
    if type(result.output) not in _PLAIN_OUTPUTS:
        await _finish(result)
    return result


def _finish_now(result: ToolResult, seconds: float | None = None) -> None:
    import asyncio

    try:
        run_coroutine(asyncio.wait_for(_finish(result), seconds))
    except asyncio.CancelledError:  # The loop is this call's own, so nobody else cancelled it.
        result.output, result.error = None, _cancelled_itself(result.tool_name)


async def _finish(result: ToolResult) -> None:
    try:
        while isinstance(result.output, Awaitable):
            result.output = await result.output
        if isinstance(generator := result.output, AsyncGeneratorType):
            items = _Items(result)
            async for item in generator:
                if not items.add(item):
                    break
            await generator.aclose()
    except Exception as error:
        result.output, result.error = None, error
    except BaseException as error:
        if not _is_cancellation(error) or _is_cancelled_from_outside():
            raise
        result.output, result.error = None, _cancelled_itself(result.tool_name)


class _Items:
    """Collects what a generator yields as a result's output, up to the limits."""

    def __init__(self, result: ToolResult, seconds: float | None = None) -> None:
        self.deadline = seconds and monotonic() + seconds
        self.result, self.length = result, 0
        result.output = []

    def add(self, item: Any) -> bool:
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


def _cancelled_itself(name: str) -> ToolInterruptedError:
    return ToolInterruptedError(f"`{name}` was cancelled from within. It may have run in part.")


def _timed_out(seconds: float | None, bound: BoundCall) -> ToolResult:
    message = f"`{bound.tool.name}` timed out after {seconds:g} seconds. The call may have run."
    return interrupted(bound, ToolTimeoutError(message))


def _abandon(future: "Future[Any]", tool: Tool) -> None:
    tool.abandoned.add(future)
    _hanging[future] = tool.abandoned
    future.add_done_callback(_forget)


def _forget(future: "Future[Any]") -> None:
    _hanging.pop(future, set()).discard(future)


if hasattr(os, "register_at_fork"):  # A child has none of its parent's threads.
    os.register_at_fork(after_in_child=lambda: [*map(_forget, list(_hanging))])


def _overloaded(bound: BoundCall) -> ToolResult | None:
    if len(bound.tool.abandoned) < MAX_ABANDONED:
        return None
    message = f"`{bound.tool.name}` was not run: {MAX_ABANDONED} earlier calls of it still hang."
    return ToolResult(bound.tool.name, error=ToolInterruptedError(message))
