"""Anthropic, Gemini, Bedrock and others through LiteLLM, which speaks Chat Completions for them.

LiteLLM keeps to itself the provider's finish reason, and state that a fork spoils.
"""

import os
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from copy import deepcopy
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from toolmend._steps import Step, Steps, either
from toolmend._wire import DROPPED, Json, Turn, as_json
from toolmend.llm._results import LLMUsageError
from toolmend.llm._transports.base import END, Reply, Transport
from toolmend.llm._transports.endpoint import NO_KEY, Endpoint

_TIMEOUT_SECONDS, _MAX_RETRIES = 600, 2
_PASSING_FAULTS = (408, 409, 429, *range(500, 600))
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_ASKED_PAUSE = 0.5, 8, 120

_UNSPECIFIED = "FINISH_REASON_UNSPECIFIED"
"""Gemini's word for no finish reason."""

_reasons: ContextVar[list[str]] = ContextVar("finish_reasons")
_inherited: list[object] = []  # Closing these would take locks that the fork copied.
_process = os.getpid()
_locks: dict[int, threading.Lock] = {}  # by process


class LiteLLMTransport(Transport):
    """Beside tools it sends no answer's format, which LiteLLM may turn into one more tool."""

    def __init__(self, model: str, endpoint: Endpoint) -> None:
        if endpoint.client is not None:
            raise LLMUsageError('A client serves the "chat" and "responses" transports only.')
        if find_spec("litellm") is None:
            raise LLMUsageError(f"{model} needs LiteLLM: install toolmend's litellm extra.")
        super().__init__(model, endpoint)

    def write_body(self, request: Json, history: list[Json]) -> Json:
        endpoint = self.endpoint
        options: Json = {
            "api_base": endpoint.base_url,
            "api_key": endpoint.api_key or self._find_default_key(),
            "extra_headers": endpoint.headers or None,
            "timeout": endpoint.timeout or _TIMEOUT_SECONDS,
            "max_retries": 0,
            "num_retries": 0,  # LiteLLM would repeat any failure, a wrong key included.
        }
        return options | super().write_body(request, history)

    def exchange(self, body: Json, reply: Reply) -> Steps[Turn]:
        """Sends a request again after a passing fault, as the `openai` SDK does for the others."""
        import asyncio

        most = _MAX_RETRIES if self.endpoint.max_retries is None else self.endpoint.max_retries
        for retries in range(most):
            try:
                return (yield from self._post(body, reply))
            except Exception as error:
                seconds = _choose_pause(error, retries)
                is_passing = getattr(error, "status_code", None) in _PASSING_FAULTS
                if reply.has_begun or not (is_passing and 0 <= seconds <= _LONGEST_ASKED_PAUSE):
                    raise
            yield either(time.sleep, asyncio.sleep, seconds)
        return (yield from self._post(body, reply))

    def _post(self, body: Json, reply: Reply) -> Steps[Turn]:
        body = deepcopy(body)  # LiteLLM edits messages and schemas in place.
        for message in body["messages"]:
            if message.get("tool_calls"):  # For "", it may put words of its own into the reply.
                message["content"] = message.get("content") or None
        litellm, reasons = _load_litellm(), list[str]()
        post = either(litellm.completion, litellm.acompletion, **body)
        response = yield from _note_reasons(reasons, post)
        if "stream" not in body:
            whole = as_json(response)
            whole["choices"] += _write_endings(reasons)
            return reply.read_whole(whole)

        def close() -> None:
            """Closes the outermost layer that can be. Older releases' wrappers can't."""
            stream = response.completion_stream
            for layer in (response, stream, getattr(stream, "streaming_response", stream)):
                if hasattr(layer, "close"):
                    layer.close()
                    break

        receive = partial(_note_reasons, reasons, either(next, anext, response, END))
        yield from reply.read_chunks(receive, Step(close, response.aclose))
        # LiteLLM makes up a finish reason and a usage for a stream that was dropped, and for Gemini
        # may give each chunk a reason. Gemini's own are in capitals.
        has_reason = response.received_finish_reason or response.intermittent_finish_reason
        if not has_reason or {each for each in reasons if each.isupper()} == {_UNSPECIFIED}:
            reasons = [DROPPED]
        reply.stream.feed({"choices": _write_endings(reasons)})
        return reply.stream.finish()[1]

    def _find_default_key(self) -> str | None:
        """Left to itself, LiteLLM sends OPENAI_API_KEY to any compatible server without a key."""
        litellm = _load_litellm()
        _, provider, own_key, _ = litellm.get_llm_provider(self.model)
        if provider == "openai":
            return self.endpoint.openai_key or NO_KEY
        if "openai" in provider or provider in litellm.openai_compatible_providers:
            return own_key or NO_KEY
        return None


