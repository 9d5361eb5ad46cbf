"""Runs the calls of one plan: in order, as approved, and each at most once."""

from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from toolmend._mend import (
    REPEAT_NOTE,
    Approvals,
    Held,
    Plan,
    PlannedCall,
    Refused,
    make_veto,
    needs_repeat_note,
    read_sent_id,
)
from toolmend._run.invoke import fail_call
from toolmend._run.results import Outcome, ToolResult
from toolmend._run.runner import CallEvents, Results, Runner
from toolmend._steps import Steps
from toolmend._wire import Call, Result
from toolmend.errors import StuckError, ToolInterruptedError, ToolTimeoutError
from toolmend.events import event_bus

MAX_CONCURRENT_CALLS = 32
"""The most calls of one reply that async code runs at a time."""

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # that all providers take


@dataclass(slots=True)
class Progress:
    """How far a plan has been run."""

    results: Results = field(default_factory=dict)
    has_paused: bool = False
    """Whether an outcome has given the turn's messages, so that a later one adds only the rest."""
    told: frozenset[PlannedCall] = frozenset()
    """The calls whose results were in those messages."""
    holder: dict[str, object] = field(default_factory=dict)
    """Holds the one batch that is running the plan now."""


_progress: WeakKeyDictionary[Plan, Progress] = WeakKeyDictionary()


def get_progress(plan: Plan) -> Progress:
    """Returns the progress of a plan that a program holds, and so may hand over again."""
    return _progress.setdefault(plan, Progress())


