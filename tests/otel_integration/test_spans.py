import asyncio

import pytest

pytest.importorskip("opentelemetry.sdk")

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.docs import run_page
from tests.routes.table import make_tools
from tests.support.protocols import Raw, Say
from tests.support.server import ModelServer
from toolmend import LLM, Tool, Toolbox, event_bus
from toolmend.integrations.otel import instrument, uninstrument
from toolmend.llm import ProviderError


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.delenv("OTEL_SDK_DISABLED", raising=False)  # Spans stay in memory.
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    provider.spans = exporter.get_finished_spans
    instrument(provider)
    yield provider
    uninstrument()


def test_a_run(provider, ran):
    calls = [
        ("GetWeather", "{city: 'Oslo'}"),
        ("fly(to='Oslo')", {}),
        ("get_weather", '{"city": "Os'),
    ]
    with ModelServer() as server, event_bus.scoped_handlers():
        server.script(Say(calls=calls), Raw({"error": {"message": "Oslo is unknown"}}, 400))
        with pytest.raises(ProviderError):
            LLM("m", base_url=server.url).run("Oslo?", make_tools(ran))
    asked, mended, unknown, cut_off, failed = spans = provider.spans()
    assert [span.name for span in spans[:3]] == [
        "chat m",
        "execute_tool get_weather",
        "execute_tool unknown",
    ]
    assert (asked.kind.name, asked.attributes["gen_ai.usage.input_tokens"]) == ("CLIENT", 10)
    assert mended.attributes["gen_ai.tool.call.id"] == "call_0"
    assert mended.attributes["gen_ai.tool.description"] == "Gives the weather in a city."
    assert "tool_name" in mended.attributes["toolmend.repairs"]
    assert unknown.attributes["error.type"] == "UnknownToolError"
    assert cut_off.attributes["toolmend.refusal"] == "truncated"
    assert (failed.attributes["error.type"], failed.status.is_ok) == ("ProviderError", False)
    assert "Oslo" not in "".join(span.to_json() for span in spans)


def test_content_only_when_asked_and_no_made_id(provider, ran):
    instrument(provider, capture_content=True)
    Toolbox(make_tools(ran)).call("get_weather", {"city": "Oslo"})
    [span] = provider.spans()
    assert span.attributes["gen_ai.tool.call.arguments"] == '{"city": "Oslo"}'
    assert span.attributes["gen_ai.tool.call.result"] == "Rain in Oslo"
    assert "gen_ai.tool.call.id" not in span.attributes


def test_a_tools_own_spans_are_children_of_its_call(provider):
    tracer = provider.get_tracer("app")

    def work(name):
        tracer.start_span(name).end()

    toolbox = Toolbox(
        [Tool(name, "", None, lambda name=name: work(name)) for name in "ab"], timeout=30
    )
    with tracer.start_as_current_span("request"):
        asyncio.run(toolbox.arun("[a(), b()]"))
    spans = {span.name: span for span in provider.spans()}
    for name in "ab":
        assert spans[name].parent == spans[f"execute_tool {name}"].context
        assert spans[f"execute_tool {name}"].parent == spans["request"].context


def test_the_docs_page():
    try:
        run_page("docs/otel.md")
    finally:
        uninstrument()
    assert not event_bus.has_handlers