def _choose_pause(error: Exception, retries: int) -> float:
    """Returns the seconds to wait: as the server asks, or else longer after each retry."""
    headers = getattr(error, "litellm_response_headers", None) or {}
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return float(headers[name]) * unit
    return min(_FIRST_PAUSE * 2.0**retries, _LONGEST_PAUSE) * random.uniform(0.75, 1)


def _write_endings(reasons: list[str]) -> list[Json]:
    """Returns choices that go on with the reply, and whose first bad reason counts."""
    return [{"index": 0, "finish_reason": each} for each in reasons if each != _UNSPECIFIED]


class _WatchedTable(dict[str, str]):
    """LiteLLM's table of finish reasons, with the same answers. It notes what it is asked."""

    def get(self, reason: str, default: Any = None) -> Any:
        if reason:
            _reasons.get([]).append(reason)
        return super().get(reason, default)


def _note_reasons(reasons: list[str], step: Step) -> Steps[Any]:
    """Takes a step, and collects the provider's own finish reasons during it.

    LiteLLM says "stop" for many a failure. Other streams may run between two steps.
    """
    token = _reasons.set(reasons)
    try:
        return (yield step)
    finally:
        _reasons.reset(token)


def _load_litellm() -> Any:
    """Returns the module, with its finish reasons watched and no connection of another process."""
    global _process
    litellm = import_module("litellm")
    helpers = litellm.litellm_core_utils.core_helpers
    try:
        if not isinstance(table := helpers._FINISH_REASON_MAP, _WatchedTable):
            gemini = litellm.VertexGeminiConfig
            gemini._process_candidates = staticmethod(
                partial(_watch_gemini, gemini._process_candidates)
            )
            helpers._FINISH_REASON_MAP = _WatchedTable(table)
    except AttributeError:
        raise LLMUsageError(
            "This release of LiteLLM hides why a reply ended, so an unfinished call could run. "
            "Install litellm 1.115, or a newer toolmend."
        ) from None
    if _process != (pid := os.getpid()):
        with _locks.setdefault(pid, threading.Lock()):
            if _process != pid:
                _forget_connections(litellm)
                _forget_threads()
                _process = pid
    return litellm


def _watch_gemini(process: Any, candidates: list[Any], *args: Any, **options: Any) -> Any:
    """Notes the reasons that LiteLLM doesn't look up in its table where there are calls."""
    _reasons.get([]).extend(each.get("finishReason") or _UNSPECIFIED for each in candidates)
    return process(candidates, *args, **options)


def _forget_connections(litellm: Any) -> None:
    cache = litellm.in_memory_llm_clients_cache
    _inherited.append(dict(cache.cache_dict))
    cache.flush_cache()
    for name in ("module_level_client", "module_level_aclient"):  # Each is made on first use.
        _inherited.append(vars(litellm).pop(name, None))


def _forget_threads() -> None:
    """Its pools wait for idle threads that the fork didn't copy, as in signing for Bedrock."""
    modules = [module for name, module in sys.modules.copy().items() if name.startswith("litellm.")]
    for module in modules:
        for pool in getattr(module, "__dict__", {}).copy().values():
            if issubclass(type(pool), ThreadPoolExecutor):
                ThreadPoolExecutor.__init__(pool, pool._max_workers, pool._thread_name_prefix)
