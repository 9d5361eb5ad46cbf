"""Threads for work that may never end. They hold up neither other work nor the program's exit.

`ThreadPoolExecutor` can't serve: it has a fixed size, and joins its threads at exit.
"""

import os
import threading
from collections.abc import Callable
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")

_IDLE_SECONDS = 5

_idle: dict[SimpleQueue[Any], None] = {}
"""The inboxes of waiting threads. Whoever removes one decides what its thread does next."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def start_thread(function: Callable[..., T], *args: Any) -> "Future[T]":
    """Runs the function at once on a thread of its own, with the caller's context variables."""
    from concurrent.futures import Future

    future: Future[T] = Future()
    try:
        inbox, _ = _idle.popitem()
    except KeyError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=[inbox], name="toolmend", daemon=True).start()
    inbox.put((future, copy_context(), function, args))
    return future


async def in_thread(function: Callable[..., T], *args: Any) -> T:
    import asyncio

    return await asyncio.wrap_future(start_thread(function, *args))


def _serve(inbox: SimpleQueue[Any]) -> None:
    while True:
        try:
            _run(inbox, *inbox.get(timeout=_IDLE_SECONDS))
        except Empty:
            if _idle.pop(inbox, False) is None:
                return


def _run(
    inbox: SimpleQueue[Any], future: "Future[Any]", context: Any, function: Any, args: Any
) -> None:
    if not future.set_running_or_notify_cancel():
        _idle[inbox] = None
        return
    finish: Callable[[Any], None]
    try:
        outcome, finish = context.run(function, *args), future.set_result
    except BaseException as error:
        outcome, finish = error, future.set_exception
    _idle[inbox] = None  # Before the caller wakes, so that its next call finds this thread.
    finish(outcome)
