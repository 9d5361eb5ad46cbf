import copy
import json
import math
import re
from datetime import date
from enum import Enum
from functools import cache
from typing import Annotated, Literal

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from tests.data import public_data
from tests.support.boxes import echo
from tests.support.schema_rules import schema_fault, why_rejected
from toolmend import Tool, Toolbox, ToolDefinitionError, convert_tools_to_openai_schema
from toolmend._schema import build_anthropic_parameters, build_ollama_parameters, sent_parameters
from toolmend._schema.portable import MAX_REPEATED_CHARACTERS
from toolmend._schema.references import References
from toolmend._schema.strict import NotStrictError, strict_schema
from toolmend._tools.search_tool import MAX_REPLY_LENGTH, describe_found

STRING, INTEGER, NULL = {"type": "string"}, {"type": "integer"}, {"type": "null"}
both_modes = pytest.mark.parametrize("strict", [True, False])


def assert_strict(root):
    assert schema_fault(root, strict=True) is None


def sent(schema, strict=False):
    """The parameters, once it is checked that OpenAI would take them."""
    parameters, is_strict = sent_parameters(schema, strict=strict)
    assert schema_fault(parameters, is_strict) is None
    return parameters


def named(*names):
    return [Tool(name, "", None, echo) for name in names]


def holding(member, **keywords):
    return {"type": "object", "properties": {"a": member}, **keywords}


def nested(levels, wrap):
    schema = {"type": "string"}
    for _ in range(levels):
        schema = wrap(schema)
    return schema


def chain(length, wrap):
    """Each definition refers to the next."""
    definitions = {f"d{n}": wrap({"$ref": f"#/$defs/d{n + 1}"}) for n in range(length)}
    return holding({"$ref": "#/$defs/d0"}, **{"$defs": {**definitions, f"d{length}": STRING}})


def with_forced_nulls(value, schema):
    schema = schema.get("anyOf", [schema])[0]
    if isinstance(value, list):
        return [with_forced_nulls(item, schema["items"]) for item in value]
    if not isinstance(value, dict):
        return value
    members = schema["properties"]
    filled = {key: with_forced_nulls(item, members[key]) for key, item in value.items()}
    return {**dict.fromkeys(members), **filled}


def test_public_tools_are_really_strict_and_their_calls_survive():
    rows = public_data("tools.jsonl")
    untouched = json.dumps(rows)
    box = Toolbox(Tool(row["name"], row["description"], row["parameters"], echo) for row in rows)
    definitions, functions, tools = convert_tools_to_openai_schema(box)
    assert json.dumps(rows) == untouched
    assert len(tools) == len(rows)
    assert all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII) for name in tools)
    assert list(filter(None, map(why_rejected, definitions))) == []
    assert all(sent(row["parameters"])["type"] == "object" for row in rows)
    every = [definition["function"] for definition in definitions]
    strict = {tools[each["name"]].name: each for each in every if each.get("strict")}
    assert len(strict) > 0.9 * len(rows)
    calls = [call for call in public_data("calls.jsonl") if call["tool"] in strict]
    validator_for = cache(lambda tool: jsonschema_rs.validator_for(strict[tool]["parameters"]))
    inexpressible = 0
    for call in calls:
        function = strict[call["tool"]]
        try:
            arguments = with_forced_nulls(call["arguments"], function["parameters"])
        except KeyError:  # A nested key that the schema doesn't declare.
            inexpressible += 1
        else:
            assert validator_for(call["tool"]).is_valid(arguments)
            assert functions[function["name"]](**arguments) == call["arguments"]
    assert inexpressible < len(calls) / 100


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["Search Web", "search-web", "SearchWeb"], ["search_web", "search_web_2", "search_web_3"]),
        (["math.add", "math_add"], ["math_add_2", "math_add"]),
        (["a", "A", "a_2"], ["a", "a_3", "a_2"]),
        (["same", "same"], ["same", "same_2"]),
        (["x" * 64, "X" * 64], ["x" * 64, "x" * 62 + "_2"]),
    ],
)
def test_names_are_unique_and_map_back(names, expected):
    listed = named(*names)
    definitions, functions, tools = convert_tools_to_openai_schema(listed)
    assert [each["function"]["name"] for each in definitions] == expected == list(functions)
    assert [tools[name] for name in expected] == listed


