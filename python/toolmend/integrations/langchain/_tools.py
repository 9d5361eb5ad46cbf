"""The tools that a request offers, and those of them that carry a structured response."""

from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain.agents.structured_output import OutputToolBinding, ProviderStrategy, ToolStrategy
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from pydantic import BaseModel

from toolmend._core import langchain_tools
from toolmend.integrations._mending import MendedCall
from toolmend.integrations.langchain._messages import refusal_message

_ANY_ARGUMENTS = {"type": "object"}
_UNTITLED = "response_format_"


def declared_tools(request: ModelRequest[Any], sent: list[Any]) -> dict[str, Any]:
    """Each tool's schema or model by name. `sent` adds the tools that inner middleware offered."""
    declared = dict(filter(None, map(_declaration, sent)))
    for tool in request.tools:
        if isinstance(tool, BaseTool):
            declared[tool.name] = _shown(tool)
        elif declaration := _declaration(tool):
            declared[declaration[0]] = declaration[1]
    return declared


class OutputTools:
    """LangChain answers their calls before middleware sees them, so mended ones are read again."""

    def __init__(self, request: ModelRequest[Any], sent: list[Any]) -> None:
        strategy: Any = request.response_format
        self.specs: dict[str, Any] = {}
        if strategy is None or isinstance(strategy, ProviderStrategy):
            return
        if not isinstance(strategy, ToolStrategy):
            strategy = ToolStrategy(getattr(strategy, "schema", strategy))
        self._strategy = strategy
        names = [name for name, _ in filter(None, map(_declaration, sent))]
        untitled = (name for name in names if name.startswith(_UNTITLED))
        for spec in strategy.schema_specs:
            # An untitled schema is named at random each time that it is read.
            name = next(untitled, spec.name) if spec.name.startswith(_UNTITLED) else spec.name
            if name in names or not names:
                self.specs[name] = spec

    @property
    def declared(self) -> dict[str, Any]:
        return {
            name: spec.schema if spec.schema_kind == "pydantic" else spec.json_schema
            for name, spec in self.specs.items()
        }

    def answer(self, calls: list[MendedCall]) -> tuple[list[ToolMessage], Any]:
        """A message for each of these calls, and the structured response if they give one."""
        if len(calls) != 1 or calls[0].refusal:
            several = "Give one structured response, not several."
            return [refusal_message(call, call.refusal or several) for call in calls], None
        [call] = calls
        try:
            value = OutputToolBinding.from_schema_spec(self.specs[call.name]).parse(call.arguments)
        except ValueError as error:
            return [refusal_message(call, str(error))], None
        text = self._strategy.tool_message_content or f"Returning structured response: {value}"
        return [ToolMessage(text, tool_call_id=call.id, name=call.name)], value


def parameters_of(declared: Any) -> Any:
    """A model of Pydantic 1 is checked by its schema."""
    is_old = isinstance(declared, type) and not issubclass(declared, BaseModel)
    return declared.schema() if is_old else declared


def _shown(tool: BaseTool) -> Any:
    if "provider_tool_definition" in (tool.extras or ()):
        return _ANY_ARGUMENTS  # The model goes by the provider's schema, which isn't known here.
    if langchain_tools.takes_one_text(tool):
        named = {"type": "object", "properties": {"__arg1": {"type": "string"}}}
        return {**named, "required": ["__arg1"]}
    return langchain_tools.shown_schema(tool)


def _declaration(tool: Any) -> tuple[str, Any] | None:
    """The name and schema in a provider's definition. A built-in tool takes any arguments."""
    if not isinstance(tool, dict):
        return None
    function = tool.get("function", tool)
    name = function.get("name") or function.get("title") or tool.get("type")
    schema = function.get("parameters") or function.get("input_schema") or _ANY_ARGUMENTS
    return (name, schema) if isinstance(name, str) and isinstance(schema, dict) else None
