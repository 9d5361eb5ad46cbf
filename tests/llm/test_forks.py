"""An `LLM` that was used before the process forked, as under gunicorn's --preload."""

import asyncio
import os
import re
import signal

import openai
import pytest

from toolmend import LLM
from toolmend.llm import LLMUsageError
from toolmend.llm._transports import sdk

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]


def in_child(work):
    """The text that `work` returns in a forked process, or its error."""
    readable, writable = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            signal.alarm(30)
            os.write(writable, work().encode())
        except BaseException as error:
            os.write(writable, f"{type(error).__name__}: {error}".encode())
        finally:
            os._exit(0)
    os.close(writable)
    with os.fdopen(readable) as pipe:
        said = pipe.read()
    os.waitpid(pid, 0)
    return said


# A fork is slow, so each protocol is streamed in one of the next two tests, and whole in the other.
STREAMED_WHEN_SYNC = {"responses", "gemini"}


def test_a_worker_opens_a_connection_of_its_own(server, connect, protocol):
    llm = connect(stream=protocol in STREAMED_WHEN_SYNC)
    server.script("Parent.", "Child.", "Parent again.")
    assert llm.call("?") == "Parent."
    assert in_child(lambda: llm.call("?")) == "Child."
    assert llm.call("?") == "Parent again."
    assert server.ports[1] not in (server.ports[0], server.ports[2])


def test_so_does_an_async_one(server, connect, protocol):
    llm, loop = connect(stream=protocol not in STREAMED_WHEN_SYNC), asyncio.new_event_loop()
    server.script("Parent.", "Child.", "Parent again.")
    try:
        assert loop.run_until_complete(llm.acall("?")) == "Parent."
        assert in_child(lambda: asyncio.run(llm.acall("?"))) == "Child."
        assert loop.run_until_complete(llm.acall("?")) == "Parent again."
    finally:
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()
    assert server.ports[1] not in (server.ports[0], server.ports[2])


def test_a_users_client_is_refused_in_a_worker_once_the_parent_has_used_it(server):
    with openai.OpenAI(base_url=server.url, api_key="k") as client:
        llm = LLM("m", client=client)
        server.script("Child.", "Parent.")
        assert in_child(lambda: llm.call("?")) == "Child."
        assert llm.call("?") == "Parent."
        assert in_child(lambda: llm.call("?")).startswith(f"{LLMUsageError.__name__}: This client")
    assert len(server.requests) == 2


@pytest.fixture
def contexts(monkeypatch):
    """The TLS contexts that clients are given."""
    given, share = [], sdk._share_tls_context
    monkeypatch.setattr(sdk, "_share_tls_context", lambda *a: given.append(share(*a)) or given[-1])
    return given


def test_a_process_has_one_tls_context_and_a_worker_its_own(server, run, contexts):
    def is_shared():
        run(LLM("m", base_url=server.url), "?")
        return str(contexts[-1] is contexts[0])

    server.script(*["Hi."] * 4)
    assert [is_shared(), is_shared(), in_child(is_shared), is_shared()] == [
        "True",
        "True",
        "False",
        "True",
    ]


def test_it_follows_the_certificate_settings(server, contexts, monkeypatch, tmp_path):
    certifi = pytest.importorskip("certifi")
    certificates = re.findall(r"(?s)-----BEGIN.*?END CERTIFICATE-----\n", certifi.contents())
    bundle = tmp_path / "bundle.pem"
    monkeypatch.setenv("SSL_CERT_FILE", str(bundle))
    for count in (1, 2):
        bundle.write_text("".join(certificates[:count]))
        os.utime(bundle, (count, count))
        server.script("Hi.")
        LLM("m", base_url=server.url).call("?")
    assert [each.cert_store_stats()["x509"] for each in contexts] == [1, 2]
