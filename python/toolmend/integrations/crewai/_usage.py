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
from toolmend._core import Tool
from toolmend._schema import BoundCall
from toolmend.integrations.crewai._toolbox import AS_WRITTEN, CallTool
from toolmend.parsing import read_arguments
from toolmend.parsing.replies import first_action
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

    def _written(self, tool_string: str) -> tuple[str, Any]:
        """Without `install()`, CrewAI's parser has rewritten the input: go back to the reply."""
        asked, arguments = super()._written(tool_string)
        if isinstance(self.action, parser.AgentAction):
            if not asked:
                raise errors.UnknownToolError(NO_CALL, "")
            written = first_action(self.action.text)
            if written and written.input != arguments:
                with suppress(parser.OutputParserError):
                    if getattr(parser.parse(self.action.text), "tool_input", None) == arguments:
                        return written.name, written.input
        return asked, arguments

    def _bind_written(self, entry: Entry, arguments: Any, asked: str, reply: str) -> BoundCall:
        """The call as hooks will see it."""
        if isinstance(tool := getattr(entry.given, "_original_tool", entry.given), CallTool):
            if isinstance(arguments, str):
                # With braces missing, the inner call may have lost arguments.
                read_arguments(arguments, cut_off=True)
            bound = self._bind(_with_schema(entry, AS_WRITTEN), arguments, asked, reply)
            return replace(bound, arguments=tool.as_it_will_run(**bound.arguments))
        try:
            return self._bind(entry, arguments, asked, reply)
        except errors.ArgumentsError:
            if get_before_tool_call_hooks() or get_scoped_hooks(InterceptionPoint.PRE_TOOL_CALL):
                # A hook may supply a required argument. The call is validated again after it.
                relaxed = _with_schema(entry, {**entry.tool.schema, "required": []})
                with suppress(errors.ToolmendError):
                    bound = self._bind(relaxed, arguments, asked, reply)
                    if set(entry.tool.schema.get("required", ())) - bound.arguments.keys():
                        return bound
            raise

    def _calling(self, kind: type[Any], entry: Entry, bound: BoundCall) -> Any:
        # CrewAI looks the name up again through its own sanitiser, which may not be ours.
        sanitize = string_utils.sanitize_tool_name
        name = entry.key if sanitize(entry.key) == sanitize(entry.name) else entry.name
        return kind(tool_name=name, arguments=bound.arguments)

    def _check_tool_repeated_usage(self, calling: Any) -> bool:
        if repeated := super()._check_tool_repeated_usage(calling):
            self._telemetry.tool_repeated_usage(**self._telemetry_fields(calling))
        return repeated

    def _with_notes(self, text: str, bound: BoundCall) -> str:
        # CrewAI reads all that follows this prefix as the image's data.
        return text if text.startswith("VISION_IMAGE:") else super()._with_notes(text, bound)

    def _format_result(self, result: Any) -> str:
        text = super()._format_result(result)
        if self._should_remember_format() and self._catalogue_is_short():
            return str(self._remember_format(text))
        return text

    def _catalogue_is_short(self) -> bool:
        room = MAX_CATALOGUE_TEXT
        return all(
            (room := room - len(e.description)) > 0 for e in self._catalogue.entries.values()
        )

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

    def _on_refusal(self, asked: str, arguments: Any, error: errors.ToolmendError) -> None:
        super()._on_refusal(asked, arguments, error)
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
        known = {key: value for key, value in self._attribution().items() if isinstance(value, str)}
        crewai_event_bus.emit(self, event_class(**known, **fields, agent=self.agent))

    def _report_error(self, calling: Any) -> None:
        self._telemetry.tool_usage_error(llm=self.function_calling_llm, tool_name=calling.tool_name)

    def _telemetry_fields(self, calling: Any) -> dict[str, Any]:
        return {"llm": self.function_calling_llm, "tool_name": calling.tool_name, "attempts": 1}


def _with_schema(entry: Entry, schema: dict[str, Any]) -> Entry:
    return replace(entry, given=Tool(entry.name, "", schema, entry.tool.function))
