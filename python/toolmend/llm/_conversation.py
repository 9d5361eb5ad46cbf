"""The logic of `call` and `run`, with no waiting of its own: see `steps`."""

import time
import uuid
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from toolmend._core import ToolResult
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
from toolmend.llm._answers import AnswerType
from toolmend.llm._calls import CUT_OFF, BeforeCall, ReplyCalls
from toolmend.llm._exchange import Reply, sendable
from toolmend.llm._offers import Offer
from toolmend.llm._recovery import recover_calls
from toolmend.llm._requests import Requests
from toolmend.llm._results import Json, RunResult
from toolmend.llm._steps import Steps, either

T = TypeVar("T")
Messages = str | Iterable[Mapping[str, Any]]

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
        offer: Offer,
        response_model: Any,
        context: Json,
        callbacks: Iterable[Any] = (),
    ) -> None:
        self.source = source
        self.requests = requests
        self.offer = offer
        self.answer_type = None if response_model is None else AnswerType(response_model)
        self.result = RunResult(messages=history)
        self.context = context
        """The fields that a request's events share with those of its tool calls."""
        self.callbacks = [each for each in callbacks if hasattr(each, "log_success_event")]
        """Those in the shape of CrewAI's token counter."""
        self.reasks = 0
        self.sent: list[Json] | None = None
        """The messages of the request that no completed or failed event has closed yet."""

    def call(self, executes: bool) -> Steps[Any]:
        return self._reporting_failure(self._call(executes))

    def run(self, max_steps: int, before_call: BeforeCall | None) -> Steps[RunResult]:
        return self._reporting_failure(self._run(max_steps, before_call))

    def _call(self, executes: bool) -> Steps[Any]:
        while True:
            reply = yield from self._ask()
            try:
                calls = self._calls_in(reply)
            except ParseError as error:
                self.result.calls.append(ToolResult("", error=error))
                if reply.is_cut_off:
                    raise errors.CutOffError(f"{CUT_OFF} {_RAISE_LIMIT}") from error
                raise errors.ToolCallError(f"No tool was run. {error}") from error
            if calls is None:
                if (yield from self._take_answer(reply)):
                    return self.result.answer
                continue
            results = (yield from self._execute(calls, None)) if executes else []
            if calls.unfinished:
                raise errors.CutOffError(f"{CUT_OFF} {_RAISE_LIMIT}")
            if failed := [result for result in results if not result.ok]:
                causes = "\n".join(f"{result.tool_name}: {result.error}" for result in failed)
                message = f"{len(failed)} of {len(results)} calls failed. {causes}"
                raise errors.ToolCallError(message) from failed[0].error
            outputs = [result.output for result in results]
            response = reply.calls if not executes else outputs if len(outputs) > 1 else outputs[0]
            yield from self._completed(reply, response, LLMCallType.TOOL_CALL)
            return response

    def _run(self, max_steps: int, before_call: BeforeCall | None) -> Steps[RunResult]:
        while self.result.steps < max_steps:
            reply = yield from self._ask()
            try:
                calls = self._calls_in(reply)
            except ParseError as error:
                self.result.calls.append(ToolResult("", error=error))
                self._object_to(reply, f"No tool was run. {error}")
                yield from self._completed(reply, reply.text, LLMCallType.TOOL_CALL)
                continue
            if calls is not None:
                yield from self._completed(reply, reply.calls, LLMCallType.TOOL_CALL)
                yield from self._execute(calls, before_call)
            elif (yield from self._take_answer(reply)):
                return self.result
        raise errors.StepLimitError(f"The model had not answered after max_steps={max_steps}.")

    def _reporting_failure(self, steps: Steps[T]) -> Steps[T]:
        try:
            return (yield from steps)
        except BaseException as error:
            if isinstance(error, errors.LLMError):
                error.result = self.result
            if self.sent is not None:
                yield from self._emit(LLMCallFailedEvent, error=str(error) or type(error).__name__)
            raise

    def _ask(self) -> Steps[Reply]:
        result, tools = self.result, self.offer.definitions
        self.context["call_id"] = str(uuid.uuid4())
        self.sent = list(result.messages)
        yield from self._emit(LLMCallStartedEvent, messages=self.sent, tools=tools or None)
        start_time = time.time()
        reply = yield from self.requests.send(
            self.sent, tools, self.answer_type, self._tool_choice(), self._on_chunk
        )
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
        _check_ending(reply)
        return reply

    def _tool_choice(self) -> Any:
        wanted = self.requests.settings.get("tool_choice")
        if self.reasks or wanted == "none":
            return "none"
        if wanted and self.result.steps:
            return "auto"  # A forced call on every step would never end.
        if name := self.requests.forced_tool:
            return {"type": "function", "function": {"name": self.offer.sent_name(name) or name}}
        return wanted

    def _calls_in(self, reply: Reply) -> ReplyCalls | None:
        text, found = reply.text, []
        may_call = self.offer.definitions and self.requests.settings.get("tool_choice") != "none"
        if may_call and not reply.calls:
            is_answer = self.answer_type.is_in if self.answer_type else lambda _: False
            found = recover_calls(reply, self.offer.sent_name, is_answer)
        return ReplyCalls(reply, self.offer, text, found) if reply.calls else None

    def _execute(self, calls: ReplyCalls, hook: BeforeCall | None) -> Steps[list[ToolResult]]:
        ending = self.requests.ending(calls.reply)
        results = yield from calls.run(self.source, self.context, ending, hook)
        messages = [calls.for_history()]
        for call, result in zip(calls.reply.calls, results, strict=True):
            text = sendable(result.text)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})
        self.result.calls += results
        self.result.messages += messages
        self.offer.notice(messages)
        return results

    def _take_answer(self, reply: Reply) -> Steps[bool]:
        """False if the model has been asked to answer again."""
        answer: Any = reply.text
        if reply.is_cut_off and (self.answer_type or not answer.strip()):
            message = f"The reply reached the token limit before its answer did. {_RAISE_LIMIT}"
            raise errors.CutOffError(message)
        try:
            if self.answer_type:
                answer = self.answer_type.read(answer, self.requests.ending(reply))
        except StructuredOutputError as error:
            self._object_to(reply, f"{error}\nAnswer again, with the corrected JSON alone.")
            self.reasks += 1
            if self.reasks > MAX_REASKS:
                raise errors.AnswerError(f"After {self.reasks} attempts: {error}") from error
            yield from self._completed(reply, reply.text, LLMCallType.LLM_CALL)
            return False
        self.result.answer = answer
        self.result.messages.append({**reply.message, "content": reply.message["content"] or ""})
        yield from self._completed(reply, answer, LLMCallType.LLM_CALL)
        return True

    def _object_to(self, reply: Reply, objection: str) -> None:
        said = {**reply.message, "content": reply.message["content"] or "…"}
        self.result.messages += [said, {"role": "user", "content": objection}]

    def _completed(self, reply: Reply, response: Any, call_type: LLMCallType) -> Steps[None]:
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

    def _on_chunk(self, chunk: str, tool_call: Json | None) -> None:
        if event := self._event(LLMStreamChunkEvent, chunk=chunk, tool_call=tool_call):
            event_bus.emit(self.source, event)

    def _emit(self, event_class: type[Event], **fields: Any) -> Steps[None]:
        if event := self._event(event_class, **fields):
            yield either(event_bus.emit, event_bus.aemit, self.source, event)

    def _event(self, event_class: type[Event], **fields: Any) -> Event | None:
        if not event_bus.listens(event_class):
            return None
        return event_class(**{"model": self.requests.transport.model, **self.context, **fields})


def _check_ending(reply: Reply) -> None:
    if refusal := reply.message.get("refusal"):
        raise errors.RefusalError(f"The model refused: {refusal}")
    if reply.outcome == "filtered":
        raise errors.RefusalError(f"The provider stopped the reply: {reply.finish_reason}.")
    if reply.outcome == "failed":
        raise errors.ProviderError(f"The provider failed to finish: {reply.finish_reason}.")
    promises_call = reply.finish_reason in ("tool_calls", "tool_use", "function_call")
    if not (reply.text or reply.calls) and (promises_call or not reply.outcome):
        raise errors.ProviderError(
            f"The reply is empty; its finish reason is {reply.finish_reason}."
        )
