"""Tools: what a model is shown of each, what each may do, and which of them a name means."""

from toolmend._tools.catalogue import Catalogue, keep_built, share_catalogue
from toolmend._tools.definitions import list_definitions, read_definition
from toolmend._tools.foreign import ToolFailedError, find_parameters, is_foreign, unwrap_tool
from toolmend._tools.names import make_legal_names
from toolmend._tools.prompt import write_prompt
from toolmend._tools.search_tool import describe_found
from toolmend._tools.tool import ForeignTool, FunctionTool, Tool, ToolLike, as_tool, check_limits
from toolmend._tools.tool import tool as make_tool

__all__ = [
    "Catalogue",
    "ForeignTool",
    "FunctionTool",
    "Tool",
    "ToolFailedError",
    "ToolLike",
    "as_tool",
    "check_limits",
    "describe_found",
    "find_parameters",
    "is_foreign",
    "keep_built",
    "list_definitions",
    "make_legal_names",
    "make_tool",
    "read_definition",
    "share_catalogue",
    "unwrap_tool",
    "write_prompt",
]
