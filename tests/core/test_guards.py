"""What a tool declares of its acts, and the parameters that a model may not set."""

import functools
import pickle
import sys
from collections.abc import Callable
from typing import Annotated, Literal, NewType, Optional, TypeVar

import pytest
from pydantic import create_model
from typing_extensions import TypeAliasType

from tests.routes.table import tagged
from tests.support.boxes import echo
from toolmend import CallId, Injected, Tool, Toolbox, ToolDefinitionError, VetoError, tool
from toolmend._tools.tool import as_tool

T = TypeVar("T")


@pytest.mark.parametrize(
    "name",
    "deleteFile prod__drop_table github-delete_repo files.delete order_cancel SEND_EMAIL "  # noqa: SIM905
    "search__delete_index find_and_remove list_delete todo_list.delete search-drop_index "
    "delete_list send_search_results MakePayment create_refund process_card_payment place_order "
    "buy_ticket clear_all_tasks delete_tags__tagId_ timestream_query_delete_scheduled_query "
    "send_status make_payment_to_vendor".split(),
)
def test_names_whose_verb_is_destructive(name):
    assert tool(echo, name=name).destructive
    assert not tool(echo, name=name, destructive=False).destructive
    assert not tool(echo, name=name, read_only=True).destructive


@pytest.mark.parametrize(
    "name",
    "get_refund_status list_transfers get_most_recent_send_time pay__get_balance undelete "  # noqa: SIM905
    "bank.checkTransfer dropbox_upload transfer.get set_send_time refund_status payment_methods "
    "transfer_list_agreements create_payment_link get_order transfer__upload".split(),
)
def test_names_whose_verb_is_not(name):
    assert not tool(echo, name=name).destructive
    assert not tool(echo, name=name).read_only
    assert tool(echo, name=name, destructive=True).destructive


def test_destructive_overrules_read_only():
    assert not tool(echo, read_only=True, destructive=True).read_only


def raise_error(arguments):
    raise KeyError


@pytest.mark.parametrize("approval", [True, raise_error, lambda _: None, lambda _: 0, lambda _: ""])
def test_only_false_lets_a_call_pass(approval):
    assert tool(echo, approval=approval).needs_approval({})
    assert not tool(echo, approval=lambda _: False).needs_approval({})


def test_an_approval_cannot_change_the_call():
    arguments = {"to": ["a"]}
    tool(echo, approval=lambda given: given["to"].clear()).needs_approval(arguments)
    assert arguments == {"to": ["a"]}


async def ask(arguments): ...


class Asker:
    async def __call__(self, arguments): ...


@pytest.mark.parametrize(
    "options",
    [
        *({"approval": each} for each in (ask, Asker(), "yes", None)),
        *({"max_repeats": each} for each in (0, True, 1.5)),
        {"read_only": "no"},
        {"destructive": 0},
    ],
)
def test_bad_guards(options):
    with pytest.raises(ToolDefinitionError, match=next(iter(options))):
        tool(echo, **options)


def is_large(arguments):
    return arguments.get("amount", 0) > 100


@tool(approval=is_large, max_repeats=None, timeout=5)
def refund(amount: int, reason: str = ""):
    """Pays back."""


def decorate(function):
    return functools.wraps(function)(lambda **keywords: function(**keywords))


def in_langchain(function):
    structured = pytest.importorskip("langchain_core.tools").StructuredTool
    return structured.from_function(function, name="other")


def in_crewai(function):
    return pytest.importorskip("crewai.tools").tool("other")(function)


@pytest.mark.parametrize(
    "wrap",
    [
        decorate,
        functools.partial,
        functools.cache,
        lambda inner: Tool("other", "", inner.schema, inner.__call__),
        lambda inner: Tool("other", "", inner.schema, inner),
        lambda inner: tool(inner, name="other"),
        lambda inner: tool(decorate(inner), approval=lambda _: False),
        lambda inner: pickle.loads(pickle.dumps(tool(inner, name="other"))),
        in_langchain,
        lambda inner: tool(in_langchain(decorate(inner)), name="another"),
        in_crewai,
        lambda inner: in_crewai(inner).to_structured_tool(),
    ],
)
def test_guards_survive_wrapping(wrap):
    outer = as_tool(wrap(refund))
    assert [outer.needs_approval({"amount": n}) for n in (1, 999)] == [False, True]
    assert isinstance(Toolbox([outer]).call(outer.name, {"amount": 999}).error, VetoError)
    assert (outer.destructive, outer.max_repeats, outer.timeout) == (True, None, 5)


