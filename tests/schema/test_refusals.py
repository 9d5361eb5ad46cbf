from typing import Annotated

import pytest
from pydantic import AfterValidator, create_model
from pydantic_core import PydanticCustomError

from tests.support.boxes import BOOLEAN, INTEGER, STRING, box_of, echo, received, record, refusal
from toolmend import (
    ArgumentsError,
    ParseError,
    StructuredOutputError,
    Tool,
    Toolbox,
    validate_structured_output,
)

DELETE = record(["path"], path=STRING, dry_run=BOOLEAN)
SEND = record(["text"], text=STRING, recipient=STRING, file_path=STRING)


class TestMissingClosingBraces:
    def test_refused_while_a_parameter_is_unset(self):
        with pytest.raises(ParseError, match="`dry_run` may have been cut off") as caught:
            box_of(DELETE).prepare("act", '{"path": "a"')
        assert caught.value.kind == "truncated"

    @pytest.mark.parametrize(
        ("text", "ending"),
        [
            ('{"path": "a", "dry_run": false', None),
            ('{"path": "a"', "complete"),
            ('```json\n{"path": "a"\n```', None),
        ],
    )
    def test_repaired_when_nothing_can_have_been_lost(self, text, ending):
        assert received(DELETE, text, ending=ending)["path"] == "a"

    def test_never_repaired_in_a_reply_that_was_cut_off(self):
        result = box_of(DELETE).call("act", '{"path": "a", "dry_run": false', ending="cut_off")
        assert result.error.kind == "truncated"

    def test_a_providers_own_word_is_no_ending(self):
        with pytest.raises(ValueError, match="not 'length'"):
            box_of(DELETE).call("act", '{"path": "a", "dry_run": false', ending="length")

    def test_an_inner_object_counts_only_while_it_is_open(self):
        box = box_of(record(job=DELETE))
        assert "`job.dry_run`" in box.call("act", '{"job": {"path": "a"').text
        assert box.call("act", '{"job": {"path": "a"}').ok

    def test_a_schema_that_takes_any_key_always_has_one_unset(self):
        assert not box_of({"additionalProperties": True}).call("act", '{"a": "b"').ok


class TestPaths:
    @pytest.mark.parametrize("name", ["path", "outputDir", "filename", "file_to_read", "dest"])
    @pytest.mark.parametrize("path", ["C:\temp", "d:\\Users\nina", "file:///C:\report", "C:\b"])
    def test_a_control_character_after_a_drive_is_refused(self, name, path):
        assert "double each backslash" in refusal(record(**{name: STRING}), {name: path})

    def test_wherever_the_path_stands(self):
        paths = {"type": "array", "items": STRING}
        assert "`paths[1]`" in refusal(record(paths=paths), {"paths": ["a", "C:\temp"]})
        assert "`job.path`" in refusal(record(job=DELETE), {"job": {"path": "C:\new"}})
        described = {"type": "string", "description": "The folder to list."}
        assert "`what`" in refusal(record(what=described), {"what": "C:\temp"})

    @pytest.mark.parametrize(
        "arguments",
        [{"path": "C:\\temp"}, {"file_text": "a:\tb"}, {"note": "Q:\nWhy?"}, {"source": "a:\n  b"}],
    )
    def test_other_text_passes(self, arguments):
        assert received(record(**dict.fromkeys(arguments, STRING)), arguments) == arguments


