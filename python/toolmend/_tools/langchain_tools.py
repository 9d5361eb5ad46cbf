"""What is particular to LangChain's tools: hidden arguments, and calls and results as messages."""

from typing import Any

from pydantic import BaseModel

from toolmend._steps import Function
from toolmend._tools import signatures
from toolmend._tools.injection import Source, find_source
from toolmend._wire import Json
from toolmend.errors import ToolmendError

_ID = "tool call id"
"""The keyword under which the call's id reaches `wrap_call`, if the tool has none for it."""


class HandledToolError(ToolmendError):
    """A LangChain tool reported a failure as its result. The message is the tool's own."""


class _Text(str):
    artifact: Any


class _Blocks(list[Any]):
    artifact: Any


def is_one(candidate: object) -> bool:
    return hasattr(type(candidate), "tool_call_schema")


def shown_schema(tool: Any) -> Any:
    """Returns a JSON Schema, or a model of Pydantic 1 or 2, without the injected arguments."""
    declared = tool.args_schema
    if isinstance(declared, dict):
        return declared
    if takes_one_text(tool):
        return {"type": "object", "properties": tool.args, "required": [*tool.args]}
    shown = tool.tool_call_schema
    # The declared model has the validators and the settings, which LangChain's view lacks.
    return (
        declared if declared and len(_list_fields(declared)) == len(_list_fields(shown)) else shown
    )


def takes_one_text(tool: Any) -> bool:
    """Whether it is `Tool(name, function, description)`, whose one argument has no name."""
    if tool.args_schema:
        return False
    from langchain_core.tools import Tool

    return isinstance(tool, Tool)


def find_hidden(tool: Any, function: Function) -> signatures.Hidden:
    """Finds the marks on the function and on the schema.

    A call with an id gets a message, whose content is text. So only a tool that has a use for the
    id asks for it, and another's output stays the object that it returned.
    """
    from langchain_core.tools.base import get_all_basemodel_annotations

    hidden = {}
    if model := _find_model(tool):
        shown, hints = _list_fields(tool.tool_call_schema), get_all_basemodel_annotations(model)
        for name, field in _list_fields(model).items():
            if source := find_source(hints.get(name), {}) or (name not in shown and Source.CONTEXT):
                hidden[name] = source, _is_required(field)
    if tool.handle_tool_error or tool.handle_validation_error or tool.response_format != "content":
        hidden[_ID] = Source.CALL_ID, False
    return signatures.find_hidden(function) | hidden


def wrap_call(name: str, id_parameters: tuple[str, ...], arguments: Json) -> Any:
    """Puts arguments into LangChain's tool call."""
    call_id = None
    for key in id_parameters:
        call_id = arguments.setdefault(key, name)  # Called directly, it has been given no id.
    arguments.pop(_ID, None)
    return {"type": "tool_call", "id": call_id, "name": name, "args": arguments}


def unwrap_output(output: Any) -> Any:
    """Takes the output from LangChain's tool message, and raises a failure that it reports."""
    from langchain_core.messages import ToolMessage

    if not isinstance(output, ToolMessage):
        return output
    content = output.content
    if output.status == "error":
        raise HandledToolError(str(output.text or content))
    if output.artifact is None:
        return content
    kept = _Text(content) if isinstance(content, str) else _Blocks(content)
    kept.artifact = output.artifact
    return kept


def _find_model(tool: Any) -> Any:
    """Returns the model of all its arguments, if it has one."""
    has_none = isinstance(tool.args_schema, dict) or takes_one_text(tool)
    return None if has_none else tool.args_schema or tool.get_input_schema()


def _list_fields(model: Any) -> Any:
    """Returns the fields by name, of a model of either Pydantic."""
    return model.model_fields if issubclass(model, BaseModel) else model.__fields__


def _is_required(field: Any) -> bool:
    return bool(field.is_required() if hasattr(field, "is_required") else field.required)
