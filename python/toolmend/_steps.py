"""Lets one generator serve sync and async callers: it yields whatever has to be waited for.

asyncio loads on first use, which most sync programs never reach.
"""

import sys
from collections.abc import Awaitable, Callable, Coroutine, Generator
from functools import partial
from inspect import isawaitable
from typing import Any, NamedTuple, TypeVar

from toolmend._threads import in_thread, start_thread

T = TypeVar("T")

Function = Callable[..., Any]
AsyncFunction = Callable[..., Awaitable[Any]]

_tasks: set[Awaitable[Any]] = set()  # A loop holds its tasks only weakly.


class Step(NamedTuple):
    """One piece of work, in its blocking and its async form."""

    block: Function
    wait: AsyncFunction


class Handover:
    """What steps may yield for their caller. `drive` returns it, and goes on when called again."""


Steps = Generator[Step | Handover, Any, T]


def either(block: Function, wait: AsyncFunction, /, *args: Any, **keywords: Any) -> Step:
    """Work that has two functions, which take the same arguments."""
    return Step(partial(block, *args, **keywords), partial(wait, *args, **keywords))


def blocking(function: Function, *args: Any) -> Step:
    """Work that would hold up an event loop."""
    return either(function, partial(in_thread, function), *args)


def settled(value: Any) -> Steps[Any]:
    """What a user's function returned, be it sync or async."""

    async def wait() -> Any:
        return await value

    return (yield Step(lambda: run_coroutine(wait()), wait)) if isawaitable(value) else value


def drive(steps: Steps[T], outcome: Any = None) -> T:
    """Does each step's work and sends back its outcome. An exception given here is thrown in."""
    resume = steps.throw if outcome else steps.send
    while True:
        try:
            step = resume(outcome)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        if isinstance(step, Handover):
            return step  # type: ignore[return-value]
        try:
            outcome, resume = step.block(), steps.send
        except BaseException as error:
            outcome, resume = error, steps.throw


async def adrive(steps: Steps[T], outcome: Any = None) -> T:
    """`drive` for async code."""
    resume = steps.throw if outcome else steps.send
    while True:
        try:
            step = resume(outcome)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        if isinstance(step, Handover):
            return step  # type: ignore[return-value]
        try:
            outcome, resume = await step.wait(), steps.send
        except BaseException as error:
            outcome, resume = error, steps.throw


def run_coroutine(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run it on a new event loop: in this thread, or in another if this one has a running loop."""
    import asyncio

    if _in_event_loop():
        return start_thread(lambda: asyncio.run(coroutine)).result()
    return asyncio.run(coroutine)


def start_task(coroutine: Coroutine[Any, Any, T]) -> Any:
    """A task of the running loop that runs to its end, even if nobody waits for it."""
    import asyncio

    task = asyncio.create_task(coroutine)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


def start_or_run(coroutine: Coroutine[Any, Any, None]) -> None:
    """Make it a task of the running loop. Without one, run it to its end."""
    (start_task if _in_event_loop() else run_coroutine)(coroutine)


def _in_event_loop() -> bool:
    return "asyncio" in sys.modules and sys.modules["asyncio"]._get_running_loop() is not None
