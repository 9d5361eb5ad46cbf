"""What happened to each call, for logs, metrics and user interfaces."""

import logging
import threading
import uuid
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, fields
from datetime import datetime, timezone
from enum import Enum
from inspect import isawaitable
from typing import Any, ClassVar, TypeVar, overload

from pydantic_core import to_jsonable_python

from toolmend._redaction import redact
from toolmend._steps import start_or_run


@dataclass(kw_only=True)
class Event:
    """Base of every event.

    The events of one run share `run_id`. `call_id` ties a request to the tool calls of its reply.
    """

    type: ClassVar[str] = "event"
    timestamp: datetime = field(default_factory=lambda: datetime.now(timezone.utc))
    event_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    run_id: str | None = None
    call_id: str | None = None
    task_id: str | None = None
    task_name: str | None = None
    agent_id: str | None = None
    agent_role: str | None = None

    def to_json(self) -> dict[str, Any]:
        """Returns the event as a dict that `json.dumps` takes. NaN and infinity become null."""
        shown = {each.name: _make_jsonable(getattr(self, each.name)) for each in fields(self)}
        return {"type": self.type, **shown}


def _make_jsonable(value: object) -> Any:
    if isinstance(value, BaseException):
        return redact(str(value))
    try:
        return to_jsonable_python(_spare_iterators(value), fallback=str, inf_nan_mode="null")
    except Exception:  # An output may be any object.
        return repr(value)


def _spare_iterators(value: Any) -> Any:
    """Returns the value with each iterator as text: converting one would use up a tool's output."""
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _spare_iterators(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_spare_iterators, value))
    return repr(value) if isinstance(value, Iterator) else value


@dataclass(kw_only=True)
class ToolUsageEvent(Event):
    """Base of the tool events. `asked` is the name as written; `tool_call_id` the result's id."""

    tool_name: str
    tool_args: dict[str, Any] | str
    tool_call_id: str | None = None
    is_provider_id: bool = False
    """Whether the provider gave `tool_call_id`."""
    tool_class: str | None = None
    tool_description: str | None = None
    asked: str | None = None
    repairs: tuple[Any, ...] = ()
    agent_key: str | None = None
    run_attempts: int | None = None
    delegations: int | None = None


class ToolUsageStartedEvent(ToolUsageEvent):
    """A tool is about to run. One finished or error event follows."""

    type = "tool_usage_started"


@dataclass(kw_only=True)
class ToolUsageFinishedEvent(ToolUsageEvent):
    """The tool returned `output`."""

    type = "tool_usage_finished"
    started_at: datetime
    finished_at: datetime
    output: Any
    from_cache: bool = False


@dataclass(kw_only=True)
class ToolUsageErrorEvent(ToolUsageEvent):
    """The tool ran and raised. `message` says what, without credentials or injected values."""

    type = "tool_usage_error"
    error: BaseException = field(repr=False)
    message: str | None = None

    def to_json(self) -> dict[str, Any]:
        """Returns the event as a dict, in which `message` stands for the error if there is one."""
        shown = super().to_json()
        shown["error"] = shown.pop("message") or shown["error"]
        return shown


class ToolCallHeldEvent(ToolUsageEvent):
    """The call waits for approval, so nothing of its reply ran."""

    type = "tool_call_held"


@dataclass(kw_only=True)
class ToolSelectionErrorEvent(ToolUsageEvent):
    """The name was refused, so nothing ran."""

    type = "tool_selection_error"
    error: BaseException = field(repr=False)


@dataclass(kw_only=True)
class ToolValidateInputErrorEvent(ToolUsageEvent):
    """The arguments were refused, so nothing ran."""

    type = "tool_validate_input_error"
    error: BaseException = field(repr=False)


class LLMCallType(Enum):
    """Whether a reply was an answer or held calls."""

    LLM_CALL = "llm_call"
    TOOL_CALL = "tool_call"


@dataclass(kw_only=True)
class LLMEvent(Event):
    """Base of the events of a request to a model."""

    model: str | None = None


@dataclass(kw_only=True)
class LLMCallStartedEvent(LLMEvent):
    """A request is about to be sent. One completed or failed event follows."""

    type = "llm_call_started"
    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]] | None = None


@dataclass(kw_only=True)
class LLMCallCompletedEvent(LLMEvent):
    """The model replied. `response` is its answer or its calls."""

    type = "llm_call_completed"
    messages: list[dict[str, Any]]
    response: Any
    call_type: LLMCallType
    usage: Any = None
    finish_reason: str | None = None
    response_id: str | None = None
    response_model: str | None = None
    """The model that answered, as the server names it."""


