"""OpenTelemetry spans for runs, requests and tool calls, by the conventions for generative AI."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

if find_spec("opentelemetry") is None:
    raise ModuleNotFoundError(
        "Tracing needs toolmend's otel extra to be installed.", name="opentelemetry"
    )

from opentelemetry import context, trace

from toolmend import events
from toolmend._run import ToolResult
from toolmend._wire import Json

__all__ = ["instrument", "uninstrument"]

# The conventions' names, by LiteLLM's prefix where that differs, and by a compatible server's host.
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "cohere_chat": "cohere",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex_ai": "gcp.vertex_ai",
    "watsonx": "ibm.watsonx.ai",
    "xai": "x_ai",
}
_HOSTS = {
    "api.anthropic.com": "anthropic",
    "api.deepseek.com": "deepseek",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral_ai",
    "api.perplexity.ai": "perplexity",
    "api.x.ai": "x_ai",
    "generativelanguage.googleapis.com": "gcp.gemini",
}

_tracer: trace.Tracer = trace.NoOpTracer()
_captures_content = False
_open: dict[str | None, trace.Span] = {}
"""The spans of runs by `run_id`, and of requests by `call_id`."""
_running: dict[object, tuple[trace.Span, Any]] = {}
"""The spans of running tools, each with the token that makes it the current span no longer."""


def instrument(
    tracer_provider: trace.TracerProvider | None = None, *, capture_content: bool = False
) -> None:
    """Starts making a span for each run and request of an `LLM`, and each tool call on any route.

    A second call replaces the first.

    Args:
        tracer_provider: By default OpenTelemetry's global one.
        capture_content: Whether spans also hold each call's arguments and output, and the
            message of a failure.
    """
    global _tracer, _captures_content
    _tracer = trace.get_tracer("toolmend", tracer_provider=tracer_provider)
    _captures_content = capture_content
    events.run_watchers[:] = [_trace_run]
    for kind, handler in _HANDLERS.items():
        events.event_bus.on(kind, handler, everywhere=True)


def uninstrument() -> None:
    """Undoes `instrument()`."""
    events.run_watchers.clear()
    for kind, handler in _HANDLERS.items():
        events.event_bus.off(kind, handler)


@contextmanager
def _trace_run(llm: Any, run_id: str) -> Iterator[None]:
    """Gives a run the parent of its spans.

    It never becomes the current span, since a stream's reader has the thread between events.
    """
    span = _open[run_id] = _tracer.start_span("invoke_agent")
    span.set_attribute("gen_ai.operation.name", "invoke_agent")
    try:
        with suppress(ValueError):  # A port that is no number fails the request, not the trace.
            span.set_attributes(_describe_model(llm))
        yield
    except BaseException as error:
        _fail(span, type(error).__name__, None)
        raise
    finally:
        _open.pop(run_id).end()


def _trace_tool(source: object, event: events.ToolUsageEvent) -> None:
    """Runs in the thread or task of the call, so a tool's own spans become children."""
    key = event.run_id, event.tool_call_id
    span, token = _running.pop(key, None) or (_start_tool(event), None)
    if isinstance(event, events.ToolUsageStartedEvent):
        _running[key] = span, context.attach(trace.set_span_in_context(span))
        return
    if token:
        context.detach(token)
    error, shown = getattr(event, "error", None), None
    if isinstance(event, events.ToolSelectionErrorEvent | events.ToolValidateInputErrorEvent):
        span.set_attribute("toolmend.refusal", getattr(error, "kind", event.type))
    if isinstance(event, events.ToolCallHeldEvent):
        span.set_attribute("toolmend.held", True)
    elif _captures_content:
        result = ToolResult(event.tool_name, {}, getattr(event, "output", None), error)
        shown = getattr(event, "message", None) or result.text
    if error is not None:
        _fail(span, type(error).__name__, shown)
    elif shown is not None:
        span.set_attribute("gen_ai.tool.call.result", shown)
    span.end()


def _start_tool(event: events.ToolUsageEvent) -> trace.Span:
    # An unknown name is the model's text, which may hold anything, arguments included.
    is_known = event.tool_name and not isinstance(event, events.ToolSelectionErrorEvent)
    name = event.tool_name if is_known else "unknown"
    attributes: Json = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.description": event.tool_description,
        "gen_ai.tool.call.id": event.is_provider_id and event.tool_call_id,
        "toolmend.repairs": [*dict.fromkeys(repair.name for repair in event.repairs)],
    }
    if _captures_content:
        written = event.tool_args
        text = written if isinstance(written, str) else json.dumps(written, default=repr)
        attributes |= {"gen_ai.tool.call.arguments": text, "toolmend.asked": event.asked}
    name = f"execute_tool {name}"
    return _tracer.start_span(name, _find_parent(event), attributes=_drop_empty(attributes))


def _start_request(llm: Any, event: events.LLMCallStartedEvent) -> None:
    attributes = {"gen_ai.operation.name": "chat", **_describe_model(llm)}
    _open[event.call_id] = _tracer.start_span(
        f"chat {event.model}", _find_parent(event), trace.SpanKind.CLIENT, attributes
    )


def _end_request(source: object, event: events.LLMCallCompletedEvent) -> None:
    if span := _open.pop(event.call_id, None):
        found = {
            "gen_ai.response.id": event.response_id,
            "gen_ai.response.model": event.response_model,
            "gen_ai.response.finish_reasons": event.finish_reason and [event.finish_reason],
            "gen_ai.usage.input_tokens": event.usage.prompt_tokens,
            "gen_ai.usage.output_tokens": event.usage.completion_tokens,
        }
        span.set_attributes(_drop_empty(found))
        span.end()


def _fail_request(source: object, event: events.LLMCallFailedEvent) -> None:
    if span := _open.pop(event.call_id, None):
        _fail(span, event.error_type or "_OTHER", event.error if _captures_content else None)
        span.end()


_HANDLERS: dict[type[events.Event], events.Handler] = {
    events.ToolUsageEvent: _trace_tool,
    events.LLMCallStartedEvent: _start_request,
    events.LLMCallCompletedEvent: _end_request,
    events.LLMCallFailedEvent: _fail_request,
}


def _find_parent(event: events.Event) -> context.Context | None:
    """Returns the context of the run's span, or in `LLM.call` of the request's."""
    parent = _open.get(event.run_id) or _open.get(event.call_id)
    return trace.set_span_in_context(parent) if parent else None


def _describe_model(llm: Any) -> Json:
    """Returns the attributes of an LLM's model and server. LiteLLM keeps its own URLs to itself."""
    transport = llm._requests.transport
    endpoint, prefix = transport.endpoint, transport.model.partition("/")[0]
    url = urlsplit(endpoint.url)
    provider = "azure.ai.openai" if endpoint.is_azure else _HOSTS.get(url.hostname, "openai")
    if llm.transport == "litellm" and "/" in transport.model:
        provider = _PROVIDERS.get(prefix, prefix)
    attributes = {"gen_ai.provider.name": provider, "gen_ai.request.model": transport.model}
    if llm.transport != "litellm" or endpoint.base_url:
        port = url.port or (443 if url.scheme == "https" else 80)
        attributes |= {"server.address": url.hostname, "server.port": port}
    return _drop_empty(attributes)


def _drop_empty(attributes: Json) -> Json:
    return {name: value for name, value in attributes.items() if value}


def _fail(span: trace.Span, error_type: str, message: str | None) -> None:
    span.set_attribute("error.type", error_type)
    span.set_status(trace.StatusCode.ERROR, message)
