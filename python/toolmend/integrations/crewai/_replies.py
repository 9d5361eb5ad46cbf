"""Each reply of an agent's model passes here, before CrewAI takes it for calls or an answer."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from copy import copy
from dataclasses import replace
from typing import Any

from crewai.utilities import agent_utils

from toolmend._mend import (
    UNREADABLE,
    PlannedCall,
    Policy,
    Retry,
    list_distinct_calls,
    plan_call,
    read_turn,
    refuse_equal_calls,
)
from toolmend._tools import unwrap_tool
from toolmend._wire import CHAT, Call, History, Json, Text, Turn, make_id
from toolmend.errors import VetoError
from toolmend.integrations.crewai import _answers as answers
from toolmend.integrations.crewai._native import FOUND_IN, REFUSAL, read_call, write_call
from toolmend.integrations.crewai._text import Reply
from toolmend.integrations.crewai._toolbox import OwnTool, overdue_tools
from toolmend.usage import Entries, load_entries

_finish_reason: ContextVar[str | None] = ContextVar("toolmend_finish_reason", default=None)


def note_ending(original: Callable[..., Any], bus: Any, source: Any, event: Any) -> Any:
    """Only this event says why a reply ended, and handlers get it too late, in another thread."""
    if getattr(event, "type", None) == "llm_call_completed":
        reason = getattr(event, "finish_reason", None)
        _finish_reason.set(reason and str(reason).rpartition(".")[2])
    return original(bus, source, event)


def for_agent(original: Callable[..., Any], *args: Any, **request: Any) -> Any:
    _finish_reason.set(None)
    answer = answers.ask_model(original, *args, **request)
    executor: Any = request.get("executor_context")
    offered = getattr(executor, "_tool_name_mapping", None)
    if not (offered and request.get("tools")):
        tools = getattr(executor, "tools", None) or getattr(executor, "_parsed_tools", None)
        return Reply.of(answer, tools, _finish_reason.get(), request.get("messages") or ())
    if isinstance(answer, str) and answers.fit_response(None, executor.response_model, answer):
        return answer
    return _read_native(answer, offered.values(), offered, executor.messages)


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
        overdue_tools.set([])
        if not request.get("tools"):
            return Reply.of(answer, executor.tools, _finish_reason.get(), messages)
        return _read_native(
            answer, executor.original_tools, executor._available_functions, messages
        )


def _read_native(
    answer: Any, tools: Iterable[Any], offered: Iterable[str], history: Sequence[Any]
) -> Any:
    """The answer, or its calls: each once, with those that a server left in the text."""
    entries = load_entries(tools, offered)
    catalogue, reason = entries.catalogue, _finish_reason.get()
    if isinstance(answer, str):
        natives, written = {}, Turn([Text(answer)], reason)
    elif (
        isinstance(answer, list) and answer and all(map(agent_utils.extract_tool_call_info, answer))
    ):
        written = Turn(list(map(read_call, answer)), reason)
        natives = dict(zip(map(id, written.parts), answer, strict=True))
    else:
        return answer
    turn, verdict = read_turn(catalogue, written, Policy(), History(history, CHAT))
    if isinstance(verdict, Retry) and verdict.error:
        return [_write_unchecked(Call(UNREADABLE, {})) | {REFUSAL: str(verdict.error)}]
    if verdict is not None:
        return answer
    turn = list_distinct_calls(catalogue, turn)
    errors: list[Any] = [call.fault for call in turn.calls]
    if len({catalogue.find(call.name) for call in turn.calls}) < len(errors):
        # Some may be equal. Other refusals wait for `ToolUsage`, since a hook may yet mend a call.
        planned = [_plan_within(entries, call) for call in turn.calls]
        refuse_equal_calls(planned)
        errors = [p.error if isinstance(p.error, VetoError) else p.call.fault for p in planned]
    calls = []
    for place, (call, error) in enumerate(zip(turn.calls, errors, strict=True)):
        if error:
            calls.append(_write_unchecked(call) | {REFUSAL: str(error)})
        elif isinstance(answer, str):
            calls.append(_write_unchecked(call) | {FOUND_IN: (answer, reason, place)})
        else:
            calls.append(natives.get(id(call)) or _write_unchecked(call))
    return calls


def _plan_within(entries: Entries, call: Call) -> PlannedCall:
    """Plans a call in the toolbox that will run it, which knows the tool behind a `call_tool`."""
    catalogue, entry = entries.catalogue, entries.find(call.name)
    if entry and isinstance(own := unwrap_tool(entry.given), OwnTool) and own.toolbox is not None:
        catalogue, call = own.toolbox._catalogue, replace(call, name=own.target)
    return plan_call(catalogue, call, None, Policy(True))


def _write_unchecked(call: Call) -> Json:
    return write_call(call.id or make_id(), call.name, call.dump_arguments())