class TestWrappers:
    @pytest.mark.parametrize(
        "arguments",
        [
            {"name": "ACT", "arguments": '{"path": "a"}'},
            {"action": "act", "action_input": {"path": "a"}},
            {
                "id": "1",
                "type": "function",
                "function": {"name": "act", "arguments": {"path": "a"}},
            },
            {"act": {"path": "a"}},
            {"toolName": "act", "args": {"path": "a"}},
            {"data": {"path": "a"}},
            {"name": "act", "payload": {"path": "a"}},
            'act(path="a")',
        ],
    )
    def test_removed(self, arguments):
        assert received(DELETE, arguments) == {"path": "a"}

    @pytest.mark.parametrize("drop_undeclared", [False, True])
    @pytest.mark.parametrize(
        "arguments",
        [
            {"name": "other", "arguments": {"path": "a"}},
            {"other": {"path": "a"}},
            {"other": {"id": 1}},
            {"data": {"path": "a"}},
            'other(path="a")',
            {"arguments": {"path": "a"}, "dry_run": True},
            {"arguments": {"path": "a"}, "note": "b"},
            {"type": "object", "properties": {"path": {"type": "string"}}},
        ],
    )
    def test_refused(self, arguments, drop_undeclared):
        optional = record(path={}, dry_run=BOOLEAN)
        result = box_of(optional).call("act", arguments, drop_undeclared=drop_undeclared)
        assert isinstance(result.error, ArgumentsError)

    def test_a_name_in_a_wrapper_is_resolved_in_the_whole_catalogue(self):
        box = Toolbox([Tool(name, "", DELETE, echo) for name in ("wipe_disk", "wipeDisk")])
        assert not box.call("wipe_disk", {"name": "wipeDisk", "arguments": {"path": "a"}}).ok

    def test_a_tool_that_takes_any_key_does_not_run_on_its_defaults(self):
        schema = {**record(dry_run=BOOLEAN), "additionalProperties": True}
        assert "at the top level" in refusal(schema, {"arguments": {"dry_run": True}})
        assert "at the top level" in refusal(schema, {"arguments": {"dry_run": True, "page": 1}})
        assert received(schema, {"params": {"page": 1}}) == {"params": {"page": 1}}

    def test_a_parameter_may_be_named_like_a_wrapper(self):
        nested = {"input": {"input": "a"}}
        assert received(record(input=STRING), nested) == {"input": "a"}
        assert received(record(input={}), nested) == nested


class TestArgumentsInTheName:
    @pytest.mark.parametrize("name", ["act(dry_run=True)", "act(path='b')", "act('a')"])
    def test_refused_if_they_would_be_lost(self, name):
        assert not box_of(DELETE).call(name, {"path": "a"}).ok

    def test_brackets_that_lose_nothing(self):
        assert box_of(DELETE).call("act()", {"path": "a"}).ok
        assert box_of(DELETE, "Search (web)").call("search (web)", {"path": "a"}).ok


class TestUndeclared:
    def test_refused_with_the_declared_ones_listed(self):
        message = refusal(DELETE, {"path": "a", "why": "b"})
        assert "`why` is not declared" in message
        assert "path, dry_run" in message

    def test_harmless_ones_may_be_dropped_and_the_result_says_so(self):
        arguments = {"text": "a", "reason": "b", "security_context": {"task": "c"}, "page": None}
        result = box_of(SEND).call("act", arguments, drop_undeclared=True)
        assert (result.output, result.dropped) == (
            {"text": "a"},
            ("reason", "security_context", "page"),
        )
        assert "ignored: reason, security_context" in result.text

    @pytest.mark.parametrize(
        "extra",
        [
            {"urgent": False},
            {"urgent": "true"},
            {"dryRun": 1},
            {"where": "id = 1"},
            {"max_rows": 5},
            {"options": {"env": "test"}},
            {"recipeint": "a"},
            {"Recipients": ["a"]},
            {"path": "a"},
            {"pattern": "*.tmp"},
            {"older_than_days": 30},
            {"reason": {"code": 4}},
            {"metadata": {"folder": "x"}},
        ],
    )
    def test_all_else_is_dropped_only_on_request(self, extra):
        arguments = {"text": "a", **extra}
        assert "not declared" in refusal(SEND, arguments, drop_undeclared=True)
        assert received(SEND, arguments, drop_undeclared="all") == {"text": "a"}

    def test_commentary_that_may_be_a_parameter_is_not_dropped(self):
        schema = record(reason_text=STRING)
        assert "not declared" in refusal(schema, {"reason": "a"}, drop_undeclared=True)

    def test_a_key_is_renamed_before_any_is_dropped(self):
        arguments = {"path": "a", "dryRun": True}
        assert received(DELETE, arguments, drop_undeclared="all") == {"path": "a", "dry_run": True}

    def test_another_word_is_an_error(self):
        with pytest.raises(ValueError, match="not 'none'"):
            box_of(DELETE).call("act", {"path": "a"}, drop_undeclared="none")

    @pytest.mark.parametrize(
        "asking",
        [
            {"additionalProperties": INTEGER},
            {"patternProperties": {"^x_": INTEGER}},
            {"allOf": [{"$ref": "#/$defs/more"}], "$defs": {"more": record(x_1=INTEGER)}},
            {"$ref": "#more", "$defs": {"a": {"$anchor": "more", **record(x_1=INTEGER)}}},
            {"oneOf": [record(["x_1"], x_1=INTEGER), record(["y"], y=STRING)]},
        ],
    )
    def test_a_schema_may_ask_for_more(self, asking):
        schema = {**record(a=STRING), **asking}
        assert received(schema, {"a": "b", "x_1": "2"}) == {"a": "b", "x_1": 2}
        assert "`other`" in refusal(schema, {"x_1": 2, "other": "c"})

    @pytest.mark.parametrize("keyword", ["additionalProperties", "unevaluatedProperties"])
    @pytest.mark.parametrize("count", [1, 6000])
    def test_a_nested_key_that_a_schema_forbids_is_named(self, keyword, count):
        job = {"anyOf": [{**DELETE, keyword: False}, {"type": "null"}]}
        jobs = [{"path": "a"}] * count + [{"path": "a", "force": True}]
        message = refusal(record(jobs={"type": "array", "items": job}), {"jobs": jobs})
        assert f"`jobs[{count}].force` is not declared" in message

    def test_nested_keys_that_a_schema_allows_are_passed_on(self):
        arguments = {"job": {"path": "a", "more": 1}}
        assert received(record(job=DELETE), arguments) == arguments


