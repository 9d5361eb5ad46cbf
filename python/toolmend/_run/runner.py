"""Runs one planned call, once, with its context and its events."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from typing import Any

from toolmend._bind import BoundCall, copied
from toolmend._mend import PlannedCall
from toolmend._run.invoke import Limits, ainvoke, invoke
from toolmend._run.results import ToolResult
from toolmend._schema import plain_description
from toolmend._tools import Tool
from toolmend._wire import Json
from toolmend.errors import MissingContextError
from toolmend.events import (
    Event,
    ToolCallHeldEvent,
    ToolSelectionErrorEvent,
    ToolUsageErrorEvent,
    ToolUsageEvent,
    ToolUsageFinishedEvent,
    ToolUsageStartedEvent,
    ToolValidateInputErrorEvent,
    event_bus,
)

Context = Mapping[str, Any] | None


@dataclass(slots=True)
class Runner:
    """What the calls of one run share.

    Attributes:
        source: What their events come from.
        parallel: Whether all calls of a reply may overlap, and not only read-only neighbours.
        labels: Further fields of their events.
    """

    source: object
    limits: Limits
    parallel: bool = False
    context: Context = None
    labels: Json = field(default_factory=dict)

    def start_run(self, source: object, context: Context, labels: Json | None = None) -> "Runner":
        """Returns a runner with these limits for a new run."""
        if context is not None and not isinstance(context, Mapping):
            raise TypeError(f"context is a dict of values by name, not {type(context).__name__}.")
        if labels is None:
            labels = label_run({}) if event_bus.has_handlers else {}
        return Runner(source, self.limits, self.parallel, context, labels)

    def run_call(self, planned: PlannedCall) -> ToolResult:
        """Runs a call that is ready, or reports one that is refused, and emits its events."""
        if not event_bus.has_handlers:
            return self.invoke(planned)
        events = self._prepare_events(planned)
        try:
            self.emit(events.make_opening())
            result = self.invoke(planned)
        except BaseException as interruption:
            self.emit(events.make_interrupted(interruption))
            raise
        self.emit(events.make_ended(result))
        return result

    async def arun_call(self, planned: PlannedCall, results: "Results | None" = None) -> ToolResult:
        """`run_call` for async code. `results` gets the result before any handler is awaited."""
        if not event_bus.has_handlers:
            return await self.ainvoke(planned)
        events = self._prepare_events(planned)
        try:
            await self._aemit(events.make_opening())
            result = await self.ainvoke(planned)
        except BaseException as interruption:
            self.emit(events.make_interrupted(interruption))
            raise
        if results is not None:
            results[planned] = result
        await self._aemit(events.make_ended(result))
        return result

    def invoke(self, planned: PlannedCall) -> ToolResult:
        """`run_call` without events, for a host that emits its own."""
        if type(bound := planned.state) is not BoundCall:
            return ToolResult(planned.tool_name, error=planned.error, _id=planned.id)
        if bound.tool.hidden:
            bound = self._supply(bound, planned)
        return self._hide_injected(invoke(bound, self.limits), planned)

    async def ainvoke(self, planned: PlannedCall) -> ToolResult:
        """`invoke` for async code."""
        if type(bound := planned.state) is not BoundCall:
            return self.invoke(planned)
        if bound.tool.hidden:
            bound = self._supply(bound, planned)
        return self._hide_injected(await ainvoke(bound, self.limits), planned)

    def get_injected(self, tool: Tool) -> Json:
        """Returns a tool's share of the context, or raises MissingContextError."""
        context = self.context or {}
        for name, is_required in tool.injected.items():
            if is_required and name not in context:
                raise MissingContextError(f"Tool {tool.name!r} needs context={{{name!r}: ...}}.")
        return {name: context[name] for name in tool.injected if name in context}

    def emit(self, event: Event | None) -> None:
        """Hands an event, if there is one, to the handlers."""
        if event:
            event_bus.emit(self.source, event)

    def _prepare_events(self, planned: PlannedCall) -> "CallEvents":
        if bound := planned.bound:
            self.get_injected(bound.tool)  # A call without its context never starts.
        return CallEvents(planned, self.labels)

    async def _aemit(self, event: Event | None) -> None:
        if event:
            await event_bus.aemit(self.source, event)

    def _supply(self, bound: BoundCall, planned: PlannedCall) -> BoundCall:
        """Returns the call with the keywords that are the program's to give."""
        ids = dict.fromkeys(bound.tool.id_parameters, planned.id)
        return replace(bound, keywords=bound.keywords | self.get_injected(bound.tool) | ids)

    def _hide_injected(self, result: ToolResult, planned: PlannedCall) -> ToolResult:
        """Returns the result with its id, and with no injected value in its error's text."""
        result._id = planned.approval_id or planned.sent_id
        if result.error is not None and planned.tool and planned.tool.injected:
            result.describe_error(self.get_injected(planned.tool).values())
        return result


