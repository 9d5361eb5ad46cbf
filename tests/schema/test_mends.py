"""Misfits that the schema leaves one reading of, and their neighbours that it doesn't."""

from enum import Enum
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, BeforeValidator, Field, create_model

from tests.support.boxes import BOOLEAN, INTEGER, NUMBER, STRING, box_of, received, record, refusal
from toolmend import ArgumentsError, validate_structured_output
from toolmend._bind import bind
from toolmend.parsing.replies import FoundCall


class Options(BaseModel):
    dry_run: bool = False
    depth: int = 1


class Cat(BaseModel):
    kind: Literal["cat"]
    lives_left: int


class Dog(BaseModel):
    kind: Literal["dog"]
    lives_left: str


class Colour(Enum):
    RED = "red"


def mended(parameters, arguments):
    result = box_of(parameters).call("act", arguments)
    assert result.ok, result.text
    return result.arguments, [repair.name for repair in result.repairs]


def bound(parameters, arguments, **fields):
    call = FoundCall("act", arguments, (), 0, 0)._replace(**fields)
    return bind(box_of(parameters)["act"], call).arguments


class TestKeys:
    @pytest.mark.parametrize(
        ("declared", "written"),
        [("file_path", "filePath"), ("_from", "from"), ("userID", "USER-ID"), ("größe", "Größe")],
    )
    def test_renamed(self, declared, written):
        schema = record(**{declared: INTEGER})
        assert mended(schema, {written: 1}) == ({declared: 1}, ["key_renamed"])

    def test_at_every_depth(self, parameters_for):
        arguments, _ = mended(
            parameters_for(dict[str, list[Options | None]]), {"X": {"A": [{"dryRun": "true"}]}}
        )
        assert arguments == {"x": {"A": [{"dry_run": True}]}}

    def test_in_an_object_that_takes_any_key(self):
        schema = {**record(dry_run=BOOLEAN), "additionalProperties": True}
        assert received(schema, {"dryRun": True, "b": 1}) == {"dry_run": True, "b": 1}

    def test_in_the_member_that_its_tag_chooses(self, parameters_for):
        arguments, _ = mended(parameters_for(Cat | Dog), {"x": {"Kind": "DOG", "livesLeft": 1}})
        assert arguments == {"x": {"kind": "dog", "lives_left": "1"}}

    @pytest.mark.parametrize(
        "inner",
        [{"dry_run": False, "dryRun": True}, {"dryRun": False, "DryRun": True}, {"dry_rnu": True}],
    )
    def test_a_second_spelling_or_a_typo_is_refused(self, parameters_for, inner):
        assert "not declared" in refusal(parameters_for(Options), {"x": inner})

    def test_not_where_another_member_takes_the_key(self, parameters_for):
        arguments = {"x": {"dryRun": True}}
        assert mended(parameters_for(Options | dict[str, bool]), arguments) == (arguments, [])

    def test_not_where_two_parameters_match(self):
        assert "not declared" in refusal(record(userId=INTEGER, user_id=INTEGER), {"UserID": 1})

    def test_an_alias_is_the_name_that_counts(self):
        model = create_model("Parameters", sender=(str, Field(alias="fromAddress")))
        assert received(model, {"from_address": "a"}) == {"sender": "a"}


