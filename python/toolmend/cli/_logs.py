"""Reads logs of requests and responses, and plans each reply as `handle` would have."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

from tqdm import tqdm

from toolmend._files import Definition, UnreadableError, json_documents
from toolmend._mend import Policy, plan_turn
from toolmend._tools import Catalogue, Tool, list_definitions, read_definition
from toolmend._wire import DROPPED, SHAPES, History, Json, Stream, Turn, mend_history, read_whole
from toolmend.cli import _terminal as terminal
from toolmend.cli._tally import Tally
from toolmend.errors import ResponseError, ToolmendError

_REQUEST_KEYS = ("request", "req", "request_body", "params", "body")
_RESPONSE_KEYS = ("response", "res", "resp", "response_body", "result", "chunks", "events")
_INNER_KEYS = ("body", "json", "message", "stream")  # of an HTTP record, a batch's result, or boto3
_ID_KEYS = ("custom_id", "request_id", "requestId", "correlation_id", "trace_id", "key")
_HISTORY_KEYS = ("messages", "input", "contents")
_SETTINGS_KEYS = ("model_parameters", "optional_params", "toolConfig", "config")
_EVENT_STREAM = re.compile(r"^(?:data|event):", re.M)
_OPENS_DOCUMENT = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:\{|\[|\[\s*\{.*[^\]\s])\s*")
"""Matches the first line of a file whose JSON runs over many lines."""
_NO_RECORD = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:#|//|```|\Z)")
_NO_RESPONSE = "it is a request with no response, or its stream has no end"
_NO_TOOLS = "it has calls, but no tools: give --tools, or a batch's input file before its output"


class LogReader:
    """Pairs each response with its request: in its record, by an id, or a line earlier."""

    def __init__(self, tools: list[Definition]) -> None:
        """`tools` serve the records that have none."""
        definitions = [{"name": name, "parameters": schema} for name, _, schema in tools]
        self._catalogue = _build_catalogue(json.dumps(definitions))
        self._tally = Tally()
        # By id: a request, its place, and the chunks of its stream so far.
        self._waiting: dict[str, tuple[Any, str, list[Json]]] = {}

    def read(self, paths: list[str]) -> Tally:
        """Returns the tally of some logs. Raises UnreadableError if they hold no response."""
        for path in paths:
            for number, line in _read_lines(path):
                self._read_line(line, f"{path}, line {number}" if paths[1:] else f"line {number}")
        for _, place, _ in self._waiting.values():
            self._tally.add_unreadable(place, _NO_RESPONSE)
        if not self._tally.responses:
            problem = ["the log holds no response that can be read", *self._tally.list_unreadable()]
            raise UnreadableError("; ".join(problem[:2]))
        return self._tally

    def _read_line(self, line: bytes, place: str) -> None:
        with self._count_failure(place):
            records = list(_list_records(terminal.decode_input(line)))
            for number, record in enumerate(records, 1):
                within = f"{place}, record {number}" if len(records) > 1 else place
                with self._count_failure(within):
                    self._read_record(record, within)

    @contextmanager
    def _count_failure(self, place: str) -> Iterator[None]:
        try:
            yield
        except (ToolmendError, ValueError, RecursionError) as error:
            reason = str(error).removeprefix("line 1, ").replace("line 1 is", "it is")
            self._tally.add_unreadable(place, reason)
        except (AttributeError, LookupError, TypeError) as error:
            self._tally.add_unreadable(place, f"a field is missing or of the wrong type ({error})")

    def _read_record(self, record: Any, place: str) -> None:
        """Counts the exchange that a record completes, or keeps it if more is to come."""
        request = _unwrap(_pick(record, _REQUEST_KEYS))
        if not isinstance(request, dict):
            request = record
        response = _unwrap(_pick(record, _RESPONSE_KEYS))
        if response is None or _is_event(record):
            response = record
        pair_id = str(_pick(record, _ID_KEYS))
        if _pick(request, _HISTORY_KEYS) is None:
            request, _, chunks = waiting = self._waiting.pop(pair_id, (request, place, []))
            # Ollama and Gemini may have a line for each chunk, which looks like a response.
            if _is_event(response, ("ollama", "gemini")):
                chunks.append(response)
                self._waiting[pair_id] = waiting
                return
            if chunks:
                response = [*chunks, response]
        elif response is record and "output" not in record:
            if earlier := self._waiting.get(pair_id):
                self._tally.add_unreadable(earlier[1], _NO_RESPONSE)
            self._waiting[pair_id] = request, place, []
            return
        self._count_exchange(request, response, place)

    def _count_exchange(self, request: Any, response: Any, place: str) -> None:
        shape, turn = _read_response(response)
        # Responses repeats the request's tools.
        holders = request, _pick(request, _SETTINGS_KEYS), response
        catalogue = self._catalogue
        if tools := next(filter(None, (_pick(h, ("tools", "functions")) for h in holders)), None):
            catalogue = _build_catalogue(json.dumps(tools))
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
        self._tally.add_response(plans, mended != messages, place)


def _read_lines(path: str) -> Iterator[tuple[int, bytes]]:
    """Yields each line with its number, or the whole file if its JSON runs over many lines.

    Of what is too long, only the start is kept.
    """
    most, is_first = terminal.MAX_FILE_BYTES + 1, True
    with terminal.open_input(path) as file:
        lines = iter(lambda: file.readline(most), b"")
        for number, line in enumerate(
            tqdm(lines, unit=" lines", disable=None, delay=1, leave=False), 1
        ):
            if is_first and _OPENS_DOCUMENT.fullmatch(line):
                yield 1, b"\n" * (number - 1) + line + file.read(most)
                return
            if not _NO_RECORD.match(line):
                is_first = False
            yield number, line
            while not line.endswith(b"\n"):
                line = next(lines, b"\n")


def _list_records(text: str) -> Iterator[Any]:
    """Yields the records in some JSON. An array is a list of them, unless it is one stream."""
    for document in json_documents(text):
        if isinstance(document, list) and not (document and _is_event(document[0])):
            yield from document
        else:
            yield document


@lru_cache(maxsize=64)
def _build_catalogue(written: str) -> Catalogue:
    """Returns the catalogue of the tools in some JSON, which a model saw under these very names."""
    entries, tools = json.loads(written), []
    for entry in entries if isinstance(entries, list) else [entries]:
        for definition in list_definitions(entry):
            if definition.keys().isdisjoint(("name", "function", "toolSpec")):
                continue  # A provider's own tool, such as Gemini's `googleSearch`.
            # One with a name is called like any tool, but its schema is not in the log.
            built_in = {**definition, "parameters": {"type": "object"}}
            function = read_definition(definition) or built_in
            tools.append(Tool(function["name"], "", function.get("parameters"), dict))
    return Catalogue(tools, shown_as={tool.name: tool.name for tool in tools})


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


def _is_event(item: Any, shapes: Iterable[str] = SHAPES) -> bool:
    """Whether this starts a stream. In some shapes, a whole response looks like an event."""
    if not (isinstance(item, dict) and any(SHAPES[name].is_event(item) for name in shapes)):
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
    # Ollama's response has a `message` of its own, and so has Anthropic's first event.
    if isinstance(inner, dict | list | str) and "done" not in value and not _is_event(value):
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
