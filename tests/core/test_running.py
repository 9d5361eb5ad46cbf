"""Calls run in order, as approved, with nothing lost or leaked."""

import asyncio
import copy
import json
import os
import pickle
import random
import threading
import time
from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from urllib.parse import quote, urlsplit

import pytest
from pydantic import BaseModel, TypeAdapter

from tests.routes.table import tagged
from tests.support.protocols import Say, completion
from tests.support.replies import PROVIDERS, calling, respond
from toolmend import (
    CallId,
    Injected,
    ResponseError,
    Tool,
    Toolbox,
    ToolTimeoutError,
    event_bus,
    tool,
)
from toolmend.events import ToolCallHeldEvent, ToolSelectionErrorEvent, ToolUsageEvent

ASKED = {"role": "user", "content": "?"}


@pytest.fixture(params=PROVIDERS)
def provider(request):
    return request.param


def recorder(name, ran, **options):
    return Tool(name, "", {"type": "object"}, lambda **given: ran.append((name, given)), **options)


class TestOrder:
    def run(self, names, **options):
        log = []

        async def work(n: int):
            log.append(n)
            await asyncio.sleep(0.001)
            log.append(-n)

        tools = [tool(work, name="read", read_only=True), tool(work, name="write")]
        say = Say(calls=[(name, {"n": n}) for n, name in enumerate(names.split(), 1)])
        asyncio.run(Toolbox(tools, **options).ahandle(respond("chat", say)))
        return log

    def test_only_read_only_neighbours_overlap(self):
        assert self.run("write write read read write") == [1, -1, 2, -2, 3, 4, -3, -4, 5, -5]

    def test_all_overlap_on_request(self):
        assert self.run("write read write", parallel=True) == [1, 2, 3, -1, -2, -3]

    @pytest.mark.parametrize("is_async", [False, True])
    def test_nothing_writes_after_a_call_that_timed_out(self, ran, is_async):
        release = threading.Event()
        slow = Tool("slow", "", None, lambda: release.wait(10), timeout=0.02)
        toolbox = Toolbox([slow, recorder("write", ran), recorder("read", ran, read_only=True)])
        reply = "[slow(), write(a=1), read(a=1)]"
        results = asyncio.run(toolbox.arun(reply)) if is_async else toolbox.run(reply)
        release.set()
        assert "`slow` timed out and may still be running" in results[1].text
        assert ran == [("read", {"a": 1})]


class TestDestructive:
    def test_it_runs_from_text_only_alone(self, ran):
        toolbox, call = Toolbox([recorder("delete_file", ran)]), tagged("delete_file", path="a")
        assert not toolbox.run(f"Dit voer ik niet uit:\n{call}")[0].ok
        assert toolbox.run(call)[0].ok
        assert len(ran) == 1

    @pytest.mark.parametrize(
        ("asked", "name", "runs"),
        [
            ("delete_posta", "delete_pasta", False),
            ("drop_table", "prod__drop_table", False),
            ("delete_fiel", "delete_file", True),
            ("functions.DeleteFile", "delete_file", True),
            ("list_tables", "prod__list_tables", True),
        ],
    )
    def test_its_name_must_be_plain(self, ran, asked, name, runs):
        result = Toolbox([recorder(name, ran)]).call(asked, {})
        assert result.ok == runs
        assert runs or name in result.text

    @pytest.mark.parametrize(
        ("name", "values", "runs"),
        [
            ("pay", "1121", "12"),
            ("roll", "111", "111"),
            ("roll", "11112", "12"),
            ("roll", "12121", "12121"),
        ],
    )
    def test_equal_calls(self, ran, provider, name, values, runs):
        say = Say(calls=[(name, {"n": n}) for n in values])
        outcome = Toolbox([recorder(name, ran)]).handle(respond(provider, say))
        assert "".join(given["n"] for _, given in ran) == runs
        assert sum("not run again" in each.text for each in outcome.results) == len(values) - len(
            runs
        )