class TestEnums:
    @pytest.mark.parametrize(
        ("members", "written", "meant"),
        [
            (("open", "closed"), "CLOSED", "closed"),
            (("on_hold",), "On Hold", "on_hold"),
            (("Top Heat",), "top_heat", "Top Heat"),
            (("inProgress",), "IN_PROGRESS", "inProgress"),
            (("true", "false", "auto"), True, "true"),
        ],
    )
    def test_respelled(self, parameters_for, members, written, meant):
        parameters = parameters_for(Literal[members])
        assert mended(parameters, {"x": written}) == ({"x": meant}, ["enum_respelled"])

    @pytest.mark.parametrize(
        ("members", "written"),
        [
            (("MW", "kW"), "mW"),
            (("mW", "kW"), "MW"),
            (("Mb", "MB"), "mb"),
            (("MB", "GB"), "Mb"),
            (("Mb", "Gb"), "GB"),
            (("MBps",), "Mbps"),
            (("mg", "g"), "Mg"),
            (("A", "B"), "a-"),
            (("name",), "-name"),
            (("15",), "1.5"),
            (("12",), "1-2"),
            (("open",), "opened"),
            (("none", None), "None"),
        ],
    )
    def test_refused(self, parameters_for, members, written):
        assert "`x` needs" in refusal(parameters_for(Literal[members]), {"x": written})

    def test_a_bare_number_only_as_it_was_written(self):
        schema = record(x={"enum": ["3.1", "3.10"]})
        assert received(schema, '{"x": 3.1}') == {"x": "3.1"}
        assert "`x` needs" in refusal(schema, '{"x": 3.10}')
        assert "`x` needs" in refusal(schema, {"x": 3.1})

    def test_text_stays_where_any_is_allowed(self, parameters_for):
        assert mended(parameters_for(Colour | str), {"x": "RED"}) == ({"x": "RED"}, [])


class TestLoneItems:
    @pytest.mark.parametrize(
        ("type_", "written", "meant"),
        [
            (list[str], "a.txt", ["a.txt"]),
            (list[str], 7, ["7"]),
            (list[int] | None, "7", [7]),
            (set[int], 7, [7]),
            (list[Colour], "RED", ["red"]),
            (list[Options], {"dryRun": True}, [{"dry_run": True}]),
            (list[Options], '{"depth": 2}', [{"depth": 2}]),
        ],
    )
    def test_wrapped(self, parameters_for, type_, written, meant):
        arguments, repairs = mended(parameters_for(type_), {"x": written})
        assert (arguments, repairs[0]) == ({"x": meant}, "item_to_array")

    @pytest.mark.parametrize(
        ("type_", "written"),
        [
            *(
                (list[str], each)
                for each in ("a,b", "a b", "a\nb", "a;b", "[a", "甲、乙", "", "None")
            ),
            *((list[Options], each) for each in ({}, {"items": [{}]}, {"0": {}}, {0: 1}, None)),
            (list[str], True),
            (list[Any], {"a": 1}),
            (list[dict], {"rows": [{"a": 1}]}),
            (list[list[int]], [1, 2]),
            (list[list[int]], 1),
            (tuple[int, int], 1),
        ],
    )
    def test_refused(self, parameters_for, type_, written):
        assert "needs an array" in refusal(parameters_for(type_), {"x": written})

    def test_a_validator_that_reads_text_gets_it(self):
        steps = Annotated[list[str], BeforeValidator(lambda text: text.split("/"))]
        assert received(create_model("Parameters", x=steps), {"x": "a/b"}) == {"x": ["a", "b"]}


class TestFlatArguments:
    def test_gathered_under_the_only_parameter(self, parameters_for):
        arguments, repairs = mended(parameters_for(Options), {"depth": 2, "dryRun": True})
        assert (arguments, repairs[0]) == ({"x": {"depth": 2, "dry_run": True}}, "wrapper_added")

    def test_a_field_may_have_the_parameters_name(self, parameters_for):
        assert mended(parameters_for(Options, "depth"), {"depth": 2})[0] == {"depth": {"depth": 2}}

    @pytest.mark.parametrize("arguments", [{"depth": 2, "b": 1}, {"x": {}, "depth": 2}, {}])
    def test_refused(self, parameters_for, arguments):
        assert refusal(parameters_for(Options), arguments)

    def test_still_refused_if_a_field_may_have_been_cut_off(self, parameters_for):
        result = box_of(parameters_for(Options)).call("act", '{"depth": 2, "x": ')
        assert not result.ok
        result = box_of(parameters_for(Options)).call("act", '{"dryRun": true')
        assert "`x.depth` may have been cut off" in result.text

    @pytest.mark.parametrize("schema", [None, {"type": "object"}, create_model("Empty")])
    def test_an_empty_key_for_a_tool_without_parameters(self, schema):
        assert mended(schema, '{"": {}}') == ({}, ["wrapper_removed"])

    def test_an_empty_key_that_may_have_held_something(self):
        assert '`""` is not declared' in refusal(None, {"": {"a": 1}})


