"""The first half of `ToolUsage`: from what the model wrote to a checked call, or a refusal."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, ClassVar

from toolmend import events
from toolmend._calling import InstructorToolCalling, ToolCalling
from toolmend._schema import BoundCall, bind
from toolmend.errors import ParseError, ToolmendError, ToolUsageError, UnknownToolError
from toolmend.parsing import parse_arguments
from toolmend.parsing.replies import find_calls, first_action
from toolmend.usage._catalogue import Catalogue, Entry, catalogue_of
from toolmend.usage._restating import restate

UNSET: Any = object()

# Callers of CrewAI's class match on these words.
_NOT_A_DICTIONARY = "Tool input must be a valid dictionary in JSON or Python literal format."
NO_CALL = (
    'No tool call was found. Write "Action:" with the name of a tool, then on the next line '
    '"Action Input:" with a JSON object.'
)


class CallReader:
    """Only `tools` is required. The task, agent, action and handler are duck-typed."""

    _error_class: ClassVar[type[ToolUsageError]] = ToolUsageError
    _calling_class: ClassVar[type[Any]] = ToolCalling
    _restated_class: ClassVar[type[Any]] = InstructorToolCalling
    _max_parsing_attempts = 3
    _offered_as: Iterable[str] | None = None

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
        self.last_raw_result: Any = UNSET
        self.last_failure: Any = None
        # What parsing returned and learnt, for when `use` is handed the same object.
        self._parsed: Any = None
        self._entry: Entry | None = None
        self._bound: BoundCall | None = None
        self._calls_skipped = 0

    @cached_property
    def tools_description(self) -> str:
        return self._catalogue.description

    @cached_property
    def tools_names(self) -> str:
        return self._catalogue.names

    @cached_property
    def _catalogue(self) -> Catalogue:
        return catalogue_of(self.tools, self._offered_as)

    def _resolve(self, asked: str) -> Entry:
        """Looks at the list of tools anew, as it may have changed since the last call."""
        vars(self).pop("_catalogue", None)
        return self._catalogue.resolve(asked)

    def parse_tool_calling(self, tool_string: str) -> ToolCalling | ToolUsageError:
        """The call in `action`, or else the first in `tool_string`. A refusal is returned."""
        return self._tool_calling(tool_string or "")

    def _tool_calling(self, tool_string: str) -> ToolCalling | ToolUsageError:
        self._entry, self._bound, self._calls_skipped = None, None, 0
        parsed: ToolCalling | ToolUsageError
        try:
            parsed = self._original_tool_calling(tool_string)
        except Exception as error:
            parsed = self._error_class(self._count_error(str(error)))
            parsed.__cause__ = error
        if self._bound and self._bound.repairs:
            repairs = dict.fromkeys(repair.name for repair in self._bound.repairs)
            self._say(f"Repaired the call of {self._bound.tool.name}: {', '.join(repairs)}")
        self._parsed = parsed
        return parsed

    def _original_tool_calling(self, tool_string: str) -> ToolCalling:
        asked, arguments, entry = "", tool_string, None
        try:
            asked, arguments = self._written(tool_string)
            entry = self._entry = self._resolve(asked)
            self._bound = self._bind_written(entry, arguments, asked, tool_string)
            return self._calling(self._calling_class, entry, self._bound)
        except ToolmendError as error:
            # A second model may put words into the form of a call. It may not settle what is cut
            # off or ambiguous, choose between names, or change arguments until they fit.
            formless = isinstance(error, ParseError) and error.kind == "no_object"
            if formless and self.function_calling_llm is not None:
                text = f"{asked}: {arguments}" if entry and not tool_string else tool_string
                llm, attempts = self.function_calling_llm, self._max_parsing_attempts
                if restated := restate(llm, text, self._catalogue, entry, self._bind, attempts):
                    self._bound = restated[1]
                    return self._calling(self._restated_class, *restated)
            self._on_refusal(asked, arguments, error)
            raise

    def _written(self, tool_string: str) -> tuple[str, Any]:
        """The name and arguments as the model wrote them."""
        if isinstance(getattr(self.action, "tool", UNSET), str | None):
            return self.action.tool, getattr(self.action, "tool_input", None)
        try:
            calls = find_calls(tool_string)
        except ParseError as error:
            if error.kind == "no_object" and (action := first_action(tool_string)):
                return action.name, action.input
            raise
        if not calls:
            raise ParseError(NO_CALL, "no_object", 0)
        self._calls_skipped = len(calls) - 1
        return calls[0].name, calls[0]

    def _bind_written(self, entry: Entry, arguments: Any, asked: str, reply: str) -> BoundCall:
        return self._bind(entry, arguments, asked, reply)

    def _bind(
        self, entry: Entry, arguments: Any, asked: str | None = None, reply: str = ""
    ) -> BoundCall:
        return bind(
            entry.tool,
            arguments,
            asked=None if asked == entry.key else asked,
            reply=reply,
            drop_undeclared=True,
            resolve=lambda name: self._catalogue.resolve(name).name,
        )

    def _calling(self, kind: type[ToolCalling], entry: Entry, bound: BoundCall) -> ToolCalling:
        return kind(tool_name=entry.name, arguments=bound.arguments)

    def _select_tool(self, tool_name: str) -> Any:
        try:
            return self._resolve(tool_name).given
        except UnknownToolError as error:
            self._on_refusal(tool_name, {}, error)
            raise

    def _validate_tool_input(self, tool_input: str | None) -> dict[str, Any]:
        if tool_input is None:
            return {}
        try:
            if not isinstance(tool_input, str) or not tool_input.strip():
                raise ParseError("It is blank, or not text.", "no_object", 0)
            return parse_arguments(tool_input)
        except ParseError as cause:
            error = ParseError(f"{_NOT_A_DICTIONARY} {cause}", cause.kind, cause.offset)
            self._on_refusal(getattr(self.action, "tool", ""), tool_input, error)
            raise error from None

    def _render(self) -> str:
        return "\n--\n".join(entry.description for entry in self._catalogue.entries.values())

    def _count_error(self, message: str) -> str:
        if hasattr(self.task, "increment_tools_errors"):
            self.task.increment_tools_errors()
        self._say(message)
        return message

    def _say(self, message: str) -> None:
        if getattr(self.agent, "verbose", False):
            # A model's text must not steer the terminal.
            print("".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in message))

    def _on_refusal(self, asked: str, arguments: Any, error: ToolmendError) -> None:
        unknown = isinstance(error, UnknownToolError)
        self._emit(
            events.ToolSelectionErrorEvent if unknown else events.ToolValidateInputErrorEvent,
            tool_name=self._entry.name if self._entry and not unknown else asked,
            tool_args=getattr(arguments, "arguments", arguments) or {},
            asked=asked,
            error=error,
        )

    def _emit(self, event_class: type[events.ToolUsageEvent], **fields: Any) -> None:
        if events.event_bus.listens(event_class):
            events.event_bus.emit(self, event_class(**self._attribution(), **fields))

    def _attribution(self) -> dict[str, Any]:
        agent, task = self.agent, self.task
        return {
            "agent_id": str(agent.id) if hasattr(agent, "id") else None,
            "agent_key": getattr(agent, "key", None),
            "agent_role": getattr(agent, "role", None),
            "task_id": str(task.id) if hasattr(task, "id") else None,
            "task_name": getattr(task, "name", None) or getattr(task, "description", None),
        }
