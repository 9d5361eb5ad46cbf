"""The search tool with which a model finds its way in a large catalogue: its face and its reply."""

import json
from collections.abc import Callable, Sequence
from operator import attrgetter

from pydantic import BaseModel, Field

from toolmend._core import Tool
from toolmend._schema import plain_description, plain_parameters

SEARCH_NAME = "search_tools"
SEARCH_DESCRIPTION = (
    "Find more tools. Many exist besides those you can see: search before you conclude that "
    "there is none for the job."
)
DEFAULT_FOUND = 5
MAX_FOUND = 20
MAX_REPLY_LENGTH = 8_000
_MAX_SUMMARY_LENGTH = 300


class SearchRequest(BaseModel):
    query: str = Field(description="What the tool should do, in a few plain words.")
    limit: int = Field(
        default=DEFAULT_FOUND, ge=1, le=MAX_FOUND, description="How many tools to return."
    )


def describe_found(
    tools: Sequence[Tool],
    *,
    parameters: bool = True,
    name_of: Callable[[Tool], str] = attrgetter("name"),
) -> str:
    """One line a tool, in at most MAX_REPLY_LENGTH characters. The best matches get room first.

    Leave `parameters` out where the model is also sent the tools' definitions.
    """
    if not tools:
        return "No tool matches. Search again with other words."
    lines = [_shorten(f"{name_of(tool)}: {plain_description(tool.description)}") for tool in tools]
    lines = lines[:MAX_FOUND]
    room = MAX_REPLY_LENGTH - len("\n".join(lines))
    for index, tool in enumerate(tools[:MAX_FOUND] if parameters else ()):
        # A schema is shown whole or not at all: half of one would invite a wrong call.
        for shown in (plain_parameters(tool.schema), [*tool.schema.get("properties", ())]):
            text = "\n  parameters: " + json.dumps(shown, ensure_ascii=False, separators=(",", ":"))
            if len(text) <= room:
                lines[index] += text
                room -= len(text)
                break
    return "\n".join(lines)


def _shorten(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _MAX_SUMMARY_LENGTH else line[: _MAX_SUMMARY_LENGTH - 1] + "…"
