"""What must not cross between users, or reach a model: context, hidden tools, events, keys."""

import asyncio
import json
import pickle
import threading
from typing import Annotated
from urllib.parse import quote

import pytest
from pydantic import BaseModel, ValidationError

from tests.support.crewai_fakes import Handler
from toolmend import (
    Injected,
    MissingContextError,
    Tool,
    Toolbox,
    ToolDefinitionError,
    ToolUsage,
    UnknownToolError,
    event_bus,
    tool,
)
from toolmend._redaction import redact
from toolmend.events import ToolUsageErrorEvent, ToolUsageStartedEvent


class Database:
    pass


def orders(status: str, user: Injected[int], db: Injected[Database] | None = None, **more: str):
    return status, user, db


def unresolved(status: str, user: "Injected[OnlyForCheckers]"):  # noqa: F821
    return status, user, None


class TestInjection:
    SCHEMA = {"type": "object", "properties": {"status": {}}, "additionalProperties": True}  # noqa: RUF012

    @pytest.fixture(params=["function", "text annotation", "schema", "renamed", "langchain"])
    def toolbox(self, request):
        if request.param == "langchain":
            marker = pytest.importorskip("langchain_core.tools").InjectedToolArg

            def marked(status: str, user: Annotated[int, marker]):
                return status, user, None

            return Toolbox([tool(marked, name="orders")])
        made = {
            "function": orders,
            "text annotation": tool(unresolved, name="orders"),
            "schema": Tool("orders", "", self.SCHEMA, orders),
            "renamed": tool(tool(orders, name="other"), name="orders"),
        }
        return Toolbox([made[request.param]])

    def test_the_value_comes_from_the_context_alone(self, toolbox):
        context, reply = {"user": 7, "unused": 1}, "[orders(status='open')]"
        assert "user" not in json.dumps(toolbox.definitions("chat"))
        results = [
            toolbox.call("orders", {"status": "open"}, context=context),
            asyncio.run(toolbox.acall("orders", {"status": "open"}, context=context)),
            *toolbox.run(reply, context=context),
            *toolbox.handle(reply, context=context).results,
        ]
        assert {(r.output, *r.arguments) for r in results} == {(("open", 7, None), "status")}
        usage = ToolUsage(tools=toolbox)
        assert usage.use(usage.parse_tool_calling(reply), context=context) == '["open",7,null]'

    @pytest.mark.parametrize("drop", [False, True, "all"])
    def test_a_model_that_sends_it_is_refused(self, toolbox, drop):
        sent = {"status": "open", "user": "1"}
        assert (
            toolbox.call("orders", sent, context={"user": 7}, drop_undeclared=drop).arguments
            is None
        )

    def test_a_missing_one_is_raised_before_anything_runs(self, toolbox, ran):
        toolbox = Toolbox([*toolbox, Tool("first", "", None, lambda: ran.append(1))])
        with pytest.raises(MissingContextError, match="user"):
            toolbox.run("[first(), orders(status='open')]")
        with pytest.raises(MissingContextError):
            toolbox.call("orders", {"status": "open"})
        assert ran == []


def test_the_cache_gives_nobody_another_users_result():
    handler = Handler()
    for user in (1, 2):
        usage = ToolUsage(handler, [orders])
        text = usage.use(
            usage.parse_tool_calling("[orders(status='open')]"), context={"user": user}
        )
        assert text == f'["open",{user},null]'


def test_the_mark_is_not_ignored_on_a_models_field():
    with pytest.raises(TypeError, match="Injected marks a parameter"):

        class Request(BaseModel):
            user: Injected[int]

    declared = Tool("orders", "", {"properties": {"user": {}}}, orders)
    with pytest.raises(ToolDefinitionError, match="both injects and declares"):
        _ = declared.contract


class TestOnly:
    NAMES = ("list_invoices", "delete_invoice", "delete_invoices", "send_payment")

    def test_a_hidden_tool_is_refused_and_never_named(self):
        embedded = []

        def embed(texts):
            embedded.extend(texts)
            return [[1.0, len(text)] for text in texts]

        pytest.importorskip("numpy")
        toolbox = Toolbox((Tool(name, "", None, dict) for name in self.NAMES), embed=embed)
        toolbox.search("warm")
        view = toolbox.only({"delete_invoices", "list_invoices"})
        assert view.names == ("list_invoices", "delete_invoices")
        for asked in ("delete_invoice", "DeleteInvoice", "send_paymnet", "send_pay"):
            result = view.call(asked)
            assert set(result.error.suggestions) == set(view.names)
        assert view.call("ListInvoices").ok
        assert {tool.name for tool in view.search("send a payment")} <= set(view.names)
        assert len(view.definitions("chat")) == 2
        assert len(embedded) == len(self.NAMES) + 2

    def test_views_narrow_and_pickle(self):
        toolbox = Toolbox((Tool(name, "", None, dict) for name in self.NAMES), max_output=1)
        view = toolbox.only(lambda tool: "invoices" in tool.name)
        with pytest.raises(UnknownToolError):
            view.only(["send_payment"])
        copy = pickle.loads(pickle.dumps(view))
        assert (copy.names, copy._runner.limits.max_output) == (view.names, 1)
        assert not copy.call("delete_invoice").ok


