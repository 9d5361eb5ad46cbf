"""Puts tool calls together from streamed fragments.

Servers drop or repeat the index, the id and the name, so each is only a clue. In doubt a fragment
continues a call: joined wrongly, two calls are refused, but a call split wrongly would run twice.
"""

import json
import math
import re
from collections.abc import Sequence

from toolmend._wire.drafts import Draft
from toolmend._wire.turn import Json, Piece
from toolmend._wire.values import load_object, omit

_ANY = object()
_MARKS = re.compile(r'\\.|["{}]', re.DOTALL)


class _Arguments(list[str]):
    """The pieces of a call's arguments. None is scanned again for each new one."""

    _scanned = 0
    _depth: float = 0
    _in_string = False
    _whole: Json | None = None

    def read_before(self, piece: str) -> Json | None:
        """Returns the object so far, if it is finished and the piece opens another."""
        if not (self and self[-1].rstrip().endswith("}") and piece.lstrip()[:1] == "{"):
            return None
        if unread := "".join(self[self._scanned :]):  # It ends in a brace, so not in an escape.
            self._scanned, self._whole = len(self), None
            for mark in _MARKS.findall(unread):
                if mark == '"':
                    self._in_string = not self._in_string
                elif not self._in_string:
                    self._depth += (mark == "{") - (mark == "}")
            if self._depth <= 0 and not self._in_string:
                # Once the braces have closed, no more text can make an object.
                self._whole, self._depth = load_object("".join(self)), math.inf
        return self._whole


class _PartialCall:
    id: str | None = None
    name = ""

    def __init__(self, position: int, index: object) -> None:
        self.position, self.index = position, index
        self.pieces, self.extras = _Arguments(), Draft()

    def add(self, name: str, piece: str, is_labelled: bool) -> None:
        """Adds to the name and the arguments.

        A fragment that repeats the call's id or name may hold all its arguments so far. Any other
        is only appended, so that the parser judges the text as it would in a whole response.
        """
        if name != self.name:
            self.name += name
        if is_labelled and self._is_restated_by(piece, may_grow=True):
            if load_object(piece) != {}:
                self.pieces = _Arguments([piece])
        elif piece:
            self.pieces.append(piece)

    def is_followed_by(self, name: str, piece: str, has_its_id: bool) -> bool:
        """Whether a fragment with a name starts another call."""
        if name != self.name:
            return bool(self.pieces)
        is_finished = self.pieces.read_before(piece) is not None
        return is_finished and not self._is_restated_by(piece, may_grow=has_its_id)

    def is_continued_by(self, name: str, piece: str) -> bool:
        """Whether a fragment with a new id is more of this call. Some servers give each its own."""
        is_finished = self.pieces.read_before("{") is not None
        return name == self.name and bool(piece) and not is_finished and load_object(piece) is None

    def _is_restated_by(self, piece: str, may_grow: bool) -> bool:
        """Servers send `{}` before or after the arguments, or all again, perhaps with more."""
        if (earlier := self.pieces.read_before(piece)) is None:
            return False
        later = load_object(piece)
        if not earlier or later in ({}, earlier):
            return True
        return may_grow and later is not None and earlier.items() <= later.items()


class PartialCalls:
    """The calls of one message, as far as they have come."""

    def __init__(self) -> None:
        self._calls: list[_PartialCall] = []
        self._latest: dict[object, _PartialCall] = {}  # by index and id

    def add(self, fragments: Sequence[Json]) -> list[Piece]:
        """Adds each of a chunk's fragments to the call that it continues or starts."""
        # Several calls with names alone are whole, and then even equal ones are two.
        are_whole = len(fragments) > 1 and all(
            (each.get("function") or {}).get("name") and not each.get("id") and "index" not in each
            for each in fragments
        )
        pieces = []
        for fragment in fragments:
            function = fragment.get("function") or fragment.get("custom") or fragment
            name, piece = str(function.get("name") or ""), dump_arguments(function)
            index, call_id = fragment.get("index"), str(fragment.get("id") or "")
            call = None if are_whole else self._find_continued(index, call_id, name, piece)
            if call is None:
                self._calls.append(call := _PartialCall(len(self._calls), index))
                self._latest[index, _ANY] = self._latest[_ANY, _ANY] = call
            if call_id and not call.id:
                call.id = call_id
                self._latest[call.index, call_id] = self._latest[_ANY, call_id] = call
            call.add(name, piece, bool(name or call_id))
            call.extras.add(omit(fragment, "index", "id", "type", "function", "name", "arguments"))
            if (name or piece) and not fragment.get("custom"):
                pieces.append(Piece("call", piece, call.position, call.id, call.name))
        return pieces

    def write_entries(self) -> list[Json]:
        """Returns the message's `tool_calls`."""
        entries = []
        for call in self._calls:
            extras = call.extras.fold()
            kind, key = ("custom", "input") if extras.get("custom") else ("function", "arguments")
            if call.name or call.pieces or call.id:
                function = {"name": call.name, key: "".join(call.pieces)}
                entries.append(extras | {"id": call.id, "type": kind, kind: function})
        return entries

    def _find_continued(
        self, index: object, call_id: str, name: str, piece: str
    ) -> _PartialCall | None:
        # Where more arguments come under a new index, it counts fragments, and not calls.
        is_lost = index is None or (piece and not name and not self._find_last(index, _ANY))
        place = _ANY if is_lost else index
        same_id = self._find_last(place, call_id)
        call = same_id or self._find_last(place, _ANY)
        if call is None:
            return None
        if not name or not call.name:
            is_new = bool(call_id and not same_id and not piece and call.name)
        elif call_id and not same_id:
            is_new = not (index == call.index is not None and call.is_continued_by(name, piece))
        else:
            is_new = call.is_followed_by(name, piece, bool(same_id))
        return None if is_new else call

    def _find_last(self, index: object, call_id: object) -> _PartialCall | None:
        """Returns the latest call with this id, and with this index or none."""
        call, other = self._latest.get((index, call_id)), self._latest.get((None, call_id))
        return call if not other or (call and call.position > other.position) else other


def dump_arguments(function: Json) -> str:
    """Returns a function's arguments as text, even if they are a value, or under another key."""
    for key in ("arguments", "input", "parameters", "args"):
        if (value := function.get(key)) is not None:
            return value if isinstance(value, str) else json.dumps(value)
    return ""
