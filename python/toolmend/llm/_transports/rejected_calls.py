"""Errors that stand for a reply: the server could not read or accept the model's call."""

import re
from dataclasses import dataclass
from typing import Any

from toolmend._wire import Text, Turn, failures

# Groq's and Ollama's words, for where LiteLLM passes on no more than those.
_COMPLAINTS = re.compile(
    r"Failed to call a function|tool call validation failed|error parsing tool call"
    r"|tool call parsing failed",
    re.IGNORECASE,
)
_OLLAMA_CAUSE = re.compile(r"error parsing tool call: raw=.*, err=(.*)", re.DOTALL)
_MAX_COMPLAINT = 500
_CLOSERS = ("}", "]", ")", ">", "`")


@dataclass(slots=True)
class RejectedTurn(Turn):
    """Its text is what the model wrote, if the server passed on all of that."""

    complaint: str = ""


def read_rejected_turn(body: Any, may_read: bool) -> RejectedTurn | None:
    """Returns the turn that an error's body stands for, if it is about the model's call."""
    if isinstance(body, str):
        lead, payload = failures.split_payload(body)
        body = body if _COMPLAINTS.search(lead) else payload  # After those words it is the model's.
    if isinstance(body, dict):
        body = body.get("error", body)
    fields = body if isinstance(body, dict) else {"message": body}
    complaint = str(fields.get("message"))
    if fields.get("code") != "tool_use_failed" and not _COMPLAINTS.search(complaint):
        return None
    # Ollama quotes the arguments without the tool's name, so they must not be read as a call.
    if cause := _OLLAMA_CAUSE.search(complaint):
        complaint = cause[1]
    written = fields.get("failed_generation")
    text = written if may_read and isinstance(written, str) else ""
    # The token limit may be the cause, so a text that stops in the open has an unknown ending.
    reason = None if text.rstrip().endswith(_CLOSERS) else "rejected_call"
    return RejectedTurn([Text(text)], reason, complaint=complaint[:_MAX_COMPLAINT])