def test_names_without_latin_letters_are_legal():
    _, _, tools = convert_tools_to_openai_schema(named("搜索", "删除", "!!!"))
    assert len(tools) == 3
    assert all(re.fullmatch(r"\w+", name, re.ASCII) for name in tools)


@both_modes
def test_only_the_models_own_title_and_description_go(strict):
    class Note(BaseModel):
        """The model's docstring."""

        title: str = Field(description="Its heading.")
        description: str

    description = "Tool Name: note\nTool Arguments: {}\nTool Description: Saves a note."
    tool = Tool("note", description, Note, echo)
    function = convert_tools_to_openai_schema([tool], strict=strict)[0][0]["function"]
    assert function["description"] == "Saves a note."
    assert function.get("strict", False) is strict
    assert not {"title", "description"} & function["parameters"].keys()
    assert list(function["parameters"]["properties"]) == ["title", "description"]
    assert function["parameters"]["properties"]["title"]["description"] == "Its heading."


def test_a_toolbox_converts_each_tool_once():
    box = Toolbox(named("a"))
    first, second = (convert_tools_to_openai_schema(box)[0][0]["function"] for _ in range(2))
    assert first["parameters"] is second["parameters"]


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]


class Home(BaseModel):
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]
    stray: Cat = Field(default=Cat(kind="cat"), description="A visitor.")
    neighbours: list["Home"] = []
    name: Annotated[str, Field(min_length=2)] = "home"
    floor: int | None = 1


def test_unions_recursion_and_defaults_become_strict():
    strict = strict_schema(Home.model_json_schema())
    assert_strict(strict)
    assert strict["properties"]["name"]["description"] == '(default: "home", minLength: 2)'
    nulls = dict.fromkeys(["stray", "neighbours", "name", "floor"])
    inner = {**nulls, "pet": {"kind": "cat", "lives": None}}
    assert jsonschema_rs.is_valid(strict, {**nulls, "pet": {"kind": "dog"}, "neighbours": [inner]})
    assert not jsonschema_rs.is_valid(strict, {**nulls, "pet": None})


def test_a_forced_null_is_left_out_but_a_real_one_stays():
    def plan(home: Home, floors: int = 2, note: str | None = "none"):
        return home, floors, note

    home = {"pet": {"kind": "cat", "lives": None}, "stray": None, "neighbours": None, "name": None}
    function = convert_tools_to_openai_schema([plan])[1]["plan"]
    expected = Home(pet=Cat(kind="cat"), floor=None), 2, None
    assert function(home={**home, "floor": None}, floors=None, note=None) == expected


@pytest.mark.parametrize(
    "schema",
    [
        {},
        holding({"enum": ["x", 1]}),
        holding({"const": "x"}),
        holding({"allOf": [{"$ref": "#/definitions/b"}]}, definitions={"b": {"type": "string"}}),
        {"properties": {"a": {"type": "string"}, "b": {"$ref": "#/properties/a"}}},
        holding({"$ref": "#"}),
        holding({"type": "string", "format": "uri", "pattern": "^(?!x)"}),
        holding({"type": "STRING", "nullable": True}, required=["a"]),
        holding({"enum": ["a", "B"], "pattern": "^[a-z]$"}),
        holding({"type": "number", "minimum": 0, "exclusiveMinimum": True}),
        {"allOf": [holding(STRING), {"properties": {"b": INTEGER}, "required": ["b"]}]},
        nested(10, holding),
    ],
)
def test_other_dialects_become_strict(schema):
    assert_strict(strict_schema(schema))


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        (holding({"type": "object"}), "a takes keys"),
        (holding({"type": "string"}, additionalProperties=True), "takes keys"),
        (holding({"type": "string"}, required=["b"]), "takes keys"),
        (holding({}), "a has no JSON type"),
        (holding(True), "a has no JSON type"),
        (holding({"type": "array"}), r"a\[\] has no JSON type"),
        (holding({"type": "array", "prefixItems": [{"type": "string"}]}), "prefixItems"),
        (holding({"type": "integer", "enum": ["1"]}), "enum"),
        (holding({"type": ["string", "null"]}), "null or left out"),
        (holding({"$ref": "other.json#/a"}), "a has no JSON type"),
        (holding({"enum": ['5"', "6"]}), "quote"),
        (holding({"const": "a\nb"}), "line break"),
        ({"properties": {'say "a"': STRING}}, "quote"),
        (holding({"enum": list(range(1001))}), "1,000 enum values"),
        (holding({"enum": [f"{n:060}" for n in range(300)]}), "too many characters"),
        ({"anyOf": [holding({"type": "string"})]}, "not a single object"),
        (nested(11, holding), "10 levels"),
        (chain(100, lambda inner: {"anyOf": [inner]}), "too deeply"),
    ],
)
def test_what_strict_mode_cannot_express_is_named(schema, reason):
    with pytest.raises(NotStrictError, match=reason):
        strict_schema(schema)


