import functools
import inspect
import pickle
from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import Annotated, get_type_hints

import pytest
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    create_model,
)

from tests.support.boxes import echo, received, refusal
from toolmend import Tool, Toolbox, ToolDefinitionError, tool


class Seat(Enum):
    AISLE = "aisle"
    WINDOW = "window"


class Traveller(BaseModel):
    name: str
    age: int = 30


@dataclass
class Leg:
    day: date


@tool
def book(who: "list[Traveller]", leg: Leg, seat: Annotated[Seat, "Where to sit."] = Seat.AISLE):
    """Book a flight.

    It is paid for at once.

    Args:
        who: Everyone who flies.
    """
    return who, leg, seat


class Counter:
    count = 0

    @tool
    def add(self, step: int):
        self.count += step
        return self.count


def call(function, arguments):
    box = Toolbox([function])
    return box.call(box.names[0], arguments)


def test_signature_and_docstring_describe_the_tool():
    assert (book.name, book.description) == ("book", "Book a flight.\n\nIt is paid for at once.")
    assert book.schema["required"] == ["who", "leg"]
    assert book.schema["properties"]["who"]["description"] == "Everyone who flies."
    assert book.schema["properties"]["seat"]["description"] == "Where to sit."
    assert book([], None) == ([], None, Seat.AISLE)


def test_names_and_descriptions_can_be_given():
    assert tool("a")(echo).name == tool(name="a")(echo).name == tool(echo, name="a").name == "a"
    assert tool(description="b")(echo).description == "b"


def test_functions_get_typed_values_and_results_keep_json():
    arguments = {"who": [{"name": "A"}], "leg": {"day": "2030-01-02"}, "seat": "window"}
    result = call(book, arguments)
    assert result.output == ([Traveller(name="A")], Leg(date(2030, 1, 2)), Seat.WINDOW)
    assert result.arguments == arguments


def test_nested_keys_that_pydantic_would_ignore_are_refused():
    result = call(book, {"who": [{"name": "A", "infant": True}], "leg": {"day": "2030-01-02"}})
    assert "`who[0].infant` is not declared; `who[0]` takes only name, age" in result.text


def test_a_union_member_that_would_ignore_a_key_does_not_win():
    model = create_model("Parameters", x=Traveller | Leg)
    assert "not declared" in refusal(model, {"x": {"name": "A", "day": "2030-01-02"}})


def test_a_left_out_argument_is_left_to_the_function():
    marker = []

    def function(a: list = marker, b: int = Field(7, ge=0), c: int = None):  # noqa: RUF013
        return a is marker, b, c

    assert call(function, {}).output == (True, 7, None)
    assert call(function, {"c": None}).output == (True, 7, None)
    assert "`b` is invalid" in call(function, {"b": -1}).text


def test_the_models_default_serves_where_the_function_has_none():
    assert call(Tool("t", "", Traveller, lambda name, age: age), {"name": "A"}).output == 30
    assert call(Tool("t", "", Traveller, lambda name, age=1: age), {"name": "A"}).output == 1


def test_a_function_with_no_readable_signature_is_given_keywords():
    def function(**keywords):
        return keywords

    function.__signature__ = 1
    assert call(Tool("t", "", Traveller, function), {"name": "A"}).output == {"name": "A"}


def test_keywords_of_any_name():
    def function(json: str, _id: int, model_config: bool, self: str = "", **rest: int):
        return json, _id, model_config, self, rest

    arguments = {"json": "a", "_id": "1", "model_config": True, "self": "b", "more": "2"}
    assert call(function, arguments).output == ("a", 1, True, "b", {"more": 2})


def test_positional_only_parameters():
    @tool
    async def function(a: int, b: int = 2, c: int = Field(3), /, d: int = 4):
        return a, b, c, d

    assert call(function, {"a": "1"}).output == (1, 2, 3, 4)
    assert call(function, {"d": 7, "c": 6, "a": 5}).output == (5, 2, 6, 7)


def test_a_default_stands_in_for_a_missing_type():
    def function(dry_run=True, wait=10, label="a"):
        return dry_run, wait, label

    arguments = {"dry_run": "false", "wait": "0.5", "label": ["1"]}
    assert call(function, arguments).output == (False, 0.5, ["1"])


def test_what_a_partial_fixes_cannot_be_overridden():
    fixed = functools.partial(echo, tenant="a")
    for function in (fixed, functools.lru_cache(fixed)):
        assert call(function, {"n": 1}).output == {"tenant": "a", "n": 1}
        assert "`tenant` is not declared" in call(function, {"tenant": "b"}).text


