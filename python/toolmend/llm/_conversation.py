"""The logic of `call`, `run` and `stream`, with no waiting of its own: see `_steps`."""

import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from toolmend._bind import copied
from toolmend._calling import ToolCalling
from toolmend._core import (
    CUT_OFF,
    Approvals,
    Context,
    Plan,
    PlannedCall,
    Policy,
    ToolResult,
    execute_plan,
    labelled,
    outcome_of,
    plan_call,
    plan_resumed,
    plan_turn,
    read_turn,
    veto,
)
from toolmend._providers import DROPPED, OUTPUT_ITEMS, Call, Json, Turn, responses
from toolmend._redaction import redact
from toolmend._steps import Steps, either, settled
from toolmend.errors import ParseError, StructuredOutputError
from toolmend.events import (
    Event,
    LLMCallCompletedEvent,
    LLMCallFailedEvent,
    LLMCallStartedEvent,
    LLMCallType,
    LLMStreamChunkEvent,
    event_bus,
)
from toolmend.llm import _errors as errors
from toolmend.llm._answers import answer_type_of
from toolmend.llm._events import CheckedCallEvent, RunFinishedEvent, ToolResultEvent
from toolmend.llm._requests import Prompt, Requests
from toolmend.llm._results import RunResult
from toolmend.llm._sent_tools import SentTools
from toolmend.llm._streaming import ReplyPreviews, hand_over
from toolmend.llm._transports.rejected_calls import RejectedTurn

T = TypeVar("T")
Messages = str | Iterable[Mapping[str, Any]]

BeforeCall = Callable[["ToolCalling"], Any]

MAX_REASKS = 2
_RAISE_LIMIT = "Raise max_tokens or max_completion_tokens."


def as_history(messages: Messages) -> list[Json]:
    """A list of our own, since it grows."""
    if isinstance(messages, str):
        return [{"role": "user", "content": messages}]
    listed = list(messages or ())
    if not listed or not all(isinstance(each, Mapping) and "role" in each for each in listed):
        raise errors.LLMUsageError("messages must be text, or a list of dicts that have a role.")
    return [dict(message) for message in listed]