def test_an_inexpressible_tool_is_sent_as_it_is():
    schema = holding({"type": "object"})
    function = convert_tools_to_openai_schema([Tool("t", "", schema, echo)])[0][0]["function"]
    assert function == {"name": "t", "description": "", "parameters": schema}


def test_found_tools_are_described_in_bounded_text_with_whole_schemas():
    schema = holding({"type": "string", "description": "long " * 200})
    text = describe_found([Tool(f"t{n}", "words " * 999, schema, echo) for n in range(50)])
    assert len(text) <= MAX_REPLY_LENGTH
    shown = [json.loads(line) for line in re.findall("parameters: (.*)", text)]
    assert shown[0] == schema
    assert shown[-1] == ["a"]


def test_a_tag_with_a_default_is_not_nullable_but_a_lone_option_is():
    properties = {"kind": {"const": "dog", "default": "dog"}, "force": {"const": True}}
    (definition,), _, _ = convert_tools_to_openai_schema(
        [Tool("adopt", "", {"type": "object", "properties": properties}, dict)]
    )
    strict = definition["function"]["parameters"]["properties"]
    assert strict["kind"]["enum"] == ["dog"]
    assert strict["force"] == {"anyOf": [{"type": "boolean", "enum": [True]}, NULL]}


@pytest.mark.parametrize(
    "email",
    [
        {"type": "string", "nullable": True},
        {"type": "string", "x-nullable": True},
        {"enum": ["a@b"], "nullable": True},
        {"const": "a@b", "nullable": True},
        {"$ref": "#/$defs/Email", "nullable": True},
        {"allOf": [{"$ref": "#/$defs/Email"}], "nullable": True},
        {"oneOf": [STRING, INTEGER], "nullable": True},
        {"anyOf": [STRING, INTEGER], "nullable": True},
        {"$ref": "#/$defs/Nullable"},
        {"type": ["STRING", "NULL"]},
    ],
)
def test_a_null_that_would_clear_a_field_is_never_forced(email):
    definitions = {"Email": STRING, "Nullable": {**STRING, "nullable": True}}
    properties = {"id": {**INTEGER, "required": True}, "email": email}
    tool = Tool("update_user", "", {"properties": properties, "$defs": definitions}, echo)
    parameters = convert_tools_to_openai_schema([tool])[0][0]["function"]["parameters"]
    assert parameters["required"] == ["id"]
    for arguments in ({"id": 1}, {"id": 1, "email": None}, {"id": 1, "email": "a@b"}):
        assert jsonschema_rs.is_valid(parameters, arguments)
        assert Toolbox([tool]).prepare("update_user", arguments).arguments == arguments


class Unit(Enum):
    """A temperature scale."""

    C = "celsius"
    F = "fahrenheit"


class Reading(BaseModel):
    unit: Unit = Field(description="As measured.")
    cat: Cat


@both_modes
def test_references_are_inlined(strict):
    def convert(reading: Reading, to: Unit): ...

    parameters = sent(Toolbox([convert])["convert"].schema, strict)
    assert not re.search(r"\$ref|\$defs|const", json.dumps(parameters))
    unit = parameters["properties"]["reading"]["properties"]["unit"]
    assert unit["enum"] == parameters["properties"]["to"]["enum"] == ["celsius", "fahrenheit"]
    assert unit["description"] == "As measured.\nA temperature scale."


@both_modes
def test_only_recursive_references_stay(strict):
    parameters = sent(Home.model_json_schema(), strict)
    assert set(re.findall(r'"\$ref": "(.*?)"', json.dumps(parameters))) == {"#/$defs/Home"}
    cat, dog = parameters["properties"]["pet"]["anyOf"]
    assert [each["properties"]["kind"]["enum"] for each in (cat, dog)] == [["cat"], ["dog"]]


