"""The toolbox, and the one way from a model's turn to results."""

from toolmend._core.definitions import (
    Definition,
    ToolFunction,
    convert_tools_to_openai_schema,
    define,
    definitions_of,
)
from toolmend._core.execute import ToolResult, aexecute, arun_once, execute, run_once
from toolmend._core.foreign import ToolFailedError, is_foreign
from toolmend._core.tool import ForeignTool, FunctionTool, Tool, as_tool
from toolmend._core.toolbox import Toolbox

__all__ = [
    "Definition",
    "ForeignTool",
    "FunctionTool",
    "Tool",
    "ToolFailedError",
    "ToolFunction",
    "ToolResult",
    "Toolbox",
    "aexecute",
    "arun_once",
    "as_tool",
    "convert_tools_to_openai_schema",
    "define",
    "definitions_of",
    "execute",
    "is_foreign",
    "run_once",
]