def test_a_tool_can_be_renamed_or_partly_applied():
    renamed = tool(book, name="reserve")
    assert (renamed.description, renamed.schema["required"]) == (book.description, ["who", "leg"])
    assert call(functools.partial(book, leg=None), {"who": []}).output == ([], None, Seat.AISLE)


def test_aliases():
    class Mail(BaseModel):
        model_config = ConfigDict(populate_by_name=True)
        sender: str = Field(alias="from")
        copies: int = Field(0, validation_alias=AliasChoices("cc", "n"))

    assert received(Mail, {"from": "a", "n": "2"}) == {"sender": "a", "copies": 2}
    assert received(Mail, {"sender": "a"}) == {"sender": "a"}
    assert "give only one" in refusal(Mail, {"from": "a", "sender": "b"})


@pytest.mark.parametrize("written", [1, "1"])
def test_a_validator_runs_once(written):
    seen = []
    doubled = Annotated[int, AfterValidator(lambda value: seen.append(value) or value * 2)]
    assert received(create_model("Parameters", x=doubled), {"x": written}) == {"x": 2}
    assert seen == [1]


def test_a_validator_may_read_what_the_schema_does_not_allow():
    model = create_model("Parameters", x=Annotated[list[str], BeforeValidator(str.split)])
    assert received(model, {"x": "a b"}) == {"x": ["a", "b"]}
    assert "TypeError" in refusal(model, {"x": ["a"]})


def test_a_strict_model_takes_the_json_of_its_types():
    model = create_model("Parameters", __config__=ConfigDict(strict=True), x=tuple[date, Seat])
    assert received(model, {"x": ["2030-01-02", "aisle"]}) == {"x": (date(2030, 1, 2), Seat.AISLE)}


def test_methods_partials_and_callable_objects():
    class Greeter:
        def __call__(self, greeting: "str", who: "Traveller"):
            return f"{greeting} {who.name}"

    assert call(Counter().add, {"step": 2}).output == 2
    assert call(Greeter(), {"greeting": "Hi", "who": {"name": "A"}}).output == "Hi A"
    fixed = functools.partial(Greeter(), greeting="Hi")
    assert "not declared" in call(fixed, {"greeting": "Go", "who": {"name": "A"}}).text


def test_pickling():
    assert pickle.loads(pickle.dumps(book)) is book
    box = Toolbox([Counter().add, echo, Tool("t", "", {"type": "object"}, echo)])
    calls = [("add", {"step": 1}), ("echo", {"a": 1}), ("t", {"a": 1})]
    assert all(box.call(*each).ok for each in calls)
    copy = pickle.loads(pickle.dumps(box))
    assert [copy.call(*each).output for each in calls] == [2, {"a": 1}, {"a": 1}]


def opaque(a: Counter): ...
def undefined(a: "Missing"): ...  # noqa: F821


@pytest.mark.parametrize(
    ("function", "cause"),
    [(Counter.add, "from an instance"), (opaque, "Counter"), (undefined, "Missing")],
)
def test_a_signature_that_cannot_be_a_tool(function, cause):
    with pytest.raises(ToolDefinitionError, match=cause):
        _ = tool(function).contract


@pytest.mark.parametrize(
    "make",
    [
        lambda: Tool(" ", "", {}, echo),
        lambda: Tool("t", "", "{}", echo),
        lambda: Tool("t", "", {}, None),
        lambda: tool(classmethod(echo)),
        lambda: Toolbox(["t"]),
        lambda: Toolbox([Counter]),
        lambda: Toolbox([echo, echo]),
    ],
)
def test_definition_errors(make):
    with pytest.raises(ToolDefinitionError):
        make()


def test_other_libraries_can_take_a_tool_for_its_function():
    async def fetch(url: "Leg", *, tries: int = 1) -> str:
        """Fetches."""

    for decorated in (tool("other")(fetch), tool(tool(fetch), timeout=1)):
        for name in ("__name__", "__qualname__", "__doc__", "__module__"):
            assert getattr(decorated, name) == getattr(fetch, name)
        assert inspect.signature(decorated) == inspect.signature(fetch)
        assert get_type_hints(decorated) == get_type_hints(fetch)
        assert inspect.iscoroutinefunction(decorated)
    assert (Counter().add.__name__, [*inspect.signature(Counter().add).parameters]) == (
        "add",
        ["step"],
    )