class TestPositional:
    @pytest.mark.parametrize(
        ("schema", "values", "named"),
        [
            (record(a=STRING, b=INTEGER), ("x", 1), {}),
            (record(["a"], a=STRING, b=STRING), ("x",), {}),
            (record(a=INTEGER, b=NUMBER), (1, 2.5), {}),
            (record(a=INTEGER, b=INTEGER), (2, 2), {}),
            (record(a=STRING, b=STRING), ("x",), {"b": "y"}),
        ],
    )
    def test_named_in_the_declared_order(self, schema, values, named):
        meant = dict(zip("ab", values, strict=False)) | named
        assert bound(schema, named, positional=values) == meant

    @pytest.mark.parametrize(
        ("schema", "values", "named"),
        [
            (record(["a", "b"], a=STRING, b=STRING), ("x", "y"), {}),
            (record(a=STRING, b=STRING), ("x",), {}),
            (record(a=STRING, b=INTEGER), (1, "x"), {}),
            (record(a=STRING), ("x", "y"), {}),
            (record(a=STRING), ("x",), {"a": "y"}),
        ],
    )
    def test_refused_where_another_order_fits(self, schema, values, named):
        with pytest.raises(ArgumentsError, match="has no name"):
            bound(schema, named, positional=values)


class TestBareWords:
    SCHEMA = record(
        size={"enum": ["Large"]},
        extras={"type": "array", "items": {"enum": ["Basil"]}},
        note=STRING,
    )

    @pytest.mark.parametrize("extras", ["[Basil]", "Basil", "[BASIL]"])
    def test_a_member_of_an_enum(self, extras):
        [result] = box_of(self.SCHEMA).run(f"[act(size=Large, extras={extras})]")
        assert result.output == {"size": "Large", "extras": ["Basil"]}

    @pytest.mark.parametrize("arguments", ["note=Large", "size=chosen", "extras=[Basil, more]"])
    def test_any_other_word_may_be_a_variable(self, arguments):
        [result] = box_of(self.SCHEMA).run(f"[act({arguments})]")
        assert "no literal value" in result.text


class TestBareText:
    def test_read_by_the_schema_at_every_leaf(self):
        row = record(n=INTEGER, id=STRING, on=BOOLEAN, tags={"type": "array"}, more=record())
        written = {"Rows": [{"n": "1", "id": "007", "on": "true", "tags": "", "more": ""}]}
        meant = {"rows": [{"n": 1, "id": "007", "on": True, "tags": [], "more": {}}]}
        schema = record(rows={"type": "array", "items": row})
        assert repr(bound(schema, written, untyped=frozenset(written))) == repr(meant)

    def test_a_nested_value_that_fits_nowhere_is_refused_as_any_other(self):
        with pytest.raises(ArgumentsError, match=r"refused: `a` needs an integer, not \['x'\]\.$"):
            bound(record(a=INTEGER), {"a": ["x"]}, untyped=frozenset("a"))

    def test_an_empty_text_stays_where_it_may_be_a_string(self):
        schema = record(a={"type": ["string", "array"]})
        assert bound(schema, {"a": ""}, untyped=frozenset("a")) == {"a": ""}

    def test_the_strings_of_json_in_it_are_not_bare(self):
        schema = record(a={"type": "array"})
        assert bound(schema, {"a": '["1", 2]'}, untyped=frozenset("a")) == {"a": ["1", 2]}


@pytest.mark.parametrize(
    ("text", "type_", "meant"),
    [
        ('{"dryRun": true}', Options, Options(dry_run=True)),
        ('{"depth": 2}', list[Options], [Options(depth=2)]),
        ('{"a": "RED"}', dict[str, list[Colour]], {"a": [Colour.RED]}),
        ("Red", Colour, Colour.RED),
    ],
)
def test_typed_answers_get_the_same_mends(text, type_, meant):
    assert validate_structured_output(text, type_) == meant
