"""Values that would validate, and yet reach the tool changed."""

import json
from collections import Counter
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from enum import Enum, IntEnum
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID

import pytest
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PrivateAttr, create_model
from pydantic.dataclasses import dataclass

from tests.support.boxes import BOOLEAN, STRING, box_of, received, record, refusal
from toolmend import StructuredOutputError, Toolbox, tool, validate_structured_output

REFUSED = object()


def by_tool(type_, text):
    result = box_of(create_model("Parameters", x=type_)).call("act", f'{{"x": {text}}}')
    return result.output["x"] if result.ok else REFUSED


def in_a_nested_model(type_, text):
    rows = by_tool(list[create_model("Row", y=type_)], f'[{{"y": {text}}}]')
    return rows if rows is REFUSED else rows[0].y


def in_a_string(type_, text):
    rows = by_tool(list[type_], json.dumps(f"[{text}]"))
    return rows if rows is REFUSED else rows[0]


def by_answer(type_, text):
    try:
        return validate_structured_output(f'{{"x": {text}}}', create_model("Answer", x=type_)).x
    except StructuredOutputError:
        return REFUSED


@pytest.fixture(params=[by_tool, in_a_nested_model, in_a_string, by_answer])
def read(request):
    return request.param


class Digit(Enum):
    ONE = "1"


class Level(IntEnum):
    LOW = 1


class Count(BaseModel):
    n: int


class Flags(BaseModel):
    on: bool = False


class Sizes(BaseModel):
    size: int = Field(1, gt=0)


class Place(BaseModel):
    n: Path


class OwnInit(BaseModel):
    key: int | Path = 0
    names: dict[int, str] = {}
    parts: "list[OwnInit]" = []
    _inits: int = 0

    def __init__(self, **fields):
        super().__init__(**fields)
        self._inits += 1


class Stripped(BaseModel, str_strip_whitespace=True):
    counts: dict[str, int]


@pytest.mark.parametrize(
    ("type_", "text", "meant"),
    [
        (Decimal, "12345678901234567.89", Decimal("12345678901234567.89")),
        (Decimal | None, "1e-999", Decimal("1e-999")),
        (Decimal, "0.1", Decimal("0.1")),
        (float, "3.14159265358979323846", 3.141592653589793),
        (float, '"3.14159265358979323846"', 3.141592653589793),
        (Any, "[6.02214076000000000001e23]", [6.02214076e23]),
        (float, "1" + "0" * 23, 1e23),
        (int | float, "9007199254740993", 9007199254740993),
        (int | Path, '"007"', Path("007")),
        (bool | Path, '"true"', Path("true")),
        (float | bytes, '"1"', b"1"),
        (int | Digit, '"1"', Digit.ONE),
        (bool | Level, "1", Level.LOW),
        (datetime | Path, '"007"', Path("007")),
        (datetime | Decimal, "1", Decimal(1)),
        (datetime | date, '"2030-01-02"', date(2030, 1, 2)),
        (int | UUID, f'"{"1" * 32}"', UUID("1" * 32)),
        (UUID | int, '"5"', 5),
        (list[int] | list[Path], '["007"]', [Path("007")]),
        (Sequence[int | Path], '["007", 7]', [Path("007"), 7]),
        (Count | Place, '{"n": "007"}', Place(n=Path("007"))),
        (OwnInit, '{"key": "007"}', OwnInit(key=Path("007"))),
        (OwnInit, '{"parts": [{"key": "1"}]}', OwnInit(parts=[OwnInit(key=Path("1"))])),
        (dict[int, str], '{"1": "a", "-2": "b"}', {1: "a", -2: "b"}),
        (dict[date, int], '{"2030-01-02": 1}', {date(2030, 1, 2): 1}),
        (dict[int, str] | dict[str, str], '{"01": "a"}', {"01": "a"}),
        (set[int | bool], "[1, 1]", {1}),
        (Decimal, "9007199254740994.0", Decimal("9007199254740994.0")),
        (Fraction, '"0.1"', Fraction(1, 10)),
        (Path, '"."', Path()),
        (Path | str, '""', ""),
        (str, r'"if x:\n\treturn 1\n"', "if x:\n\treturn 1\n"),
        (str, r'"\\frac{1}{2}"', r"\frac{1}{2}"),
    ],
)
def test_the_value_that_was_written(read, type_, text, meant):
    assert repr(read(type_, text)) == repr(meant)


