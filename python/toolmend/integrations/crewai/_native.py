"""The native route. Each call is checked and mended here, and then run by CrewAI as its own."""

import json
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

from crewai.tools.tool_failure import handle_tool_failure
from crewai.utilities import agent_utils

from toolmend._bind import copied
from toolmend._mend import PlannedCall
from toolmend._redaction import redact
from toolmend._run import MAX_OUTPUT, ToolResult, make_overdue_error
from toolmend._wire import Call, Json, load_object, make_id
from toolmend.errors import ParseError
from toolmend.integrations.crewai._toolbox import get_own_tool, overdue_tools
from toolmend.integrations.crewai._usage import ToolUsage
from toolmend.parsing import read_arguments
from toolmend.usage import load_entries, may_cache

_NOTES = "toolmend"
"""The key of what we know of a call that we wrote. CrewAI's state holds it, so it is plain data."""

_running: ContextVar["_NativeCall"] = ContextVar("toolmend_native_call")


class _NativeCall(ToolUsage):
    """One call, checked. If it is refused, `last_failure` has the text for the model."""

    tool: Any = None

    def __init__(self, native: Any, tools: Iterable[Any], offered: Iterable[str], **owners: Any):
        super().__init__(tools=tools, **owners)
        self._offered_as, self._call = offered, read_call(native)
        self.id, self.name, _ = agent_utils.extract_tool_call_info(native)  # type: ignore[misc]
        self._call.id = self.id
        parsed = self.parse_tool_calling("")
        if entry := self._planned and self._entries.find(self._planned.tool_name):
            self.name, self.tool = entry.key, entry.given
        if not isinstance(parsed, Exception):
            self.arguments: Any = parsed.arguments
            return
        self._note_refusal(parsed)
        written = getattr(self._call.arguments, "arguments", self._call.arguments)
        self.arguments = written if isinstance(written, dict) else str(written)
        handle_tool_failure(
            self.last_failure,
            tool_name=self.name,
            tool_args=self.arguments,
            tool=self.tool,
            **owners,
        )

    def _read_call(self, tool_string: str) -> Call:
        call = self._call
        if call.fault and self._entries.find(call.name) is None:
            raise call.fault
        return call

    def _plan(self, call: Call) -> PlannedCall:
        planned, overdue = super()._plan(call), overdue_tools.get([])
        if overdue and planned.bound and not planned.bound.tool.read_only:
            planned.refuse(make_overdue_error(overdue[0]))
        return planned

    def run(self, crewai_run: Callable[[Json], Any], max_output: int | None = MAX_OUTPUT) -> Any:
        """Has CrewAI run the mended call, and returns its outcome with our text for the model.

        CrewAI emits its own events, so only toolmend's are emitted here.
        """
        events = self._prepare_events(self.tool, self._parsed)
        self._runner.emit(events.make_started())
        running = _running.set(self)
        try:
            outcome = crewai_run(_write_call(self.id, self.name, copied(self.arguments)))
        except BaseException as error:
            self._runner.emit(events.make_interrupted(error))
            raise
        finally:
            _running.reset(running)
        fields = getattr(outcome, "__dict__", outcome)  # An agent's is a dict, and a step's is not.
        text, failure = fields["result"], None
        if str(text).startswith("Error executing tool: "):
            text = fields["result"] = redact(text)
            failure = RuntimeError(text)
        ended = ToolResult(self.name, {}, text, failure)
        self._runner.emit(events.make_ended(ended, from_cache=fields["from_cache"]))
        if isinstance(text, str) and not self.tool.result_as_answer:
            result = ToolResult(self.name, output=text, max_output=max_output)
            fields["result"] = self._add_notes(result)
        return outcome


