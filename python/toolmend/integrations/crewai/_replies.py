"""Each reply of an agent's model passes here, before CrewAI takes it for calls or an answer."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from copy import copy
from typing import Any

from crewai.utilities import agent_utils

from toolmend._core import Policy, read_turn
from toolmend._providers import Call
from toolmend.integrations.crewai import _answers as answers
from toolmend.integrations.crewai._native import (
    FOUND_IN,
    REFUSAL,
    UNFINISHED,
    as_written,
    native_turn,
)
from toolmend.integrations.crewai._text import Reply
from toolmend.usage import catalogue_of

_finish_reason: ContextVar[str | None] = ContextVar("toolmend_finish_reason", default=None)


def note_ending(original: Callable[..., Any], bus: Any, source: Any, event: Any) -> Any:
    """Only this event says why a reply ended, and handlers get it too late, in another thread."""
    if getattr(event, "type", None) == "llm_call_completed":
        reason = getattr(event, "finish_reason", None)
        _finish_reason.set(reason and str(reason).rpartition(".")[2])
    return original(bus, source, event)


def for_agent(original: Callable[..., Any], *args: Any, **request: Any) -> Any:
    _finish_reason.set(None)
    answer = answers.asking(original, *args, **request)
    executor: Any = request.get("executor_context")
    offered = getattr(executor, "_tool_name_mapping", None)
    if not (offered and request.get("tools")):
        tools = getattr(executor, "tools", None) or getattr(executor, "_parsed_tools", None)
        return Reply.of(answer, tools, _finish_reason.get(), request.get("messages") or ())
    if isinstance(answer, str) and answers.fitting(None, executor.response_model, answer):
        return answer
    return _native_reply(answer, offered.values(), offered, executor.messages)


def for_step(original: Callable[..., Any], executor: Any, *args: Any, **kwargs: Any) -> Any:
    """A planned step asks its model directly. Steps that run at once share the executor."""
    stand_in = copy(executor)
    stand_in.llm = _StepModel(executor)
    return original(stand_in, *args, **kwargs)


class _StepModel:
    def __init__(self, executor: Any) -> None:
        self._executor = executor

    def __getattr__(self, name: str) -> Any:
        return getattr(self._executor.llm, name)

    def call(self, messages: Any, **request: Any) -> Any:
        executor = self._executor
        _finish_reason.set(None)
        answer = executor.llm.call(messages, **request)
        if not request.get("tools"):
            return Reply.of(answer, executor.tools, _finish_reason.get(), messages)
        return _native_reply(
            answer, executor.original_tools, executor._available_functions, messages
        )


def _native_reply(
    answer: Any, tools: Iterable[Any], offered: Iterable[str], history: Sequence[Any]
) -> Any:
    """The answer, or its calls: each once, with those that a server left in the text."""
    toolbox, reason = catalogue_of(tools, offered).toolbox, _finish_reason.get()
    if isinstance(answer, str):
        plan, calls = read_turn(toolbox, native_turn(answer, (), reason), Policy(), history)
        if plan.answer is not None or not (calls or plan.calls):
            return answer
        if plan.calls:
            return [{**Call("unreadable_call", {}).as_dict(), REFUSAL: str(plan.calls[0].error)}]
        return [{**c.as_dict(), FOUND_IN: (answer, reason, place)} for place, c in enumerate(calls)]
    if not (isinstance(answer, list) and all(map(agent_utils.extract_tool_call_info, answer))):
        return answer
    written = list(map(as_written, answer))
    plan, calls = read_turn(toolbox, native_turn("", written, reason), Policy())
    unchanged = {id(call): native for call, native in zip(written, answer, strict=True)}
    return [
        unchanged.get(id(call)) or call.as_dict() | ({} if call.whole else {UNFINISHED: True})
        for call in calls or [planned.call for planned in plan.calls]
    ]
