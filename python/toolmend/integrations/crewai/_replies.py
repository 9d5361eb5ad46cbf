"""Each reply of an agent's model passes here, before CrewAI takes it for calls or an answer."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from copy import copy
from typing import Any

from crewai.agents.parser import AgentAction
from crewai.utilities import agent_utils

from toolmend import _mend as mend
from toolmend._wire import (
    CHAT,
    TEXT,
    WHOLE,
    Call,
    Ending,
    History,
    Json,
    Text,
    Turn,
    judge_ending,
    read_text,
)
from toolmend.errors import VetoError
from toolmend.integrations.crewai._answers import ask_model, fit_response
from toolmend.integrations.crewai._native import read_call, write_unchecked
from toolmend.integrations.crewai._toolbox import locate_call, overdue_tools
from toolmend.integrations.crewai._usage import WrittenAction
from toolmend.usage import Entries, load_entries

_UNBROKEN = (*WHOLE, Ending.STOPPED, Ending.UNSTATED)

_finish_reason: ContextVar[str | None] = ContextVar("toolmend_finish_reason", default=None)
_text_request: ContextVar[tuple[Sequence[Any], Sequence[Json]]] = ContextVar("toolmend_request")
"""The tools and messages of the last request for text, which CrewAI doesn't hand to its parser."""


def note_ending(original: Callable[..., Any], bus: Any, source: Any, event: Any) -> Any:
    """Notes why a reply ended. Only this event says so, and handlers get it too late."""
    if getattr(event, "type", None) == "llm_call_completed":
        reason = getattr(event, "finish_reason", None)
        _finish_reason.set(reason and str(reason).rpartition(".")[2])
    return original(bus, source, event)


def ask_for_agent(original: Callable[..., Any], *args: Any, **request: Any) -> Any:
    """Makes an agent's request, and reads the reply if native tools were offered."""
    _finish_reason.set(None)
    answer = ask_model(original, *args, **request)
    executor: Any = request.get("executor_context")
    offered = getattr(executor, "_tool_name_mapping", None)
    if not (offered and request.get("tools")):
        tools = getattr(executor, "tools", None) or getattr(executor, "_parsed_tools", ())
        _text_request.set((tools, request.get("messages", ())))
        return answer
    if isinstance(answer, str) and fit_response(None, executor.response_model, answer):
        return answer
    return _read_native_reply(answer, load_entries(offered.values(), offered), executor.messages)


def execute_step(original: Callable[..., Any], executor: Any, *args: Any, **kwargs: Any) -> Any:
    """Runs a planned step, which asks its model directly. Steps at once share the executor."""
    stand_in = copy(executor)
    stand_in.llm = _StepModel(executor)
    return original(stand_in, *args, **kwargs)


class _StepModel:
    """A step's model, whose replies are read as an agent's are."""

    def __init__(self, executor: Any) -> None:
        self._executor = executor

    def __getattr__(self, name: str) -> Any:
        return getattr(self._executor.llm, name)

    def call(self, messages: Any, **request: Any) -> Any:
        executor = self._executor
        _finish_reason.set(None)
        answer = executor.llm.call(messages, **request)
        overdue_tools.set([])
        if not request.get("tools"):
            _text_request.set((executor.tools, messages))
            return answer
        entries = load_entries(executor.original_tools, executor._available_functions)
        return _read_native_reply(answer, entries, messages)


def read_text_reply(original: Callable[..., Any], answer: Any, *args: Any, **kwargs: Any) -> Any:
    """Returns an action for `ToolUsage` to check if the reply tries a call, or else the answer."""
    if not isinstance(answer, str):
        return original(answer, *args, **kwargs)
    tools, messages = _text_request.get(((), ()))
    observed = (read_text(each.get("content")).partition("Observation:")[2] for each in messages)
    history = History([{"role": "tool", "content": text} for text in observed if text], TEXT)
    # CrewAI sets stop sequences, so even a finished reply may have ended inside a call.
    ending: Any = None if judge_ending(_finish_reason.get()) in _UNBROKEN else "cut_off"
    catalogue, policy = load_entries(tools).catalogue, mend.Policy(asks_again=False)
    calls, verdict = mend.read_text_calls(catalogue, answer, ending, policy, history)
    if action := calls[0].action if calls else getattr(verdict, "action", None):
        thought = answer[: action.start].replace("```", "").strip()
        # What follows the action was written without its result. Were it kept, the real
        # observation would seem to answer a later action.
        shown = answer[: action.end] if calls else answer
        return WrittenAction(thought, action.name, action.input, shown, reply=answer, ending=ending)
    read = original(answer, *args, **kwargs)
    error = getattr(verdict, "error", None)
    # CrewAI would run an action that was only mentioned or thought about, and would end the task
    # with a call that it can't read.
    could_call = tools or "Thought:" in answer
    if isinstance(read, AgentAction) or ((calls or error) and could_call):
        name, refusal = calls[0].name if calls else "", error and str(error)
        return WrittenAction("", name, "", answer, reply=answer, ending=ending, refusal=refusal)
    return read


def _read_native_reply(answer: Any, entries: Entries, messages: Sequence[Any]) -> Any:
    """Returns the answer, or its calls: each once, with those that a server left in the text."""
    catalogue, written = entries.catalogue, Turn([], _finish_reason.get())
    if isinstance(answer, str):
        written.parts = [Text(answer)]
    elif isinstance(answer, list) and all(map(agent_utils.extract_tool_call_info, answer)):
        written.parts = list(map(read_call, answer))
    if not written.parts:
        return answer
    turn, verdict = mend.read_turn(catalogue, written, mend.Policy(), History(messages, CHAT))
    if error := getattr(verdict, "error", None):
        return [write_unchecked(Call(mend.UNREADABLE, {}, fault=error))]
    if verdict is not None:
        return answer
    calls = mend.list_distinct_calls(catalogue, turn).calls
    if len({catalogue.find(call.name) for call in calls}) < len(calls):
        # Some may be equal. Other refusals wait for `ToolUsage`, since a hook may yet mend a call.
        plans = [mend.plan_call(*locate_call(entries, c), None, mend.Policy(True)) for c in calls]
        mend.refuse_equal_calls(plans)
        for call, planned in zip(calls, plans, strict=True):
            if isinstance(planned.error, VetoError):
                call.fault = planned.error  # type: ignore[assignment]
    return list(map(write_unchecked, calls))
