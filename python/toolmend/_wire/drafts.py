"""What all streams share: a reply comes as blocks, and each block as deltas of its fields."""

from collections import defaultdict
from typing import Any

from toolmend._wire.turn import Call, Json, Opaque, Part, Piece, Result, Text

_TEXT_KEYS = {
    "content",
    "text",
    "refusal",
    "input",
    "partial_json",
    "thinking",
    "reasoning",
    "reasoning_content",
    "summary",
    "signature",
    "redactedContent",
}
"""The fields that come in pieces. Any other text, such as an id, is only stated again."""


class Draft:
    """An object that is still coming. Joining it at each delta would take quadratic time."""

    part: Part | Result
    """What the block began as, which decides how its text is shown."""
    position = 0
    """How many calls came before it."""
    is_open = True

    def __init__(self, *deltas: Json) -> None:
        self.values = defaultdict[str, list[Any]](list)
        for delta in deltas:
            self.add(delta)

    def add(self, delta: Json) -> None:
        """Takes more of some fields. A null says nothing."""
        for key, value in delta.items():
            if value is not None:
                self.values[key].append(value)

    def fold(self) -> Json:
        """Returns the object so far."""
        return {key: _join_values(key, values) for key, values in self.values.items()}

    def show(self, text: str) -> list[Piece]:
        """Returns what more of the block's text, or of a call's arguments, adds to the reply."""
        part = self.part
        if type(part) is Call:
            return [Piece("call", text, self.position, part.id, part.name)]
        if not text or type(part) is Opaque:
            return []
        return [Piece("text" if type(part) is Text else "reasoning", text)]


class Assembler:
    """Folds the events of a stream into the response that the provider would have sent whole."""

    call_count = 0

    def __init__(self) -> None:
        self.response: Json = {}
        self.drafts: list[Draft] = []
        self.by_key: dict[Any, Draft] = {}
        """The latest block of each index, or whatever else the events know it by."""

    def feed(self, event: Json) -> list[Piece]:
        """Takes the next event, and returns what it adds to the reply."""
        raise NotImplementedError

    def finish(self) -> Json:
        """Returns the response. Its finish reason is `DROPPED` if the stream broke."""
        raise NotImplementedError

    def start(self, part: Part | Result, key: Any = None) -> Draft:
        """Begins the next block, as yet without fields."""
        draft = self.by_key[key] = Draft()
        draft.part, draft.position = part, self.call_count
        self.call_count += type(part) is Call
        self.drafts.append(draft)
        return draft


def _join_values(key: str, values: list[Any]) -> Any:
    """Joins a field's texts, lists or objects. Of other values the last counts, if not empty."""
    stated = list(filter(None, values)) or values
    last = stated[-1]
    if len(stated) == 1:
        return last
    if key == "args":  # Gemini's, whose keys are the tool's own.
        return {name: value for each in stated for name, value in each.items()}
    if isinstance(last, dict):
        return Draft(*stated).fold()
    if isinstance(last, list):
        return [item for items in stated for item in items]
    return last[:0].join(stated) if key in _TEXT_KEYS else last
