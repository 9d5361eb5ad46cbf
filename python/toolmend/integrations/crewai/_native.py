"""The native route. Each call is checked and mended here, and then run by CrewAI as its own."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from crewai.tools.tool_failure import handle_tool_failure
from crewai.utilities import agent_utils

from toolmend.errors import ParseError, ToolmendError
from toolmend.integrations.crewai._usage import ToolUsage
from toolmend.llm._exchange import Reply, as_object, function_call
from toolmend.llm._recovery import recover_calls
from toolmend.parsing import read_arguments
from toolmend.parsing.replies import find_calls
from toolmend.parsing.replies._scan import scan
from toolmend.structured import validate_structured_output
from toolmend.usage import catalogue_of

# A call that was written as text keeps its reply, and its place among that reply's calls.
_FOUND_IN = "toolmend_found_in"
_TAG = re.compile(r"<[^<>\s]{1,40}>")


class _NativeCall(ToolUsage):
    """Either `refusal` is the text for the model, or `mended` is the call to run."""

    def __init__(self, call: Any, tools: Iterable[Any], offered: Iterable[str], **owners: Any):
        asked, arguments = _written(call)
        super().__init__(
            tools=tools, action=SimpleNamespace(tool=asked, tool_input=arguments), **owners
        )
        self._offered_as = offered
        found_in: tuple[str, int] | None = call.get(_FOUND_IN) if isinstance(call, dict) else None
        reply, self._place = found_in or ("", 0)
        self.refusal: str | None = None
        self.mended = call
        if not (info := agent_utils.extract_tool_call_info(call)):
            return
        parsed = self.parse_tool_calling(reply)
        self.id, self.name = info[0], self._entry.key if self._entry else info[1]
        if not isinstance(parsed, Exception):
            self.mended = _call(self.id, self.name, parsed.arguments)
            return
        self.refusal = self._refused(parsed)
        self.arguments = arguments if isinstance(arguments, dict) else str(arguments)
        handle_tool_failure(
            self.last_failure,
            tool_name=self.name,
            tool_args=self.arguments,
            tool=self._entry and self._entry.given,
            **owners,
        )

    def _written(self, tool_string: str) -> tuple[str, Any]:
        if not tool_string:
            return super()._written(tool_string)
        found = find_calls(tool_string)[self._place]
        return found.name, found

    def noted(self, result: Any) -> Any:
        """The tool's result, with what the model should know of how it was called."""
        if not (self._entry and self._bound and isinstance(result, str)):
            return result
        is_answer = self._entry.given.result_as_answer
        return result if is_answer else self._with_notes(result, self._bound)


def find_written_calls(original: Callable[..., Any], *args: Any, **request: Any) -> Any:
    """Calls that a server left in the reply's text would become the task's final answer."""
    answer = original(*args, **request)
    executor: Any = request.get("executor_context")
    tools = getattr(executor, "_tool_name_mapping", None)
    if not (tools and request.get("tools") and isinstance(answer, str)):
        return answer
    # A model that makes a call stops there. One that writes on is quoting or recounting it.
    passages = scan(answer)
    if not passages or re.search(r"\w", _TAG.sub("", answer[passages[-1].end :])):
        return answer
    catalogue = catalogue_of(tools.values(), tools)
    reply = Reply({"content": answer}, finish_reason=None)
    try:
        recover_calls(reply, catalogue.find, lambda text: _fits(text, executor.response_model))
    except ParseError:
        reply.set_calls([function_call("unreadable_call", "{}")])
    calls = [{**call, _FOUND_IN: (answer, place)} for place, call in enumerate(reply.calls)]
    return calls or answer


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
        outcome = original(executor, call.mended)
        return {**outcome, "result": call.noted(outcome["result"])}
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
        outcome = original(call.mended, **step)
        if outcome.tool_message:
            outcome.result = outcome.tool_message["content"] = call.noted(outcome.result)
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
        if entry := catalogue.find(_written(call)[0]):
            resolved[index] = _call("", entry.key, {})
    return original(executor, resolved)


def for_history(original: Callable[..., Any], tool_call: Any) -> Any:
    """Many servers reject a conversation in which a call's arguments are not a JSON object."""
    info = original(tool_call)
    if not info or not isinstance(text := info[2], str):
        return info
    with suppress(RecursionError):
        if as_object(text) is not None:
            return info
    try:
        arguments = read_arguments(text, cut_off=True).value
    except ParseError:
        arguments = {"INVALID_JSON": text}
    return *info[:2], json.dumps(arguments)


def _written(call: Any) -> tuple[str, Any]:
    """The name and arguments of any provider's call, before CrewAI sanitises them."""
    function = _first(call, "function", "function_call") or call
    return _first(function, "name") or "", _first(function, "arguments", "args", "input")


def _first(holder: Any, *names: str) -> Any:
    values = (
        holder.get(n) if isinstance(holder, dict) else getattr(holder, n, None) for n in names
    )
    return next((value for value in values if value is not None), None)


def _call(call_id: str, name: str, arguments: Any) -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