@both_modes
@pytest.mark.parametrize(
    "schema",
    [
        chain(60, lambda inner: {"properties": {"a": inner, "b": inner}}),
        chain(1000, holding),
        chain(1000, lambda inner: inner),
        chain(30, lambda _: {"anyOf": [{"$ref": f"#/$defs/d{n}"} for n in range(30)]}),
        holding(nested(40, lambda inner: {"type": "array", "items": [inner], "maxItems": 1})),
    ],
    ids=["doubling", "long", "aliases", "mutual", "tuples"],
)
def test_expansion_is_capped(schema, strict):
    most = 2 * (len(json.dumps(schema)) + MAX_REPEATED_CHARACTERS)
    assert len(json.dumps(sent(schema, strict))) < most


def test_inlining_does_not_cost_strictness():
    country = {"$ref": "#/$defs/Country"}
    schema = {"properties": {"a": country, "b": country}}
    schema["$defs"] = {"Country": {"enum": list(range(600))}}
    assert_strict(strict_schema(schema))


@both_modes
@pytest.mark.parametrize(
    ("member", "value"),
    [
        ({"type": "array"}, [1, "a"]),
        ({"type": ["string", "array"]}, [1]),
        ({"anyOf": [{"type": "array"}, NULL]}, [1]),
        ({"type": "array", "prefixItems": [STRING, INTEGER], "maxItems": 2}, ["a", 1]),
        ({"type": "array", "prefixItems": [STRING]}, ["a", 1]),
        ({"type": "array", "items": [STRING, INTEGER], "additionalItems": False}, ["a", 1]),
        ({"type": "array", "items": [STRING], "additionalItems": INTEGER}, ["a", 1]),
        ({"type": "object", "additionalProperties": {"type": "array"}}, {"k": [1]}),
        ({"enum": ['5"', "a\nb"]}, '5"'),
        ({"type": "string", "pattern": r"^\p{L}+$"}, "é"),
        ({"type": "string", "pattern": r"^(?<x>a)(?!b)"}, "a"),
        ({"type": "string", "pattern": r"^[[:alpha:]]"}, "a"),
        ({"patternProperties": {r"\p{L}": STRING}, "additionalProperties": False}, {"k": "a"}),
        ({"type": "number", "default": math.inf, "maximum": math.inf}, 1),
        ({"type": "string", "default": date(2020, 1, 1), "description": "\ud800"}, "a"),
        ({"type": "number", "maximum": 5, "exclusiveMaximum": False}, 5),
        ({"type": "float", "minimum": "0", "description": 3, "examples": 1.5}, 1.5),
        ({"type": "object", "properties": [], "required": {}}, {}),
        ({"$ref": "#/nowhere"}, 1),
        (True, 1),
    ],
)
def test_no_schema_spoils_the_request_or_excludes_a_valid_value(member, value, strict):
    assert jsonschema_rs.is_valid(sent(holding(member), strict), {"a": value})


def test_what_cannot_be_sent_is_described():
    member = {"type": "string", "description": "A word.", "pattern": r"^\p{L}", "unit": "none"}
    assert sent(holding(member))["properties"]["a"] == {
        "type": "string",
        "description": r'A word. (pattern: "^\\p{L}")',
        "unit": "none",
    }


@both_modes
@pytest.mark.parametrize("keyword", ["anyOf", "oneOf"])
def test_a_union_at_the_top_becomes_one_object(keyword, strict):
    by_id = {"properties": {"by": {"const": "id"}, "id": INTEGER}, "required": ["by", "id"]}
    by_name = {"properties": {"by": {"const": "name"}, "name": STRING}, "required": ["by", "name"]}
    schema = {keyword: [by_id, {"$ref": "#/$defs/N"}], "$defs": {"N": by_name}}
    assert sent(schema, strict) == {
        "type": "object",
        "description": "Give one of these sets of arguments: by, id; or by, name.",
        "properties": {
            "by": {"anyOf": [{**STRING, "enum": ["id"]}, {**STRING, "enum": ["name"]}]},
            "id": INTEGER,
            "name": STRING,
        },
        "required": ["by"],
    }
    toolbox = Toolbox([Tool("find", "", schema, echo)])
    assert toolbox.call("find", {"by": "id", "id": 1}).ok
    assert not toolbox.call("find", {"by": "id", "name": "a"}).ok


