"""The two tools with which a model finds its way in a large catalogue, and the search's reply."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from toolmend._bind import clip
from toolmend._schema import plain_description, plain_parameters
from toolmend._tools.tool import Tool

DEFAULT_FOUND = 5
MAX_FOUND = 20
MAX_REPLY_LENGTH = 8_000
_MAX_SUMMARY_LENGTH = 300

_SEARCH_FIELDS = {
    "query": {"type": "string", "description": "What the tool should do, in a few plain words."},
    "limit": {
        "type": "integer",
        "minimum": 1,
        "maximum": MAX_FOUND,
        "default": DEFAULT_FOUND,
        "description": "How many tools to return.",
    },
}
_CALL_FIELDS = {
    "name": {"type": "string", "description": "The tool's name, as the search gave it."},
    "arguments": {"type": "object", "additionalProperties": True, "description": "Its arguments."},
}
_SEARCH_SCHEMA = {"type": "object", "properties": _SEARCH_FIELDS, "required": ["query"]}
_CALL_SCHEMA = {"type": "object", "properties": _CALL_FIELDS, "required": ["name"]}


def make_search_tools(
    search: Callable[..., str], is_taken: Callable[[str], Any]
) -> tuple[Tool, Tool]:
    """Returns `search_tools` and `call_tool`, with `_2` after a name that the user's tools have.

    Planning unwraps the second, so its function never runs.
    """
    names = []
    for name in ("search_tools", "call_tool"):
        while is_taken(name):
            name += "_2"
        names.append(name)
    searching = (
        "Find more tools. Many exist besides those you can see: search before you conclude that "
        f"there is none for the job. Run what you find with {names[1]}."
    )
    return (
        Tool(names[0], searching, _SEARCH_SCHEMA, search, read_only=True),
        Tool(names[1], f"Run a tool that {names[0]} found.", _CALL_SCHEMA, dict),
    )


def describe_found(tools: Sequence[Tool]) -> str:
    """Returns a line for each tool and one for its parameters, in MAX_REPLY_LENGTH characters.

    The best matches get room first.
    """
    if not tools:
        return "No tool matches. Search again with other words."
    tools = tools[:MAX_FOUND]
    lines = [_shorten(f"{tool.name}: {plain_description(tool.description)}") for tool in tools]
    room = MAX_REPLY_LENGTH - len("\n".join(lines))
    for index, tool in enumerate(tools):
        # A schema is shown whole or not at all: half of one would invite a wrong call.
        for shown in (plain_parameters(tool.schema), [*tool.schema.get("properties", ())]):
            text = "\n  parameters: " + json.dumps(shown, ensure_ascii=False, separators=(",", ":"))
            if len(text) <= room:
                lines[index] += text
                room -= len(text)
                break
    return "\n".join(lines)


def _shorten(text: str) -> str:
    return clip(" ".join(text.split()), _MAX_SUMMARY_LENGTH)
