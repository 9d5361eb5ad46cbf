"""The one way for a call: a turn is planned, the plan executed, and the outcome written."""

from toolmend._core.definitions import SentDefinition, ToolFunction, convert_tools_to_openai_schema
from toolmend._core.execute import Approvals, CallEvents, execute_call, execute_plan, labelled, veto
from toolmend._core.handling import plan_resumed
from toolmend._core.invoke import Run, injected_values, invoking
from toolmend._core.outcome import Outcome, mended_call, outcome_of
from toolmend._core.plan import (
    CUT_OFF,
    DropUndeclared,
    Plan,
    PlannedCall,
    Policy,
    plan_call,
    recheck,
    refused,
)
from toolmend._core.results import MAX_OUTPUT, ToolResult
from toolmend._core.toolbox import Context, Toolbox
from toolmend._core.turns import plan_turn, read_turn, text_turn
from toolmend._run.rendering import Image
from toolmend._tools import langchain_tools
from toolmend._tools.definitions import read_definition as function_of
from toolmend._tools.foreign import ToolFailedError, is_foreign
from toolmend._tools.injection import Injected
from toolmend._tools.tool import ForeignTool, FunctionTool, Tool, ToolLike, as_tool
from toolmend._tools.tool import tool as renamed

__all__ = [
    "CUT_OFF",
    "MAX_OUTPUT",
    "Approvals",
    "CallEvents",
    "Context",
    "DropUndeclared",
    "ForeignTool",
    "FunctionTool",
    "Image",
    "Injected",
    "Outcome",
    "Plan",
    "PlannedCall",
    "Policy",
    "Run",
    "SentDefinition",
    "Tool",
    "ToolFailedError",
    "ToolFunction",
    "ToolLike",
    "ToolResult",
    "Toolbox",
    "as_tool",
    "convert_tools_to_openai_schema",
    "execute_call",
    "execute_plan",
    "function_of",
    "injected_values",
    "invoking",
    "is_foreign",
    "labelled",
    "langchain_tools",
    "mended_call",
    "outcome_of",
    "plan_call",
    "plan_resumed",
    "plan_turn",
    "read_turn",
    "recheck",
    "refused",
    "renamed",
    "text_turn",
    "veto",
]
