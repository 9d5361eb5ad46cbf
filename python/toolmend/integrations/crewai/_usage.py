"""toolmend's `ToolUsage` as a subclass of CrewAI's, with its classes, events and telemetry."""

import json
from contextlib import suppress
from dataclasses import replace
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
from toolmend._mend import PlannedCall
from toolmend._run import ToolResult
from toolmend._tools import Catalogue, Tool, unwrap_tool
from toolmend._wire import Call
from toolmend.integrations.crewai._text import WrittenAction
from toolmend.integrations.crewai._toolbox import CallTool, OwnTool
from toolmend.usage import NO_CALL, Entry

# Past this many characters, the catalogue is not repeated to the model or copied into events.
MAX_CATALOGUE_TEXT = 4_000

_CrewToolUsage: Any = tool_usage.ToolUsage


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
        """The reply decides, not what CrewAI's parser has made of it."""
        action = self.action
        if isinstance(action, WrittenAction) or _was_parsed(action):
            if refusal := getattr(action, "refusal", None):
                raise errors.ParseError(refusal, "ambiguous", 0)
            self._ending = getattr(action, "ending", None) or self._ending
            try:
                return self._read_first_call(getattr(action, "reply", action.text))
            except errors.ParseError as error:
                if str(error) == NO_CALL:
                    raise errors.UnknownToolError(NO_CALL, "") from None
                raise
        return super()._read_call(tool_string)

    def _plan(self, call: Call) -> PlannedCall:
        """The call as hooks will see it."""
        if not isinstance(call.name, str) or (entry := self._entries.find(call.name)) is None:
            return super()._plan(call)
        tool = unwrap_tool(entry.given)
        if isinstance(tool, CallTool) and tool.toolbox is not None:
            inner = self._plan_in(tool.toolbox._catalogue, replace(call, name=tool.target))
            if inner.error:
                return PlannedCall(call, entry.tool.name, inner.state, entry.tool)
            mended = {
                "name": inner.tool_name,
                "arguments": json.dumps(inner.arguments, ensure_ascii=False),
            }
            call = Call(call.name, mended, call.id)
        elif isinstance(tool, OwnTool) and tool.toolbox is not None:
            return self._plan_with(tool.toolbox[tool.target].schema, entry, call)
        planned = super()._plan(call)
        if isinstance(planned.error, errors.ArgumentsError) and _has_before_hooks():
            # A hook may supply a required argument. The call is validated again after it.
            schema = entry.tool.schema
            relaxed = self._plan_with({**schema, "required": []}, entry, call)
            if relaxed.arguments is not None and set(schema.get("required", ())) - {
                *relaxed.arguments
            }:
                return relaxed
        return planned

    def _plan_with(self, schema: dict[str, Any], entry: Entry, call: Call) -> PlannedCall:
        """Against another schema. As its tool is a stand-in, `use` binds the call again."""
        stand_in = Tool(entry.tool.name, "", schema, entry.tool.function, **entry.tool.options)
        return self._plan_in(Catalogue([stand_in]), replace(call, name=stand_in.name))

    def _name_calling(self, entry: Entry) -> str:
        # CrewAI looks the name up again through its own sanitiser, which may not be ours.
        sanitize = string_utils.sanitize_tool_name
        return entry.key if sanitize(entry.key) == sanitize(entry.name) else entry.name

    def _check_tool_repeated_usage(self, calling: Any) -> bool:
        if repeated := super()._check_tool_repeated_usage(calling):
            self._telemetry.tool_repeated_usage(**self._telemetry_fields(calling))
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
            self._report_error(tool_calling)
        elif not from_cache:
            self._telemetry.tool_usage(**self._telemetry_fields(tool_calling))

    def on_tool_error(self, tool: Any, tool_calling: Any, e: BaseException) -> None:
        for base in (usage.ToolUsage, _CrewToolUsage):
            base.on_tool_error(self, tool, tool_calling, e)
        self._report_error(tool_calling)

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

    def _report_error(self, calling: Any) -> None:
        self._telemetry.tool_usage_error(llm=self.function_calling_llm, tool_name=calling.tool_name)

    def _telemetry_fields(self, calling: Any) -> dict[str, Any]:
        return {"llm": self.function_calling_llm, "tool_name": calling.tool_name, "attempts": 1}


def _was_parsed(action: Any) -> bool:
    """Whether CrewAI's parser made this action of its text, as it does without `install()`."""
    if not isinstance(action, parser.AgentAction):
        return False
    with suppress(parser.OutputParserError):
        read = parser.parse(action.text)
        return (getattr(read, "tool", None), getattr(read, "tool_input", None)) == (
            action.tool,
            action.tool_input,
        )
    return not action.tool


def _has_before_hooks() -> bool:
    return bool(get_before_tool_call_hooks() or get_scoped_hooks(InterceptionPoint.PRE_TOOL_CALL))
