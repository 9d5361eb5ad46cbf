"""What happened to each call, for logs, metrics and user interfaces."""

import logging
import threading
import uuid
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from datetime import datetime, timezone
from enum import Enum
from inspect import isawaitable
from typing import Any, ClassVar, TypeVar, overload

from pydantic_core import to_jsonable_python

from toolmend._loops import start_or_run

logger = logging.getLogger("toolmend")


@dataclass(kw_only=True)
class Event:
    """Base of every event. `call_id` ties a model's reply to the tool calls it made."""

    type: ClassVar[str] = "event"
    timestamp: datetime = field(default_factory=lambda: datetime.now(timezone.utc))
    event_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    call_id: str | None = None
    task_id: str | None = None
    task_name: str | None = None
    agent_id: str | None = None
    agent_role: str | None = None

    def to_json(self) -> dict[str, Any]:
        """The event as a dict that `json.dumps` takes."""
        values = {each.name: _jsonable(getattr(self, each.name)) for each in fields(self)}
        return {"type": self.type, **values}


def _jsonable(value: object) -> Any:
    if isinstance(value, tuple):
        value = [item._asdict() if hasattr(item, "_asdict") else item for item in value]
    try:
        # Converting an iterator would use up a tool's output.
        if not isinstance(value, Iterator):
            return to_jsonable_python(value, fallback=str)
    except ValueError:
        pass
    return repr(value)


@dataclass(kw_only=True)
class ToolUsageEvent(Event):
    """Base of the tool events. `asked` is the name as the model wrote it."""

    tool_name: str
    tool_args: dict[str, Any] | str
    tool_class: str | None = None
    asked: str | None = None
    repairs: tuple[Any, ...] = ()
    agent_key: str | None = None
    run_attempts: int | None = None
    delegations: int | None = None


@dataclass(kw_only=True)
class ToolUsageStartedEvent(ToolUsageEvent):
    """A tool is about to run. One finished or error event follows."""

    type = "tool_usage_started"


@dataclass(kw_only=True)
class ToolUsageFinishedEvent(ToolUsageEvent):
    type = "tool_usage_finished"
    started_at: datetime
    finished_at: datetime
    output: Any
    from_cache: bool = False


@dataclass(kw_only=True)
class ToolUsageErrorEvent(ToolUsageEvent):
    """The tool ran and raised."""

    type = "tool_usage_error"
    error: BaseException


@dataclass(kw_only=True)
class ToolSelectionErrorEvent(ToolUsageEvent):
    """The name was refused, so nothing ran."""

    type = "tool_selection_error"
    error: BaseException


@dataclass(kw_only=True)
class ToolValidateInputErrorEvent(ToolUsageEvent):
    """The arguments were refused, so nothing ran."""

    type = "tool_validate_input_error"
    error: BaseException


class LLMCallType(Enum):
    LLM_CALL = "llm_call"
    TOOL_CALL = "tool_call"


@dataclass(kw_only=True)
class LLMEvent(Event):
    """Base of the events of a request to a model."""

    model: str | None = None


@dataclass(kw_only=True)
class LLMCallStartedEvent(LLMEvent):
    type = "llm_call_started"
    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]] | None = None


@dataclass(kw_only=True)
class LLMCallCompletedEvent(LLMEvent):
    type = "llm_call_completed"
    messages: list[dict[str, Any]]
    response: Any
    call_type: LLMCallType
    usage: Any = None
    finish_reason: str | None = None
    response_id: str | None = None


@dataclass(kw_only=True)
class LLMCallFailedEvent(LLMEvent):
    type = "llm_call_failed"
    error: str


@dataclass(kw_only=True)
class LLMStreamChunkEvent(LLMEvent):
    """A piece of a streamed reply: text, or with `tool_call` a piece of that call's arguments."""

    type = "llm_stream_chunk"
    chunk: str
    tool_call: dict[str, Any] | None = None


Handler = Callable[[Any, Any], object]
H = TypeVar("H", bound=Handler)


class EventBus:
    """Hands each event to the handlers of its class and of that class's bases."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # Replaced whole and never changed in place, so emitting takes no lock.
        self._subscriptions: tuple[tuple[type[Event], Handler], ...] = ()

    @overload
    def on(self, event_class: type[Event]) -> Callable[[H], H]: ...
    @overload
    def on(self, event_class: type[Event], handler: H) -> H: ...
    def on(self, event_class: type[Event], handler: Handler | None = None) -> Any:
        """Subscribe `handler(source, event)`, sync or async. Without one, act as a decorator."""
        if not (isinstance(event_class, type) and issubclass(event_class, Event)):
            raise TypeError(f"on() takes a subclass of toolmend.events.Event, not {event_class!r}")
        if handler is None:
            return lambda handler: self.on(event_class, handler)
        with self._lock:
            if (event_class, handler) not in self._subscriptions:
                self._subscriptions += ((event_class, handler),)
        return handler

    def off(self, event_class: type[Event], handler: Handler) -> None:
        """End a subscription, if there is one."""
        with self._lock:
            ended = (event_class, handler)
            self._subscriptions = tuple(each for each in self._subscriptions if each != ended)

    @contextmanager
    def scoped_handlers(self) -> Iterator[None]:
        """Start a block with no handlers, and put the earlier ones back when it ends."""
        with self._lock:
            earlier, self._subscriptions = self._subscriptions, ()
        try:
            yield
        finally:
            with self._lock:
                self._subscriptions = earlier

    @property
    def has_handlers(self) -> bool:
        return bool(self._subscriptions)

    def listens(self, event_class: type[Event]) -> bool:
        """Whether an event of this class would reach a handler, and so is worth building."""
        return any(issubclass(event_class, heard) for heard, _ in self._subscriptions)

    def emit(self, source: object, event: Event) -> None:
        """Run the handlers. Inside a running event loop, async ones become tasks of that loop."""
        for pending in self._call_handlers(source, event):
            start_or_run(_finish(pending, event))

    async def aemit(self, source: object, event: Event) -> None:
        """Run the handlers, and wait for the async ones."""
        for pending in self._call_handlers(source, event):
            await _finish(pending, event)

    def _call_handlers(self, source: object, event: Event) -> Iterator[Awaitable[object]]:
        for event_class, handler in self._subscriptions:
            if isinstance(event, event_class):
                with _logging_failure(event):
                    outcome = handler(source, event)
                    if isawaitable(outcome):
                        yield outcome


@contextmanager
def _logging_failure(event: Event) -> Iterator[None]:
    try:
        yield
    except Exception:
        logger.exception("A handler of %s failed", type(event).__name__)


async def _finish(pending: Awaitable[object], event: Event) -> None:
    with _logging_failure(event):
        await pending


event_bus = EventBus()
