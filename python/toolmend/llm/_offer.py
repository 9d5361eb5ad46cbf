"""The tools of one `call` or `run`: those that may run, and the definitions that are sent.

The definitions follow from the tools, the settings and the first user message alone. So they stay
the same throughout a conversation, as prompt caches and Claude's thinking blocks need.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple, NoReturn

from toolmend._definitions import ToolFunction, convert_tools_to_openai_schema
from toolmend._tools import (
    Catalogue,
    FunctionTool,
    Tool,
    as_tool,
    describe_found,
    is_foreign,
    read_definition,
)
from toolmend._wire import CHAT, NOTE_HEADING, History, Json, join_texts, read_text
from toolmend.errors import ToolDefinitionError
from toolmend.llm._results import LLMUsageError
from toolmend.toolbox import Toolbox

Functions = Mapping[str, Callable[..., Any]] | None

_FOR_FIRST_REQUEST = 10
_FOR_LATER_REQUEST = 5
_FOR_LAST_REPLY = 2  # "Yes, do it" says nothing of what is to be done.
_QUERY_END = 2_000
_MATCHES_HEADING = "These further tools may help here. Run one with "


class SchemaMode(NamedTuple):
    """How schemas are sent. OpenAI's fine-tuned models take no bounds in strict mode."""

    strict: bool
    bounds: bool

    def define(self, catalogue: Catalogue, tools: Iterable[Tool]) -> list[Json]:
        """Returns the definitions of some of a catalogue's tools."""
        strict, bounds = self
        return CHAT.define_tools(
            [catalogue.describe(t, strict=strict, bounds=bounds) for t in tools]
        )


class Offer(NamedTuple):
    """The tools that may run, and the `tools` of each request."""

    catalogue: Catalogue
    definitions: list[Json]

    def list_allowed(self) -> list[Json]:
        """Returns the definitions of the functions that may run."""
        return [each for each in self.definitions if self.catalogue.get(_read_name(each))]


class ToolChoice:
    """The `tool_choice` setting, in the shape of Chat Completions or of Responses.

    Attributes:
        forced: The name of the tool that the first reply must call, or "".
        allowed: The names of the only tools that may run, or None for all.
        hosted: The provider's own tools among the allowed ones.
    """

    def __init__(self, setting: Any) -> None:
        self.mode = setting
        self.forced = _read_name(setting)
        self.allowed: list[str] | None = [] if setting == "none" else None
        self.hosted: list[Json] = []
        if isinstance(setting, dict) and setting.get("type") == "allowed_tools":
            match setting.get("allowed_tools", setting):
                case {"tools": [*tools]} as fields if all(isinstance(t, dict) for t in tools):
                    self.mode = fields.get("mode", "auto")
                    self.allowed = list(map(_read_name, tools))
                    self.hosted = [tool for tool in tools if not _read_name(tool)]
                case _:
                    raise LLMUsageError(
                        'allowed_tools needs "tools": [{"type": "function", "name": ...}].'
                    )

    def narrow(self, catalogue: Catalogue) -> Catalogue:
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

    def write(self, offer: Offer, is_first: bool) -> Any:
        """Returns the setting for one request, in the shape of Chat Completions."""
        if self.mode in (None, "none"):
            return self.mode
        mode = self.mode if is_first else "auto"  # A forced call on every step would never end.
        if self.forced and is_first:
            tool = offer.catalogue.find(self.forced)
            return _write_name(offer.catalogue.get_sent_name(tool) if tool else self.forced)
        if self.allowed is None:
            return mode
        tools = [_write_name(_read_name(each)) for each in offer.list_allowed()] + self.hosted
        if not tools:
            return "none"
        return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": tools}}


def shortlist(
    catalogue: Catalogue, pinned: list[Tool], history: list[Json], most: int
) -> Catalogue:
    """Returns a searchable view that also shows the best tools for the first user message.

    A view that the program made searchable keeps its own pinned tools in their place.
    """
    pinned = [t for t in dict.fromkeys([*catalogue.pinned, *pinned]) if t.name in catalogue.tools]
    if (room := most - 2 - len(pinned)) < 0:
        raise LLMUsageError(
            f"max_tools={most} is too few for the two search tools and {len(pinned)} pinned ones."
        )
    if not catalogue.call_tool:
        first = next((message for message in history if message["role"] == "user"), {})
        pinned += _search(catalogue, first, _FOR_FIRST_REQUEST)[:room]
    return catalogue.make_searchable(pinned)


def write_matches(catalogue: Catalogue, history: list[Json]) -> list[Json]:
    """Returns a message with more tools if the history ends in a later request of the user."""
    if catalogue.call_tool is None or sum(each["role"] == "user" for each in history) < 2:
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


def pair_functions(tools: Toolbox | list[Any], functions: Functions, mode: SchemaMode) -> Offer:
    """Returns the offer of tools or ready-made definitions, each with the function of its name."""
    if not isinstance(functions, Mapping | None):
        raise LLMUsageError("available_functions is a dict of functions by their tools' names.")
    given = []
    if isinstance(tools, list):
        given = [each for each in tools if isinstance(each, dict)]
        tools = [each for each in tools if not isinstance(each, dict)]
    elif not functions:
        return Offer(tools._catalogue, mode.define(tools._catalogue, tools._catalogue.offered))
    elif tools._catalogue.call_tool:
        raise LLMUsageError("A searchable toolbox takes no available_functions: use run().")
    unused, runnable, definitions = dict(functions or {}), {}, list[Json]()
    checked: dict[str, Any] = convert_tools_to_openai_schema(tools, strict=mode.strict)[1]
    for entry in given:
        if read := read_definition(entry):  # A provider's own tools only pass.
            name, schema = read["name"], getattr(entry, "original_schema", read.get("parameters"))
            if name in runnable or name in checked:
                raise ToolDefinitionError(f"Two tools are named {name!r}.")
            runnable[name] = _make_tool(name, schema, unused.pop(name, None))
        definitions += CHAT.define_tools([read]) if read and "function" not in entry else [entry]
    for sent, own in checked.items():
        tool = runnable[sent] = own.tool
        definitions += mode.define(own.toolbox._catalogue, [tool])
        function = unused.pop(sent if sent in unused else tool.name, None)
        wrapped = getattr(tool, "__wrapped__", tool)
        if function not in (tool, tool.original or tool, wrapped, tool.function):
            runnable[sent] = _make_tool(tool.name, tool.parameters, function, **tool.options)
    runnable |= {name: _make_tool(name, None, function) for name, function in unused.items()}
    shown_as = {sent: tool.name for sent, tool in runnable.items()}
    return Offer(Catalogue(dict.fromkeys(runnable.values()), shown_as=shown_as), definitions)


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
    return catalogue.search(text, limit) if text else []


def _read_name(entry: Any) -> str:
    """Returns the name of the function that a definition or a choice means, or ""."""
    match entry:
        case {"function": {"name": str(name)}} | {"type": "function", "name": str(name)}:
            return name
    return ""


def _write_name(name: str) -> Json:
    return {"type": "function", "function": {"name": name}}