class TestApproval:
    @pytest.fixture
    def toolbox(self, ran):
        return Toolbox([recorder("refund", ran, approval=True), recorder("look", ran)])

    @pytest.mark.parametrize("tells_history", [False, True])
    @pytest.mark.parametrize("second", [1, 999])
    def test_an_id_that_the_server_uses_again(self, toolbox, provider, ran, tells_history, second):
        history = [ASKED]
        approvals = {}
        for order in (1, second):
            paused = toolbox.handle(
                respond(provider, calling("refund", order=order)),
                history if tells_history else None,
            )
            history += paused.messages
            approvals = approvals or {paused.pending[0].id: True}
            outcome = toolbox.handle(history, approvals=approvals)
            history += outcome.messages
        assert ran == [("refund", {"order": 1})]
        toolbox.handle(history, approvals={outcome.pending[0].id: True})
        assert len(ran) == 2

    def test_an_approval_of_a_text_call_is_for_that_turn(self, toolbox, ran):
        text, history = "[refund(order=1)]", [ASKED]
        approvals = {toolbox.handle(text, history).pending[0].id: True}
        history += toolbox.handle(text, history, approvals=approvals).messages
        assert toolbox.handle(text, history, approvals=approvals).pending
        assert len(ran) == 1

    @pytest.mark.parametrize("seed", range(60))
    def test_only_a_call_equal_to_the_approved_one_runs(self, ran, seed):
        rng = random.Random(seed)
        provider = rng.choice(PROVIDERS)
        toolbox = Toolbox(recorder(name, ran, approval=True) for name in ("refund", "pay"))

        def draw():
            calls = [
                (rng.choice(["refund", "pay"]), {"n": rng.randrange(3)})
                for _ in range(rng.randint(1, 3))
            ]
            return respond(provider, Say(calls=calls))

        paused = toolbox.handle(draw(), [ASKED])
        chosen = [each for each in paused.pending if rng.random() < 0.8]
        approvals = json.loads(json.dumps({each.id: True for each in chosen}))
        stored = json.dumps([ASKED, *paused.messages])
        swaps = [
            ("call_0", "call_1"),
            ("call_1", "call_0"),
            ("refund", "pay"),
            (": 1", ": 2"),
            (": 0", ": 1"),
        ]
        for old, new in rng.sample(swaps, rng.randrange(3)):
            stored = stored.replace(old, new, rng.choice([1, -1]))
        history = json.loads(stored)
        for _ in range(4):
            response = rng.choice([history, draw()])
            try:
                history = (
                    history
                    + toolbox.handle(
                        response, rng.choice([history, None]), approvals=approvals
                    ).messages
                )
            except ResponseError:
                continue
        assert all(call in [(each.tool_name, each.arguments) for each in chosen] for call in ran)

    def test_a_neighbour_does_not_stand_in_for_a_tool_that_is_gone(self, provider, ran):
        before = Toolbox([recorder("index_table", ran, approval=True)])
        paused = before.handle(respond(provider, calling("index_table")))
        after = Toolbox([recorder("prod__index_table", ran)])
        outcome = after.handle(paused.messages, approvals={paused.pending[0].id: True})
        assert (outcome.results[0].ok, ran) == (False, [])

    def test_a_decimal_runs_as_it_was_shown(self, provider, ran):
        @tool(approval=True)
        def pay(amount: Decimal):
            ran.append(amount)

        toolbox, say = Toolbox([pay]), Say(calls=[("pay", '{"amount": 1.000000000000000001}')])
        paused = toolbox.handle(respond(provider, say, True))
        toolbox.handle(
            json.loads(json.dumps(paused.messages)), approvals={paused.pending[0].id: True}
        )
        assert ran == [Decimal("1.000000000000000001")]

    def test_anthropic_gets_all_results_in_one_message(self, toolbox):
        say = Say(calls=[("fly", {}), ("refund", {}), ("look", {})])
        paused = toolbox.handle(respond("anthropic", say))
        outcome = toolbox.handle(paused.messages, approvals={paused.pending[0].id: True})
        _, results = paused.messages + outcome.messages
        assert [each.get("is_error") for each in results["content"]] == [True, None, None]
        assert "no tool named" in results["content"][0]["content"]

    def test_a_function_decides(self, ran):
        toolbox = Toolbox([recorder("refund", ran, approval=lambda given: given["sum"] > 100)])
        assert toolbox.call("refund", {"sum": 5}).ok
        assert not toolbox.call("refund", {"sum": 500}).ok
        plan = toolbox.plan("[refund(sum=5)]")
        plan.calls[0].arguments["sum"] = 500
        assert toolbox.handle(plan).pending
        assert ran == [("refund", {"sum": 5})]

    def test_a_held_call_is_an_event(self, toolbox):
        heard = []
        with event_bus.scoped_handlers():
            event_bus.on(ToolUsageEvent, lambda _, event: heard.append(event))
            [held] = toolbox.handle("[refund(order=1)]").pending
        assert [(type(e), e.tool_call_id) for e in heard] == [(ToolCallHeldEvent, held.id)]

    def test_a_call_that_is_resumed_twice_has_one_id(self, provider, ran):
        @tool(approval=True)
        def refund(order: int, key: CallId):
            ran.append(key)

        toolbox = Toolbox([refund])
        paused = toolbox.handle(respond(provider, calling("refund", order=1)))
        [held] = paused.pending
        results = [
            toolbox.handle(paused.messages, approvals={held.id: True}).results[0] for _ in "12"
        ]
        assert ran == [each.id for each in results] == [held.id] * 2

    def test_a_paused_call_cannot_be_edited(self, toolbox):
        [held] = toolbox.handle("[refund(items=[1])]").pending
        for edit in (
            lambda: held.arguments.update(a=1),
            lambda: held.arguments["items"].append(2),
            lambda: setattr(held, "arguments", {}),
            lambda: held.refuse("no"),
        ):
            with pytest.raises(TypeError, match="can't be changed"):
                edit()
        with pytest.raises(AttributeError):
            held.held = False
        for own in (copy.deepcopy(held.arguments), pickle.loads(pickle.dumps(held.arguments))):
            own["items"].append(2)
        assert json.dumps(held.arguments) == '{"items": [1]}'

    def test_a_plans_call_can_be_refused_with_a_reason(self, toolbox, ran):
        plan = toolbox.plan("[look(a=1)]")
        plan.calls[0].refuse("Not now.")
        assert toolbox.handle(plan).results[0].text.endswith("did not run. Not now.")
        assert ran == []


