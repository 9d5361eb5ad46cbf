"""Over generated types and values, a tool gets what was written or the call is refused."""

import json
from decimal import Decimal
from pathlib import PurePosixPath
from typing import Literal

from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, create_model

from tests.support.boxes import box_of
from toolmend import StructuredOutputError, validate_structured_output
from toolmend._bind import written
from toolmend._bind.fitting import Fitter, Policy

MEMBERS = ("open", "On Hold", "1")
NAMES = ("dry_run", "userId", "n")
SCALARS = [int, float, bool, str, Decimal, PurePosixPath, Literal[MEMBERS], Literal[1, 2]]


class Number(str):
    """A number, as it stands in the text."""


NUMBERS = st.one_of(
    st.integers(-3, 3).map(str),
    st.integers(2**53 - 2, 2**53 + 4).map(str),
    st.sampled_from(["1.0", "2.50", "1e999", "1e-999", "0.99999999999999999", "1e23", "-0"]),
    st.just("12345678901234567.89"),
)
WORDS = st.sampled_from(["open", "OPEN", "on_hold", "true", "False", "null", "007", "a b", "", "x"])
LEAVES = st.one_of(NUMBERS.map(Number), NUMBERS, WORDS, st.booleans(), st.none())
OWN_LEAVES = {
    **dict.fromkeys((int, float, Decimal, Literal[1, 2]), st.sampled_from("12").map(Number)),
    **dict.fromkeys((str, PurePosixPath, Literal[MEMBERS]), st.sampled_from(MEMBERS)),
    bool: st.booleans(),
}


def mostly(usual, rare):
    return st.sampled_from([usual, usual, usual, rare]).flatmap(lambda chosen: chosen)


def arrays(inner):
    type_, values = inner
    return list[type_], mostly(st.lists(values, max_size=3), values)


def unions(pair):
    return pair[0][0] | pair[1][0], pair[0][1] | pair[1][1]


def models(fields):
    model = create_model("Row", **{name: (type_, None) for name, (type_, _) in fields.items()})
    members = [
        st.tuples(st.sampled_from([name, name, name.upper()]), values)
        for name, (_, values) in fields.items()
    ]
    return model, st.tuples(*members).map(dict)


def records(inner):
    return st.dictionaries(st.sampled_from(NAMES), inner, min_size=1, max_size=2).map(models)


# Each is a type, and the values that a model might write for it.
TYPES = st.recursive(
    st.sampled_from([(each, OWN_LEAVES[each] | LEAVES) for each in SCALARS]),
    lambda inner: st.one_of(
        inner.map(arrays),
        records(inner),
        st.tuples(inner, inner).map(unions),
        st.tuples(records(inner), records(inner)).map(unions),
    ),
    max_leaves=4,
)


def spelled(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}": {spelled(item)}' for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(spelled, value)) + "]"
    return value if isinstance(value, Number) else json.dumps(value)


def folded(text):
    return text.replace("_", "").replace(" ", "").lower()


def means_the_same(wrote, got):
    if isinstance(got, BaseModel):
        got = {name: getattr(got, name) for name in got.model_fields_set}
    if isinstance(got, list):
        wrote = wrote if isinstance(wrote, list) else [wrote]
        return len(wrote) == len(got) and all(map(means_the_same, wrote, got))
    if isinstance(wrote, dict):
        given_ = {folded(key): item for key, item in wrote.items()}
        taken = {folded(key): item for key, item in got.items()}
        return taken.keys() <= given_.keys() and all(
            means_the_same(item, taken[key]) if key in taken else item is None
            for key, item in given_.items()
        )
    if isinstance(got, PurePosixPath):
        return got == PurePosixPath(wrote)
    if got is None or isinstance(got, bool):
        return str(wrote).lower() == json.dumps(got) or wrote is got
    if isinstance(got, str):
        return got == wrote or (got in MEMBERS and folded(got) == folded(wrote))
    if isinstance(got, float) and wrote == "0.99999999999999999":
        return got == 1  # The digits that no float holds are far behind the point.
    return not isinstance(wrote, bool) and Decimal(str(got)) == Decimal(wrote)


def test_what_arrives_is_what_was_written():
    outcomes = []

    @settings(max_examples=70)
    @given(TYPES, st.data())
    def check(case, data):
        model = create_model("Parameters", x=case[0], y=(int, 0))
        boxes = [box_of(model), box_of(model.model_json_schema())]
        for value in data.draw(st.lists(case[1], min_size=6, max_size=6)):
            text = spelled({"x": value})
            for result in (box.call("act", text) for box in boxes):
                outcomes.append(result.ok)
                assert not result.ok or means_the_same(value, result.output["x"])
            try:
                answer = validate_structured_output(text, model)
            except StructuredOutputError:
                continue
            assert means_the_same(value, answer.x)

    check()
    assert 0.4 < sum(outcomes) / len(outcomes) < 0.95


@settings(max_examples=50)
@given(TYPES, st.booleans(), st.data())
def test_the_screen_passes_only_what_fitting_would_leave(case, is_model, data):
    model = create_model("Parameters", x=case[0])
    tool = box_of(model if is_model else model.model_json_schema())["act"]
    contract = tool.contract
    for value in data.draw(st.lists(case[1], min_size=6, max_size=6)):
        source = written.record_decoded(json.loads(spelled({"x": value})))
        if source.is_clean(contract.shape, contract.has_decimals):
            source.has_doubts = True  # So that the fitter asks no screen itself.
            fitter = Fitter(source, contract.shape, Policy(False, None, frozenset(), bool))
            assert repr(fitter.fit(True)) == repr(source.value)
            assert (fitter.adjustments, fitter.misfits) == ([], [])
