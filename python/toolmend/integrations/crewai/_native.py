"""The native route. Each call is checked and mended here, and then run by CrewAI as its own."""

import json
import time
from collections.abc import Callable, Iterable
from typing import Any

from crewai.tools.tool_failure import handle_tool_failure
from crewai.utilities import agent_utils

from toolmend import usage
from toolmend._core import Policy, ToolResult, read_turn
from toolmend._providers import Call, Turn, as_object
from toolmend._redaction import redact
from toolmend._schema import copied
from toolmend.errors import ParseError, ToolmendError
from toolmend.integrations.crewai._text import Reply
from toolmend.integrations.crewai._usage import ToolUsage
from toolmend.parsing import read_arguments
from toolmend.structured import validate_structured_output
from toolmend.usage import catalogue_of

# A call that was written as text keeps its reply, and its place among that reply's calls.
_FOUND_IN = "toolmend_found_in"


class _NativeCall(ToolUsage):
    """Either `refusal` is the text for the model, or `mended` is the call to run."""

    def __init__(self, call: Any, tools: Iterable[Any], offered: Iterable[str], **owners: Any):
        super().__init__(tools=tools, **owners)
        self._offered_as, self._native = offered, call
        self.refusal: str | None = None
        self.mended = call
        if not (info := agent_utils.extract_tool_call_info(call)):
            return
        self.id = info[0]
        parsed = self.parse_tool_calling("")
        self.entry = self._catalogue.find(self._planned.tool_name) if self._planned else None
        self.name = self.entry.key if self.entry else info[1]
        if not isinstance(parsed, Exception):
            self.mended = _call(self.id, self.name, copied(parsed.arguments))
            return
        self.refusal = self._refused(parsed)
        arguments = _as_written(call).arguments
        self.arguments = arguments if isinstance(arguments, dict) else str(arguments)
        tool = self.entry and self.entry.given
        handle_tool_failure(
            self.last_failure, tool_name=self.name, tool_args=self.arguments, tool=tool, **owners
        )

    def _written(self, tool_string: str) -> Call:
        call = _as_written(self._native)
        if isinstance(self._native, dict) and _FOUND_IN in self._native:
            reply, place = self._native[_FOUND_IN]
            plan, calls = read_turn(self._catalogue.toolbox, _turn(reply), Policy())
            if plan.calls and (error := plan.calls[0].error):
                raise error
            call = calls[place]
        call.id = self.id
        return call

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
        try:
            outcome = crewai_run(self.mended)
        except BaseException as error:
            own.on_tool_error(self, tool, calling, error)
            raise
        text = read(outcome, "result")
        if isinstance(text, str) and text.startswith("Error executing tool: "):
            own.on_tool_error(self, tool, calling, RuntimeError(text := redact(text)))
        else:
            own.on_tool_use_finished(
                self, tool, calling, read(outcome, "from_cache"), started_at, text
            )
        if isinstance(text, str) and not tool.result_as_answer:
            text = self._with_notes(ToolResult(self.name, output=text))
        return outcome, text


def read_calls(original: Callable[..., Any], *args: Any, **request: Any) -> Any:
    """Calls that a server left in the reply's text would become the task's final answer."""
    answer = original(*args, **request)
    executor: Any = request.get("executor_context")
    tools = getattr(executor, "_tool_name_mapping", None)
    if not (tools and request.get("tools")):
        return Reply.of(answer, executor)
    toolbox = catalogue_of(tools.values(), tools).toolbox
    if isinstance(answer, list) and all(map(agent_utils.extract_tool_call_info, answer)):
        written = list(map(_as_written, answer))
        _, calls = read_turn(toolbox, _turn("", written), Policy())
        kept = {id(call): native for call, native in zip(written, answer, strict=True)}
        return [kept.get(id(call)) or call.as_dict() for call in calls]
    if not isinstance(answer, str):
        return answer
    plan, calls = read_turn(toolbox, _turn(answer), Policy(), executor.messages)
    if plan.answer is not None or _fits(answer, executor.response_model):
        return answer
    return [
        {**call.as_dict(), _FOUND_IN: (answer, place)}
        for place, call in enumerate(calls or [Call("unreadable_call", {})])
    ]


def _turn(text: str, calls: Iterable[Call] = ()) -> Turn:
    return Turn({"role": "assistant", "content": text}, list(calls), provider="chat")


def _fits(text: str, model: Any) -> bool:
    try:
        return model is not None and validate_structured_output(text, model) is not None
    except ToolmendError:
        return False


def run_for_agent(original: Callable[..., Any], executor: Any, tool_call: Any) -> Any:
    tools = executor._tool_name_mapping
    owners = {"agent": executor.agent, "task": executor.task, "crew": executor.crew}
    call = _NativeCall(tool_call, tools.values(), tools, **owners)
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
    tools = executor._tool_name_mapping
    catalogue = catalogue_of(tools.values(), tools)
    resolved = list(tool_calls)
    for index, call in enumerate(tool_calls):
        if entry := catalogue.find(_as_written(call).name):
            resolved[index] = _call("", entry.key, {})
    return original(executor, resolved)


def for_history(original: Callable[..., Any], tool_call: Any) -> Any:
    """Many servers reject a conversation in which a call's arguments are not a JSON object."""
    info = original(tool_call)
    if not info or not isinstance(text := info[2], str) or as_object(text) is not None:
        return info
    try:
        arguments = read_arguments(text, cut_off=True).value
    except ParseError:
        arguments = {"INVALID_JSON": text}
    return *info[:2], json.dumps(arguments)


def _as_written(call: Any) -> Call:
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


def _call(call_id: str, name: str, arguments: Any) -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
