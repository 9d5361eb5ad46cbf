"""`ToolUsage`: the toolbox's plan and executor, with CrewAI's cache, limits and records around."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from typing import Any, ClassVar

from toolmend._bind import DropUndeclared, Ending, copied, is_cut_off
from toolmend._calling import InstructorToolCalling, ToolCalling
from toolmend._lazy import cached_property
from toolmend._mend import PlannedCall, Refused, Retry, plan_call, read_text_calls
from toolmend._run import CallEvents, Context, ToolResult, label_run
from toolmend._steps import Steps, adrive, drive, either
from toolmend._tools import Catalogue, ForeignTool, ToolFailedError
from toolmend._wire import Call, Json, make_unfinished_error
from toolmend.errors import ParseError, ToolmendError, ToolUsageError, UnknownToolError
from toolmend.events import event_bus
from toolmend.parsing import parse_arguments
from toolmend.toolbox import Toolbox
from toolmend.usage import _records as records
from toolmend.usage._entries import Entries, Entry, load_entries, read_name
from toolmend.usage._restating import restate

NO_CALL = (
    'No tool call was found. Write "Action:" with the name of a tool, then on the next line '
    '"Action Input:" with a JSON object.'
)
# Callers of CrewAI's class match on these words.
_NOT_A_DICTIONARY = "Tool input must be a valid dictionary in JSON or Python literal format."
_ONLY_FIRST = "Only the first call was run. Send the others one at a time."
_DELEGATING_TOOLS = ("delegate_work_to_coworker", "ask_question_to_coworker")
_UNSET: Any = object()
_DEFAULTS = Toolbox(())


@dataclass(frozen=True)
class ToolFailure:
    """Why the last call failed: `exception`, `usage_limit`, `unknown_tool` or `invalid_input`."""

    message: str
    reason: str
    code: str | None = None
    retryable: bool = False
    details: Json = field(default_factory=dict)


class ToolUsage:
    """Reads one tool call and runs it at most once, behind the interface of CrewAI's class.

    Only `tools` is required. The other objects are duck-typed, and what they lack is skipped.

    Args:
        tools_handler: Holds the cache and the last call.
        tools: A `Toolbox`, or what one takes.
        task: Counts uses, errors and delegations.
        function_calling_llm: A second model, which may restate a call that has no arguments object.
        agent: Its `tools_results` gains each result.
        action: Its `tool` and `tool_input` are the call. Without it, the text is read.
        drop_undeclared: True drops undeclared commentary and nulls, and "all" any undeclared
            argument, as CrewAI does. With False they refuse the call.
        ending: What the provider said of the reply: "complete" or "cut_off".
    """

    drop_undeclared: DropUndeclared = True

    _error_class: ClassVar[type[ToolUsageError]] = ToolUsageError
    _calling_class: ClassVar[type[Any]] = ToolCalling
    _restated_class: ClassVar[type[Any]] = InstructorToolCalling
    _failure_class: ClassVar[type[Any]] = ToolFailure
    _repeat_message = "That is the same call as the last one. Use its result, or call differently."
    _offered_as: Iterable[str] | None = None
    _check_usage_limit = staticmethod(records.check_usage_limit)

    # What parsing returned and learnt, for when `use` is handed the same object.
    _parsed: Any = None
    _planned: PlannedCall | None = None
    _has_more_calls = False
    _result: ToolResult | None = None

    def __init__(
        self,
        tools_handler: Any = None,
        tools: Iterable[Any] | None = None,
        task: Any = None,
        function_calling_llm: Any = None,
        agent: Any = None,
        action: Any = None,
        fingerprint_context: dict[str, str] | None = None,
        crew: Any = None,
        *,
        drop_undeclared: DropUndeclared | None = None,
        ending: Ending | None = None,
    ) -> None:
        if tools is None:
            raise TypeError("ToolUsage needs its tools: ToolUsage(tools=[...])")
        self.tools_handler = tools_handler
        self.tools = tools if hasattr(tools, "__len__") else list(tools)
        self.task = task
        self.function_calling_llm = function_calling_llm
        self.agent = agent
        self.action = action
        self.fingerprint_context = fingerprint_context or {}
        self.crew = crew
        self.last_raw_result: Any = _UNSET
        self.last_failure: Any = None
        drop = self.drop_undeclared if drop_undeclared is None else drop_undeclared
        self._ending = ending
        toolbox = tools if isinstance(tools, Toolbox) else _DEFAULTS
        self._policy = toolbox._policy.adjust(drop, None)
        self._runner = toolbox._runner.start_run(self, None, {})

    @cached_property
    def tools_description(self) -> str:
        """The tools and their parameters, as text for a prompt."""
        return "\n".join(entry.description for entry in self._entries.values())

    @cached_property
    def tools_names(self) -> str:
        """The tools' names, joined by commas."""
        return ", ".join(entry.key for entry in self._entries.values())

    def parse_tool_calling(self, tool_string: str) -> ToolCalling | ToolUsageError:
        """Returns the call in `action`, or else the first in `tool_string`, or a refusal."""
        return self._tool_calling(tool_string or "")

    def use(
        self, calling: ToolCalling | Exception, tool_string: str = "", *, context: Context = None
    ) -> str:
        """Runs the call. The result is text for the model, whatever went wrong."""
        return drive(self._use(calling, context))

    async def ause(
        self, calling: ToolCalling | Exception, tool_string: str = "", *, context: Context = None
    ) -> str:
        """`use` without blocking the event loop."""
        return await adrive(self._use(calling, context))

    def get_last_raw_result(self, fallback: Any) -> Any:
        """Returns the tool's output before it became text, or `fallback` if nothing has run."""
        return fallback if self.last_raw_result is _UNSET else self.last_raw_result

    def on_tool_error(self, tool: Any, tool_calling: ToolCalling, e: BaseException) -> None:
        """Emits the error event."""
        if event_bus.has_handlers:
            events, result = self._prepare_events(tool, tool_calling), self._result
            if result and result.error is e:
                self._runner.emit(events.make_ended(result))
            else:
                self._runner.emit(events.make_interrupted(e))

    def on_tool_use_finished(
        self, tool: Any, tool_calling: ToolCalling, from_cache: bool, started_at: float, result: Any
    ) -> None:
        """Emits the finished event. `started_at` is in seconds since 1970."""
        if event_bus.has_handlers:
            events = self._prepare_events(tool, tool_calling)
            events.started_at = datetime.fromtimestamp(started_at, timezone.utc)
            self._runner.emit(events.make_ended(ToolResult("", {}, result), from_cache=from_cache))

    def _on_tool_use_started(self, tool: Any, tool_calling: ToolCalling) -> None:
        if event_bus.has_handlers:
            self._runner.emit(self._prepare_events(tool, tool_calling).make_started())

    def _on_refusal(self, planned: PlannedCall) -> None:
        if event_bus.has_handlers:
            self._runner.emit(CallEvents(planned, self._labels).make_opening())

    # Reading

    @cached_property
    def _entries(self) -> Entries:
        return load_entries(self.tools, self._offered_as)

    def _reload_entries(self) -> Entries:
        """Looks at the tools anew, as a list or an MCP server's may have changed since."""
        vars(self).pop("_entries", None)
        return self._entries

    def _tool_calling(self, tool_string: str) -> ToolCalling | ToolUsageError:
        self._planned, self._has_more_calls = None, False
        try:
            self._parsed = self._original_tool_calling(tool_string)
        except Exception as error:
            self._parsed = self._error_class(self._count_error(str(error)))
            self._parsed.__cause__ = error
        return self._parsed  # type: ignore[no-any-return]

    def _original_tool_calling(self, tool_string: str) -> ToolCalling:
        entries, kind = self._reload_entries(), self._calling_class
        try:
            planned = self._plan(self._read_call(tool_string))
        except ToolmendError as error:
            planned = self._refuse(tool_string, error)
        # A second model may put words into the form of a call. It may not settle what is cut off
        # or ambiguous, choose between names, or change arguments until they fit.
        llm = self.function_calling_llm
        if llm is not None and getattr(planned.error, "kind", "") == "no_object":
            meant = entries.find(planned.tool_name)
            if meant and not tool_string:
                tool_string = f"{planned.call.name}: {planned.call.arguments}"
            if restated := restate(llm, tool_string, entries, meant, self._plan):
                planned, kind = restated, self._restated_class
        self._planned = planned
        if planned.error is not None:
            self._on_refusal(planned)
            raise planned.error
        if repairs := dict.fromkeys(repair.name for repair in planned.repairs):
            self._say(f"Repaired the call of {planned.tool_name}: {', '.join(repairs)}")
        name = self._name_calling(entries[planned.tool_name])
        return kind(tool_name=name, arguments=planned.arguments)  # type: ignore[no-any-return]

    def _read_call(self, tool_string: str) -> Call:
        if isinstance(getattr(self.action, "tool", _UNSET), str | None):
            arguments = getattr(self.action, "tool_input", None)
            fault = make_unfinished_error() if is_cut_off(self._ending) else None
            return Call(self.action.tool, arguments, fault=fault)
        return self._read_first_call(tool_string, ParseError(NO_CALL, "no_object", 0))

    def _read_first_call(self, text: str, if_none: ToolmendError) -> Call:
        catalogue = self._entries.catalogue
        calls, verdict = read_text_calls(catalogue, text, self._ending, self._policy)
        self._has_more_calls = len(calls) > 1
        if calls:
            return calls[0]
        if not (isinstance(verdict, Retry) and verdict.error):
            raise if_none
        if verdict.action and getattr(verdict.error, "kind", "") == "no_object":
            return Call(verdict.action.name, verdict.action.input)
        raise verdict.error

    def _plan(self, call: Call) -> PlannedCall:
        return self._plan_in(self._entries.catalogue, call)

    def _plan_in(self, catalogue: Catalogue, call: Call) -> PlannedCall:
        ending = self._ending if self._ending == "complete" else None
        return plan_call(catalogue, call, ending, self._policy)

    def _refuse(self, written: object, error: ToolmendError) -> PlannedCall:
        """Returns the refusal of a call that could not be planned."""
        asked, tool = getattr(self.action, "tool", ""), None
        if isinstance(error, UnknownToolError):
            asked = error.asked
        elif isinstance(asked, str):
            tool = self._entries.catalogue.find(asked)
        else:
            asked = ""
        return PlannedCall(Call(asked, written), tool.name if tool else asked, Refused(error), tool)

    def _name_calling(self, entry: Entry) -> str:
        return entry.name

    # CrewAI's private methods, which subclasses and its own tests call.

    def _select_tool(self, tool_name: str) -> Any:
        try:
            return self._reload_entries().resolve(tool_name).given
        except UnknownToolError as error:
            self._on_refusal(self._refuse({}, error))
            raise

    def _validate_tool_input(self, tool_input: str | None) -> Json:
        if tool_input is None:
            return {}
        try:
            if not isinstance(tool_input, str) or not tool_input.strip():
                raise ParseError("It is blank, or not text.", "no_object", 0)
            return parse_arguments(tool_input)
        except ParseError as cause:
            error = ParseError(f"{_NOT_A_DICTIONARY} {cause}", cause.kind, cause.offset)
            self._on_refusal(self._refuse(tool_input, error))
            raise error from None

    def _render(self) -> str:
        return "\n--\n".join(entry.description for entry in self._entries.values())

    # Running

    def _use(self, calling: ToolCalling | Exception, context: Context) -> Steps[str]:
        """Has the runner run the call, unless CrewAI's cache or one of its limits comes first."""
        if isinstance(calling, Exception):
            if calling is not self._parsed:
                self._count_error(str(calling))
            return self._note_refusal(calling)
        self.last_failure = None
        planned = self._planned = self._check_again(calling)
        self._parsed = None  # The tool may change its arguments, so another use binds anew.
        if (bound := planned.bound) is None:
            self._on_refusal(planned)
            return self._count_error(self._note_refusal(planned.error))

        entry, runner = self._entries[planned.tool_name], self._runner.start_run(self, context, {})
        tool = entry.given
        runner.get_injected(bound.tool)
        calling = self._calling_class(tool_name=entry.key, arguments=copied(bound.arguments))
        if self._check_tool_repeated_usage(calling):
            self.last_raw_result = self._repeat_message
            return self._format_result(self._repeat_message)
        started_at, uses = time.time(), records.get_count(tool, "current_usage_count")
        self._on_tool_use_started(tool, calling)
        if message := self._check_usage_limit(tool, entry.key):
            text = self._format_result(self._fail(message, "usage_limit"))
            self.on_tool_use_finished(tool, calling, False, started_at, text)
            return text
        # The cache's key lacks the context, so it would give one user another's result.
        handler = None if bound.tool.injected else self.tools_handler
        if (cached := records.read_cache(handler, tool, calling)) is not None:
            limit = entry.tool.max_output or runner.limits.max_output
            result = ToolResult(entry.key, output=cached, max_output=limit)
            return self._deliver(tool, calling, result, started_at, from_cache=True)

        if entry.key in _DELEGATING_TOOLS and hasattr(self.task, "increment_delegations"):
            self.task.increment_delegations(bound.arguments.get("coworker"))
        if bound.tool.original is not None:
            config = records.read_fingerprints(self.agent, self.task)
            planned.state = replace(bound, tool=ForeignTool.configured(bound.tool, config))
        try:
            result = self._result = yield either(runner.invoke, runner.ainvoke, planned)
        except BaseException as interruption:
            self.on_tool_error(tool, calling, interruption)
            raise
        if uses is not None and tool.current_usage_count == uses:  # CrewAI's count their own.
            tool.current_usage_count += 1
        if isinstance(result.error, ToolFailedError):
            result.output = result.error.failure
        elif result.error is not None:
            return self._note_exception(tool, calling, result)
        records.write_cache(handler, tool, calling, result.output)
        return self._deliver(tool, calling, result, started_at, from_cache=False)

    def _check_again(self, calling: ToolCalling) -> PlannedCall:
        """Returns the parsed call, bound again only if a hook has edited it. Or else a new one."""
        planned, entries = self._planned, self._reload_entries()
        entry = entries.find(calling.tool_name or "")
        if calling is not self._parsed:
            self._has_more_calls = False
        elif planned and planned.bound and entry and planned.tool is entry.tool:
            planned.arguments = calling.arguments
            planned.check_edit(entries.catalogue, self._policy)
            return planned
        call = Call(calling.tool_name, calling.arguments)
        return plan_call(entries.catalogue, call, None, self._policy)

    def _note_exception(self, tool: Any, calling: ToolCalling, result: ToolResult) -> str:
        """Records a tool's exception, and returns its text, with the name that the model knows."""
        error: Any = result.error
        text = result.text.replace(f"`{result.tool_name}`", f"`{calling.tool_name}`", 1)
        self._fail(text, "exception", type(error).__name__)
        self.on_tool_error(tool, calling, error)
        return self._count_error(text)

    def _deliver(
        self,
        tool: Any,
        calling: ToolCalling,
        result: ToolResult,
        started_at: float,
        from_cache: bool,
    ) -> str:
        """Records an output, and returns it as text for the model."""
        name = calling.tool_name
        self.last_raw_result = shown = result.output
        try:
            if hasattr(type(shown), "as_agent_message"):
                self.last_failure, shown = shown, shown.as_agent_message()
            elif hasattr(tool, "format_output_for_agent"):
                formatted = tool.format_output_for_agent(shown)
                shown = formatted if isinstance(formatted, str) else shown
        except Exception as error:
            return self._note_exception(tool, calling, ToolResult(name, {}, error=error))
        if shown is not result.output:
            result = ToolResult(name, output=shown, max_output=result.max_output)
        text = self._format_result(self._add_notes(result))
        record: Json = {"tool_name": name, "tool_args": calling.arguments}
        if getattr(tool, "result_as_answer", False) is True and self.last_failure is None:
            # It goes to the user, whole, and without notes to the model.
            text = ToolResult(name, output=shown, max_output=None).text
            record["result_as_answer"] = True
        if hasattr(self.agent, "tools_results"):
            self.agent.tools_results.append({"result": text, **record})
        self.on_tool_use_finished(tool, calling, from_cache, started_at, text)
        return text

    def _add_notes(self, result: ToolResult) -> str:
        """Returns a result's text, with what the model must know of the reading of its call."""
        if self._has_more_calls:
            result.notes += (_ONLY_FIRST,)
        if bound := self._planned and self._planned.bound:
            result.dropped = bound.dropped
        return result.text

    def _format_result(self, result: Any) -> str:
        if records.get_count(self.task, "used_tools") is not None:
            self.task.used_tools += 1
        return str(result)

    def _check_tool_repeated_usage(self, calling: ToolCalling) -> bool:
        if (last := getattr(self.tools_handler, "last_used_tool", None)) is None:
            return False
        return (last.tool_name, last.arguments or {}) == (calling.tool_name, calling.arguments)

    # Reporting

    def _note_refusal(self, error: Any) -> str:
        unknown = any(isinstance(each, UnknownToolError) for each in (error, error.__cause__))
        return self._fail(str(error), "unknown_tool" if unknown else "invalid_input")

    def _fail(self, message: str, reason: str, code: str | None = None) -> str:
        self.last_failure = self._failure_class(message=message, reason=reason, code=code)
        self.last_raw_result = message
        return message

    def _count_error(self, message: str) -> str:
        if hasattr(self.task, "increment_tools_errors"):
            self.task.increment_tools_errors()
        self._say(message)
        return message

    def _say(self, message: str) -> None:
        if getattr(self.agent, "verbose", False):
            # A model's text must not steer the terminal.
            print("".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in message))

    @cached_property
    def _labels(self) -> Json:
        return label_run(records.read_attribution(self.agent, self.task))

    def _prepare_events(self, tool: Any, calling: ToolCalling) -> CallEvents:
        planned = self._planned or self._refuse({}, ToolUsageError())
        fields = {
            "tool_class": type(tool).__name__,
            "run_attempts": 1,
            "delegations": getattr(self.task, "delegations", None),
        }
        planned = replace(planned, tool_name=read_name(tool), approval_id=planned.id)
        events = CallEvents(planned, self._labels | fields)
        events.arguments = calling.arguments
        return events
