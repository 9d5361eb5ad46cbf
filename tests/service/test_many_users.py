"""Fifty users at once in `app.py`: nothing of one reaches another, and nothing piles up."""

import json
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import count

import pytest

from tests.data import ROOT
from tests.support.protocols import Say
from tests.support.server import ModelServer

USERS, SECONDS = 50, 60
ROUNDS = {"threads": 2, "asyncio": 3, "forks": 2}  # An event loop's caches take longer to fill.
SECOND_CALLS = {
    "orders": "orders of {user}",
    "fail": "OSError: failure of [redacted]",
    "hang": "timed out",
    "stall": "timed out",
    "fly": "no tool named",
}


def second_call(user):
    return [*SECOND_CALLS][int(user.removeprefix("user")) % len(SECOND_CALLS)]


def scripted_model():
    """It holds each round's first replies until all users have asked."""
    everyone = threading.Barrier(USERS)

    def reply(request):
        user, *later = (message["content"] for message in request["messages"])
        if later:
            return f"{user}: {later[1]}"
        if user != "user0":
            everyone.wait(SECONDS)
        return Say(calls=[(name, {"of": user}) for name in ("balance", second_call(user))])

    return reply


@contextmanager
def service(kind):
    with ModelServer() as model:
        model.script(*[scripted_model()] * (2 + 2 * USERS * ROUNDS[kind]))
        command = [sys.executable, "-m", "tests.service.app", kind, model.url]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        plain = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        with subprocess.Popen(command, cwd=ROOT, env=plain, **pipes) as process:
            yield json.loads(process.stdout.readline())
        assert (model.steps, model.faults) == ([], [])


def get(port, path):
    with closing(HTTPConnection("127.0.0.1", port, timeout=SECONDS)) as connection:
        connection.request("GET", path)
        return json.load(connection.getresponse())


def visit(ports, number):
    """Checks one user's reply, and gives the id of its run."""
    user, route = f"user{number}", "stream" if number % 4 == 0 else "run"
    reply = get(ports[number % len(ports)], f"/{route}/{user}")
    assert reply["answer"] == f"{user}: balance of {user}"
    assert SECOND_CALLS[second_call(user)].format(user=user) in reply["told"][1]
    assert reply["ran"] == [user] * (2 if second_call(user) == "orders" else 1)
    events = reply["events"]
    whole = [
        event
        for event in events
        if event["type"] not in ("llm_stream_chunk", "partial_call", "text")
    ]
    assert set(re.findall(r"user\d+", json.dumps(whole))) == {user}
    assert [event["type"] for event in events].count("llm_call_completed") == 2
    text = "".join(event["text"] for event in events if event["type"] == "text")
    assert text == (reply["answer"] if route == "stream" else "")
    (run_id,) = {event["run_id"] for event in events}
    return run_id


@pytest.mark.parametrize("kind", ROUNDS)
def test_fifty_users_at_once(kind):
    if kind == "asyncio":
        pytest.importorskip("uvicorn")
    if kind == "forks" and not hasattr(os, "fork"):
        pytest.skip("needs fork")
    numbers, held = count(1), []
    with service(kind) as ports, ThreadPoolExecutor(USERS) as users:
        for _ in range(ROUNDS[kind]):
            visits = [users.submit(visit, ports, next(numbers)) for _ in range(USERS)]
            assert len({each.result() for each in visits}) == USERS
            held.append([get(port, "/idle") for port in ports])
    for first, last in zip(held[0], held[-1], strict=True):
        assert last["sessions"] == 0
        assert last.get("tasks") == first.get("tasks")
        assert last["threads"] <= first["threads"] <= 5
        # Caches still fill a little, but less than if each run left even its messages behind.
        assert last["blocks"] - first["blocks"] < 15 * USERS * (ROUNDS[kind] - 1)
