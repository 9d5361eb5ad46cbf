"""The capability: the model's response is planned and mended, and pydantic-ai runs what is left."""

import re
from collections.abc import AsyncIterable
from copy import copy
from dataclasses import dataclass
from typing import Any, Literal

from pydantic_ai import Agent, ModelRetry, RunContext, UnexpectedModelBehavior
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import (
    AgentStreamEvent,
    FinalResultEvent,
    ModelMessage,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ToolCallPart,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.output import OutputContext
from pydantic_ai.tools import ToolDefinition

from toolmend._core import DropUndeclared
from toolmend._providers import Call
from toolmend._steps import adrive
from toolmend.integrations._mending import Mender, mended_calls
from toolmend.integrations.pydantic_ai import _messages
from toolmend.integrations.pydantic_ai._schemas import closed_schema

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
    """

    drop_undeclared: DropUndeclared = False
    text_calls: Literal["strict", "any", "off"] = "strict"

    def __post_init__(self) -> None:
        self._mender = Mender(self.drop_undeclared, self.text_calls, closed_schema)
        self._forget_response()

    def _forget_response(self) -> None:
        self._refusals: dict[str, str] = {}
        self._is_changed = self._has_text_calls = self._may_hold_text = False

    def get_ordering(self) -> CapabilityOrdering:
        """Innermost, so that every other capability sees the mended response."""
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> "Toolmend":
        """A copy for one run, which remembers that run's last response."""
        return copy(self)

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
        """The mended response. A text that can't be read as calls is a `ModelRetry`."""
        self._refusals, self._is_changed, self._has_text_calls = {}, False, False
        tools = request_context.model_request_parameters.tool_defs
        parts = response.tool_calls
        if (
            not tools
            or response.state == "suspended"
            or not (parts or response.state == "complete")
        ):
            return response
        written = [Call(part.tool_name, part.args, part.tool_call_id) for part in parts]
        plan = self._mender.plan(
            {name: tool.parameters_json_schema for name, tool in tools.items()},
            _messages.text_of(response),
            written,
            _messages.finish_reason(response),
            [] if written else _messages.as_history(ctx.messages),
        )
        calls = await adrive(mended_calls(plan, self))
        self._is_changed = len(calls) != len(parts) or not all(c.is_as_written for c in calls)
        if not self._is_changed:
            return response
        if plan.is_unreadable:
            raise ModelRetry(calls[0].refusal or "")
        self._refusals = {call.id: call.refusal for call in calls if call.refusal}
        self._has_text_calls = not parts
        return _messages.mended_response(response, plan, calls)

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
        if refusal := _messages.refusal_of(call) or self._refusals.get(call.tool_call_id):
            raise ModelRetry(refusal)

    async def process_history(
        self, ctx: RunContext[Any], messages: list[ModelMessage]
    ) -> list[ModelMessage]:
        """No hook hears of an unknown name, so pydantic-ai's answer to it is replaced here."""
        return _messages.with_refusals(messages)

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
                yield held
                held = None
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
