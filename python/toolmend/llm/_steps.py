"""Lets one generator serve sync and async callers: it yields whatever has to be waited for."""

import asyncio
from collections.abc import Awaitable, Callable, Generator
from functools import partial
from inspect import isawaitable
from typing import Any, NamedTuple, TypeVar

from toolmend._loops import run_coroutine

T = TypeVar("T")


class Step(NamedTuple):
    """One piece of work, in its blocking and its async form."""

    block: Callable[[], Any]
    wait: Callable[[], Awaitable[Any]]


Steps = Generator[Step, Any, T]


def either(block: Callable[..., Any], wait: Callable[..., Awaitable[Any]], *args: Any) -> Step:
    return Step(partial(block, *args), partial(wait, *args))


def in_thread(function: Callable[..., Any], *args: Any) -> Step:
    """Work that would hold up an event loop."""
    return either(function, partial(asyncio.to_thread, function), *args)


def settled(value: Any) -> Steps[Any]:
    """What a user's function returned, be it sync or async."""

    async def wait() -> Any:
        return await value

    return (yield Step(lambda: run_coroutine(wait()), wait)) if isawaitable(value) else value


def drive(steps: Steps[T]) -> T:
    resume: Callable[[Any], Step] = steps.send
    outcome = None
    while True:
        try:
            step = resume(outcome)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            outcome, resume = step.block(), steps.send
        except BaseException as error:
            outcome, resume = error, steps.throw


async def adrive(steps: Steps[T]) -> T:
    resume: Callable[[Any], Step] = steps.send
    outcome = None
    while True:
        try:
            step = resume(outcome)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            outcome, resume = await step.wait(), steps.send
        except BaseException as error:
            outcome, resume = error, steps.throw
