"""Makes an existing CrewAI crew read and run its tool calls through toolmend."""

from typing import TYPE_CHECKING

from toolmend.integrations.crewai._seams import UnsupportedCrewAIError, install, load, uninstall

__all__ = [
    "ToolUsage",
    "UnsupportedCrewAIError",
    "agent_tools",
    "install",
    "toolbox_tools",
    "uninstall",
]

if TYPE_CHECKING:
    from toolmend.integrations.crewai._toolbox import agent_tools, toolbox_tools
    from toolmend.integrations.crewai._usage import ToolUsage
else:
    # These subclass CrewAI's classes. Loading them late lets a missing CrewAI be a clear error.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return load("_usage.ToolUsage" if name == "ToolUsage" else f"_toolbox.{name}")
