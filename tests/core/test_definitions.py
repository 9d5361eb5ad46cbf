"""Other stacks' definitions are read by their shapes, and what isn't understood is refused."""

from types import SimpleNamespace

import pytest

from toolmend import Toolbox, ToolDefinitionError, tool
from toolmend._tools.definitions import read_definition

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
UPPER = {"type": "OBJECT", "properties": {"n": {"type": "INTEGER"}}, "required": ["n"]}


@pytest.mark.parametrize(
    "definition",
    [
        {"type": "function", "function": {"name": "f", "parameters": SCHEMA}},
        {"type": "function", "name": "f", "parameters": SCHEMA},
        {"type": "custom", "name": "f", "input_schema": SCHEMA},
        {"name": "f", "inputSchema": SCHEMA, "outputSchema": {"type": "object"}},
        {"toolSpec": {"name": "f", "inputSchema": {"json": SCHEMA}}},
        {"name": "f", "inputSchema": {"json": SCHEMA}},
        {"name": "f", "parametersJsonSchema": SCHEMA},
        {"name": "f", "parameters_json_schema": SCHEMA, "parameters": None},
        {"functionDeclarations": [{"name": "f", "parameters": UPPER}]},
        {"function_declarations": [{"name": "f", "parameters": UPPER}]},
    ],
)
def test_each_providers_definition(definition):
    assert read_definition(definition) == {"name": "f", "parameters": SCHEMA}
    assert Toolbox([definition]).prepare("f", {"n": "1"}).arguments == {"n": 1}


def test_geminis_wrapper_may_hold_several_tools():
    wrapper = {"functionDeclarations": [{"name": "f", "parameters": UPPER}, {"name": "g"}]}
    assert list(Toolbox([wrapper]).names) == ["f", "g"]


def test_geminis_spellings():
    items = {"any_of": [{"type": "STRING", "max_length": "2"}], "default": None}
    tags = {"type": "ARRAY", "min_items": 1, "items": items, "default": {"a_b": None}}
    parameters = {"type": "OBJECT", "properties": {"the_tags": tags}}
    read = read_definition({"name": "f", "parameters": parameters})["parameters"]
    assert read["properties"]["the_tags"] == {
        "type": "array",
        "minItems": 1,
        "items": {"anyOf": [{"type": "string", "maxLength": 2}]},
        "default": {"a_b": None},
    }


def test_a_tool_may_take_nothing():
    definition = {"name": "f", "title": "F", "cache_control": {"type": "a"}, "_meta": {"a": 1}}
    assert read_definition(definition) == {"name": "f"}
    assert read_definition({"type": "web_search"}) is None


@pytest.mark.parametrize(
    "fields",
    [
        {"args_schema": SCHEMA},
        {"schema": '{"type": "object"}'},
        {"parameters": {}, "inputs": SCHEMA["properties"]},
        {"params": [{"name": "n"}]},
        {"properties": SCHEMA["properties"]},
        {"inputSchema": {"jsonSchema": SCHEMA}},
        {"parameters": SCHEMA["properties"]},
        {"parameters": {"type": {"type": "string"}}},
        {"parameters": SCHEMA, "parametersJsonSchema": {"type": "object"}},
    ],
)
def test_a_schema_in_an_unknown_place_is_refused(fields):
    with pytest.raises(ToolDefinitionError, match="'f'"):
        Toolbox([{"name": "f", **fields}])


class TakesAnything:
    def __call__(self, *args, **kwargs): ...


class TakesOptions:
    name, inputs = "add", SCHEMA["properties"]

    def __call__(self, *args, sanitize=False, **kwargs): ...


class TakesKeywords:
    async def __call__(self, **kwargs): ...


@pytest.mark.parametrize(
    "candidate",
    [
        TakesAnything(),
        TakesOptions(),
        TakesKeywords(),
        SimpleNamespace(name="add", parameters=SCHEMA, invoke=lambda **keywords: None),
        SimpleNamespace(name="add", inputSchema=SCHEMA),
    ],
)
def test_an_object_that_is_not_understood_is_refused_with_the_way_to_wrap_it(candidate):
    for make in (lambda: next(iter(Toolbox([candidate]))), lambda: tool(candidate)):
        with pytest.raises(ToolDefinitionError, match=r"Tool\(name, description, schema, func"):
            _ = make().schema
