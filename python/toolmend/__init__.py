"""toolmend turns what a language model wrote into the right tool call, or refuses it."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.3.0"

if TYPE_CHECKING:
    from toolmend._backend import BACKEND as BACKEND
    from toolmend._calling import InstructorToolCalling as InstructorToolCalling
    from toolmend._calling import ToolCalling as ToolCalling
    from toolmend._definitions import (
        convert_tools_to_openai_schema as convert_tools_to_openai_schema,
    )
    from toolmend._mend import Plan as Plan
    from toolmend._mend import PlannedCall as PlannedCall
    from toolmend._run import Image as Image
    from toolmend._run import Outcome as Outcome
    from toolmend._run import ToolResult as ToolResult
    from toolmend._tools.injection import CallId as CallId
    from toolmend._tools.injection import Injected as Injected
    from toolmend._tools.tool import Tool as Tool
    from toolmend._tools.tool import tool as tool
    from toolmend._wire import mend_history as mend_history
    from toolmend.errors import ArgumentsError as ArgumentsError
    from toolmend.errors import MissingContextError as MissingContextError
    from toolmend.errors import ParseError as ParseError
    from toolmend.errors import ResponseError as ResponseError
    from toolmend.errors import StructuredOutputError as StructuredOutputError
    from toolmend.errors import StuckError as StuckError
    from toolmend.errors import ToolDefinitionError as ToolDefinitionError
    from toolmend.errors import ToolInterruptedError as ToolInterruptedError
    from toolmend.errors import ToolmendError as ToolmendError
    from toolmend.errors import ToolTimeoutError as ToolTimeoutError
    from toolmend.errors import ToolUsageError as ToolUsageError
    from toolmend.errors import UnknownToolError as UnknownToolError
    from toolmend.errors import VetoError as VetoError
    from toolmend.events import EventBus as EventBus
    from toolmend.events import event_bus as event_bus
    from toolmend.llm import LLM as LLM
    from toolmend.llm import JsonResponseFormat as JsonResponseFormat
    from toolmend.names import Match as Match
    from toolmend.names import NameIndex as NameIndex
    from toolmend.names import sanitize_tool_name as sanitize_tool_name
    from toolmend.names import similarity as similarity
    from toolmend.parsing._arguments import Parsed as Parsed
    from toolmend.parsing._arguments import Repair as Repair
    from toolmend.parsing._arguments import parse as parse
    from toolmend.parsing._arguments import parse_arguments as parse_arguments
    from toolmend.parsing.replies import extract_calls as extract_calls
    from toolmend.parsing.stream import StreamParser as StreamParser
    from toolmend.structured import validate_structured_output as validate_structured_output
    from toolmend.toolbox import Toolbox as Toolbox
    from toolmend.usage import ToolUsage as ToolUsage
else:
    # Each name loads on first use, so a program that only parses never pays for pydantic.
    _MODULES = {
        "_backend": ["BACKEND"],
        "errors": [
            "ArgumentsError",
            "MissingContextError",
            "ParseError",
            "ResponseError",
            "ToolInterruptedError",
            "ToolTimeoutError",
            "VetoError",
            "StructuredOutputError",
            "StuckError",
            "ToolDefinitionError",
            "ToolmendError",
            "ToolUsageError",
            "UnknownToolError",
        ],
        "events": ["EventBus", "event_bus"],
        "llm": ["LLM", "JsonResponseFormat"],
        "names": ["Match", "NameIndex", "sanitize_tool_name", "similarity"],
        "parsing": ["Parsed", "Repair", "parse", "parse_arguments"],
        "_calling": ["InstructorToolCalling", "ToolCalling"],
        "parsing.replies": ["extract_calls"],
        "parsing.stream": ["StreamParser"],
        "structured": ["validate_structured_output"],
        "_mend": ["Plan", "PlannedCall"],
        "_run": ["Image", "Outcome", "ToolResult"],
        "_definitions": ["convert_tools_to_openai_schema"],
        "_tools.injection": ["CallId", "Injected"],
        "_tools.tool": ["Tool", "tool"],
        "_wire": ["mend_history"],
        "toolbox": ["Toolbox"],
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
