import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.boxes import INTEGER, NUMBER, STRING, box_of, received, record, refusal
from toolmend import ToolDefinitionError


def nested(depth, leaf):
    for _ in range(depth):
        leaf = {"x": leaf}
    return leaf


@pytest.mark.parametrize("keyword", ["$ref", "$schema"])
def test_nothing_is_fetched_over_http(keyword):
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            schema = {keyword: f"http://127.0.0.1:{server.server_port}/schema.json"}
            result = box_of(schema).call("act", {})
        finally:
            server.shutdown()
    assert requests == []
    assert result.ok == (keyword == "$schema")


def test_a_file_is_never_read(tmp_path):
    (tmp_path / "x.json").write_text(json.dumps(STRING))
    box = box_of(record(x={"$ref": (tmp_path / "x.json").as_uri()}))
    with pytest.raises(ToolDefinitionError, match="must point inside its own schema"):
        box.prepare("act", {"x": "a"})


@pytest.mark.parametrize(
    "broken", [{"type": "dict"}, {"pattern": "("}, {"$ref": "#/nowhere"}, {"default": object()}]
)
def test_an_invalid_schema_fails_its_own_tool_on_first_use(broken):
    result = box_of(record(x=broken)).call("act", {})
    assert isinstance(result.error, ToolDefinitionError)
    assert "schema of tool 'act' is invalid" in result.text


@pytest.mark.parametrize("label", [{}, {"$schema": "http://json-schema.org/draft-04/schema#"}])
def test_draft_4(label):
    schema = {
        **label,
        **record(["x"], x={"type": "integer", "minimum": 0, "exclusiveMinimum": True}),
    }
    assert received(schema, {"x": "1"}) == {"x": 1}
    assert "`x`" in refusal(schema, {"x": 0})


@pytest.mark.parametrize("label", [{}, {"$schema": "http://json-schema.org/draft-07/schema#"}])
def test_draft_7(label):
    pair = {"type": "array", "items": [STRING, INTEGER]}
    schema = {**label, **record(x={"$ref": "#/definitions/a~1b"}), "definitions": {"a/b": pair}}
    assert received(schema, {"x": [1, "2"]}) == {"x": ["1", 2]}


def test_openapi_nullable_keeps_a_null():
    schema = record(x={"type": "STRING", "enum": ["a"], "nullable": True})
    assert received(schema, {"x": None}) == {"x": None}
    assert schema["properties"]["x"]["enum"] == ["a"]


def test_draft_3_required():
    schema = {"properties": {"x": {**STRING, "required": True}, "y": {"required": False}}}
    assert received(schema, {"x": "a"}) == {"x": "a"}
    assert "`x` is missing" in refusal(schema, {})


def test_keywords_that_are_null():
    assert received(record(x={"description": None, "const": None}), {"x": None}) == {"x": None}
    assert "it takes none" in refusal({"properties": None, "required": None}, {"x": 1})


def test_properties_may_be_named_like_keywords():
    schema = record(type=STRING, examples=INTEGER, required={"enum": [{"type": "A"}]})
    arguments = {"type": "A", "examples": 1, "required": {"type": "A"}}
    assert received(schema, arguments) == arguments


def test_a_hyphen_after_a_class_in_a_pattern():
    schema = record(x={"pattern": r"^[\w-.]+\d-\d$"})
    assert received(schema, {"x": "a-.1-2"}) == {"x": "a-.1-2"}
    assert "`x` is invalid" in refusal(schema, {"x": "a/1-2"})


def test_a_value_that_fits_two_of_one_of():
    assert "`x` is invalid" in refusal(record(x={"oneOf": [INTEGER, NUMBER]}), {"x": 1})


def test_big_integers_are_exact():
    schema = record(x={"type": "integer", "maximum": 10**30})
    assert received(schema, {"x": 10**30}) == {"x": 10**30}
    assert "greater than the maximum" in refusal(schema, {"x": 10**30 + 1})


@pytest.mark.parametrize("text", ["NaN", "-Infinity"])
def test_a_number_is_finite(text):
    assert f"`x` needs a finite number, not {text}" in refusal(record(x=NUMBER), f'{{"x": {text}}}')


def test_lone_surrogates_are_validated_and_kept():
    schema = record(x={"type": "string", "maxLength": 2})
    assert received(schema, {"x": "a\ud800"}) == {"x": "a\ud800"}
    assert "`x` is invalid" in refusal(schema, {"x": "ab\ud800"})


def test_deep_values():
    tree = record(x={"anyOf": [{"$ref": "#"}, INTEGER]})
    assert received(tree, nested(256, "1")) == nested(256, 1)
    assert "needs an object or an integer" in refusal(tree, nested(256, True))
    assert "nested" in refusal(tree, nested(5000, 1))
    assert "deeply" in refusal(record(x=STRING), nested(5000, 1))


def test_a_runaway_pattern_is_a_refusal():
    for pattern in ("^(a+)+$", r"^(a*)*\1$"):
        assert "`x` is invalid" in refusal(record(x={"pattern": pattern}), {"x": "a" * 60 + "b"})


def test_references_that_double_at_each_step():
    steps = {f"d{i}": {"allOf": [{"$ref": f"#/$defs/d{i + 1}"}] * 2} for i in range(12)}
    schema = {**record(x={"$ref": "#/$defs/d0"}), "$defs": {**steps, "d12": INTEGER}}
    assert received(schema, {"x": "1"}) == {"x": 1}


@pytest.mark.parametrize(
    ("leaf", "complaint"),
    [
        (True, "needs an object or an integer"),
        (-1, "less than the minimum"),
        ({}, "x.op` is missing"),
    ],
)
def test_errors_deep_in_a_recursive_union(leaf, complaint):
    operations = [record(["op"], op={"const": op}, x={"$ref": "#/$defs/term"}) for op in "+-*"]
    term = {"anyOf": [*operations, {"type": "integer", "minimum": 0}]}
    for _ in range(40):
        leaf = {"op": "*", "x": leaf}
    schema = {**record(x={"$ref": "#/$defs/term"}), "$defs": {"term": term}}
    assert complaint in refusal(schema, {"x": leaf})


def test_a_union_is_fitted_and_explained_by_the_branch_that_is_meant():
    cat = record(["kind"], kind={"const": "cat"}, tag={"type": "integer", "minimum": 1})
    dog = record(["kind"], kind={"const": "dog"}, tag=STRING)
    schema = record(pet={"oneOf": [dog, cat, {"type": "null"}]})
    assert received(schema, {"pet": {"kind": "cat", "tag": "7"}})["pet"]["tag"] == 7
    assert received(schema, {"pet": {"kind": "dog", "tag": 7}})["pet"]["tag"] == "7"
    assert "`pet.tag` is invalid" in refusal(schema, {"pet": {"kind": "cat", "tag": 0}})


@pytest.mark.parametrize("arguments", [{"x": object()}, {1: "a"}])
def test_values_that_are_not_json(arguments):
    assert "not" in refusal(record(x=STRING), arguments)
