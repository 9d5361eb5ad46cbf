"""A real agent and crew around a scripted model."""

import json
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import pytest

pytest.importorskip("crewai")

from crewai import Agent, BaseLLM, Crew, Task
from crewai.events import crewai_event_bus
from crewai.tools import tool

DONE = "Thought: I know\nFinal Answer: done"


class Scripted(BaseLLM):
    """Gives its replies in order, and then a final answer. A pair is a name and its arguments."""

    model: str = "scripted"
    route: str = "text"
    replies: Any = ()
    requests: Any = None

    def __init__(self, route="text", replies=(), **fields):
        super().__init__(
            model="scripted", route=route, replies=list(replies), requests=[], **fields
        )

    def call(self, messages, tools=None, *args, **kwargs):
        self.requests.append({"messages": deepcopy(messages), "tools": tools})
        if not self.replies:
            return DONE if self.route == "text" else "done"
        reply = self.replies.pop(0)
        if isinstance(reply, str):
            return reply
        if self.route == "text":
            return "Thought: I need a tool\nAction: {}\nAction Input: {}".format(*reply)
        calls = [reply] if isinstance(reply, tuple) else reply
        return [self._native(call, index) for index, call in enumerate(calls)]

    def _native(self, call, index):
        if not isinstance(call, tuple):
            return call
        function = {"name": call[0], "arguments": call[1]}
        return {"id": f"c{len(self.requests)}_{index}", "type": "function", "function": function}

    def supports_function_calling(self):
        return self.route == "native"

    def get_context_window_size(self):
        return 10**9

    @property
    def observations(self):
        """What the model was told of its calls."""
        messages = self.requests[-1]["messages"]
        if self.route == "native":
            return [message["content"] for message in messages if message["role"] == "tool"]
        contents = [message["content"] for message in messages[2:]]
        return [text.split("Observation: ", 1)[1] for text in contents if "Observation: " in text]


def agent_of(llm, tools, **options):
    return Agent(role="Clerk", goal="Help", backstory="Careful", llm=llm, tools=tools, **options)


def crew_of(agent, *others, **options):
    task = Task(description="Do the job", expected_output="A word", agent=agent)
    return Crew(agents=[agent, *others], tasks=[task], **options)


def kickoff(route, tools, *replies, **agent_options):
    """Runs a crew, and returns its model."""
    llm = Scripted(route, replies)
    assert crew_of(agent_of(llm, tools, **agent_options)).kickoff().raw == "done"
    return llm


def recorder(name, ran, **fields):
    """A tool that notes its calls in `ran`."""

    def record(id: str | None, note: str = "") -> str:
        """Acts on one record."""
        ran.append((name, id, note) if note else (name, id))
        return f"{name} ran on {id}"

    return tool(name)(record).model_copy(update=fields)


def on(id):
    return json.dumps({"id": id})


@contextmanager
def heard(*event_classes):
    """CrewAI's events of these classes, in order once the block has ended."""
    events = []

    def listen(source, event):
        events.append(event)

    for event_class in event_classes:
        crewai_event_bus.on(event_class)(listen)
    try:
        yield events
        crewai_event_bus.flush()
        events.sort(key=lambda event: event.emission_sequence)
    finally:
        for event_class in event_classes:
            crewai_event_bus.off(event_class, listen)
