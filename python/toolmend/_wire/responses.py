"""OpenAI's Responses API."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from toolmend._wire.failures import make_reported_error
from toolmend._wire.shape import ProviderShape
from toolmend._wire.turn import (
    DROPPED,
    Call,
    Json,
    Message,
    Opaque,
    Part,
    Piece,
    Reasoning,
    Result,
    Text,
    Turn,
    make_unfinished_error,
)
from toolmend._wire.values import load_object, load_quickly, make_sendable, omit, read_text

_INCOMPLETE = "The call's item was never completed, so it was not run."
_HOST_CALLS = ("shell_call", "local_shell_call", "computer_call", "apply_patch_call")
_DELTAS = {
    "response.output_text.delta": "message",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "function_call",
}
"""The type of item that each kind of delta adds to."""


class ResponsesShape(ProviderShape):
    """Each part's `original` is its item."""

    name = "responses"
    splits_results = True
    token_keys = ("input_tokens", "output_tokens")
    legal_id = re.compile(r".{1,64}")
    spreads_reply = True

    def define_tools(self, functions: Sequence[Json]) -> list[Json]:
        # Here a function that doesn't say is taken to be strict.
        return [{"type": "function", "strict": False, **function} for function in functions]

    def is_response(self, data: Json) -> bool:
        return isinstance(data.get("output"), list)

    def is_event(self, data: Json) -> bool:
        return str(data.get("type")).startswith(("response.", "error"))

    def is_message(self, data: Json) -> bool:
        return "type" in data and "role" not in data

    def read_response(self, response: Json) -> Turn:
        status, items = response.get("status") or "completed", response.get("output") or []
        if status not in ("completed", "incomplete", DROPPED):
            raise make_reported_error([f"the response is {status}", response.get("error")])
        turn = Turn(_read_items(items), None, None, response)
        blocks = [b for part in turn.parts if type(part) is Text for b in part.original["content"]]
        turn.refusal = "".join(block.get("refusal") or "" for block in blocks) or None
        if status == DROPPED:
            turn.finish_reason = DROPPED
        elif status == "incomplete" or (items and items[-1].get("status") == "incomplete"):
            cause = (response.get("incomplete_details") or {}).get("reason")
            turn.finish_reason = "content_filter" if cause == "content_filter" else "length"
        elif turn.calls:
            turn.finish_reason = "tool_calls"
        elif items:
            is_waiting = any(type(part) is Opaque and part.is_open for part in turn.parts)
            is_paused = is_waiting or items[-1]["type"] == "program_output"
            turn.finish_reason = "pause_turn" if is_paused else "stop"
        return turn

    def start_stream(self) -> "_Assembler":
        return _Assembler()

    def read_message(self, message: Json) -> Message:
        if "role" in message:
            return Message(message["role"], [Text(read_text(message.get("content")), message)])
        if message.get("type") in ("function_call_output", "custom_tool_call_output"):
            text = read_text(message.get("output"))
            return Message("tool", [Result(message.get("call_id"), text, original=message)])
        is_answer = str(message.get("type")).endswith(("_output", "_response"))
        return Message("tool" if is_answer else "assistant", [_read_item(message)])

    def list_ids(self, messages: Sequence[Json]) -> list[Any]:
        return [item.get("call_id") for item in messages]

    def write_turn(self, turn: Turn) -> list[Json]:
        items: list[Json] = []
        is_followed = False
        for part in reversed(turn.parts):
            # The server wants a reasoning item only before an item that it made itself.
            if type(part) is not Reasoning or is_followed:
                items.append(_write_item(part))
                is_followed = part.original is not None
        return items[::-1]

    def write_results(self, results: Sequence[Result]) -> list[Json]:
        return list(map(_write_result, results))

    def rewrite(self, message: Json, parts: Sequence[Any]) -> list[Json]:
        if not parts or self.read_message(message).role != "assistant":
            return [message] if parts else []
        # A message that holds a refusal has content, but no text.
        kept = [p for p in parts if type(p) is not Text or p.text or p.original.get("content")]
        return self.write_turn(Turn(kept))

    def prune(self, messages: list[Json]) -> list[Json]:
        """Drops an item that a reply has twice, and an open call that only the host can answer."""
        answered = {
            item.get("call_id") for item in messages if item.get("type", "").endswith("_output")
        }
        pruned: list[Json] = []
        by_id: dict[str, Json] = {}
        for item in messages:
            if self.read_message(item).role != "assistant":
                by_id.clear()  # A server that numbers each reply's items uses their ids again.
            is_hosts = item.get("type") in _HOST_CALLS and item.get("call_id") not in answered
            is_double = item.get("id") and by_id.get(item["id"]) == item
            if not (is_hosts or is_double):
                pruned.append(item)
                by_id[item.get("id") or ""] = item
        return pruned

    def skim(self, messages: Sequence[Json], calls: list[Any], answered: list[Any]) -> bool:
        last = None
        ids: set[str] = set()
        for item in messages:
            if "id" not in item:
                ids.clear()
            elif item["id"] in ids:
                return False
            else:
                ids.add(item["id"])
            kind, is_due = item.get("role") or item["type"], len(answered) < len(calls)
            if kind == "function_call" and (last == kind or not is_due):
                calls.append((item["call_id"], item["name"], load_quickly(item["arguments"])))
            elif kind == "function_call_output" and is_due:
                answered.append(item["call_id"])
            elif kind == "reasoning" and not is_due:
                if type(item["summary"]) is not list:
                    return False
            elif is_due or not item["content"] or (last == "reasoning" and kind != "assistant"):
                return False
            last = kind
        return last != "reasoning"

    def write_user(self, text: str) -> Json:
        return {"type": "message", "role": "user", "content": text}


