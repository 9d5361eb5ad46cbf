import copy
import json
import re
from typing import Annotated, Literal

import jsonschema_rs
import pytest
from pydantic import BaseModel, Field

from tests.data import public_data
from tests.tools.boxes import echo
from toolmend import Tool, Toolbox, convert_tools_to_openai_schema
from toolmend._core.search_tool import MAX_REPLY_LENGTH, describe_found
from toolmend._schema.strict import NotStrictError, strict_schema

ALLOWED = {"type", "description", "enum", "anyOf", "$ref", "$defs", "pattern", "format"}
ALLOWED |= {"properties", "required", "additionalProperties", "items", "minItems", "maxItems"}
ALLOWED |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}


def assert_strict(root):
    """OpenAI's published rules, checked without the converter's code."""
    assert root["type"] == "object"
    assert jsonschema_rs.meta.is_valid(root)
    pending = [(node, 1) for node in (root, *root.get("$defs", {}).values())]
    while pending:
        node, level = pending.pop()
        assert set(node) <= ALLOWED
        if "$ref" in node:
            assert len(node) == 1
            assert node["$ref"] == "#" or node["$ref"].removeprefix("#/$defs/") in root["$defs"]
        elif "anyOf" in node:
            assert set(node) <= {"anyOf", "description"}
            pending += [(branch, level) for branch in node["anyOf"]]
        elif "object" in node["type"]:
            assert level <= 10
            assert node["additionalProperties"] is False
            assert sorted(node["required"]) == sorted(node["properties"])
            pending += [(child, level + 1) for child in node["properties"].values()]
        elif "array" in node["type"]:
            pending.append((node["items"], level + 1))
        for value in node.get("enum", []):
            assert jsonschema_rs.is_valid({"type": node["type"]}, value)


def named(*names):
    return [Tool(name, "", None, echo) for name in names]


def holding(member, **keywords):
    return {"type": "object", "properties": {"a": member}, **keywords}


def nested(levels, wrap):
    schema = {"type": "string"}
    for _ in range(levels):
        schema = wrap(schema)
    return schema


def with_forced_nulls(value, schema):
    if isinstance(value, list):
        return [with_forced_nulls(item, schema["items"]) for item in value]
    if not isinstance(value, dict):
        return value
    members = schema["properties"]
    filled = {key: with_forced_nulls(item, members[key]) for key, item in value.items()}
    return {**dict.fromkeys(members), **filled}


def test_public_tools_are_really_strict_and_their_calls_survive():
    rows = public_data("tools.jsonl")
    untouched = copy.deepcopy(rows)
    box = Toolbox(Tool(row["name"], row["description"], row["parameters"], echo) for row in rows)
    definitions, functions, tools = convert_tools_to_openai_schema(box)
    assert rows == untouched
    assert len(tools) == len(rows)
    assert all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII) for name in tools)
    sent = [definition["function"] for definition in definitions]
    strict = {tools[each["name"]].name: each for each in sent if each.get("strict")}
    assert len(strict) > 0.9 * len(rows)
    for function in strict.values():
        assert_strict(function["parameters"])
    calls = [call for call in public_data("calls.jsonl") if call["tool"] in strict]
    inexpressible = 0
    for call in calls:
        function = strict[call["tool"]]
        try:
            arguments = with_forced_nulls(call["arguments"], function["parameters"])
        except KeyError:  # A nested key that the schema doesn't declare.
            inexpressible += 1
        else:
            assert jsonschema_rs.is_valid(function["parameters"], arguments)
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
    given = named(*names)
    definitions, functions, tools = convert_tools_to_openai_schema(given)
    assert [each["function"]["name"] for each in definitions] == expected == list(functions)
    assert [tools[name] for name in expected] == given


def test_names_without_latin_letters_are_legal():
    _, _, tools = convert_tools_to_openai_schema(named("搜索", "删除", "!!!"))
    assert len(tools) == 3
    assert all(re.fullmatch(r"\w+", name, re.ASCII) for name in tools)


@pytest.mark.parametrize("strict", [True, False])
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
    assert convert_tools_to_openai_schema(box)[0][0] is convert_tools_to_openai_schema(box)[0][0]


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
        holding({"type": "string", "format": "uri", "pattern": "^(?!x)", "nullable": True}),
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
        (holding(True), "a has no single schema"),
        (holding({"type": "array"}), r"a\[\] has no JSON type"),
        (holding({"type": "array", "prefixItems": [{"type": "string"}]}), "prefixItems"),
        (holding({"type": "integer", "enum": ["1"]}), "enum"),
        (holding({"type": ["string", "null"]}), "null or left out"),
        (holding({"$ref": "other.json#/a"}), "not in the schema"),
        (holding({"enum": list(range(1001))}), "1,000 enum values"),
        (holding({"enum": list(range(1000))}), "1,000 enum values"),  # With its null.
        (holding({"enum": [f"{n:060}" for n in range(300)]}), "too many characters"),
        ({"anyOf": [holding({"type": "string"})]}, "not a single object"),
        (nested(11, holding), "10 levels"),
        (holding(nested(5000, lambda inner: {"anyOf": [inner]})), "too deeply"),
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
    assert (strict["kind"]["enum"], strict["force"]["enum"]) == (["dog"], [True, None])
