"""The one executor: runs what a plan allows, once, and tells the event bus."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from typing import Any

from toolmend._bind import copied
from toolmend._core.invoke import Run, injected_values, interrupted, invoking
from toolmend._core.plan import Plan, PlannedCall, recheck
from toolmend._core.results import ToolResult
from toolmend._schema import plain_description
from toolmend._steps import Steps, adrive, drive, either
from toolmend.errors import ToolInterruptedError, UnknownToolError, VetoError
from toolmend.events import (
    ToolSelectionErrorEvent,
    ToolUsageErrorEvent,
    ToolUsageEvent,
    ToolUsageFinishedEvent,
    ToolUsageStartedEvent,
    ToolValidateInputErrorEvent,
    event_bus,
)

Approvals = Mapping[str, bool | str]

MAX_CONCURRENT_CALLS = 32
"""The most calls of one reply that async code runs at a time."""


class CallEvents:
    """The events of one call. Each is None unless a handler wants it."""

    def __init__(self, planned: PlannedCall, run: Run) -> None:
        self._planned, self._labels = planned, run.labels
        planned.snapshot()
        self.started_at = datetime.now(timezone.utc)

    def refused(self) -> ToolUsageEvent | None:
        error, written = self._planned.error, self._planned.call.arguments
        unknown = isinstance(error, UnknownToolError)
        event_class = ToolSelectionErrorEvent if unknown else ToolValidateInputErrorEvent
        return self._build(event_class, getattr(written, "arguments", written), error=error)

    def started(self) -> ToolUsageEvent | None:
        return self._build(ToolUsageStartedEvent, self._planned.snapshot())

    def ended(
        self, output: Any, error: BaseException | None = None, *, from_cache: bool = False
    ) -> ToolUsageEvent | None:
        if error is not None:
            return self._build(ToolUsageErrorEvent, self._planned.snapshot(), error=error)
        times = {"started_at": self.started_at, "finished_at": datetime.now(timezone.utc)}
        arguments = self._planned.snapshot()
        return self._build(
            ToolUsageFinishedEvent, arguments, output=output, from_cache=from_cache, **times
        )

    def _build(
        self, event_class: type[ToolUsageEvent], arguments: Any, **fields: Any
    ) -> ToolUsageEvent | None:
        if not event_bus.listens(event_class):
            return None
        if "run_id" not in self._labels:  # A lone call is a run of its own.
            self._labels = labelled(self._labels)
        planned = self._planned
        if planned.bound:
            original = planned.bound.tool.original
            fields["tool_description"] = plain_description(planned.bound.tool.description)
            fields["tool_class"] = "Tool" if original is None else type(original).__name__
        return event_class(
            tool_name=planned.tool_name,
            # A copy, so that a handler that redacts an argument changes no other event.
            tool_args=copied(arguments or {}),
            tool_call_id=planned.id,
            is_provider_id=planned.call.id is not None,
            asked=planned.call.name,
            repairs=planned.repairs,
            **{**fields, **self._labels},
        )


def labelled(labels: Mapping[str, Any]) -> dict[str, Any]:
    """The labels of a new run's events."""
    return {**labels, "run_id": str(uuid.uuid4())}


def execute_call(planned: PlannedCall, run: Run) -> Steps[ToolResult]:
    """Runs one call or reports its refusal. Even if interrupted, it leaves the call a result."""
    events = CallEvents(planned, run) if event_bus.has_handlers else None
    if planned.error is not None or planned.bound is None:
        result = _record(planned, ToolResult(planned.tool_name, error=planned.error))
        if events and (event := events.refused()):
            yield either(event_bus.emit, event_bus.aemit, run.source, event)
        return result
    bound = planned.bound
    injected_values(bound.tool, run)
    try:
        if events and (event := events.started()):
            yield either(event_bus.emit, event_bus.aemit, run.source, event)
        result = _record(planned, (yield from invoking(planned.id, bound, run)))
    except BaseException as interruption:
        message = f"`{planned.tool_name}` was interrupted. The call may have run."
        _record(planned, interrupted(bound, ToolInterruptedError(message)))
        if events and (event := events.ended(None, interruption)):
            event_bus.emit(run.source, event)
        raise
    if events and (event := events.ended(result.output, result.error)):
        yield either(event_bus.emit, event_bus.aemit, run.source, event)
    return result


def execute_plan(
    plan: Plan,
    run: Run,
    approvals: Approvals | None = None,
    before_call: Callable[[PlannedCall], Steps[None]] | None = None,
) -> Steps[None]:
    """Gives each call its result: in order from sync code, and concurrently from async code.

    While any call waits for approval, its whole turn waits, so that the calls keep their order and
    resuming can't run one twice. Refusals are final, and are reported at once.
    """
    waiting = [planned for planned in plan.calls if planned.result is None]
    for planned in waiting:
        first = planned.bound
        recheck(plan.toolbox, planned, plan.policy)
        if planned.bound is not first:  # A paused turn resumes from the history: it gets the edit.
            planned.call = replace(
                planned.call, name=planned.tool_name, arguments=planned.snapshot()
            )
        if planned.error is None and approvals and planned.id in approvals:
            _decide(planned, approvals[planned.id])
        if planned.bound and planned.error is None:
            injected_values(planned.bound.tool, run)
    if any(planned.held for planned in waiting):
        waiting = [planned for planned in waiting if planned.error is not None]
    try:
        for planned in waiting:
            if before_call and planned.error is None:
                yield from before_call(planned)
                recheck(plan.toolbox, planned, plan.policy)
        yield either(_in_order, _concurrently, waiting, run)
    except BaseException:
        for planned in waiting:
            if planned.result is None:
                error = planned.error or ToolInterruptedError(
                    "The run stopped, so this call did not run."
                )
                _record(planned, ToolResult(planned.tool_name, error=error))
        raise


def veto(verdict: Any) -> VetoError:
    reason = verdict if isinstance(verdict, str) else ""
    return VetoError(f"This call was not allowed, and did not run. {reason}".rstrip())


def _decide(planned: PlannedCall, verdict: object) -> None:
    if not isinstance(verdict, bool | str):
        raise TypeError(f"An approval is True, False or a reason to decline, not {verdict!r}.")
    planned.held = False
    if verdict is not True:
        planned.refuse(veto(verdict))


def _record(planned: PlannedCall, result: ToolResult) -> ToolResult:
    result.id, planned.result = planned.id, result
    return result


def _shown_at_once(planned: PlannedCall, run: Run) -> Steps[None]:
    """A later call may change the object that this one returned."""
    result = yield from execute_call(planned, run)
    if result.ok:
        result.show()


def _in_order(calls: Sequence[PlannedCall], run: Run) -> None:
    for planned in calls:
        drive(_shown_at_once(planned, run))


async def _concurrently(calls: Sequence[PlannedCall], run: Run) -> None:
    import asyncio

    remaining = iter(calls)

    async def work() -> None:
        for planned in remaining:
            await adrive(_shown_at_once(planned, run))

    if len(calls) < 2:
        return await work()
    workers = [asyncio.create_task(work()) for _ in calls[:MAX_CONCURRENT_CALLS]]
    try:
        await asyncio.gather(*workers)
    except BaseException:
        for worker in workers:
            worker.cancel()
        await asyncio.wait(workers)  # so that no call acts later, unreported
        raise
