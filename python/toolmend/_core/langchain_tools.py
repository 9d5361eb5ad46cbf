"""What is particular to LangChain's tools: hidden arguments, and calls and results as messages."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from toolmend._core import signatures
from toolmend._core.current_call import current_call_id
from toolmend._providers import text_of
from toolmend.errors import ToolmendError


class HandledToolError(ToolmendError):
    """A LangChain tool reported a failure as its result. The message is the tool's own."""


class _Text(str):
    artifact: Any


class _Blocks(list[Any]):
    artifact: Any


def is_one(candidate: object) -> bool:
    return hasattr(type(candidate), "tool_call_schema")


def shown_schema(tool: Any) -> Any:
    """A JSON Schema, or a model of Pydantic 1 or 2, without the injected arguments."""
    declared = tool.args_schema
    if isinstance(declared, dict):
        return declared
    if takes_one_text(tool):
        return {"type": "object", "properties": tool.args, "required": [*tool.args]}
    shown = tool.tool_call_schema
    # The declared model has the validators and the settings, which LangChain's view lacks.
    return declared if declared and len(_fields(declared)) == len(_fields(shown)) else shown


def takes_one_text(tool: Any) -> bool:
    """Whether it is `Tool(name, function, description)`, whose one argument has no name."""
    if tool.args_schema:
        return False
    from langchain_core.tools import Tool

    return isinstance(tool, Tool)


def injected_of(tool: Any, function: Callable[..., Any]) -> dict[str, bool]:
    """A mark may be on the function or on the schema. The call's id needs no `context`."""
    injected = signatures.injected_of(function)
    if model := _model_of(tool):
        shown = _fields(tool.tool_call_schema)
        hidden = {name: field for name, field in _fields(model).items() if name not in shown}
        injected |= {name: _is_required(field) for name, field in hidden.items()}
    return injected | dict.fromkeys(_id_parameters(tool, function), False)


class Envelope:
    """Puts arguments into LangChain's tool call, and takes the output from its tool message.

    A call with an id gets a message, whose content is text. So the id is left out for a tool that
    has no use for it, and its output stays the object that it returned.
    """

    def __init__(self, tool: Any, function: Callable[..., Any]) -> None:
        self._tool, self._function = tool, function

    @cached_property
    def _id_parameters(self) -> set[str]:
        return _id_parameters(self._tool, self._function)

    @property
    def _needs_message(self) -> bool:
        tool = self._tool
        handles_errors = tool.handle_tool_error or tool.handle_validation_error
        return bool(handles_errors or tool.response_format != "content" or self._id_parameters)

    def wrap(self, arguments: dict[str, Any]) -> dict[str, Any]:
        call_id = current_call_id() if self._needs_message else None
        arguments = arguments | dict.fromkeys(self._id_parameters, call_id)
        return {"type": "tool_call", "id": call_id, "name": self._tool.name, "args": arguments}

    def unwrap(self, output: Any) -> Any:
        from langchain_core.messages import ToolMessage

        if not isinstance(output, ToolMessage):
            return output
        content = output.content
        if output.status == "error":
            raise HandledToolError(text_of({"content": content}) or str(content))
        if output.artifact is None:
            return content
        kept = _Text(content) if isinstance(content, str) else _Blocks(content)
        kept.artifact = output.artifact
        return kept


def _model_of(tool: Any) -> Any:
    """The model of all its arguments, if it has one."""
    has_none = isinstance(tool.args_schema, dict) or takes_one_text(tool)
    return None if has_none else tool.args_schema or tool.get_input_schema()


def _fields(model: Any) -> Any:
    """By name, for a model of either Pydantic."""
    return model.model_fields if issubclass(model, BaseModel) else model.__fields__


def _is_required(field: Any) -> bool:
    return bool(field.is_required() if hasattr(field, "is_required") else field.required)


def _id_parameters(tool: Any, function: Callable[..., Any]) -> set[str]:
    from langchain_core.tools.base import get_all_basemodel_annotations

    hints = [(each.name, each.annotation) for each in signatures.parameters_taken(function)]
    if model := _model_of(tool):
        hints += get_all_basemodel_annotations(model).items()
    # By its name, since an annotation may be text.
    return {name for name, hint in hints if "InjectedToolCallId" in str(hint)}