RESPONSES = ResponsesShape()


def _read_items(items: list[Json]) -> list[Part]:
    """Returns a reply's parts. Commentary is its text only if no other message is there."""
    has_final = any(i["type"] == "message" and i.get("phase") != "commentary" for i in items)
    answered = {None, *(item.get("call_id") for item in items if item["type"].endswith("_output"))}
    parts = []
    for item in items:
        part = _read_item(item)
        if type(part) is Text and has_final and item.get("phase") == "commentary":
            part = Opaque(part.original)
        elif type(part) is Opaque:
            part.is_open = item["type"].endswith("_request") or item.get("call_id") not in answered
        parts.append(part)
    return parts


def _read_item(item: Json) -> Part:
    match item.get("type"):
        case "message":
            # The SDK's `parse` adds fields that the server would reject.
            blocks = [omit(block, "parsed") for block in item.get("content") or ()]
            return Text(read_text(blocks), {**item, "content": blocks})
        case "reasoning":
            return Reasoning(read_text(item.get("content") or item.get("summary")), item)
        case "function_call":
            name, arguments = item.get("name") or "", item.get("arguments") or ""
            call = Call(name, arguments, item.get("call_id"), item, item.get("namespace"))
            status = item.get("status")
            if status == "incomplete" or (status == "in_progress" and not arguments):
                call.fault = make_unfinished_error(_INCOMPLETE)
            return call
        case "custom_tool_call":
            return Opaque(item, id=item.get("call_id"))
    return Opaque(item)


def _write_item(part: Part) -> Json:
    item: Json = part.original or {}
    if type(part) is Call:
        call = {"call_id": part.id, "name": part.name, "arguments": part.dump_arguments()}
        return {**omit(item, "parsed_arguments"), "type": "function_call", **call}
    if type(part) is Reasoning:
        return {**item, "summary": item.get("summary") or []}
    if type(part) is not Text or part.text == read_text(item.get("content")):
        return item
    if not item:
        return {"type": "message", "role": "assistant", "content": part.text}
    return {**item, "content": _write_blocks(part.text)}


def _write_blocks(text: str) -> list[Json]:
    return [{"type": "output_text", "text": text, "annotations": []}]


def _write_result(result: Result) -> Json:
    if result.original:
        return {**result.original, "call_id": result.id}
    call = (result.call and result.call.original) or {}
    kind = call.get("type", "function_call")
    item: Json = {"type": f"{kind}_output", "call_id": result.id, "output": result.text}
    if result.images:
        item["output"] = [{"type": "input_text", "text": result.text}]
        for kind, data in result.images:
            url = f"data:{kind};base64,{data}"
            item["output"].append({"type": "input_image", "image_url": url, "detail": "auto"})
    if caller := call.get("caller"):
        item["caller"] = caller  # The program that made the call is resumed by it.
    return item