def test_a_fine_tuned_model_gets_bounds_in_the_description():
    items = {"type": "string", "pattern": "^a", "format": "email"}
    schema = holding({"type": "array", "items": items, "maxItems": 3}, required=["a"])
    assert "not permitted" in schema_fault(sent(schema, True), True, "ft:gpt-test")
    parameters, is_strict = sent_parameters(schema, strict=True, bounds=False)
    assert is_strict
    assert schema_fault(parameters, True, "ft:gpt-test") is None
    assert parameters["properties"]["a"]["description"] == "(maxItems: 3)"


@both_modes
def test_a_deep_or_cyclic_schema_is_a_clear_error(strict):
    cyclic = holding({})
    cyclic["properties"]["a"] = cyclic
    deep_default = holding({"default": nested(5000, lambda inner: [inner])})
    for schema in (nested(5000, holding), cyclic, deep_default):
        with pytest.raises(ToolDefinitionError, match="nested too deeply"):
            sent_parameters(schema, strict=strict)
    deepest = chain(2, lambda inner: nested(120, lambda each: {"items": each, "not": inner}))
    assert sent_parameters(deepest, strict=strict)[0]["type"] == "object"


def test_references_by_pointer_anchor_and_id():
    part = {"$id": "part.json", "$anchor": "here", "anyOf": [STRING, False]}
    document = {"$id": "https://example.com/root#", "$defs": {"a/b c": part}}
    target = References(document).target
    assert target("#") is target("https://example.com/root") is document
    assert target("#/$defs/a~1b%20c") is target("#here") is target("part.json") is part
    assert target("part.json#/anyOf/0") is STRING
    assert target("part.json#/anyOf/1") is False
    for unknown in ("#/$id", "#there", "other.json", "part.json#/anyOf/2", "#/$defs/x/y", None):
        assert target(unknown) is None


def keywords_over(inner):
    some, named_ones = st.lists(inner, max_size=2), st.dictionaries(st.sampled_from("ab"), inner)
    choices = {
        "type": st.sampled_from(["object", "array", "STRING", ["array", "null"], "dict", []]),
        "$ref": st.sampled_from(["#", "#/$defs/a", "#/$defs/b", "#/properties/a", 1]),
        "required": st.sampled_from([["a"], ["a", "b", "a"], True, "a"]),
        "enum": st.sampled_from([["a", None], [], [[1]], "a"]),
        "nullable": st.booleans(),
        "items": inner | some,
        **dict.fromkeys(["anyOf", "oneOf", "allOf", "prefixItems"], some),
        **dict.fromkeys(["properties", "$defs"], named_ones),
        **dict.fromkeys(["additionalProperties", "not", "description", "maxItems"], inner),
    }
    pairs = st.one_of([st.tuples(st.just(keyword), each) for keyword, each in choices.items()])
    return st.lists(pairs, max_size=4).map(dict)


SCHEMAS = st.recursive(st.sampled_from([STRING, INTEGER, True, None]), keywords_over, max_leaves=8)


@settings(max_examples=100)
@given(keywords_over(SCHEMAS), st.booleans())
def test_any_schema_at_all_can_be_sent(schema, strict):
    untouched = copy.deepcopy(schema)
    sent(schema, strict)
    assert build_ollama_parameters(schema)["type"] == "object"
    assert build_anthropic_parameters([schema])[0][0]["type"] == "object"
    assert schema == untouched


@pytest.mark.parametrize(
    ("parameters", "strict", "reason"),
    [
        (holding({"type": "array", "prefixItems": [STRING]}), False, "missing items"),
        (holding(STRING, anyOf=[{"required": ["a"]}]), False, "top level"),
        ({"type": "object"}, False, "missing properties"),
        (holding({"type": "float"}), False, "float"),
        (holding({"pattern": r"\p{L}"}), False, "not a 'regex'"),
        (holding(STRING), True, "additionalProperties"),
        (holding(STRING, additionalProperties=False), True, "required"),
        (
            holding({**STRING, "enum": ['"']}, additionalProperties=False, required=["a"]),
            True,
            "string literals",
        ),
    ],
)
def test_the_scripted_rules_refuse_what_openai_does(parameters, strict, reason):
    assert reason in why_rejected({"name": "t", "parameters": parameters, "strict": strict})


