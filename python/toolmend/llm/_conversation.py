"""The logic of `call`, `run` and `stream`, with no waiting of its own: see `_steps`."""

import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from toolmend import events
from toolmend._calling import ToolCalling
from toolmend._definitions import build_toolbox
from toolmend._mend import (
    Answer,
    Approvals,
    Calls,
    Plan,
    PlannedCall,
    Retry,
    make_retry,
    make_veto,
    plan_resumed,
    plan_turn,
    read_sent_id,
)
from toolmend._redaction import redact
from toolmend._run import Batch, Context, ToolResult, label_run
from toolmend._steps import Steps, blocking, either, settled
from toolmend._tools import Tool, ToolLike, as_tool
from toolmend._wire import (
    CHAT,
    CUT_OFF,
    DROPPED,
    WHOLE,
    Call,
    Ending,
    History,
    Json,
    Piece,
    Turn,
    mend_history,
)
from toolmend.errors import StructuredOutputError
from toolmend.events import event_bus
from toolmend.llm._answers import AnswerType, convert_class
from toolmend.llm._history import Messages, load_history
from toolmend.llm._offer import Functions, Offer, write_matches
from toolmend.llm._requests import Prompt, Requests
from toolmend.llm._results import (
    AnswerError,
    CutOffError,
    LLMUsageError,
    ProviderError,
    RefusalError,
    RunResult,
    StepLimitError,
    ToolCallError,
)
from toolmend.llm._transports.base import RejectedTurn
from toolmend.structured import validate_structured_output
from toolmend.toolbox import Toolbox

BeforeCall = Callable[[ToolCalling], Any]
Tools = Iterable[ToolLike] | None

MAX_STEPS = 10
MAX_REASKS = 2
SHORTLIST_ABOVE = 40
_RAISE_LIMIT = "Raise max_tokens or max_completion_tokens."