@pytest.mark.parametrize(
    ("type_", "text"),
    [
        *((each, "1e999") for each in (float, Any, int)),
        (float, "1e-999"),
        (dict[str, Any], '{"a": [-1e999]}'),
        *((each, "0.99999999999999999") for each in (int, Literal[1], int | str, Level)),
        (int, '"0.99999999999999999"'),
        *((float, each) for each in ("9007199254740993", '"9007199254740993"')),
        *((each, "9007199254740993") for each in (float | Decimal, float | Literal[1])),
        (float, "12345678901234567.89"),
        (Decimal | str, "12345678901234567.89"),
        (dict[str, int], '{"a": 1, "a": 1000}'),
        *((dict[int, int], f'{{"1": 1, "{each}": 2}}') for each in ("01", "1.0", " 1")),
        (dict[Path, int], '{"a/b": 1, "a//b": 2}'),
        (dict[Decimal, int], '{"1.5": 1, "1.50": 2}'),
        (Counter[int], '{"1": 1, "01": 2}'),
        (Stripped, '{"counts": {"a": 1, "a ": 2}}'),
        (OwnInit, '{"names": {"1": "a", "01": "b"}}'),
        (dict[date, int], '{"86400": 1}'),
        (dict[bool, int], '{"yes": 1}'),
        (dict[float, int], '{"9007199254740993": 1}'),
        (set[Any], "[1, true]"),
        (Fraction, "0.1"),
        (frozenset[int | bool], "[0, false]"),
        *((each, '""') for each in (Path, Path | None, int | Path)),
        (dict[str, Path], '{"data": ""}'),
        *((each, word) for each in (float, Any) for word in ("NaN", "-Infinity")),
        (str, r'"grep \x41"'),
        (list[int], "[1, 2, // and so on\n]"),
        (list[int], "[1,500, 2,500]"),
        *((Sizes | Flags, each) for each in ('{"size": "big"}', '{"size": 0}')),
        (Sizes | Flags, '{"size": 2, "on": true}'),
        (list[Sizes] | list[Flags], '[{"size": 0}]'),
        (list[Sizes] | list[Flags], '[{"size": 2}, {"on": true}]'),
        *((str, each) for each in (r'"\frac{1}{2}"', r'"\bword\b"', r'"src\test\new.txt"')),
        (Any, r'{"a": ["2 \times 3"]}'),
    ],
)
def test_a_value_that_would_change_is_refused(read, type_, text):
    assert read(type_, text) is REFUSED


@pytest.mark.parametrize(
    ("type_", "value"),
    [(float, float("inf")), (str, "\frac{1}{2}"), (list[Any], [{"a": "\bword\b"}])],
)
def test_what_another_parser_changed_is_refused(parameters_for, type_, value):
    assert "`x" in refusal(parameters_for(type_), {"x": value})
    assert "`x" in refusal(parameters_for(type_), {"arguments": json.dumps({"x": value})})


@pytest.mark.parametrize("type_", [Decimal, Decimal | int, list[Decimal]])
def test_a_decimal_that_another_parser_may_have_rounded(type_):
    model = create_model("Parameters", x=type_)
    assert "as a string" in refusal(model, json.loads('{"x": 1234567890123456.78}'))
    assert "Decimal('1234567890123.45')" in repr(received(model, {"x": 1234567890123.45}))


def test_a_models_own_init_runs_once():
    made = by_tool(OwnInit, '{"key": "1"}')
    assert (type(made), made._inits, list(vars(made))) == (OwnInit, 1, ["key", "names", "parts"])


@pytest.mark.parametrize("number", ["12345678901234567.89", "0.30000000000000004", "1e400"])
@pytest.mark.parametrize("form", ["native", "chat text", "anthropic text"])
def test_a_held_call_keeps_every_digit(number, form):
    @tool(approval=True)
    def pay(amount: Decimal):
        return amount

    arguments = f'{{"amount": {number}}}'
    text = f'<tool_call>{{"name": "pay", "arguments": {arguments}}}</tool_call>'
    native = {"id": "1", "type": "function", "function": {"name": "pay", "arguments": arguments}}
    message = {"tool_calls": [native]} if form == "native" else {"content": text}
    response = {"choices": [{"finish_reason": "stop", "message": {"role": "assistant", **message}}]}
    if form == "anthropic text":
        response = {"type": "message", "role": "assistant", "stop_reason": "end_turn"}
        response["content"] = [{"type": "text", "text": text}]
    box = Toolbox([pay])
    held = box.handle(response)
    history = json.loads(json.dumps(held.messages))
    [result] = box.handle(history, approvals={held.pending[0].id: True}).results
    assert result.output == Decimal(number)


