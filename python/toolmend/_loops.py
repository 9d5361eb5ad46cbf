"""Between sync and async code. asyncio loads on first use, which most sync programs never reach."""

from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextvars import copy_context
from typing import Any, TypeVar

T = TypeVar("T")

_tasks: set[Awaitable[None]] = set()  # A loop holds its tasks only weakly.


def run_coroutine(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run it on a new event loop: in this thread, or in another if this one has a running loop."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    if not _in_event_loop():
        return asyncio.run(coroutine)
    context = copy_context()
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: context.run(asyncio.run, coroutine)).result()


def start_or_run(coroutine: Coroutine[Any, Any, None]) -> None:
    """Make it a task of the running loop. Without one, run it to its end."""
    import asyncio

    if _in_event_loop():
        task = asyncio.create_task(coroutine)
        _tasks.add(task)
        task.add_done_callback(_tasks.discard)
    else:
        asyncio.run(coroutine)


async def in_thread(function: Callable[[], T]) -> T:
    import asyncio

    return await asyncio.to_thread(function)


async def concurrently(pending: Iterable[Awaitable[T]]) -> list[T]:
    import asyncio

    return await asyncio.gather(*pending)


def _in_event_loop() -> bool:
    import asyncio

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
