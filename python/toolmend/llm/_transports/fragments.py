"""Puts tool calls together from streamed fragments.

Servers drop or repeat the index, the id and the name, so each is only a clue. In doubt a fragment
continues a call: joined wrongly, two calls are refused, but a call split wrongly would run twice.
"""

from dataclasses import dataclass, field

from toolmend.llm._exchange import as_object
from toolmend.llm._results import Json


@dataclass
class PartialCall:
    index: object = None
    id: str | None = None
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extras: Json = field(default_factory=dict)

    def add(self, name: str, piece: str) -> None:
        if name != self.name:
            self.name += name
        earlier = self._whole_before(piece)
        if earlier is None or not _restates(piece, earlier):
            self.pieces += [piece] if piece else []
        elif as_object(piece) != {}:
            self.pieces = [piece]

    def is_followed_by(self, name: str, piece: str) -> bool:
        """Whether a fragment that has only its name to show for it starts another call."""
        if name != self.name:
            return bool(self.pieces)
        earlier = self._whole_before(piece)
        return earlier is not None and not _restates(piece, earlier)

    def _whole_before(self, piece: str) -> Json | None:
        """The arguments so far, if they are finished and the piece opens others."""
        if self.pieces and self.pieces[-1].rstrip().endswith("}") and piece.lstrip()[:1] == "{":
            return as_object("".join(self.pieces))
        return None


def are_whole_calls(fragments: list[Json]) -> bool:
    """Whether one chunk lists several calls with names alone. Then even equal ones are two."""
    return len(fragments) > 1 and all(
        (each.get("function") or {}).get("name") and not each.get("id") and "index" not in each
        for each in fragments
    )


def continued_call(
    calls: list[PartialCall], fragment: Json, name: str, piece: str
) -> PartialCall | None:
    index, call_id = fragment.get("index"), fragment.get("id")
    candidates = [call for call in calls if index is None or call.index in (index, None)]
    if not candidates and piece and not name:  # The index counts fragments, not calls.
        candidates = calls
    if not candidates:
        return None
    same_id = [call for call in candidates if call_id and call.id == call_id]
    call = (same_id or candidates)[-1]
    if not name or not call.name:
        is_new = call_id and not same_id and not piece and call.name
    else:
        is_new = (call_id and not same_id) or call.is_followed_by(name, piece)
    return None if is_new else call


def _restates(piece: str, earlier: Json) -> bool:
    """Servers send `{}` before or after the arguments, or all of them again, perhaps with more."""
    later = as_object(piece)
    return not earlier or later == {} or (later is not None and earlier.items() <= later.items())
