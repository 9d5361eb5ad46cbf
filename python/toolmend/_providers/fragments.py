"""Puts tool calls together from streamed fragments.

Servers drop or repeat the index, the id and the name, so each is only a clue. In doubt a fragment
continues a call: joined wrongly, two calls are refused, but a call split wrongly would run twice.
"""

from dataclasses import dataclass, field
from operator import attrgetter

from toolmend._providers.turn import Json, as_object

_ANY = object()


@dataclass
class PartialCall:
    position: int
    index: object = None
    id: str | None = None
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extras: Json = field(default_factory=dict)

    def add(self, name: str, piece: str) -> None:
        if name != self.name:
            self.name += name
        earlier = self._whole_before(piece)
        if earlier is None or not _restates(piece, earlier, may_grow=True):
            self.pieces += [piece] if piece else []
        elif as_object(piece) != {}:
            self.pieces = [piece]

    def is_followed_by(self, name: str, piece: str, has_its_id: bool) -> bool:
        """Whether a fragment with a name starts another call."""
        if name != self.name:
            return bool(self.pieces)
        earlier = self._whole_before(piece)
        return earlier is not None and not _restates(piece, earlier, may_grow=has_its_id)

    def _whole_before(self, piece: str) -> Json | None:
        """The arguments so far, if they are finished and the piece opens others."""
        if self.pieces and self.pieces[-1].rstrip().endswith("}") and piece.lstrip()[:1] == "{":
            return as_object("".join(self.pieces))
        return None


class PartialCalls:
    def __init__(self) -> None:
        self.calls: list[PartialCall] = []
        self._latest: dict[tuple[object, object], PartialCall] = {}  # by index and id

    def add(self, fragment: Json, name: str, piece: str, is_whole: bool) -> PartialCall:
        """Adds the fragment to the call that it continues or starts."""
        call = None if is_whole else self._continued(fragment, name, piece)
        if call is None:
            self.calls.append(call := PartialCall(len(self.calls), fragment.get("index")))
            self._latest[call.index, _ANY] = self._latest[_ANY, _ANY] = call
        if not call.id and fragment.get("id"):
            call.id = str(fragment["id"])
            self._latest[call.index, call.id] = self._latest[_ANY, call.id] = call
        call.add(name, piece)
        return call

    def _continued(self, fragment: Json, name: str, piece: str) -> PartialCall | None:
        index, call_id = fragment.get("index"), fragment.get("id")
        indexes: tuple[object, ...] = (_ANY,) if index is None else (index, None)
        if piece and not name and not self._last(indexes, _ANY):
            indexes = (_ANY,)  # The index counts fragments, not calls.
        same_id = self._last(indexes, str(call_id)) if call_id else None
        call = same_id or self._last(indexes, _ANY)
        if call is None:
            return None
        if not name or not call.name:
            is_new = call_id and not same_id and not piece and call.name
        else:
            is_new = (call_id and not same_id) or call.is_followed_by(name, piece, bool(same_id))
        return None if is_new else call

    def _last(self, indexes: tuple[object, ...], call_id: object) -> PartialCall | None:
        found = filter(None, (self._latest.get((index, call_id)) for index in indexes))
        return max(found, key=attrgetter("position"), default=None)


def are_whole_calls(fragments: list[Json]) -> bool:
    """Whether one chunk lists several calls with names alone. Then even equal ones are two."""
    return len(fragments) > 1 and all(
        (each.get("function") or {}).get("name") and not each.get("id") and "index" not in each
        for each in fragments
    )


def _restates(piece: str, earlier: Json, may_grow: bool) -> bool:
    """Servers send `{}` before or after the arguments, or all of them again, perhaps with more."""
    later = as_object(piece)
    if not earlier or later in ({}, earlier):
        return True
    return may_grow and later is not None and earlier.items() <= later.items()
