"""Anthropic, Gemini, Bedrock and others through LiteLLM, which speaks Chat Completions for them."""

import logging
from collections.abc import AsyncGenerator, Generator
from contextvars import ContextVar
from copy import deepcopy
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from toolmend._providers import DROPPED, Assembler, Json, OnChunk, chat
from toolmend.llm._errors import LLMUsageError
from toolmend.llm._transports.base import Request, Transport
from toolmend.llm._transports.chat import chat_body
from toolmend.llm._transports.endpoint import NO_KEY, Endpoint

_unmapped_reasons: ContextVar[list[str]] = ContextVar("unmapped_reasons")


class LiteLLMTransport(Transport):
    def __init__(self, model: str, endpoint: Endpoint) -> None:
        if find_spec("litellm") is None:
            raise LLMUsageError(f"{model} needs LiteLLM: install toolmend's litellm extra.")
        super().__init__(model, endpoint)

    @property
    def takes_tools_with_format(self) -> bool:
        return False

    def body(self, request: Request) -> Json:
        endpoint = self.endpoint
        options = {
            "api_base": endpoint.base_url,
            "api_key": endpoint.api_key or self._default_key(),
            "extra_headers": endpoint.headers or None,
            "timeout": endpoint.timeout,
            "max_retries": 0,
            "num_retries": endpoint.max_retries,  # The one that covers every provider.
        }
        # LiteLLM edits messages and schemas in place.
        return deepcopy(options | chat_body(self.model, request))

    def assembler(self, stream: bool, on_chunk: OnChunk) -> Assembler:
        return chat.Assembler(stream, on_chunk)

    def post(self, body: Json) -> Generator[Any, None, None]:
        _unmapped_reasons.set([])
        response = import_module("litellm").completion(**body)
        for chunk in response if body.get("stream") else [response]:
            yield chunk.model_dump(exclude_none=True, warnings=False)
        yield _true_ending(response)

    async def apost(self, body: Json) -> AsyncGenerator[Any, None]:
        _unmapped_reasons.set([])
        response = await import_module("litellm").acompletion(**body)
        if body.get("stream"):
            async for chunk in response:
                yield chunk.model_dump(exclude_none=True, warnings=False)
        else:
            yield response.model_dump(exclude_none=True, warnings=False)
        yield _true_ending(response)

    def _default_key(self) -> str | None:
        """Left to itself, LiteLLM sends OPENAI_API_KEY to any compatible server without a key."""
        litellm = import_module("litellm")
        _, provider, own_key, _ = litellm.get_llm_provider(self.model)
        if provider == "openai":
            return self.endpoint.openai_key or NO_KEY
        if "openai" in provider or provider in litellm.openai_compatible_providers:
            return own_key or NO_KEY
        return None


def _true_ending(response: object) -> Json:
    """A last chunk. LiteLLM says "stop" of a dropped stream, and for reasons it doesn't know."""
    sent = ("received_finish_reason", "intermittent_finish_reason")
    if not any(getattr(response, name, True) for name in sent):
        return {"choices": [{"finish_reason": DROPPED}]}
    return {"choices": [{"finish_reason": reason} for reason in _unmapped_reasons.get()]}


def _note_unmapped_reason(record: logging.LogRecord) -> bool:
    """The warning is the only trace that LiteLLM leaves of such a reason."""
    if str(record.msg).startswith("Unmapped finish_reason"):
        _unmapped_reasons.get([]).extend(record.getMessage().split("'")[1:2])
    return True


logging.getLogger("LiteLLM").addFilter(_note_unmapped_reason)
