"""Requests go only to the test's own servers; what OpenAI would get is checked without sending."""

import logging
import pickle
import traceback
from urllib.parse import quote

import pytest
from pydantic import AnyUrl, SecretStr

from tests.support.protocols import Events, Raw, completion
from tests.support.server import ModelServer, rejection
from toolmend import LLM
from toolmend.llm import ProviderError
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
    transport = make_transport("chat", "openai/o3", endpoint())
    assert (transport.model, transport.prefers_max_completion_tokens) == ("o3", True)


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


def test_a_pickle_holds_no_key_of_the_environment(server, monkeypatch, run):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}?token=query-secret")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.script("Hello.", "Hello.")
    run(llm := LLM("m"), "?")
    stored = pickle.dumps(llm)
    assert KEY.encode() not in stored
    assert b"query-secret" not in stored
    monkeypatch.setenv("OPENAI_API_KEY", "sk-of-the-next-process")
    run(pickle.loads(stored), "?")
    assert server.headers[1]["Authorization"] == "Bearer sk-of-the-next-process"
    assert server.paths[1] == "/v1/chat/completions?token=query-secret"


@pytest.mark.parametrize("model", ["gpt-4o", "anthropic/claude-sonnet-4-5"])
def test_nor_does_one_for_a_hosted_model(monkeypatch, model):
    if "/" in model:
        pytest.importorskip("litellm")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    assert KEY.encode() not in pickle.dumps(LLM(model))


def test_a_pickle_keeps_its_server_and_takes_no_other_servers_key(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    stored = pickle.dumps(LLM("m"))
    with ModelServer() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        server.script("Ours.")
        assert pickle.loads(stored).call("?") == "Ours."
    assert KEY not in str(server.headers[0])


ODD = "pa/ss+wo=rd/Zq81x"


@pytest.mark.parametrize(
    ("settings", "echo"),
    [
        ({"api_key": ODD}, quote(ODD, safe="")),
        ({"api_key": ODD}, ODD.replace("/", r"\/")),
        ({"extra_headers": {"Cookie": "lang=en; sid=ab12cdZq81x"}}, "ab12cdZq81x"),
        ({"extra_headers": {"X-Gateway-Config": "gw-Zq81x-77"}}, "gw-Zq81x-77"),
        ({"query": "?code=77-Zq81x-77"}, "77-Zq81x-77"),
    ],
)
@pytest.mark.parametrize("status", [200, 401])
def test_an_echo_is_redacted_in_any_spelling(server, settings, echo, status):
    settings = dict(settings)
    server.script(rejection(f"{echo} has expired", status))
    with pytest.raises(ProviderError, match="has expired") as failure:
        LLM("m", base_url=server.url + settings.pop("query", ""), **settings).call("?")
    assert "Zq81x" not in str(failure.value)


ECHO = {"messages": [{"role": "user", "content": "my diagnosis"}]}
FAILED = {"message": "Too long", "request": ECHO}


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Raw({"error": FAILED}, 400), r"\(400\): Too long"),
        (Raw([{"error": FAILED}], 400), "Too long"),
        (Raw({"error": FAILED}), "Too long"),
        (Raw({"choices": [{"error": FAILED}]}), "Too long"),
        (Events([completion(), {"error": FAILED}]), "Too long"),
        (Raw({"detail": [{"loc": ["top_k"], "msg": "Extra", "input": ECHO}]}, 422), "Extra.*top_k"),
        (Raw("<!DOCTYPE html><p>my diagnosis</p>", 403), "403"),
        (Raw("<p>my diagnosis</p>"), "check base_url"),
        (rejection(f"Code 400 - {[FAILED]!r}"), "Code 400 - Too long"),
        (rejection(f"{ECHO!r} is not of type 'array'"), "is not of type 'array'"),
        (rejection(f"{[{'loc': ('body', 'top_k'), 'msg': 'Extra', 'input': ECHO}]}"), "top_k"),
        (rejection(f"{[{'msg': 'Extra', 'ctx': object(), 'input': ECHO}]}"), "Extra"),
        (Raw("upstream refused", 403), "upstream refused"),
        (rejection("Provider error", metadata={"raw": '{"error": "Too long"}'}), "Too long"),
    ],
)
def test_an_error_quotes_the_servers_words_and_not_its_payload(server, reply, words):
    server.script(reply)
    with pytest.raises(ProviderError, match=words) as failure:
        LLM("m", base_url=server.url, stream=isinstance(reply, Events)).call("?")
    assert "diagnosis" not in str(failure.value)


def test_nor_does_it_through_any_transport(server, connect, stream):
    server.script(Raw({"error": FAILED, "message": "Too long"}, 400))
    with pytest.raises(ProviderError, match="Too long") as failure:
        connect(stream=stream).call("?")
    assert "diagnosis" not in str(failure.value)