class _Item:
    """An item of a stream. Any of its events may be missing, or lack the arguments."""

    def __init__(self, fields: Json, position: int) -> None:
        self.fields, self.position = dict(fields), position
        self.pieces: list[str] = []
        self.is_done = False

    def take_whole(self, fields: Json) -> None:
        """Takes a finished form of the item. Reasoning stays as first finished, still sealed."""
        stated = {k: v for k, v in fields.items() if (v and v != "{}") or not self.fields.get(k)}
        if self.is_done and self.fields["type"] == "reasoning":
            self.fields = stated | self.fields
        else:
            self.fields = omit(self.fields, "status") | stated
        self.is_done = True

    def finish(self) -> Json:
        """Returns the whole item."""
        item, text = dict(self.fields), "".join(self.pieces)
        if item["type"] == "function_call":
            if item.get("arguments") in (None, "", "{}"):
                item["arguments"] = text or item.get("arguments") or ""
            if not self.is_done:
                item["status"] = "incomplete" if load_object(text) is None else "completed"
        elif item["type"] == "message" and not item.get("content"):
            item |= {"role": "assistant", "content": _write_blocks(text)}
        return item


def _spell_item(item: Json) -> str:
    """Returns a text that is equal for two forms of an item, whatever their ids."""
    arguments = item.get("arguments")
    if isinstance(arguments, str):
        arguments = load_object(arguments) or arguments
    return repr((item["type"], item.get("name"), arguments, read_text(item.get("content"))))


class _Assembler:
    def __init__(self) -> None:
        self._response: Json = {"status": DROPPED}
        self._items: list[_Item] = []
        self._by_key: dict[tuple[Any, ...], _Item] = {}
        self._call_count = 0

    def feed(self, event: Json) -> list[Piece]:
        match kind := event.get("type", ""):
            case _ if kind in _DELTAS:
                fields = {"type": _DELTAS[kind], "id": event.get("item_id")}
                item = self._find(fields, event.get("output_index"), or_latest=True)
                if item is None and fields["type"] != "reasoning":
                    item = self._add(fields, event.get("output_index"))
                if item is not None:
                    item.pieces.append(event["delta"])
                return self._show(item or _Item(fields, 0), event["delta"])
            case "response.output_item.added":
                return self._show(self._add(event["item"], event.get("output_index")), "")
            case "response.function_call_arguments.done":
                fields = {"type": "function_call", "id": event.get("item_id")}
                if item := self._find(fields, event.get("output_index"), or_latest=True):
                    item.take_whole({"arguments": event.get("arguments")})
            case "response.output_item.done":
                fields, index = event["item"], event.get("output_index")
                item = self._find(fields, index, or_latest=True) or self._add(fields, index)
                item.take_whole(fields)
            case "response.completed" | "response.incomplete" | "response.failed":
                self._response = {"status": kind.removeprefix("response."), **event["response"]}
            case "error":
                raise make_reported_error(event)
        return []

    def finish(self) -> Json:
        """Merges the items of the last event with those streamed. Some servers change all ids."""
        unclaimed, listed = dict.fromkeys(self._items, True), []
        for index, fields in enumerate(self._response.get("output") or ()):
            item = self._find(fields, index)
            listed.append((fields, item if item and unclaimed.pop(item, False) else None))
        alike: dict[str, list[_Item]] = defaultdict(list)
        for item in reversed(unclaimed):
            alike[_spell_item(item.finish())].append(item)
        items = []
        for fields, item in listed:
            if item is None:
                twins = alike[_spell_item(fields)]
                item = twins.pop() if twins else self._add(fields, None)
            item.take_whole(fields)
            items.append(item)
        if len(items) < len(self._items):  # Only a full list tells the order.
            items = self._items
        return {**self._response, "output": make_sendable([item.finish() for item in items])}

    def _add(self, fields: Json, index: Any) -> _Item:
        kind = fields["type"]
        self._items.append(item := _Item(fields, self._call_count))
        self._call_count += kind == "function_call"
        place = len(self._items) - 1 if index is None else index
        for key in ("id", "call_id"):
            if fields.get(key):
                self._by_key[kind, key, fields[key]] = item
        self._by_key[kind, "index", place] = self._by_key[(kind,)] = item
        return item

    def _find(self, fields: Json, index: Any, *, or_latest: bool = False) -> _Item | None:
        """Returns the item that these fields are of: by an id, or failing that by its place."""
        kind, known = fields["type"], self._by_key
        for key in ("id", "call_id"):
            if item := known.get((kind, key, fields.get(key))):
                return item
        item = known.get((kind, "index", index))
        if item is None and or_latest and (latest := known.get((kind,))) and not latest.is_done:
            item = latest
        is_another = item and fields.get("call_id") and item.fields.get("call_id")
        return None if is_another else item

    def _show(self, item: _Item, text: str) -> list[Piece]:
        kind, fields = item.fields["type"], item.fields
        if kind == "function_call":
            return [
                Piece("call", text, item.position, fields.get("call_id"), fields.get("name", ""))
            ]
        return [Piece("text" if kind == "message" else "reasoning", text)] if text else []
