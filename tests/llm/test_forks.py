"""An `LLM` that was used before the process forked, as under gunicorn's --preload."""

import asyncio
import os
import signal

import openai
import pytest

from toolmend import LLM
from toolmend.llm import LLMUsageError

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


def test_a_worker_opens_a_connection_of_its_own(server, connect, stream):
    llm = connect(stream=stream)
    server.script("Parent.", "Child.", "Parent again.")
    assert llm.call("?") == "Parent."
    assert in_child(lambda: llm.call("?")) == "Child."
    assert llm.call("?") == "Parent again."
    assert server.ports[1] not in (server.ports[0], server.ports[2])


def test_so_does_an_async_one(server, connect, stream):
    llm, loop = connect(stream=stream), asyncio.new_event_loop()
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
