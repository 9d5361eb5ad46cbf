"""`ToolUsage`: CrewAI's interface for one tool call, without CrewAI."""

from toolmend.usage._catalogue import Entry, catalogue_of
from toolmend.usage._reading import NO_CALL
from toolmend.usage._running import ToolFailure, ToolUsage

__all__ = ["NO_CALL", "Entry", "ToolFailure", "ToolUsage", "catalogue_of"]