class Conversation:
    """One `call` or `run`. `source` is the `LLM`, which its events come from."""

    max_steps = MAX_STEPS
    before_call: BeforeCall | None = None
    callbacks: Iterable[Any] = ()
    """Those in the shape of CrewAI's token counter."""
    is_streamed = False
    sent: list[Json] | None = None
    """The messages of the request that no completed or failed event has closed yet."""

    def __init__(
        self, source: object, requests: Requests, messages: Messages, response_model: Any
    ) -> None:
        self.source, self.requests, self.transport = source, requests, requests.transport
        self.messages = load_history(messages)
        self.result: RunResult[Any] = RunResult(messages=self.messages)
        self.labels = label_run({})
        """The fields that a request's events share with those of its tool calls."""
        self.answer_type = None
        if model := response_model or requests.response_model:
            convert = convert_class if issubclass(type(model), type) else AnswerType
            self.answer_type = convert(model, requests.tools.strict, requests.tools.bounds)

    def call(
        self,
        tools: Tools,
        functions: Functions,
        callbacks: Iterable[Any] | None = None,
        from_task: Any = None,
        from_agent: Any = None,
        context: Context = None,
    ) -> Steps[Any]:
        """Returns the answer, or else the reply's calls, or with `functions` their outputs."""
        toolbox, given = _split_tools(tools, build_toolbox)
        offer = self.requests.tools.offer_for_call(toolbox._catalogue, given, functions)
        self._begin(toolbox, offer, context, can_pause=False)
        self.callbacks = [each for each in callbacks or () if hasattr(each, "log_success_event")]
        for kind, owner, label in (("task", from_task, "name"), ("agent", from_agent, "role")):
            for field in ("id", label):
                if (value := getattr(owner, field, None)) is not None:
                    self.labels[f"{kind}_{field}"] = str(value)
        return self._report_failure(self._call(bool(functions)))

    def run(
        self,
        tools: Tools,
        max_steps: int,
        before_call: BeforeCall | None = None,
        pinned: Sequence[Any] = (),
        shortlist_above: int = SHORTLIST_ABOVE,
        context: Context = None,
        approvals: Approvals | None = None,
    ) -> Steps[RunResult[Any]]:
        """Goes on until the model answers or a call waits for approval."""
        toolbox, given = _split_tools(tools, Toolbox)
        if given:
            raise LLMUsageError(
                "A definition has no function to run. Make it a Tool(name, description, "
                "parameters, function), or use call() with available_functions."
            )
        offer = yield from self.requests.tools.offer_for_run(
            toolbox._catalogue, pinned, shortlist_above, self.messages
        )
        self._begin(toolbox, offer, context, can_pause=True)
        self.max_steps, self.before_call = max_steps, before_call
        with ExitStack() as watchers:
            for watch in events.run_watchers:
                watchers.enter_context(watch(self.source, self.labels["run_id"]))
            yield from self._report_failure(self._run(approvals))
        return self.result

    def _begin(self, toolbox: Toolbox, offer: Offer, context: Context, can_pause: bool) -> None:
        """Takes the tools from `offer`, and the options and limits from `toolbox`."""
        settings, tools = self.requests.settings, self.requests.tools
        self.catalogue, definitions = offer
        stream = self.is_streamed or self.requests.stream
        self.prompt = Prompt(self.messages, *offer, self.answer_type, stream)
        self.runner = toolbox._runner.start_run(self.source, context, self.labels)
        self.policy = toolbox._loop_policy._replace(
            can_pause=can_pause, sent_strict=tools.strict, stop_sequences="stop" in settings
        )
        if not definitions or tools.mode == "none":
            self.policy = self.policy._replace(text_calls="off")

    def _call(self, executes: bool) -> Steps[Any]:
        self._mend_history()
        if not (plan := (yield from self._converse(stops_at_calls=True))):
            return self.result.answer
        if executes:
            results = yield from self._execute(plan)
        else:
            results = list(map(self.runner.run_call, filter(self._is_withheld, plan.calls)))
            self.result.calls += results
        if failed := [result for result in results if not result.ok]:
            if plan.turn.ending is Ending.CUT_OFF and plan.calls[-1].error:
                raise CutOffError(f"{CUT_OFF} {_RAISE_LIMIT}")
            causes = "\n".join(f"{each.tool_name}: {each.text}".lstrip(": ") for each in failed)
            message = f"{len(failed)} of {len(plan.calls)} calls failed. {causes}"
            raise ToolCallError(message) from failed[0].error
        response: Any = [result.output for result in results] or _list_calls(plan)
        if len(results) == 1:
            (response,) = response
        yield from self._complete(plan, response)
        return response

    def _is_withheld(self, planned: PlannedCall) -> bool:
        """Whether even an unchecked call is not returned: it is unreadable, unsure or barred."""
        is_barred = planned.tool is None and self.requests.tools.allowed is not None
        return bool(is_barred or planned.call.fault or not planned.tool_name)

    def _run(self, approvals: Approvals | None) -> Steps[None]:
        if paused := self._plan_paused(approvals):
            yield from self._execute(paused, approvals)
        if self.result.pending:
            return
        self._mend_history()
        self.prompt.is_first = not self.requests.tools.is_met(self.catalogue, self.messages)
        if self.catalogue.call_tool:
            self.messages += yield blocking(write_matches, self.catalogue, self.messages)
        yield from self._converse(stops_at_calls=False)

    def _mend_history(self) -> None:
        names = self.catalogue.names.registered
        self.messages[:] = mend_history(self.messages, "chat", tool_names=names)
        if not self.messages:
            raise LLMUsageError("messages holds only results without calls, or empty replies.")

    def _plan_paused(self, approvals: Approvals | None) -> Plan | None:
        """Returns the plan of the paused turn that the history ends with, if it does.

        A user who has spoken since has moved on, unless `approvals` decide one of its calls.
        """
        messages, shape = self.messages, self.transport.history_shape
        step = next(History(messages, shape).read_steps())
        if not {call.id for call in step.calls}.isdisjoint(map(read_sent_id, approvals or ())):
            last = [each for each in messages[step.start :] if each["role"] != "user"]
            messages = messages[: step.start] + last
        return plan_resumed(self.catalogue, History(messages[:], shape), self.policy, approvals)

    def _converse(self, stops_at_calls: bool) -> Steps[Plan | None]:
        """Asks until the model answers or a call is held. Returns the plan that it stops at."""
        while self.result.steps < self.max_steps:
            plan = yield from self._ask()
            match plan.verdict:
                case Answer(text):
                    if (yield from self._take_answer(plan, text)):
                        return None
                case Calls() | Retry(PlannedCall(), is_question=False) if stops_at_calls:
                    return plan
                case _:
                    yield from self._complete(plan, _list_calls(plan) or plan.turn.text)
                    yield from self._execute(plan)
                    if self.result.pending:
                        return None
        raise StepLimitError(f"The model had not answered after max_steps={self.max_steps}.")

    def _ask(self) -> Steps[Plan]:
        """Makes one request, and returns the plan of its reply."""
        result, tools = self.result, self.prompt.definitions
        self.labels["call_id"] = str(uuid.uuid4())
        self.sent = list(self.messages)
        yield from self._emit(events.LLMCallStartedEvent, messages=self.sent, tools=tools or None)
        start_time = time.time()
        turn = yield from self.requests.send(self.prompt, self._take_piece)
        self.usage = self.transport.shape.count_tokens(turn.response or {})
        result.steps += 1
        result.usage += self.usage
        result.finish_reason = turn.finish_reason
        for callback in self.callbacks:
            callback.log_success_event(
                kwargs={"model": self.transport.model, "messages": self.sent},
                response_obj={"usage": self.usage},
                start_time=start_time,
                end_time=time.time(),
            )
        _raise_if_broken(turn)
        return self._plan(turn)

    def _plan(self, turn: Turn) -> Plan:
        policy, answer_type = self.policy, self.answer_type
        if not turn.calls and answer_type and answer_type.is_answer(turn.text, self.catalogue):
            policy = policy._replace(text_calls="off")
        history = History(self.messages[:], self.transport.history_shape)
        plan = plan_turn(self.catalogue, turn, policy, history)
        if isinstance(turn, RejectedTurn) and not isinstance(plan.verdict, Calls):
            # The server says that this was a call, so it must not pass for the answer.
            message = f"The server rejected your tool call: {turn.complaint}\nSend the call again."
            plan = replace(plan, verdict=make_retry(turn, message, "ambiguous"))
        if plan.unanswered:
            raise ProviderError(
                f"The reply is no answer: it waits on {plan.unanswered[0].get('type')}, and LLM "
                "answers only function calls. Use your own loop for the provider's other tools."
            )
        return plan

    def _execute(self, plan: Plan, approvals: Approvals | None = None) -> Steps[list[ToolResult]]:
        """Runs a plan, and adds its turn and results to the history."""
        batch = Batch(plan, self.runner, approvals)
        try:
            with batch:
                if self.before_call:
                    yield from batch.consult(partial(self._consult, self.before_call))
                yield either(batch.run, batch.arun)
        finally:  # An interrupted run keeps what it has done.
            if hasattr(batch, "outcome"):
                self.result.calls += batch.outcome.results
                self.messages += batch.outcome.messages
                self.result.pending = batch.outcome.pending
        return batch.outcome.results

    def _consult(self, before_call: BeforeCall, planned: PlannedCall) -> Steps[None]:
        if planned.tool is self.catalogue.search_tool:
            return
        calling = ToolCalling(tool_name=planned.tool_name, arguments=planned.arguments)
        verdict = yield from settled(before_call(calling))
        if verdict is None or verdict is True:
            planned.tool_name, planned.arguments = calling.tool_name, calling.arguments
        else:
            planned.refuse(make_veto(verdict))

    def _take_answer(self, plan: Plan, answer: Any) -> Steps[bool]:
        """Ends the run with an answer. Returns False if the model is asked for another."""
        turn = plan.turn
        if turn.ending is Ending.CUT_OFF and (self.answer_type or not answer.strip()):
            message = f"The reply reached the token limit before its answer did. {_RAISE_LIMIT}"
            raise CutOffError(message)
        self.messages += plan.messages
        if self.answer_type:
            is_whole = turn.ending in WHOLE and not self.policy.stop_sequences
            try:
                answer = validate_structured_output(
                    turn.text, self.answer_type.model, ending="complete" if is_whole else None
                )
            except StructuredOutputError as error:
                objection = f"{error}\nAnswer again. {self.answer_type.instruction}"
                self.messages.append(CHAT.write_user(objection))
                self.prompt.reasks += 1
                if (attempts := self.prompt.reasks) > MAX_REASKS:
                    raise AnswerError(f"After {attempts} attempts: {error}") from error
                yield from self._complete(plan, turn.text)
                return False
        self.result.answer = answer
        yield from self._complete(plan, answer)
        return True

    def _report_failure(self, steps: Steps[Any]) -> Steps[Any]:
        """Gives any exception the result so far, and closes the open request's events."""
        try:
            return (yield from steps)
        except GeneratorExit:
            raise
        except BaseException as error:
            error.result = self.result  # type: ignore[attr-defined]
            if self.sent is not None:
                kind = type(error).__name__
                cause = redact(str(error)) or kind
                yield from self._emit(events.LLMCallFailedEvent, error=cause, error_type=kind)
            raise

    def _complete(self, plan: Plan, response: Any) -> Steps[None]:
        messages, self.sent, whole = self.sent, None, plan.turn.response or {}
        yield from self._emit(
            events.LLMCallCompletedEvent,
            messages=messages,
            response=response,
            call_type=events.LLMCallType("tool_call" if plan.calls else "llm_call"),
            usage=self.usage,
            finish_reason=plan.turn.finish_reason,
            response_id=whole.get("id"),
            response_model=whole.get("model"),
        )

    def _take_piece(self, piece: Piece) -> Steps[None]:
        """Tells the bus of a piece of a streamed reply."""
        call = None
        if piece.kind == "call":
            call = CHAT.write_call(Call(piece.name, piece.text, piece.id))
            call["index"] = piece.position
        if piece.kind != "reasoning":
            yield from self._emit(events.LLMStreamChunkEvent, chunk=piece.text, tool_call=call)

    def _emit(self, event_class: type[events.LLMEvent], **fields: Any) -> Steps[None]:
        """Hands an event to the bus."""
        if event_bus.listens(event_class):
            event = event_class(model=self.transport.model, **self.labels, **fields)
            yield either(event_bus.emit, event_bus.aemit, self.source, event)


