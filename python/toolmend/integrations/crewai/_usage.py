"""The text (ReAct) route: toolmend's `ToolUsage` as CrewAI's, with its events and telemetry."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any

from crewai.agents import parser
from crewai.events.event_bus import crewai_event_bus
from crewai.events.types import tool_usage_events as events
from crewai.hooks import get_before_tool_call_hooks
from crewai.hooks.dispatch import InterceptionPoint, get_scoped_hooks
from crewai.tools import tool_calling, tool_usage
from crewai.tools.tool_failure import ToolFailure
from crewai.utilities import string_utils
from crewai.utilities.i18n import I18N_DEFAULT

from toolmend import errors, usage
from toolmend._bind import Ending
from toolmend._mend import PlannedCall
from toolmend._run import ToolResult
from toolmend._tools import Catalogue, Tool
from toolmend._wire import Call
from toolmend.integrations.crewai._toolbox import locate_call
from toolmend.usage import NO_CALL, Entry, load_entries

# Past this many characters, the catalogue is not repeated to the model or copied into events.
MAX_CATALOGUE_TEXT = 4_000

_CrewToolUsage: Any = tool_usage.ToolUsage


@dataclass
class WrittenAction(parser.AgentAction):
    """An action with the whole reply that it stands in, which decides whether it is meant."""

    reply: str = ""
    ending: Ending | None = None
    refusal: str | None = None
    """Why it may not run, where that took the history to see."""


class ToolUsageError(errors.ToolUsageError, tool_usage.ToolUsageError):  # type: ignore[override]
    """A refusal that CrewAI takes for its own."""

    def __init__(self, message: str) -> None:
        Exception.__init__(self, message)


class ToolUsage(usage.ToolUsage, _CrewToolUsage):  # type: ignore[misc]
    """Stands wherever `crewai.tools.tool_usage.ToolUsage` does."""

    _error_class = ToolUsageError
    _calling_class = tool_calling.ToolCalling
    _restated_class = tool_calling.InstructorToolCalling
    _failure_class = ToolFailure
    _repeat_message = I18N_DEFAULT.errors("task_repeated_usage")
    _parallel = False

    @wraps(usage.ToolUsage.__init__, assigned=())  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # Without tools, because CrewAI's constructor would render them all.
        _CrewToolUsage.__init__(self, None, [], None, None)
        del self.tools_description, self.tools_names
        super().__init__(*args, **kwargs)

    def _tool_calling(self, tool_string: str) -> Any:
        parsed = super()._tool_calling(tool_string)
        if isinstance(parsed, Exception):
            self._telemetry.tool_usage_error(llm=self.function_calling_llm)
        return parsed

    def _read_call(self, tool_string: str) -> Call:
        """Reads the reply itself, not what CrewAI's parser has made of it."""
        action = self.action
        if isinstance(action, WrittenAction):
            if action.refusal:
                raise errors.ParseError(action.refusal, "ambiguous", 0)
            reply, self._ending = action.reply, action.ending or self._ending
        elif _was_parsed(action):
            reply = action.text
        else:
            return super()._read_call(tool_string)
        return self._read_first_call(reply, errors.UnknownToolError(NO_CALL, ""))

    def _plan(self, call: Call) -> PlannedCall:
        """Plans the call as hooks will see it. Unless its tool is the entry's, `use` binds anew."""
        catalogue, meant = locate_call(self._entries, call)
        planned = self._plan_in(catalogue, meant)
        if meant is not call:
            if planned.wrapper and planned.bound:
                text = json.dumps(planned.arguments, ensure_ascii=False)
                planned.arguments = {"name": planned.tool_name, "arguments": text}
            planned.call, planned.tool_name = call, self._entries.resolve(call.name).tool.name
            return planned
        hooks = get_before_tool_call_hooks() or get_scoped_hooks(InterceptionPoint.PRE_TOOL_CALL)
        if hooks and isinstance(planned.error, errors.ArgumentsError) and (tool := planned.tool):
            # A hook may supply a required argument. The call is validated again after it.
            schema = {**tool.schema, "required": []}
            lenient = Tool(tool.name, "", schema, tool.function, **tool.options)
            relaxed = self._plan_in(Catalogue([lenient]), replace(call, name=tool.name))
            if relaxed.bound and {*tool.schema.get("required", ())} - {*relaxed.bound.arguments}:
                return relaxed
        return planned

    def _name_calling(self, entry: Entry) -> str:
        # CrewAI looks the name up again through its own sanitiser, which may not be ours.
        sanitize = string_utils.sanitize_tool_name
        return entry.key if sanitize(entry.key) == sanitize(entry.name) else entry.name

    def _check_tool_repeated_usage(self, calling: Any) -> bool:
        if repeated := super()._check_tool_repeated_usage(calling):
            self._count(self._telemetry.tool_repeated_usage, calling, attempts=1)
        return repeated

    def _add_notes(self, result: ToolResult) -> str:
        # CrewAI reads all that follows this prefix as the image's data.
        is_image = isinstance(result.output, str) and result.output.startswith("VISION_IMAGE:")
        return str(result.output) if is_image else super()._add_notes(result)

    def _format_result(self, result: Any) -> str:
        text = super()._format_result(result)
        if self._should_remember_format() and self._catalogue_is_short():
            return str(self._remember_format(text))
        return text

    def _catalogue_is_short(self) -> bool:
        room = MAX_CATALOGUE_TEXT
        return all((room := room - len(e.description)) > 0 for e in self._entries.values())

    def _on_tool_use_started(self, tool: Any, tool_calling: Any) -> None:
        super()._on_tool_use_started(tool, tool_calling)
        self._emit_to_crew(
            events.ToolUsageStartedEvent,
            tool_name=tool_calling.tool_name,
            tool_args=json.dumps(tool_calling.arguments, ensure_ascii=False, default=repr),
            tool_class=tool_calling.tool_name,
            run_attempts=1,
        )

    def on_tool_use_finished(
        self, tool: Any, tool_calling: Any, from_cache: bool, started_at: float, result: Any
    ) -> None:
        for base in (usage.ToolUsage, _CrewToolUsage):
            base.on_tool_use_finished(self, tool, tool_calling, from_cache, started_at, result)
        if self.last_failure and self.last_failure.reason == "usage_limit":
            self._count(self._telemetry.tool_usage_error, tool_calling)
        elif not from_cache:
            self._count(self._telemetry.tool_usage, tool_calling, attempts=1)

    def on_tool_error(self, tool: Any, tool_calling: Any, e: BaseException) -> None:
        for base in (usage.ToolUsage, _CrewToolUsage):
            base.on_tool_error(self, tool, tool_calling, e)
        self._count(self._telemetry.tool_usage_error, tool_calling)

    def _on_refusal(self, planned: PlannedCall) -> None:
        super()._on_refusal(planned)
        asked, arguments, error = planned.call.name, planned.call.arguments, planned.error
        name = asked if isinstance(asked, str) else ""
        if not isinstance(error, errors.UnknownToolError):
            self._emit_to_crew(
                events.ToolValidateInputErrorEvent,
                tool_name=name,
                tool_args=str(getattr(arguments, "arguments", arguments)),
                tool_class=ToolUsage.__name__,
                error=str(error),
            )
            return
        # Listeners tell the two cases apart by these words of CrewAI's.
        case = "don't exist" if name else "forgot the Action name"
        short = self._catalogue_is_short()
        self._emit_to_crew(
            events.ToolSelectionErrorEvent,
            tool_name=name,
            tool_args={},
            tool_class=self.tools_description if short else ", ".join(error.suggestions),
            error=f"{error} ({case})",
        )

    def _emit_to_crew(self, event_class: type[events.ToolUsageEvent], **fields: Any) -> None:
        known = {k: v for k, v in self._labels.items() if isinstance(v, str) and k != "run_id"}
        crewai_event_bus.emit(self, event_class(**known, **fields, agent=self.agent))

    def _count(self, report: Callable[..., None], calling: Any, **fields: int) -> None:
        """Tells CrewAI's telemetry of a call, as CrewAI's own class does."""
        report(llm=self.function_calling_llm, tool_name=calling.tool_name, **fields)


def execute_action(
    original: Callable[..., Any], agent_action: Any, tools: list[Any], *args: Any, **kwargs: Any
) -> Any:
    """Puts the tool that will run last, since of those that sanitise alike hooks see the last."""
    entries = load_entries(tools)
    if entries.has_namesakes and (entry := entries.find(agent_action.tool)):
        tools = [*tools, entry.given]
    return original(agent_action, tools, *args, **kwargs)


def check_planned_tool(
    original: Callable[..., None], executor: Any, todo: Any, tool_calls_made: list[str]
) -> None:
    """Adds the resolved names, since a step is run again unless its planned tool was called."""
    meant = map(load_entries(executor.tools).find, tool_calls_made)
    original(executor, todo, [*tool_calls_made, *(entry.name for entry in meant if entry)])


def _was_parsed(action: object) -> bool:
    """Whether CrewAI's parser made this action of its text, as it does without `install()`."""
    if not isinstance(action, parser.AgentAction):
        return False
    try:
        read = vars(parser.parse(action.text))
    except parser.OutputParserError:
        return not action.tool
    return (read.get("tool"), read.get("tool_input")) == (action.tool, action.tool_input)
