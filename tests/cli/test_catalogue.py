"""Catalogue files, as people save them."""

import json

import pytest

from tests.data import public_data
from toolmend._files import Definition, UnreadableError, decode, read_catalogue

SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}, "tools": {}}}
TOOLS = [Definition("météo", "Le temps.", SCHEMA), Definition("send", "", SCHEMA)]


def shaped(schema_key, **more):
    return [{"name": n, "description": d, schema_key: s, **more} for n, d, s in TOOLS]


PLAIN = shaped("parameters")
ARRAY = json.dumps(PLAIN, indent=2, ensure_ascii=False)
LINES = "\n".join(map(json.dumps, PLAIN))


@pytest.mark.parametrize(
    "document",
    [
        [{"type": "function", "function": tool} for tool in PLAIN],
        [{"type": "web_search"}, *shaped("parameters", type="function")],
        shaped("input_schema"),
        shaped("parameters", result={"type": "string"}),
        {"model": "m", "messages": [], "tools": PLAIN},
        {"name": "my server", "tools": shaped("inputSchema")},
        {"jsonrpc": "2.0", "id": 1, "result": {"tools": shaped("inputSchema")}},
        [{"functionDeclarations": PLAIN}],
    ],
)
def test_shapes(document):
    assert read_catalogue(json.dumps(document)) == TOOLS


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        LINES.replace("\n", ",\r\n\r\n"),
        LINES.replace("\n", "\n\ufeff"),
        f"\ufeff{ARRAY}",
        f"// Our tools\n{ARRAY[:-2]}, /* more to come */ ]",
        f"```json\n{ARRAY}\n```\n",
        repr(PLAIN),
    ],
)
def test_ways_of_saving(text):
    assert read_catalogue(decode(text.encode())) == TOOLS


@pytest.mark.parametrize(
    "text",
    [
        "a.b\nSearch the web",
        "# Ours\r\n\r\n a.b \r\nSearch the web\r\n",
        '"a.b",\n"Search the web"',
        "- `a.b`\n2. Search the web",
        '["a.b", "Search the web"]',
    ],
)
def test_lists_of_names(text):
    assert read_catalogue(text) == [Definition("a.b"), Definition("Search the web")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "holds no tools"),
        (b"[]", "holds no tools"),
        (ARRAY.encode("cp1252"), "line 3 is not UTF-8"),
        (ARRAY.encode("utf-16"), "line 1 is not UTF-8"),
        (LINES[:-1].encode(), "line 2, column .* cut off"),
        (f"{LINES}\nDone.".encode(), "line 3, column 1: this is not valid JSON"),
        (b"[" * 100_000 + b"]" * 100_000, "too deeply nested"),
        (b"name,description\nsend,Sends", "line 1 is not a tool's name"),
        (b"- name: send\n  description: Sends", "line 1 is not a tool's name"),
        (b'[{"name": "a"}, {"title": "b"}]', 'tool 2 has no "name"'),
        (b'[{"type": "tool", "parameters": {}}]', 'tool 1 has no "name"'),
        (b'{"name": "a", "description": ["b"]}', "description of tool 1"),
        (b'{"Get_Time": {}}', "its keys: .'Get_Time'"),
        (b'{"mcpServers": {}}', "lists MCP servers"),
        (b'{"jsonrpc": "2.0", "error": {"message": "Denied"}}', "Denied"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_names_the_cause(content, cause):
    with pytest.raises(UnreadableError, match=cause):
        read_catalogue(decode(content))


def test_real_names_are_read_unchanged():
    names = public_data("names.txt")
    assert [tool.name for tool in read_catalogue("\n".join(names))] == names


def test_an_mcp_title_stands_in_for_a_missing_description():
    assert read_catalogue('{"name": "a", "title": "Send mail"}')[0].description == "Send mail"
