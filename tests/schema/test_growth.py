"""The work of binding grows with the input. Work is counted here, never timed."""

import json
import tracemalloc
from datetime import date
from typing import Annotated, Literal

import pytest
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    PositiveInt,
    create_model,
    field_validator,
)

from tests.support.boxes import INTEGER, STRING, box_of, received, record, refusal
from toolmend import ArgumentsError, ToolDefinitionError
from toolmend._bind import bind, undeclared, written
from toolmend._bind.shapes import Shape
from toolmend.parsing.replies import FoundCall

VISITS = []
Leaf = Annotated[date, BeforeValidator(lambda value: VISITS.append(value) or value)]


class Add(BaseModel):
    x: "Add | Times | Leaf"
    op: Literal["+"]
    notes: list[int] = Field([], max_length=1)


class Times(BaseModel):
    x: "Add | Times | Leaf"
    op: Literal["*"]


class Plus(BaseModel):
    x: "Plus | Minus | int"
    op: Literal["+"]

    @field_validator("x")
    @classmethod
    def is_not_zero(cls, value):
        assert value != 0
        return value


class Minus(BaseModel):
    x: "Plus | Minus | int"
    op: Literal["-"]


class Twin(BaseModel):
    x: "Twin | OtherTwin | int"


class OtherTwin(BaseModel):
    x: "Twin | OtherTwin | int"


def tree(leaf, **fields):
    for _ in range(40):
        leaf = {"x": leaf, **fields}
    return leaf


def test_a_recursive_union_reaches_its_leaf_once():
    VISITS.clear()
    assert isinstance(received(Times, tree("2030-01-02", op="*"))["x"], Times)
    assert VISITS == ["2030-01-02"]


@pytest.mark.parametrize(
    ("leaf", "complaint"),
    [(True, "not true"), ({"op": "+"}, "x.x` is missing"), ("2030-13-45", "valid date")],
)
def test_a_bad_leaf_deep_in_a_recursive_union(leaf, complaint):
    assert complaint in refusal(Times, tree(leaf, op="*"))


def test_a_constraint_that_fails_deep_in_a_recursive_union():
    leaf = {"x": "2030-01-02", "op": "+", "notes": [1, 2]}
    assert "x.notes` has too many items" in refusal(Times, tree(leaf, op="*"))


def test_a_validator_that_fails_deep_in_a_recursive_union():
    assert "x.x` is invalid" in refusal(Plus, tree(0, op="+"))


def test_members_that_nothing_tells_apart_have_a_limit():
    assert "nothing tells apart" in refusal(Twin, tree(1))


@pytest.mark.parametrize(
    ("type_", "item"), [(int, "x"), (PositiveInt, -1), (create_model("Row", a=int), {})]
)
def test_a_long_array_is_refused_at_its_first_faults(parameters_for, type_, item):
    box = box_of(parameters_for(list[type_] | None))
    text = json.dumps({"x": [item] * 70_000})
    box.call("act", {"x": [item]})
    tracemalloc.start()
    try:
        result = box.call("act", text)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "`x[0]" in result.text
    assert peak < 40 * len(text)


@pytest.mark.parametrize("last", ["x", -1])
def test_only_the_bad_stretch_of_a_long_array_is_walked(monkeypatch, last):
    looks = []
    for name in ("accepts", "allows"):
        look = getattr(Shape, name)
        monkeypatch.setattr(Shape, name, lambda *args, look=look: looks.append(1) or look(*args))
    row = record(a={**INTEGER, "minimum": 0})
    text = json.dumps({"x": [{"a": 1}] * 30_000 + [{"a": last}]})
    assert "`x[30000].a`" in refusal(record(x={"type": "array", "items": row}), text)
    assert len(looks) < 3000


def test_every_stretch_of_a_long_array_is_mended(parameters_for):
    items = [*range(700), "700", *range(701, 1500), "1500"]
    assert received(parameters_for(list[int]), {"x": items}) == {"x": list(range(1501))}


