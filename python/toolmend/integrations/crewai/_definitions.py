"""The names, descriptions and schemas that CrewAI gives its tools."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from toolmend._bind import SchemaContract
from toolmend.errors import ToolDefinitionError
from toolmend.names import sanitize_tool_name

_descriptions: WeakKeyDictionary[type, dict[tuple[str, str], str]] = WeakKeyDictionary()


@lru_cache(maxsize=2**15)
def sanitize_name(original: Callable[..., str], name: str, *args: Any, **kwargs: Any) -> str:
    """Returns a legal name. CrewAI deletes other scripts' letters, which can leave no name."""
    return (original if name.isascii() else sanitize_tool_name)(name, *args, **kwargs)


def describe_tool(
    original: Callable[..., str], name: str, args_schema: type | None, description: str
) -> str:
    """Renders a description once. CrewAI derives every tool's JSON Schema again for each task."""
    known = {} if args_schema is None else _descriptions.setdefault(args_schema, {})
    if (name, description) not in known:
        known[name, description] = original(name, args_schema, description)
    return known[name, description]


def make_mcp_model(original: Callable[..., type], tool_name: str, json_schema: Any) -> type:
    """Returns a model as open as the schema. CrewAI closes all, so any free key would be lost."""
    model = original(tool_name, json_schema)
    try:
        is_open = SchemaContract(tool_name, json_schema).shape.is_open
    except ToolDefinitionError:
        return model
    return _subclass(model, "allow" if is_open else "forbid")


def set_up_mcp_tool(original: Callable[..., None], tool: Any, *args: Any, **kwargs: Any) -> None:
    """Opens a model without fields that we didn't make: it says nothing, so the server judges."""
    original(tool, *args, **kwargs)
    if not tool.args_schema.model_fields and tool.args_schema.__module__ != __name__:
        tool.args_schema = _subclass(tool.args_schema, "allow")


def _subclass(model: type, extra: str) -> type:
    members = {"__doc__": model.__doc__, "__module__": __name__}
    return type(model.__name__, (model,), members, extra=extra)
