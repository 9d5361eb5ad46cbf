"""OpenAI's Responses API, for a client."""

from itertools import count
from typing import Any

from toolmend._tools import Catalogue
from toolmend._wire import RESPONSES, Call, Json, Opaque, Part, Text, Turn, make_id, read_text
from toolmend.proxy._writer import Verdict, Words, Writer

_PROGRESS = ("response.created", "response.queued", "response.in_progress")
_PART_TYPES = {"text": "output_text", "reasoning": "reasoning_text"}


class ResponsesWriter(Writer):
    """Items and events are numbered afresh, and the last event lists the items that were sent.

    Messages are written anew from their text, since a call may be taken out of one.
    """

    shape = RESPONSES
    path = "/responses"
    history_key = "input"
    system_key = "instructions"

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self._numbers = count()
        self._items: list[Json] = []
        self._places: dict[Any, int] = {}
        """Our index of each item that is passed on, by its id and by the server's index."""
        self._message: Json = {}
        """The server's latest message, until one of ours has taken its id and other fields."""
        self._content: list[Json] = []
        """The content of the server's latest finished message."""
        self._open = ""
        """The kind of the last item, if it is ours and still open."""
        self._texts: list[str] = []

    def send(self, event: Json) -> None:
        super().send(event | {"sequence_number": next(self._numbers)})

    def relay(self, event: Json, text: str) -> None:
        kind, item = event["type"], event.get("item") or {}
        is_new = kind == "response.output_item.added"
        if kind in _PROGRESS:
            self.head = {"output": [], **event["response"]}
            self.send(event | {"response": self.head})
            return
        if "response" in event or "function_call" in kind or item.get("type") == "function_call":
            self.held.append(event)
            return
        keys = {item.get("id"), event.get("item_id"), event.get("output_index")} - {None}
        if is_new:
            self.release_text()
            self._close_item()
        if item.get("type") == "message":
            self._take_message(item, is_new)
        elif text:
            self.show(self.sift(text))
        elif (place := next(filter(self._places.__contains__, keys), None)) is not None:
            self._pass_on(event, self._places[place])
        elif item:
            self._close_item()
            self._places |= dict.fromkeys(keys, len(self._items))
            self._items.append(item)
            self._pass_on(event, len(self._items) - 1)
        elif not any(word in kind for word in ("output_text", "content_part", "refusal")):
            self.send(event)

    def show(self, words: Words) -> None:
        for kind, text in words:
            if kind != self._open:
                self._open_item(kind)
            self._texts.append(text)
            self._send_within(f"{_PART_TYPES[kind]}.delta", delta=text, logprobs=[])

    def ping(self) -> None:
        self.send({"type": "response.in_progress", "response": self.head})

    def send_calls(self, turn: Turn) -> list[Json]:
        self._close_item()
        for item in map(_write_part, turn.calls):
            self._items.append(item)
            self._send_item("added", item | {"arguments": "", "status": "in_progress"})
            self._send_within("function_call_arguments.delta", delta=item["arguments"])
            self._send_within(
                "function_call_arguments.done", arguments=item["arguments"], name=item["name"]
            )
            self._send_item("done", item)
        last = [event for event in self.held if "response" in event]
        return [each | {"response": each["response"] | {"output": self._items}} for each in last]

    def write_whole(self, turn: Turn) -> Json:
        return {**(turn.response or {}), "output": list(map(_write_part, turn.parts))}

    def amend_ending(self, data: Json, verdict: Verdict, tokens: int) -> None:
        self.add_tokens(data.get("response", data).get("usage"), tokens)

    def _take_message(self, item: Json, is_new: bool) -> None:
        if is_new:
            self._message = item
            return
        self._content = item.get("content") or []
        if any(part.get("refusal") for part in self._content):  # It has no text to open an item.
            self._close_item()
            self._items.append(item)
            self._send_item("added", item)
            self._send_item("done", item)

    def _pass_on(self, event: Json, index: int) -> None:
        self._items[index] = event.get("item") or self._items[index]
        self.send(event | {"output_index": index})

    def _open_item(self, kind: str) -> None:
        self._close_item()
        self._open, item = kind, _make_item(kind, "")
        if kind == "text":
            item, self._message = item | self._message, {}
        self._items.append(item)
        self._send_item("added", item | {"content": [], "status": "in_progress"})
        self._send_within("content_part.added", part=_make_item(kind, "")["content"][0])

    def _close_item(self) -> None:
        """Ends our item. Where the server's says the same, its annotations are kept."""
        if not self._open:
            return
        text, item = "".join(self._texts), self._items[-1]
        content = _make_item(self._open, text)["content"]
        self._send_within(f"{_PART_TYPES[self._open]}.done", text=text, logprobs=[])
        self._send_within("content_part.done", part=content[0])
        item["content"] = self._content if read_text(self._content) == text != "" else content
        item["status"] = "completed"
        self._send_item("done", item)
        self._open, self._texts = "", []

    def _send_item(self, stage: str, item: Json) -> None:
        index = len(self._items) - 1
        self.send({"type": f"response.output_item.{stage}", "output_index": index, "item": item})

    def _send_within(self, kind: str, **fields: Any) -> None:
        """Sends an event of the last item."""
        place = {"item_id": self._items[-1]["id"], "output_index": len(self._items) - 1}
        self.send({"type": f"response.{kind}", **place, "content_index": 0, **fields})


def _make_item(kind: str, text: str) -> Json:
    part = {"type": _PART_TYPES[kind], "text": text}
    if kind == "reasoning":
        return {"type": "reasoning", "id": f"rs_{make_id()}", "summary": [], "content": [part]}
    message = {"type": "message", "id": f"msg_{make_id()}", "role": "assistant"}
    return message | {"status": "completed", "content": [part | {"annotations": []}]}


def _write_part(part: Part) -> Any:
    if isinstance(part, Call):
        [item] = RESPONSES.write_turn(Turn([part]))
        grouped = {"namespace": part.namespace} if part.namespace else {}
        return {"status": "completed", **item, **grouped, "id": item.get("id") or f"fc_{part.id}"}
    if isinstance(part, Opaque) or part.original:
        return part.original
    return _make_item("text" if type(part) is Text else "reasoning", part.text)
