"""Reads logs of requests and responses, a line at a time."""

import json
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, NamedTuple

from toolmend._core import Tool, Toolbox, function_of
from toolmend._files import UnreadableError, json_documents

_REQUEST_KEYS = ("request", "req", "request_body", "params", "body")
_RESPONSE_KEYS = ("response", "res", "resp", "response_body", "result", "chunks", "events")
_INNER_KEYS = ("body", "json", "message")  # of an HTTP record, or a batch's result
_TOOLBOXES_KEPT = 64


class Exchange(NamedTuple):
    toolbox: Toolbox
    response: Any
    history: list[Any]


class LogReader:
    """Pairs each response with its request: in its record, by a batch's id, or a line earlier."""

    def __init__(self, catalogue: Toolbox | None) -> None:
        self._catalogue = catalogue
        self._toolboxes: OrderedDict[str, Toolbox] = OrderedDict()
        self._waiting: dict[str, Toolbox | None] = {}

    def exchanges(self, line: str) -> Iterator[Exchange]:
        try:
            documents = json_documents(line)
        except UnreadableError as error:
            raise UnreadableError(str(error).removeprefix("line 1, ")) from None
        for document in documents:
            is_stream = isinstance(document, list) and not any(map(_response_in, document[:1]))
            for record in document if isinstance(document, list) and not is_stream else [document]:
                if exchange := self._exchange(record):
                    yield exchange

    def _exchange(self, record: Any) -> Exchange | None:
        fields = record if isinstance(record, dict) else {}
        request = _unwrapped(_first(fields, _REQUEST_KEYS)) or fields
        request = request if isinstance(request, dict) else {}
        response, batch_id = _response_in(fields), str(fields.get("custom_id", ""))
        history = request.get("messages") or request.get("input")
        if response is None and history is not None and "output" not in fields:
            self._waiting[batch_id] = self._toolbox(request)
            return None
        response = record if response is None else response
        if history is None and batch_id in self._waiting:
            toolbox = self._waiting.pop(batch_id)
        else:
            toolbox = self._toolbox(request)
        if toolbox is None and isinstance(response, dict):
            toolbox = self._toolbox(response)  # Responses repeats the tools.
        toolbox = self._catalogue if toolbox is None else toolbox
        return Exchange(
            toolbox or Toolbox([]), response, history if isinstance(history, list) else []
        )

    def _toolbox(self, request: dict[str, Any]) -> Toolbox | None:
        if not (tools := request.get("tools") or request.get("functions")):
            return None
        key = json.dumps(tools)
        if key not in self._toolboxes:
            if not (isinstance(tools, list) and all(isinstance(each, dict) for each in tools)):
                raise UnreadableError("its tools are not a list of definitions")
            self._toolboxes[key] = as_shown([tool for each in tools if (tool := _tool(each))])
            if len(self._toolboxes) > _TOOLBOXES_KEPT:
                self._toolboxes.popitem(last=False)
        self._toolboxes.move_to_end(key)
        return self._toolboxes[key]


def as_shown(tools: list[Tool]) -> Toolbox:
    """A toolbox of tools that the model saw under these very names."""
    return Toolbox(tools, shown_as={tool.name: tool.name for tool in tools})


def _tool(definition: dict[str, Any]) -> Tool | None:
    if function := function_of(definition):
        return Tool(function["name"], "", function.get("parameters"), dict)
    # A provider's own tool, whose schema is not in the log.
    return Tool(definition["name"], "", {"type": "object"}, dict) if "name" in definition else None


def _response_in(record: Any) -> Any:
    if not isinstance(record, dict) or str(record.get("type")).startswith("response."):
        return None
    return _unwrapped(_first(record, _RESPONSE_KEYS))


def _first(record: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((record[key] for key in keys if record.get(key) is not None), None)


def _unwrapped(value: Any) -> Any:
    """Loggers keep a body as an object, as JSON text, or as the text of an event stream."""
    if isinstance(value, dict) and (inner := _first(value, _INNER_KEYS)) is not None:
        return _unwrapped(inner)
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith(("data:", "event:")):
        events = (line[5:] for line in value.split("\n") if line.startswith("data:"))
        return json_documents("\n".join(each for each in events if each.strip() != "[DONE]"))
    try:
        body = json.loads(value)
    except ValueError:
        return value
    is_body = isinstance(body, dict) and body.keys() & {"choices", "output", "model", "stop_reason"}
    return body if is_body else value
