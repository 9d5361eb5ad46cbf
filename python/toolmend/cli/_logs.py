"""Reads logs of requests and responses, and plans each reply as `handle` would have."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from toolmend._files import UnreadableError, json_documents
from toolmend._mend import Plan, Policy, plan_turn
from toolmend._tools import Catalogue, Tool, keep_built, list_definitions, read_definition
from toolmend._wire import DROPPED, SHAPES, History, Json, Stream, Turn, mend_history, read_whole
from toolmend.errors import ResponseError

_REQUEST_KEYS = ("request", "req", "request_body", "params", "body")
_RESPONSE_KEYS = ("response", "res", "resp", "response_body", "result", "chunks", "events")
_INNER_KEYS = ("body", "json", "message", "stream")  # of an HTTP record, a batch's result, or boto3
_ID_KEYS = ("custom_id", "request_id", "requestId", "correlation_id", "trace_id", "key")
_HISTORY_KEYS = ("messages", "input", "contents")
_SETTINGS_KEYS = ("model_parameters", "optional_params", "toolConfig", "config")
_EVENT_STREAM = re.compile(r"^(?:data|event):", re.M)
_NO_TOOLS = "it has calls, but no tools: give --tools, or a batch's input file before its output"


class Exchange(NamedTuple):
    """A response, with a plan for each of its choices."""

    plans: list[Plan]
    is_history_broken: bool


class LogReader:
    """Pairs each response with its request: in its record, by an id, or a line earlier."""

    def __init__(self, catalogue: Catalogue) -> None:
        """`catalogue` serves the records that have no tools."""
        self._catalogue = catalogue
        self._waiting: dict[str, tuple[Json, str]] = {}
        self._lone: list[str] = []
        self._chunks: dict[str, list[Json]] = {}

    def list_lone_requests(self) -> list[str]:
        """Returns the place of each request that has had no whole response."""
        return self._lone + [place for _, place in self._waiting.values()]

    def read_record(self, record: Any, place: str) -> Exchange | None:
        """Returns the exchange that a record completes, or None if more is to come."""
        request = _unwrap(_pick(record, _REQUEST_KEYS))
        if not isinstance(request, dict):
            request = record if isinstance(record, dict) else {}
        response = None if _is_event(record) else _unwrap(_pick(record, _RESPONSE_KEYS))
        pair_id = str(_pick(record, _ID_KEYS))
        chunks = self._chunks.pop(pair_id, [])
        if _pick(request, _HISTORY_KEYS) is None:
            if SHAPES["ollama"].is_event(request) or SHAPES["gemini"].is_event(request):
                # Their streams may have a line for each chunk, which looks like a response.
                chunks.append(record)
                if _is_event(record):
                    self._chunks[pair_id] = chunks
                    self._waiting.setdefault(pair_id, ({}, place))
                    return None
                response = chunks if chunks[1:] else record
            request = self._waiting.pop(pair_id, [request])[0]
        elif response is None and "output" not in record:
            if pair_id in self._waiting:
                self._lone.append(self._waiting[pair_id][1])
            self._waiting[pair_id] = request, place
            return None
        try:
            return self._plan(request, record if response is None else response)
        except (AttributeError, LookupError, TypeError) as error:
            raise UnreadableError(f"a field is missing or of the wrong type ({error})") from None

    def _plan(self, request: Json, response: Any) -> Exchange:
        shape, turn = _read_response(response)
        # Responses repeats the request's tools.
        holders = request, _pick(request, _SETTINGS_KEYS), response
        catalogue = self._catalogue
        if tools := next(filter(None, (_pick(h, ("tools", "functions")) for h in holders)), None):
            catalogue = keep_built(_build_catalogue, [json.dumps(tools)], [])
        messages, mended = _pick(request, _HISTORY_KEYS), None
        if not isinstance(messages, list):
            messages = []
        is_continued = bool(_pick(request, ("previous_response_id", "conversation")))
        with suppress(ResponseError):
            mended = mend_history(
                messages, shape.name, is_continued=is_continued, tool_names=catalogue.tools
            )
        history = History([] if mended is None else messages, shape)
        plans = [plan_turn(catalogue, each, Policy(), history) for each in _split_choices(turn)]
        if not catalogue.tools and any(plan.turn.calls for plan in plans):
            raise UnreadableError(_NO_TOOLS)
        return Exchange(plans, mended != messages)


def list_records(text: str) -> Iterator[Any]:
    """Yields the records in some JSON. An array is a list of them, unless it is one stream."""
    for document in json_documents(text):
        if isinstance(document, list) and not (document and _is_event(document[0])):
            yield from document
        else:
            yield document


def make_catalogue(schemas: Iterable[tuple[str, Any]]) -> Catalogue:
    """Returns the catalogue of tools that a model saw under these very names."""
    tools = [Tool(name, "", schema, dict) for name, schema in schemas]
    return Catalogue(tools, shown_as={tool.name: tool.name for tool in tools})


def _build_catalogue(labels: Any, _: Any) -> Catalogue:
    return make_catalogue(_read_schemas(json.loads(labels[0])))


def _read_schemas(tools: Any) -> Iterator[tuple[str, Any]]:
    for entry in tools if isinstance(tools, list) else [tools]:
        for definition in list_definitions(entry):
            if not isinstance(definition, dict):
                raise UnreadableError("its tools are not a list of definitions")
            if definition.keys().isdisjoint(("name", "function", "toolSpec")):
                continue  # A provider's own tool, such as Gemini's `googleSearch`.
            # One with a name is called like any tool, but its schema is not in the log.
            function = read_definition(definition) or {
                **definition,
                "parameters": {"type": "object"},
            }
            yield function["name"], function.get("parameters")


def _read_response(response: Any) -> tuple[Any, Turn]:
    if isinstance(response, str):
        raise UnreadableError(f"its response is not JSON: {response[:80]!r}")
    if _pick(response, ("object",)) == "chat.completion.chunk":
        raise UnreadableError("it is one chunk: log a stream's chunks as a list, on one line")
    if not isinstance(response, list):
        return read_whole(response)
    stream = Stream()
    for event in response:
        stream.feed(event)
    return stream.finish()


def _split_choices(turn: Turn) -> list[Turn]:
    """Returns a turn for each choice of a response, unless they are the pieces of one reply."""
    response = turn.response or {}
    for key in ("choices", "candidates"):
        if len(choices := response.get(key) or ()) > 1:
            turns = [read_whole({**response, key: [choice]})[1] for choice in choices]
            if len(turns[0].parts) == len(turn.parts):
                return turns
    return [turn]


def _is_event(item: Any) -> bool:
    """Whether this starts a stream. In some shapes, a whole response looks like an event."""
    if not (isinstance(item, dict) and any(shape.is_event(item) for shape in SHAPES.values())):
        return False
    with suppress(ResponseError):
        return read_whole(item)[1].finish_reason == DROPPED
    return True


def _pick(record: Any, keys: Iterable[str]) -> Any:
    """Returns the first value that a record has for these keys."""
    values = map(record.get, keys) if isinstance(record, dict) else ()
    return next((value for value in values if value is not None), None)


def _unwrap(value: Any) -> Any:
    """Returns a body, which loggers keep as an object, as JSON, or as the text of a stream."""
    inner = _pick(value, _INNER_KEYS)
    if isinstance(inner, dict | list | str) and "done" not in value:  # Ollama's has a `message`.
        return _unwrap(inner)
    if not isinstance(value, str):
        return value
    if _EVENT_STREAM.search(value):
        events = (line[5:] for line in value.split("\n") if line.startswith("data:"))
        return json_documents("\n".join(each for each in events if each.strip() != "[DONE]"))
    with suppress(UnreadableError):
        if documents := json_documents(value):
            return documents if documents[1:] else documents[0]
    return value
