"""The native route. Each call is checked and mended here, and then run by CrewAI as its own."""

import json
import time
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

from crewai.tools.tool_failure import handle_tool_failure
from crewai.utilities import agent_utils

from toolmend import usage
from toolmend._bind import copied
from toolmend._mend import PlannedCall, Policy, list_distinct_calls, read_turn
from toolmend._redaction import redact
from toolmend._run import MAX_OUTPUT, ToolResult, make_overdue_error
from toolmend._tools import unwrap_tool
from toolmend._wire import CHAT, Call, History, Text, Turn, load_object
from toolmend.errors import ParseError
from toolmend.integrations.crewai._toolbox import OwnTool, overdue_tools
from toolmend.integrations.crewai._usage import ToolUsage
from toolmend.parsing import read_arguments
from toolmend.usage import load_entries, may_cache

# A call that was written as text keeps its reply, and its place among that reply's calls.
FOUND_IN = "toolmend_found_in"
REFUSAL = "toolmend_refusal"

_running: ContextVar["_NativeCall | None"] = ContextVar("toolmend_native_call", default=None)


class _NativeCall(ToolUsage):
    """Either `refusal` is the text for the model, or `mended` is the call to run."""

    max_output: int | None = MAX_OUTPUT

    def __init__(self, call: Any, tools: Iterable[Any], offered: Iterable[str], **owners: Any):
        super().__init__(tools=tools, **owners)
        self._offered_as, self._native = offered, call
        self.refusal: str | None = None
        self.mended = call
        if not (info := agent_utils.extract_tool_call_info(call)):
            return
        self.id = info[0]
        parsed = self.parse_tool_calling("")
        self.entry = self._entries.find(self._planned.tool_name) if self._planned else None
        self.name = self.entry.key if self.entry else info[1]
        if not isinstance(parsed, Exception):
            self.mended = write_call(self.id, self.name, copied(parsed.arguments))
            return
        self.refusal = self._note_refusal(parsed)
        arguments = read_call(call).arguments
        self.arguments = arguments if isinstance(arguments, dict) else str(arguments)
        tool = self.entry and self.entry.given
        handle_tool_failure(
            self.last_failure, tool_name=self.name, tool_args=self.arguments, tool=tool, **owners
        )

    def _read_call(self, tool_string: str) -> Call:
        call = read_call(self._native)
        notes = self._native if isinstance(self._native, dict) else {}
        if REFUSAL in notes:
            call.fault = ParseError(notes[REFUSAL], "ambiguous", 0)
            if self._entries.find(call.name) is None:
                raise call.fault
        elif FOUND_IN in notes:
            reply, reason, place = notes[FOUND_IN]
            # It has been judged, with the history. Here it is only found again.
            catalogue, policy = self._entries.catalogue, Policy(text_calls="any")
            turn = read_turn(catalogue, Turn([Text(reply)], reason), policy, History((), CHAT))[0]
            call = list_distinct_calls(catalogue, turn).calls[place]
        call.id = self.id
        return call

    def _plan(self, call: Call) -> PlannedCall:
        planned, overdue = super()._plan(call), overdue_tools.get([])
        if overdue and planned.bound and not planned.bound.tool.read_only:
            planned.refuse(make_overdue_error(overdue[0]))
        return planned

    def run(
        self, crewai_run: Callable[[Any], Any], read: Callable[[Any, str], Any]
    ) -> tuple[Any, Any]:
        """CrewAI's outcome, and its text for the model. `read` gives a field of an outcome."""
        if self._planned is None or self.entry is None:
            return (outcome := crewai_run(self.mended)), read(outcome, "result")
        own, tool, calling, started_at = (
            usage.ToolUsage,
            self.entry.given,
            self._parsed,
            time.time(),
        )
        own._on_tool_use_started(self, tool, calling)
        running = _running.set(self)
        try:
            outcome = crewai_run(self.mended)
        except BaseException as error:
            own.on_tool_error(self, tool, calling, error)
            raise
        finally:
            _running.reset(running)
        text = read(outcome, "result")
        if isinstance(text, str) and text.startswith("Error executing tool: "):
            own.on_tool_error(self, tool, calling, RuntimeError(text := redact(text)))
        else:
            own.on_tool_use_finished(
                self, tool, calling, read(outcome, "from_cache"), started_at, text
            )
        if isinstance(text, str) and not tool.result_as_answer:
            text = self._add_notes(ToolResult(self.name, output=text, max_output=self.max_output))
        return outcome, text


