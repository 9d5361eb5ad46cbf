"""OpenAI's Responses API."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from toolmend._wire.drafts import Assembler, Draft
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
from toolmend._wire.values import load_object, load_quickly, omit, read_text

_INCOMPLETE = "The call's item was never completed, so it was not run."
_HOST_CALLS = ("custom_tool_call", "shell_call", "local_shell_call", "apply_patch_call")
"""The calls that only the program can run, and that a result in words can answer."""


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

    def start_stream(self) -> Assembler:
        return _Assembler()

    def read_message(self, message: Json) -> Message:
        if "role" in message:
            return Message(message["role"], [Text(read_text(message.get("content")), message)])
        kind = str(message.get("type"))
        if kind.endswith("_output") and kind.removesuffix("_output") in (
            "function_call",
            *_HOST_CALLS,
        ):
            text, call_id = (
                read_text(message.get("output")),
                message.get("call_id", message.get("id")),
            )
            return Message("tool", [Result(call_id, text, original=message)])
        is_answer = kind.endswith(("_output", "_response"))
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
        """Leaves each id once, and drops an open computer call, which only a screenshot answers.

        A server that numbers each reply's items uses their ids again. So a later message or call
        only loses its id, and the reasoning that is bound to it.
        """
        answered = {
            item.get("call_id") for item in messages if item.get("type") == "computer_call_output"
        }
        pruned: list[Json] = []
        ids: set[str] = set()
        in_reply: dict[str, Json] = {}
        for item in messages:
            if self.read_message(item).role != "assistant":
                in_reply.clear()
            if item.get("type") == "computer_call" and item.get("call_id") not in answered:
                continue
            if (item_id := item.get("id", "")) not in ids:
                pruned.append(item)
            elif item != in_reply.get(item_id) and ("role" in item or "call_id" in item):
                while pruned and pruned[-1].get("type") == "reasoning":
                    pruned.pop()
                pruned.append(omit(item, "id"))
            if item_id:
                ids.add(item_id)
                in_reply[item_id] = item
        return pruned

    def skim(self, messages: Sequence[Json], calls: list[Any], answered: list[Any]) -> bool:
        last, ids = None, [item["id"] for item in messages if "id" in item]
        for item in messages:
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
        return last != "reasoning" and len(set(ids)) == len(ids)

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
        case kind if kind in _HOST_CALLS:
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
        for media_type, data in result.images:
            url = f"data:{media_type};base64,{data}"
            item["output"].append({"type": "input_image", "image_url": url, "detail": "auto"})
    if kind == "apply_patch_call":
        item["status"] = "failed"
    elif kind == "shell_call":
        outcome = {"type": "exit", "exit_code": 1}
        item["output"] = [{"stdout": "", "stderr": result.text, "outcome": outcome}]
    if caller := call.get("caller"):
        item["caller"] = caller  # The program that made the call is resumed by it.
    return item


def _take_whole(item: Draft, fields: Json) -> None:
    """Takes a finished form of a stream's item. Reasoning stays as first finished, still sealed."""
    known = item.part.original
    stated = {k: v for k, v in fields.items() if (v and v != "{}") or not known.get(k)}
    if known["type"] == "reasoning" and not item.is_open:
        item.part.original = stated | known
    else:
        item.part.original = omit(known, "status") | stated
    item.is_open = False


def _finish_item(draft: Draft) -> Json:
    """Returns a whole item. Any of its events may be missing, or lack the arguments."""
    item, text = dict(draft.part.original), draft.fold().get("text", "")
    if item["type"] == "function_call":
        if item.get("arguments") in (None, "", "{}"):
            item["arguments"] = text or item.get("arguments")
        if draft.is_open:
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


class _Assembler(Assembler):
    """Each part's `original` has the item's fields as last stated, and its draft the deltas."""

    def feed(self, event: Json) -> list[Piece]:
        index = event.get("output_index")
        match kind := event.get("type", ""):
            case "response.output_text.delta" | "response.function_call_arguments.delta":
                of_type = "message" if "text" in kind else "function_call"
                fields: Json = {"type": of_type, "id": event.get("item_id")}
                item = self._find(fields, index, or_latest=True) or self._add(fields, index)
                item.values["text"].append(event["delta"])
                return item.show(event["delta"])
            case "response.reasoning_text.delta" | "response.reasoning_summary_text.delta":
                return [Piece("reasoning", event["delta"])] if event["delta"] else []
            case "response.output_item.added":
                fields = event["item"]
                known = self._find(fields, None)
                is_repeated = known and known.is_open and known.part.original == fields
                return [] if is_repeated else self._add(fields, index).show("")
            case "response.function_call_arguments.done":
                fields = {"type": "function_call", "id": event.get("item_id")}
                if called := self._find(fields, index, or_latest=True):
                    _take_whole(called, {"arguments": event.get("arguments")})
            case "response.output_item.done":
                fields = event["item"]
                item = self._find(fields, index, or_latest=True) or self._add(fields, index)
                _take_whole(item, fields)
            case "response.completed" | "response.incomplete" | "response.failed":
                self.response = {"status": kind.removeprefix("response."), **event["response"]}
            case "error":
                raise make_reported_error(event)
        return []

    def finish(self) -> Json:
        """Merges the items of the last event with those streamed. Some servers change all ids."""
        alike = defaultdict[str, list[Draft]](list)
        for draft in reversed(self.drafts):
            alike[_spell_item(_finish_item(draft))].append(draft)
        listed: dict[Draft, None] = {}
        for index, fields in enumerate(self.response.get("output") or ()):
            item, twins = self._find(fields, index), alike[_spell_item(fields)]
            while item is None or item in listed:
                item = twins.pop() if twins else self._add(fields, None)
            _take_whole(item, fields)
            listed[item] = None
        # Only a full list tells the order.
        items = listed if len(listed) == len(self.drafts) else self.drafts
        return {"status": DROPPED, **self.response, "output": list(map(_finish_item, items))}

    def _add(self, fields: Json, index: Any) -> Draft:
        kind, place = fields["type"], len(self.drafts) if index is None else index
        item = self.by_key[kind, "index", place] = self.start(_read_item(fields), kind)
        for key in ("id", "call_id"):
            if fields.get(key):
                self.by_key[kind, key, fields[key]] = item
        return item

    def _find(self, fields: Json, index: Any, *, or_latest: bool = False) -> Draft | None:
        """Returns the item that these fields are of: by an id, or failing that by its place."""
        kind, known = fields["type"], self.by_key
        for key in ("id", "call_id"):
            if item := known.get((kind, key, fields.get(key))):
                return item
        item = known.get((kind, "index", index))
        if item is None and or_latest and (latest := known.get(kind)) and latest.is_open:
            item = latest
        is_another = item and fields.get("call_id") and item.part.original.get("call_id")
        return None if is_another else item
