"""What `LLM.stream` yields."""

from dataclasses import dataclass, field
from typing import Any

from toolmend._core import ToolResult
from toolmend.events import Event
from toolmend.llm._results import RunResult


@dataclass(kw_only=True)
class StreamEvent(Event):
    """Base of what `LLM.stream` yields. These go to the stream's reader alone, not to the bus."""


@dataclass(kw_only=True)
class TextEvent(StreamEvent):
    """The next piece of a reply's `text`."""

    type = "text"
    text: str


@dataclass(kw_only=True)
class PartialCallEvent(StreamEvent):
    """A call that is still being written. `arguments` is an unchecked preview: only show it.

    `index` counts the calls of one reply. `tool_call_id` is None if the server has sent none.
    """

    type = "partial_call"
    index: int
    tool_call_id: str | None
    tool_name: str
    arguments: dict[str, Any]


@dataclass(kw_only=True)
class CheckedCallEvent(StreamEvent):
    """A whole call with its mended `arguments`. No call of its reply has run yet."""

    type = "checked_call"
    tool_call_id: str
    tool_name: str
    arguments: dict[str, Any]


@dataclass(kw_only=True)
class ToolResultEvent(StreamEvent):
    """The `result` of a call or its refusal. `messages` is the history with its reply's results."""

    type = "tool_result"
    result: ToolResult
    messages: list[dict[str, Any]] = field(repr=False)

    def _shown(self) -> dict[str, Any]:
        shown = super()._shown()
        del shown["messages"]
        return shown | {"result": _picked(self.result, "id tool_name arguments ok text")}


@dataclass(kw_only=True)
class PartialAnswerEvent(StreamEvent):
    """An unchecked preview of a typed answer, as dicts and lists."""

    type = "partial_answer"
    value: Any


@dataclass(kw_only=True)
class RunFinishedEvent(StreamEvent):
    """The last event. `result` is what `run` would have returned."""

    type = "run_finished"
    result: RunResult[Any]

    def _shown(self) -> dict[str, Any]:
        pending = [_picked(call, "id tool_name arguments") for call in self.result.pending]
        result = _picked(self.result, "answer usage steps finish_reason")
        return super()._shown() | {"result": result | {"pending": pending}}


def _picked(owner: object, names: str) -> dict[str, Any]:
    """JSON may go to a browser, so it holds no raw exception, context or system prompt."""
    return {name: getattr(owner, name) for name in names.split()}
