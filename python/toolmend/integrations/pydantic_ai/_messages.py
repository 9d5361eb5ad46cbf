"""pydantic-ai's messages as a shape."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
)

from toolmend._wire import (
    DROPPED,
    Call,
    Ending,
    History,
    Message,
    Opaque,
    Part,
    Reasoning,
    Result,
    Shape,
    Text,
    Turn,
    judge_ending,
)

REFUSAL = "toolmend_refusal"
"""The key of a refused call's `provider_details` that has the reason."""


class PydanticShape(Shape):
    """A message is a response, or one part of a request. Results are written by pydantic-ai."""

    def make_history(self, messages: list[ModelMessage]) -> History:
        """Returns the history of some messages, in which the instructions are a system's."""
        listed: list[Any] = [SystemPromptPart(getattr(messages[-1], "instructions", None) or "")]
        for message in messages:
            listed += message.parts if isinstance(message, ModelRequest) else [message]
        return History(listed, self)

    def load_messages(self, messages: Sequence[Any]) -> list[Any]:
        return list(messages)

    def read_message(self, message: Any) -> Message:
        if isinstance(message, ModelResponse):
            return Message("assistant", list(map(_read_part, message.parts)))
        if isinstance(message, ToolReturnPart):
            return Message("tool", [Result(message.tool_call_id, message.model_response_str())])
        content = getattr(message, "content", "")
        texts = content if isinstance(content, list | tuple) else [content]
        role = "user" if message.part_kind in ("user-prompt", "retry-feedback") else "system"
        return Message(role, [Text(text) for text in texts if isinstance(text, str)])

    def list_ids(self, messages: Sequence[Any]) -> list[Any]:
        return [each.tool_call_id for each in messages if isinstance(each, ToolReturnPart)]

    def read_reply(self, response: ModelResponse, is_streamed: bool) -> Turn:
        """Returns a response as a turn, whose `original` it is."""
        reason = response.finish_reason
        stated = (response.provider_details or {}).get("finish_reason")
        turn = Turn(list(map(_read_part, response.parts)), reason, response)
        # pydantic-ai has no word for some reasons, and says "stop" where the provider gave none.
        if reason is None or (reason == "stop" and judge_ending(stated) is not Ending.UNKNOWN):
            turn.finish_reason = stated
        if is_streamed and response.provider_url and not turn.finish_reason:  # not a test model's
            turn.response = {"id": response.provider_response_id}
            if not (reason and response.usage.output_tokens):  # A server sends the usage last.
                turn.finish_reason = DROPPED
        if response.state != "complete":
            turn.finish_reason = DROPPED
        return turn

    def write_turn(self, turn: Turn) -> list[ModelResponse]:
        return [replace(turn.original, parts=list(map(_write_part, turn.parts)))]


PYDANTIC_AI = PydanticShape()  # type: ignore[abstract]


def get_refusal(part: ToolCallPart) -> str | None:
    """Returns why a call was refused, if it was."""
    return (part.provider_details or {}).get(REFUSAL)


def answer_refusals(messages: list[ModelMessage]) -> list[ModelMessage]:
    """Returns the messages, with each refused call of the last response answered by its refusal."""
    match messages[-2:]:
        case [ModelResponse() as response, ModelRequest() as request]:
            refusals = {part.tool_call_id: get_refusal(part) for part in response.tool_calls}
            parts: list[Any] = list(request.parts)
            for place, part in enumerate(parts):
                is_retry = isinstance(part, ToolReturnPart) and part.outcome == "retried"
                if is_retry and (refusal := refusals.get(part.tool_call_id)):
                    parts[place] = replace(part, content=refusal)
            if any(refusals.values()):
                return [*messages[:-1], replace(request, parts=parts)]
    return messages


def _read_part(part: Any) -> Part:
    match part:
        case TextPart():
            return Text(part.content, part)
        case ThinkingPart():
            return Reasoning(part.content, part)
        case ToolCallPart():
            namespace = (part.provider_details or {}).get("namespace")
            return Call(part.tool_name, part.args, part.tool_call_id, part, namespace)
    return Opaque(part)


def _write_part(part: Any) -> Any:
    """A call's own part is edited in place, since `run_stream` goes on with the streamed parts."""
    if type(part) is Text:
        return replace(part.original or TextPart(""), content=part.text)
    if type(part) is not Call:
        return part.original
    own = part.original or ToolCallPart("")
    if repr((own.tool_name, own.args, own.tool_call_id)) != repr(
        (part.name, part.arguments, part.id)
    ):
        own.tool_name, own.tool_call_id = part.name, part.id
        own.args = part.load_arguments() or "{}"  # At the token limit, {} would end the run.
        own.id = None  # With it, Responses would replay the call as it has stored it.
    return own