def test_a_scope_belongs_to_its_own_thread_and_the_work_that_it_starts():
    toolbox, both_inside = (
        Toolbox([tool(lambda user: user, name="f")], timeout=30),
        threading.Barrier(2),
    )
    heard = {"a": [], "b": [], "global": [], "everywhere": []}

    def listen(name, **options):
        return event_bus.on(
            ToolUsageStartedEvent, lambda _, e: heard[name].append(e.tool_args["user"]), **options
        )

    def serve(user):
        outer = Toolbox(
            [
                Tool(
                    "outer",
                    "",
                    {"properties": {"user": {}}},
                    lambda user: toolbox.call("f", {"user": user}),
                )
            ]
        )
        with event_bus.scoped_handlers():
            listen(user)
            both_inside.wait(10)
            asyncio.run(outer.acall("outer", {"user": user}))
            both_inside.wait(10)

    handlers = [listen("global"), listen("everywhere", everywhere=True)]
    try:
        threads = [threading.Thread(target=serve, args=[user]) for user in "ab"]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        toolbox.call("f", {"user": "c"})
    finally:
        for handler in handlers:
            event_bus.off(ToolUsageStartedEvent, handler)
    assert (heard["a"], heard["b"], heard["global"]) == (["a", "a"], ["b", "b"], ["c"])
    assert sorted(heard["everywhere"]) == [*"aabbc"]
    assert not event_bus.has_handlers


SECRET = "Zq81hunter2Xv"


@pytest.mark.parametrize(
    "message",
    [
        f"GET https://api.example.com/v1?api_key={SECRET}&page=2 failed",
        f"GET https://api.example.com/v1?sig={SECRET} failed",
        f"can't reach postgresql://admin:{SECRET}@db:5432/shop",
        f"can't reach redis://:p@ss{SECRET}@db",
        f"can't reach mysql://app:a/b{SECRET}@db",
        f"Command '['psql', '--password', '{SECRET}']' failed",
        f"404 for https://api.example.com/bot123:{SECRET}{SECRET}/send",
        f"Server=db;User Id=sa;Password={SECRET};",
        f"host=db password='{SECRET} two' dbname=x",
        f"headers were {{'Authorization': 'Basic {SECRET}', 'X-Api-Key': '{SECRET}'}}",
        f"Set-Cookie: sid={SECRET}; Path=/",
        f'{{"access_token": "{SECRET}"}}',
        f"Incorrect API key provided: sk-proj-{SECRET}abcdef",
        f"bad value {SECRET}-from-the-environment",
    ],
)
def test_a_tools_exception_reaches_nobody_with_its_secret(message, monkeypatch):
    def fail():
        raise ConnectionError(message)

    monkeypatch.setenv("SHOP_TOKEN", f"{SECRET}-from-the-environment")
    heard = []
    with event_bus.scoped_handlers():
        event_bus.on(ToolUsageErrorEvent, lambda _, event: heard.append(event))
        result = Toolbox([fail]).call("fail")
    usage = ToolUsage(tools=[fail])
    shown = [usage.use(usage.parse_tool_calling("[fail()]")), usage.last_failure]
    assert SECRET not in repr([result.text, result, heard, heard[0].to_json(), shown])
    assert str(result.error) == message


@pytest.mark.parametrize(
    "message",
    [
        "KeyError: 'token'",
        "Unexpected token: near line 3",
        "GET /a?page=2&city=Oslo: 404",
        "Wait...",
    ],
)
def test_ordinary_messages_are_left_alone(message):
    assert redact(message) == message


def test_a_known_secret_is_found_however_it_was_written_out():
    class Count(BaseModel):
        n: int

    secret = 'Ab/cd+"é9' + "x7Yz" * 20 + "Tail=="
    with pytest.raises(ValidationError) as shortened:
        Count(n=secret)
    for text in (quote(secret, safe=""), quote(secret), json.dumps(secret), str(shortened.value)):
        assert not any(part in redact(text, [secret]) for part in ("x7Yz", "Tail", "Ab/cd"))