def read_cache(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """As in `ToolUsage`, a tool is not answered with what it would never have stored."""
    cached, call = original(*args, **kwargs), _running.get()
    if cached is None or call is None or call.entry is None or kwargs.get("tool") != call.name:
        return cached
    return (
        cached
        if may_cache(call.entry.given, call.mended["function"]["arguments"], cached)
        else None
    )


def run_for_agent(original: Callable[..., Any], executor: Any, tool_call: Any) -> Any:
    tools = executor._tool_name_mapping
    owners = {"agent": executor.agent, "task": executor.task, "crew": executor.crew}
    call = _NativeCall(tool_call, tools.values(), tools, **owners)
    if getattr(executor, "use_better_compaction", False):
        call.max_output = None  # CrewAI saves a long result to a file, for the model to read.
    if call.refusal is None:
        outcome, text = call.run(lambda mended: original(executor, mended), dict.get)
        return {**outcome, "result": text}
    return {
        "call_id": call.id,
        "func_name": call.name,
        "result": call.refusal,
        "tool_args": call.arguments,
        "from_cache": False,
        "original_tool": None,
        "tool_failure": call.last_failure,
    }


def run_for_step(original: Callable[..., Any], tool_call: Any, **step: Any) -> Any:
    owners = {name: step[name] for name in ("agent", "task", "crew")}
    call = _NativeCall(tool_call, step["original_tools"], step["available_functions"], **owners)
    if call.refusal is None:
        outcome, text = call.run(lambda mended: original(mended, **step), getattr)
        if outcome.tool_message:
            outcome.result = outcome.tool_message["content"] = text
        return outcome
    message: Any = {
        "role": "tool",
        "tool_call_id": call.id,
        "name": call.name,
        "content": call.refusal,
    }
    return agent_utils.NativeToolCallResult(call.id, call.name, call.refusal, tool_message=message)


def may_run_together(original: Callable[..., bool], executor: Any, tool_calls: list[Any]) -> bool:
    """A tool with a usage limit or a final answer runs in order, however its name was spelt."""
    overdue_tools.set([])  # CrewAI asks this once for each reply, just before it runs the calls.
    tools = executor._tool_name_mapping
    entries = load_entries(tools.values(), tools)
    resolved = list(tool_calls)
    for index, call in enumerate(tool_calls):
        if entry := entries.find(read_call(call).name):
            if isinstance(own := unwrap_tool(entry.given), OwnTool) and own.must_wait:
                return False
            resolved[index] = write_call("", entry.key, {})
    return original(executor, resolved)


def for_history(original: Callable[..., Any], tool_call: Any) -> Any:
    """Many servers reject a conversation in which a call's arguments are not a JSON object."""
    info = original(tool_call)
    if not info or not isinstance(text := info[2], str) or load_object(text) is not None:
        return info
    try:
        arguments = read_arguments(text, cut_off=True).value
    except ParseError:
        arguments = {"INVALID_JSON": text}
    return *info[:2], json.dumps(arguments)


def read_call(call: Any) -> Call:
    """Any provider's call, before CrewAI sanitises its name."""
    function = _first(call, "function", "function_call") or call
    arguments = _first(function, "arguments", "args", "input")
    return Call(
        _first(function, "name") or "", arguments, _first(call, "call_id", "id", "toolUseId")
    )


def _first(holder: Any, *names: str) -> Any:
    values = (
        holder.get(n) if isinstance(holder, dict) else getattr(holder, n, None) for n in names
    )
    return next((value for value in values if value is not None), None)


def write_call(call_id: str, name: str, arguments: Any) -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
