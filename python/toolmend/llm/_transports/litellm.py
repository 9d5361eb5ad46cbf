"""Anthropic, Gemini, Bedrock and others through LiteLLM, which speaks Chat Completions for them."""

import random
import time
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, closing, suppress
from copy import deepcopy
from importlib.util import find_spec
from typing import Any

from toolmend._steps import Step, either
from toolmend._wire import DROPPED, Json
from toolmend.llm._errors import LLMUsageError
from toolmend.llm._transports.base import END, Transport
from toolmend.llm._transports.endpoint import NO_KEY, Endpoint
from toolmend.llm._transports.litellm_state import noting, prepared

_PASSING_FAULTS = (408, 409, 429, *range(500, 600))
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_ASKED_PAUSE = 0.5, 8, 120
_NO_REASONS = (None, "", "FINISH_REASON_UNSPECIFIED")


class LiteLLMTransport(Transport):
    def __init__(self, model: str, endpoint: Endpoint) -> None:
        if endpoint.client is not None:
            raise LLMUsageError('A client serves the "chat" and "responses" transports only.')
        if find_spec("litellm") is None:
            raise LLMUsageError(f"{model} needs LiteLLM: install toolmend's litellm extra.")
        super().__init__(model, endpoint)

    def write_body(self, request: Json) -> Json:
        endpoint = self.endpoint
        options = {
            "api_base": endpoint.base_url,
            "api_key": endpoint.api_key or self._default_key(),
            "extra_headers": endpoint.headers or None,
            "timeout": endpoint.timeout,
            "max_retries": 0,
            "num_retries": 0,  # LiteLLM would repeat any failure, a wrong key included.
        }
        # LiteLLM edits messages and schemas in place.
        return deepcopy(options | super().write_body(request))

    def post(self, body: Json) -> Generator[Any, None, None]:
        reasons: list[str] = []
        with noting(reasons):
            response = prepared().completion(**body)
        if body.get("stream"):
            with closing(response):
                while True:
                    with noting(reasons):  # Not across a yield: other streams may run there.
                        chunk = next(response, END)
                    if chunk is END:
                        break
                    yield _as_json(chunk, [])
            yield _end_stream(response, reasons)
        else:
            yield _as_json(response, reasons)

    async def apost(self, body: Json) -> AsyncGenerator[Any, None]:
        reasons: list[str] = []
        with noting(reasons):
            response = await prepared().acompletion(**body)
        if body.get("stream"):
            async with aclosing(response):
                while True:
                    with noting(reasons):
                        chunk = await anext(response, END)
                    if chunk is END:
                        break
                    yield _as_json(chunk, [])
            yield _end_stream(response, reasons)
        else:
            yield _as_json(response, reasons)

    def pause_before_retry(self, error: Exception, retries: int) -> Step | None:
        """As the `openai` SDK does it for the other transports."""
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

    def _default_key(self) -> str | None:
        """Left to itself, LiteLLM sends OPENAI_API_KEY to any compatible server without a key."""
        litellm = prepared()
        _, provider, own_key, _ = litellm.get_llm_provider(self.model)
        if provider == "openai":
            return self.endpoint.openai_key or NO_KEY
        if "openai" in provider or provider in litellm.openai_compatible_providers:
            return own_key or NO_KEY
        return None


def _as_json(response: Any, reasons: list[str]) -> Json:
    data: Json = response.model_dump(exclude_none=True, warnings=False)
    data["choices"] += _write_endings(reasons)
    return data


def _end_stream(stream: object, reasons: list[str]) -> Json:
    """Returns a last chunk. LiteLLM says "stop" of a dropped stream."""
    sent = ("received_finish_reason", "intermittent_finish_reason")
    if not any(getattr(stream, name, True) for name in sent):
        reasons = [DROPPED]
    return {"choices": _write_endings(reasons)}


def _write_endings(reasons: list[str]) -> list[Json]:
    """Returns choices that go on with the reply, and whose first bad reason counts."""
    return [{"index": 0, "finish_reason": each} for each in reasons if each not in _NO_REASONS]
