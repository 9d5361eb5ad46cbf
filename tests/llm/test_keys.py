"""Requests go only to the test's own servers; what OpenAI would get is checked without sending."""

import logging
import traceback

import pytest
from pydantic import AnyUrl, SecretStr

from tests.llm.protocols import Raw
from tests.llm.server import ModelServer
from toolmend import LLM
from toolmend.llm import ProviderError
from toolmend.llm._transports.base import Request
from toolmend.llm._transports import default_transport, make_transport
from toolmend.llm._transports.endpoint import Endpoint

KEY = "sk-test-0123456789abcdef"


def endpoint(base_url=None):
    return Endpoint(base_url, None, 1, 0, {}, {})


@pytest.mark.parametrize(
    ("model", "base_url", "transport", "key"),
    [
        ("gpt-6-luna", None, "responses", KEY),
        ("openai/gpt-6-luna", None, "responses", KEY),
        ("gpt-6-luna", "https://api.openai.com/v1/", "responses", KEY),
        ("gpt-6-luna", "https://eu.api.openai.com/v1", "responses", KEY),
        ("gpt-6-luna", "http://api.openai.com/v1", "chat", None),
        ("gpt-6-luna", "https://api.openai.com.example/v1", "chat", None),
        ("Qwen/Qwen3-8B", "http://localhost:8000/v1", "chat", None),
        ("anthropic/claude-sonnet-4-5", None, "litellm", KEY),
    ],
)
def test_default_transport_and_key(monkeypatch, model, base_url, transport, key):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert default_transport(model, endpoint(base_url)) == transport
    assert endpoint(base_url).openai_key == key


def test_openais_own_spellings():
    request = Request([], [], {"max_tokens": 5}, stream=False)
    body = make_transport("chat", "openai/o3", endpoint()).body(request)
    assert body == {"model": "o3", "messages": [], "max_completion_tokens": 5}


def test_the_environments_key_goes_only_to_the_environments_server(server, monkeypatch, run):
    with ModelServer() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID"):
            monkeypatch.setenv(name, KEY)
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Key: {KEY}\nauthorization: Bearer {KEY}")
        server.script("Ours.")
        other.script("Theirs.", "Theirs.")
        assert run(LLM("m"), "?").answer == "Ours."
        assert run(LLM("m", base_url=other.url), "?").answer == "Theirs."
        run(LLM("m", base_url=other.url, api_key="\ufefftheir-key\n"), "?")
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert KEY not in "".join(map(str, other.headers))
    assert other.headers[1].get_all("Authorization") == ["Bearer their-key"]


@pytest.mark.parametrize("model", ["openai/m", "deepinfra/m", "hosted_vllm/m", "custom_openai/m"])
def test_litellm_does_not_hand_openais_key_to_other_servers(server, monkeypatch, model):
    pytest.importorskip("litellm")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.script("Hello.")
    assert LLM(model, base_url=server.url, transport="litellm").call("?") == "Hello."
    assert KEY not in str(server.headers[0])


@pytest.mark.parametrize("name", ["api_base", "base_url"])
def test_a_url_among_the_parameters_gets_no_key_either(server, monkeypatch, name):
    with ModelServer() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        other.script("Theirs.")
        assert LLM("m", additional_params={name: other.url}).call("?") == "Theirs."
    assert KEY not in str(other.headers[0])


def test_a_key_is_in_no_debug_log_nor_result(server, connect, events, caplog):
    caplog.set_level(logging.DEBUG)
    server.script("Hello.")
    result = connect(api_key=KEY).run("?")
    assert KEY in str(server.headers[0])
    assert KEY not in f"{vars(result)} {[event.to_json() for event in events]} {caplog.text}"


def test_an_echoed_key_shows_nowhere(server, connect, run, events, caplog, capsys):
    caplog.set_level(logging.INFO)
    server.script(Raw({"error": {"message": f"Incorrect API key: {KEY}"}}, 401))
    llm = connect(api_key=KEY, max_retries=0)
    with pytest.raises(ProviderError, match=r"Incorrect API key: \[?(?i:redacted)") as failure:
        run(llm, "?")
    error = failure.value
    shown = [llm, vars(llm), vars(error), traceback.format_exception(error), error.__context__]
    assert KEY not in f"{shown} {events} {caplog.text} {capsys.readouterr()}"


def test_pydantics_secrets_and_urls_are_taken(server):
    server.script("Hello.")
    LLM("m", base_url=AnyUrl(server.url), api_key=SecretStr(KEY)).call("?")
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"
