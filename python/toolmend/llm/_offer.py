"""The tools of one `call` or `run`: those that may run, and the definitions that are sent.

The definitions follow from the tools, the settings and the first user message alone. So they stay
the same throughout a conversation, as prompt caches and Claude's thinking blocks need.
"""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any, NoReturn

from toolmend._definitions import ToolFunction
from toolmend._steps import Function, Steps, blocking
from toolmend._tools import (
    Catalogue,
    FunctionTool,
    Tool,
    as_tool,
    describe_found,
    is_foreign,
    read_definition,
)
from toolmend._wire import CHAT, NOTE_HEADING, History, Json, join_texts, make_sendable, read_text
from toolmend.errors import ToolDefinitionError
from toolmend.llm._results import LLMUsageError

Functions = Mapping[str, Function] | None

_FOR_FIRST_REQUEST = 10
_FOR_LATER_REQUEST = 5
_FOR_LAST_REPLY = 2  # "Yes, do it" says nothing of what is to be done.
_QUERY_END = 2_000
_FINE_TUNED = re.compile(r"(?:^|/)ft:|\.ft-")  # as OpenAI and Azure name them
_MATCHES_HEADING = "These further tools may help here. Run one with "


Offer = tuple[Catalogue, list[Json]]
"""The tools that may run, and the `tools` of each request."""


class ToolSettings:
    """What an `LLM`'s settings say of its tools.

    Attributes:
        strict: Whether schemas are sent in OpenAI's strict form.
        bounds: Whether they then keep their bounds, which fine-tuned models don't take.
        mode: The `tool_choice`, in the shape of Chat Completions or of Responses, or its mode.
        forced: The name of the tool that the first reply must call, or "".
        allowed: The names of the only tools that may run, or None for all.
        hosted: The provider's own tools among the allowed ones.
    """

    allowed: list[str] | None = None

    def __init__(self, model: str, strict: bool, max_tools: int, choice: Any) -> None:
        self.strict, self.bounds = strict, not _FINE_TUNED.search(model)
        self.max_tools = max_tools
        self.hosted: list[Json] = []
        self.mode, self.forced = choice, read_name(choice)
        if choice == "none":
            self.allowed = []
        elif isinstance(choice, dict) and choice.get("type") == "allowed_tools":
            match choice.get("allowed_tools", choice):
                case {"tools": [*tools]} as fields if all(isinstance(t, dict) for t in tools):
                    self.mode, self.allowed = (
                        fields.get("mode", "auto"),
                        list(map(read_name, tools)),
                    )
                    self.hosted = [tool for tool in tools if not read_name(tool)]
                case _:
                    raise LLMUsageError(
                        'allowed_tools needs "tools": [{"type": "function", "name": ...}].'
                    )

    def offer_for_run(
        self, shown: Catalogue, pinned: Any, shortlist_above: int, history: list[Json]
    ) -> Steps[Offer]:
        """Offers all tools, or else a search, those pinned, and the best for the first request.

        A view that the program made searchable keeps its own pinned tools in place of the best.
        """
        allowed, most = self._narrow(shown), min(shortlist_above, self.max_tools)
        pinned = [pinned] if isinstance(pinned, str) or callable(pinned) else [*pinned]
        if shown.get(self.forced):
            pinned.append(self.forced)
        pins = [shown.resolve(p if isinstance(p, str) else as_tool(p).name) for p in pinned]
        if len(allowed.offered) > most or (pins and shown.call_tool):
            pins = [t for t in dict.fromkeys([*allowed.pinned, *pins]) if t.name in allowed.tools]
            if (room := self.max_tools - 2 - len(pins)) < 0:
                raise LLMUsageError(
                    f"max_tools={self.max_tools} is too few for the two search tools and "
                    f"{len(pins)} pinned ones."
                )
            if not shown.call_tool:
                first = next((each for each in history if each["role"] == "user"), {})
                pins += (yield blocking(_search, allowed, first, _FOR_FIRST_REQUEST))[:room]
            shown = allowed = allowed.make_searchable(pins)
        elif len(shown.offered) > most:  # While there is room, barred tools are sent too.
            shown = allowed
        return allowed, shown.define_tools(CHAT, self.strict, self.bounds)

    def offer_for_call(self, shown: Catalogue, given: list[Json], functions: Functions) -> Offer:
        """Offers ready-made definitions and tools, each with the function of its name."""
        if not isinstance(functions, Mapping | None):
            raise LLMUsageError("available_functions is a dict of functions by their tools' names.")
        definitions = list(map(_write_definition, given))
        definitions += shown.define_tools(CHAT, self.strict, self.bounds)
        if len(definitions) > self.max_tools:
            raise LLMUsageError(
                f"{len(definitions)} tools are more than max_tools={self.max_tools}. "
                "Use run(), which offers a shortlist, or pass Toolbox.search's results."
            )
        if given or functions:
            shown = _pair_functions(shown, given, dict(functions or {}))
        return self._narrow(shown), definitions

    def _narrow(self, catalogue: Catalogue) -> Catalogue:
        """Returns the tools that may run. Servers ignore the setting, so it is enforced here."""
        if self.allowed is None:
            return catalogue
        return catalogue.select(set(catalogue) & set(map(catalogue.get, self.allowed)))

    def is_met(self, catalogue: Catalogue, history: list[Json]) -> bool:
        """Whether the call that is forced was made since the user last spoke.

        A resumed run must not force it again: each approval would lead to another call.
        """
        for step in History(history, CHAT).read_steps() if self.mode else ():
            if step.has_user:
                break
            for call in step.calls:
                if not self.forced or catalogue.find(call.name) is catalogue.find(self.forced):
                    return True
        return False


