import json
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import Annotated, Literal, NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, TypeAdapter, create_model

from tests.data import cases
from tests.support.boxes import INTEGER, STRING, box_of, received, record, refusal


@pytest.mark.parametrize(
    "case", [case for case in cases("arguments") if "schema" in case], ids=lambda case: case["id"]
)
def test_cases(case):
    prepared = box_of(case["schema"], "add_plant").prepare("add_plant", case["text"])
    assert json.dumps(prepared.arguments) == json.dumps(case["expect"])


@pytest.mark.parametrize(
    ("type_", "written", "meant"),
    [
        (int, "15", 15),
        (int, " -15 ", -15),
        (int, "007", 7),
        (int, "15.0", 15),
        (int, 3.0, 3),
        (int, "1,204,000", 1204000),
        (int, "9" * 40, 10**40 - 1),
        (float, "1,204.5", 1204.5),
        (float, "-2.5e-3", -0.0025),
        (bool, "False", False),
        (str, 88410, "88410"),
        (int | None, "null", None),
        (str | None, "null", "null"),
        (int | str, "15", "15"),
        (Literal["auto"] | int, "15", 15),
        (Literal["1", "2"], 2, "2"),
        (Literal[1, 2], "2", 2),
        (list[int], "[1, '2']", [1, 2]),
        (list[list[int]], ["[1]", [2]], [[1], [2]]),
        (list[int], (1, "2"), [1, 2]),
        (list[str], json.dumps(json.dumps(["a"])), ["a"]),
        (int, '"15"', 15),
        (str, '"15"', '"15"'),
        (dict[str, bool], '{"a": "true"}', {"a": True}),
        (list[str] | str, '["a"]', '["a"]'),
    ],
)
def test_lossless_steps(parameters_for, type_, written, meant):
    assert repr(received(parameters_for(type_), {"x": written})) == repr({"x": meant})


@pytest.mark.parametrize(
    ("type_", "written"),
    [
        *((int, each) for each in (True, 1.5, "1.5", "1.000", "1,204", "1_000", "0x10", "", "١٢")),
        *((float, each) for each in (False, "12,5", "1,204", "1.204,5", "nan", "1e999", "1e-999")),
        *((bool, each) for each in ("yes", "on", "1", 1, 0.0, None)),
        *((str, each) for each in (1.10, 2.0, True, None, ["a"], {"a": 1})),
        *((list[int], each) for each in ("1, 2", "[1, 2", "[1] [2]", [True])),
        *((Iterable[str], each) for each in ("a bc", {"a": 1}, ["a", 1.5])),
        (list[str], "[+4930123]"),
        (list[int], (1, True)),
        (int, 1e23),
        (int, 2.0**53),
        (dict[str, int], '{"a": 1'),
        (Literal[1, 2], True),
        (int | str, True),
        (date, 20240115),
        (datetime, 1700000000),
        (timedelta, 5),
    ],
)
def test_lossy_steps_are_refused(parameters_for, type_, written):
    assert "`x" in refusal(parameters_for(type_), {"x": written})


@pytest.mark.parametrize("written", ["20240115", "86400."])
def test_a_number_is_not_read_as_seconds_since_1970(written):
    assert "`x` needs" in refusal(create_model("Parameters", x=datetime), {"x": written})


class Counts(BaseModel):
    a: int
    b: int


class Flagged(BaseModel):
    a: bool
    b: str


@pytest.mark.parametrize(
    ("type_", "written"),
    [
        (Annotated[int, Field(gt=5)] | bool, 1),
        (Annotated[str, Field(pattern="^a")] | bool, "yes"),
        (list[int] | list[bool], [True, 1]),
        (list[int] | list[str], [1, "007"]),
        (Counts | Flagged, {"a": True, "b": 1}),
        (NamedTuple("Pair", [("a", int)]), {"a": True}),
    ],
)
def test_a_value_is_not_forced_into_another_form(parameters_for, type_, written):
    assert "`x" in refusal(parameters_for(type_), {"x": written})


@pytest.mark.parametrize("written", ["+4930123", "0x1F"])
def test_an_integer_becomes_text_only_as_it_was_written(written):
    result = box_of(record(x=STRING)).call("act", f"{{x: {written}}}")
    assert not result.ok or result.output == {"x": written}


def test_a_file_mode_with_a_leading_zero_is_ambiguous():
    assert "`mode` needs an integer" in refusal(record(mode=INTEGER), {"mode": "0755"})


def test_each_step_is_reported_and_the_input_is_left_alone():
    arguments = {"rows": [{"n": "1", "id": 2}]}
    schema = record(rows={"type": "array", "items": record(n=INTEGER, id=STRING)})
    result = box_of(schema).call("act", arguments)
    assert result.repairs == (("text_to_number", "rows[0].n"), ("integer_to_text", "rows[0].id"))
    assert arguments == {"rows": [{"n": "1", "id": 2}]}


TYPES = st.recursive(
    st.sampled_from([int, str, bool, type(None), Literal["1", "true"], Literal[1, 2]]),
    lambda inner: st.one_of(
        inner.map(lambda each: list[each]),
        inner.map(lambda each: dict[str, each]),
        st.tuples(inner, inner).map(lambda pair: list[pair[0]] | pair[1]),
    ),
    max_leaves=4,
)


@settings(max_examples=35)
@given(TYPES, st.data())
def test_valid_arguments_are_never_changed(type_, data):
    box = box_of(record(x=TypeAdapter(type_).json_schema()))
    for value in data.draw(st.lists(st.from_type(type_), min_size=3, max_size=3)):
        result = box.call("act", {"x": value})
        if result.ok:
            assert (repr(result.output), result.repairs) == (repr({"x": value}), ())
        else:
            assert "double each backslash" in result.text
