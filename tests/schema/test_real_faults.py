"""Faults that real models and servers show, each beside what its rule must leave alone."""

import json
from datetime import timedelta
from decimal import Decimal
from typing import Literal

import pytest
from pydantic import create_model

from tests.support.boxes import BOOLEAN, INTEGER, STRING, box_of, received, record, refusal
from toolmend import validate_structured_output

CONTENT = record(["content"], content=STRING)
STOP = record(["city"], city=STRING, nights=INTEGER)
TRIP = record(
    stops={"type": "array", "items": STOP},
    home=STOP,
    labels={"type": "object"},
    ferry=BOOLEAN,
)
either_form = pytest.mark.parametrize("form", [json.dumps, dict])


@either_form
@pytest.mark.parametrize(
    "text",
    [
        *("a</parameter>", "a</content>", "a</content>\n</invoke>\n", "a\n</function></tool_call>"),
        *("a</act>", "a</arg_value>", "a</x:parameter>", "a</｜DSML｜parameter>", "a<tool_call|>"),
        *('<|"|>a<|"|>', 'a<|"|>', "<escape>a<escape>", "<b>a</b></parameter>"),
    ],
)
def test_the_calls_markup_in_a_value_is_refused(text, form):
    assert "markup of the call" in refusal(CONTENT, form({"content": text}))


@either_form
@pytest.mark.parametrize(
    "text",
    [
        *("<content>a</content>", '<parameter name="a">1</parameter>', "a</p>\n</body>\n</html>"),
        *("It ends with </parameter> each time.", 'Gemma puts <|"|> around text.'),
    ],
)
def test_markup_of_a_document_is_kept(text, form):
    assert received(CONTENT, form({"content": text})) == {"content": text}


@pytest.mark.parametrize("name", ["result_of_step_1", "fileText", "API_KEY", "step1.output"])
def test_a_variable_is_not_passed_as_text(name):
    arguments = f'{{"content": {name}}}'
    assert "no literal value" in refusal(CONTENT, arguments)
    reply = f'<tool_call>{{"name": "act", "arguments": {arguments}}}</tool_call>'
    assert [each.ok for each in box_of(CONTENT).run(reply)] == [False]
    assert received(record(content={"enum": [name]}), arguments) == {"content": name}


@pytest.mark.parametrize("text", ["Cork", "Cape Town", "my_notes.txt", "iPhone", "data science"])
def test_other_unquoted_text_is_text(text):
    assert received(CONTENT, f'{{"content": {text}}}') == {"content": text}


@pytest.mark.parametrize(
    ("written", "member"),
    [("1M", "1m"), ("-R", "-r"), ("-RF", "-rf"), ("m", "M"), ("%Y", "%y"), ("5Mb", "5MB")],
)
def test_the_case_of_a_letter_or_a_flag_counts(parameters_for, written, member):
    assert "needs" in refusal(parameters_for(Literal[member, "other"]), {"x": written})


@pytest.mark.parametrize("type_", [timedelta, timedelta | int, list[timedelta]])
@pytest.mark.parametrize("text", ["P1M", "P1Y2D", "-P10M", "P0.5Y"])
def test_a_month_is_no_thirty_days(type_, text):
    assert "vary in length" in refusal(create_model("Parameters", x=type_), {"x": text})


def test_other_durations_pass():
    model = create_model("Parameters", x=timedelta)
    assert received(model, {"x": "PT1M"}) == {"x": timedelta(minutes=1)}
    assert received(model, {"x": "P0Y0M3D"}) == {"x": timedelta(days=3)}
    assert received(model.model_json_schema(), {"x": "P1M"}) == {"x": "P1M"}


@pytest.mark.parametrize("number", ["1.10", "5.00", "-0.50", "1.1", "7"])
def test_a_decimal_keeps_its_zeros(number):
    model = create_model("Parameters", x=Decimal, y=list[Decimal])
    text = f'{{"x": {number}, "y": [2.500]}}'
    reply = f'<tool_call>{{"name": "act", "arguments": {text}}}</tool_call>'
    for got in (
        received(model, text),
        box_of(model).run(reply)[0].output,
        dict(validate_structured_output(text, model)),
    ):
        assert (str(got["x"]), str(got["y"][0])) == (number, "2.500")


def test_a_decimal_spelt_in_two_ways_is_asked_for_as_text():
    model = create_model("Parameters", x=list[Decimal])
    assert "as a string" in refusal(model, '{"x": [1.1, 1.10]}')


@pytest.mark.parametrize("name", ["command", "python_code", "shellCmd", "script"])
def test_an_escaped_quote_in_code_is_refused(name):
    schema = record(**{name: STRING}, note=STRING)
    assert "backslash" in refusal(schema, rf'{{"{name}": "echo it\'s"}}')
    assert received(schema, rf"{{'{name}': 'echo \'a\''}}") == {name: "echo 'a'"}
    assert received(schema, r'{"note": "it\'s"}') == {"note": "it's"}


@pytest.mark.parametrize("empty", ["", None, {}, []])
def test_an_empty_key_with_an_empty_value_is_dropped(empty):
    assert received(None, json.dumps({"": empty})) == {}
    assert received(CONTENT, {"content": "a", "": empty}) == {"content": "a"}
    assert received({"additionalProperties": True}, {"": empty}) == {"": empty}


@pytest.mark.parametrize(
    ("flat", "nested"),
    [
        ({"home.city": "a", "ferry": True}, {"home": {"city": "a"}, "ferry": True}),
        ({"home[city]": "a", "home[nights]": "2"}, {"home": {"city": "a", "nights": 2}}),
        ({"stops[1].city": "b", "stops.0.city": "a"}, {"stops": [{"city": "a"}, {"city": "b"}]}),
        ({"labels.env": "dev"}, {"labels": {"env": "dev"}}),
    ],
)
def test_flattened_keys_are_nested(flat, nested):
    assert received(TRIP, flat) == nested


@pytest.mark.parametrize(
    "flat",
    [
        {"stops[1].city": "a"},
        {"stops[0].city": "a", "stops.0.city": "b"},
        {"home": {"city": "a"}, "home.nights": 2},
        {"home.city": "a", "home.town": "b"},
        {"labels.app.name": "a"},
        {"ferry.on": True},
    ],
)
def test_flattened_keys_without_one_reading_are_refused(flat):
    assert not box_of(TRIP).call("act", flat).ok


def test_a_dotted_key_that_the_tool_takes_is_kept():
    assert received({**TRIP, "additionalProperties": True}, {"home.city": 1}) == {"home.city": 1}


@pytest.mark.parametrize(
    ("required", "optional", "key", "is_meant"),
    [
        (["file_path"], [], "path", True),
        (["path"], ["mode"], "filePath", True),
        (["path"], [], "keep_path", False),
        (["command"], [], "cmd", False),
        (["file_path"], [], "file", False),
        (["source_path"], ["target_path"], "path", False),
        (["file_path", "mode"], [], "path", False),
        ([], ["file_path"], "path", False),
    ],
)
def test_one_unknown_key_for_the_one_missing_key(required, optional, key, is_meant):
    box = box_of(record(required, **dict.fromkeys(required + optional, STRING)), "read_file")
    result = box.call("read_file", {key: "a"})
    assert result.output == ({required[0]: "a"} if is_meant else None)