def test_an_approval_sees_what_a_partial_has_fixed():
    assert as_tool(functools.partial(refund, amount=999)).needs_approval({})
    assert as_tool(functools.partial(refund, 999)).needs_approval({})
    assert not as_tool(functools.partial(refund, amount=1)).needs_approval({})


def test_a_copy_may_declare_otherwise():
    assert not tool(refund, approval=False).approval
    assert tool(refund, read_only=True).read_only
    assert tool(echo).max_repeats is ...


def test_a_tool_gets_the_id_of_its_call():
    def pay(key: CallId, again: "CallId | None" = None, **rest):
        return key, again

    box = Toolbox([pay])
    assert (box["pay"].id_parameters, box["pay"].injected) == (("key", "again"), {})
    assert box["pay"].schema["properties"] == {}
    result = box.call("pay")
    assert result.output == (result.id, result.id)
    assert not box.call("pay", {"key": "mine"}).ok


User = Injected[str]
Aliased = TypeAliasType("Aliased", Injected[str])
Generic = TypeAliasType("Generic", Injected[T], type_params=(T,))
Maybe = TypeAliasType("Maybe", T | None, type_params=(T,))
InText = TypeAliasType("InText", "Injected[str]")
Tree = TypeAliasType("Tree", "list[Tree] | int")
HINTS = [Aliased, Generic[str], Maybe[User], InText, NewType("New", User), Aliased | None]
HINTS += ["Aliased", "'User'", Optional["User"], TypeAliasType("Twice", Aliased)]
HINTS += ["Generic[Unknown]", "User | Unknown", "unknown.Injected[str]"]
if sys.version_info >= (3, 12):
    exec("type Native = Injected[str]; HINTS += [Native]")


@pytest.mark.parametrize("hint", HINTS, ids=str)
def test_a_model_cannot_set_what_an_alias_injects(hint):
    def whoami(user: hint):
        return user

    box = Toolbox([whoami])
    assert box["whoami"].schema["properties"] == {}
    assert box.call("whoami", context={"user": "ann"}).output == "ann"
    assert not box.call("whoami", {"user": "root"}, context={"user": "ann"}).ok


@pytest.mark.skipif(sys.version_info < (3, 12), reason="`type` is new in Python 3.12")
def test_an_alias_that_cannot_be_read_lets_no_call_pass():
    scope = {"Injected": Injected}
    exec("type User = Injected[Unknown]\ndef whoami(user: User): return user", scope)
    unread = Tool("whoami", "", {"type": "object"}, scope["whoami"])
    with pytest.raises(ToolDefinitionError, match="Unknown"):
        _ = unread.contract


@pytest.mark.parametrize("hint", [Tree, Literal["User"], Annotated[str, "Injected"]], ids=str)
def test_what_only_mentions_a_mark_is_the_models(hint):
    def function(a: hint): ...

    assert not tool(function).hidden


@pytest.mark.parametrize("hint", [Aliased, CallId])
def test_a_mark_is_no_field_of_a_model(hint):
    with pytest.raises(TypeError, match="not a model's field"):
        create_model("Model", user=hint)


def test_a_default_counts_as_if_it_had_been_sent():
    def pay(amount: int = 500):
        return amount

    assert tool(pay, approval=is_large).needs_approval({})
    assert not tool(pay, approval=lambda given: given["amount"] > 900).needs_approval({})
    reply = tagged("pay") + tagged("pay", amount=500)
    assert [result.ok for result in Toolbox([pay]).run(reply)] == [True, False]


def test_a_default_that_json_cannot_show_stops_no_call():
    def pay(amount: int, log: Callable = print):
        return amount

    results = Toolbox([pay]).run(tagged("pay", amount=1) + tagged("pay", amount=2))
    assert [result.output for result in results] == [1, 2]
