"""Keeps a reply's calls in order. LangGraph starts a task for each of them, all at once.

No hook schedules those tasks, and a call can't tell by hooks alone whether an earlier one is still
to come: other middleware may have answered it, or it ran before an interrupt. So this reads the
private state of LangGraph's runner. Should that change, calls overlap as they do without toolmend.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from toolmend._steps import Steps, adrive, drive, either
from toolmend.integrations.langchain._tools import read_tool_guards

_UNFINISHED = {"__error__", "__resume__"}
"""All that a task has written if it failed or was interrupted."""
_FINISHED = ("__no_writes__", None)
"""LangGraph's mark of a task that has ended with nothing to write."""


def order_node(node: ToolNode) -> None:
    """Has a node's calls wait for their turn before any middleware sees them.

    Toolmend's own hook is the innermost. A call that waited there would hold the locks of the
    other middleware, use up their time limits, and have its interrupt caught as an error.
    """
    for name, run in (("_wrap_tool_call", run_in_turn), ("_awrap_tool_call", arun_in_turn)):
        hooks = getattr(node, name, None)
        if hooks and not isinstance(hooks, partial):
            setattr(node, name, partial(_run_hooks, run, hooks))


def run_in_turn(request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
    """Runs a call after the earlier ones of its reply. Two that are read-only may overlap."""
    return drive(_run_call(request, handler))


async def arun_in_turn(request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
    """`run_in_turn` for an async run."""
    return await adrive(_run_call(request, handler))


def _run_hooks(run: Any, hooks: Any, request: ToolCallRequest, execute: Any) -> Any:
    return run(request, lambda request: hooks(request, execute))


def _run_call(request: ToolCallRequest, handler: Callable[..., Any]) -> Steps[Any]:
    earlier = _list_earlier_tasks(request)
    if any(future and not future.done() for _, future in earlier):
        _lend_thread(request)
    for task, future in earlier:
        if future:
            yield either(wait, asyncio.wait, [future])
        if dict(task.writes).keys() <= _UNFINISHED:
            raise GraphInterrupt  # This one too is left for when the run is resumed.
    result = yield either(handler, handler, request)
    if isinstance(result, Command) and result.graph == Command.PARENT:
        # A handoff writes nothing and is never resumed, so the later calls must run now.
        with suppress(LookupError, AttributeError):
            _get_scheduler(request).args[0]().writes.append(_FINISHED)
    return result


def _lend_thread(request: ToolCallRequest) -> None:
    """Adds a thread to a sync run's pool for a call that waits: a tool's `@task` may need one."""
    if not request.runtime.config.get("max_concurrency"):
        with suppress(LookupError, AttributeError, RuntimeError):
            pool = _get_scheduler(request).keywords["submit"]().__self__.executor
            pool._max_workers += 1
            pool._adjust_thread_count()


def _get_scheduler(request: ToolCallRequest) -> Any:
    return request.runtime.config["configurable"]["__pregel_call"]


def _list_earlier_tasks(request: ToolCallRequest) -> list[tuple[Any, Any]]:
    """Returns the tasks that a call must follow, each with its future unless it has ended."""
    try:
        scheduler = _get_scheduler(request)
        own, state = scheduler.args[0](), scheduler.keywords
        futures = {task.id: future for future, task in state["futures"]().copy().items() if task}
        tasks = state["schedule_task"].__self__.tasks.copy().values()
        earlier = list(takewhile(lambda task: task is not own, tasks))
        tools = request.runtime.tools if earlier else ()
        readers = {t.name for t in tools if read_tool_guards(t).get("read_only")}
        if request.tool_call["name"] in readers:
            earlier = [task for task in earlier if task.input[0]["name"] not in readers]
    except (LookupError, AttributeError):
        return []
    return [(task, futures.get(task.id)) for task in earlier]