Results = dict[PlannedCall, ToolResult]


class CallEvents:
    """Makes the events of one call. Each is None unless a handler wants it."""

    def __init__(self, planned: PlannedCall, labels: Json) -> None:
        self._planned, self._id, self._labels = planned, planned.id, labels
        self._bound, self._is_closed = planned.bound, False
        # A copy, since the tool may change its arguments.
        self.arguments = copied(self._bound.arguments) if self._bound else None
        self.started_at = datetime.now(timezone.utc)

    def make_opening(self) -> ToolUsageEvent | None:
        """Returns the event of the call's start, or of its refusal, after which none follows."""
        planned, written = self._planned, self._planned.call.arguments
        if planned.error is None:
            return self.make_started()
        self.arguments = getattr(written, "arguments", written)
        # A name that means no tool is the model's own text, so it has an event of its own.
        if planned.tool is None and (planned.tool_name or isinstance(planned.error, LookupError)):
            event = self._make(ToolSelectionErrorEvent, error=planned.error)
        else:
            event = self._make(ToolValidateInputErrorEvent, error=planned.error)
        self._is_closed = True
        return event

    def make_held(self) -> ToolUsageEvent | None:
        return self._make(ToolCallHeldEvent)

    def make_started(self) -> ToolUsageEvent | None:
        return self._make(ToolUsageStartedEvent)

    def make_interrupted(self, error: BaseException) -> ToolUsageEvent | None:
        return self._make(ToolUsageErrorEvent, error=error)

    def make_ended(self, result: ToolResult, *, from_cache: bool = False) -> ToolUsageEvent | None:
        if result.error is None:
            times = {"started_at": self.started_at, "finished_at": datetime.now(timezone.utc)}
            return self._make(
                ToolUsageFinishedEvent, output=result.output, from_cache=from_cache, **times
            )
        is_private = self._bound and self._bound.tool.injected
        message = result.text if is_private else None
        return self._make(ToolUsageErrorEvent, error=result.error, message=message)

    def _make(self, event_class: type[ToolUsageEvent], **fields: Any) -> ToolUsageEvent | None:
        if self._is_closed or not event_bus.listens(event_class):
            return None
        if "run_id" not in self._labels:  # A lone call is a run of its own.
            self._labels = label_run(self._labels)
        planned = self._planned
        if self._bound:
            tool = self._bound.tool
            fields["tool_description"] = plain_description(tool.description)
            fields["tool_class"] = "Tool" if tool.original is None else type(tool.original).__name__
        return event_class(
            tool_name=planned.tool_name,
            # A copy, so that a handler that redacts an argument changes no other event.
            tool_args=copied(self.arguments or {}),
            tool_call_id=self._id,
            is_provider_id=self._id == planned.call.id,
            asked=planned.call.name,
            repairs=planned.repairs,
            **{**fields, **self._labels},
        )


def label_run(labels: Mapping[str, Any]) -> Json:
    """Returns the labels of a new run's events."""
    return {**labels, "run_id": str(uuid.uuid4())}
