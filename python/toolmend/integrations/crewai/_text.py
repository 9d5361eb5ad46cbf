"""The text (ReAct) route, around `ToolUsage`: reading the reply, and naming the tool that runs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from crewai.agents.parser import AgentAction

from toolmend._bind import Ending
from toolmend._mend import Policy, Retry, read_text_calls
from toolmend._wire import TEXT, WHOLE, History, Json, judge_ending, read_text
from toolmend._wire import Ending as TurnEnding
from toolmend.usage import load_entries

_UNBROKEN = (*WHOLE, TurnEnding.STOPPED, TurnEnding.UNSTATED)


@dataclass
class WrittenAction(AgentAction):
    """An action with the whole reply that it stands in, which decides whether it is meant."""

    reply: str = ""
    ending: Ending | None = None
    refusal: str | None = None
    """Why it may not run, where that took the history to see."""


class Reply(str):
    """A reply's text with the tools and the ending, which CrewAI doesn't hand to its parser."""

    tools: Any
    ending: Ending | None
    observations: list[Json]

    @classmethod
    def of(cls, answer: Any, tools: Any, finish_reason: str | None, history: Iterable[Json]) -> Any:
        if not (isinstance(answer, str) and isinstance(tools, list)):
            return answer
        reply = cls(answer)
        # CrewAI sets stop sequences, so even a finished reply may have ended inside a call.
        is_whole = judge_ending(finish_reason) in _UNBROKEN
        reply.tools, reply.ending = tools, None if is_whole else "cut_off"
        observed = (read_text(each.get("content")).partition("Observation:")[2] for each in history)
        reply.observations = [{"role": "tool", "content": text} for text in observed if text]
        return reply

    def __str__(self) -> str:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (self[:],)


def read_reply(original: Callable[..., Any], answer: Any, *args: Any, **kwargs: Any) -> Any:
    """An action for `ToolUsage` to check, if the reply tries a call. Else CrewAI's final answer."""
    if not isinstance(answer, str):
        return original(answer, *args, **kwargs)
    text, catalogue = answer[:], load_entries(getattr(answer, "tools", ())).catalogue
    ending, history = (
        getattr(answer, "ending", None),
        History(getattr(answer, "observations", ()), TEXT),
    )
    calls, verdict = read_text_calls(catalogue, text, ending, Policy(asks_again=False), history)
    error = verdict.error if isinstance(verdict, Retry) else None
    if action := calls[0].action if calls else getattr(verdict, "action", None):
        thought = text[: action.start].replace("```", "").strip()
        # What follows the action was written without its result. Were it kept, the real
        # observation would seem to answer a later action.
        shown = text[: action.end] if calls else text
        return WrittenAction(thought, action.name, action.input, shown, reply=text, ending=ending)
    read = original(text, *args, **kwargs)
    refusal = str(error) if error else None
    # CrewAI would run an action that was only mentioned or thought about, and would end the task
    # with a call that it can't read.
    could_call = catalogue.tools or "Thought:" in text
    if isinstance(read, AgentAction) or ((calls or error) and could_call):
        name = calls[0].name if calls else ""
        return WrittenAction("", name, "", text, reply=text, ending=ending, refusal=refusal)
    return read


def drive(
    original: Callable[..., Any], agent_action: Any, tools: list[Any], *args: Any, **kwargs: Any
) -> Any:
    """Of tools that sanitise alike, CrewAI shows hooks the last: make that the one that runs."""
    entries = load_entries(tools)
    if entries.has_namesakes and (entry := entries.find(agent_action.tool)):
        tools = [*tools, entry.given]
    return original(agent_action, tools, *args, **kwargs)


def check_planned_tool(
    original: Callable[..., None], executor: Any, todo: Any, tool_calls_made: list[str]
) -> None:
    """A step fails, and may be run again, unless its planned tool is among the names called."""
    meant = map(load_entries(executor.tools).find, tool_calls_made)
    original(executor, todo, [*tool_calls_made, *(entry.name for entry in meant if entry)])
