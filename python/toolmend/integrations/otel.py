"""OpenTelemetry spans for requests and tool calls, under the conventions for generative AI."""

import json
import threading
from importlib.util import find_spec
from typing import Any

if find_spec("opentelemetry") is None:
    raise ModuleNotFoundError(
        "Tracing needs toolmend's otel extra to be installed.", name="opentelemetry"
    )

from opentelemetry import context, trace

from toolmend import events
from toolmend._run import ToolResult

__all__ = ["instrument", "uninstrument"]

_lock = threading.Lock()
_installed: list["_Spans"] = []


def instrument(
    tracer_provider: trace.TracerProvider | None = None, *, capture_content: bool = False
) -> None:
    """Starts making a span for each request of an `LLM` and each tool call, on every route.

    A second call replaces the first.

    Args:
        tracer_provider: By default OpenTelemetry's global one.
        capture_content: Whether spans also hold each call's arguments and output, and the
            message of a failure.
    """
    spans = _Spans(trace.get_tracer("toolmend", tracer_provider=tracer_provider), capture_content)
    uninstrument()
    with _lock:
        _installed.append(spans)
        events.event_bus.on(events.ToolUsageEvent, spans.on_tool, everywhere=True)
        for kind in _REQUEST_EVENTS:
            events.event_bus.on(kind, spans.on_request, everywhere=True)


def uninstrument() -> None:
    """Undoes `instrument()`."""
    with _lock:
        while _installed:
            spans = _installed.pop()
            events.event_bus.off(events.ToolUsageEvent, spans.on_tool)
            for kind in _REQUEST_EVENTS:
                events.event_bus.off(kind, spans.on_request)


_REQUEST_EVENTS: tuple[type[events.LLMEvent], ...] = (
    events.LLMCallStartedEvent,
    events.LLMCallCompletedEvent,
    events.LLMCallFailedEvent,
)


class _Spans:
    """Handlers run in the thread or task of the call, so a tool's own spans become children."""

    def __init__(self, tracer: trace.Tracer, capture_content: bool) -> None:
        self._tracer, self._capture_content = tracer, capture_content
        self._calls: dict[tuple[str | None, str | None], tuple[trace.Span, Any]] = {}
        self._requests: dict[str | None, trace.Span] = {}

    def on_tool(self, source: object, event: events.ToolUsageEvent) -> None:
        key = event.run_id, event.tool_call_id
        if isinstance(event, events.ToolUsageStartedEvent):
            span = self._tool_span(event)
            self._calls[key] = span, context.attach(trace.set_span_in_context(span))
            return
        span, token = self._calls.pop(key, None) or (self._tool_span(event), None)
        if token is not None:
            context.detach(token)
        error = getattr(event, "error", None)
        if isinstance(event, events.ToolSelectionErrorEvent | events.ToolValidateInputErrorEvent):
            span.set_attribute("toolmend.refusal", getattr(error, "kind", event.type))
        output = getattr(event, "output", None)
        shown = (
            ToolResult(event.tool_name, {}, output, error).text if self._capture_content else None
        )
        if error is not None:
            _fail(span, type(error).__name__, shown)
        elif shown is not None:
            span.set_attribute("gen_ai.tool.call.result", shown)
        span.end()

    def on_request(self, source: object, event: events.LLMEvent) -> None:
        if isinstance(event, events.LLMCallStartedEvent):
            model, transport = event.model or "", getattr(source, "transport", None)
            attributes = {
                "gen_ai.operation.name": "chat",
                "gen_ai.provider.name": model.partition("/")[0]
                if transport == "litellm"
                else "openai",
                "gen_ai.request.model": model,
            }
            self._requests[event.call_id] = self._tracer.start_span(
                f"chat {model}", kind=trace.SpanKind.CLIENT, attributes=attributes
            )
        elif span := self._requests.pop(event.call_id, None):
            if isinstance(event, events.LLMCallFailedEvent):
                _fail(
                    span,
                    event.error_type or "_OTHER",
                    event.error if self._capture_content else None,
                )
            elif isinstance(event, events.LLMCallCompletedEvent):
                found = {
                    "gen_ai.response.id": event.response_id,
                    "gen_ai.response.finish_reasons": event.finish_reason and [event.finish_reason],
                    "gen_ai.usage.input_tokens": event.usage.prompt_tokens,
                    "gen_ai.usage.output_tokens": event.usage.completion_tokens,
                }
                span.set_attributes({name: value for name, value in found.items() if value})
            span.end()

    def _tool_span(self, event: events.ToolUsageEvent) -> trace.Span:
        # An unknown name is the model's text, which may hold anything, arguments included.
        is_known = event.tool_name and not isinstance(event, events.ToolSelectionErrorEvent)
        name = event.tool_name if is_known else "unknown"
        attributes: dict[str, Any] = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.description": event.tool_description,
            "gen_ai.tool.call.id": event.is_provider_id and event.tool_call_id,
            "toolmend.repairs": [*dict.fromkeys(repair.name for repair in event.repairs)],
        }
        if self._capture_content:
            written = event.tool_args
            text = written if isinstance(written, str) else json.dumps(written, default=repr)
            attributes |= {"gen_ai.tool.call.arguments": text, "toolmend.asked": event.asked}
        given = {key: value for key, value in attributes.items() if value}
        return self._tracer.start_span(f"execute_tool {name}", attributes=given)


def _fail(span: trace.Span, error_type: str, message: str | None) -> None:
    span.set_attribute("error.type", error_type)
    span.set_status(trace.StatusCode.ERROR, message)