def write_matches(catalogue: Catalogue, history: list[Json]) -> list[Json]:
    """Returns a message with more tools if the history ends in a later request of the user."""
    if not catalogue.call_tool or sum(each["role"] == "user" for each in history) < 2:
        return []
    role, parts = CHAT.read_message(history[-1])
    if role != "user" or join_texts(parts).startswith((_MATCHES_HEADING, NOTE_HEADING)):
        return []
    found = _search(catalogue, history[-1], _FOR_LATER_REQUEST)
    if history[-2]["role"] == "assistant":
        found += _search(catalogue, history[-2], _FOR_LAST_REPLY)
    if not (new := [tool for tool in dict.fromkeys(found) if tool not in catalogue.pinned]):
        return []
    heading = f"{_MATCHES_HEADING}{catalogue.call_tool.name}."
    return [CHAT.write_user(f"{heading}\n{describe_found(new)}")]


def _write_definition(entry: Json) -> Json:
    """Returns a definition in the shape of Chat Completions. A provider's own tool only passes."""
    read = read_definition(entry)
    return CHAT.define_tools([read])[0] if read and "function" not in entry else entry


def _pair_functions(shown: Catalogue, given: list[Json], unused: Json) -> Catalogue:
    """Returns a catalogue in which each tool or definition runs the function of its name."""
    if shown.call_tool:
        raise LLMUsageError("A searchable toolbox takes no available_functions: use run().")
    runnable = {}
    for entry in given:
        if read := read_definition(entry):
            name, schema = read["name"], getattr(entry, "original_schema", read.get("parameters"))
            if name in runnable or name in shown.names.registered:
                raise ToolDefinitionError(f"Two tools are named {name!r}.")
            runnable[name] = _make_tool(name, schema, unused.pop(name, None))
    for tool in shown:
        runnable[sent := shown.get_sent_name(tool)] = tool
        function = unused.pop(sent if sent in unused else tool.name, None)
        wrapped = getattr(tool, "__wrapped__", tool)
        if function not in (tool, tool.original or tool, wrapped, tool.function):
            runnable[sent] = _make_tool(tool.name, tool.parameters, function, **tool.options)
    runnable |= {name: _make_tool(name, None, function) for name, function in unused.items()}
    shown_as = {sent: tool.name for sent, tool in runnable.items()}
    return Catalogue(dict.fromkeys(runnable.values()), shown_as=shown_as)


def _make_tool(name: str, parameters: Any, function: Any, **options: Any) -> Tool:
    if isinstance(function, ToolFunction):
        return function.tool
    if isinstance(function, Tool) or is_foreign(function):
        return as_tool(function)
    if function is None:
        # It stays in the catalogue, lest its name be taken for a misspelling of another.
        return Tool(name, "", parameters, partial(_refuse_unavailable, name))
    if not parameters:
        return FunctionTool(function, name)
    return Tool(name, "", parameters, function, **options)


def _refuse_unavailable(name: str, /, **_: object) -> NoReturn:
    raise ToolDefinitionError(f"available_functions has no function named {name!r}.")


def _search(catalogue: Catalogue, message: Json, limit: int) -> list[Tool]:
    """Searches by a message's ends: beside a pasted document, the request stands first or last."""
    text = read_text(message.get("content")).strip()
    if len(text) > 2 * _QUERY_END:
        text = f"{text[:_QUERY_END]} {text[-_QUERY_END:]}"
    return catalogue.search(make_sendable(text), limit) if text else []


def read_name(entry: Any) -> str:
    """Returns the name of the function that a definition or a choice means, or ""."""
    match entry:
        case {"function": {"name": str(name)}} | {"type": "function", "name": str(name)}:
            return name
    return ""