@both_modes
@pytest.mark.parametrize(
    ("member", "branches"),
    [
        ({"type": ["integer", "null"], "minimum": 1}, [{**INTEGER, "minimum": 1}, NULL]),
        ({"enum": ["a", None]}, [{**STRING, "enum": ["a"]}, NULL]),
        ({**STRING, "enum": ["a"], "nullable": True}, [{**STRING, "enum": ["a"]}, NULL]),
        ({"enum": ["a", 1]}, [{**STRING, "enum": ["a"]}, {**INTEGER, "enum": [1]}]),
        (
            {"type": ["array", "string"], "items": STRING},
            [{"type": "array", "items": STRING}, STRING],
        ),
    ],
)
def test_each_type_is_a_branch_and_no_enum_holds_null(member, branches, strict):
    parameters = sent(holding({**member, "description": "A."}, required=["a"]), strict)
    assert parameters["properties"]["a"] == {"anyOf": branches, "description": "A."}


@both_modes
@pytest.mark.parametrize(
    ("pattern", "is_sent"),
    [
        *((each, True) for each in ("^a+$", "^(a|(b|c))$", r"^[|(]\|$")),
        *((each, False) for each in ("a+", "^a", "a$", "^a|b$", "^(a)|(b)$", r"^a\$")),
    ],
)
def test_only_an_anchored_pattern_is_sent_but_each_is_checked(pattern, is_sent, strict):
    schema = holding({**STRING, "pattern": pattern}, required=["a"])
    member = sent(schema, strict)["properties"]["a"]
    assert ("pattern" in member) is is_sent
    assert ("pattern" in member.get("description", "")) is not is_sent
    assert not Toolbox([Tool("t", "", schema, echo)]).call("t", {"a": "z"}).ok


def test_for_anthropic_optional_stays_optional_and_bounds_are_described():
    properties = {"a": {**INTEGER, "minimum": 1}, "b": {"oneOf": [STRING, NULL]}}
    [(parameters, is_strict)] = build_anthropic_parameters(
        [{"properties": properties, "required": ["a"]}]
    )
    assert is_strict
    assert parameters == {
        "type": "object",
        "properties": {
            "a": {**INTEGER, "description": "(minimum: 1)"},
            "b": {"anyOf": [STRING, NULL]},
        },
        "required": ["a"],
        "additionalProperties": False,
    }


@pytest.mark.parametrize(
    ("schema", "strict_count"),
    [
        (holding(STRING, required=["a"]), 20),
        (holding({"properties": {"b": STRING, "c": STRING}}), 8),
        (holding({"type": ["string", "null"]}, required=["a"]), 16),
        (Home.model_json_schema(), 0),
        (holding({"$ref": "#"}), 0),
        (holding({"type": "object"}), 0),
    ],
)
def test_past_anthropics_limits_tools_are_portable(schema, strict_count):
    built = build_anthropic_parameters([schema] * 30)
    assert all(is_strict for _, is_strict in built[:strict_count])
    assert built[strict_count:] == [(sent(schema), False)] * (30 - strict_count)


def test_for_ollama_the_description_says_what_its_client_drops():
    class Room(BaseModel):
        city: str = Field(description="In English.")
        units: list[Literal["C", "F"]] = []

    class Parameters(BaseModel):
        room: Room | None = Field(description="Where.")
        beds: int | None = Field(2, ge=1)
        key: Annotated[str, Field(pattern="^k$")] | int
        rooms: list[Room]

    built = build_ollama_parameters(Parameters.model_json_schema())["properties"]
    assert built["room"] == {
        "type": ["object", "null"],
        "description": 'Where. {city: string (description: "In English."), '
        'units?: ["C" | "F", ...] (default: [])}',
    }
    assert built["beds"] == {"type": ["integer", "null"], "description": "(minimum: 1, default: 2)"}
    assert built["key"] == {
        "type": ["string", "integer"],
        "description": 'string (pattern: "^k$") | integer',
    }
    assert built["rooms"]["items"]["required"] == ["city"]


def test_ollamas_client_keeps_all_that_is_built_for_it():
    ollama = pytest.importorskip("ollama")
    for schema in (Home.model_json_schema(), Reading.model_json_schema()):
        built = build_ollama_parameters(schema)
        tool = ollama.Tool.model_validate({"function": {"name": "t", "parameters": built}})
        kept = tool.model_dump(exclude_none=True)["function"]["parameters"]["properties"]
        assert kept == built["properties"]
        assert all("type" in each for each in kept.values())


@pytest.mark.parametrize("values", [[[1], [2]], [[1], "all"]])
def test_an_enum_of_arrays_has_items(values):
    schema = {"type": "object", "properties": {"x": {"enum": values}}}
    assert schema_fault(sent_parameters(schema, strict=False)[0], strict=False) is None
