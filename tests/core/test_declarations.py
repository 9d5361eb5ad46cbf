"""Functions' schemas: equal to Pydantic's, shared where declared alike, and never stale."""

import functools
import gc
import inspect
import json
import sys
import weakref
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NewType, Optional

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, PositiveInt, RootModel, create_model
from typing_extensions import TypeAliasType, TypedDict

from toolmend import Toolbox, tool
from toolmend._tools import declarations


class Colour(Enum):
    RED = "red"


class Node(BaseModel):
    """A tree."""

    colour: Colour = Colour.RED
    children: "list[Node]" = []


@dataclass
class Point:
    x: int


class Row(TypedDict):
    at: Point


class Pair(NamedTuple):
    a: int


LEAVES = [str, int, float, bool, None, Any, list, dict, bytes, date, timedelta, Decimal, Path]
LEAVES += [Colour, Node, Point, Row, Pair, RootModel[int], create_model("Point", y=str)]
LEAVES += [Literal["a"], Literal["a", "b"], Literal["b", "a"], Literal[1], Literal[True, "1"]]
LEAVES += [NewType("Id", int), TypeAliasType("Ids", list[int]), PositiveInt]
LEAVES += [Annotated[int, "Said."], Annotated[str, Field(title="Own", description="Its own.")]]

types = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.one_of(
        inner.map(lambda each: list[each]),
        inner.map(lambda each: dict[str, each]),
        inner.map(lambda each: Optional[each]),  # noqa: UP045
        st.tuples(inner, inner).map(lambda pair: tuple[pair]),
        st.tuples(inner, st.sampled_from([str, Node])).map(lambda pair: pair[1] | pair[0]),
    ),
    max_leaves=3,
)
DEFAULTS = [None, 0, 1, True, 1.0, "", "a", [], (1, "a"), {"b": 1, "a": [2]}, Colour.RED]
DEFAULTS += [date(2030, 1, 1), Point(1), Field(3, description="Three.")]
signatures = st.dictionaries(
    st.sampled_from(["a", "user_id", "userId", "x1y", "from_", "_id", "json", "title", "été"]),
    st.tuples(types, st.just(inspect.Parameter.empty) | st.sampled_from(DEFAULTS)),
    max_size=4,
)


def declare(parameters):
    def function():
        """Does it.

        Args:
            a: The first.
            json: Some text.
        """

    kind = inspect.Parameter.KEYWORD_ONLY
    function.__signature__ = inspect.Signature(
        inspect.Parameter(name, kind, default=default, annotation=hint)
        for name, (hint, default) in parameters.items()
    )
    return tool(function)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(signatures)
def test_the_schema_is_pydantics_to_the_letter(parameters):
    declared = declare(parameters)
    assert json.dumps(declared.schema) == json.dumps(declared.parameters.model_json_schema())


def test_a_plain_signature_needs_no_model(monkeypatch):
    monkeypatch.setattr(declarations, "create_model", lambda *_, **__: pytest.fail("Built one."))
    declared = declare({"unusual": (list[Node], None), "a": (Literal["x"], "x")})
    assert list(declared.schema["properties"]) == ["unusual", "a"]


def test_closures_share_a_schema_and_a_contract_but_run_as_themselves():
    def make(user):
        def greet(word: Annotated[str, Field(max_length=9)], to: list[str] | None = None):
            return f"{word} {user}"

        return Toolbox([greet])

    first, second = make("ann"), make("bob")
    assert first["greet"].schema is second["greet"].schema
    assert first["greet"].contract is second["greet"].contract
    assert [box.call("greet", {"word": "Hi"}).text for box in (first, second)] == [
        "Hi ann",
        "Hi bob",
    ]


@pytest.mark.parametrize("wrap", [lambda user: lambda: user, lambda user: user.__str__])
def test_a_default_factory_stays_with_its_closure(wrap):
    def make(name):
        def whoami(user: str = Field(default_factory=wrap(name))):
            return user

        def annotated(user: Annotated[str, Field(default_factory=wrap(name))]):
            return user

        return Toolbox([whoami, annotated])

    for name in ("ann", "bob"):
        assert [make(name).call(each).output for each in ("whoami", "annotated")] == [name] * 2


@pytest.mark.parametrize(
    "hint",
    ["Order", "shop.Order", Optional["Order"], "Order | None"],  # noqa: F821
)
def test_an_annotation_in_text_means_what_its_names_do_now(hint, monkeypatch):
    def place(order: hint):
        return order

    module = sys.modules[__name__]
    monkeypatch.setattr(module, "shop", module, raising=False)
    for field in ("old", "new"):
        model = create_model("Order", **{field: int})
        monkeypatch.setattr(module, "Order", model, raising=False)
        assert type(Toolbox([place]).call("place", {"order": {field: 1}}).output) is model


@pytest.mark.parametrize(
    "pair",
    [
        [(Any, 1), (Any, True)],
        [(Any, [1]), (Any, [1.0])],
        [(int | str, None), (str | int, None)],
        [(Literal["a", "b"], None), (Literal["b", "a"], None)],
        [(Annotated[int, Field(ge=1)], 5), (Annotated[int, Field(ge=2)], 5)],
        [(create_model("M", a=int), None), (create_model("M", b=int), None)],
    ],
)
def test_declarations_that_only_look_equal_are_kept_apart(pair):
    first, second = (json.dumps(declare({"x": each}).schema) for each in pair)
    assert first != second


def test_a_function_that_was_changed_is_read_again():
    def function(a: int = 1): ...

    def describe():
        return Toolbox([function])["function"].schema["properties"]["a"]

    assert describe()["default"] == 1
    function.__defaults__ = (2,)
    assert describe()["default"] == 2
    function.__annotations__["a"] = float
    assert describe()["type"] == "number"
    function.__doc__ = "Does it.\n\nArgs:\n    a: New."
    assert describe()["description"] == "New."


def test_no_cache_keeps_a_requests_data():
    class Session: ...

    def serve(session):
        def look(a: int = Field(default_factory=lambda: id(session))): ...
        def plain(a: int = 1, connection=None):
            return session is connection

        box = Toolbox([look, functools.partial(plain, connection=session)])
        assert box.call("look").ok
        assert box.call("plain").output is True
        return weakref.ref(session)

    gone = serve(Session())
    gc.collect()
    assert gone() is None
