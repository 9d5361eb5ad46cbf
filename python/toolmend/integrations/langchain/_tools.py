"""The tools that a request offers or hides, and those that carry a structured response."""

import gc
from collections.abc import Iterable
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain.agents.structured_output import OutputToolBinding, ProviderStrategy, ToolStrategy
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, Tool
from langgraph.prebuilt import ToolNode

from toolmend import _tools
from toolmend._bind import SchemaContract
from toolmend._lazy import cached_property
from toolmend._wire import Call, Json
from toolmend.integrations._mending import Declared, RereadContract, read_guards
from toolmend.integrations.langchain._messages import refuse_call

_PROVIDERS_OWN = Declared({"type": "object"}, {})
"""The model goes by the provider's schema, which isn't known here."""
_ONE_TEXT = {"type": "object", "properties": {"__arg1": {"type": "string"}}, "required": ["__arg1"]}
_UNTITLED = "response_format_"


class RereadTool(_tools.Tool):
    """Stands for a tool whose model, if it has one, LangChain validates by again."""

    @cached_property
    def contract(self) -> Any:
        if isinstance(self.parameters, dict):
            return SchemaContract(self.name, self.parameters)
        return RereadContract(self.name, self.parameters)


def declare_tools(tools: list[Any]) -> dict[str, Declared]:
    """Returns by name the tools of a list that has `BaseTool`s and providers' definitions."""
    declared = {}
    for tool in tools:
        if isinstance(tool, BaseTool):
            declared[tool.name] = _declare_tool(tool)
        elif isinstance(tool, dict):
            function = tool.get("function", tool)
            name = function.get("name") or function.get("title") or tool.get("type")
            schema = function.get("parameters") or function.get("input_schema")
            if isinstance(name, str):
                declared[name] = Declared(schema, {}) if schema else _PROVIDERS_OWN
    return declared


def admit_toolsets(calls: list[Call], declared: dict[str, Declared]) -> None:
    """Declares the members of a provider's own toolset that are called, so that they pass.

    LangChain goes by the bare name. So a call that shares it with a tool of the program's keeps
    its namespace, and is refused.
    """
    for call in calls:
        is_grouped = call.namespace not in (None, "functions")
        is_foreign = is_grouped and f"{call.namespace}__{call.name}" not in declared
        if is_foreign and declared.setdefault(call.name, _PROVIDERS_OWN) is _PROVIDERS_OWN:
            call.namespace = None


def find_tool_node(handler: Any) -> ToolNode | None:
    """Returns the node that has all the agent's tools, also those that middleware has hidden.

    LangChain shows it to no hook of a model's call, but `handler` closes over it.
    """
    found = [handler]
    for each in found:
        if isinstance(each, ToolNode):
            return each
        for inner in gc.get_referents(*getattr(each, "__closure__", None) or ()):
            if id(inner) not in map(id, found):
                found.append(inner)
    return None


class OutputTools:
    """LangChain answers their calls before middleware sees them, so mended ones are read again."""

    def __init__(self, request: ModelRequest[Any], sent_names: Iterable[str]) -> None:
        strategy: Any = request.response_format
        self.specs: dict[str, Any] = {}
        self.value: Any = None
        """The structured response, once `answer` has read one."""
        if strategy is None or isinstance(strategy, ProviderStrategy):
            return
        if not isinstance(strategy, ToolStrategy):
            strategy = ToolStrategy(getattr(strategy, "schema", strategy))
        self._text = strategy.tool_message_content
        untitled = (name for name in sent_names if name.startswith(_UNTITLED))
        for spec in strategy.schema_specs:
            # An untitled schema is named at random each time that it is read.
            name = next(untitled, spec.name) if spec.name.startswith(_UNTITLED) else spec.name
            if name in sent_names or not sent_names:
                self.specs[name] = spec

    def declare(self) -> dict[str, Declared]:
        """Returns them by name."""
        return {
            name: Declared(spec.schema if spec.schema_kind == "pydantic" else spec.json_schema, {})
            for name, spec in self.specs.items()
        }

    def answer(self, call: Call, calls: list[Call]) -> ToolMessage:
        """Returns the result of one of a reply's `calls`, which is to an output tool."""
        try:
            if sum(each.name in self.specs for each in calls) > 1:
                raise ValueError("Give one structured response, not several.")
            binding = OutputToolBinding.from_schema_spec(self.specs[call.name])
            self.value = binding.parse(call.load_arguments())
        except ValueError as error:
            return refuse_call(call, str(error))
        text = self._text or f"Returning structured response: {self.value}"
        return ToolMessage(text, tool_call_id=call.id, name=call.name)


def _declare_tool(tool: BaseTool) -> Declared:
    if "provider_tool_definition" in (tool.extras or ()):
        return _PROVIDERS_OWN
    takes_one_text = isinstance(tool, Tool) and not tool.args_schema
    schema = _ONE_TEXT if takes_one_text else _tools.find_parameters(tool)
    return Declared(schema, read_tool_guards(tool))


def read_tool_guards(tool: BaseTool) -> Json:
    """Returns what a tool declares of its acts, by toolmend's `@tool` or MCP's annotations."""
    # LangChain's own MCP client nests the annotations, and langchain-mcp-adapters doesn't.
    hints = tool.metadata or {}
    match hints:
        case {"mcp": {"tool": {"annotations": dict(nested)}}}:
            hints = nested
    read_only = hints.get("read_only_hint", hints.get("readOnlyHint"))
    destructive = hints.get("destructive_hint", hints.get("destructiveHint"))
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    return read_guards(function, read_only, destructive)
