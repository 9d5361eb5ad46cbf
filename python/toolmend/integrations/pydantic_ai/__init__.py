"""A capability that mends or refuses the tool calls of a pydantic-ai agent."""

from importlib.util import find_spec

if find_spec("pydantic_ai") is None:
    raise ModuleNotFoundError(
        "pydantic-ai support needs toolmend's pydantic-ai extra to be installed.",
        name="pydantic_ai",
    )

from toolmend.integrations.pydantic_ai._capability import Toolmend

__all__ = ["Toolmend"]
