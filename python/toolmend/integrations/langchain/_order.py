"""Keeps a reply's calls in order. LangGraph starts a task for each of them, all at once.

No hook schedules those tasks, and a call can't tell by hooks alone whether an earlier one is still
to come: other middleware may have answered it, or it ran before an interrupt. So this reads the
private state of LangGraph's runner. Should that change, calls overlap as they do without toolmend.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import wait
from itertools import takewhile
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langgraph.errors import GraphInterrupt

from toolmend._steps import Steps, either
from toolmend.integrations.langchain._tools import read_tool_guards

_UNFINISHED = {"__error__", "__resume__"}
"""All that a task has written if it failed or was interrupted."""


def run_call(request: ToolCallRequest, handler: Callable[..., Any], parallel: bool) -> Steps[Any]:
    """Runs a call after the earlier ones of its reply. Two that are read-only may overlap."""
    for task, future in () if parallel else _list_earlier_tasks(request):
        if future:
            yield either(wait, asyncio.wait, [future])
        if dict(task.writes).keys() <= _UNFINISHED:
            raise GraphInterrupt  # This one too is left for when the run is resumed.
    return (yield either(handler, handler, request))


def _list_earlier_tasks(request: ToolCallRequest) -> list[tuple[Any, Any]]:
    """Returns the tasks that a call must follow, each with its future unless it has ended."""
    try:
        scheduler = request.runtime.config["configurable"]["__pregel_call"]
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
