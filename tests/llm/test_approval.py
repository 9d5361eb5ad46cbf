"""A paused run is JSON that users store, so later releases must resume `paused/*.json` too."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.data import ROOT
from tests.llm.shop import shop_tools
from tests.support.protocols import Say
from tests.support.server import call
from toolmend.llm import ToolCallError

ANN = {"user": "ann"}
REPLY = Say("On it.", [("look_up", {"order": 7}), ("Refund", {"order": "7"}), ("fly", {})])
BOTH = [["look_up", 7], ["refund", 7, "ann", "none"]]


@pytest.fixture
def shop(ran):
    return shop_tools(ran)


def stored(result):
    return json.loads(json.dumps(result.messages))


def test_a_run_pauses_and_resumes(server, connect, stream, shop, ran):
    server.script(REPLY, "Refunded.")
    paused = connect(stream=stream).run("Refund order 7.", shop, context=ANN)
    (held,) = paused.pending
    assert (held.tool_name, held.arguments, paused.answer, ran) == (
        "refund",
        {"order": 7},
        None,
        [],
    )
    done = connect(stream=stream).run(stored(paused), shop, context=ANN, approvals={held.id: True})
    assert (done.answer, done.pending, ran) == ("Refunded.", [], BOTH)
    assert json.dumps(server.requests[1]).count("refunded") == 1


@pytest.mark.parametrize("protocol", ["responses"], indirect=True)  # Its messages hold the most.
def test_it_resumes_in_another_process(server, connect, protocol, shop, ran):
    server.script(REPLY, "Refunded.")
    paused = connect().run("Refund order 7.", shop, context=ANN)
    job = {"url": server.url, "transport": protocol, "messages": paused.messages}
    job["approvals"] = {paused.pending[0].id: True}
    command = [sys.executable, "-m", "tests.llm.shop"]
    output = subprocess.check_output(command, input=json.dumps(job), text=True, cwd=ROOT)
    assert (json.loads(output), ran) == (["Refunded.", BOTH], [])


@pytest.mark.parametrize("version", ["", "-2"], ids=["plain ids", "ids with digests"])
def test_a_stored_run_resumes(server, connect, protocol, shop, ran, version):
    sample = json.loads((Path(__file__).parent / f"paused/{protocol}{version}.json").read_text())
    server.script("Refunded.")
    approvals = dict.fromkeys(sample["pending"], True)
    done = connect().run(sample["messages"], shop, context=ANN, approvals=approvals)
    assert (done.answer, ran) == ("Refunded.", BOTH)
    assert ("sealed" in json.dumps(server.requests[0])) == (protocol != "chat")


def test_without_a_verdict_it_stays_paused_and_asks_nothing(server, llm, run, shop, ran):
    server.script(REPLY)
    paused = run(llm, "?", shop, context=ANN)
    again = run(llm, stored(paused), shop, context=ANN, approvals={"another": True})
    assert [held.id for held in again.pending] == [paused.pending[0].id]
    assert (again.messages, ran, len(server.requests)) == (paused.messages, [], 1)


NEVER_MIND = {"role": "user", "content": "Never mind."}


def test_a_user_may_move_on_from_a_pending_call(server, connect, shop, ran):
    server.script(REPLY, "Fine.")
    history = [*stored(connect().run("?", shop, context=ANN)), NEVER_MIND]
    done = connect().run(history, shop, context=ANN, approvals={"another": True})
    assert (done.answer, done.pending, ran) == ("Fine.", [], [])
    assert [each["role"] for each in done.messages[2:6]] == ["tool", "tool", "tool", "user"]


@pytest.mark.parametrize("start", [0, 1], ids=["whole", "trimmed"])
@pytest.mark.parametrize(("verdict", "expected"), [(True, BOTH), ("Too late.", BOTH[:1])])
def test_approvals_count_beside_a_later_message(server, llm, shop, ran, start, verdict, expected):
    server.script(REPLY, "Done.", "Again?")
    paused = llm.run("?", shop, context=ANN)
    orphan = {"role": "tool", "tool_call_id": "gone", "content": "old"}
    history = [*[orphan] * start, *stored(paused), {"role": "user", "content": "Go ahead."}]
    approvals = {paused.pending[0].id: verdict}
    done = llm.run(history, shop, context=ANN, approvals=approvals)
    assert (ran, server.requests[1]["messages"][-1]) == (expected, history[-1])
    llm.run([*done.messages, NEVER_MIND], shop, context=ANN, approvals=approvals)
    assert ran == expected


def test_a_declined_call_tells_the_model_why(server, llm, run, shop, ran):
    server.script(REPLY, "I may not.")
    paused = run(llm, "?", shop, context=ANN)
    run(llm, stored(paused), shop, context=ANN, approvals={paused.pending[0].id: "Too late."})
    assert ran == BOTH[:1]
    assert "Too late." in server.requests[1]["messages"][-1]["content"]


def test_an_approval_covers_no_later_call_with_the_same_id(server, llm, shop, ran):
    server.script(call("refund", order=7), call("refund", order=8))
    paused = llm.run("?", shop, context=ANN)
    again = llm.run(stored(paused), shop, context=ANN, approvals={"call_0": True})
    assert (ran, [held.arguments for held in again.pending]) == (BOTH[1:], [{"order": 8}])


def test_a_held_call_is_checked_again(server, llm, shop, ran):
    server.script(call("refund", order=7), "Sorry.")
    messages = stored(llm.run("?", shop, context=ANN))
    messages[-1]["tool_calls"][0]["function"]["arguments"] = '{"order": 7, "user": "bob"}'
    done = llm.run(messages, shop, context=ANN, approvals={"call_0": True})
    assert (done.calls[0].ok, ran) == (False, [])


def test_a_held_call_whose_tool_is_gone_is_refused_to_the_model(server, llm, shop, ran):
    server.script(call("refund", order=7), "I can't.")
    paused = llm.run("?", shop, context=ANN)
    done = llm.run(stored(paused), shop[:1], context=ANN, approvals={"call_0": True})
    assert (done.answer, done.calls[0].ok, ran) == ("I can't.", False, [])


def test_a_call_in_the_text_pauses_too(server, llm, shop, ran):
    server.script('<tool_call>{"name": "refund", "arguments": {"order": 7}}</tool_call>', "Done.")
    paused = llm.run("?", shop, context=ANN)
    llm.run(stored(paused), shop, context=ANN, approvals={paused.pending[0].id: True})
    assert ran == BOTH[1:]


def test_call_cannot_pause_and_so_refuses(server, llm, shop, ran):
    server.script(call("refund", order=7))
    with pytest.raises(ToolCallError, match="needs approval"):
        llm.call("?", shop, {"refund": shop[1]}, context=ANN)
    assert ran == []