class Batch:
    """One handling of a plan. Call `run` or `arun` in a `with` block, and then read `outcome`.

    While any call waits for approval, its whole turn waits, so that the calls keep their order and
    resuming can't run one twice. Refusals are final, and are reported at once. An exception that
    leaves the block gets the outcome as its `result`, in which each call has a message.
    """

    def __init__(
        self,
        plan: Plan,
        runner: Runner,
        approvals: Approvals | None = None,
        progress: Progress | None = None,
    ) -> None:
        self._plan, self._runner, self._approvals = plan, runner, approvals
        self._progress = progress or Progress()
        self._results = self._progress.results
        self._started: list[PlannedCall] = []
        self._pending: list[PlannedCall] = []
        self._outcome: Outcome | None = None
        self._overdue: str | None = None
        """The name of a tool that timed out, and may still be acting."""

    def __enter__(self) -> "Batch":
        plan, holder = self._plan, self._progress.holder
        if holder.setdefault("now", self) is not self:  # in one step, so without a lock
            raise RuntimeError("This plan is being handled already, by another thread or task.")
        try:
            waiting = plan.calls
            if self._results:
                waiting = [planned for planned in waiting if planned not in self._results]
            if self._approvals is not None:
                _apply_approvals(waiting, self._approvals)
            for planned in waiting:
                planned.check_edit(plan.catalogue, plan.policy)
                if planned.tool and not planned.error and planned.tool.injected:
                    self._runner.get_injected(planned.tool)
                if planned.held:
                    self._pending.append(planned)
            self._waiting = [each for each in waiting if each.error] if self._pending else waiting
            self._turn = plan.mend_turn()  # Now, since a tool may change its arguments.
        except BaseException:
            holder.clear()
            raise
        return self

    @property
    def results(self) -> list[ToolResult]:
        """The result of each call that ran or was refused, for a caller that needs no messages."""
        return [self._results[planned] for planned in self._plan.calls if planned in self._results]

    @property
    def outcome(self) -> Outcome:
        """What came of the plan, with its messages."""
        self._outcome = self._outcome or self._conclude()
        return self._outcome

    def consult(self, before_call: Callable[[PlannedCall], Steps[None]]) -> Steps[None]:
        """Lets a hook edit or refuse each call that is about to run, before any does."""
        policy = self._plan.policy._replace(can_pause=False, exact_names=False)
        for planned in self._waiting:
            if not planned.error:
                yield from before_call(planned)
                planned.check_edit(self._plan.catalogue, policy)

    def run(self) -> None:
        """Runs the calls in order."""
        for planned in self._waiting:
            self._admit(planned)
            self._record(planned, self._runner.run_call(planned))

    async def arun(self) -> None:
        """Runs the calls in order, but for neighbours that may overlap."""
        group: list[PlannedCall] = []
        for planned in self._waiting:
            if self._runner.parallel or (planned.tool and planned.tool.read_only) or planned.error:
                group.append(planned)
            else:
                await self._run_together(group)
                await self._work_through(iter([planned]))
                group = []
        await self._run_together(group)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            if error is not None:
                self._close_unfinished()
                error.result = self.outcome  # type: ignore[attr-defined]
            elif self._pending:
                self._pause(self.outcome)
        finally:
            self._progress.holder.clear()
        stuck = self._waiting[0].error if self._waiting and error is None else None
        if isinstance(stuck, StuckError) and stuck.is_final:
            stuck.messages = self._plan.history.messages + self.outcome.messages
            stuck.result = self.outcome  # type: ignore[attr-defined]
            raise stuck

    def _admit(self, planned: PlannedCall) -> None:
        """Notes that a call starts, and refuses it if an earlier one could write after it."""
        if self._overdue and planned.tool and not (planned.tool.read_only or planned.error):
            planned.state = Refused(make_overdue_error(self._overdue))
        self._started.append(planned)

    def _record(self, planned: PlannedCall, result: ToolResult) -> None:
        self._results[planned] = result
        if planned is not self._waiting[-1] and type(result.output) not in (str, int):
            result.render_once()  # A later call may change the object that this one returned.
        is_late = isinstance(result.error, ToolTimeoutError) and not self._runner.parallel
        if is_late and planned.tool and not planned.tool.read_only:
            self._overdue = planned.tool_name

    async def _work_through(self, calls: Iterator[PlannedCall]) -> None:
        for planned in calls:
            self._admit(planned)
            self._record(planned, await self._runner.arun_call(planned, self._results))

    async def _run_together(self, calls: list[PlannedCall]) -> None:
        remaining = iter(calls)
        if len(calls) < 2:
            return await self._work_through(remaining)
        import asyncio

        count = min(len(calls), MAX_CONCURRENT_CALLS)
        workers = [asyncio.create_task(self._work_through(remaining)) for _ in range(count)]
        try:
            await asyncio.gather(*workers)
        except BaseException:
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)  # so that no call acts later, unreported
            raise

    def _close_unfinished(self) -> None:
        """Gives each call of an interrupted run a result that says whether it may have run."""
        started = set(self._started)
        for planned in self._waiting:
            if planned in self._results:
                continue
            if planned in started and (bound := planned.bound):
                message = f"`{planned.tool_name}` was interrupted. The call may have run."
                result = fail_call(bound, ToolInterruptedError(message))
            else:
                error = ToolInterruptedError("The run stopped, so this call did not run.")
                result = ToolResult(planned.tool_name, error=planned.error or error)
            result._id, self._results[planned] = planned.id, result

    def _conclude(self) -> Outcome:
        plan, progress = self._plan, self._progress
        results, calls = [], []
        for planned, call in plan.pair_calls(self._turn):
            if planned in self._results and planned not in progress.told:
                results.append(self._results[planned])
                calls.append(call)
        said = [] if plan.is_recorded or progress.has_paused else plan.write_turn(self._turn)
        told = plan.write_results(list(map(_write_result, results, calls)))
        if plan.repeats and said and needs_repeat_note(plan, said + told):
            for result in results:
                if not isinstance(result.error, StuckError) and REPEAT_NOTE not in result.notes:
                    result.notes += (REPEAT_NOTE,)
            told = plan.write_results(list(map(_write_result, results, calls)))
        reason = plan.turn.finish_reason
        return Outcome(results, self._pending, plan.answer, said + told, reason, plan.unanswered)

    def _pause(self, outcome: Outcome) -> None:
        """Notes which messages have been given, and tells of the held calls."""
        plan, progress = self._plan, self._progress
        progress.has_paused |= bool(outcome.messages)
        if plan.history.shape.splits_results:
            progress.told = frozenset(self._results)
        for planned in plan.calls:
            planned.freeze()
        for planned in self._pending if event_bus.has_handlers else ():
            self._runner.emit(CallEvents(planned, self._runner.labels).make_held())


def make_overdue_error(name: str) -> ToolInterruptedError:
    """Returns the refusal of a call whose reply had one of this tool that timed out."""
    reason = f"`{name}` timed out and may still be running, so this call did not run."
    return ToolInterruptedError(f"{reason} Check what that one did first.")


def _write_result(result: ToolResult, call: Call) -> Result:
    images = []
    for image in result.images:
        if image.media_type in _IMAGE_TYPES:
            images.append((image.media_type, b64encode(image.data).decode()))
    return Result(call.id, result.text, result.error is None, images, call)


def _apply_approvals(calls: list[PlannedCall], approvals: Approvals) -> None:
    """Approves only by a held call's own id. To decline, the id in the messages will do too."""
    if not isinstance(approvals, Mapping):
        raise TypeError("approvals is a dict: {id: True} approves the call with that id.")
    for verdict in approvals.values():
        if not isinstance(verdict, bool | str):
            raise TypeError(f"An approval is True, False or a reason to decline, not {verdict!r}.")
    declined = {read_sent_id(key): why for key, why in approvals.items() if why is not True}
    for planned in calls:
        if isinstance(planned.state, Held) and approvals.get(planned.id) is True:
            planned.state = planned.state.bound
        elif planned.sent_id in declined and not planned.error:
            planned.state = Refused(make_veto(declined[planned.sent_id]))
