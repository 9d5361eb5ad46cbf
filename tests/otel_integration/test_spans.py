import asyncio

import pytest

pytest.importorskip("opentelemetry.sdk")

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.docs import run_page
from tests.routes.table import make_tools
from tests.support.protocols import Raw, Say, completion
from tests.support.server import OSLO, ModelServer, call
from toolmend import LLM, Injected, Tool, Toolbox, convert_tools_to_openai_schema, event_bus, tool
from toolmend.integrations.otel import _describe_model, instrument, uninstrument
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
    asked, mended, unknown, cut_off, failed, run = spans = provider.spans()
    assert all(span.parent == run.context for span in spans[:-1])
    assert (run.name, run.attributes["error.type"]) == ("invoke_agent", "ProviderError")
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


@pytest.mark.parametrize("entry", ["run", "arun", "stream", "call"])
def test_each_entry_makes_one_trace(provider, ran, entry):
    tools = make_tools(ran)
    with ModelServer() as server:
        server.script(Say(calls=[OSLO]), "Rain.")
        llm = LLM("m", base_url=server.url)
        if entry == "call":
            llm.call("?", tools, convert_tools_to_openai_schema(tools)[1])
        elif entry == "arun":
            asyncio.run(llm.arun("?", tools))
        elif entry == "run":
            llm.run("?", tools)
        else:
            for _ in llm.stream("?", tools):
                assert not trace.get_current_span().get_span_context().is_valid
    spans = provider.spans()
    assert (len(spans), ran != []) == (2 if entry == "call" else 4, True)
    assert len({span.context.trace_id for span in spans}) == 1


def test_a_run_inside_a_tool_joins_the_trace(provider):
    with ModelServer() as server:
        llm = LLM("m", base_url=server.url)
        server.script(call("ask"), "Inner.", "Outer.")
        llm.run("?", [Tool("ask", "", None, lambda: llm.run("?").answer)])
    _, _, inner, asking, _, outer = provider.spans()
    assert (inner.parent, asking.parent) == (asking.context, outer.context)


def test_the_server_and_the_model_that_answered(provider):
    with ModelServer() as server:
        server.script(Raw({**completion(content="Hi."), "model": "m-2030"}))
        LLM("m", base_url=server.url + "?api-version=1").call("?")
    [span] = provider.spans()
    assert dict(span.attributes).items() >= {
        ("gen_ai.provider.name", "azure.ai.openai"),
        ("gen_ai.request.model", "m"),
        ("gen_ai.response.model", "m-2030"),
        ("server.address", "127.0.0.1"),
        ("server.port", server.server_port),
    }


@pytest.mark.parametrize(
    ("model", "base_url", "name", "address"),
    [
        ("gpt-6", None, "openai", "api.openai.com"),
        ("m", "https://api.x.ai/v1", "x_ai", "api.x.ai"),
        ("anthropic/claude", None, "anthropic", None),
        ("gemini/gemini-3", None, "gcp.gemini", None),
        ("bedrock/converse/m", None, "aws.bedrock", None),
        ("azure/gpt-6", None, "azure.ai.openai", None),
    ],
)
def test_providers_have_the_conventions_names(monkeypatch, model, base_url, name, address):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.setattr("toolmend.llm._transports.litellm.find_spec", str)  # Nothing is sent.
    attributes = _describe_model(LLM(model, base_url=base_url))
    assert (attributes["gen_ai.provider.name"], attributes.get("server.address")) == (name, address)


def reply(name, ending="tool_calls"):
    return completion(ending, tool_calls=[{"id": "a", "function": {"name": name}}])


def test_a_held_call_has_a_span(provider):
    instrument(provider, capture_content=True)
    Toolbox([Tool("refund", "", None, dict, approval=True)]).handle(reply("refund"))
    [span] = provider.spans()
    assert (span.name, span.attributes["toolmend.held"]) == ("execute_tool refund", True)
    assert ("gen_ai.tool.call.result" in span.attributes, span.status.is_ok) == (False, True)


@pytest.mark.parametrize("ending", ["tool_calls", "content_filter", "error", "length", "new"])
def test_no_name_that_the_model_wrote_names_a_span(provider, ran, ending):
    Toolbox(make_tools(ran)).handle(reply("fly(to='Oslo')", ending))
    assert [span.name for span in provider.spans()] == ["execute_tool unknown"]


def test_an_injected_value_stays_out_of_an_error(provider):
    @tool
    def orders(user: Injected[str]) -> None:
        raise KeyError(user)

    instrument(provider, capture_content=True)
    Toolbox([orders]).call("orders", context={"user": "ann-7731"})
    [span] = provider.spans()
    assert ("KeyError" in span.status.description, "7731" in span.to_json()) == (True, False)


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
        run_page("docs/events.md")
    finally:
        uninstrument()
    assert not event_bus.has_handlers
