"""A scripted server for the Ollama, Gemini and Bedrock clients, which checks their histories."""

import json

from tests.support.history_rules import CHECKS
from tests.support.protocols import (
    COMPLETION_TOKENS,
    PROMPT_TOKENS,
    PROTOCOLS,
    SIGNATURE,
    THOUGHT,
    Events,
    Raw,
    as_gemini,
    closed,
    pieces,
)
from tests.support.server import ModelServer


class Lines(Events):
    content_type = "application/x-ndjson"

    def encode(self, event):
        return f"{json.dumps(event)}\n".encode()


def as_ollama(say, stream):
    calls = [
        {"id": call_id, "function": {"index": index, "name": name, "arguments": closed(text)}}
        for index, call_id, name, text in say.numbered_calls()
    ]

    def line(content="", **fields):
        return {"message": {"role": "assistant", "content": content, **fields}, "done": False}

    ending = {"done": True, "done_reason": say.finish_reason("length", "stop", "stop")}
    ending |= {"prompt_eval_count": PROMPT_TOKENS, "eval_count": COMPLETION_TOKENS}
    if not stream:
        made = {"tool_calls": calls} if calls else {}
        return Raw(line(say.text, thinking=THOUGHT, **made) | ending)
    lines = [line(thinking=piece) for piece in pieces(THOUGHT)]
    lines += [*map(line, pieces(say.text)), *(line(tool_calls=[call]) for call in calls)]
    return Lines([*lines, line() | ending])


def as_signed_gemini(say, stream):
    """Google's client decodes a signature, so it must be base64."""
    sent = as_gemini(say, stream)
    for response in sent.events if stream else [sent.body]:
        for part in response["candidates"][0]["content"]["parts"]:
            if "thoughtSignature" in part:
                part["thoughtSignature"] = f"{SIGNATURE}-_"
    return sent


SPEAKERS = {name: speak for name, (_, speak) in PROTOCOLS.items()}
SPEAKERS |= {"ollama": as_ollama, "gemini": as_signed_gemini}


def speak(provider, say, stream=False):
    """A reply as a dict, or its events as a client would give them."""
    sent = SPEAKERS[provider](say, stream)
    if not stream:
        return sent.body
    return [dict([e]) if isinstance(e, tuple) else e for e in sent.events if e != "[DONE]"]


class NativeServer(ModelServer):
    """Speaks as one provider. A history that it would reject is listed in `faults`."""

    provider = "ollama"

    def next_step(self, handler, request):
        self.requests.append(request)
        try:
            CHECKS[self.provider](request.get("contents") or request["messages"])
        except AssertionError as fault:
            self.faults.append(fault)
            return Raw({"error": str(fault)}, 400)
        is_stream = request.get("stream") or "stream" in handler.path
        return SPEAKERS[self.provider](self.steps.pop(0), is_stream)
