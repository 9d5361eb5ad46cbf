"""Middleware that mends or refuses the tool calls of a LangChain agent."""

from importlib.util import find_spec

if find_spec("langchain") is None:
    raise ModuleNotFoundError(
        "LangChain support needs toolmend's langchain extra to be installed.", name="langchain"
    )

from toolmend.integrations.langchain._middleware import Toolmend

__all__ = ["Toolmend"]
