"""Ollama's own chat API: Chat Completions' messages, with objects for arguments."""

from collections.abc import Sequence

from toolmend._schema import build_ollama_parameters
from toolmend._wire.chat import ChatShape, show_words
from toolmend._wire.drafts import Assembler, Draft
from toolmend._wire.turn import DROPPED, Call, Json, Piece, Result, Turn
from toolmend._wire.values import as_json


class OllamaShape(ChatShape):
    """Its client drops ids, so results go by name and order, and must all come together."""

    name = "ollama"
    splits_results = needs_ids = False
    holds_objects = True
    token_keys = ("prompt_eval_count", "eval_count")
    legal_id = legal_name = None

    def build_parameters(self, schemas: Sequence[Json], strict: bool) -> list[tuple[Json, bool]]:
        return [(build_ollama_parameters(schema), False) for schema in schemas]

    def is_response(self, data: Json) -> bool:
        return "message" in data and "done" in data

    is_event = is_response

    def is_message(self, data: Json) -> bool:
        calls = map(as_json, data.get("tool_calls") or ())
        return "tool_name" in data or any(
            "type" not in call and type(call.get("function", {}).get("arguments")) is dict
            for call in calls
        )

    def read_response(self, response: Json) -> Turn:
        message = response["message"]
        reason = response.get("done_reason") or DROPPED
        return Turn(self.read_parts(message), reason, message, response)

    def start_stream(self) -> Assembler:
        return _Assembler()

    def write_call(self, call: Call) -> Json:
        entry: Json = dict(call.original or {})
        function = {"name": call.name, "arguments": call.load_arguments()}
        entry["function"] = entry.get("function", {}) | function
        return entry | {"id": call.id} if call.id else entry

    def write_results(self, results: Sequence[Result]) -> list[Json]:
        messages = []
        for result in results:
            message = self.write_result(result)
            if not result.original:
                message["tool_name"] = result.name
            if result.images:
                message["images"] = [data for _, data in result.images]
            messages.append(message)
        return messages


OLLAMA = OllamaShape()


class _Assembler(Assembler):
    """Each line is a response of its own, whose calls are whole."""

    def __init__(self) -> None:
        super().__init__()
        self._message = Draft({"content": ""})

    def feed(self, event: Json) -> list[Piece]:
        self.response, message = event, event.get("message") or {}
        self._message.add(message)
        pieces = show_words(message)
        if message.get("tool_calls"):
            for call in Turn(OLLAMA.read_parts(message)).calls:
                pieces += self.start(call).show(call.dump_arguments())
        return pieces

    def finish(self) -> Json:
        return self.response | {"message": self._message.fold()}