class Conversation:
    def __init__(
        self,
        source: object,
        requests: Requests,
        history: list[Json],
        tools: SentTools,
        response_model: Any,
        context: Context,
        labels: Json,
        callbacks: Iterable[Any] = (),
    ) -> None:
        self.source = source
        self.requests = requests
        self.tools = tools
        self.answer_type = answer_type_of(response_model)
        self.result: RunResult[Any] = RunResult(messages=history)
        self.prompt = Prompt(history, tools, self.answer_type, requests.stream)
        self.labels = labelled(labels)
        """The fields that a request's events share with those of its tool calls."""
        self.shared = tools.toolbox.new_run(source, context, self.labels)
        may_call = tools.definitions and requests.choice.mode != "none"
        self.policy = Policy(
            text_calls=None if may_call else "off",
            sent_strict=requests.mode.strict,
            stop_sequences="stop" in requests.settings,
        )
        self.callbacks = [each for each in callbacks if hasattr(each, "log_success_event")]
        """Those in the shape of CrewAI's token counter."""
        self.has_reader = False
        """Whether the run is a stream, whose reader is handed its events."""
        self.sent: list[Json] | None = None
        """The messages of the request that no completed or failed event has closed yet."""

    def call(self, executes: bool) -> Steps[Any]:
        return self._reporting_failure(self._call(executes))

    def run(
        self, max_steps: int, before_call: BeforeCall | None, approvals: Approvals | None
    ) -> Steps[RunResult[Any]]:
        self.policy = self.policy._replace(can_pause=True)
        return self._reporting_failure(self._run(max_steps, before_call, approvals))

    def stream(
        self, max_steps: int, before_call: BeforeCall | None, approvals: Approvals | None
    ) -> Steps[RunResult[Any]]:
        self.has_reader = self.prompt.stream = True
        result = yield from self.run(max_steps, before_call, approvals)
        yield hand_over(RunFinishedEvent(result=result, **self.labels))
        return result

    def _call(self, executes: bool) -> Steps[Any]:
        while True:
            turn = yield from self._ask()
            plan, calls = self._read(turn, checks=executes)
            if plan.answer is not None or not (calls or plan.calls):
                if (yield from self._take_answer(turn)):
                    return self.result.answer
                continue
            if plan.is_unreadable and plan.is_doubtful:
                yield from self._completed(turn, turn.text, LLMCallType.TOOL_CALL)
                yield from self._execute(plan)
                continue
            results = (yield from self._execute(plan)) if plan.calls else []
            if turn.ending == "cut_off" and (plan.is_unreadable or not calls[-1].whole):
                raise errors.CutOffError(f"{CUT_OFF} {_RAISE_LIMIT}")
            if failed := [result for result in results if not result.ok]:
                causes = "\n".join(
                    f"{result.tool_name}: {result.text}".lstrip(": ") for result in failed
                )
                message = f"{len(failed)} of {len(results)} calls failed. {causes}"
                raise errors.ToolCallError(message) from failed[0].error
            if not calls[-1].whole:
                raise errors.ProviderError(
                    f"The reply ended for an unknown reason: {turn.finish_reason}."
                )
            outputs = [result.output for result in results]
            response = (
                outputs[0] if len(outputs) == 1 else outputs or [call.as_dict() for call in calls]
            )
            yield from self._completed(turn, response, LLMCallType.TOOL_CALL)
            return response

    def _run(
        self, max_steps: int, before_call: BeforeCall | None, approvals: Approvals | None
    ) -> Steps[RunResult[Any]]:
        result, toolbox = self.result, self.tools.toolbox
        # Approvals count for the paused turn alone: some servers use an id again.
        if paused := plan_resumed(toolbox, result.messages, self.policy, approvals):
            yield from self._execute(paused, before_call, approvals)
        while not result.pending:
            if result.steps >= max_steps:
                raise errors.StepLimitError(
                    f"The model had not answered after max_steps={max_steps}."
                )
            turn = yield from self._ask()
            plan, _ = self._read(turn, checks=True)
            if plan.calls:
                calls = [each.call.as_dict(each.id) for each in plan.calls]
                yield from self._completed(
                    turn, turn.text if plan.is_unreadable else calls, LLMCallType.TOOL_CALL
                )
                yield from self._execute(plan, before_call)
            elif (yield from self._take_answer(turn)):
                break
        return result

    def _read(self, turn: Turn, *, checks: bool) -> tuple[Plan, list[Call]]:
        """The plan and the calls. Without `checks`, the plan holds refusals alone."""
        toolbox, policy, history = self.tools.toolbox, self._policy_for(turn), self.result.messages
        if checks:
            plan = plan_turn(toolbox, turn, policy, history)
            calls = [planned.call for planned in plan.calls]
        else:
            plan, calls = read_turn(toolbox, turn, policy, history)
            if self.requests.choice.allowed is not None:
                barred = (call for call in calls if toolbox.find(call.name) is None)
                plan.calls += (plan_call(toolbox, call, None, policy) for call in barred)
        if isinstance(turn, RejectedTurn) and not (calls or plan.calls):
            # The server says that this was a call, so it must not pass for the answer.
            plan = plan_turn(toolbox, replace(turn, finish_reason="failed"), policy)
            message = f"The server rejected your tool call, so no tool was run: {turn.complaint}"
            plan.calls[0].refuse(ParseError(f"{message}\nSend the call again.", "ambiguous", 0))
        return plan, calls

    def _policy_for(self, turn: Turn) -> Policy:
        is_answer = not turn.calls and self.answer_type and self.answer_type.is_in(turn.text)
        return self.policy._replace(text_calls="off") if is_answer else self.policy

    def _reporting_failure(self, steps: Steps[T]) -> Steps[T]:
        try:
            return (yield from steps)
        except GeneratorExit:
            raise
        except BaseException as error:
            error.result = self.result  # type: ignore[attr-defined]
            if self.sent is not None:
                kind = type(error).__name__
                cause = redact(str(error)) or kind
                yield from self._emit(LLMCallFailedEvent, error=cause, error_type=kind)
            raise

    def _ask(self) -> Steps[Turn]:
        result, tools = self.result, self.tools.definitions
        self.labels["call_id"] = str(uuid.uuid4())
        self.sent = list(result.messages)
        yield from self._emit(LLMCallStartedEvent, messages=self.sent, tools=tools or None)
        start_time = time.time()
        previews = None
        if self.has_reader:
            previews = ReplyPreviews(self.tools.toolbox, self.answer_type is not None, self.labels)
        self.prompt.messages, self.prompt.is_first = self.sent, not result.steps
        reply = yield from self.requests.send(self.prompt, partial(self._on_chunk, previews))
        result.steps += 1
        result.usage += reply.usage
        result.finish_reason = reply.finish_reason
        for callback in self.callbacks:
            callback.log_success_event(
                kwargs={"model": self.requests.transport.model, "messages": self.sent},
                response_obj={"usage": reply.usage},
                start_time=start_time,
                end_time=time.time(),
            )
        if not isinstance(reply, RejectedTurn):
            _check_ending(reply)
        return reply

    def _execute(
        self, plan: Plan, before_call: BeforeCall | None = None, approvals: Approvals | None = None
    ) -> Steps[list[ToolResult]]:
        hook = partial(self._ask_hook, before_call) if before_call else None
        if self.has_reader:
            yield from self._announce(plan)
        try:
            yield from execute_plan(plan, self.shared, approvals, hook)
        finally:  # An interrupted run keeps what it has done.
            outcome = outcome_of(plan, "chat")
            if outcome.pending or all(planned.result for planned in plan.calls):
                self.result.calls += outcome.results
                self.result.messages += outcome.messages
                self.result.pending = outcome.pending
        self.tools.notice(outcome.messages)
        if self.has_reader:
            messages = list(self.result.messages)
            for result in outcome.results:
                yield hand_over(ToolResultEvent(result=result, messages=messages, **self.labels))
        return outcome.results

    def _announce(self, plan: Plan) -> Steps[None]:
        for planned in plan.calls:
            if planned.arguments is not None:
                call = {"tool_call_id": planned.id, "tool_name": planned.tool_name, **self.labels}
                yield hand_over(CheckedCallEvent(arguments=copied(planned.arguments), **call))

    def _ask_hook(self, before_call: BeforeCall, planned: PlannedCall) -> Steps[None]:
        if self.tools.is_search(planned.tool_name):
            return
        calling = ToolCalling(tool_name=planned.tool_name, arguments=planned.arguments)
        verdict = yield from settled(before_call(calling))
        if verdict is None or verdict is True:
            planned.tool_name, planned.arguments = calling.tool_name, calling.arguments
        else:
            planned.refuse(veto(verdict))

    def _take_answer(self, reply: Turn) -> Steps[bool]:
        """False if the model has been asked to answer again."""
        answer: Any = reply.text
        is_whole = reply.ending == "complete" and not self.policy.stop_sequences
        if reply.ending == "cut_off" and (self.answer_type or not answer.strip()):
            message = f"The reply reached the token limit before its answer did. {_RAISE_LIMIT}"
            raise errors.CutOffError(message)
        try:
            if self.answer_type:
                answer = self.answer_type.read(answer, "complete" if is_whole else None)
        except StructuredOutputError as error:
            self._object_to(reply, f"{error}\nAnswer again, with the corrected JSON alone.")
            self.prompt.reasks += 1
            if (attempts := self.prompt.reasks) > MAX_REASKS:
                raise errors.AnswerError(f"After {attempts} attempts: {error}") from error
            yield from self._completed(reply, reply.text, LLMCallType.LLM_CALL)
            return False
        self.result.answer = answer
        self.result.messages.append({**reply.message, "content": reply.message["content"] or ""})
        yield from self._completed(reply, answer, LLMCallType.LLM_CALL)
        return True

    def _object_to(self, reply: Turn, objection: str) -> None:
        said = {**reply.message, "content": reply.message["content"] or "…"}
        self.result.messages += [said, {"role": "user", "content": objection}]

    def _completed(self, reply: Turn, response: Any, call_type: LLMCallType) -> Steps[None]:
        messages, self.sent = self.sent, None
        yield from self._emit(
            LLMCallCompletedEvent,
            messages=messages,
            response=response,
            call_type=call_type,
            usage=reply.usage,
            finish_reason=reply.finish_reason,
            response_id=reply.response_id,
        )

    def _on_chunk(
        self, previews: ReplyPreviews | None, chunk: str, tool_call: Json | None
    ) -> Steps[None]:
        yield from self._emit(LLMStreamChunkEvent, chunk=chunk, tool_call=tool_call)
        if previews:
            yield from previews.show(chunk, tool_call)

    def _emit(self, event_class: type[Event], **fields: Any) -> Steps[None]:
        if event_bus.listens(event_class):
            event = event_class(**{"model": self.requests.transport.model, **self.labels, **fields})
            yield either(event_bus.emit, event_bus.aemit, self.source, event)


def _check_ending(reply: Turn) -> None:
    if refusal := reply.message.get("refusal"):
        raise errors.RefusalError(f"The model refused: {refusal}")
    if reply.ending == "filtered":
        raise errors.RefusalError(f"The provider stopped the reply: {reply.finish_reason}.")
    if reply.finish_reason == DROPPED:
        raise errors.ProviderError(
            "The stream ended with no finish reason: it broke, or the server can't stream."
        )
    if reply.ending == "failed":
        raise errors.ProviderError(f"The provider failed to finish: {reply.finish_reason}.")
    if reply.ending == "paused" and not reply.calls:
        kinds = ", ".join(responses.open_requests(reply.message.get(OUTPUT_ITEMS, [])))
        raise errors.ProviderError(
            f"The reply is no answer: it waits on {kinds or reply.finish_reason}, and LLM answers "
            "only function calls. Use your own loop for the provider's other tools."
        )
    promises_call = reply.finish_reason in ("tool_calls", "tool_use", "function_call")
    if not (reply.text or reply.calls) and (promises_call or reply.ending in (None, "unknown")):
        raise errors.ProviderError(
            f"The reply is empty; its finish reason is {reply.finish_reason}."
        )
