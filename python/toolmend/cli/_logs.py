"""Reads logs of requests and responses, a line at a time."""

import json
import re
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from toolmend._files import UnreadableError, json_documents
from toolmend._tools import Catalogue, Tool, read_definition
from toolmend.toolbox import Toolbox

_REQUEST_KEYS = ("request", "req", "request_body", "params", "body")
_RESPONSE_KEYS = ("response", "res", "resp", "response_body", "result", "chunks", "events")
_INNER_KEYS = ("body", "json", "message")  # of an HTTP record, or a batch's result
_ID_KEYS = ("custom_id", "request_id", "requestId", "correlation_id", "trace_id")
_EVENT_STREAM = re.compile(r"^(?:data|event):", re.M)
_TOOLBOXES_KEPT = 64


class Exchange(NamedTuple):
    toolbox: Toolbox
    response: Any
    history: list[Any]


class LogReader:
    """Pairs each response with its request: in its record, by an id, or a line earlier."""

    def __init__(self, catalogue: Toolbox | None, report_lone: Callable[[str], None]) -> None:
        """`report_lone` is told the place of each request that gets no response."""
        self._catalogue = catalogue
        self._toolboxes: OrderedDict[str, Toolbox] = OrderedDict()
        self._waiting: dict[str, tuple[Toolbox | None, str]] = {}
        self._report_lone = report_lone

    def finish(self) -> None:
        for _, place in self._waiting.values():
            self._report_lone(place)

    def exchanges(self, line: str, place: str) -> Iterator[Exchange]:
        try:
            documents = json_documents(line)
        except UnreadableError as error:
            reason = str(error).removeprefix("line 1, ")
            raise UnreadableError(f"{reason}; a log has one whole record on each line") from None
        for document in documents:
            is_stream = isinstance(document, list) and not any(map(_response_in, document[:1]))
            for record in document if isinstance(document, list) and not is_stream else [document]:
                if exchange := self._exchange(record, place):
                    yield exchange

    def _exchange(self, record: Any, place: str) -> Exchange | None:
        fields = record if isinstance(record, dict) else {}
        request = _unwrapped(_first(fields, _REQUEST_KEYS)) or fields
        request = request if isinstance(request, dict) else {}
        response, pair_id = _response_in(fields), str(_first(fields, _ID_KEYS))
        history = request.get("messages") or request.get("input")
        if response is None and history is not None and "output" not in fields:
            if pair_id in self._waiting:
                self._report_lone(self._waiting[pair_id][1])
            self._waiting[pair_id] = self._toolbox(request), place
            return None
        response = record if response is None else response
        if history is None and pair_id in self._waiting:
            toolbox, _ = self._waiting.pop(pair_id)
        else:
            toolbox = self._toolbox(request)
        if isinstance(response, str):
            raise UnreadableError(f"its response is not JSON: {response[:80]!r}")
        if isinstance(response, dict) and response.get("object") == "chat.completion.chunk":
            raise UnreadableError("it is one chunk: log a stream's chunks as a list, on one line")
        if toolbox is None and isinstance(response, dict):
            toolbox = self._toolbox(response)  # Responses repeats the tools.
        toolbox = self._catalogue if toolbox is None else toolbox
        return Exchange(
            toolbox or Toolbox([]), response, history if isinstance(history, list) else []
        )

    def _toolbox(self, request: dict[str, Any]) -> Toolbox | None:
        if not (
            tools := _first(request, ("tools", "functions")) or _settings(request).get("tools")
        ):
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
    return Toolbox(Catalogue(tools, shown_as={tool.name: tool.name for tool in tools}))


def _settings(request: dict[str, Any]) -> dict[str, Any]:
    settings = _first(request, ("model_parameters", "optional_params"))
    return settings if isinstance(settings, dict) else {}


def _tool(definition: dict[str, Any]) -> Tool | None:
    if function := read_definition(definition):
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
    if _EVENT_STREAM.search(value):
        events = (line[5:] for line in value.split("\n") if line.startswith("data:"))
        return json_documents("\n".join(each for each in events if each.strip() != "[DONE]"))
    with suppress(UnreadableError, ValueError):
        [body] = json_documents(value)
        return body
    return value
