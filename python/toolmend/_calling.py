"""A tool's name with its arguments."""

from typing import Any

from pydantic import BaseModel, Field


class ToolCalling(BaseModel):
    """A call of one tool."""

    tool_name: str = Field(description="The name of the tool to call.")
    arguments: dict[str, Any] | None = Field(description="The tool's arguments, by name.")


class InstructorToolCalling(ToolCalling):
    """A call as a second model restated it."""
