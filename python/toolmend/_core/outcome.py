"""A plan's turn and results as messages for the next request."""

import json
import re
from base64 import b64encode
from dataclasses import dataclass, field

from toolmend._core.plan import Plan, PlannedCall
from toolmend._core.results import ToolResult
from toolmend._core.turns import RESULT_HEADING
from toolmend._providers import (
    PROVIDERS,
    Json,
    ProviderName,
    ResultMessage,
    as_object,
    function_call,
    sendable,
)
from toolmend.names import MAX_NAME_LENGTH
from toolmend.parsing import parse_arguments, read_arguments

_ILLEGAL_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")
_NUMBERED = {json.dumps(each)[1:-1]: f"\\u{ord(each):04x}" for each in "\b\f\n\r\t"}
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # that all providers take


@dataclass(slots=True)
class Outcome:
    """What came of one response.

    Attributes:
        results: A `ToolResult` for each call that ran or was refused, in the reply's order.
        pending: The calls that wait for approval. While there are any, none of the reply runs.
        answer: The reply's text if the model answered, and else None.
        messages: The mended turn and its results in the provider's shape, ready to append.
        finish_reason: Why the reply ended, in the provider's words.
    """

    results: list[ToolResult]
    pending: list[PlannedCall]
    answer: str | None
    messages: list[Json] = field(repr=False)
    finish_reason: str | None = None


def outcome_of(plan: Plan, provider: ProviderName | None) -> Outcome:
    """With no provider, the messages are plain text from the assistant and the user."""
    results = [planned.result for planned in plan.calls if planned.result is not None]
    pending = [planned for planned in plan.calls if planned.held]
    said = None if plan.is_recorded else _assistant_message(plan, provider)
    write = PROVIDERS[provider or "chat"].messages
    if provider and not plan.is_unreadable:
        messages = write(said, list(map(_result_message, results)))
    elif pending:
        messages = []  # Text can't say which of its calls are still open.
    else:
        texts = (
            f"{RESULT_HEADING}`{each.tool_name}`:\n" * bool(each.tool_name) + each.text
            for each in results
        )
        messages = write(said, [])
        if results:
            messages.append({"role": "user", "content": sendable("\n\n".join(texts))})
    return Outcome(results, pending, plan.answer, messages, plan.turn.finish_reason)


def mended_call(plan: Plan, planned: PlannedCall) -> Json:
    """The call with a legal name and well-formed arguments: servers reject anything else."""
    call, tool = planned.call, plan.toolbox.find(planned.call.name)
    name = plan.toolbox.sent_name(tool) if tool else None
    name = name or _ILLEGAL_IN_NAME.sub("_", call.name)[:MAX_NAME_LENGTH] or "_"
    return {**call.extras, **function_call(name, _well_formed(planned), planned.id)}


def _assistant_message(plan: Plan, provider: ProviderName | None) -> Json:
    message = {**plan.turn.message, "content": plan.content}
    if plan.is_unreadable:
        message["content"] = plan.content or "…"
    elif provider and plan.calls:
        message["tool_calls"] = [mended_call(plan, planned) for planned in plan.calls]
    elif plan.content is None:
        message["content"] = ""
    return message


def _well_formed(planned: PlannedCall) -> str:
    """The text itself if it is a JSON object, since signatures may cover it; else what it means."""
    written = planned.call.arguments
    if not planned.call.whole:
        return "{}"
    if planned.bound and planned.bound.dropped and planned.result is None:
        written = planned.snapshot()  # It is checked again on resuming, perhaps with other options.
    if isinstance(written, str):
        is_clean = planned.bound and not planned.repairs and written.startswith("{")
        if is_clean or as_object(written) is not None:
            return written
    try:
        if planned.bound and type(written) is not dict:
            written = planned.snapshot()
        elif isinstance(written, str):
            written = parse_arguments(written)
        meant = getattr(written, "arguments", written)
        return _as_text(meant) if isinstance(meant, dict) else "{}"
    except (TypeError, ValueError, RecursionError):
        return "{}"


def _as_text(arguments: Json) -> str:
    """JSON that reads back the same: `\\b` may be taken for a lost backslash, `\\u0008` never."""
    text = json.dumps(arguments, allow_nan=False)
    if "\\" in text and any(
        each.name == "doubtful_escape" for each in read_arguments(text).repairs
    ):
        return re.sub(r"\\.", lambda escape: _NUMBERED.get(escape[0], escape[0]), text)
    return text


def _result_message(result: ToolResult) -> ResultMessage:
    text, images = result.show()
    sent = [
        (i.media_type, b64encode(i.data).decode()) for i in images if i.media_type in _IMAGE_TYPES
    ]
    return ResultMessage(result.id, sendable(text), result.ok, sent)
