import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.data import public_data
from tests.parsing import twins
from tests.parsing.checks import REFUSED, outcome, same
from tests.parsing.manglings import SURROUNDINGS, mangle, plausible_text, random_object, random_text
from toolmend import BACKEND, ParseError, parse, parse_arguments
from toolmend.parsing._arguments import read_arguments

texts = st.text(max_size=12) | st.text("\"'\\{}[],:/\n\ud83cané\0🍋", max_size=12)


def objects(floats):
    # Not `st.recursive`, which spends its time on values that it throws away.
    values = st.none() | st.booleans() | st.integers() | floats | texts
    for _ in range(2):
        values |= st.lists(values, max_size=3) | st.dictionaries(texts, values, max_size=2)
    return st.dictionaries(texts, values, max_size=3)


@given(objects(st.floats()), st.booleans(), st.sampled_from([None, 2]))
def test_json_means_what_json_loads_says(value, ensure_ascii, indent):
    text = json.dumps(value, ensure_ascii=ensure_ascii, indent=indent)
    assert same(tuple(parse(text)), (json.loads(text), ()))
    assert same(parse_arguments(f"```json\n{text}\n```"), json.loads(text))


@given(objects(st.floats(allow_nan=False, allow_infinity=False)))
def test_repr_is_read_back(value):
    # Through JSON, since an escaped pair of surrogates is one character in either notation.
    assert json.dumps(parse_arguments(repr(value))) == json.dumps(value)


@given(texts)
def test_any_text_gives_a_dict_or_our_error(text):
    value = outcome(text)
    assert value is REFUSED or isinstance(value, dict)


def share_read(values, rng):
    outcomes = [(value, text, outcome(text)) for value in values for text in [mangle(value, rng)]]
    read = [row for row in outcomes if row[2] is not REFUSED]
    assert [text for value, text, got in read if json.dumps(got) != json.dumps(value)] == []
    return len(read) / len(outcomes)


def test_mangled_real_calls_give_the_original_or_a_refusal():
    calls = [call["arguments"] for call in public_data("calls.jsonl") if call["arguments"]]
    assert share_read(calls * 2, random.Random(0)) > 0.95


@pytest.mark.parametrize("text", [plausible_text, random_text])
def test_mangled_values_give_the_original_or_a_refusal(text):
    rng = random.Random(0)
    assert share_read([random_object(rng, text) for _ in range(2000)], rng) > 0.9


def only_lacks_members(part, whole):
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(key in whole and only_lacks_members(part[key], whole[key]) for key in part)
    return json.dumps(part) == json.dumps(whole)


def test_no_prefix_gives_a_shortened_value():
    rng = random.Random(0)
    for _ in range(300):
        value = random_object(rng)
        text = rng.choice(SURROUNDINGS)(rng.choice([repr, json.dumps])(value))
        for end in range(1, len(text)):
            got = outcome(text[:end])
            if got is not REFUSED and not only_lacks_members(got, value):
                # `{"a": "x}` is the one cut that can't be told from a missing quote.
                assert "missing_quote" in dict(parse(text[:end]).repairs), text[:end]


def test_no_prefix_is_read_once_the_provider_says_cut_off():
    rng = random.Random(0)
    for _ in range(200):
        text = rng.choice([repr, json.dumps])(random_object(rng))
        for end in range(len(text)):
            with pytest.raises(ParseError):
                read_arguments(text[:end], cut_off=True)


@pytest.mark.skipif(BACKEND != "rust", reason="compares both backends, so once is enough")
def test_the_twins_agree_on_values_repairs_and_refusals():
    from toolmend import _native

    rng = random.Random(0)
    assert [found for _ in range(5000) if (found := twins.disagreement(_native, rng))] == []


def test_an_escaped_character_of_several_bytes_starts_no_path():
    repairs = read_arguments("{'a': '\\\\?\\\\\\\u2028\\test'}").repairs
    assert "doubtful_escape" not in [repair.name for repair in repairs]


@pytest.mark.parametrize("items", ['"print("\n")"', "'a ['\n  ']'", '"x {"\r\n"}"', '"a="\n"-"'])
def test_two_items_without_a_comma_are_not_joined(items):
    assert outcome(f'{{"lines": [{items}]}}') is REFUSED
