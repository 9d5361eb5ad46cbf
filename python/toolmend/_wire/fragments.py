"""Puts tool calls together from streamed fragments.

Servers drop or repeat the index, the id and the name, so each is only a clue. In doubt a fragment
continues a call: joined wrongly, two calls are refused, but a call split wrongly would run twice.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from toolmend._wire.turn import Json
from toolmend._wire.values import load_object

_ANY = object()
_MARKS = re.compile(r'\\.|["{}]', re.DOTALL)


@dataclass
class _Progress:
    """How far a call's pieces have been scanned, so that none is read again for each new one."""

    scanned: int = 0
    depth: int = 0
    in_string: bool = False
    whole: Json | None = None
    is_spoilt: bool = False
    """Whether the braces closed on something that is no object, which no more text can mend."""

    def read_object(self, pieces: list[str]) -> Json | None:
        """Returns the object that the pieces make. They end in a brace, so not in an escape."""
        if self.scanned < len(pieces) and not self.is_spoilt:
            unread, self.scanned = "".join(pieces[self.scanned :]), len(pieces)
            for mark in _MARKS.findall(unread):
                self.in_string ^= mark == '"'
                self.depth += 0 if self.in_string else (mark == "{") - (mark == "}")
            is_closed = self.depth <= 0 and not self.in_string
            self.whole = load_object("".join(pieces)) if is_closed else None
            self.is_spoilt = is_closed and self.whole is None
        return self.whole


@dataclass
class PartialCall:
    position: int
    index: object = None
    id: str | None = None
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extras: Json = field(default_factory=dict)
    progress: _Progress = field(default_factory=_Progress)

    def add(self, name: str, piece: str, is_labelled: bool) -> None:
        """Adds to the name and the arguments.

        A fragment that repeats the call's id or name may hold all its arguments so far. Any other
        is only appended, so that the parser judges the text as it would in a whole response.
        """
        if name != self.name:
            self.name += name
        earlier = self._read_before(piece) if is_labelled else None
        if earlier is None or not _restates(piece, earlier, may_grow=True):
            self.pieces += [piece] if piece else []
        elif load_object(piece) != {}:
            self.pieces, self.progress = [piece], _Progress()

    def is_followed_by(self, name: str, piece: str, has_its_id: bool) -> bool:
        """Whether a fragment with a name starts another call."""
        if name != self.name:
            return bool(self.pieces)
        earlier = self._read_before(piece)
        return earlier is not None and not _restates(piece, earlier, may_grow=has_its_id)

    def is_continued_by(self, name: str, piece: str) -> bool:
        """Whether a fragment with a new id is more of this call. Some servers give each its own."""
        is_finished = self._read_before("{") is not None
        return name == self.name and bool(piece) and not is_finished and load_object(piece) is None

    def _read_before(self, piece: str) -> Json | None:
        """Returns the arguments so far, if they are finished and the piece opens others."""
        if self.pieces and self.pieces[-1].rstrip().endswith("}") and piece.lstrip()[:1] == "{":
            return self.progress.read_object(self.pieces)
        return None


class PartialCalls:
    def __init__(self) -> None:
        self.calls: list[PartialCall] = []
        self._latest: dict[tuple[object, object], PartialCall] = {}  # by index and id

    def add(self, fragment: Json, name: str, piece: str, is_whole: bool) -> PartialCall:
        """Adds the fragment to the call that it continues or starts."""
        call = None if is_whole else self._find_continued(fragment, name, piece)
        if call is None:
            self.calls.append(call := PartialCall(len(self.calls), fragment.get("index")))
            self._latest[call.index, _ANY] = self._latest[_ANY, _ANY] = call
        if not call.id and fragment.get("id"):
            call.id = str(fragment["id"])
            self._latest[call.index, call.id] = self._latest[_ANY, call.id] = call
        call.add(name, piece, bool(name or fragment.get("id")))
        return call

    def _find_continued(self, fragment: Json, name: str, piece: str) -> PartialCall | None:
        index, call_id = fragment.get("index"), fragment.get("id")
        indexes: tuple[object, ...] = (_ANY,) if index is None else (index, None)
        if piece and not name and not self._find_last(indexes, _ANY):
            indexes = (_ANY,)  # The index counts fragments, not calls.
        same_id = self._find_last(indexes, str(call_id)) if call_id else None
        call = same_id or self._find_last(indexes, _ANY)
        if call is None:
            return None
        if not name or not call.name:
            is_new = call_id and not same_id and not piece and call.name
        elif call_id and not same_id:
            is_new = not (index == call.index is not None and call.is_continued_by(name, piece))
        else:
            is_new = call.is_followed_by(name, piece, bool(same_id))
        return None if is_new else call

    def _find_last(self, indexes: tuple[object, ...], call_id: object) -> PartialCall | None:
        found = filter(None, (self._latest.get((index, call_id)) for index in indexes))
        return max(found, key=attrgetter("position"), default=None)


def are_whole_calls(fragments: Sequence[Json]) -> bool:
    """Whether one chunk lists several calls with names alone. Then even equal ones are two."""
    return len(fragments) > 1 and all(
        (each.get("function") or {}).get("name") and not each.get("id") and "index" not in each
        for each in fragments
    )


def _restates(piece: str, earlier: Json, may_grow: bool) -> bool:
    """Servers send `{}` before or after the arguments, or all of them again, perhaps with more."""
    later = load_object(piece)
    if not earlier or later in ({}, earlier):
        return True
    return may_grow and later is not None and earlier.items() <= later.items()