def test_validators_run_once_on_a_long_array():
    seen = []
    model = create_model("Parameters", x=list[Annotated[int, AfterValidator(seen.append)]])
    assert box_of(model).call("act", {"x": [1] * 20_000}).ok
    assert len(seen) == 20_000


def test_calls_that_share_a_text_search_it_once():
    reply = json.dumps([{"id": 0}] * 50)
    tool = box_of(record(id=STRING))["act"]
    searches = written._index_numbers.cache_info().misses
    for _ in range(50):
        call = FoundCall("act", {"id": 0}, (), 0, len(reply))
        assert bind(tool, call, reply=reply).arguments == {"id": "0"}
    assert written._index_numbers.cache_info().misses == searches + 1


def deep_schema():
    schema = INTEGER
    for _ in range(400):
        schema = record(x=schema)
    return schema


def long_chain():
    steps = {f"d{i}": {"$ref": f"#/$defs/d{i + 1}"} for i in range(400)}
    return {**record(x={"$ref": "#/$defs/d0"}), "$defs": {**steps, "d400": INTEGER}}


@pytest.mark.parametrize("make", [deep_schema, long_chain])
def test_a_schema_has_a_limit_of_depth(make):
    with pytest.raises(ToolDefinitionError, match="128"):
        box_of(make()).prepare("act", {"x": "1"})


@pytest.mark.parametrize("notes", [{}, {"description": "Either."}])
def test_a_chain_of_unions_over_shared_references(notes):
    steps = {
        f"d{i}": {"anyOf": [{"$ref": f"#/$defs/d{i + 1}", **notes} for _ in range(2)]}
        for i in range(50)
    }
    last = {**INTEGER, "minimum": 0}
    schema = {**record(x={"$ref": "#/$defs/d0"}), "$defs": {**steps, "d50": last}}
    assert received(schema, {"x": "1"}) == {"x": 1}
    assert "minimum" in refusal(schema, {"x": -1})


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf", "allOf"])
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_chain_whose_branches_differ_in_constraints(keyword, is_nested):
    def branch(step, **constraints):
        onward = {"$ref": f"#/$defs/d{step + 1}"}
        return {**(record(x=onward) if is_nested else onward), **constraints}

    steps = {f"d{i}": {keyword: [branch(i, minimum=0), branch(i, maximum=9)]} for i in range(40)}
    last = {**INTEGER, "multipleOf": 2}
    box = box_of({**record(x={"$ref": "#/$defs/d0"}), "$defs": {**steps, "d40": last}})
    even, odd = ({"x": tree(leaf) if is_nested else leaf} for leaf in (2, 3))
    assert box.call("act", even).ok == (keyword != "oneOf")
    assert isinstance(box.call("act", odd).error, ArgumentsError)


def test_a_fault_behind_a_chain_of_all_ofs_is_listed_once():
    steps = {f"d{i}": {"allOf": [{"$ref": f"#/$defs/d{i + 1}"} for _ in "ab"]} for i in range(50)}
    schema = {**record(x={"$ref": "#/$defs/d0"}), "$defs": {**steps, "d50": INTEGER}}
    assert "needs an integer" in refusal(schema, {"x": "many"})


def test_unknown_keys_are_not_compared_with_every_field(monkeypatch):
    pairs = []
    compare = undeclared.is_misspelling
    monkeypatch.setattr(undeclared, "is_misspelling", lambda *a: pairs.append(a) or compare(*a))
    schema = record(x=record(**{f"field_{i}_name": STRING for i in range(500)}))
    unknown = {f"other_{i}_word": 1 for i in range(500)}
    assert received(schema, {"x": unknown}) == {"x": unknown}
    assert "not declared" in refusal(schema, {"x": {"feild_7_name": "a"}})
    assert len(pairs) < 500