class TestNull:
    def test_leaves_an_argument_out_in_a_call_of_strict_shape(self):
        schema = record(jobs={"type": "array", "items": DELETE}, limit=INTEGER)
        arguments = {"jobs": [{"path": "a", "dry_run": None}], "limit": None}
        assert received(schema, arguments) == {"jobs": [{"path": "a"}]}
        assert "`limit` needs an integer" in refusal(schema, arguments, null_is_absent=False)

    def test_otherwise_only_on_request(self):
        arguments = {"text": "a", "recipient": None}
        assert "`recipient` needs a string, not null" in refusal(SEND, arguments)
        assert received(SEND, arguments, null_is_absent=True) == {"text": "a"}

    def test_stays_where_it_is_a_value_or_the_key_is_data(self):
        assert received(record(a={"type": ["string", "null"]}), {"a": None}) == {"a": None}
        assert "`path`" in refusal(DELETE, {"path": None, "dry_run": True})
        assert "`m.k`" in refusal(record(m={"additionalProperties": INTEGER}), {"m": {"k": None}})


def test_messages_name_each_field_and_its_need():
    schema = record(["a", "b"], a=INTEGER, b={"enum": list("uvwxyz")}, c={"maximum": 3})
    message = refusal(schema, {"b": "q", "c": 4})
    assert "`a` is missing and needs an integer" in message
    assert '`b` needs one of "u", "v", "w", "x", "y", "z", not "q"' in message
    assert "`c` is invalid: 4 is greater than the maximum of 3" in message


@pytest.fixture(scope="module")
def wide_box():
    return box_of(record(**{f"p{i}": {"enum": list(range(200))} for i in range(500)}))


@pytest.mark.parametrize(
    "arguments",
    [
        {f"k{i}" * 50: 1 for i in range(2000)},
        {f"p{i}": "\ud800" * 5000 for i in range(500)},
        {"p0": 10**400, "p1": [[0] * 1000] * 100},
        ["x"] * 10_000,
    ],
    ids=["keys", "values", "big", "list"],
)
def test_messages_are_bounded(wide_box, arguments):
    with pytest.raises(ArgumentsError) as caught:
        wide_box.prepare("act", arguments)
    assert len(str(caught.value).encode().decode()) <= 2000


@pytest.mark.parametrize(
    "make",
    [ConnectionError, ValueError, AssertionError, lambda text: PydanticCustomError("db", text)],
)
def test_a_validators_message_shows_no_password(make):
    def look_up(value):
        raise make("no reply from postgres://ada:hunter2pw@db/shop")

    model = create_model("Order", x=Annotated[int, AfterValidator(look_up)])
    with pytest.raises(StructuredOutputError) as caught:
        validate_structured_output('{"x": 1}', model)
    for message in (refusal(model, {"x": 1}), str(caught.value)):
        assert "no reply from postgres://ada:[redacted]@db/shop" in message
