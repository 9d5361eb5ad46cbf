"""Anthropic, Gemini, Bedrock and others through LiteLLM, which speaks Chat Completions for them."""

import random
import time
from contextlib import suppress
from copy import deepcopy
from functools import partial
from importlib.util import find_spec
from typing import Any

from toolmend._steps import Step, Steps, either
from toolmend._wire import DROPPED, Json, Turn
from toolmend.llm._results import LLMUsageError
from toolmend.llm._transports.base import END, Reply, Transport
from toolmend.llm._transports.endpoint import NO_KEY, Endpoint
from toolmend.llm._transports.litellm_state import UNSPECIFIED, load_litellm, note_reasons

_PASSING_FAULTS = (408, 409, 429, *range(500, 600))
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_ASKED_PAUSE = 0.5, 8, 120


class LiteLLMTransport(Transport):
    """Beside tools it sends no answer's format, which LiteLLM may turn into one more tool."""

    def __init__(self, model: str, endpoint: Endpoint) -> None:
        if endpoint.client is not None:
            raise LLMUsageError('A client serves the "chat" and "responses" transports only.')
        if find_spec("litellm") is None:
            raise LLMUsageError(f"{model} needs LiteLLM: install toolmend's litellm extra.")
        super().__init__(model, endpoint)

    def write_body(self, request: Json) -> Json:
        endpoint = self.endpoint
        options: Json = {
            "api_base": endpoint.base_url,
            "api_key": endpoint.api_key or self._find_default_key(),
            "extra_headers": endpoint.headers or None,
            "timeout": endpoint.timeout,
            "max_retries": 0,
            "num_retries": 0,  # LiteLLM would repeat any failure, a wrong key included.
        }
        # LiteLLM edits messages and schemas in place.
        body = deepcopy(options | super().write_body(request))
        for message in body["messages"]:
            if message.get("tool_calls"):  # For "", it may put words of its own into the reply.
                message["content"] = message.get("content") or None
        return body

    def exchange(self, body: Json, reply: Reply) -> Steps[Turn]:
        litellm, reasons = load_litellm(), list[str]()
        with note_reasons(reasons):
            response = yield Step(
                partial(litellm.completion, **body), partial(litellm.acompletion, **body)
            )
        if "stream" not in body:
            whole = _dump(response)
            whole["choices"] += _write_endings(reasons)
            return reply.read_whole(whole)

        def receive() -> Steps[Any]:
            with note_reasons(reasons):  # Only for this step: other streams may run between two.
                chunk = yield either(next, anext, response, END)
            return chunk if chunk is END else _dump(chunk)

        def close() -> None:
            """Closes the outermost layer that can be. Older releases' wrappers can't."""
            stream = response.completion_stream
            for layer in (response, stream, getattr(stream, "streaming_response", stream)):
                if hasattr(layer, "close"):
                    layer.close()
                    break

        yield from reply.read_chunks(receive, Step(close, response.aclose))
        # LiteLLM makes up a finish reason and a usage for a stream that was dropped, and for Gemini
        # may give each chunk a reason. Gemini's own are in capitals.
        has_reason = response.received_finish_reason or response.intermittent_finish_reason
        if not has_reason or {each for each in reasons if each.isupper()} == {UNSPECIFIED}:
            reasons = [DROPPED]
        reply.stream.feed({"choices": _write_endings(reasons)})
        return reply.stream.finish()[1]

    def pause_before_retry(self, error: Exception, retries: int) -> Step | None:
        """Waits as the `openai` SDK does for the other transports."""
        import asyncio

        status = getattr(error, "status_code", None)
        if status not in _PASSING_FAULTS or retries >= (self.endpoint.max_retries or 0):
            return None
        seconds = min(_FIRST_PAUSE * 2**retries, _LONGEST_PAUSE) * random.uniform(0.75, 1)
        headers = getattr(error, "litellm_response_headers", None) or {}
        for name, unit in (("retry-after", 1), ("retry-after-ms", 0.001)):
            with suppress(KeyError, ValueError):
                seconds = float(headers[name]) * unit
        is_bearable = 0 <= seconds <= _LONGEST_ASKED_PAUSE
        return either(time.sleep, asyncio.sleep, seconds) if is_bearable else None

    def _find_default_key(self) -> str | None:
        """Left to itself, LiteLLM sends OPENAI_API_KEY to any compatible server without a key."""
        litellm = load_litellm()
        _, provider, own_key, _ = litellm.get_llm_provider(self.model)
        if provider == "openai":
            return self.endpoint.openai_key or NO_KEY
        if "openai" in provider or provider in litellm.openai_compatible_providers:
            return own_key or NO_KEY
        return None


def _dump(response: Any) -> Any:
    return response.model_dump(exclude_none=True, warnings=False)


def _write_endings(reasons: list[str]) -> list[Json]:
    """Returns choices that go on with the reply, and whose first bad reason counts."""
    return [{"index": 0, "finish_reason": each} for each in reasons if each != UNSPECIFIED]
