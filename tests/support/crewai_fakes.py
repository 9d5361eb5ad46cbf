"""Stand-ins for what a framework hands to `ToolUsage`."""

import json
from types import SimpleNamespace

from pydantic import BaseModel

from toolmend import ToolUsage


class Task:
    id, name, used_tools, errors = "t1", "Tidy up", 0, 0

    def __init__(self):
        self.coworkers = []

    def increment_tools_errors(self):
        self.errors += 1

    def increment_delegations(self, coworker):
        self.coworkers.append(coworker)


class Handler:
    last_used_tool = None

    def __init__(self):
        self.stored = {}
        self.cache = SimpleNamespace(read=lambda tool, input: self.stored.get((tool, input)))

    def on_tool_use(self, calling, output, should_cache):
        self.last_used_tool = calling
        if should_cache:
            self.stored[calling.tool_name, json.dumps(calling.arguments)] = output


class Record(BaseModel):
    id: str
    note: str = ""


class Recorder:
    """A CrewAI-shaped tool."""

    description = "Acts on one record."
    args_schema = Record

    def __init__(self, name, **fields):
        self.name, self.ran, self.configs = name, [], []
        vars(self).update(fields)

    def invoke(self, input, config):
        self.ran.append(input)
        self.configs.append(config)
        return f"{self.name} ran on {input['id']}"


class Model:
    def __init__(self, *answers):
        self.answers, self.requests = list(answers), []

    def call(self, messages):
        self.requests.append(messages)
        return self.answers[min(len(self.requests), len(self.answers)) - 1]


def usage_of(tools, name, arguments, **others):
    action = SimpleNamespace(tool=name, tool_input=arguments)
    return ToolUsage(tools=tools, action=action, **others)


def use(tools, name, arguments, **others):
    usage = usage_of(tools, name, arguments, **others)
    return usage.use(usage.parse_tool_calling(""), "")