@dataclass(kw_only=True)
class LLMCallFailedEvent(LLMEvent):
    """The request gave no usable reply. `error_type` is the name of the exception's class."""

    type = "llm_call_failed"
    error: str
    error_type: str | None = None


@dataclass(kw_only=True)
class LLMStreamChunkEvent(LLMEvent):
    """A piece of a streamed reply: text, or with `tool_call` a piece of that call's arguments."""

    type = "llm_stream_chunk"
    chunk: str
    tool_call: dict[str, Any] | None = None


E = TypeVar("E", bound=Event)
R = TypeVar("R")
Handler = Callable[[Any, Any], object]
Subscriptions = list[tuple[type[Event], Handler]]


class EventBus:
    """Hands each event to the handlers of its class and of that class's bases."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._everywhere: Subscriptions = []
        self._scope = ContextVar[Subscriptions]("toolmend_handlers", default=[])  # noqa: B039

    @overload
    def on(
        self, event_class: type[E], *, everywhere: bool = False
    ) -> Callable[[Callable[[Any, E], R]], Callable[[Any, E], R]]: ...
    @overload
    def on(
        self, event_class: type[E], handler: Callable[[Any, E], object], *, everywhere: bool = False
    ) -> Callable[[Any, E], object]: ...
    def on(
        self, event_class: type[Event], handler: Handler | None = None, *, everywhere: bool = False
    ) -> Any:
        """Subscribes `handler(source, event)`, sync or async. Without one, acts as a decorator.

        With `everywhere`, the handler also hears the events inside every `scoped_handlers` block.
        """
        if not (isinstance(event_class, type) and issubclass(event_class, Event)):
            raise TypeError(f"on() takes a subclass of toolmend.events.Event, not {event_class!r}")
        if handler is None:
            return lambda handler: self.on(event_class, handler, everywhere=everywhere)
        scope = self._everywhere if everywhere else self._scope.get()
        with self._lock:
            if (event_class, handler) not in scope:
                scope.append((event_class, handler))
        return handler

    def off(self, event_class: type[E], handler: Callable[[Any, E], object]) -> None:
        """Ends a subscription, if there is one."""
        for scope in (self._scope.get(), self._everywhere):
            with self._lock, suppress(ValueError):
                scope.remove((event_class, handler))

    @contextmanager
    def scoped_handlers(self) -> Iterator[None]:
        """Starts a block with no handlers, for this thread or task and the work that it starts.

        Other threads and tasks keep their handlers, and the block's own hear nothing of them.
        """
        earlier = self._scope.get()
        self._scope.set([])
        try:
            yield
        finally:
            self._scope.set(earlier)  # Not by token: a generator may end in another context.

    @property
    def has_handlers(self) -> bool:
        """Whether an event emitted here could reach any handler."""
        return bool(self._scope.get() or self._everywhere)

    def listens(self, event_class: type[Event]) -> bool:
        """Whether an event of this class would reach a handler, and so is worth building."""
        return bool(self._list_handlers(event_class))

    def emit(self, source: object, event: Event) -> None:
        """Runs the handlers. Inside a running event loop, async ones become tasks of that loop."""
        for pending in self._call_handlers(source, event):
            start_or_run(_finish(pending, event))

    async def aemit(self, source: object, event: Event) -> None:
        """Runs the handlers, and waits for the async ones."""
        for pending in self._call_handlers(source, event):
            await _finish(pending, event)

    def _list_handlers(self, event_class: type[Event]) -> list[Handler]:
        subscriptions = self._everywhere + self._scope.get()  # A copy, so no lock is needed.
        return [handler for heard, handler in subscriptions if issubclass(event_class, heard)]

    def _call_handlers(self, source: object, event: Event) -> Iterator[Awaitable[object]]:
        for handler in self._list_handlers(type(event)):
            with log_failure(f"A handler of {type(event).__name__} failed"):
                if isawaitable(outcome := handler(source, event)):
                    yield outcome


@contextmanager
def log_failure(message: str) -> Iterator[None]:
    """Gives a block whose exception only goes to the `toolmend` logger."""
    try:
        yield
    except Exception:
        logging.getLogger("toolmend").exception(message)


async def _finish(pending: Awaitable[object], event: Event) -> None:
    with log_failure(f"A handler of {type(event).__name__} failed"):
        await pending


event_bus = EventBus()

run_watchers: list[Callable[[Any, str], AbstractContextManager[object]]] = []
"""For tracing. Each takes an `LLM` and a `run_id`, and gives a block that lasts for that run."""