class TestResults:
    def test_an_iterator_is_read_once(self):
        output = {"rows": map(str, [1, 2]), "by_day": {date(2030, 1, 1): 2}}
        result = Toolbox([Tool("f", "", None, lambda: output)]).call("f")
        assert result.text == '{"rows":["1","2"],"by_day":{"2030-01-01":2}}'

    def test_a_nested_generator_is_part_of_the_call(self):
        def fail():
            yield 1
            raise KeyError("gone")

        def crawl():
            while True:
                yield time.sleep(0.005)

        tools = [Tool(f.__name__, "", None, lambda f=f: {"rows": f()}) for f in (fail, crawl)]
        toolbox = Toolbox(tools, timeout=0.5)
        assert isinstance(toolbox.call("fail").error, KeyError)
        assert isinstance(toolbox.call("crawl").error, ToolTimeoutError)

    @pytest.mark.parametrize("user", ["ada-7731", 7731, {"id": "ada-7731"}])
    def test_an_injected_value_stays_out_of_errors(self, user):
        def look(user: Injected[object]):
            return {}[user["id"] if isinstance(user, dict) else user]

        heard = []
        with event_bus.scoped_handlers():
            event_bus.on(ToolUsageEvent, lambda _, event: heard.append(event))
            result = Toolbox([look]).call("look", context={"user": user})
        assert "KeyError" in result.text
        assert "7731" not in f"{result!r} {heard[1].to_json()['error']} {heard[1].message}"

    def test_an_unknown_name_in_a_broken_reply_is_no_tools_name(self):
        call, heard = {"id": "a", "function": {"name": "f(key='x')", "arguments": "{}"}}, []
        with event_bus.scoped_handlers():
            event_bus.on(ToolUsageEvent, lambda _, event: heard.append(type(event)))
            Toolbox([]).handle(completion("content_filter", tool_calls=[call]))
        assert heard == [ToolSelectionErrorEvent]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_fork_while_the_search_index_is_built():
    numpy = pytest.importorskip("numpy")
    inside, release, parent = threading.Event(), threading.Event(), os.getpid()

    def embed(texts):
        if os.getpid() == parent:
            inside.set()
            release.wait(60)
        return numpy.ones((len(texts), 2))

    toolbox = Toolbox([Tool("get_tides", "Tides.", None, list)], embed=embed)
    thread = threading.Thread(target=toolbox.search, args=["tides"])
    thread.start()
    assert inside.wait(60)
    if not (child := os.fork()):
        threading.Timer(20, os._exit, [2]).start()
        os._exit(0 if toolbox.search("tides") else 1)
    status = os.waitpid(child, 0)[1]
    release.set()
    thread.join()
    assert status == 0


@pytest.mark.parametrize(
    ("value", "fail"),
    [
        ("swordfish" * 9, TypeAdapter(int).validate_python),
        ("swordfish@example.com", lambda value: {}[quote(value)]),
        ("db://ada:swordfish@host/a", lambda value: {}[urlsplit(value).password]),
    ],
)
def test_an_injected_value_is_not_shown_shortened_encoded_or_in_part(value, fail):
    def look(user: Injected[str]):
        return fail(user)

    result = Toolbox([look]).call("look", context={"user": value})
    assert "swordfish" in str(result.error)
    assert "swordfish" not in result.text


class Cart(BaseModel):
    items: list[str]


class Feed(BaseModel):
    rows: Iterable[int]


def test_a_model_is_shown_as_it_was_returned():
    cart = Cart(items=[])

    def add(item: str):
        cart.items.append(item)
        return cart

    results = Toolbox([add]).run("[add(item='a'), add(item='b')]")
    assert [each.text for each in results] == ['{"items":["a"]}', '{"items":["a","b"]}']


def test_a_models_iterator_is_part_of_the_call():
    toolbox = Toolbox([Tool("f", "", None, lambda: [Feed(rows=(1 // n for n in (1, 0)))])])
    assert not toolbox.call("f").ok
