"""The libraries that toolmend is measured beside, each as a function of one text."""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import fast_json_repair
import json_repair
import repairjson
from crewai.tools.tool_usage import ToolUsage

REPAIRERS = {
    "json-repair": json_repair.loads,
    "fast-json-repair": fast_json_repair.loads,
    "repairjson": repairjson.loads,
}


def crewai_select(names: Sequence[str]) -> Callable[[str], str]:
    """CrewAI's own method, spared its constructor, which renders every tool's description."""
    usage = SimpleNamespace(tools=[SimpleNamespace(name=name) for name in names])
    return lambda asked: ToolUsage._select_tool(usage, asked).name


# CrewAI's cascade of json, ast.literal_eval, json5 and json-repair.
crewai_parse: Callable[[str], Any] = partial(
    ToolUsage._validate_tool_input, SimpleNamespace(agent=None)
)