def test_a_control_character_can_be_written_by_its_number():
    assert by_tool(str, r'"a\u0008b"') == "a\bb"


@pytest.mark.parametrize("path", ["src\new", "docs\readme", "a\tb", "my files\new.txt", "\temp"])
def test_a_path_holds_no_control_character(parameters_for, path):
    for arguments in ({"path": path}, json.dumps({"path": path})):
        assert "double each backslash" in refusal(parameters_for(str, "path"), arguments)


@pytest.mark.parametrize("text", ["a.txt\nb.txt", "x = 1\ny = 2", "Berlin\nGermany"])
def test_lines_in_a_parameter_that_may_be_a_path(text):
    assert received(record(source=STRING), {"source": text}) == {"source": text}


def test_lines_in_a_parameter_whose_description_only_mentions_a_path():
    schema = record(command={**STRING, "description": "What to run in the working directory."})
    assert received(schema, {"command": "ls\npwd"}) == {"command": "ls\npwd"}


def test_bound_arguments_bind_again_to_the_same():
    box = box_of(create_model("Parameters", x=list[Decimal]))
    first = box.call("act", '{"x": [12345678901234567.89, 1e20, 0.1]}')
    assert box.call("act", json.loads(json.dumps(first.arguments))).output == first.output


class TestSwallowedArguments:
    SCHEMA = record(summary=STRING, more={"type": "object"}, dry_run=BOOLEAN)

    @pytest.mark.parametrize(
        "text",
        [
            'x</summary>\n<parameter name="dry_run">true',
            "x</parameter>\n<parameter=dry_run>\ntrue",
            "x<arg_key>dry_run</arg_key><arg_value>true",
            'x<｜DSML｜parameter name="dryRun" string="false">true',
            "x</summary>\n<dry_run>true",
            'x<|"|>,dry_run:true',
        ],
    )
    def test_refused_while_the_parameter_is_unset(self, text):
        given = {"summary": text}
        escaped = json.dumps(given).replace("<", r"\u003c")
        for arguments in (given, json.dumps(given), escaped, {"more": given}):
            assert "markup of `dry_run`" in refusal(self.SCHEMA, arguments)
        assert received(self.SCHEMA, {**given, "dry_run": False})["summary"] == text

    @pytest.mark.parametrize(
        "text",
        ['<parameter name="retries">3', "<summary>x</summary><dry_run>", '<a target="dry_run">'],
    )
    def test_other_markup_is_content(self, text):
        assert received(self.SCHEMA, {"summary": text}) == {"summary": text}


def test_models_with_unions_keep_their_behaviour():
    seen = []

    @dataclass
    class Span:
        start: int | Path

    class Row(BaseModel):
        model_config = ConfigDict(str_strip_whitespace=True, frozen=True)
        _stamp: int = PrivateAttr(default=4)
        key: int | Path
        span: Span
        label: Annotated[str, AfterValidator(lambda text: seen.append(text) or text)]

    row = by_tool(Row | None, '{"key": "1", "span": {"start": "2"}, "label": " a "}')
    assert (type(row), row._stamp, seen) == (Row, 4, ["a"])
    assert (row.key, row.span, row.label) == (Path("1"), Span(Path("2")), "a")
    assert received(create_model("Parameters", x=Row), {"x": row})["x"] is row


def test_a_tool_that_validates_again_gets_the_same_member():
    from langchain_core import tools

    @tools.tool
    def act(keys: list[int | Path], day: date) -> list:
        """Answers with what it got."""
        return [keys, day]

    result = Toolbox([act]).call("act", '{"keys": ["007", 7], "day": "2030-01-02"}')
    assert result.output == [[Path("007"), 7], date(2030, 1, 2)]
    assert result.arguments == {"keys": ["007", 7], "day": "2030-01-02"}
