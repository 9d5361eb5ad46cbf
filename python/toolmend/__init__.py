"""toolmend turns what a language model wrote into the right tool call, or refuses it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from toolmend._backend import BACKEND as BACKEND
else:
    # Each name loads on first use, so a program that only parses never pays for pydantic.
    _MODULES = {
        "_backend": ["BACKEND"],
        "errors": [
            "ArgumentsError",
            "ParseError",
            "StructuredOutputError",
            "ToolDefinitionError",
            "ToolmendError",
            "ToolUsageError",
            "UnknownToolError",
        ],
        "events": ["EventBus", "event_bus"],
        "llm": ["LLM", "JsonResponseFormat"],
        "names": ["Match", "NameIndex", "sanitize_tool_name", "similarity"],
        "parsing.arguments": ["Parsed", "Repair", "parse", "parse_arguments"],
        "parsing.calling": ["InstructorToolCalling", "ToolCalling"],
        "parsing.replies": ["extract_calls"],
        "structured": ["validate_structured_output"],
        "tools.execution": ["ToolResult"],
        "tools.openai_schema": ["convert_tools_to_openai_schema"],
        "tools.tool": ["Tool", "tool"],
        "tools.toolbox": ["Toolbox"],
        "usage": ["ToolUsage"],
    }
    _HOMES = {name: module for module, names in _MODULES.items() for name in names}
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'toolmend' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"toolmend.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
