"""`ToolUsage`: CrewAI's interface for one tool call, without CrewAI."""

from toolmend.usage._catalogue import Catalogue, Entry, catalogue_of
from toolmend.usage._records import may_cache
from toolmend.usage._tool_usage import NO_CALL, ToolFailure, ToolUsage

__all__ = ["NO_CALL", "Catalogue", "Entry", "ToolFailure", "ToolUsage", "catalogue_of", "may_cache"]
