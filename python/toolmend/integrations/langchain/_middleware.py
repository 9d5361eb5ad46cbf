"""The middleware: the model's response is planned and mended, and LangChain runs what is left."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import (
    AgentMiddleware,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain_core.messages import AIMessage, ToolMessage
from pydantic import ValidationError

from toolmend._bind import DropUndeclared
from toolmend._mend import (
    MAX_REPEATS,
    UNREADABLE,
    Plan,
    TextCalls,
    describe_refusal,
    make_policy,
    plan_turn,
)
from toolmend._steps import Steps, adrive, drive, either
from toolmend._wire import Call, Ending, History, Opaque, make_id
from toolmend.integrations._mending import (
    WRITTEN_TEXT,
    finish_plan,
    share_tools,
    trim_answer,
)
from toolmend.integrations.langchain._messages import (
    LANGCHAIN,
    count_refused_replies,
    drop_second_answers,
    refuse_call,
)
from toolmend.integrations.langchain._order import arun_in_turn, order_node, run_in_turn
from toolmend.integrations.langchain._recording import record_exchanges, recover_reply
from toolmend.integrations.langchain._tools import (
    OutputTools,
    RereadTool,
    admit_toolsets,
    declare_tools,
    find_tool_node,
)

Request = ModelRequest[Any]
Response = ModelResponse[Any]

_MOST_PAUSES = 20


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
        max_repeats: The repeat in a row at which a reply is refused. If two more follow,
            `StuckError` is raised. None is no limit.
        parallel: Whether all calls of a reply may overlap, and not only read-only neighbours.
    """

    def __init__(
        self,
        *,
        drop_undeclared: DropUndeclared = False,
        text_calls: TextCalls = "strict",
        max_retries: int = 5,
        max_repeats: int | None = MAX_REPEATS,
        parallel: bool = False,
    ) -> None:
        if type(max_retries) is not int or max_retries < 0:
            raise ValueError(f"max_retries is a whole number from 0 up, not {max_retries!r}")
        self._max_retries, self._parallel = max_retries, parallel
        self._policy = make_policy(
            drop_undeclared=drop_undeclared, text_calls=text_calls, max_repeats=max_repeats
        )

    def wrap_model_call(self, request: Request, handler: Callable[[Request], Response]) -> Response:
        """Asks the model, and returns its mended response."""
        return drive(self._ask(request, handler))

    async def awrap_model_call(
        self, request: Request, handler: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        """`wrap_model_call` for an async run."""
        return await adrive(self._ask(request, handler))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        """Runs a call in its turn, also where a new agent resumes a run before `order_node`."""
        return handler(request) if self._parallel else run_in_turn(request, handler)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        """`wrap_tool_call` for an async run."""
        return await (handler(request) if self._parallel else arun_in_turn(request, handler))

    def _ask(self, request: Request, handler: Any, pauses: int = 0) -> Steps[Response]:
        messages, recovered = drop_second_answers(request.messages), None
        with record_exchanges() as recorder:
            sent = request.override(messages=messages, model=recorder.tap(request.model))
            try:
                response: Response = yield either(handler, handler, sent)
            except ValidationError as error:
                recovered = recover_reply(error)
                response = ModelResponse([recovered.original])
        places = [n for n, each in enumerate(response.result) if isinstance(each, AIMessage)]
        if not places:
            return response
        place = places[-1]
        message: Any = response.result[place]
        exchange = recorder.by_message[message.id]
        turn = recovered or LANGCHAIN.read_reply(message, exchange)
        if turn.ending is Ending.PAUSED and not turn.calls and pauses < _MOST_PAUSES:
            # LangChain would end the run. Sent back as it is, the reply goes on.
            resumed = request.override(messages=[*messages, message])
            rest = yield from self._ask(resumed, handler, pauses + 1)
            rest.result.insert(0, message)
            return rest
        declared = declare_tools(exchange.tools)  # With those that inner middleware has added.
        outputs = OutputTools(request, list(declared))
        declared |= declare_tools(request.tools) | outputs.declare()
        has_other_answer = response.structured_response is not None or (
            not turn.text and Opaque in map(type, turn.parts)  # such as an image
        )
        if not declared or (has_other_answer and not turn.calls):
            return response
        admit_toolsets(turn.calls, declared)
        history = History([*filter(None, [request.system_message]), *messages], LANGCHAIN)
        node = find_tool_node(handler)
        if node and not self._parallel:
            order_node(node)
        catalogue = share_tools(declared, node.tools_by_name if node else (), RereadTool)
        plan = plan_turn(catalogue, turn, self._policy, history)
        if plan.calls:
            later = response.result[place + 1 :]
            mended = yield from self._write_calls(request, plan, outputs, later)
            return ModelResponse(response.result[:place] + mended, outputs.value)
        if trimmed := trim_answer(plan):
            trimmed.response_metadata[WRITTEN_TEXT] = turn.text
            response.result[place] = trimmed
        return response

    def _write_calls(
        self, request: Request, plan: Plan, outputs: OutputTools, later: list[Any]
    ) -> Steps[list[Any]]:
        """Returns the mended reply, the results that it has already, and the `later` messages."""
        turn = yield from finish_plan(plan, self, request.messages)
        errors: list[Any] = [planned.error for planned in plan.calls]
        if all(errors) and count_refused_replies(request.state["messages"]) >= self._max_retries:
            raise errors[0]
        if not turn.calls:  # A reply without one would end the run.
            turn = turn.replace_parts([*turn.parts, Call(UNREADABLE, {}, make_id())])
        # Inner middleware may have answered a call.
        given = {each.tool_call_id: each for each in later if isinstance(each, ToolMessage)}
        results = []
        for planned, call in plan.pair_calls(turn):
            if call.name not in outputs.specs and (answer := given.pop(str(planned.call.id), None)):
                results.append(answer.model_copy(update={"tool_call_id": call.id}))
            elif planned.error:
                results.append(refuse_call(call, describe_refusal(planned.error)))
            elif call.name in outputs.specs:
                results.append(outputs.answer(call, turn.calls))
        others = [each for each in later if not isinstance(each, ToolMessage)]
        return LANGCHAIN.write_turn(turn) + results + others