def _split_tools(
    tools: Tools, build: Callable[[list[Tool]], Toolbox]
) -> tuple[Toolbox, list[Json]]:
    """Returns a toolbox of what a program gave, and apart from it any ready-made definitions."""
    if isinstance(tools, Toolbox):
        return tools, []
    if callable(tools) or isinstance(tools, Mapping | str):
        raise LLMUsageError(f"tools is a list or a Toolbox, not one {type(tools).__name__}.")
    own, given = [], []
    for each in tools or ():
        if isinstance(each, dict):
            given.append(each)
        else:
            own.append(as_tool(each))
    return build(own), given


def _list_calls(plan: Plan) -> Any:
    """Returns a reply's calls, if any, as the model wrote them, with their signatures."""
    calls = [replace(each.call, id=each.sent_id) for each in plan.calls if each.tool_name]
    return plan.history.shape.write_turn(Turn([*calls]))[0].get("tool_calls")


def _raise_if_broken(turn: Turn) -> None:
    """Raises for a reply that the provider broke off, which asking again would not mend."""
    if turn.refusal:
        raise RefusalError(f"The model refused: {turn.refusal}")
    if turn.ending is Ending.FILTERED:
        raise RefusalError(f"The provider stopped the reply: {turn.finish_reason}.")
    if turn.finish_reason == DROPPED:
        raise ProviderError(
            "The stream ended with no finish reason: it broke, or the server can't stream."
        )
    if turn.ending is Ending.FAILED:
        raise ProviderError(f"The provider failed to finish: {turn.finish_reason}.")
