"""The capability: the model's response is planned and mended, and pydantic-ai runs what is left."""

import re
from collections.abc import AsyncIterable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import (
    Agent,
    AgentStreamEvent,
    FinalResultEvent,
    ModelMessage,
    ModelRequestContext,
    ModelResponse,
    ModelRetry,
    PartDeltaEvent,
    PartStartEvent,
    RunContext,
    TextPart,
    TextPartDelta,
    ToolCallPart,
    ToolDefinition,
    ToolFailed,
    UnexpectedModelBehavior,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.output import OutputContext

from toolmend._bind import DropUndeclared
from toolmend._mend import MAX_REPEATS, Retry, TextCalls, describe_refusal, make_policy, plan_turn
from toolmend._steps import adrive
from toolmend.errors import StuckError, VetoError
from toolmend.integrations._mending import (
    WRITTEN_TEXT,
    finish_plan,
    share_tools,
    trim_answer,
)
from toolmend.integrations.pydantic_ai._messages import (
    PYDANTIC_AI,
    REFUSAL,
    answer_refusals,
    get_refusal,
)
from toolmend.integrations.pydantic_ai._tools import (
    TypedContract,
    TypedTool,
    declare_tool,
    list_known_names,
)

_MAY_OPEN_CALL = re.compile(r"\s*(?:[<\[{`]|[\w.-]*(?:[(:]|\Z))", re.ASCII)
"""It only says how long `run_stream` waits before it takes a text for the answer."""


@dataclass(kw_only=True)
class Toolmend(AbstractCapability[Any]):
    """Mends the tool calls in each response of the model, and refuses those that are in doubt.

    Give it to `Agent(model, capabilities=[Toolmend()])`. pydantic-ai still runs the tools, so
    approvals, dependencies and retry limits see the mended call. Output tools are mended too.

    Args:
        drop_undeclared: True drops undeclared commentary and nulls, and "all" any undeclared
            argument. Otherwise they refuse the call.
        text_calls: Which calls in a reply's text run: those that are surely meant ("strict"),
            every unquoted one ("any"), or none ("off").
        max_repeats: The repeat in a row at which a reply is refused. If two more follow,
            `StuckError` is raised. None is no limit.
        parallel: Whether all calls of a reply may overlap, and not only read-only neighbours.
    """

    drop_undeclared: DropUndeclared = False
    text_calls: TextCalls = "strict"
    max_repeats: int | None = MAX_REPEATS
    parallel: bool = False

    def __post_init__(self) -> None:
        self._policy = make_policy(
            drop_undeclared=self.drop_undeclared,
            text_calls=self.text_calls,
            max_repeats=self.max_repeats,
        )
        self._forget_response()

    def _forget_response(self) -> None:
        self._refusals: dict[str, Exception] = {}
        self._is_changed = self._has_text_calls = self._may_hold_text = self._is_final = False

    def get_ordering(self) -> CapabilityOrdering:
        """Innermost, so that every other capability sees the mended response."""
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> "Toolmend":
        """Returns a copy for one run, which remembers that run's last response."""
        return copy(self)

    async def prepare_tools(
        self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]
    ) -> list[ToolDefinition]:
        """Makes each tool that isn't annotated read-only run alone, in the reply's order."""
        prepared = []
        for each in tool_defs:
            may_overlap = self.parallel or (each.annotations and each.annotations.read_only)
            prepared.append(each if may_overlap else replace(each, sequential=True))
        return prepared

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Notes whether the coming text could hold a call."""
        self._forget_response()
        offered = request_context.model_request_parameters
        is_plain = offered.output_object is None or offered.output_mode == "tool"
        self._may_hold_text = is_plain and bool(offered.tool_defs) and self.text_calls != "off"
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        """Returns the mended response. A text that can't be read as calls is a `ModelRetry`."""
        self._refusals, self._is_changed, self._has_text_calls = {}, False, False
        definitions = request_context.model_request_parameters.tool_defs
        turn = PYDANTIC_AI.read_reply(response, request_context.streaming)
        # pydantic-ai itself goes on after a pause, and knows whether no text can be an answer.
        has_text = turn.text and response.state == "complete"
        if not (definitions and (turn.calls or has_text)) or response.state == "suspended":
            return response
        manager: Any = ctx.tool_manager
        declared = {
            name: declare_tool(each, manager.tools.get(name)) for name, each in definitions.items()
        }
        history = PYDANTIC_AI.make_history(request_context.messages)
        plan = plan_turn(share_tools(declared, (), TypedTool), turn, self._policy, history)
        if any(call.name not in declared for call in plan.turn.calls):  # It may be a hidden tool's.
            known = await list_known_names(manager.toolset, ctx)
            plan = plan_turn(share_tools(declared, known, TypedTool), turn, self._policy, history)
        if trimmed := trim_answer(plan):
            response, self._is_changed = trimmed, True
            response.metadata = {**(response.metadata or {}), WRITTEN_TEXT: turn.text}
        if not plan.calls:
            return response
        mended = await adrive(finish_plan(plan, self, request_context.messages))
        is_refused = any(each.error for each in plan.calls)
        # A text beside calls is no answer either.
        self._is_changed = is_refused or bool(turn.text) or mended.calls != turn.calls
        if isinstance(verdict := plan.verdict, Retry):
            if not verdict.is_non_answer:
                raise ModelRetry(str(verdict.error))
            if not self._is_final:  # A reply that is no answer must not use up the run's retries.
                ctx.enqueue(str(verdict.error))
            return response
        self._has_text_calls = not turn.calls
        [response] = PYDANTIC_AI.write_turn(mended)
        for planned, part in zip(plan.calls, response.tool_calls, strict=True):
            if planned.error:
                text = describe_refusal(planned.error)
                part.provider_details = {**(part.provider_details or {}), REFUSAL: text}
                part.provider_name = part.provider_name or response.provider_name
                # A retry would tell the model to send the call again.
                kind = (
                    ToolFailed if isinstance(planned.error, StuckError | VetoError) else ModelRetry
                )
                self._refusals[part.tool_call_id] = kind(text)
            elif bound := planned.bound:
                contract = bound.tool.contract
                if isinstance(contract, TypedContract) and contract.has_union:
                    part.args = contract.choose_form(bound.arguments)
        return response

    async def before_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any
    ) -> Any:
        """Raises a refused call's `ModelRetry`."""
        self._raise_if_refused(call)
        return args

    async def before_output_validate(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any
    ) -> Any:
        """Raises a refused output call's `ModelRetry`."""
        if output_context.tool_call:
            self._raise_if_refused(output_context.tool_call)
        return output

    def _raise_if_refused(self, call: ToolCallPart) -> None:
        # The part's own mark outlasts the run, and the run's outlasts a copy made without it.
        if error := self._refusals.get(call.tool_call_id):
            raise error
        if refusal := get_refusal(call):
            raise ModelRetry(refusal)

    async def process_history(
        self, ctx: RunContext[Any], messages: list[ModelMessage]
    ) -> list[ModelMessage]:
        """No hook hears of an unknown name, so pydantic-ai's answer to it is replaced here."""
        return answer_refusals(messages)

    @property
    def has_wrap_run_event_stream(self) -> bool:
        """False, so that a run is streamed only if its caller asks for that."""
        return False

    async def wrap_run_event_stream(
        self, ctx: RunContext[Any], *, stream: AsyncIterable[AgentStreamEvent]
    ) -> AsyncIterable[AgentStreamEvent]:
        """Holds back the news of a final result for as long as it may be a call to mend.

        `run_stream` ends the run at that event, with the response as the model wrote it.
        """
        held: FinalResultEvent | None = None
        opening: str | None = None  # of the text that the event is about, if it is about one
        async for event in super().wrap_run_event_stream(ctx, stream=stream):
            match event:
                case FinalResultEvent(tool_name=None):
                    held = event
                case PartStartEvent(part=part) if not held:
                    opening = part.content if isinstance(part, TextPart) else None
                case PartDeltaEvent(delta=TextPartDelta() as delta) if held and opening is not None:
                    opening = (opening + delta.content_delta)[:200]
            if event is not held:
                yield event
            if held and opening is not None and not self._may_be_call(opening):
                self._is_final = True  # Only `run_stream` never asks for the next event.
                yield held
                held, self._is_final = None, False
        if held and not self._is_changed:
            yield held

    def _may_be_call(self, opening: str) -> bool:
        return self._may_hold_text and _MAY_OPEN_CALL.match(opening) is not None

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        """Raises if `run_stream` is about to end on a text whose calls have not run."""
        is_going_on = Agent.is_call_tools_node(node) or Agent.is_model_request_node(node)
        if self._has_text_calls and not is_going_on:
            raise UnexpectedModelBehavior(
                "The streamed text ends in a tool call, which `run_stream()` can't run once it has "
                "taken the text for the answer. Use `run_stream_events()` or `run()`."
            )
        self._has_text_calls = False
        return node
