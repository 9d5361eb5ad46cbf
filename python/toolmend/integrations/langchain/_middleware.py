"""The middleware: the model's response is planned and mended, and LangChain runs what is left."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from pydantic import ValidationError

from toolmend._core import DropUndeclared
from toolmend._providers import Turn
from toolmend._steps import Steps, adrive, drive, either
from toolmend.integrations._mending import MendedCall, Mender, mended_calls
from toolmend.integrations.langchain import _messages
from toolmend.integrations.langchain._recording import Recorder, recording
from toolmend.integrations.langchain._tools import OutputTools, declared_tools, parameters_of

if TYPE_CHECKING:
    from toolmend.parsing.replies import TextCalls

_UNREADABLE = "unreadable_call"


class Toolmend(AgentMiddleware[Any, Any, Any]):
    """Mends the tool calls in each response of the model, and refuses those that are in doubt.

    Put it last in `create_agent(model, tools, middleware=[..., Toolmend()])`. LangChain still
    runs the tools, so approvals, injection and interrupts see the mended call.

    Args:
        drop_undeclared: True drops undeclared commentary and nulls, and "all" any undeclared
            argument. Otherwise they refuse the call.
        text_calls: Which calls in a reply's text run: those that are surely meant ("strict"),
            every unquoted one ("any"), or none ("off").
        max_retries: How often in a row the model is asked again after a reply whose calls were
            all refused. The next such reply raises its refusal, a `ToolmendError`.
    """

    def __init__(
        self,
        *,
        drop_undeclared: DropUndeclared = False,
        text_calls: "TextCalls" = "strict",
        max_retries: int = 5,
    ) -> None:
        super().__init__()
        if type(max_retries) is not int or max_retries < 0:
            raise ValueError(f"max_retries is a whole number from 0 up, not {max_retries!r}")
        self._mender = Mender(drop_undeclared, text_calls, parameters_of)
        self._max_retries = max_retries

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        """Asks the model, and returns its mended response."""
        return drive(self._ask(request, handler))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        """`wrap_model_call` for an async run."""
        return await adrive(self._ask(request, handler))

    def _ask(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]
    ) -> Steps[ModelResponse[Any]]:
        sent = request.override(messages=_messages.answered_once(request.messages))
        with recording() as recorder:
            try:
                response = yield either(handler, handler, sent)
            except ValidationError as error:
                if not (lost := _messages.lost_reply(error)):
                    raise
                response = ModelResponse([lost])
        return (yield from self._mend(request, response, recorder))

    def _mend(
        self, request: ModelRequest[Any], response: ModelResponse[Any], recorder: Recorder
    ) -> Steps[ModelResponse[Any]]:
        replies = [(n, m) for n, m in enumerate(response.result) if isinstance(m, AIMessage)]
        if not replies:
            return response
        place, message = replies[-1]
        exchange = recorder.exchange_of(message)
        outputs = OutputTools(request, exchange.tools)
        declared = declared_tools(request, exchange.tools) | outputs.declared
        written, is_in_order = _messages.written_calls(message, exchange.streamed_calls())
        if not declared or (not written and response.structured_response is not None):
            return response
        reason = _messages.finish_reason(message)
        if not is_in_order and Turn({}, finish_reason=reason).ending in ("cut_off", "unknown"):
            written = [replace(call, whole=False) for call in written]  # Any may be the last.
        history = [] if written else _messages.as_history(request.messages)
        plan = self._mender.plan(declared, message.text, written, reason, history)
        calls = yield from mended_calls(plan, self)
        if not message.invalid_tool_calls and _are_same(calls, message):
            return response
        errors = [planned.error for planned in plan.calls if planned.error]
        is_refused = errors and len(errors) == len(calls)
        if is_refused and _messages.refused_in_a_row(request.messages) >= self._max_retries:
            raise errors[0]
        if plan.is_unreadable:
            calls = [_stand_in(calls[0])]
        answers, value = outputs.answer([call for call in calls if call.name in outputs.specs])
        others = {call.id: call for call in calls if call.name not in outputs.specs}
        later: list[BaseMessage] = []
        for each in response.result[place + 1 :]:  # Inner middleware may have answered a call.
            if not isinstance(each, ToolMessage):
                later.append(each)
            elif each.tool_call_id in others:
                later.append(each)
                del others[each.tool_call_id]
        answers += (_messages.refusal_message(c, c.refusal) for c in others.values() if c.refusal)
        mended = _messages.mended_message(message, plan, calls)
        return ModelResponse([*response.result[:place], mended, *answers, *later], value)


def _are_same(calls: list[MendedCall], message: AIMessage) -> bool:
    return len(calls) == len(message.tool_calls) and all(call.is_as_written for call in calls)


def _stand_in(refused: MendedCall) -> MendedCall:
    """A reply with no call ends the run, so a text that can't be read is given one."""
    return refused._replace(name=_UNREADABLE, arguments={})
