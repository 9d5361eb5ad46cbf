"""What LiteLLM keeps to itself: the provider's finish reason, and state that a fork spoils."""

import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from typing import Any

from toolmend.llm._results import LLMUsageError

UNSPECIFIED = "FINISH_REASON_UNSPECIFIED"
"""Gemini's word for no finish reason."""

_reasons: ContextVar[list[str]] = ContextVar("finish_reasons")
_inherited: list[object] = []  # Closing these would take locks that the fork copied.
_process = os.getpid()
_locks: dict[int, threading.Lock] = {}  # by process


class _WatchedTable(dict[str, str]):
    """LiteLLM's table of finish reasons, with the same answers. It notes what it is asked."""

    def get(self, reason: str, default: Any = None) -> Any:
        if reason:
            _reasons.get([]).append(reason)
        return super().get(reason, default)


@contextmanager
def note_reasons(reasons: list[str]) -> Iterator[None]:
    """Collects the providers' own finish reasons. LiteLLM says "stop" for many a failure."""
    token = _reasons.set(reasons)
    try:
        yield
    finally:
        _reasons.reset(token)


def load_litellm() -> Any:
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
    _reasons.get([]).extend(each.get("finishReason") or UNSPECIFIED for each in candidates)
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
