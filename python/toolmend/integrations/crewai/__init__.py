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
    _HOMES = {"ToolUsage": "_usage", "agent_tools": "_toolbox", "toolbox_tools": "_toolbox"}

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return load(f"{_HOMES[name]}:{name}")