def run_for_agent(original: Callable[..., Any], executor: Any, tool_call: Any) -> Any:
    """Runs or refuses one call of an agent."""
    tools = executor._tool_name_mapping
    owners = {"agent": executor.agent, "task": executor.task, "crew": executor.crew}
    call = _NativeCall(tool_call, tools.values(), tools, **owners)
    if not call.last_failure:
        # With this setting, CrewAI saves a long result to a file for the model to read.
        limit = None if getattr(executor, "use_better_compaction", False) else MAX_OUTPUT
        return call.run(lambda mended: original(executor, mended), limit)
    return {
        "call_id": call.id,
        "func_name": call.name,
        "result": call.last_failure.message,
        "tool_args": call.arguments,
        "from_cache": False,
        "original_tool": None,
        "tool_failure": call.last_failure,
    }


def run_for_step(original: Callable[..., Any], tool_call: Any, **step: Any) -> Any:
    """Runs or refuses one call of a planned step."""
    if not agent_utils.extract_tool_call_info(tool_call):
        return original(tool_call, **step)
    owners = {name: step[name] for name in ("agent", "task", "crew")}
    call = _NativeCall(tool_call, step["original_tools"], step["available_functions"], **owners)
    if call.last_failure:
        outcome = agent_utils.NativeToolCallResult(call.id, call.name, call.last_failure.message)
    else:
        outcome = call.run(lambda mended: original(mended, **step))
    outcome.tool_message = {
        "role": "tool",
        "tool_call_id": call.id,
        "name": call.name,
        "content": outcome.result,
    }
    return outcome


def read_cache(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Reads the cache, but never answers a tool with what it would not have stored itself."""
    cached, call = original(*args, **kwargs), _running.get(None)
    if cached is not None and call and kwargs.get("tool") == call.name:
        return cached if may_cache(call.tool, call.arguments, cached) else None
    return cached


def may_run_together(original: Callable[..., bool], executor: Any, tool_calls: list[Any]) -> bool:
    """Whether a reply's calls may overlap: only if all are read-only, unless that is waived.

    CrewAI has its own reasons against it, such as a usage limit, and is shown the resolved names.
    """
    overdue_tools.set([])  # CrewAI asks this once for each reply, just before it runs the calls.
    tools = executor._tool_name_mapping
    entries, resolved = load_entries(tools.values(), tools), []
    for call in tool_calls:
        if entry := entries.find(read_call(call).name):
            own = get_own_tool(entry)
            if own.must_wait if own else not (ToolUsage._parallel or entry.tool.read_only):
                return False
            resolved.append(_write_call("", entry.key, {}))
    return original(executor, resolved)


def mend_for_history(original: Callable[..., Any], tool_call: Any) -> Any:
    """Returns a call's id, name and arguments. Many servers reject any but a JSON object."""
    info = original(tool_call)
    if not info or not isinstance(text := info[2], str) or load_object(text) is not None:
        return info
    try:
        arguments = read_arguments(text, cut_off=True).value
    except ParseError:
        arguments = {"INVALID_JSON": text}
    return *info[:2], json.dumps(arguments)


def read_call(native: Any) -> Call:
    """Returns any provider's call before CrewAI sanitises its name, or one of `write_unchecked`."""
    function = _get_first(native, "function", "function_call") or native
    name = _get_first(function, "name") or ""
    arguments = _get_first(function, "arguments", "args", "input")
    call = Call(name, arguments, _get_first(native, "call_id", "id", "toolUseId"), native)
    if notes := _get_first(native, _NOTES):
        call.arguments, call.reply, refusal = notes
        call.fault = refusal and ParseError(refusal, "ambiguous", 0)
    return call


def write_unchecked(call: Call) -> Any:
    """Returns a call for CrewAI to hand back: the provider's own, if nothing more is known."""
    if call.original and read_call(call.original) == call:
        return call.original
    written = _write_call(call.id or make_id(), call.name, call.dump_arguments())
    return written | {_NOTES: (call.arguments, call.reply, call.fault and str(call.fault))}


def _get_first(holder: Any, *names: str) -> Any:
    for name in names:
        value = holder.get(name) if isinstance(holder, dict) else getattr(holder, name, None)
        if value is not None:
            return value
    return None


def _write_call(call_id: str, name: str, arguments: Any) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
