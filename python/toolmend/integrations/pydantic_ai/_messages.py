"""Reads a reply from pydantic-ai's messages, and writes the mended one."""

from dataclasses import replace
from typing import Any

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    RetryFeedbackPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)

from toolmend._core import Plan
from toolmend._providers import DROPPED, Json
from toolmend.integrations._mending import MendedCall

_REFUSAL = "toolmend_refusal"


def text_of(response: ModelResponse) -> str:
    return "".join(part.content for part in response.parts if isinstance(part, TextPart))


def finish_reason(response: ModelResponse) -> str | None:
    """pydantic-ai keeps a reason that it doesn't know among the provider's details."""
    if response.state != "complete":
        return DROPPED
    reason = response.finish_reason or (response.provider_details or {}).get("finish_reason")
    return str(reason) if reason else None


def as_history(messages: list[ModelMessage]) -> list[Json]:
    """The tools' results and the requests to try again, in Chat's shape."""
    history: list[Json] = []
    for message in messages:
        if isinstance(message, ModelResponse):
            history.append({"role": "assistant", "content": ""})
        for part in message.parts:
            if isinstance(part, ToolReturnPart):
                text = part.content if isinstance(part.content, str) else part.model_response_str()
                history.append({"role": "tool", "tool_call_id": part.tool_call_id, "content": text})
            elif isinstance(part, RetryFeedbackPart) and isinstance(part.content, str):
                history.append({"role": "user", "content": part.content})
    return history


def mended_response(response: ModelResponse, plan: Plan, calls: list[MendedCall]) -> ModelResponse:
    """A call's own part is edited in place, since `run_stream` goes on with the streamed parts."""
    waiting = {call.id: call for call in calls}
    text = None if plan.content == plan.turn.text else plan.content or ""
    parts: list[Any] = []
    for part in response.parts:
        if isinstance(part, ToolCallPart):
            if call := waiting.pop(part.tool_call_id, None):
                parts.append(_mend(part, call, response))
        elif text is None or not isinstance(part, TextPart):
            parts.append(part)
        elif text:
            parts.append(replace(part, content=text))
            text = ""
    parts += (_mend(ToolCallPart(c.name, {}, c.id), c, response) for c in waiting.values())
    return replace(response, parts=parts)


def refusal_of(part: ToolCallPart) -> str | None:
    return (part.provider_details or {}).get(_REFUSAL)


def with_refusals(messages: list[ModelMessage]) -> list[ModelMessage]:
    """The messages, with each refused call of the last response answered by its refusal."""
    match messages[-2:]:
        case [ModelResponse() as response, ModelRequest() as request]:
            refusals = {part.tool_call_id: refusal_of(part) for part in response.tool_calls}
            if any(refusals.values()):
                parts = [_answered(part, refusals) for part in request.parts]
                return [*messages[:-1], replace(request, parts=parts)]
    return messages


def _answered(part: Any, refusals: dict[str, str | None]) -> Any:
    is_retry = isinstance(part, ToolReturnPart) and part.outcome == "retried"
    refusal = is_retry and refusals.get(part.tool_call_id)
    return replace(part, content=refusal) if refusal else part


def _mend(part: ToolCallPart, call: MendedCall, response: ModelResponse) -> ToolCallPart:
    if call.is_as_written:
        return part
    part.tool_name = call.name
    part.args = call.arguments or "{}"  # At the token limit, an empty dict would end the run.
    part.id = None  # With it, Responses would replay the call as it has stored it.
    if call.refusal:
        part.provider_details = {**(part.provider_details or {}), _REFUSAL: call.refusal}
        part.provider_name = part.provider_name or response.provider_name
    return part
