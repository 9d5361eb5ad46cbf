"""`ToolUsage`: CrewAI's interface for one tool call, without CrewAI."""

from toolmend.usage._entries import Entries, Entry, load_entries
from toolmend.usage._records import may_cache
from toolmend.usage._tool_usage import NO_CALL, ToolFailure, ToolUsage

__all__ = ["NO_CALL", "Entries", "Entry", "ToolFailure", "ToolUsage", "load_entries", "may_cache"]
