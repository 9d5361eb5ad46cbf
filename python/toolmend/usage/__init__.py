"""`ToolUsage`: CrewAI's interface for one tool call, without CrewAI."""

from toolmend.usage.running import ToolFailure, ToolUsage

__all__ = ["ToolFailure", "ToolUsage"]
