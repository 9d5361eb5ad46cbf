"""CrewAI's own MCP tools. It closes every schema, so a tool that takes any key would get none."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import ConfigDict

from toolmend._bind import SchemaContract
from toolmend.errors import ToolDefinitionError


def model_of_schema(original: Callable[..., Any], tool_name: str, json_schema: Any) -> Any:
    model = original(tool_name, json_schema)
    try:
        is_open = SchemaContract(tool_name, json_schema).shape.is_open
    except ToolDefinitionError:
        return model
    return _subclass(model, "allow" if is_open else "forbid")


def set_up_tool(original: Callable[..., None], tool: Any, *args: Any, **kwargs: Any) -> None:
    """A model without fields that we didn't make says nothing, so the server is the judge."""
    original(tool, *args, **kwargs)
    if not tool.args_schema.model_fields and tool.args_schema.__module__ != __name__:
        tool.args_schema = _subclass(tool.args_schema, "allow")


def _subclass(model: Any, extra: Literal["allow", "forbid"]) -> Any:
    members = {"__doc__": model.__doc__, "__module__": __name__}
    return type(model)(
        model.__name__, (model,), {**members, "model_config": ConfigDict(extra=extra)}
    )
