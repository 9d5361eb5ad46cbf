"""The text (ReAct) route, around `ToolUsage`: reading the reply, and naming the tool that runs."""

from collections.abc import Callable
from typing import Any

from crewai.agents.parser import AgentAction

from toolmend.errors import ParseError
from toolmend.parsing.replies import find_calls, first_action
from toolmend.usage import catalogue_of


def read_reply(original: Callable[..., Any], answer: Any, *args: Any, **kwargs: Any) -> Any:
    """The reply's first action with its input as written, or else CrewAI's final answer."""
    if isinstance(answer, str) and (action := first_action(answer)):
        thought = answer[: action.start].replace("```", "").strip()
        # What follows the action was written without its result. Were it kept, the real
        # observation would seem to answer a later action.
        return AgentAction(thought, action.name, action.input, answer[: action.end])
    read = original(answer, *args, **kwargs)
    # CrewAI would run an action that was only mentioned or thought about, and would end the task
    # with a call that it can't read. Having no name, either is refused.
    if isinstance(read, AgentAction) or (isinstance(answer, str) and _tries_to_call(answer)):
        return AgentAction("", "", "", answer)
    return read


def _tries_to_call(answer: str) -> bool:
    if "Thought:" not in answer or "Final Answer:" in answer:
        return False
    try:
        return bool(find_calls(answer))
    except ParseError:
        return True


def drive(
    original: Callable[..., Any], agent_action: Any, tools: list[Any], *args: Any, **kwargs: Any
) -> Any:
    """Of tools that sanitise alike, CrewAI shows hooks the last: make that the one that runs."""
    catalogue = catalogue_of(tools)
    if catalogue.has_namesakes and (entry := catalogue.find(agent_action.tool)):
        tools = [*tools, entry.given]
    return original(agent_action, tools, *args, **kwargs)


def check_planned_tool(
    original: Callable[..., None], executor: Any, todo: Any, tool_calls_made: list[str]
) -> None:
    """A step fails, and may be run again, unless its planned tool is among the names called."""
    meant = map(catalogue_of(executor.tools).find, tool_calls_made)
    original(executor, todo, [*tool_calls_made, *(entry.name for entry in meant if entry)])
